/* A .waste container, format version 0, as WASTE writes it. It is presented as a published
 * checkpoint: its trunk is a catalogue, and its small files go by their published names. Only the
 * experts, in banks (source/waste/bank.h), are of their own kind. */
#ifndef WEIR_SOURCE_WASTE_WASTE_H
#define WEIR_SOURCE_WASTE_WASTE_H

#include "base/json.h"
#include "source/catalogue.h"
#include "source/waste/bank.h"

#define WEIR_WASTE_TRUNK_NAME "trunk.bin"

/* The catalogue's shards are these, and then the banks. */
enum { WEIR_WASTE_TRUNK, WEIR_WASTE_BOOKS, WEIR_WASTE_FIRST_BANK };

typedef struct weir_waste_model weir_waste_model;

typedef struct weir_waste {
    weir_buffer text; /* of the manifest */
    weir_json_document *document;
    const weir_json *config;
    const weir_waste_model *model;
    const char *model_type; /* as its publisher's config has it */
    uint32_t n_entries;     /* of a codebook */
    weir_bank *banks;
    uint32_t n_banks;
    uint8_t *books_memory; /* that the banks point into */
} weir_waste;

/* Reads a manifest.json. `*out` is NULL, without an error, if it is not WASTE's. Errors lack the
 * file's name. */
weir_status weir_waste_open(const weir_buffer *manifest, weir_waste **out, weir_error *err);
void weir_waste_close(weir_waste *waste);

/* Lists the shards, with the least size that each must have, in an empty catalogue. */
weir_status weir_waste_list(const weir_waste *waste, const weir_source *source,
                            weir_catalogue *catalogue, weir_error *err);
/* Checks a listed shard's size. For the codebooks, it also loads them. */
weir_status weir_waste_add_shard(weir_waste *waste, const weir_source *source,
                                 weir_catalogue *catalogue, size_t nth, weir_error *err);
/* Both, for every shard. */
weir_status weir_waste_open_weights(weir_waste *waste, const weir_source *source,
                                    weir_catalogue *catalogue, weir_error *err);

/* The bank that holds a tensor's experts. Errors lack the folder's name. */
weir_status weir_waste_find_bank(const weir_waste *waste, const weir_tensor_spec *spec,
                                 const weir_bank **bank, weir_error *err);

/* The memory that it holds. */
uint64_t weir_waste_footprint(const weir_waste *waste);

/* Makes the small file that a checkpoint would have under `name`. */
weir_status weir_waste_read(const weir_waste *waste, const weir_source *source, const char *name,
                            weir_buffer *contents, weir_error *err);
/* Makes an error about such a file name the one that it was made from. */
void weir_waste_reword(weir_error *err);

#endif

/* A .waste container, format version 0, as WASTE writes it. It is presented as a published
 * checkpoint: its trunk is a catalogue, and its small files go by their published names. Only the
 * experts, in banks (source/waste/bank.h), are of their own kind. */
#ifndef WEIR_SOURCE_WASTE_WASTE_H
#define WEIR_SOURCE_WASTE_WASTE_H

#include "source/folder.h"
#include "source/waste/bank.h"

typedef struct weir_waste_model weir_waste_model;

/* A folder's `state`. */
typedef struct {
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

/* Makes the small file that a checkpoint would have under `name`. */
weir_status weir_waste_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                            weir_error *err);
/* Makes an error about such a file name the one that it was made from. */
void weir_waste_reword(weir_error *err);

#endif

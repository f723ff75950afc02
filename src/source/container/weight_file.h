/* A container's weight files. Each is a safetensors file that starts with its index: the header,
 * and a table with the checksum of every record that ends in the checksum of the index itself. */
#ifndef WEIR_SOURCE_CONTAINER_WEIGHT_FILE_H
#define WEIR_SOURCE_CONTAINER_WEIGHT_FILE_H

#include "os/file.h"
#include "source/checkpoint/safetensors.h"
#include "source/container/manifest.h"
#include "source/records.h"

enum { WEIR_MAX_FILE_TENSORS = 4096 };

typedef struct {
    char text[WEIR_FILE_NAME_BYTES];
} weir_file_name;

/* The file that a tensor is stored in. */
weir_file_name weir_weight_file_name(const weir_tensor_spec *spec);
bool weir_is_weight_file(const char *name);

/* A tensor and its place in a file. */
typedef struct {
    const weir_tensor_spec *spec;
    weir_storage storage;
    uint64_t offset;
    uint32_t first_checksum; /* in the table */
} weir_placed;

typedef struct {
    weir_buffer bytes;
    uint64_t table_offset; /* in `bytes` */
    uint64_t file_bytes;
    weir_safetensors header; /* only once read from a file */
} weir_index;

/* Places `tensors` and makes an index whose table is still zero. `recipe_id` tells a later run
 * whether the file came from the same weights; it does not change the size. */
weir_status weir_index_build(weir_index *index, weir_placed *tensors, size_t n_tensors,
                             uint32_t recipe_id, weir_error *err);
void weir_index_set_checksum(weir_index *index, uint32_t position, uint32_t checksum);
/* Call once the table is complete. */
void weir_index_seal(weir_index *index);

/* Reads and checks the index of a file opened with WEIR_OPEN_READ. Free the index in any case. */
weir_status weir_index_read(weir_index *index, const weir_file *file, weir_error *err);
void weir_index_free(weir_index *index);

uint32_t weir_index_checksum(const weir_index *index, uint32_t position);
uint32_t weir_index_own_checksum(const weir_index *index);
/* The `recipe_id` of an index that was read. */
uint32_t weir_index_recipe(const weir_index *index);

/* Finds `placed->spec` in an index that was read, and fills in the rest of `placed`. */
weir_status weir_index_find(const weir_index *index, weir_placed *placed, weir_error *err);

/* The same for the nth tensor, whatever it is; `spec` receives its name and shape. */
weir_status weir_index_at(const weir_index *index, size_t nth, weir_tensor_spec *spec,
                          weir_placed *placed, weir_error *err);
size_t weir_index_count(const weir_index *index);

/* Reads the index of a listed file, if the manifest vouches for it. Free the index in any case. */
weir_status weir_index_load(weir_index *index, const weir_io *io, const char *folder,
                            const weir_manifest_file *listed, weir_error *err);

/* Says that a record fails its checksum. */
weir_status weir_fail_record(const char *path, const weir_tensor_spec *spec, uint32_t record,
                             weir_error *err);

#endif

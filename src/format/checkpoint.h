/* A published checkpoint: safetensors shards, read through a weir_source. */
#ifndef WEIR_FORMAT_CHECKPOINT_H
#define WEIR_FORMAT_CHECKPOINT_H

#include "format/safetensors.h"
#include "format/tensors.h"

enum { WEIR_MAX_SHARDS = 4096 };

typedef struct weir_checkpoint weir_checkpoint;

/* A whole small file of a source, appended to `contents`. */
weir_status weir_source_load(const weir_source *source, const char *name, weir_buffer *contents,
                             weir_error *err);

/* Reads and checks the header of every shard. `source` must outlive the checkpoint. */
weir_status weir_checkpoint_open(const weir_source *source, weir_checkpoint **out, weir_error *err);
void weir_checkpoint_close(weir_checkpoint *checkpoint);

/* All its tensors, in order of name. */
size_t weir_checkpoint_count(const weir_checkpoint *checkpoint);
const weir_safetensor *weir_checkpoint_at(const weir_checkpoint *checkpoint, size_t nth);

/* One group of a matrix, in its published format and orientation. */
typedef struct {
    weir_format format;
    uint32_t cols;
    struct {
        const char *file;
        uint64_t offset; /* of the group's first row */
        uint64_t row_bytes;
    } parts[2]; /* the values, and any scales */
    char name[WEIR_NAME_BYTES + 16];
} weir_published;

/* Finds a group and checks its tensor's type and shape. */
weir_status weir_checkpoint_find(const weir_checkpoint *checkpoint, const weir_origin *origin,
                                 uint32_t group, weir_published *found, weir_error *err);

/* Reads rows into `into`, which then is a weir_matrix's data. */
weir_status weir_checkpoint_read(const weir_checkpoint *checkpoint, const weir_published *published,
                                 uint32_t first_row, uint32_t n_rows, uint8_t *into,
                                 weir_error *err);

#endif

/* Writes one weight file, with a thread for each record in hand. */
#ifndef WEIR_CONVERT_FILE_WRITER_H
#define WEIR_CONVERT_FILE_WRITER_H

#include "convert/writer.h"
#include "os/pool.h"

typedef struct {
    weir_file_name name;
    weir_placed *tensors;
    size_t n_tensors;
    weir_index index;
    const char *stored_as; /* the file that it is an alias of, or NULL */
    bool finished;
} weir_planned_file;

typedef struct {
    const weir_order *order;
    weir_pool *pool;
    weir_arena memory; /* [thread][thread_bytes]: a record, then the supplier's scratch */
    uint64_t thread_bytes;
    weir_progress progress;
    uint64_t done, total;
} weir_workshop;

/* Samples the file's tensors, and builds its index anew with what they are made from. */
weir_status weir_identify_file(weir_workshop *workshop, weir_planned_file *file, weir_error *err);

/* Takes a file that has been identified. */
weir_status weir_write_file(weir_workshop *workshop, weir_planned_file *file, weir_error *err);

#endif

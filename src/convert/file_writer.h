/* Writes one weight file, with a thread for each record in hand. */
#ifndef WEIR_CONVERT_FILE_WRITER_H
#define WEIR_CONVERT_FILE_WRITER_H

#include "convert/writer.h"
#include "os/pool.h"

typedef struct weir_planned_file {
    weir_file_name name;
    weir_placed *tensors;
    size_t n_tensors;
    weir_index index;
    const struct weir_planned_file *stored_as; /* the file that it is an alias of, or NULL */
    uint64_t position;                         /* of its first weights, as the supplier gives it */
    bool finished;
} weir_planned_file;

typedef struct {
    const weir_order *order;
    weir_pool *pool;
    weir_arena memory; /* [thread][thread_bytes]: a record, then the supplier's scratch */
    uint64_t thread_bytes;
    weir_progress progress;
    uint64_t done, total;
} weir_workers;

static inline weir_status weir_commit(const weir_supplier *supplier, const char *file,
                                      weir_error *err)
{
    return supplier->commit ? supplier->commit(supplier->user, file, err) : WEIR_OK;
}

/* The progress that a file makes: its bytes, and those of the experts that it links. */
uint64_t weir_file_work(const weir_planned_file *file);

/* Sets its `position`. */
void weir_locate_file(const weir_workers *workers, weir_planned_file *file);

/* Builds the file's index anew, as made from those weights. */
weir_status weir_name_recipe(weir_planned_file *file, uint32_t recipe_id, weir_error *err);

/* Samples the file's tensors, and names their recipe. */
weir_status weir_identify_file(weir_workers *workers, weir_planned_file *file, weir_error *err);

/* Takes a file that has been identified. */
weir_status weir_write_file(weir_workers *workers, weir_planned_file *file, weir_error *err);

#endif

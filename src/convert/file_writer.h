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
    uint32_t n_threads;
    uint32_t calibration_id; /* is part of each file's recipe; 0 without calibration */
    weir_arena memory;       /* [thread][thread_bytes]: a record, then the supplier's scratch */
    uint64_t thread_bytes;
    weir_progress progress;
    uint64_t done, total;
} weir_workers;

/* The progress that a file makes: its bytes, and those of the experts that it links. */
uint64_t weir_file_work(const weir_planned_file *file);

/* Sets its `position`. */
void weir_locate_file(const weir_workers *workers, weir_planned_file *file);

/* Builds the file's index anew, as made from those weights. */
weir_status weir_name_recipe(weir_planned_file *file, uint32_t recipe_id, weir_error *err);

/* Samples the file's tensors, and names their recipe. */
weir_status weir_identify_file(weir_workers *workers, weir_planned_file *file, weir_error *err);

/* In place of the supplier's `fill`. */
typedef struct {
    weir_status (*fill)(void *user, const weir_placed *placed, uint32_t record, uint8_t *into,
                        weir_arena scratch, weir_error *err);
    void *user;
} weir_filler;

/* Finishes a file that has been identified. `filler` may be NULL. */
weir_status weir_write_file(weir_workers *workers, weir_planned_file *file,
                            const weir_filler *filler, weir_error *err);

/* Identifies it first. */
weir_status weir_make_file(weir_workers *workers, weir_planned_file *file,
                           const weir_filler *filler, weir_error *err);

/* Runs tasks, each with a thread's memory, until one fails. */
typedef weir_status weir_worker_task(void *user, uint32_t task, weir_arena scratch,
                                     weir_error *err);
weir_status weir_run_tasks(const weir_workers *workers, weir_worker_task *task, void *user,
                           uint32_t n_tasks, weir_error *err);

#endif

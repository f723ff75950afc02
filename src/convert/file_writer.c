#include "convert/file_writer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc32c.h"
#include "base/numbers.h"

typedef struct {
    uint64_t position;
    const weir_placed *placed;
    uint32_t record;
} queued_record;

typedef struct {
    const weir_workers *workers;
    weir_worker_task *task;
    void *user;
    atomic_bool failed;
    weir_error failure; /* belongs to whoever set `failed` */
} task_job;

static void run_task(void *argument, uint32_t task, uint32_t thread)
{
    task_job *job = argument;
    const weir_workers *workers = job->workers;
    const weir_arena scratch = {.base = workers->memory.base + thread * workers->thread_bytes,
                                .capacity = workers->thread_bytes};
    weir_error err;
    if (!job->failed && job->task(job->user, task, scratch, &err) &&
        !atomic_exchange(&job->failed, true))
        job->failure = err;
}

weir_status weir_run_tasks(const weir_workers *workers, weir_worker_task *task, void *user,
                           uint32_t n_tasks, weir_error *err)
{
    task_job job = {.workers = workers, .task = task, .user = user};
    weir_pool_run(workers->pool, run_task, &job, n_tasks);
    if (job.failed && err) *err = job.failure;
    return job.failure.status;
}

typedef struct {
    weir_workers *workers;
    weir_planned_file *file;
    const weir_filler *filler;
    weir_file out;
    queued_record *queue; /* [task] */
    atomic_uint recipe_id;
    pthread_mutex_t lock; /* guards the progress */
} file_job;

weir_status weir_sample_tensor(const weir_supplier *supplier, const weir_tensor_spec *spec,
                               uint32_t place, uint32_t *part, weir_error *err)
{
    uint32_t numbers[2] = {place, 0};
    const weir_status st = supplier->sample(supplier->user, spec, &numbers[1], err);
    *part = weir_crc32c(0, numbers, sizeof numbers);
    return st;
}

static weir_status sample_task(void *argument, uint32_t task, weir_arena scratch, weir_error *err)
{
    (void)scratch;
    file_job *job = argument;
    uint32_t part;
    const weir_status st = weir_sample_tensor(&job->workers->order->supplier,
                                              job->file->tensors[task].spec, task, &part, err);
    job->recipe_id += part;
    return st;
}

weir_status weir_name_recipe(weir_planned_file *file, uint32_t recipe_id, weir_error *err)
{
    weir_index_free(&file->index);
    return weir_index_build(&file->index, file->tensors, file->n_tensors, recipe_id, err);
}

weir_status weir_identify_file(weir_workers *workers, weir_planned_file *file, weir_error *err)
{
    const weir_supplier *supplier = &workers->order->supplier;
    if (supplier->identify) {
        uint32_t recipe_id;
        const weir_status st =
            supplier->identify(supplier->user, file->tensors->spec, &recipe_id, err);
        return st ? st : weir_name_recipe(file, recipe_id, err);
    }
    file_job job = {.workers = workers, .file = file, .recipe_id = workers->calibration_id};
    const weir_status st =
        weir_run_tasks(workers, sample_task, &job, (uint32_t)file->n_tensors, err);
    return st ? st : weir_name_recipe(file, job.recipe_id, err);
}

static uint64_t record_work(const weir_placed *placed, uint32_t record)
{
    if (placed->storage.kind == WEIR_RECORD_STORED)
        return weir_record_bytes(&placed->storage, record);
    const bool is_read = placed->spec->role == WEIR_ROLE_EXPERTS; /* a linked table is not */
    return is_read ? weir_record_payload(placed->spec, &placed->storage, record) : 0;
}

uint64_t weir_file_work(const weir_planned_file *file)
{
    uint64_t work = file->index.file_bytes;
    for (const weir_placed *t = file->tensors; t < file->tensors + file->n_tensors; t++)
        if (t->storage.kind != WEIR_RECORD_STORED) work += t->storage.n_records * record_work(t, 0);
    return work;
}

static uint64_t position_of(const weir_workers *workers, const weir_placed *placed, uint32_t record)
{
    const weir_supplier *supplier = &workers->order->supplier;
    return supplier->position ? supplier->position(supplier->user, placed, record)
                              : placed->first_checksum + record;
}

/* By its largest tensor: a small one may have been left at the end of the shard before. */
void weir_locate_file(const weir_workers *workers, weir_planned_file *file)
{
    const weir_placed *largest = file->tensors;
    for (const weir_placed *t = file->tensors; t < file->tensors + file->n_tensors; t++)
        if (weir_spec_weights(t->spec) > weir_spec_weights(largest->spec)) largest = t;
    file->position = position_of(workers, largest, 0);
}

static weir_status write_record(const file_job *job, const queued_record *q, weir_arena scratch,
                                uint32_t *checksum, weir_error *err)
{
    const weir_supplier *supplier = &job->workers->order->supplier;
    const weir_storage *storage = &q->placed->storage;
    if (storage->kind != WEIR_RECORD_STORED)
        return supplier->check_linked(supplier->user, q->placed, q->record, checksum, scratch, err);
    const size_t bytes = weir_record_bytes(storage, q->record);
    uint8_t *data = memset(weir_arena_take(&scratch, 1, storage->stride), 0, bytes);
    const weir_status st =
        job->filler
            ? job->filler->fill(job->filler->user, q->placed, q->record, data, scratch, err)
            : supplier->fill(supplier->user, q->placed, q->record, NULL, data, scratch, err);
    if (st) return st;
    *checksum = weir_crc32c(0, data, bytes);
    return weir_file_write(&job->out, q->placed->offset + q->record * storage->stride, data, bytes,
                           err);
}

static weir_status record_task(void *argument, uint32_t task, weir_arena scratch, weir_error *err)
{
    file_job *job = argument;
    weir_workers *workers = job->workers;
    const queued_record *q = &job->queue[task];
    uint32_t checksum = 0;
    weir_status st = write_record(job, q, scratch, &checksum, err);
    if (st) return st;
    weir_index_set_checksum(&job->file->index, q->placed->first_checksum + q->record, checksum);
    pthread_mutex_lock(&job->lock);
    workers->done += record_work(q->placed, q->record);
    st = weir_report(&workers->progress, workers->done, workers->total, err);
    pthread_mutex_unlock(&job->lock);
    return st;
}

static int compare_positions(const void *left, const void *right)
{
    const uint64_t a = ((const queued_record *)left)->position,
                   b = ((const queued_record *)right)->position;
    return (a > b) - (a < b);
}

weir_status weir_write_file(weir_workers *workers, weir_planned_file *file,
                            const weir_filler *filler, weir_error *err)
{
    const weir_placed *last = &file->tensors[file->n_tensors - 1];
    const uint32_t n_records = last->first_checksum + last->storage.n_records;
    file_job job = {.workers = workers,
                    .file = file,
                    .filler = filler,
                    .queue = calloc(n_records, sizeof *job.queue)};
    if (!job.queue) return weir_fail_memory(err);
    for (const weir_placed *t = file->tensors; t <= last; t++)
        for (uint32_t r = 0; r < t->storage.n_records; r++)
            job.queue[t->first_checksum + r] = (queued_record){position_of(workers, t, r), t, r};
    qsort(job.queue, n_records, sizeof *job.queue, compare_positions);

    weir_status st =
        weir_file_begin(&job.out, workers->order->io, workers->order->folder, file->name.text, err);
    workers->done += file->index.bytes.length;
    pthread_mutex_init(&job.lock, NULL);
    if (!st) st = weir_run_tasks(workers, record_task, &job, n_records, err);
    pthread_mutex_destroy(&job.lock);
    free(job.queue);
    weir_index_seal(&file->index);
    if (!st)
        st = weir_file_write(&job.out, 0, file->index.bytes.data, file->index.bytes.length, err);
    if (!st) st = weir_commit(&workers->order->supplier, file->name.text, err);
    st = weir_file_end(&job.out, st, err);
    file->finished = !st;
    return st;
}

weir_status weir_make_file(weir_workers *workers, weir_planned_file *file,
                           const weir_filler *filler, weir_error *err)
{
    const weir_status st = weir_identify_file(workers, file, err);
    return st ? st : weir_write_file(workers, file, filler, err);
}

#include "convert/file_writer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/crc32c.h"

typedef struct {
    weir_workshop *shop;
    weir_planned_file *file;
    weir_file out;
    atomic_uint recipe_id;
    atomic_bool failed;
    pthread_mutex_t lock; /* guards the progress and `failure` */
    weir_error failure;
} file_job;

static void record_failure(file_job *job, const weir_error *err)
{
    pthread_mutex_lock(&job->lock);
    if (!job->failed) job->failure = *err;
    job->failed = true;
    pthread_mutex_unlock(&job->lock);
}

static weir_status run_tasks(file_job *job, weir_task *task, uint32_t n_tasks, weir_error *err)
{
    pthread_mutex_init(&job->lock, NULL);
    weir_pool_run(job->shop->pool, task, job, n_tasks);
    pthread_mutex_destroy(&job->lock);
    if (job->failed && err) *err = job->failure;
    return job->failure.status;
}

static void sample_task(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    file_job *job = argument;
    const weir_supplier *supplier = &job->shop->order->supplier;
    uint32_t numbers[2] = {task, 0};
    weir_error err;
    if (!job->failed &&
        supplier->sample(supplier->user, job->file->tensors[task].spec, &numbers[1], &err))
        record_failure(job, &err);
    job->recipe_id += weir_crc32c(0, numbers, sizeof numbers);
}

weir_status weir_identify_file(weir_workshop *shop, weir_planned_file *file, weir_error *err)
{
    file_job job = {.shop = shop, .file = file};
    const weir_status st = run_tasks(&job, sample_task, (uint32_t)file->n_tensors, err);
    if (st) return st;
    weir_index_free(&file->index);
    return weir_index_build(&file->index, file->tensors, file->n_tensors, job.recipe_id, err);
}

static void record_task(void *argument, uint32_t task, uint32_t thread)
{
    file_job *job = argument;
    if (job->failed) return;
    weir_workshop *shop = job->shop;
    const weir_supplier *supplier = &shop->order->supplier;
    const weir_placed *placed = job->file->tensors;
    while (task >= placed->first_checksum + placed->storage.n_records) placed++;
    const uint32_t record = task - placed->first_checksum;
    const size_t bytes = weir_record_bytes(&placed->storage, record);

    weir_arena scratch = {.base = shop->memory.base + thread * shop->thread_bytes,
                          .capacity = shop->thread_bytes};
    uint8_t *data = memset(weir_arena_take(&scratch, 1, placed->storage.stride), 0, bytes);
    weir_error err;
    weir_status st = supplier->fill(supplier->user, placed, record, data, scratch, &err);
    if (!st)
        st = weir_file_write(&job->out, placed->offset + record * placed->storage.stride, data,
                             bytes, &err);
    if (!st) {
        weir_index_set_checksum(&job->file->index, task, weir_crc32c(0, data, bytes));
        pthread_mutex_lock(&job->lock);
        shop->done += bytes;
        st = weir_report(&shop->progress, shop->done, shop->total, &err);
        pthread_mutex_unlock(&job->lock);
    }
    if (st) record_failure(job, &err);
}

weir_status weir_write_file(weir_workshop *shop, weir_planned_file *file, weir_error *err)
{
    file_job job = {.shop = shop, .file = file};
    const weir_placed *last = &file->tensors[file->n_tensors - 1];
    weir_status st =
        weir_file_begin(&job.out, shop->order->io, shop->order->folder, file->name.text, err);
    shop->done += file->index.bytes.length;
    if (!st) st = run_tasks(&job, record_task, last->first_checksum + last->storage.n_records, err);
    weir_index_seal(&file->index);
    if (!st)
        st = weir_file_write(&job.out, 0, file->index.bytes.data, file->index.bytes.length, err);
    return weir_file_end(&job.out, st, err);
}

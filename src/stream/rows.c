/* A batch is in `queue` exactly while some of its requests have not been taken. A thread takes all
 * the requests that one read serves, counts itself in `n_reading`, and drops the lock to read. A
 * batch has ended when all are taken and none is being read; a failure takes all that are left.
 *
 * `lock` guards the queue, `closing` and each started batch but for its requests, which are
 * constant. Threads wait on `work_ready`, and the caller on `batch_ended`. */
#include "stream/rows.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "os/pages.h"
#include "os/thread.h"
#include "os/wait.h"
#include "source/table.h"

/* A table's reads are so small that only a deep queue keeps a drive busy. */
enum { MIN_THREADS = 2, EMBEDDING_THREADS = 8, TABLE_THREADS = 16, EMBEDDING_BYTES = 2 << 20 };

typedef struct {
    weir_row_reader *reader;
    pthread_t id;
    uint8_t *room;  /* for one read */
    float *rotated; /* a row of the embedding */
} reader_thread;

struct weir_row_reader {
    weir_store *store;
    const weir_tensor *tensors;
    const weir_kernels *kernels;
    const float *signs;
    const weir_cpu_set *cpus;
    weir_arena memory;
    reader_thread threads[TABLE_THREADS];
    uint32_t n_started;

    pthread_mutex_t lock;
    pthread_cond_t work_ready, batch_ended;
    weir_row_batch *queue;
    bool closing;
};

/* Returns how many threads there are. */
static uint32_t layout(reader_thread *threads, const weir_tensor *tensors, size_t n_tensors,
                       weir_arena *arena)
{
    const weir_tensor *embedding = tensors;
    uint64_t room = embedding->storage.stride;
    uint32_t n_threads =
        (uint32_t)WEIR_MIN(WEIR_MAX(EMBEDDING_BYTES / room, MIN_THREADS), EMBEDDING_THREADS);
    for (const weir_tensor *t = tensors; t < tensors + n_tensors; t++) {
        if (t->spec->role != WEIR_ROLE_TABLE) continue;
        room = WEIR_MAX(room, weir_table_room(1, t->spec->cols));
        n_threads = TABLE_THREADS;
    }
    for (uint32_t i = 0; i < n_threads; i++) {
        weir_arena_align(arena, WEIR_IO_ALIGNMENT);
        threads[i].room = weir_arena_take(arena, 1, room);
        threads[i].rotated = weir_arena_f32(arena, 1, weir_padded_cols(embedding->spec->cols));
    }
    return n_threads;
}

uint64_t weir_row_reader_footprint(const weir_tensor *tensors, size_t n_tensors)
{
    reader_thread threads[TABLE_THREADS];
    weir_arena arena = {0};
    const uint64_t n_threads = layout(threads, tensors, n_tensors, &arena);
    return arena.used + n_threads * WEIR_THREAD_BYTES;
}

/* One read gives a row of a table, or a record of the embedding. */
static bool share_a_read(const weir_row_reader *reader, const weir_row_request *a,
                         const weir_row_request *b)
{
    const weir_tensor *t = &reader->tensors[a->tensor];
    const uint32_t n_rows = t->spec->role == WEIR_ROLE_TABLE ? 1 : t->storage.record_rows;
    return a->tensor == b->tensor && a->row / n_rows == b->row / n_rows;
}

static weir_status serve(const reader_thread *thread, const weir_row_request *first,
                         const weir_row_request *end, weir_error *err)
{
    const weir_row_reader *reader = thread->reader;
    const weir_tensor *t = &reader->tensors[first->tensor];
    const size_t bytes = t->spec->cols * sizeof(float);
    weir_status st;
    if (t->spec->role == WEIR_ROLE_TABLE) {
        st = weir_store_read_row(reader->store, t, first->row, thread->room, first->values, err);
        for (const weir_row_request *r = first + 1; !st && r < end; r++)
            memcpy(r->values, first->values, bytes);
        return st;
    }
    const uint32_t record = first->row / t->storage.record_rows;
    if ((st = weir_store_read(reader->store, t->first_record + record, thread->room, err)))
        return st;
    const weir_matrix rows = weir_tensor_rows(t, record, thread->room);
    for (const weir_row_request *r = first; r < end; r++)
        weir_plain_row(reader->kernels, reader->signs, &rows, r->row % t->storage.record_rows,
                       thread->rotated, r->values);
    return WEIR_OK;
}

static size_t count_left(const weir_row_batch *batch) { return batch->n_requests - batch->n_taken; }

static void take(weir_row_reader *reader, weir_row_batch *batch, size_t n)
{
    batch->n_taken += n;
    if (!n || count_left(batch)) return;
    weir_row_batch **link = &reader->queue;
    while (*link != batch) link = &(*link)->next;
    *link = batch->next;
}

static bool has_ended(const weir_row_batch *b) { return !count_left(b) && !b->n_reading; }

static void *read_rows(void *argument)
{
    const reader_thread *thread = argument;
    weir_row_reader *reader = thread->reader;
    if (reader->cpus) weir_cpus_confine(reader->cpus);
    pthread_mutex_lock(&reader->lock);
    while (!reader->closing) {
        weir_row_batch *batch = reader->queue;
        if (!batch) {
            pthread_cond_wait(&reader->work_ready, &reader->lock);
            continue;
        }
        for (weir_row_batch *other = batch->next; other; other = other->next)
            if (count_left(other) < count_left(batch)) batch = other;
        const weir_row_request *first = batch->requests + batch->n_taken;
        size_t n = 1;
        while (n < count_left(batch) && share_a_read(reader, first, first + n)) n++;
        take(reader, batch, n);
        batch->n_reading++;
        if (reader->queue) pthread_cond_signal(&reader->work_ready); /* each wakes the next */
        pthread_mutex_unlock(&reader->lock);
        weir_error err;
        const weir_status st = serve(thread, first, first + n, &err);
        pthread_mutex_lock(&reader->lock);
        batch->n_reading--;
        if (st && !batch->failure.status) batch->failure = err;
        if (st) take(reader, batch, count_left(batch));
        if (has_ended(batch)) pthread_cond_signal(&reader->batch_ended);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

weir_status weir_row_reader_new(weir_store *store, const weir_tensor *tensors, size_t n_tensors,
                                const weir_kernels *kernels, const float *signs,
                                const weir_cpu_set *cpus, weir_row_reader **out, weir_error *err)
{
    weir_row_reader *reader = *out = malloc(sizeof *reader);
    if (!reader) return weir_fail_memory(err);
    *reader = (weir_row_reader){store, tensors, kernels, signs, .cpus = cpus};
    pthread_mutex_init(&reader->lock, NULL);
    pthread_cond_init(&reader->work_ready, NULL);
    pthread_cond_init(&reader->batch_ended, NULL);
    const uint32_t n_threads = layout(reader->threads, tensors, n_tensors, &reader->memory);
    weir_status st = weir_arena_map(&reader->memory, err);
    if (!st) layout(reader->threads, tensors, n_tensors, &reader->memory);
    for (reader_thread *t = reader->threads; !st && t < reader->threads + n_threads; t++) {
        t->reader = reader;
        if (!(st = weir_thread_start(&t->id, read_rows, t, err))) reader->n_started++;
    }
    if (st) {
        weir_row_reader_free(reader);
        *out = NULL;
    }
    return st;
}

void weir_row_reader_free(weir_row_reader *reader)
{
    if (!reader) return;
    pthread_mutex_lock(&reader->lock);
    reader->closing = true;
    pthread_cond_broadcast(&reader->work_ready);
    pthread_mutex_unlock(&reader->lock);
    for (uint32_t i = 0; i < reader->n_started; i++) pthread_join(reader->threads[i].id, NULL);
    pthread_cond_destroy(&reader->work_ready);
    pthread_cond_destroy(&reader->batch_ended);
    pthread_mutex_destroy(&reader->lock);
    weir_arena_unmap(&reader->memory);
    free(reader);
}

static int compare_requests(const void *left, const void *right)
{
    const weir_row_request *a = left, *b = right;
    if (a->tensor != b->tensor) return a->tensor > b->tensor ? 1 : -1;
    return (a->row > b->row) - (a->row < b->row);
}

void weir_rows_start(weir_row_reader *reader, weir_row_batch *batch)
{
    if (!batch->n_requests) return;
    qsort(batch->requests, batch->n_requests, sizeof *batch->requests, compare_requests);
    pthread_mutex_lock(&reader->lock);
    weir_row_batch **link = &reader->queue;
    while (*link) link = &(*link)->next;
    *link = batch;
    pthread_cond_signal(&reader->work_ready);
    pthread_mutex_unlock(&reader->lock);
}

bool weir_rows_wait(weir_row_reader *reader, weir_row_batch *batch)
{
    if (!batch->n_requests) return true;
    const struct timespec deadline = weir_deadline(0.1);
    pthread_mutex_lock(&reader->lock);
    while (!has_ended(batch) && weir_wait_until(&reader->batch_ended, &reader->lock, deadline)) {
    }
    const bool ended = has_ended(batch);
    pthread_mutex_unlock(&reader->lock);
    return ended;
}

weir_status weir_rows_end(weir_row_reader *reader, weir_row_batch *batch, weir_error *err)
{
    if (!batch->n_requests) return WEIR_OK;
    pthread_mutex_lock(&reader->lock);
    take(reader, batch, count_left(batch));
    while (!has_ended(batch)) pthread_cond_wait(&reader->batch_ended, &reader->lock);
    pthread_mutex_unlock(&reader->lock);
    if (batch->failure.status && err) *err = batch->failure;
    return batch->failure.status;
}

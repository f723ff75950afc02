#include "plan/probe.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/numbers.h"
#include "os/clock.h"
#include "os/file.h"

enum {
    N_TRIALS = 4,
    N_READERS = 8,
    CHUNK_BYTES = 4 << 20,
    ROUNDS_A_TURN = 1 << 17,
    FILE_BYTES = 256 << 20
};
#define TRIAL_SECONDS 0.04
#define DISK_TRIAL_SECONDS 0.15

typedef struct trial trial;
struct trial {
    weir_work *work;
    void *user; /* NULL: this trial */
    uint64_t (*kernel)(uint32_t n_rounds);
    const weir_kernels *kernels;
    const weir_arena *memory;
    weir_store *store;
    const weir_file *file;
    uint64_t slot_bytes;
    uint32_t first_record, n_records;
    double deadline;
    atomic_uint_fast64_t amount, next;
};

static void work_until_deadline(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    trial *t = argument;
    do t->amount += t->work(t->user ? t->user : t, t->next++, task);
    while (weir_seconds() < t->deadline);
}

static weir_rate time_trials(weir_pool *pool, uint32_t n_tasks, trial *t, double seconds)
{
    weir_rate all = {0};
    for (int i = 0; i < N_TRIALS; i++) {
        const double start = weir_seconds();
        t->deadline = start + seconds;
        t->amount = 0;
        weir_pool_run(pool, work_until_deadline, t, n_tasks);
        const double rate = (double)t->amount / (weir_seconds() - start);
        all = (weir_rate){.best = WEIR_MAX(all.best, rate), .mean = all.mean + rate / N_TRIALS};
    }
    return all;
}

weir_rate weir_probe_work(const weir_ops *ops, weir_work *work, void *user)
{
    return time_trials(ops->pool, ops->n_threads, &(trial){.work = work, .user = user},
                       TRIAL_SECONDS / 2);
}

void weir_probe_fill(const weir_arena *memory) { memset(memory->base, 0x3c, memory->capacity); }

static uint64_t multiply(void *user, uint64_t nth, uint32_t task)
{
    const trial *t = user;
    (void)nth, (void)task;
    return t->kernel(ROUNDS_A_TURN);
}

double weir_probe_registers(const weir_ops *ops, uint64_t (*kernel)(uint32_t n_rounds))
{
    return time_trials(ops->pool, ops->n_threads, &(trial){.work = multiply, .kernel = kernel},
                       TRIAL_SECONDS)
        .best;
}

static uint64_t read_chunk(void *user, uint64_t nth, uint32_t task)
{
    const trial *t = user;
    (void)task;
    const uint64_t chunk = WEIR_MIN(CHUNK_BYTES, t->memory->capacity);
    t->kernels->read_memory(t->memory->base + nth % (t->memory->capacity / chunk) * chunk, chunk);
    return chunk;
}

double weir_probe_memory(const weir_ops *ops, const weir_arena *memory)
{
    return time_trials(ops->pool, ops->n_threads,
                       &(trial){.work = read_chunk, .kernels = ops->kernels, .memory = memory},
                       TRIAL_SECONDS)
        .best;
}

static uint64_t read_record(void *user, uint64_t nth, uint32_t task)
{
    const trial *t = user;
    const uint32_t record = t->first_record + (uint32_t)(weir_random(&nth) % t->n_records);
    uint8_t *slot = t->memory->base + task * t->slot_bytes;
    if (t->store) return weir_store_time_read(t->store, record, slot);
    return weir_file_read(t->file, record * t->slot_bytes, slot, t->slot_bytes, NULL)
               ? 0
               : t->slot_bytes;
}

static double time_bursts(weir_pool *readers, uint32_t n_readers, trial *t)
{
    const double start = t->deadline = weir_seconds();
    t->amount = 0;
    do {
        weir_pool_run(readers, work_until_deadline, t, n_readers);
        weir_pool_rest(readers);
    } while (weir_seconds() < start + 2 * DISK_TRIAL_SECONDS);
    return (double)t->amount / (weir_seconds() - start);
}

static weir_status time_reads(trial *t, weir_rate *rate, weir_error *err)
{
    const uint32_t n_readers = (uint32_t)WEIR_MIN(N_READERS, t->memory->capacity / t->slot_bytes);
    weir_pool *readers;
    const weir_status st = weir_pool_new(n_readers, NULL, &readers, err);
    if (!st) *rate = time_trials(readers, n_readers, t, DISK_TRIAL_SECONDS);
    if (!st) rate->in_bursts = time_bursts(readers, n_readers, t);
    weir_pool_free(readers);
    return st;
}

/* Reads what a step would: the experts, or a dense model's trunk. */
weir_status weir_probe_store(const weir_description *d, const weir_arena *memory,
                             uint64_t slot_bytes, weir_rate *rate, weir_error *err)
{
    uint32_t first = d->n_records, end = 0;
    for (const weir_tensor *tensor = d->tensors; tensor < d->tensors + d->n_tensors; tensor++) {
        if (d->blueprint.n_experts && tensor->spec->role != WEIR_ROLE_EXPERTS) continue;
        first = WEIR_MIN(first, tensor->first_record);
        end = WEIR_MAX(end, tensor->first_record + tensor->storage.n_records);
    }
    trial t = {.work = read_record,
               .memory = memory,
               .store = d->store,
               .slot_bytes = slot_bytes,
               .first_record = first,
               .n_records = end - first};
    return time_reads(&t, rate, err);
}

weir_status weir_probe_folder(const weir_io *io, const char *folder, const weir_arena *memory,
                              uint64_t slot_bytes, weir_rate *rate, weir_error *err)
{
    uint64_t seed = (uint64_t)(weir_seconds() * 1e9);
    char name[48];
    snprintf(name, sizeof name, "weir-probe-%016llx", (unsigned long long)weir_random(&seed));
    weir_file written, direct = {0};
    weir_status st = weir_file_open(&written, io, folder, name, WEIR_OPEN_CREATE, err);
    if (st) return st;
    st = weir_file_open(&direct, io, folder, name, WEIR_OPEN_DIRECT, err);
    io->remove(io, written.path); /* at once, so that no interruption leaves it behind */

    const uint64_t bytes = WEIR_MIN(WEIR_MAX(FILE_BYTES, slot_bytes), memory->capacity);
    for (uint64_t *word = (void *)memory->base; !st && (uint8_t *)word < memory->base + bytes;
         word++)
        *word = weir_random(&seed); /* some drives compress */
    if (!st) st = weir_file_write(&written, 0, memory->base, bytes, err);
    if (!st) st = weir_file_sync(&written, err);
    trial t = {.work = read_record,
               .memory = memory,
               .file = &direct,
               .slot_bytes = slot_bytes,
               .n_records = (uint32_t)(bytes / slot_bytes)};
    if (!st) st = time_reads(&t, rate, err);
    weir_file_close(&direct);
    weir_file_close(&written);
    return st;
}

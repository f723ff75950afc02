#include "engine/measure.h"

#include "base/numbers.h"
#include "os/clock.h"

/* Each rate is the best of several short trials: a limit is what the machine can do undisturbed. */
enum {
    N_TRIALS = 5,
    N_DISK_TRIALS = 3,
    N_DISK_READERS = 8,
    CHUNK_BYTES = 4 << 20,
    ROUNDS_A_TASK = 1 << 18
};
#define TRIAL_SECONDS 0.04
#define DISK_TRIAL_SECONDS 0.25
#define WANTED_BYTES WEIR_GIB /* far more than any CPU's cache */

typedef struct {
    const weir_kernels *kernels;
    weir_arena memory;
    weir_store *store;
    uint64_t slot_bytes;
    uint32_t first_record, n_records;
    double deadline;
    atomic_uint_fast64_t amount, next;
} trial;

static void multiply_task(void *argument, uint32_t task, uint32_t thread)
{
    (void)task, (void)thread;
    trial *t = argument;
    do t->amount += t->kernels->multiply_in_registers(ROUNDS_A_TASK);
    while (weir_seconds() < t->deadline);
}

static void memory_task(void *argument, uint32_t task, uint32_t thread)
{
    (void)task, (void)thread;
    trial *t = argument;
    const uint64_t chunk = WEIR_MIN(CHUNK_BYTES, t->memory.capacity);
    do {
        t->kernels->read_memory(t->memory.base + t->next++ % (t->memory.capacity / chunk) * chunk,
                                chunk);
        t->amount += chunk;
    } while (weir_seconds() < t->deadline);
}

static void disk_task(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    trial *t = argument;
    do {
        uint64_t seed = t->next++;
        t->amount += weir_store_time_read(
            t->store, t->first_record + (uint32_t)(weir_random(&seed) % t->n_records),
            t->memory.base + task * t->slot_bytes);
    } while (weir_seconds() < t->deadline);
}

static double best_rate(weir_pool *pool, weir_task *task, uint32_t n_tasks, trial *t, int n_trials,
                        double seconds)
{
    double best = 0;
    for (int i = 0; i < n_trials; i++) {
        const double start = weir_seconds();
        t->deadline = start + seconds;
        t->amount = 0;
        weir_pool_run(pool, task, t, n_tasks);
        const double rate = (double)t->amount / (weir_seconds() - start);
        best = WEIR_MAX(best, rate);
    }
    return best;
}

/* Reads what a step would: the experts, or a dense model's trunk. */
static weir_status measure_disk(const weir_model *m, trial *t, weir_rates *rates, weir_error *err)
{
    const weir_description *d = &m->description;
    uint32_t end = m->experts ? 0 : d->n_records;
    t->first_record = m->experts ? d->n_records : 0;
    for (const weir_tensor *tensor = d->tensors; m->experts && tensor < d->tensors + d->n_tensors;
         tensor++) {
        if (tensor->spec->role != WEIR_ROLE_EXPERTS) continue;
        t->first_record = WEIR_MIN(t->first_record, tensor->first_record);
        end = WEIR_MAX(end, tensor->first_record + tensor->storage.n_records);
    }
    t->n_records = end - t->first_record;
    const uint32_t n_readers =
        (uint32_t)WEIR_MIN(N_DISK_READERS, t->memory.capacity / t->slot_bytes);
    weir_pool *readers;
    const weir_status st = weir_pool_new(n_readers, NULL, &readers, err);
    if (!st)
        rates->disk_bytes =
            best_rate(readers, disk_task, n_readers, t, N_DISK_TRIALS, DISK_TRIAL_SECONDS);
    weir_pool_free(readers);
    return st;
}

weir_status weir_measure_model(weir_model *m, weir_rates *rates, weir_error *err)
{
    trial t = {.kernels = m->ops.kernels,
               .store = m->description.store,
               .slot_bytes = WEIR_MAX(m->layout.cache.slot_bytes, m->layout.ring.slot_bytes)};
    pthread_mutex_lock(&m->lock);
    const uint64_t room = weir_ledger_room(&m->ledger) / WEIR_MIB * WEIR_MIB;
    weir_status st = weir_ledger_map(
        &m->ledger, WEIR_MAX(WEIR_MIN(WANTED_BYTES, room), t.slot_bytes), &t.memory, err);
    if (!st) {
        memset(t.memory.base, 1, t.memory.capacity);
        rates->int8_multiply_adds =
            best_rate(m->ops.pool, multiply_task, m->ops.n_threads, &t, N_TRIALS, TRIAL_SECONDS);
        rates->ram_bytes =
            best_rate(m->ops.pool, memory_task, m->ops.n_threads, &t, N_TRIALS, TRIAL_SECONDS);
        st = measure_disk(m, &t, rates, err);
    }
    weir_ledger_unmap(&m->ledger, &t.memory);
    pthread_mutex_unlock(&m->lock);
    return st;
}

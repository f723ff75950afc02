/* A decode step is hundreds of loops a few microseconds apart, and waking a thread takes longer
 * than that. So a thread polls for a moment after each loop, and only then sleeps. */
#include "os/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "os/clock.h"
#include "os/thread.h"

#define POLL_SECONDS 100e-6

typedef struct {
    weir_pool *pool;
    pthread_t thread;
} worker;

struct weir_pool {
    /* The current loop. Read only after claiming one of its tasks, which keeps it current. */
    weir_task *run;
    void *job;
    uint32_t n_tasks;

    atomic_uint n_unclaimed, n_unfinished;
    atomic_uint n_asleep; /* workers in `work_ready` */
    atomic_bool caller_asleep, resting, closing;
    pthread_mutex_t lock;
    pthread_cond_t work_ready, work_done;

    bool confined;
    weir_cpu_set cpus;
    uint32_t n_workers;
    worker workers[];
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool has_work(weir_pool *pool) { return pool->n_unclaimed || pool->closing; }
static bool is_done(weir_pool *pool) { return !pool->n_unfinished; }

static bool poll_for(weir_pool *pool, bool (*condition)(weir_pool *))
{
    if (condition(pool)) return true;
    const double deadline = weir_seconds() + POLL_SECONDS;
    do {
        for (int i = 0; i < 32; i++) {
            if (condition(pool)) return true;
            relax();
        }
    } while (!pool->resting && weir_seconds() < deadline);
    return false;
}

static void wake(weir_pool *pool, pthread_cond_t *sleepers)
{
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(sleepers);
}

static void run_tasks(weir_pool *pool, uint32_t thread)
{
    for (unsigned left = pool->n_unclaimed; left;) {
        if (!atomic_compare_exchange_weak(&pool->n_unclaimed, &left, left - 1)) continue;
        pool->run(pool->job, pool->n_tasks - left, thread);
        if (--pool->n_unfinished == 0 && pool->caller_asleep) wake(pool, &pool->work_done);
        left = pool->n_unclaimed;
    }
}

static void *work(void *argument)
{
    worker *self = argument;
    weir_pool *pool = self->pool;
    if (pool->confined) weir_cpus_confine(&pool->cpus);
    while (!pool->closing) {
        run_tasks(pool, (uint32_t)(self - pool->workers) + 1);
        if (poll_for(pool, has_work)) continue;
        pthread_mutex_lock(&pool->lock);
        pool->n_asleep++;
        if (!has_work(pool)) pthread_cond_wait(&pool->work_ready, &pool->lock);
        pool->n_asleep--;
        pthread_mutex_unlock(&pool->lock);
    }
    return NULL;
}

weir_status weir_pool_new(uint32_t n_threads, const weir_cpu_set *cpus, weir_pool **out,
                          weir_error *err)
{
    weir_pool *pool = calloc(1, sizeof *pool + n_threads * sizeof(worker));
    if (!(*out = pool)) return weir_fail_memory(err);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_ready, NULL);
    pthread_cond_init(&pool->work_done, NULL);
    pool->confined = cpus != NULL;
    if (cpus) pool->cpus = *cpus;
    for (; pool->n_workers + 1 < n_threads; pool->n_workers++) {
        worker *next = &pool->workers[pool->n_workers];
        next->pool = pool;
        const weir_status st = weir_thread_start(&next->thread, work, next, err);
        if (st) {
            weir_pool_free(pool);
            *out = NULL;
            return st;
        }
    }
    return WEIR_OK;
}

void weir_pool_free(weir_pool *pool)
{
    if (!pool) return;
    pool->closing = true;
    wake(pool, &pool->work_ready);
    for (uint32_t i = 0; i < pool->n_workers; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->work_ready);
    pthread_cond_destroy(&pool->work_done);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void weir_pool_run(weir_pool *pool, weir_task *run, void *job, uint32_t n_tasks)
{
    if (n_tasks <= 1 || !pool->n_workers) {
        for (uint32_t task = 0; task < n_tasks; task++) run(job, task, 0);
        return;
    }
    pool->run = run;
    pool->job = job;
    pool->n_tasks = n_tasks;
    pool->resting = false;
    pool->n_unfinished = n_tasks;
    pool->n_unclaimed = n_tasks;
    if (pool->n_asleep) wake(pool, &pool->work_ready);
    run_tasks(pool, 0);
    if (poll_for(pool, is_done)) return;
    pthread_mutex_lock(&pool->lock);
    pool->caller_asleep = true;
    while (!is_done(pool)) pthread_cond_wait(&pool->work_done, &pool->lock);
    pool->caller_asleep = false;
    pthread_mutex_unlock(&pool->lock);
}

void weir_pool_rest(weir_pool *pool) { pool->resting = true; }

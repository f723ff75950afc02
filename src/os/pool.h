/* A parallel for-loop. Threads claim tasks one at a time, so slow cores simply do fewer. */
#ifndef WEIR_OS_POOL_H
#define WEIR_OS_POOL_H

#include "base/status.h"
#include "os/cpu.h"

enum { WEIR_MAX_THREADS = 256 };

typedef struct weir_pool weir_pool;

/* `thread` is below the pool's size, and no two tasks run with the same one at once. */
typedef void weir_task(void *job, uint32_t task, uint32_t thread);

/* The caller of weir_pool_run is one of the `n_threads`. `cpus`, if not NULL, confines the rest. */
weir_status weir_pool_new(uint32_t n_threads, const weir_cpu_set *cpus, weir_pool **out,
                          weir_error *err);
void weir_pool_free(weir_pool *pool);

/* Runs tasks 0 to n_tasks - 1, which start in that order, and waits. One caller at a time. */
void weir_pool_run(weir_pool *pool, weir_task *run, void *job, uint32_t n_tasks);

/* Says that no work is coming soon, so that waiting threads sleep at once. */
void weir_pool_rest(weir_pool *pool);

#endif

#include <dirent.h>
#include <sched.h>
#include <unistd.h>

#include "os/file.h"
#include "os/pool.h"
#include "support/system.h"
#include "support/unit.h"

enum { MAX_TASKS = 64, MAX_THREADS = 5 };

/* Plain counters: only the pool orders the accesses, which ThreadSanitizer checks. */
typedef struct {
    int n_runs[MAX_TASKS];
    int n_by_thread[MAX_THREADS];
    atomic_int n_finished;
} tally;

static void count_task(void *job, uint32_t task, uint32_t thread)
{
    tally *t = job;
    t->n_runs[task]++;
    t->n_by_thread[thread]++;
    if (task % 8 == 7) sched_yield();
}

static void every_task_runs_once(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (uint32_t n_threads = 1; n_threads <= MAX_THREADS; n_threads += 2) {
        weir_pool *pool;
        assert_succeeds(weir_pool_new(n_threads, NULL, &pool, &err));
        for (int loop = 0; loop < 150; loop++) {
            const uint32_t n_tasks = random_below(&random, loop % 8 ? 8 : MAX_TASKS);
            tally t = {0};
            weir_pool_run(pool, count_task, &t, n_tasks);
            int sum = 0;
            for (uint32_t i = 0; i < MAX_TASKS; i++) assert_int_equal(t.n_runs[i], i < n_tasks);
            for (uint32_t i = 0; i < n_threads; i++) sum += t.n_by_thread[i];
            assert_int_equal(sum, n_tasks);
            if (loop % 3 == 0) weir_pool_rest(pool);
            if (loop % 20 == 0) usleep(300);
        }
        weir_pool_free(pool);
    }
}

/* Whichever thread takes the first task is as slow as can be: it waits for all the others. */
static void straggle(void *job, uint32_t task, uint32_t thread)
{
    tally *t = job;
    for (int ms = 0; task == 0 && t->n_finished < MAX_TASKS - 1 && ms < 60000; ms++) usleep(1000);
    t->n_by_thread[thread]++;
    t->n_finished++;
}

static void others_take_a_slow_threads_share(void **state)
{
    (void)state;
    weir_pool *pool;
    tally t = {0};
    assert_succeeds(weir_pool_new(2, NULL, &pool, &err));
    weir_pool_run(pool, straggle, &t, MAX_TASKS);
    assert_int_equal(WEIR_MIN(t.n_by_thread[0], t.n_by_thread[1]), 1);
    weir_pool_free(pool);
}

static int count_running_threads(void)
{
    DIR *threads = opendir("/proc/self/task");
    int n_running = 0;
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        char name[300];
        weir_buffer text = {0};
        snprintf(name, sizeof name, "%s/stat", entry->d_name);
        n_running += entry->d_name[0] != '.' &&
                     !weir_file_load(&weir_io_system, "/proc/self/task", name, 4096, &text, NULL) &&
                     text.data && strstr(text.data, ") R ");
        weir_buffer_free(&text);
    }
    if (threads) closedir(threads);
    return n_running;
}

static void idle_workers_sleep(void **state)
{
    (void)state;
    if (!system_has_proc) skip();
    weir_pool *pool;
    assert_succeeds(weir_pool_new(MAX_THREADS, NULL, &pool, &err));
    weir_pool_run(pool, count_task, &(tally){0}, MAX_TASKS);
    for (int ms = 0; count_running_threads() > 1; ms++) {
        assert_true(ms < 60000);
        usleep(1000);
    }
    weir_pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(others_take_a_slow_threads_share),
        cmocka_unit_test(idle_workers_sleep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

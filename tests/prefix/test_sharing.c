/* Prompts that are sent at once compute the start that they share only once. A test goes on when
 * its prompts are in flight, so nothing depends on timing. cmocka asserts on the main thread only.
 */
#include <errno.h>
#include <sched.h>

#include "prefix/bench.h"
#include "prefix/cache.h"

enum { N_CALLERS = 4, SHARED = 170, LENGTH = 180 };

typedef struct caller caller;
struct caller {
    bench *bench;
    prompt prompt;
    uint32_t batch;
    caller *late;         /* the other callers, if they start at this one's first report */
    uint64_t cancel_from; /* rows done; 0: never */
    bool fails;           /* instead of that cancel, all reads do */
    weir_context *context;
    pthread_t thread;
    size_t n_reused;
    rig_logits logits;
    weir_status status;
};

static void *call(void *argument);

/* Starts a caller, which becomes the `nth` prompt in flight. The model's lock keeps them all there.
 */
static void start(caller *c, uint32_t nth)
{
    weir_in_flight *all = &c->bench->prefixes->in_flight;
    pthread_create(&c->thread, NULL, call, c);
    for (uint32_t n = 0; n <= nth; sched_yield()) {
        pthread_mutex_lock(&all->mutex);
        n = 0;
        for (const weir_prompt_in_flight *p = all->first; p; p = p->next) n++;
        pthread_mutex_unlock(&all->mutex);
    }
}

static int report(void *user, uint64_t done, uint64_t total)
{
    (void)total;
    caller *c = user;
    for (uint32_t i = 1; c->late && i < N_CALLERS; i++) start(&c->late[i], i);
    c->late = NULL;
    if (!c->cancel_from || done + 1 < c->cancel_from) return 0;
    if (c->fails) fault_arm(&c->bench->rig->faults.trigger, 0, true);
    return !c->fails;
}

static void *call(void *argument)
{
    caller *c = argument;
    int32_t ids[MAX_LENGTH];
    spell(c->prompt, ids);
    weir_reuse reuse = {.size = sizeof reuse, .prefixes = c->bench->prefixes};
    const weir_feed_options options = {.size = sizeof options,
                                       .batch = c->batch,
                                       .last_logits = c->logits.values,
                                       .progress = {report, c},
                                       .reuse = &reuse};
    c->status = weir_feed(c->context, ids, c->prompt.length, &options, NULL);
    c->n_reused = reuse.n_reused;
    return NULL;
}

/* Checks the logits of those that succeed. Returns the rows that were computed. */
static uint64_t run_callers(bench *b, caller *callers, bool are_late)
{
    const uint64_t before = b->model->n_rows;
    for (uint32_t i = 0; i < N_CALLERS; i++) {
        callers[i].bench = b;
        callers[i].context = rig_context(b->model);
    }
    callers[0].late = are_late ? callers : NULL;
    weir_lock(&b->model->scheduler);
    for (uint32_t i = 0; i < (are_late ? 1 : N_CALLERS); i++) start(&callers[i], i);
    weir_unlock(&b->model->scheduler);
    for (uint32_t i = 0; i < N_CALLERS; i++) pthread_join(callers[i].thread, NULL);
    for (const caller *c = callers; c < callers + N_CALLERS; c++) {
        assert_true(!c->status || callers[0].fails || c->cancel_from);
        if (!c->status) assert_same_logits(c->logits, cold_logits(b, c->prompt));
        weir_context_free(c->context);
    }
    return b->model->n_rows - before;
}

static void fork_at_shared(caller *callers)
{
    for (uint32_t i = 0; i < N_CALLERS; i++)
        callers[i] = (caller){.prompt = {i + 1, SHARED, LENGTH}};
}

static const uint64_t each_row_once = SHARED + N_CALLERS * (LENGTH - SHARED);

static void a_shared_start_is_computed_once(void **state)
{
    /* In one step, at the end of a step, and between the snapshots of small steps. */
    static const uint32_t batches[] = {0, SHARED, 16};
    for (size_t i = 0; i < WEIR_COUNT(batches); i++) {
        bench b = bench_open(*state, false, 0);
        caller callers[N_CALLERS];
        fork_at_shared(callers);
        callers[0].batch = batches[i];
        assert_int_equal(run_callers(&b, callers, false), each_row_once);
        bench_close(&b);
    }
}

/* The step under way cannot be given another mark, so the second prompt leaves that snapshot. */
static void late_prompts_wait_for_the_step_under_way(void **state)
{
    bench b = bench_open(*state, false, 0);
    caller callers[N_CALLERS];
    fork_at_shared(callers);
    assert_int_equal(run_callers(&b, callers, true),
                     each_row_once + (b.cannot_rewind ? SHARED - INTERVAL : 0));
    bench_close(&b);
}

static void equal_prompts_and_a_shorter_one_compute_a_row_more(void **state)
{
    bench b = bench_open(*state, false, 0);
    caller callers[N_CALLERS];
    for (uint32_t i = 0; i < N_CALLERS; i++)
        callers[i] = (caller){.prompt = {0, 0, i == 2 ? SHARED : LENGTH}};
    assert_int_equal(run_callers(&b, callers, false), LENGTH + 1);
    bench_close(&b);
}

static void the_next_takes_over_from_one_that_is_cancelled(void **state)
{
    bench b = bench_open(*state, false, 0);
    caller callers[N_CALLERS];
    fork_at_shared(callers);
    callers[0].cancel_from = LENGTH / 2;
    assert_int_equal(run_callers(&b, callers, false), each_row_once - (LENGTH - SHARED));
    assert_int_equal(callers[0].status, WEIR_E_CANCELLED);
    assert_true(callers[1].n_reused >= SHARED / 2 - 1);
    bench_close(&b);
}

static void none_waits_for_ever_if_all_fail(void **state)
{
    bench b = bench_open(*state, false, 0);
    caller callers[N_CALLERS];
    fork_at_shared(callers);
    callers[0].cancel_from = 1;
    callers[0].fails = true;
    b.rig->faults.failing = FAULT_READ;
    b.rig->faults.code = EIO;
    run_callers(&b, callers, false);
    for (uint32_t i = 0; i < N_CALLERS; i++) assert_int_equal(callers[i].status, WEIR_E_IO);
    bench_close(&b);
}

static void a_waiting_prompt_can_be_cancelled(void **state)
{
    bench b = bench_open(*state, false, 0);
    weir_prompt_in_flight stalled;
    int32_t ids[MAX_LENGTH];
    spell((prompt){0, 0, LENGTH}, ids);
    weir_in_flight_begin(&b.prefixes->in_flight, &stalled,
                         (weir_history){.ids = ids, .length = LENGTH});
    ask(&b, (prompt){1, 20, 100}, 0); /* it shares too little to wait */
    caller c = {.bench = &b, .context = b.context, .prompt = {2, SHARED, LENGTH}, .cancel_from = 1};
    call(&c);
    assert_int_equal(c.status, WEIR_E_CANCELLED);
    assert_int_equal(weir_context_length(b.context), 0);
    weir_in_flight_end(&b.prefixes->in_flight, &stalled);
    bench_close(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ALL(a_shared_start_is_computed_once),
        WITH_ALL(late_prompts_wait_for_the_step_under_way),
        WITH_BOTH(equal_prompts_and_a_shorter_one_compute_a_row_more),
        WITH_ALL(the_next_takes_over_from_one_that_is_cancelled),
        cmocka_unit_test_prestate(none_waits_for_ever_if_all_fail, (void *)rig_granite),
        cmocka_unit_test_prestate(a_waiting_prompt_can_be_cancelled, (void *)rig_granite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A prompt that is interrupted and sent again goes on from the block where it stopped. */
#include <errno.h>

#include "prefix/bench.h"
#include "prefix/cache.h"
#include "support/fault_alloc.h"

enum { MARK = 37 };

static const prompt whole = {0, 0, 250};

typedef struct {
    uint32_t n_allowed; /* reports before it cancels, if `n_rows` is 0 */
    uint64_t n_rows;    /* or else the progress that it allows */
    uint32_t batch;
    uint32_t n_reports;
    uint64_t first_done, last_done;
    weir_status status;
    rig_logits logits;
} attempt;

static int cut(void *user, uint64_t done, uint64_t total)
{
    (void)total;
    attempt *a = user;
    if (!a->n_reports++) a->first_done = done;
    a->last_done = done;
    return a->n_rows ? done - a->first_done >= a->n_rows : a->n_reports > a->n_allowed;
}

/* With a context of its own, as in a server. */
static attempt try(bench *b, prompt p, attempt a)
{
    int32_t ids[MAX_LENGTH];
    spell(p, ids);
    weir_reuse reuse = {
        .size = sizeof reuse, .n_marks = 1, .prefixes = b->prefixes, .marks = &(size_t){MARK}};
    const weir_feed_options options = {.size = sizeof options,
                                       .batch = a.batch,
                                       .last_logits = a.logits.values,
                                       .progress = {cut, &a},
                                       .reuse = &reuse};
    a.status = weir_feed(b->context, ids, p.length, &options, NULL);
    assert_true(reuse.n_reused <= weir_context_length(b->context));
    weir_context_reset(b->context);
    return a;
}

static uint32_t count_blocks(const bench *b)
{
    return weir_count_blocks(&b->model->description.blueprint);
}

/* Each attempt is cancelled as soon as it has begun. Returns how many it took. */
static uint32_t retry_to_the_end(bench *b, attempt each, bool restarts)
{
    uint64_t reached = 0;
    for (uint32_t n = 1;; n++) {
        const attempt a = try(b, whole, each);
        assert_true(n == 1 || a.first_done > reached);
        reached = a.first_done;
        if (!a.status) {
            assert_same_logits(a.logits, rig_run(b->reference, 0, whole.length));
            return n;
        }
        assert_int_equal(a.status, WEIR_E_CANCELLED);
        if (restarts) restart(b);
    }
}

static void every_retry_gains_a_block(void **state)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        for (uint32_t batch = 0; batch <= 90; batch += 90) {
            bench b = bench_open(*state, false, 0);
            if (restarts) restart(&b);
            const uint32_t n_steps = batch ? 3 : 1,
                           n = retry_to_the_end(&b, (attempt){.n_allowed = 1, .batch = batch},
                                                restarts);
            assert_in_range(n, n_steps * (count_blocks(&b) - 1), n_steps * (count_blocks(&b) + 1));
            assert_int_equal(b.model->n_rows, whole.length);
            assert_int_equal(count_files(&b, ".suspended"), 0);
            /* The snapshot at the mark was made across all those attempts. */
            assert_int_equal(ask(&b, (prompt){1, 40, 60}, MARK), b.cannot_rewind ? MARK : 40);
            bench_close(&b);
        }
    }
}

static void a_first_attempt_stops_at_once_wherever_it_is_cancelled(void **state)
{
    bench b = bench_open(*state, false, 0);
    b.resumes = true;
    for (uint32_t n = 0, text = 1;; n += 1 + n / 8, text++) {
        const prompt p = {text, 0, 45};
        const attempt a = try(&b, p, (attempt){.n_allowed = n});
        if (!a.status) break;
        assert_int_equal(a.n_reports, n + 1);
        assert_int_equal(ask(&b, p, MARK), a.last_done);
    }
    bench_close(&b);
}

static void a_changed_prompt_or_a_smaller_batch_resumes_what_it_can(void **state)
{
    const bool is_recurrent = *state != rig_granite && *state != rig_gemma;
    for (int changes = 0; changes < 2; changes++) {
        bench b = bench_open(*state, false, 0);
        b.resumes = true;
        const attempt first = try(&b, whole, (attempt){.n_rows = whole.length / 2});
        assert_int_equal(ask(&b, (prompt){1, 110, 120}, 0), 0); /* too little to take it away */
        const prompt p = {2, changes ? 230 : MAX_LENGTH, whole.length};
        const attempt a =
            try(&b, p, (attempt){.n_allowed = UINT32_MAX, .batch = changes ? 0 : 230});
        assert_int_equal(a.status, WEIR_OK);
        assert_int_equal(a.first_done,
                         (is_recurrent ? 2 * INTERVAL : 230) * first.last_done / whole.length);
        assert_int_equal(ask(&b, p, 0), p.length);
        bench_close(&b);
    }
}

static void without_room_for_the_work_steps_get_smaller(void **state)
{
    bench b = bench_open(*state, false, 0);
    restart(&b);
    weir_ledger *ledger = &b.model->ledger;
    const weir_blueprint *bp = &b.model->description.blueprint;
    const uint64_t pages =
        weir_context_footprint(bp, &b.model->ops, whole.length, whole.length) - ledger->taken_bytes;
    ledger->total_bytes -= weir_ledger_room(ledger) - pages;
    const attempt each = {.n_rows = whole.length / 3};
    assert_int_equal(try(&b, whole, each).status, WEIR_E_CANCELLED);
    assert_in_range(retry_to_the_end(&b, each, true), 2, 12);
    bench_close(&b);
}

static void the_default_limit_spares_an_interrupted_prompt_for_a_while(void **state)
{
    bench b = bench_open(*state, false, 0);
    for (uint32_t n_others = 3; n_others <= 43; n_others += 40) {
        const prompt p = {n_others, 0, whole.length};
        weir_prefixes_free(b.prefixes);
        assert_succeeds(weir_prefixes_new(b.model, NULL, &b.prefixes, &err));
        b.prefixes->memory_bytes = 4 * weir_ledger_cost(1);
        const attempt first = try(&b, p, (attempt){.n_rows = 1});
        for (uint32_t i = 0; i < n_others; i++) ask(&b, (prompt){1, 0, 1}, 0);
        assert_int_equal(try(&b, p, (attempt){0}).first_done, n_others == 3 ? first.last_done : 0);
    }
    bench_close(&b);
}

static void a_failed_read_loses_only_its_block(void **state)
{
    bench b = bench_open(*state, false, 0);
    b.resumes = true;
    b.rig->faults.failing = FAULT_READ;
    b.rig->faults.code = EIO;
    fault_arm(&b.rig->faults.trigger, 6, true);
    const attempt a = try(&b, whole, (attempt){.n_allowed = UINT32_MAX});
    b.rig->faults.trigger.armed = false;
    assert_int_equal(a.status, WEIR_E_IO);
    assert_true(a.last_done > 0);
    assert_int_equal(ask(&b, whole, MARK), a.last_done);
    bench_close(&b);
}

/* While a step is resumed from its file and suspended again. */
static void sweep_retry(bench *b, fault_trigger *trigger)
{
    const prompt p = {0, 0, 4};
    b->resumes = true;
    rig_run(b->model, 0, p.length);
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
        trigger->armed = false;
        restart(b);
        assert_succeeds(weir_prefixes_save(b->prefixes, NULL, NULL, FOLDER, &err));
        const attempt first = try(b, p, (attempt){.n_rows = 1});
        restart(b);
        trigger->armed = true;
        const attempt second = try(b, p, (attempt){.n_rows = 1});
        trigger->armed = false;
        assert_true(second.status == WEIR_E_CANCELLED ||
                    (trigger->fired && second.status == WEIR_E_MEMORY));
        if (sweep.n_runs % 4 < 2) restart(b);
        assert_true(ask(b, p, 0) >= first.last_done);
    }
    bench_close(b);
}

static void any_allocation_or_io_call_of_a_retry_may_fail(void **state)
{
    fault_trigger *trigger = fault_alloc_trigger();
    bench b = bench_open(*state, false, 0);
    b.rig->faults.failing = FAULT_ANY;
    b.rig->faults.code = EIO;
    sweep_retry(&b, &b.rig->faults.trigger);
    b = bench_open(*state, false, 0);
    sweep_retry(&b, trigger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ALL(every_retry_gains_a_block),
        WITH_ALL(a_first_attempt_stops_at_once_wherever_it_is_cancelled),
        WITH_ALL(a_changed_prompt_or_a_smaller_batch_resumes_what_it_can),
        WITH_ALL(without_room_for_the_work_steps_get_smaller),
        WITH_BOTH(the_default_limit_spares_an_interrupted_prompt_for_a_while),
        WITH_BOTH(a_failed_read_loses_only_its_block),
        WITH_BOTH(any_allocation_or_io_call_of_a_retry_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* However a sequence came about (cancelled, restored, beside others), its logits are the same. */
#include "support/rig.h"

enum { PAGE = WEIR_PAGE_POSITIONS };

static const char *const configs[] = {rig_k3, rig_granite, rig_qwen,      rig_gemma,
                                      rig_v4, rig_v41,     rig_glm_flash, rig_flash_next};
static const weir_options roomy = {.n_threads = 2, .budget_bytes = 64 << 20, .cache_bytes = 40000};

static rig_logits feed_to(weir_context *context, uint32_t text, size_t end)
{
    rig_logits logits;
    assert_succeeds(rig_feed(context, text, end, (weir_feed_options){0}, &logits, &err));
    return logits;
}

static int cancel_on_fault(void *trigger, uint64_t done, uint64_t total)
{
    return done < total && fault_fires(trigger);
}

/* The cancelled rows are of another text, so that any trace of them would show. */
static void a_cancel_at_any_report_leaves_the_context_as_it_was(void **state)
{
    (void)state;
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        const rig_logits want = rig_reference(r, 0, 5);
        weir_model *model = rig_open(r, rig_floor(r));
        weir_context *context = rig_context(model);
        fault_trigger trigger = {0};
        const weir_feed_options options = {.progress = {cancel_on_fault, &trigger}};
        fault_sweep sweep = {0};
        while (fault_sweep_next(&sweep, &trigger)) {
            weir_context_reset(context);
            feed_to(context, 0, 3);
            const weir_status st = rig_feed(context, 1, 8, options, &(rig_logits){0}, NULL);
            assert_int_equal(st, trigger.fired ? WEIR_E_CANCELLED : WEIR_OK);
            assert_int_equal(weir_context_length(context), st ? 3 : 8);
            if (st) assert_same_logits(feed_to(context, 0, 5), want);
        }
        assert_true(sweep.n_runs / 2 > 2 * (long)model->description.blueprint.n_layers);
        weir_context_free(context);
        weir_model_close(model);
        rig_free(r);
    }
}

/* A snapshot of text 0 is continued with other texts, which write into the page that it shares. */
static void check_snapshot_at(weir_model *model, size_t length)
{
    weir_context *first = rig_context(model), *second = rig_context(model);
    weir_snapshot *snapshot;
    feed_to(first, 0, length);
    assert_succeeds(weir_snapshot_new(first, &snapshot, &err));
    feed_to(second, 3, PAGE + 9);
    assert_succeeds(weir_context_restore(second, snapshot, &err));
    assert_int_equal(weir_context_length(second), length);
    feed_to(first, 1, length + 2);
    feed_to(second, 0, length + 2);
    const rig_logits branch = feed_to(first, 1, length + 4), want = rig_run(model, 0, length + 4);
    assert_same_logits(feed_to(second, 0, length + 4), want);
    assert_memory_not_equal(&branch, &want, sizeof want);

    weir_context_free(second);
    weir_context_reset(first);
    assert_succeeds(weir_context_restore(first, snapshot, &err));
    assert_same_logits(feed_to(first, 1, length + 4), branch);
    assert_succeeds(weir_context_restore(first, snapshot, &err));
    weir_snapshot_free(snapshot);
    assert_same_logits(feed_to(first, 0, length + 4), want);
    weir_context_free(first);
    assert_int_equal(model->ledger.taken_bytes, 0);
}

static void snapshots_share_pages_and_never_see_later_rows(void **state)
{
    (void)state;
    static const size_t lengths[] = {0, 1, PAGE - 1, PAGE, PAGE + 1};
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        weir_model *model = rig_open(r, roomy);
        for (size_t n = 0; n < WEIR_COUNT(lengths); n++) check_snapshot_at(model, lengths[n]);
        weir_model_close(model);
        rig_free(r);
    }
}

static void snapshots_stop_at_the_budget_and_cost_no_pages(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_model *model = rig_open(r, rig_floor(r));
    weir_context *context = rig_context(model);
    feed_to(context, 0, 2 * (size_t)PAGE);
    const uint64_t each = weir_ledger_cost(model->description.blueprint.state_bytes),
                   n_fit = weir_ledger_room(&model->ledger) / each;
    weir_snapshot *snapshots[256];
    assert_in_range(n_fit, 1, WEIR_COUNT(snapshots) - 1);
    for (size_t i = 0; i < n_fit; i++)
        assert_succeeds(weir_snapshot_new(context, &snapshots[i], &err));
    assert_fails(weir_snapshot_new(context, &snapshots[n_fit], &err), WEIR_E_BUDGET, "raise it");
    assert_fails(rig_feed(context, 0, 2 * PAGE + 1, (weir_feed_options){0}, &(rig_logits){0}, &err),
                 WEIR_E_CONTEXT_FULL, "budget");
    for (size_t i = 0; i < n_fit; i++) weir_snapshot_free(snapshots[i]);
    assert_same_logits(feed_to(context, 0, 2 * PAGE + 1), rig_reference(r, 0, 2 * PAGE + 1));
    weir_context_free(context);
    weir_model_close(model);
    rig_free(r);
}

static void a_full_context_says_so(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_granite);
    weir_model *model = rig_open(r, (weir_options){.n_threads = 1, .context_size = 6});
    weir_context *context = rig_context(model);
    assert_fails(rig_feed(context, 0, 7, (weir_feed_options){0}, &(rig_logits){0}, &err),
                 WEIR_E_CONTEXT_FULL, "7 tokens do not fit in 6");
    assert_int_equal(weir_context_length(context), 0);
    weir_finish finish;
    assert_succeeds(weir_generate(context, (int32_t[]){1, 1, 1}, 3, NULL, &finish, &err));
    assert_int_equal(finish, WEIR_FINISH_CONTEXT_FULL);
    assert_int_equal(weir_context_length(context), 6);
    weir_context_free(context);
    weir_model_close(model);
    rig_free(r);
}

static void a_filled_context_goes_on_and_leaves_no_trace(void **state)
{
    (void)state;
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        weir_model *model = rig_open(r, roomy);
        weir_context *context = rig_context(model);
        const rig_logits want = feed_to(context, 0, 3);
        assert_succeeds(weir_context_fill(context, 2 * PAGE + 1, &err));
        assert_int_equal(weir_context_length(context), 2 * PAGE + 1);
        feed_to(context, 0, 2 * PAGE + 3);
        assert_fails(weir_context_fill(context, SIZE_MAX, &err), WEIR_E_CONTEXT_FULL, "not fit");
        assert_int_equal(weir_context_length(context), 0);
        assert_same_logits(feed_to(context, 0, 3), want);
        weir_context_free(context);
        weir_model_close(model);
        rig_free(r);
    }
}

static void keep_logits(void *kept, size_t position, const float *logits)
{
    (void)position;
    memcpy(kept, logits, sizeof(rig_logits));
}

static void check_shared_steps(weir_model *model)
{
    enum { N_CONTEXTS = 3, MAX_IDS = 5 };
    weir_context *contexts[N_CONTEXTS];
    rig_logits got[N_CONTEXTS];
    uint64_t random = 1;
    for (uint32_t c = 0; c < N_CONTEXTS; c++) contexts[c] = rig_context(model);
    feed_to(contexts[0], 0, PAGE - 6);
    for (int step = 0; step < 6; step++) {
        int32_t ids[N_CONTEXTS][MAX_IDS];
        weir_chunk turns[N_CONTEXTS];
        for (uint32_t c = 0; c < N_CONTEXTS; c++) {
            const uint32_t n = 1 + random_below(&random, MAX_IDS);
            for (uint32_t i = 0; i < n; i++)
                ids[c][i] = rig_id(c, weir_context_length(contexts[c]) + i);
            turns[(c + (uint32_t)step) % N_CONTEXTS] = (weir_chunk){
                .context = contexts[c],
                .n_ids = n,
                .feeding = {
                    .ids = ids[c], .n_logit_rows = 1, .on_logits = keep_logits, .user = &got[c]}};
        }
        assert_succeeds(weir_run_chunks(turns, N_CONTEXTS, (weir_job_progress){0}, &err));
    }
    for (uint32_t c = 0; c < N_CONTEXTS; c++) {
        assert_same_logits(got[c], rig_run(model, c, weir_context_length(contexts[c])));
        weir_context_free(contexts[c]);
    }
}

static void contexts_in_one_step_equal_each_alone(void **state)
{
    (void)state;
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        weir_model *model = rig_open(r, roomy);
        check_shared_steps(model);
        weir_model_close(model);
        rig_free(r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cancel_at_any_report_leaves_the_context_as_it_was),
        cmocka_unit_test(snapshots_share_pages_and_never_see_later_rows),
        cmocka_unit_test(snapshots_stop_at_the_budget_and_cost_no_pages),
        cmocka_unit_test(a_full_context_says_so),
        cmocka_unit_test(a_filled_context_goes_on_and_leaves_no_trace),
        cmocka_unit_test(contexts_in_one_step_equal_each_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

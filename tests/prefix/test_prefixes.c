/* Prefix reuse, with and without recurrent state. */
#include "prefix/bench.h"

static void each_prompt_resumes_from_the_deepest_snapshot(void **state)
{
    bench b = bench_open(*state, false, 0);
    const prompt a = {0, 0, 230};
    assert_int_equal(ask(&b, a, 37), 0);
    assert_int_equal(ask(&b, (prompt){0, 0, 260}, 37), 230);
    assert_int_equal(ask(&b, a, 37), 230);
    assert_int_equal(ask(&b, (prompt){1, 150, 230}, 37), b.cannot_rewind ? INTERVAL : 150);
    assert_int_equal(ask(&b, (prompt){2, 50, 70}, 37), b.cannot_rewind ? 37 : 50);
    assert_int_equal(ask(&b, (prompt){3, 0, 40}, 0), 0);
    assert_int_equal(ask(&b, (prompt){0, 0, 261}, 37), 260);
    /* The snapshot at an interval has no logits. */
    assert_int_equal(ask(&b, (prompt){0, 0, 200}, 37), b.cannot_rewind ? INTERVAL : 199);
    bench_close(&b);
}

static void random_prompts_equal_cold_runs_in_any_memory(void **state)
{
    uint64_t random = 1;
    for (int tight = 0; tight < 2; tight++) {
        /* At the floor the cache is allowed far more than the budget has. */
        bench b = bench_open(*state, tight, tight ? UINT32_MAX : 256 << 10);
        size_t n_reused = 0;
        for (int i = 0; i < 12; i++) {
            const prompt p = {weir_random(&random) % 2, weir_random(&random) % 3 * 64,
                              1 + weir_random(&random) % 150};
            n_reused += ask(&b, p, weir_random(&random) % 80);
        }
        assert_true(n_reused > 0);
        ask(&b, (prompt){4, 0, MAX_LENGTH}, 10);
        bench_close(&b);
    }
}

static void snapshots_give_way_to_all_that_can_fit(void **state)
{
    bench b = bench_open(*state, false, 0);
    const uint64_t room = weir_ledger_room(&b.model->ledger);
    ask(&b, (prompt){0, 0, 120}, 30);
    weir_context_reset(b.context);
    const uint64_t left = weir_ledger_room(&b.model->ledger), page = weir_ledger_cost(1);
    assert_true(left < room);
    weir_reservation *all;
    assert_fails(weir_reservation_new(b.model, 2 * room, &all, &err), WEIR_E_BUDGET, "budget");
    assert_fails(weir_reservation_new(b.model, UINT64_MAX, &all, &err), WEIR_E_BUDGET, "budget");
    assert_int_equal(weir_ledger_room(&b.model->ledger), left);
    assert_succeeds(weir_reservation_new(b.model, room / page * page, &all, &err));
    weir_reservation_free(all);
    assert_int_equal(weir_ledger_room(&b.model->ledger), room);
    assert_int_equal(ask(&b, (prompt){0, 0, 120}, 30), 0);
    bench_close(&b);
}

static int stop_after_two_steps(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)total;
    return done > 64;
}

static void a_cancelled_prompt_keeps_its_finished_steps(void **state)
{
    bench b = bench_open(*state, false, 0);
    b.rig->faults.quirks = QUIRK_DELAYS; /* so that reads are in flight when it stops */
    int32_t ids[MAX_LENGTH];
    const prompt p = {0, 0, 150};
    spell(p, ids);
    weir_reuse reuse = {
        .size = sizeof reuse, .n_marks = 1, .prefixes = b.prefixes, .marks = &(size_t){70}};
    const weir_feed_options options = {.size = sizeof options,
                                       .batch = 32,
                                       .progress = {stop_after_two_steps, NULL},
                                       .reuse = &reuse};
    assert_int_equal(weir_feed(b.context, ids, p.length, &options, NULL), WEIR_E_CANCELLED);
    assert_int_equal(weir_context_length(b.context), 64);
    assert_true(b.context->state.caches[0].pages.length == sizeof(uint8_t *));
    ask(&b, (prompt){1, 0, 5}, 0);
    assert_int_equal(ask(&b, (prompt){2, 64, 150}, 70), 64);
    bench_close(&b);
}

static void a_refused_prompt_keeps_no_pages(void **state)
{
    static const int32_t ids[MAX_LENGTH];
    rig *r = rig_with_model(*state);
    weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
    weir_context *context = rig_context(model);
    weir_ledger *ledger = &model->ledger;
    const uint64_t room = 3 * weir_ledger_cost(context->state.caches[0].paging.page_bytes + 64);
    ledger->total_bytes -= weir_ledger_room(ledger) - room;
    for (int with_cache = 0; with_cache < 2; with_cache++) {
        weir_prefixes *prefixes = NULL;
        if (with_cache) assert_int_equal(weir_prefixes_new(model, NULL, &prefixes, NULL), WEIR_OK);
        assert_int_equal(weir_feed(context, ids, 3 * 64 + 1, NULL, NULL), WEIR_E_CONTEXT_FULL);
        assert_int_equal(weir_ledger_room(ledger), room);
        weir_prefixes_free(prefixes);
    }
    assert_int_equal(weir_feed(context, ids, 3 * 64 - 1, NULL, NULL), WEIR_OK);
    weir_context_free(context);
    weir_model_close(model);
    rig_free(r);
}

static void a_model_has_one_cache(void **state)
{
    bench b = bench_open(*state, false, 0);
    weir_prefixes *second;
    assert_int_equal(weir_prefixes_new(b.model, NULL, &second, NULL), WEIR_E_ARGUMENT);
    assert_non_null(b.model->ledger.reclaim);
    weir_context *stranger = rig_context(b.reference);
    weir_reuse reuse = {.size = sizeof reuse, .prefixes = b.prefixes};
    const weir_feed_options options = {.size = sizeof options, .reuse = &reuse};
    assert_int_equal(weir_feed(stranger, &(int32_t){1}, 1, &options, NULL), WEIR_E_ARGUMENT);
    weir_context_free(stranger);
    bench_close(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BOTH(each_prompt_resumes_from_the_deepest_snapshot),
        WITH_BOTH(random_prompts_equal_cold_runs_in_any_memory),
        WITH_BOTH(snapshots_give_way_to_all_that_can_fit),
        WITH_BOTH(a_cancelled_prompt_keeps_its_finished_steps),
        cmocka_unit_test_prestate(each_prompt_resumes_from_the_deepest_snapshot, (void *)rig_qwen),
        cmocka_unit_test_prestate(each_prompt_resumes_from_the_deepest_snapshot,
                                  (void *)rig_glm_flash),
        cmocka_unit_test_prestate(each_prompt_resumes_from_the_deepest_snapshot,
                                  (void *)rig_flash_next),
        cmocka_unit_test_prestate(each_prompt_resumes_from_the_deepest_snapshot, (void *)rig_gemma),
        cmocka_unit_test_prestate(random_prompts_equal_cold_runs_in_any_memory, (void *)rig_gemma),
        cmocka_unit_test_prestate(random_prompts_equal_cold_runs_in_any_memory, (void *)rig_v4),
        WITH_BOTH(a_refused_prompt_keeps_no_pages),
        cmocka_unit_test_prestate(a_model_has_one_cache, (void *)rig_k3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

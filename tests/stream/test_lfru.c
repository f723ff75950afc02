/* The cache's policy, its counts between runs, and the lookahead that feeds it. */
#include "support/rig.h"

static void use(weir_cache *cache, uint32_t record, uint32_t n_rows)
{
    weir_slot *slot = weir_cache_pin(cache, record, n_rows);
    while (!weir_cache_landed(cache, slot)) weir_cache_wait(cache, &slot, 1);
    weir_cache_unpin(cache, slot);
}

static void a_sweep_does_not_flush_what_is_used_often(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_model *model = rig_open(r, (weir_options){0});
    const weir_cache_shape shape = {
        .slot_bytes = 1 << 16, .n_slots = 4, .n_readers = 1, .half_life = 1000};
    weir_cache *cache;
    assert_succeeds(weir_cache_new(model->description.store, &shape, NULL, &cache, &err));
    for (uint32_t record = 0; record < 3; record++) use(cache, record, 5);
    for (uint32_t record = 3; record < 30; record++) use(cache, record, 1);
    for (uint32_t record = 0; record < 3; record++) assert_true(weir_cache_has(cache, record));

    for (int turn = 0; turn < 400; turn++) use(cache, 10 + turn % 4, 1); /* the topic changes */
    for (uint32_t record = 10; record < 14; record++) assert_true(weir_cache_has(cache, record));
    weir_cache_free(cache);
    weir_model_close(model);
    rig_free(r);
}

static uint64_t counts_at_open(rig *r)
{
    weir_model *model = rig_open(r, (weir_options){.usage_folder = "home/usage"});
    const weir_lfru *lfru = weir_cache_policy(model->experts);
    uint64_t sum = 0;
    for (uint32_t record = 0; record < lfru->n_records; record++) sum += lfru->counts[record];
    rig_run(model, 0, 20);
    weir_model_close(model);
    return sum;
}

static void counts_outlive_a_run_unless_damaged(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    assert_int_equal(counts_at_open(r), 0);
    assert_true(counts_at_open(r) > 40);
    for (memory_node *n = r->disk.nodes; n < r->disk.nodes + MEMORY_IO_FILES; n++)
        if (strstr(n->path, ".usage")) n->data[n->bytes / 2] ^= 1;
    assert_int_equal(counts_at_open(r), 0);
    rig_free(r);
}

static void the_next_run_starts_with_the_experts_that_were_used(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    rig_logits logits[3];
    /* The last run has room for only the smallest cache. */
    for (int run = 0; run < 3; run++) {
        weir_model *model =
            rig_open(r, (weir_options){.usage_folder = "home/usage", .cache_bytes = run / 2});
        for (int twice = 0; twice < 2; twice++) logits[run] = rig_run(model, 0, 20);
        assert_int_equal(weir_model_counters(model).cache_misses == 0, run == 1);
        assert_same_logits(logits[run], logits[0]);
        weir_model_close(model);
    }
    rig_free(r);
}

static void lookahead_learns_which_ranks_are_wasted(void **state)
{
    (void)state;
    const weir_router router = {.n_experts = 8, .n_active = 2};
    const weir_step step = {.n_rows = 1};
    uint8_t ranks[8];
    weir_lookahead lookahead = {.ranks = ranks};
    for (int layer = 0; layer < 100; layer++) {
        memcpy(ranks, (uint8_t[8]){[3] = 1, [5] = 2}, sizeof ranks);
        lookahead.target = &router;
        weir_lookahead_score(&lookahead, &step, &router,
                             &(weir_routes){.experts = (uint32_t[]){6, 3}}, 1);
    }
    assert_true(lookahead.waste[0] == 0 && lookahead.waste[1] > 0.9F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sweep_does_not_flush_what_is_used_often),
        cmocka_unit_test(counts_outlive_a_run_unless_damaged),
        cmocka_unit_test(the_next_run_starts_with_the_experts_that_were_used),
        cmocka_unit_test(lookahead_learns_which_ranks_are_wasted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A budget divided between one context and a program's reservations. */
#include "support/rig.h"

enum { POSITION_BYTES = 100 };

static weir_reservation *reserve(weir_model *model, uint64_t bytes, uint32_t in_share)
{
    weir_reservation *r;
    assert_succeeds(weir_reservation_new(model, 0, &r, &err));
    assert_succeeds(weir_reservation_resize(r, bytes, in_share, &err));
    return r;
}

static void test_a_full_share_leaves_the_stated_context(void **state)
{
    (void)state;
    const char *const configs[] = {rig_k3, rig_granite, rig_gemma};
    for (size_t i = 0; i < 3 * WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i / 3]);
        weir_options options = {.n_threads = 1, .context_size = 200};
        options.budget_bytes = rig_plan(r, options).floor_bytes + i % 3 * 200 * WEIR_MIB;
        weir_model *model = rig_open(r, options);
        weir_shares shares = {.size = sizeof shares};
        assert_succeeds(weir_model_divide(model, POSITION_BYTES, &shares, &err));
        assert_fails(weir_model_divide(model, 0, &shares, &err), WEIR_E_ARGUMENT, "once");
        assert_int_equal(shares.context_size, 200);
        const uint64_t room = weir_ledger_room(&model->ledger);

        weir_reservation *all = reserve(model, shares.share_bytes, 1), *more = reserve(model, 0, 1);
        assert_fails(weir_reservation_resize(more, 1, 1, &err), WEIR_E_BUDGET, "share");
        assert_succeeds(weir_reservation_resize(more, 200ULL * POSITION_BYTES, 0, &err));
        weir_context *context = rig_context(model);
        rig_logits logits;
        assert_succeeds(rig_feed(context, 0, 200, (weir_feed_options){0}, &logits, &err));
        assert_fails(weir_reservation_resize(more, shares.most_bytes, 0, &err), WEIR_E_BUDGET,
                     "short");
        weir_context_free(context);
        assert_succeeds(weir_reservation_resize(more, shares.most_bytes, 0, &err));
        weir_reservation_free(all);
        weir_reservation_free(more);
        assert_int_equal(weir_ledger_room(&model->ledger), room);
        weir_model_close(model);
        rig_free(r);
    }
}

static void test_the_start_of_a_share_needs_no_lock(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_granite);
    weir_model *model = rig_open(r, rig_floor(r));
    weir_shares shares = {.size = sizeof shares};
    assert_succeeds(weir_model_divide(model, 0, &shares, &err));
    weir_lock(&model->scheduler); /* as a step would; to wait for it here would be for ever */
    weir_reservation_free(reserve(model, shares.share_bytes, 1));
    weir_unlock(&model->scheduler);
    weir_model_close(model);
    rig_free(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_full_share_leaves_the_stated_context),
        cmocka_unit_test(test_the_start_of_a_share_needs_no_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

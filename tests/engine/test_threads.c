/* Models and contexts used from several threads at once. cmocka asserts on the main thread only. */
#include "support/rig.h"

enum { N_TALKERS = 2, N_SHARED = 5, N_IDS = 14 };

typedef struct {
    weir_model *model;
    const weir_snapshot *start;
    uint32_t text;
    rig_logits logits;
    weir_error err;
} talker;

static void *talk(void *argument)
{
    talker *t = argument;
    weir_context *context;
    weir_status st = weir_context_new(t->model, &context, &t->err);
    if (!st) st = weir_context_restore(context, t->start, &t->err);
    for (size_t end = N_SHARED + 3; !st && end <= N_IDS; end += 2) {
        weir_snapshot *snapshot = NULL;
        st = rig_feed(context, t->text, end, (weir_feed_options){0}, &t->logits, &t->err);
        if (!st) st = weir_snapshot_new(context, &snapshot, &t->err);
        weir_snapshot_free(snapshot);
        weir_model_stats(t->model, &(weir_stats){.size = sizeof(weir_stats)});
    }
    weir_context_free(context);
    return NULL;
}

static weir_snapshot *start_of(weir_model *model)
{
    weir_context *context = rig_context(model);
    weir_snapshot *snapshot;
    assert_succeeds(rig_feed(context, 9, N_SHARED, (weir_feed_options){0}, &(rig_logits){0}, &err));
    assert_succeeds(weir_snapshot_new(context, &snapshot, &err));
    weir_context_free(context);
    return snapshot;
}

static void check_talkers(const char *config, uint32_t n_models)
{
    rig *r = rig_with_model(config);
    r->faults.quirks = QUIRK_DELAYS | QUIRK_NO_DIRECT_READ;
    weir_options options = {.n_threads = 3, .kernels = "scalar"};
    options.budget_bytes = rig_plan(r, options).floor_bytes;
    weir_model *models[N_TALKERS];
    weir_snapshot *starts[N_TALKERS];
    for (uint32_t m = 0; m < n_models; m++) starts[m] = start_of(models[m] = rig_open(r, options));

    talker together[N_TALKERS], alone[N_TALKERS];
    pthread_t threads[N_TALKERS];
    for (uint32_t i = 0; i < N_TALKERS; i++) {
        alone[i] =
            (talker){.model = models[i % n_models], .start = starts[i % n_models], .text = i};
        together[i] = alone[i];
        assert_int_equal(pthread_create(&threads[i], NULL, talk, &together[i]), 0);
    }
    for (uint32_t i = 0; i < N_TALKERS; i++) pthread_join(threads[i], NULL);
    for (uint32_t i = 0; i < N_TALKERS; i++) {
        talk(&alone[i]);
        assert_string_equal(together[i].err.message, "");
        assert_same_logits(together[i].logits, alone[i].logits);
    }
    assert_memory_not_equal(&alone[0].logits, &alone[1].logits, sizeof(rig_logits));
    for (uint32_t m = 0; m < n_models; m++) {
        weir_snapshot_free(starts[m]);
        weir_model_close(models[m]);
    }
    rig_free(r);
}

static void two_contexts_share_a_model_and_a_snapshot(void **state)
{
    (void)state;
    check_talkers(rig_k3, 1);
    check_talkers(rig_granite, 1);
}

static void two_models_share_nothing(void **state)
{
    (void)state;
    check_talkers(rig_k3, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_contexts_share_a_model_and_a_snapshot),
        cmocka_unit_test(two_models_share_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

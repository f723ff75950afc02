/* Drafts, trial steps and their rewinding: none of it may change a result. */
#include "generate/generate.h"
#include "support/rig.h"

static void ignore_logits(void *user, size_t position, const float *logits)
{
    (void)user, (void)position, (void)logits;
}

/* Tries `n_tried` rows of which only the first `n_kept` are the text's, and keeps those. */
static void try_rows(weir_context *context, uint32_t n_kept, uint32_t n_tried)
{
    int32_t ids[WEIR_MAX_TRACED_ROWS];
    for (uint32_t i = 0; i < n_tried; i++)
        ids[i] = rig_id(i < n_kept ? 0 : 1, context->state.length + i);
    const weir_chunk chunk = {
        .context = context,
        .n_ids = n_tried,
        .feeding = {.ids = ids, .n_logit_rows = n_tried, .on_logits = ignore_logits},
        .is_trial = true};
    const size_t before = context->state.length;
    assert_succeeds(weir_run_chunks(&chunk, 1, (weir_job_progress){0}, &err));
    assert_int_equal(context->state.length, before);
    if (n_kept) weir_context_accept(context, n_kept, n_tried);
}

static void rewound_trials_leave_no_trace(void **state)
{
    (void)state;
    const char *const configs[] = {rig_k3, rig_granite, rig_qwen,      rig_gemma,
                                   rig_v4, rig_v41,     rig_glm_flash, rig_flash_next};
    uint64_t random = 1;
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        weir_model *model = rig_open(r, (weir_options){.n_threads = 2});
        weir_context *context = rig_context(model);
        while (context->state.length < 150) {
            const uint32_t n_tried = 1 + random_below(&random, WEIR_MAX_TRACED_ROWS);
            try_rows(context, random_below(&random, n_tried + 1), n_tried);
        }
        const size_t end = context->state.length + 1;
        rig_logits got;
        assert_succeeds(rig_feed(context, 0, end, (weir_feed_options){0}, &got, &err));
        const rig_logits want = rig_run(model, 0, end);
        assert_same_logits(got, want);
        weir_context_free(context);
        weir_model_close(model);
        rig_free(r);
    }
}

typedef struct {
    int32_t ids[400];
    size_t n_ids, stop_after;
    size_t length;
    uint64_t n_rows;
} transcript;

static int note_token(void *user, int32_t id)
{
    transcript *t = user;
    t->ids[t->n_ids++] = id;
    return t->n_ids == t->stop_after;
}

static transcript generate(weir_model *model, float temperature, size_t stop_after, bool plain)
{
    transcript t = {.stop_after = stop_after};
    const int32_t prompt[] = {1, 2, 3};
    const weir_sampling sampling = {
        .size = sizeof sampling, .temperature = temperature, .seed = stop_after};
    const weir_generate_options options = {.size = sizeof options,
                                           .max_tokens = 300,
                                           .sampling = &sampling,
                                           .on_token = note_token,
                                           .user = &t,
                                           .no_speculation = plain};
    weir_context *context = rig_context(model);
    const uint64_t before = model->n_rows;
    assert_succeeds(weir_generate(context, prompt, WEIR_COUNT(prompt), &options, NULL, &err));
    t.length = weir_context_length(context);
    t.n_rows = model->n_rows - before;
    weir_context_free(context);
    return t;
}

static void replies_are_the_same_with_and_without_drafts(void **state)
{
    (void)state;
    const char *const configs[] = {rig_k3, rig_granite};
    uint64_t n_rejected = 0;
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
        for (size_t round = 0; round < 8; round++) {
            const float temperature = 0.04F * (float)round;
            const transcript plain = generate(model, temperature, 150 + 29 * round, true);
            const transcript drafted = generate(model, temperature, plain.stop_after, false);
            assert_int_equal(drafted.n_ids, plain.n_ids);
            assert_memory_equal(drafted.ids, plain.ids, sizeof plain.ids);
            assert_int_equal(drafted.length, plain.length);
            n_rejected += drafted.n_rows - plain.n_rows;
        }
        weir_model_close(model);
        rig_free(r);
    }
    assert_true(n_rejected > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rewound_trials_leave_no_trace),
        cmocka_unit_test(replies_are_the_same_with_and_without_drafts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

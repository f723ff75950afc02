/* Drafts, trial steps and their rewinding: none of it may change a result. */
#include "generate/drafter.h"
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

/* Runs the drafter over a text, where a drafted row costs `row_cost`. Returns the speed-up. */
static double simulate(const int32_t *text, size_t start, size_t length, double row_cost)
{
    weir_drafter drafter = weir_drafter_start();
    double seconds = 0;
    size_t at = start;
    while (at + WEIR_MAX_DRAFT < length) {
        int32_t draft[WEIR_MAX_DRAFT];
        const uint32_t n_drafted = weir_drafter_draft(&drafter, text, at, text[at], draft, 11);
        uint32_t n_right = 0;
        while (n_right < n_drafted && draft[n_right] == text[at + 1 + n_right]) n_right++;
        const double cost = 1 + row_cost * n_drafted;
        weir_drafter_learn(&drafter, text + at + 1, n_right + 1, n_drafted + 1, cost);
        seconds += cost;
        at += n_right + 1;
    }
    return (double)(at - start) / seconds;
}

static void drafts_are_made_only_while_they_pay(void **state)
{
    (void)state;
    enum { HALF = 1500 };
    int32_t text[2 * HALF];
    uint64_t random = 2;
    for (size_t i = 0; i < WEIR_COUNT(text); i++) text[i] = (int32_t)random_below(&random, 3);
    assert_true(simulate(text, HALF, WEIR_COUNT(text), 0.3) >
                0.97); /* long repeats, all by chance */

    for (size_t i = 0; i < WEIR_COUNT(text); i++)
        text[i] = i < HALF || i % 40 == 0 ? (int32_t)random_below(&random, 1000) : text[i - HALF];
    assert_true(simulate(text, HALF, WEIR_COUNT(text), 0.3) > 1.8);
    assert_true(simulate(text, HALF, WEIR_COUNT(text), 1.0) > 0.97); /* right, but no cheaper */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rewound_trials_leave_no_trace),
        cmocka_unit_test(replies_are_the_same_with_and_without_drafts),
        cmocka_unit_test(drafts_are_made_only_while_they_pay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

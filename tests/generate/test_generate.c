/* What weir_generate does between logits and tokens: penalties, log-probabilities, constraints. */
#include <stdlib.h>

#include "constraint/walks.h"
#include "support/rig.h"

enum { MOST = 400 };

static const int32_t prompt[] = {1, 2, 3};

typedef struct {
    rig *rig;
    weir_model *model;
    weir_tokenizer tokenizer;
} bench;

typedef struct {
    int32_t ids[MOST];
    weir_logprob sampled[MOST], top[MOST][3];
    uint32_t n_top[MOST];
    size_t length_at[MOST]; /* of the context, when each token was handed over */
    size_t n_ids, stop_after, length;
    weir_context *context;
    weir_finish finish;
    uint64_t n_rows;
} transcript;

static int set_up(void **state)
{
    static bench b;
    b.rig = rig_with_vocabulary(rig_k3, TOY_VOCAB);
    b.model = rig_open(b.rig, (weir_options){.n_threads = 1});
    load_awkward_toy(&b.tokenizer, &weir_chat_k3);
    *state = &b;
    return 0;
}

static int tear_down(void **state)
{
    bench *b = *state;
    weir_tokenizer_unload(&b->tokenizer);
    weir_model_close(b->model);
    rig_free(b->rig);
    return 0;
}

static void note_logprobs(void *user, const weir_logprob *sampled, const weir_logprob *top,
                          uint32_t n_top)
{
    transcript *t = user;
    t->sampled[t->n_ids] = *sampled;
    t->n_top[t->n_ids] = n_top;
    memcpy(t->top[t->n_ids], top, n_top * sizeof *top);
}

static int note_token(void *user, int32_t id)
{
    transcript *t = user;
    assert_int_equal(t->sampled[t->n_ids].id, id);
    t->length_at[t->n_ids] = weir_context_length(t->context);
    t->ids[t->n_ids++] = id;
    return t->n_ids == t->stop_after;
}

static weir_constraint *constraint_of(const bench *b, const char *schema)
{
    const weir_constraint_options options = {.size = sizeof options, .schema = schema};
    weir_constraint *c;
    assert_succeeds(weir_constraint_new(&b->tokenizer, NULL, &options, &c, &err));
    return c;
}

/* `t` is zeroed but for `stop_after`. It frees the constraint. */
static void generate(const bench *b, weir_sampling sampling, weir_generate_options o, transcript *t)
{
    sampling.size = sizeof sampling;
    o.size = sizeof o;
    o.sampling = &sampling;
    o.on_token = note_token;
    o.on_logprobs = note_logprobs;
    o.n_top_logprobs = 3;
    o.user = t;
    if (!o.max_tokens) o.max_tokens = MOST;
    t->context = rig_context(b->model);
    const uint64_t before = b->model->n_rows;
    assert_succeeds(weir_generate(t->context, prompt, WEIR_COUNT(prompt), &o, &t->finish, &err));
    t->length = weir_context_length(t->context);
    t->n_rows = b->model->n_rows - before;
    assert_int_equal(t->length, WEIR_COUNT(prompt) + t->n_ids - (t->finish != WEIR_FINISH_STOP));
    weir_context_free(t->context);
    weir_constraint_free(o.constraint);
}

static void feed(weir_context *context, const int32_t *ids, size_t n, float *logits)
{
    const weir_feed_options options = {.size = sizeof options, .last_logits = logits};
    assert_succeeds(weir_feed(context, ids, n, &options, &err));
}

static void assert_logprobs(const float *logits, const transcript *t, size_t at)
{
    double sum = 0;
    uint32_t n_allowed = 0;
    for (int id = 0; id < TOY_VOCAB; id++) {
        sum += exp((double)logits[id]);
        n_allowed += isfinite(logits[id]) != 0;
    }
    assert_true(fabs(t->sampled[at].logprob - (logits[t->ids[at]] - log(sum))) < 1e-4);
    assert_int_equal(t->n_top[at], WEIR_MIN(n_allowed, 3));
    for (uint32_t i = 0; i < t->n_top[at]; i++) {
        const weir_logprob top = t->top[at][i];
        uint32_t n_better = 0;
        for (int id = 0; id < TOY_VOCAB; id++) n_better += logits[id] > logits[top.id];
        assert_int_equal(n_better, i);
        assert_true(fabs(top.logprob - (logits[top.id] - log(sum))) < 1e-4);
    }
}

static int32_t best_after_penalties(const float *logits, const weir_sampling *s,
                                    const transcript *t, size_t at)
{
    int32_t best = 0;
    float best_logit = -INFINITY;
    for (int32_t id = 0; id < TOY_VOCAB; id++) {
        int n = 0;
        for (size_t i = 0; i < at; i++) n += t->ids[i] == id;
        float logit = logits[id];
        for (uint32_t i = 0; i < s->n_biases; i++)
            if (s->biases[i].id == id) logit += s->biases[i].bias;
        if ((n || (id >= prompt[0] && id <= prompt[2])) && s->repetition_penalty != 0)
            logit = logit > 0 ? logit / s->repetition_penalty : logit * s->repetition_penalty;
        logit -= (float)n * s->frequency_penalty + (n ? s->presence_penalty : 0);
        if (logit <= best_logit) continue;
        best_logit = logit;
        best = id;
    }
    return best;
}

static void penalties_and_logprobs_follow_their_definitions(void **state)
{
    const bench *b = *state;
    const weir_bias biases[] = {{2, 6}, {77, 5}, {78, -100}};
    const weir_sampling settings[] = {
        {.presence_penalty = 1.5F},
        {.presence_penalty = -0.5F, .frequency_penalty = 0.3F},
        {.repetition_penalty = 3, .n_biases = 3, .biases = biases},
        {.frequency_penalty = 1, .n_biases = 3, .biases = biases},
    };
    transcript plain = {0};
    generate(b, (weir_sampling){0}, (weir_generate_options){.max_tokens = 80}, &plain);
    for (size_t i = 0; i < WEIR_COUNT(settings); i++) {
        transcript t = {0};
        generate(b, settings[i], (weir_generate_options){.max_tokens = 80}, &t);
        assert_memory_not_equal(t.ids, plain.ids, sizeof t.ids);
        weir_context *context = rig_context(b->model);
        float logits[TOY_VOCAB];
        feed(context, prompt, WEIR_COUNT(prompt), logits);
        for (size_t at = 0; at < t.n_ids; at++) {
            assert_int_equal(t.ids[at], best_after_penalties(logits, &settings[i], &t, at));
            assert_logprobs(logits, &t, at);
            feed(context, &t.ids[at], 1, logits);
        }
        weir_context_free(context);
    }
}

static int keep_token(void *user, int32_t id)
{
    *(int32_t *)user = id;
    return 0;
}

static void a_call_for_each_token_gives_the_reply_of_one_call(void **state)
{
    enum { N = 40 };
    const bench *b = *state;
    const weir_sampling sampling = {.size = sizeof sampling,
                                    .temperature = 1,
                                    .seed = 5,
                                    .presence_penalty = 2,
                                    .frequency_penalty = 1};
    transcript whole = {0};
    generate(b, sampling, (weir_generate_options){.max_tokens = N}, &whole);
    assert_int_equal(whole.n_ids, N);
    weir_context *context = rig_context(b->model);
    int32_t id = 0;
    const weir_generate_options o = {.size = sizeof o,
                                     .sampling = &sampling,
                                     .max_tokens = 1,
                                     .on_token = keep_token,
                                     .user = &id};
    for (size_t i = 0; i < N; i++) {
        weir_finish finish;
        assert_succeeds(weir_generate(context, i ? &whole.ids[i - 1] : prompt,
                                      i ? 1 : WEIR_COUNT(prompt), &o, &finish, &err));
        assert_int_equal(id, whole.ids[i]);
    }
    weir_context_free(context);
}

static void bad_settings_are_refused_before_any_work(void **state)
{
    const bench *b = *state;
    const struct {
        weir_sampling sampling;
        uint32_t n_top;
        const char *words;
    } cases[] = {
        {{.presence_penalty = NAN}, 0, "presence_penalty"},
        {{.frequency_penalty = INFINITY}, 0, "frequency_penalty"},
        {{.repetition_penalty = -1}, 0, "repetition_penalty"},
        {{.n_biases = 1}, 0, "NULL"},
        {{.n_biases = 1, .biases = &(weir_bias){TOY_VOCAB, 1}}, 0, "outside the vocabulary"},
        {{.n_biases = 1, .biases = &(weir_bias){1, NAN}}, 0, "finite"},
        {{0}, 21, "top_logprobs"},
    };
    weir_context *context = rig_context(b->model);
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_sampling sampling = cases[i].sampling;
        sampling.size = sizeof sampling;
        const weir_generate_options o = {
            .size = sizeof o, .sampling = &sampling, .n_top_logprobs = cases[i].n_top};
        assert_fails(weir_generate(context, prompt, 1, &o, NULL, &err), WEIR_E_ARGUMENT,
                     cases[i].words);
        assert_int_equal(weir_context_length(context), 0);
    }
    weir_context_free(context);
}

static const char rows[] =
    "{\"type\": \"array\", \"minItems\": 9, \"maxItems\": 9, \"items\": {\"properties\": {"
    "\"flag\": {\"type\": \"boolean\"}, \"text\": {\"type\": \"string\", \"maxLength\": 20}},"
    "\"required\": [\"flag\", \"text\"]}}";

/* The reference takes one token a step, and asks the constraint through its public functions. */
static void a_constrained_reply_is_that_of_plain_decoding(void **state)
{
    const bench *b = *state;
    transcript t = {0};
    generate(b, (weir_sampling){0}, (weir_generate_options){.constraint = constraint_of(b, rows)},
             &t);
    weir_constraint *c = constraint_of(b, rows);
    weir_context *context = rig_context(b->model);
    float logits[TOY_VOCAB];
    feed(context, prompt, WEIR_COUNT(prompt), logits);
    for (size_t at = 0; at < t.n_ids; at++) {
        int32_t forced;
        assert_succeeds(weir_constraint_forced(c, &forced, &err));
        assert_succeeds(weir_constraint_filter(c, logits, TOY_VOCAB, &err));
        for (int32_t id = 0; forced >= 0 && id < TOY_VOCAB; id++)
            if (id != forced) logits[id] = -INFINITY;
        assert_int_equal(t.ids[at], t.top[at][0].id);
        assert_logprobs(logits, &t, at);
        assert_succeeds(weir_constraint_push(c, t.ids[at], &err));
        feed(context, &t.ids[at], 1, logits);
    }
    weir_context_free(context);
    weir_constraint_free(c);
}

static void drafts_change_no_constrained_reply(void **state)
{
    const bench *b = *state;
    const weir_bias bias = {'a', 3}; /* so that there are repeats */
    uint64_t n_rejected = 0;
    for (size_t round = 0; round < 8; round++) {
        const weir_sampling sampling = {.temperature = 0.1F * (float)round,
                                        .seed = round,
                                        .frequency_penalty = round & 1 ? 0.01F : 0,
                                        .n_biases = 1,
                                        .biases = &bias};
        transcript both[2] = {{.stop_after = 150 + 31 * round}, {.stop_after = 150 + 31 * round}};
        for (uint32_t i = 0; i < 2; i++)
            generate(
                b, sampling,
                (weir_generate_options){.no_speculation = i, .constraint = constraint_of(b, rows)},
                &both[i]);
        assert_memory_equal(both[0].ids, both[1].ids, sizeof both[0].ids);
        assert_memory_equal(both[0].sampled, both[1].sampled, sizeof both[0].sampled);
        assert_int_equal(both[0].finish, both[1].finish);
        n_rejected += both[0].n_rows - both[1].n_rows;
    }
    assert_true(n_rejected > 0);
}

static void a_forced_run_is_one_step_and_can_be_cut_anywhere(void **state)
{
    const bench *b = *state;
    const char *schema = "{\"const\": \"this is forced\"}";
    transcript whole = {0};
    generate(b, (weir_sampling){0}, (weir_generate_options){.constraint = constraint_of(b, schema)},
             &whole);
    assert_int_equal(whole.finish, WEIR_FINISH_STOP);
    assert_true(whole.n_ids > 12);
    assert_int_equal(whole.length_at[whole.n_ids - 1], WEIR_COUNT(prompt));
    for (uint32_t n = 1; n <= whole.n_ids; n++) {
        transcript t = {.stop_after = n % 2 ? n : 0};
        generate(b, (weir_sampling){0},
                 (weir_generate_options){.max_tokens = n, .constraint = constraint_of(b, schema)},
                 &t);
        assert_int_equal(t.n_ids, n);
        assert_int_equal(t.finish, n % 2 ? WEIR_FINISH_CALLER : WEIR_FINISH_LENGTH);
    }
}

static void a_forced_run_stops_where_the_context_is_full(void **state)
{
    bench small = *(bench *)*state;
    small.tokenizer.lexicon = NULL;
    small.model = rig_open(small.rig, (weir_options){.n_threads = 1, .context_size = 8});
    transcript t = {0};
    generate(&small, (weir_sampling){0},
             (weir_generate_options){.constraint = constraint_of(&small, "{\"const\": 123456789}")},
             &t);
    assert_int_equal(t.finish, WEIR_FINISH_CONTEXT_FULL);
    assert_int_equal(t.length, 8);
    weir_lexicon_free(small.tokenizer.lexicon);
    weir_model_close(small.model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(penalties_and_logprobs_follow_their_definitions),
        cmocka_unit_test(a_call_for_each_token_gives_the_reply_of_one_call),
        cmocka_unit_test(bad_settings_are_refused_before_any_work),
        cmocka_unit_test(a_constrained_reply_is_that_of_plain_decoding),
        cmocka_unit_test(drafts_change_no_constrained_reply),
        cmocka_unit_test(a_forced_run_is_one_step_and_can_be_cut_anywhere),
        cmocka_unit_test(a_forced_run_stops_where_the_context_is_full),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

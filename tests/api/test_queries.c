/* What a program can ask of the library and of a model, short of text. */
#include <math.h>

#include "chat/format.h"
#include "support/rig.h"
#include "support/texts.h"

static void test_the_version_and_the_statuses_have_names(void **state)
{
    (void)state;
    char text[32];
    const uint32_t n = weir_version_number();
    snprintf(text, sizeof text, "%u.%u.%u", n / 1000000, n / 1000 % 1000, n % 1000);
    assert_string_equal(text, weir_version());
    assert_string_equal(weir_status_name(WEIR_OK), "WEIR_OK");
    assert_string_equal(weir_status_name(WEIR_E_CANCELLED), "WEIR_E_CANCELLED");
    for (int status = 1; status <= WEIR_E_CANCELLED; status++)
        assert_memory_equal(weir_status_name((weir_status)status), "WEIR_E_", 7);
    assert_string_equal(weir_status_name((weir_status)-1), "unknown");
}

static void test_capabilities_follow_the_config(void **state)
{
    (void)state;
    const struct {
        const char *config;
        weir_capabilities want;
    } cases[] = {{rig_k3, {.is_recurrent = 1, .hidden_size = 72}},
                 {rig_granite, {.hidden_size = 64}},
                 {rig_gemma, {.window = 10, .hidden_size = 48}}};
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        rig *r = rig_with_model(cases[i].config);
        weir_model *model = rig_open(r, (weir_options){.n_threads = 1, .context_size = 128});
        weir_capabilities got = {0};
        assert_fails(weir_model_capabilities(model, &got, &err), WEIR_E_ARGUMENT, "size");
        got.size = sizeof got;
        assert_succeeds(weir_model_capabilities(model, &got, &err));
        assert_false(got.takes_images);
        assert_int_equal(got.is_recurrent, cases[i].want.is_recurrent);
        assert_int_equal(got.window, cases[i].want.window);
        assert_int_equal(got.hidden_size, cases[i].want.hidden_size);
        assert_int_equal(got.max_positions, 128);
        weir_model_close(model);
        rig_free(r);
    }
}

enum { WIDTH = 64, N_ROWS = 21 };

typedef struct {
    float states[N_ROWS][WIDTH];
    size_t n_seen;
} hidden_states;

static void note_state(void *user, size_t position, const float *values)
{
    hidden_states *h = user;
    assert_int_equal(position, h->n_seen++);
    memcpy(h->states[position], values, sizeof h->states[0]);
}

static void test_hidden_states_are_what_the_head_takes(void **state)
{
    (void)state;
    rig *r = rig_new(rig_granite);
    rig_publish(r);
    weir_model *model;
    const weir_options exact = {.n_threads = 1, .exact = 1};
    assert_succeeds(weir_model_load(&r->faults.io, RIG_SOURCE, &exact, &model, &err));
    static hidden_states runs[2];
    rig_logits logits;
    for (uint32_t i = 0; i < 2; i++) {
        weir_context *context = rig_context(model);
        const weir_feed_options o = {.batch = 4 * i, .on_hidden = note_state, .user = &runs[i]};
        assert_succeeds(rig_feed(context, 0, N_ROWS, o, &logits, &err));
        assert_int_equal(runs[i].n_seen, N_ROWS);
        weir_context_free(context);
    }
    assert_memory_equal(&runs[0], &runs[1], sizeof runs[0]);
    for (uint32_t id = 0; id < RIG_VOCAB; id++) {
        double sum = 0, size = 0;
        for (uint32_t i = 0; i < WIDTH; i++) {
            const double term = (double)runs[0].states[N_ROWS - 1][i] *
                                rig_published_weight("model.embed_tokens.weight", id, i);
            sum += term;
            size += fabs(term);
        }
        assert_true(size > 0 && fabs(sum - logits.values[id]) <= 1e-5 * size);
    }
    weir_model_close(model);
    rig_free(r);
}

static void test_control_tokens_are_found_only_on_request(void **state)
{
    (void)state;
    weir_tokenizer t = {0};
    load_toy(&t, &weir_chat_k3, "");
    const char text[] = "<|open|>a <|open b<|sep|><|sep|>";
    weir_buffer want = {0};
    encode_shown(&t, "«<|open|>»a <|open b«<|sep|>»«<|sep|>»", &want);
    int32_t *ids;
    size_t n_ids;
    assert_succeeds(weir_tokenize_special(&t, text, strlen(text), &ids, &n_ids, &err));
    assert_int_equal(n_ids * sizeof *ids, want.length);
    assert_memory_equal(ids, want.data, want.length);
    weir_free(ids);
    assert_succeeds(weir_tokenize(&t, text, strlen(text), &ids, &n_ids, &err));
    for (size_t i = 0; i < n_ids; i++) assert_int_equal(weir_tokenizer_marker(&t, ids[i]), -1);
    weir_free(ids);
    weir_buffer_free(&want);
    weir_tokenizer_unload(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_version_and_the_statuses_have_names),
        cmocka_unit_test(test_capabilities_follow_the_config),
        cmocka_unit_test(test_hidden_states_are_what_the_head_takes),
        cmocka_unit_test(test_control_tokens_are_found_only_on_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

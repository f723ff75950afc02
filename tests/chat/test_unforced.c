/* Calls that a model makes of its own accord: how they are held, and what is read leniently. */
#include "chat/calls.h"
#include "chat/syntax.h"
#include "constraint/walks.h"
#include "support/fault_alloc.h"
#include "support/unit.h"

#define K3_TOOLS "«<|close|>»response«<|sep|>»«<|open|>»tools«<|sep|>»«<|open|>»call tool=\""
#define K2_CALL "«<|tool_calls_section_begin|>»«<|tool_call_begin|>»functions."
#define K2_ARGUMENTS "f:0«<|tool_call_argument_begin|>»"
#define K2_END "«<|tool_call_end|>»«<|tool_calls_section_end|>»"
#define DEEPSEEK_CALL "«<｜tool▁calls▁begin｜>»«<｜tool▁call▁begin｜>»"
#define JSON_CALL(arguments) "{\"name\": \"f\", \"arguments\": " arguments "}"
#define GEMMA_CALL "«<|tool_call>»call:"
#define QUOTED(text) "«<|\"|>»" text "«<|\"|>»"

static void an_opened_call_keeps_to_its_syntax_and_a_declared_tool(void **state)
{
    (void)state;
    static const struct {
        toy_name name;
        const char *shown;
    } cases[] = {
        {K3, "Well." K3_TOOLS "^g"},
        {K3, K3_TOOLS "f\" index=\"1\"«<|sep|>»«<|open|>»argument key=\"n\" type=\"^string"},
        {K2, "Well." K2_CALL "^g"},
        {K2, K2_CALL K2_ARGUMENTS "{\"n\": ^\"1\"}"},
        {K2, K2_CALL K2_ARGUMENTS "{\"n\": 1^"},
        {GRANITE, "«<|tool_call|>»^I will"},
        {GRANITE, "<tool_call>[{\"name\": \"^g"},
        {GRANITE, "«<|tool_call|>»[" JSON_CALL("{}") "]^And"},
        {GRANITE, "Say <tool_call> and go on."},
        {QWEN35, "Well.\n\n«<tool_call>»\n<function=^g"},
        {QWEN35, CALL("f") "<parameter=^x"},
        {QWEN35, CALL("f") "<parameter=n>\n^many"},
        {QWEN35, CALL("f") END_CALL "\nAnd then " CALL("f") "<parameter=b>\n^1"},
        {QWEN35, "Write `«<tool_call>»` to call."},
        {QWEN35, "«<think>»No «<tool_call>» here.«</think>»«<tool_call>»^Twelve."},
        {QWEN3, "«<tool_call>»\n{\"name\": \"f\", \"arguments\": {\"b\": ^1"},
        {GEMMA, GEMMA_CALL "^g"},
        {GEMMA, GEMMA_CALL "f{n:^«<|\"|>»"},
        {R1, DEEPSEEK_CALL "function«<｜tool▁sep｜>»^g"},
        {DEEPSEEK, DEEPSEEK_CALL "f«<｜tool▁sep｜>»^[]"},
        {LLAMA, "«<|python_tag|>»{\"name\": \"^g"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++)
        assert_constrained(cases[i].name, DIRECT, cases[i].shown);
    assert_constrained(QWEN35, THINKING, "«<tool_call>» is no use.«</think>»«<tool_call>»^No");
}

/* The constraint lets these pass, and each reads as what the model meant. */
static void drift_and_markers_within_strings_are_understood(void **state)
{
    (void)state;
    static const struct {
        toy_name name;
        const char *shown, *want;
    } cases[] = {
        {QWEN35, CALL("f") VALUE("s", "a «</tool_call>» b«<tool_call>»") END_CALL,
         "tool_calls|||f|{'s': 'a </tool_call> b<tool_call>'}"},
        {QWEN35, CALL("f") VALUE("s", "a") "</function>\n</invoke>\n«</tool_call>»",
         "tool_calls|||f|{'s': 'a'}"},
        {QWEN35, CALL("f") "<parameter=n>1\n</function>", "tool_calls|||f|{'n': 1}"},
        {QWEN35, "«<tool_call>»" JSON_CALL("{\"n\": 1}") "«</tool_call>»",
         "tool_calls|||f|{'n': 1}"},
        {QWEN35, "Well.\n\n<function=f>\n" VALUE("s", "a") END_CALL,
         "tool_calls||Well.|f|{'s': 'a'}"},
        {QWEN35, "<function=f>\n</function>", "tool_calls|||f|{}"},
        {QWEN35, "<function=g>\n</function>", "stop||<function=g>\n</function>"},
        {QWEN35, "```\n<function=f>\n</function>\n```",
         "stop||```\n<function=f>\n</function>\n```"},
        {QWEN35, "Write `«<tool_call>»`.", "stop||Write `<tool_call>`."},
        {QWEN3, "«<tool_call>»" JSON_CALL("{\"s\": \"«</tool_call>» a\"}") "«</tool_call>»",
         "tool_calls|||f|{'s': '</tool_call> a'}"},
        {QWEN3, JSON_CALL("{}") "\n«</tool_call>»", "tool_calls|||f|{}"},
        {QWEN3, JSON_CALL("{}") " is a call.", "stop||" JSON_CALL("{}") " is a call."},
        {GRANITE, "Well.\n<tool_call>[" JSON_CALL("{}") "]", "tool_calls||Well.\n|f|{}"},
        {GRANITE, "[" JSON_CALL("{\"n\": 1}") "]", "tool_calls|||f|{'n': 1}"},
        {K2, K2_CALL K2_ARGUMENTS "{\"s\": \"«<|tool_call_end|>»\"}" K2_END,
         "tool_calls|||f|{'s': '<|tool_call_end|>'}"},
        {K2, "functions." K2_ARGUMENTS "{}«<|tool_call_end|>»", "tool_calls|||f|{}"},
        {GEMMA, GEMMA_CALL "f(n=3, s=\"a\")«<tool_call|>»", "tool_calls|||f|{'n': 3, 's': 'a'}"},
        {GEMMA, GEMMA_CALL "f{\"n\": 3}«<tool_call|>»", "tool_calls|||f|{'n': 3}"},
        {GEMMA, GEMMA_CALL "f{s:" QUOTED("«<tool_call|>» a") "}«<tool_call|>»",
         "tool_calls|||f|{'s': '<tool_call|> a'}"},
        {GEMMA, "call:f{n:1}", "tool_calls|||f|{'n': 1}"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        assert_constrained(cases[i].name, DIRECT, cases[i].shown);
        assert_reply(cases[i].name, DIRECT, cases[i].shown, cases[i].want);
    }
}

static void a_thought_may_speak_of_calls(void **state)
{
    (void)state;
    assert_reply(QWEN35, THINKING, "No «<tool_call>» is needed.\n«</think>»\n\nTwelve.",
                 "stop|No <tool_call> is needed.|Twelve.");
    assert_reply(QWEN35, THINKING, CALL("f") END_CALL "? No.«</think>»c",
                 "stop|<tool_call>\n<function=f>\n</function>\n</tool_call>? No.|c");
    assert_reply(DEEPSEEK, THINKING, "a«<｜tool▁calls▁begin｜>» b«</think>»c",
                 "stop|a<｜tool▁calls▁begin｜> b|c");
    assert_reply(GEMMA, THINKING, "«<|channel>»thought\na«<|tool_call>» b«<channel|>»c",
                 "stop|a<|tool_call> b|c");
    assert_reply(K3, THINKING, "a«<|open|>» b«<|close|>»think«<|sep|>»", "stop|a<|open|> b|");
}

static void a_tool_that_cannot_be_enforced_refuses_nothing(void **state)
{
    (void)state;
    const char *request =
        "{'messages': [{'role': 'user'}], 'tools': [{'function': {'name': 'f', 'parameters': "
        "{'$ref': '#/gone'}}}, {'function': {'name': 'g', 'parameters': false}}, {'function': "
        "{'name': 'h', 'parameters': {'properties': {'n': {'type': 'integer'}}}}}]}";
    assert_constrained(K2, request, K2_CALL K2_ARGUMENTS "{\"n\": \"x\"}" K2_END);
    assert_constrained(K2, request, K2_CALL "h:0«<|tool_call_argument_begin|>»{\"n\": ^\"x\"}");
}

/* Whatever is picked after a call's marker, the masks are exact, and a turn that ends has calls of
 * the declared tool with objects as arguments. */
static void random_calls_are_valid(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (toy_name name = 0; name < N_TOYS_WITH_TOOLS; name++) {
        weir_tokenizer t;
        load_named_toy(&t, name);
        weir_prompt *prompt = prompt_of(&t, DIRECT);
        int n_ended = 0;
        for (int round = 0; round < 6; round++) {
            weir_constraint *c;
            weir_buffer ids = {0}, fields = {0};
            assert_int_equal(weir_constraint_new(&t, prompt, NULL, &c, NULL), WEIR_OK);
            char opener[64];
            snprintf(opener, sizeof opener, "«%s»", t.format->syntax->triggers[0]);
            encode_shown(&t,
                         name == K3                            ? K3_TOOLS
                         : name == HARMONY                     ? "«<|channel|>»commentary to"
                         : name >= V32 && name <= V41_TEMPLATE ? "<«｜DSML｜»"
                                                               : opener,
                         &ids);
            assert_int_equal(count_taken(c, &t, &ids), ids.length / sizeof(int32_t));
            for (int step = 0; step < 150 && !weir_constraint_is_idle(c); step++) {
                int32_t allowed[TOY_VOCAB];
                const size_t n = allowed_tokens(c, allowed);
                const int32_t id = allowed[random_below(&random, n)];
                assert_int_equal(weir_constraint_push(c, id, NULL), WEIR_OK);
                weir_buffer_append(&ids, &id, sizeof id);
            }
            read_fields(&t, prompt, &ids, WEIR_FINISH_STOP, "\1\2", &fields);
            weir_span rest = weir_span_of_buffer(&fields), field;
            for (int i = 0; weir_constraint_is_idle(c) && (rest.length || i < 5); i++) {
                weir_span_cut(&rest, "\1\2", &field);
                if (i > 2 && i % 2) assert_span(field, weir_span_of("f"));
                if (i > 2 && i % 2 == 0) weir_json_free(parse_or_fail(field));
            }
            n_ended += weir_constraint_is_idle(c);
            weir_constraint_free(c);
            weir_buffer_free(&ids);
            weir_buffer_free(&fields);
        }
        if (!n_ended) fail_msg("no call of %s ended", t.format->name);
        weir_prompt_free(prompt);
        weir_tokenizer_unload(&t);
    }
}

static void a_token_cannot_run_past_a_trigger_into_a_wrong_call(void **state)
{
    (void)state;
    enum { RIGHT = 300, WRONG };
    weir_tokenizer t;
    load_named_toy(&t, GRANITE);
    weir_vocab_define(&t.encoding.vocab, RIGHT, weir_span_of("l>[{"), WEIR_TOKEN_ADDED, NULL);
    weir_vocab_define(&t.encoding.vocab, WRONG, weir_span_of("l>[]"), WEIR_TOKEN_ADDED, NULL);
    weir_prompt *prompt = prompt_of(&t, DIRECT);
    weir_constraint *c;
    assert_succeeds(weir_constraint_new(&t, prompt, NULL, &c, &err));
    int32_t allowed[TOY_VOCAB];
    for (const char *text = "<tool_cal"; *text; text++) {
        assert_int_equal(allowed_tokens(c, allowed), TOY_VOCAB);
        assert_succeeds(weir_constraint_push(c, *text, &err));
    }
    assert_int_equal(allowed_tokens(c, allowed), TOY_VOCAB - 1);
    assert_int_equal(weir_constraint_push(c, WRONG, NULL), WEIR_E_ARGUMENT);
    assert_succeeds(weir_constraint_push(c, RIGHT, &err));
    assert_false(weir_constraint_is_idle(c));
    weir_constraint_free(c);
    weir_prompt_free(prompt);
    weir_tokenizer_unload(&t);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_named_toy(&t, QWEN35);
    weir_prompt *prompt = prompt_of(&t, THINKING);
    weir_buffer ids = {0};
    encode_shown(&t, "a«<tool_call>»b«</think>»<function=f>\n" VALUE("s", "«<think>»c") END_CALL,
                 &ids);
    fault_trigger *trigger = fault_alloc_trigger();
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
        weir_constraint *c;
        weir_reply *reply = NULL;
        weir_reply_result result = {.size = sizeof result};
        weir_status st = weir_constraint_new(&t, prompt, NULL, &c, NULL);
        if (!st) st = weir_reply_new(&t, prompt, NULL, &reply, NULL);
        for (size_t i = 0; !st && i < ids.length / sizeof(int32_t); i++)
            st = weir_reply_push(reply, ((const int32_t *)(void *)ids.data)[i], NULL);
        if (!st) st = weir_reply_finish(reply, WEIR_FINISH_STOP, &result, NULL);
        const bool is_whole = !st && strstr(result.message, "<think>c");
        weir_reply_free(reply);
        weir_constraint_free(c);
        assert_true(trigger->fired ? st == WEIR_E_MEMORY : is_whole);
    }
    weir_buffer_free(&ids);
    weir_prompt_free(prompt);
    weir_tokenizer_unload(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_opened_call_keeps_to_its_syntax_and_a_declared_tool),
        cmocka_unit_test(drift_and_markers_within_strings_are_understood),
        cmocka_unit_test(a_thought_may_speak_of_calls),
        cmocka_unit_test(a_tool_that_cannot_be_enforced_refuses_nothing),
        cmocka_unit_test(random_calls_are_valid),
        cmocka_unit_test(a_token_cannot_run_past_a_trigger_into_a_wrong_call),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Thoughts and calls in the replies of Qwen, DeepSeek, Gemma and Llama. */
#include "chat/calls.h"
#include "chat/parameter_types.h"
#include "chat/writer.h"

static void qwen35_values_take_their_schemas_types(void **state)
{
    (void)state;
    assert_reply(QWEN35, THINKING,
                 "a\n\nb\n«</think>»\n\n c\n\n" CALL("f") VALUE("s", "12") VALUE("n", "12")
                     VALUE("b", "True") VALUE("o", "12") END_CALL "\n" CALL("f") VALUE("o", "None")
                         VALUE("s", "\n\"x\"\n") VALUE("n", "many") END_CALL,
                 "tool_calls|a\n\nb| c|f|{'s': '12', 'n': 12, 'b': true, 'o': '12'}"
                 "|f|{'o': null, 's': '\\n\\'x\\'\\n', 'n': 'many'}");
    assert_reply(QWEN35, DIRECT,
                 CALL("g") VALUE("s", "[1, {}]") VALUE("t", "") END_CALL CALL("f") END_CALL,
                 "tool_calls|||g|{'s': [1, {}], 't': ''}|f|{}");
}

static void qwen35_values_may_hold_tags(void **state)
{
    (void)state;
    assert_reply(QWEN35, DIRECT,
                 CALL("f") VALUE("s", "</parameter> a\n</parameter>\n</function>\n</tool_call> "
                                      "<parameter=n>«<think>»") END_CALL,
                 "tool_calls|||f|{'s': '</parameter> a\\n</parameter>\\n</function>\\n"
                 "</tool_call> <parameter=n><think>'}");
    assert_reply(QWEN35, THINKING, "</think><tool_call>«</think>»<function=f>\n",
                 "stop|</think><tool_call>|<function=f>\n");
}

static void qwen35_survives_imperfect_calls(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {CALL("f") "<parameter=s>\nx", "tool_calls|||f|{'s': 'x'}"},
        {CALL("f") "<parameter=n>\n1\n" END_CALL "\nDone.", "tool_calls||Done.|f|{'n': 1}"},
        {"«<tool_call>»<function=f><parameter=s>x</parameter></function><function=g>",
         "tool_calls|||f|{'s': 'x'}|g|{}"},
        {"«<tool_call>»{\"name\": \"f\", \"arguments\": {\"s\": \">\"}}«</tool_call>»",
         "tool_calls|||f|{'s': '>'}"},
        {"a«</tool_call>»«</think>»b«<tool_call>»No tool fits.", "stop||abNo tool fits."},
        {CALL("f") "<parameter=s>\nx\n</para", "length|||f|{'s': 'x"},
        {CALL("f") "<parameter=n>\n1", "length|||f|{'n': 1"},
        {"c«<tool_call>»\n<function=f", "length||c"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++)
        assert_reply(QWEN35, DIRECT, cases[i][0], cases[i][1]);
    assert_reply(QWEN35, THINKING, "t\n" CALL("f") END_CALL, "tool_calls|t||f|{}");
}

static void schemas_give_types(void **state)
{
    (void)state;
    static const struct {
        const char *schema;
        unsigned types;
    } cases[] = {
        {"true", WEIR_TYPE_ANY},
        {"{'type': ['number', 'null']}", WEIR_TYPE_INTEGER | WEIR_TYPE_FRACTION | WEIR_TYPE_NULL},
        {"{'enum': ['1', 'true']}", WEIR_TYPE_STRING},
        {"{'const': null}", WEIR_TYPE_NULL},
        {"{'oneOf': [{'const': 2.0}, {'type': 'array'}]}", WEIR_TYPE_INTEGER | WEIR_TYPE_ARRAY},
        {"{'allOf': [{'$ref': '#/$defs/a'}, {}], '$defs': {'a': {'type': 'string'}}}",
         WEIR_TYPE_STRING},
        {"{'anyOf': [{'$ref': '#'}, {'$ref': '#'}, {'$ref': '#'}, {'$ref': '#/x'}]}",
         WEIR_TYPE_ANY},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_buffer json = {0};
        append_json(&json, cases[i].schema, weir_span_of(NULL));
        weir_json_document *document = parse_or_fail(weir_span_of_buffer(&json));
        const weir_json *schema = weir_json_root(document);
        assert_int_equal(weir_parameter_types(schema, schema), cases[i].types);
        weir_json_free(document);
        weir_buffer_free(&json);
    }
}

static void json_calls_are_read(void **state)
{
    (void)state;
    assert_reply(QWEN3, THINKING,
                 "«<think>»\nt\n«</think>»\n\nc\n«<tool_call>»\n{\"name\": \"f\", \"arguments\": "
                 "{\"s\": \"</tool_call>\"}}\n«</tool_call>»\n«<tool_call>»{\"name\": \"g\"}",
                 "tool_calls|t|c|f|{'s': '</tool_call>'}|g|{}");
    assert_reply(QWEN3, DIRECT, "c«<tool_call>»{\"name\": \"f", "length||c");
    assert_reply(LLAMA, DIRECT, "{\"name\": \"f\", \"parameters\": {\"n\": 1}}",
                 "tool_calls|||f|{'n': 1}");
    assert_reply(LLAMA, DIRECT, "«<|python_tag|>»{\"name\": \"f\"}«<|eom_id|>»x",
                 "tool_calls|||f|{}");
    assert_reply(LLAMA, DIRECT, "{\"name\": \"Ann\"}", "stop||{'name': 'Ann'}");
    assert_reply(LLAMA, REQUEST("'tool_choice': 'none',"), "{\"name\": \"f\", \"parameters\": {}}",
                 "stop||{'name': 'f', 'parameters': {}}");
}

static void granite_may_spell_its_marker_at_the_start(void **state)
{
    (void)state;
#define SPELLED "<tool_call>[{\"name\": \"f\"}]"
    assert_reply(GRANITE, DIRECT, SPELLED, "tool_calls|||f|{}");
    assert_reply(GRANITE, DIRECT, "Say " SPELLED, "stop||Say " SPELLED);
    assert_reply(GRANITE, DIRECT, "<tool_call> is a tag", "stop||<tool_call> is a tag");
    assert_reply(GRANITE, DIRECT, "<tool", "length||<tool");
    assert_reply(GRANITE, REQUEST("'tool_choice': 'none',"), SPELLED, "stop||" SPELLED);
}

static void deepseek_calls_are_read(void **state)
{
    (void)state;
#define SECTION "«<｜tool▁calls▁begin｜>»"
#define HEADING(text) "«<｜tool▁call▁begin｜>»" text "«<｜tool▁sep｜>»"
    assert_reply(DEEPSEEK, THINKING,
                 "t«</think>»c" SECTION HEADING("f") "{\"n\": 1}«<｜tool▁call▁end｜>»" HEADING("g"),
                 "tool_calls|t|c|f|{'n': 1}|g|{}");
    assert_reply(R1, THINKING,
                 "t\n«</think>»\n\n" SECTION HEADING("function") "f\n```json\n{\"s\": \"```\"}\n```"
                                                                 "«<｜tool▁call▁end｜>»\n" HEADING(
                                                                     "function") "g",
                 "tool_calls|t||f|{'s': '```'}|g|{}");
    assert_reply(R1, DIRECT, SECTION HEADING("function") "f\n```json\n{\"s", "length|||f|{'s");
}

static void gemma_calls_become_json(void **state)
{
    (void)state;
#define Q "«<|\"|>»"
#define G(text) "«<|tool_call>»call:" text
    static const char *const cases[][2] = {
        {"«<|channel>»thought\nt\n«<channel|>»c" G("f{s:" Q "a,}\"<|\"|>" Q
                                                   ",l:[-1.5,{k:true},[]," Q Q "]}«<tool_call|>»")
             G("g{}«<tool_call|>»«<|tool_response>»x"),
         "tool_calls|t|c|f|{'s': 'a,}\\'<|\\'|>', 'l': [-1.5, {'k': true}, [], '']}|g|{}"},
        {G("f{ " Q "a b" Q " : None, \"c\": \"x,\\\"}\", d: 12:30, e:, g,}"),
         "tool_calls|||f|{'a b': null, 'c': 'x,\\'}', 'd': '12:30', 'e': null, 'g': null}"},
        {G("f{l:[{s:" Q "x"), "tool_calls|||f|{'l': [{'s': 'x'}]}"},
        {G("f{l:[{s:" Q "x"), "length|||f|{'l': [{'s': 'x"},
        {"«<|channel>»thorny«<channel|>»c", "stop|thorny|c"},
        {"«<|turn>»model\nc", "stop||c"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++)
        assert_reply(GEMMA, THINKING, cases[i][0], cases[i][1]);
}

/* Whatever its strings hold, a call that is written as history reads back as itself. */
static void calls_read_back_from_their_rendering(void **state)
{
    (void)state;
#define ARGUMENTS "{'l': [@, {'k': null}], 'n': -1.5, 's': @}"
#define ASKING                                                                                     \
    "{'tools': [{'function': {'name': 'f', 'parameters': {'properties': {'s': {'type': "           \
    "'string'}}}}}], 'enable_thinking': false, 'messages': [{'role': 'user'}"
    for (toy_name name = 0; name < N_TOYS_WITH_TOOLS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        weir_prompt *asking = prompt_of(&t, ASKING "]}");
        const int32_t *before = (const void *)asking->ids.data;
        for (uint64_t seed = 0; seed < 100; seed++) {
            weir_buffer text = {0}, ids = {0}, got = {0}, want = {0};
            append_random_text(&(uint64_t){seed}, seed % 12, &text);
            weir_prompt *after = prompt_with(
                &t,
                ASKING ", {'role': 'assistant', 'tool_calls': [{'function': {'name': 'f', "
                       "'arguments': " ARGUMENTS "}}]}]}",
                weir_span_of_buffer(&text));
            const int32_t *all = (const void *)after->ids.data;
            size_t n = 0;
            while (n < asking->ids.length / sizeof *all && all[n] == before[n]) n++;
            weir_buffer_append(&ids, all + n, after->ids.length - n * sizeof *all);
            read_fields(&t, asking, &ids, WEIR_FINISH_STOP, "|", &got);
            append_json(&want, "tool_calls|||f|" ARGUMENTS, weir_span_of_buffer(&text));
            assert_string_equal(got.data, want.data);
            weir_prompt_free(after);
            weir_buffer_free(&text);
            weir_buffer_free(&ids);
            weir_buffer_free(&got);
            weir_buffer_free(&want);
        }
        weir_prompt_free(asking);
        weir_tokenizer_unload(&t);
    }
}

static void append_noise(const weir_tokenizer *t, uint64_t *random, weir_buffer *ids)
{
    static const char *const pieces[] = {
        "<function=f>",
        "<parameter=s>",
        "<parameter=n>",
        "</parameter>",
        "</function>",
        "\n",
        "\n\n",
        "call:f{",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\"",
        "\\",
        "ab",
        "1",
        " ",
        "thought\n",
        "水",
        "```",
    };
    const uint64_t pick = weir_random(random);
    const int32_t marker = t->marker_ids[1 + pick % (WEIR_MAX_MARKERS - 1)];
    if (weir_random(random) % 4)
        encode_shown(t, pieces[pick % WEIR_COUNT(pieces)], ids);
    else if (marker != WEIR_NO_TOKEN && !weir_tokenizer_stops_at(t, marker))
        weir_buffer_append(ids, &marker, sizeof marker);
}

/* Where weir spells the JSON, it is valid whatever the model writes. */
static void any_tokens_give_consistent_events_and_valid_arguments(void **state)
{
    (void)state;
    for (toy_name name = QWEN35; name < N_TOYS; name++) {
        weir_tokenizer t;
        load_named_toy(&t, name);
        weir_prompt *prompt =
            prompt_of(&t, name == CHATML ? REQUEST("'tool_choice': 'none',") : THINKING);
        size_t n_checked = 0;
        for (uint64_t seed = 0; seed < 500; seed++) {
            uint64_t random = seed;
            weir_buffer ids = {0}, fields = {0};
            for (int i = 0; i < 120; i++) append_noise(&t, &random, &ids);
            read_fields(&t, prompt, &ids, seed % 4 ? WEIR_FINISH_STOP : WEIR_FINISH_LENGTH, "~",
                        &fields);
            weir_span rest = weir_span_of_buffer(&fields), field;
            for (int i = 0; seed % 4 && (name == QWEN35 || name == GEMMA) && rest.length; i++) {
                weir_span_cut(&rest, "~", &field);
                if (i < 4 || i % 2) continue;
                weir_json_free(parse_or_fail(field));
                n_checked++;
            }
            weir_buffer_free(&ids);
            weir_buffer_free(&fields);
        }
        if (name == QWEN35 || name == GEMMA) assert_true(n_checked > 100);
        weir_prompt_free(prompt);
        weir_tokenizer_unload(&t);
    }
}

/* Also: the closing ids lead from any thought to content. */
static void a_thoughts_tokens_are_counted(void **state)
{
    (void)state;
    static const struct {
        toy_name name;
        const char *thought;
    } cases[] = {{K3, "xyz"},
                 {QWEN35, "xyz"},
                 {R1, "xyz"},
                 {DEEPSEEK, "xyz"},
                 {QWEN3, "«<think>»xyz"},
                 {K2_THINKING, "«<think>»xyz"},
                 {GEMMA, "«<|channel>»thought\nxyz"}};
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_tokenizer t;
        load_named_toy(&t, cases[i].name);
        weir_prompt *prompt = prompt_of(&t, THINKING);
        weir_reply *reply;
        assert_int_equal(weir_reply_new(&t, prompt, NULL, &reply, NULL), WEIR_OK);
        weir_buffer thought = {0};
        encode_shown(&t, cases[i].thought, &thought);
        size_t n_ids = thought.length / sizeof(int32_t), n_closing;
        for (size_t at = 0; at < n_ids; at++)
            weir_reply_push(reply, ((const int32_t *)(void *)thought.data)[at], NULL);
        const int32_t *closing = weir_reply_closing_ids(reply, &n_closing);
        for (size_t at = 0; at < n_closing; at++) weir_reply_push(reply, closing[at], NULL);
        for (int at = 0; at < 50; at++) weir_reply_push(reply, 'c', NULL);
        weir_reply_result result = {.size = sizeof result};
        assert_int_equal(weir_reply_finish(reply, WEIR_FINISH_STOP, &result, NULL), WEIR_OK);
        assert_string_equal(result.reasoning, "xyz");
        assert_int_equal(result.content_length, 50);
        assert_in_range(result.n_reasoning_tokens, n_ids + 1, n_ids + n_closing);
        weir_buffer_free(&thought);
        weir_reply_free(reply);
        weir_prompt_free(prompt);
        weir_tokenizer_unload(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qwen35_values_take_their_schemas_types),
        cmocka_unit_test(qwen35_values_may_hold_tags),
        cmocka_unit_test(qwen35_survives_imperfect_calls),
        cmocka_unit_test(schemas_give_types),
        cmocka_unit_test(json_calls_are_read),
        cmocka_unit_test(granite_may_spell_its_marker_at_the_start),
        cmocka_unit_test(deepseek_calls_are_read),
        cmocka_unit_test(gemma_calls_become_json),
        cmocka_unit_test(calls_read_back_from_their_rendering),
        cmocka_unit_test(any_tokens_give_consistent_events_and_valid_arguments),
        cmocka_unit_test(a_thoughts_tokens_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

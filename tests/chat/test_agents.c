/* Conversations as coding agents hold them, in every format that has tools. */
#include <stdio.h>

#include "chat/toys.h"
#include "chat/writer.h"

#define TOOLS                                                                                      \
    "'tools': [{'type': 'function', 'function': {'name': 'f'}}, {'function': {'name': 'g', "       \
    "'parameters': {'type': 'object'}}}, {'function': {'name': 'h', 'parameters': {'$defs': "      \
    "{'d': "                                                                                       \
    "{}}, 'properties': {'a': {'anyOf': [{'$ref': '#/$defs/d'}], 'default': null}, 'b': true}}}}]"
#define PARTS(text) "[{'type': 'text', 'text': " text "}]"
#define OPENING                                                                                    \
    "{'role': 'system', 'content': 'You are an agent.'}, {'role': 'developer', 'content': " PARTS( \
        "'Be careful.'") "}, {'role': 'user', 'content': 'Context.'}, {'role': 'user', "           \
                         "'content': "                                                             \
                         "'Mend the build.'}"
/* Two identical calls, of which one was serialised anew, and no reasoning. */
#define ROUND                                                                                      \
    ", {'role': 'assistant', 'content': null, 'tool_calls': [{'id': 'a', 'function': {'name': "    \
    "'h', 'arguments': '{\\'a\\':[1,2]}'}}, {'id': 'b', 'function': {'name': 'h', 'arguments': "   \
    "{'a': [1, 2]}}}]}, {'role': 'tool', 'tool_call_id': 'b', 'content': 'x\\u0000y'}, "           \
    "{'role': 'tool', 'tool_call_id': 'a', 'content': " PARTS("''") "}"
#define SPOKEN_ROUND                                                                               \
    ", {'role': 'assistant', 'content': 'Next.', 'reasoning_content': @, 'tool_calls': "           \
    "[{'id': 'c', 'function': {'name': 'f', 'arguments': '{\\'cut'}}]}, "                          \
    "{'role': 'tool', 'tool_call_id': 'c', 'content': null}"
#define QUESTION ", {'role': 'assistant', 'content': 'Done.'}, {'role': 'user', 'content': 'More.'}"

static size_t count_ids(const weir_prompt *prompt) { return prompt->ids.length / sizeof(int32_t); }

/* How far a snapshot of `earlier`, at a mark or at its end, leads into `later`. */
static size_t reusable(const weir_prompt *earlier, const weir_prompt *later)
{
    const int32_t *a = (const void *)earlier->ids.data, *b = (const void *)later->ids.data;
    size_t same = 0, n_marks, best = 0;
    while (same < count_ids(earlier) && same < count_ids(later) && a[same] == b[same]) same++;
    const size_t *marks = weir_prompt_marks(earlier, &n_marks);
    for (size_t i = 0; i < n_marks; i++) {
        assert_in_range(marks[i], i ? marks[i - 1] + 1 : 1, count_ids(earlier));
        if (marks[i] <= same) best = marks[i];
    }
    return same == count_ids(earlier) ? same : best;
}

static weir_prompt *conversation(const weir_tokenizer *t, const char *settings,
                                 const char *messages)
{
    weir_buffer request = {0};
    weir_buffer_printf(&request, "{" TOOLS ", %s, 'messages': [" OPENING "%s]}", settings,
                       messages);
    const char *thought = strstr(settings, "'enable_thinking': false") ? "" : "Hm.";
    weir_prompt *prompt = prompt_with(t, request.data, weir_span_of(thought));
    weir_buffer_free(&request);
    return prompt;
}

/* Each turn reuses the prompt before it, less at most the opening of a thought. A format that drops
 * thoughts at a new question goes back to the prompt that asked the last one. */
static void each_turn_reuses_the_last(void **state)
{
    (void)state;
    enum { OPENING_IDS = 12, EMPTY_THOUGHT_IDS = 21, N_STEPS = 6, NEW_QUESTION = 4 };
    static const char *const settings[] = {"'enable_thinking': true", "'enable_thinking': false",
                                           "'enable_thinking': true, 'preserve_thinking': true"};
    static const char *const steps[N_STEPS] = {"",
                                               ROUND,
                                               ROUND SPOKEN_ROUND,
                                               ROUND SPOKEN_ROUND ROUND,
                                               ROUND SPOKEN_ROUND ROUND QUESTION,
                                               ROUND SPOKEN_ROUND ROUND QUESTION QUESTION};
    for (toy_name name = 0; name < N_TOYS_WITH_TOOLS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        for (size_t s = 0; s < WEIR_COUNT(settings); s++) {
            const bool has_switch = name == QWEN35 || name == GEMMA || name == V32;
            const bool drops =
                has_switch ? s < 2 : name == QWEN3 || name == K2_THINKING || name == HARMONY;
            weir_prompt *prompts[N_STEPS];
            for (size_t i = 0; i < N_STEPS; i++)
                prompts[i] = conversation(&t, settings[s], steps[i]);
            for (size_t i = 1; i < N_STEPS; i++) {
                const size_t least = count_ids(prompts[drops && i == NEW_QUESTION ? 0 : i - 1]);
                const size_t slack = name == K3                  ? 0
                                     : name == QWEN35 && s != 1  ? 2
                                     : name == HARMONY && s == 1 ? EMPTY_THOUGHT_IDS
                                                                 : OPENING_IDS;
                const size_t got = reusable(prompts[i - 1], prompts[i]);
                if (got + slack < least)
                    fail_msg("toy %d, %s, step %zu: %zu of %zu", name, settings[s], i, got, least);
            }
            for (size_t i = 0; i < N_STEPS; i++) weir_prompt_free(prompts[i]);
        }
        weir_tokenizer_unload(&t);
    }
}

static void k3_reuses_all_before_its_closing_notes(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_published_toy(&t, K3);
    weir_prompt *forced = conversation(&t, "'tool_choice': 'required'", ROUND);
    weir_prompt *next = conversation(&t, "'tool_choice': 'auto'", ROUND ROUND);
    weir_buffer rest = {0};
    const size_t n = reusable(forced, next);
    show_ids(&t, (const int32_t *)(void *)forced->ids.data + n, count_ids(forced) - n, &rest);
    assert_true(weir_span_take(&(weir_span){rest.data, rest.length},
                               "«<|open|>»message role=\"system\" type=\"tool-choice\""));
    weir_buffer_free(&rest);
    weir_prompt_free(forced);
    weir_prompt_free(next);
    weir_tokenizer_unload(&t);
}

static void assert_ending(toy_name name, const char *request, const char *want,
                          weir_reply_start start)
{
    weir_tokenizer t;
    load_published_toy(&t, name);
    weir_prompt *prompt = prompt_of(&t, request);
    weir_buffer shown = {0};
    show_ids(&t, (const void *)prompt->ids.data, count_ids(prompt), &shown);
    assert_string_equal(shown.data + weir_saturating_sub(shown.length, strlen(want)), want);
    assert_int_equal(prompt->start, start);
    weir_buffer_free(&shown);
    weir_prompt_free(prompt);
    weir_tokenizer_unload(&t);
}

#define EXCHANGE                                                                                   \
    "{'tools': [{'function': {'name': 'f', 'parameters': {'type': 'object', 'properties': {'k': "  \
    "{'type': 'string'}}}}}], 'reasoning_effort': 'low', 'messages': [{'role': 'system', "         \
    "'content': 'S'}, {'role': 'user', 'content': 'U'}, {'role': 'assistant', 'reasoning': 'T', "  \
    "'tool_calls': [{'id': 'x', 'function': {'name': 'f', 'arguments': '{\\'k\\':\\'v\\',"         \
    "\\'b\\':[true]}'}}]}, {'role': 'tool', 'tool_call_id': 'x', 'content': 'R'}]}"

/* tests/model compares many more with the publishers' templates. */
static void each_format_writes_an_exchange(void **state)
{
    (void)state;
    assert_ending(
        QWEN35, EXCHANGE,
        "</IMPORTANT>\n\nS«<|im_end|>»\n«<|im_start|>»user\nU«<|im_end|>»\n"
        "«<|im_start|>»assistant\n«<think>»\nT\n«</think>»\n\n«<tool_call>»\n<function=f>\n"
        "<parameter=k>\nv\n</parameter>\n<parameter=b>\n[true]\n</parameter>\n</function>\n"
        "«</tool_call>»«<|im_end|>»\n«<|im_start|>»user\n«<tool_response>»\nR\n"
        "«</tool_response>»«<|im_end|>»\n«<|im_start|>»assistant\n«<think>»\n",
        WEIR_START_REASONING);
    assert_ending(QWEN3, EXCHANGE,
                  "«</think>»\n\n«<tool_call>»\n{\"name\": \"f\", \"arguments\": {\"k\":\"v\","
                  "\"b\":[true]}}\n«</tool_call>»«<|im_end|>»\n«<|im_start|>»user\n"
                  "«<tool_response>»\nR\n«</tool_response>»«<|im_end|>»\n«<|im_start|>»assistant\n",
                  WEIR_START_CONTENT);
#define Q "«<|\"|>»"
    assert_ending(GEMMA, EXCHANGE,
                  "«<bos>»«<|turn>»system\n«<|think|>»\nS«<|tool>»declaration:f{description:" Q Q
                  ",parameters:{properties:{k:{type:" Q "STRING" Q "}},type:" Q "OBJECT" Q
                  "}}«<tool|>»«<turn|>»\n«<|turn>»user\nU«<turn|>»\n«<|turn>»model\n"
                  "«<|channel>»thought\nT\n«<channel|>»«<|tool_call>»call:f{b:[true],k:" Q "v" Q
                  "}«<tool_call|>»«<|tool_response>»response:f{value:" Q "R" Q
                  "}«<tool_response|>»«<|channel>»thought\n",
                  WEIR_START_REASONING);
    assert_ending(DEEPSEEK, EXCHANGE,
                  "or spaces«<｜User｜>»U«<｜Assistant｜>»«</think>»«<｜tool▁calls▁begin｜>»"
                  "«<｜tool▁call▁begin｜>»f«<｜tool▁sep｜>»{\"k\":\"v\",\"b\":[true]}"
                  "«<｜tool▁call▁end｜>»«<｜tool▁calls▁end｜>»«<｜end▁of▁sentence｜>»"
                  "«<｜tool▁output▁begin｜>»R«<｜tool▁output▁end｜>»",
                  WEIR_START_CONTENT);
    assert_ending(R1, EXCHANGE,
                  "function«<｜tool▁sep｜>»f\n```json\n{\"k\":\"v\",\"b\":[true]}\n```"
                  "«<｜tool▁call▁end｜>»«<｜tool▁calls▁end｜>»«<｜end▁of▁sentence｜>»"
                  "«<｜tool▁output▁begin｜>»R«<｜tool▁output▁end｜>»",
                  WEIR_START_CONTENT);
    assert_ending(LLAMA, EXCHANGE,
                  "{\"name\": \"f\", \"parameters\": {\"k\": \"v\", \"b\": [true]}}«<|eot_id|>»"
                  "«<|start_header_id|>»ipython«<|end_header_id|>»\n\n\"R\"«<|eot_id|>»"
                  "«<|start_header_id|>»assistant«<|end_header_id|>»\n\n",
                  WEIR_START_CONTENT);
}

static void qwen35_takes_what_its_template_refuses(void **state)
{
    (void)state;
    assert_ending(
        QWEN35,
        "{'thinking': false, 'messages': [{'role': 'system', 'content': 'A'}, {'role': "
        "'developer', 'content': 'B'}, {'role': 'tool', 'content': 'R'}, {'role': "
        "'system', 'content': 'C'}]}",
        "«<|im_start|>»system\nA\n\nB«<|im_end|>»\n«<|im_start|>»user\n[Go on.]«<|im_end|>»\n"
        "«<|im_start|>»user\n«<tool_response>»\nR\n\nC\n«</tool_response>»«<|im_end|>»\n"
        "«<|im_start|>»assistant\n«<think>»\n\n«</think>»\n\n",
        WEIR_START_CONTENT);
}

static void a_thought_sent_back_as_content_is_a_thought(void **state)
{
    (void)state;
    assert_ending(QWEN35,
                  "{'messages': [{'role': 'user'}, {'role': 'assistant', 'content': "
                  "'<think>\\nT\\n</think>\\n\\nC'}]}",
                  "«<think>»\nT\n«</think>»\n\nC«<|im_end|>»\n«<|im_start|>»assistant\n"
                  "«<think>»\n",
                  WEIR_START_REASONING);
}

static void a_last_message_can_be_continued(void **state)
{
    (void)state;
#define PREFILL(setting, fields)                                                                   \
    "{" setting "'messages': [{'role': 'user'}, {'role': 'assistant', " fields "}]}"
    assert_ending(K3, PREFILL("'continue_final_message': true, ", "'content': 'It '"),
                  "«<|open|>»think«<|sep|>»«<|close|>»think«<|sep|>»«<|open|>»response«<|sep|>»It ",
                  WEIR_START_CONTENT);
    assert_ending(QWEN35, PREFILL("", "'partial': true, 'reasoning': 'T', 'content': 'It'"),
                  "«<think>»\nT\n«</think>»\n\nIt", WEIR_START_CONTENT);
    assert_ending(QWEN35, PREFILL("", "'prefix': true, 'reasoning': 'T'"), "«<think>»\nT",
                  WEIR_START_REASONING);
    assert_ending(CHATML, PREFILL("", "'prefix': true, 'content': 'It'"),
                  "«<|im_end|>»\n«<|im_start|>»assistant\nIt", WEIR_START_CONTENT);
}

static void thinking_follows_the_publisher_unless_asked(void **state)
{
    (void)state;
#define HI(setting) "{" setting "'messages': [{'role': 'user'}]}"
    assert_ending(DEEPSEEK, HI(""), "«</think>»", WEIR_START_CONTENT);
    assert_ending(DEEPSEEK, HI("'thinking': {'type': 'enabled'}, "), "«<think>»",
                  WEIR_START_REASONING);
    weir_tokenizer k3;
    load_published_toy(&k3, K3);
    for (int is_k31 = 0; is_k31 < 2; is_k31++) {
        weir_buffer shown = {0};
        snprintf(k3.model_type, sizeof k3.model_type, "kimi_k3%s", is_k31 ? "1" : "");
        weir_prompt *prompt = prompt_of(&k3, HI("'reasoning_effort': 'medium', "));
        show_ids(&k3, (const void *)prompt->ids.data, count_ids(prompt), &shown);
        assert_non_null(strstr(shown.data, is_k31 ? "effort=medium" : "effort=high"));
        weir_buffer_free(&shown);
        weir_prompt_free(prompt);
    }
    weir_tokenizer_unload(&k3);
    assert_ending(R1, HI(""), "«<think>»\n", WEIR_START_REASONING);
    assert_ending(R1, HI("'reasoning_effort': 'none', "), "«</think>»\n\n", WEIR_START_CONTENT);
    for (toy_name name = 0; name < N_TOYS; name++) {
        weir_tokenizer t;
        weir_tokenizer_info info = {.size = sizeof info};
        load_published_toy(&t, name);
        assert_int_equal(weir_tokenizer_describe(&t, &info, NULL), WEIR_OK);
        assert_string_equal(info.chat_format, t.format->name);
        assert_int_equal(info.has_tools, name < N_TOYS_WITH_TOOLS);
        assert_int_equal(info.has_images, name == K3);
        assert_int_equal(info.has_thinking, name != K2 && name != GRANITE && name != LLAMA);
        assert_int_equal(info.thinks_by_default,
                         info.has_thinking && name != GEMMA && name != DEEPSEEK);
        weir_tokenizer_unload(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_turn_reuses_the_last),
        cmocka_unit_test(k3_reuses_all_before_its_closing_notes),
        cmocka_unit_test(each_format_writes_an_exchange),
        cmocka_unit_test(qwen35_takes_what_its_template_refuses),
        cmocka_unit_test(a_thought_sent_back_as_content_is_a_thought),
        cmocka_unit_test(a_last_message_can_be_continued),
        cmocka_unit_test(thinking_follows_the_publisher_unless_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

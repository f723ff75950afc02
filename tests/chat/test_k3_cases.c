/* Kimi K3's prompts and replies against the shared cases. */
#include "chat/json_style.h"
#include "support/replies.h"

static void check_prompt(const weir_tokenizer *t, const weir_json *c, const char *line)
{
    const weir_json *request = weir_json_get(c, "request");
    weir_prompt *prompt;
    weir_error err;
    if (weir_prompt_from_json(t, line + request->source_offset, request->source_length, NULL,
                              &prompt, &err))
        fail_msg("%s: %.100s", err.message, line);
    size_t n;
    const int32_t *ids = weir_prompt_ids(prompt, &n);
    weir_buffer got = {0}, want = {0};
    weir_buffer_append(&got, ids, n * sizeof *ids);
    append_json_ids(weir_json_get(c, "ids"), &want);
    assert_buffers_equal(&got, &want, line);
    weir_buffer_free(&got);
    weir_buffer_free(&want);
    weir_prompt_free(prompt);
}

static void append_field(weir_buffer *out, const weir_json *object, const char *key)
{
    const weir_span text = weir_span_of_json(weir_json_get(object, key));
    weir_json_quote(out, text.text, text.length);
}

/* What the cases compare: ids are free, and arguments count as JSON if they are. */
static void summarise(const weir_json *message, weir_buffer *out)
{
    append_field(out, message, "reasoning_content");
    append_field(out, message, "content");
    const weir_json *calls = weir_json_get(message, "tool_calls");
    for (uint32_t i = 0; calls && i < calls->length; i++) {
        const weir_json *function = weir_json_get(&calls->items[i], "function");
        const weir_span arguments = weir_span_of_json(weir_json_get(function, "arguments"));
        append_field(out, function, "name");
        weir_json_document *parsed;
        if (weir_json_parse(arguments.text, arguments.length, &parsed, NULL))
            append_field(out, function, "arguments");
        else
            weir_json_write(out, weir_json_root(parsed), WEIR_STYLE_SPACED);
        weir_json_free(parsed);
    }
}

/* read_reply checks the streamed events against the whole message. */
static void check_reply(const weir_tokenizer *t, const weir_json *c, const char *line)
{
    const bool thinking = weir_json_is(weir_json_get(c, "thinking"), WEIR_JSON_TRUE);
    const reply_setting setting = {.start = thinking ? WEIR_START_REASONING : WEIR_START_CONTENT,
                                   .finish = WEIR_FINISH_LENGTH};
    weir_buffer ids = {0}, bytes = {0}, outcome = {0}, bytewise = {0}, got = {0}, want = {0};
    append_json_ids(weir_json_get(c, "ids"), &ids);
    split_into_bytes(t, &ids, &bytes);
    read_reply(t, &ids, setting, &outcome);
    read_reply(t, &bytes, setting, &bytewise);
    assert_buffers_equal(&bytewise, &outcome, line);

    weir_span message = weir_span_of_buffer(&outcome), reason;
    weir_span_cut(&message, " ", &reason);
    assert_span(reason, weir_span_of_json(weir_json_get(c, "finish_reason")));
    weir_json_document *document = parse_or_fail(message);
    summarise(weir_json_root(document), &got);
    summarise(weir_json_get(c, "message"), &want);
    assert_string_equal(got.data, want.data);
    weir_json_free(document);
    for (weir_buffer **b = (weir_buffer *[]){&ids, &bytes, &outcome, &bytewise, &got, &want, NULL};
         *b; b++)
        weir_buffer_free(*b);
}

static void every_case_matches(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_shared_tokenizer(&t, "published/kimi-k3");
    assert_true(for_each_case(&t, "conformance/text/k3-chat.jsonl", check_prompt) > 0);
    assert_true(for_each_case(&t, "conformance/text/k3-parse.jsonl", check_reply) > 0);
    weir_tokenizer_unload(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_case_matches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "support/replies.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "chat/writer.h"

/* Events joined by kind. Calls are written as id, name and arguments, each after a line feed. */
typedef struct {
    weir_buffer reasoning, content, calls;
    uint32_t n_calls;
} event_sums;

static void add_event(void *user, const weir_event *event)
{
    event_sums *sums = user;
    assert_true(event->length > 0);
    for (size_t at = 0; at < event->length;) {
        uint32_t code;
        at += weir_utf8_decode(event->text + at, event->length - at, &code);
        assert_true(code < WEIR_UTF8_INVALID);
    }
    const bool begins = event->type == WEIR_EVENT_CALL;
    weir_buffer *sum = event->type == WEIR_EVENT_REASONING ? &sums->reasoning
                       : event->type == WEIR_EVENT_CONTENT ? &sums->content
                                                           : &sums->calls;
    sums->n_calls += begins;
    if (sum == &sums->calls) assert_int_equal(event->call_index + 1, sums->n_calls);
    if (begins) weir_buffer_printf(sum, "\n%s\n", event->call_id);
    weir_buffer_append(sum, event->text, event->length);
    if (begins) weir_buffer_append_text(sum, "\n");
}

static void check_sums(event_sums *sums, const weir_reply_result *result)
{
    weir_json_document *document = parse_or_fail(weir_span_of(result->message));
    const weir_json *message = weir_json_root(document);
    const weir_span content = weir_span_of_buffer(&sums->content);
    const weir_span reasoning = weir_span_of_buffer(&sums->reasoning);
    assert_span(content, (weir_span){result->content, result->content_length});
    assert_span(content, weir_span_of_json(weir_json_get(message, "content")));
    assert_span(reasoning, (weir_span){result->reasoning, result->reasoning_length});
    assert_span(reasoning, weir_span_of_json(weir_json_get(message, "reasoning_content")));
    assert_int_equal(sums->n_calls, result->n_calls);

    const weir_json *calls = weir_json_get(message, "tool_calls");
    weir_buffer joined = {0};
    for (uint32_t i = 0; calls && i < calls->length; i++) {
        const weir_json *function = weir_json_get(&calls->items[i], "function");
        const weir_json *fields[] = {weir_json_get(&calls->items[i], "id"),
                                     weir_json_get(function, "name"),
                                     weir_json_get(function, "arguments")};
        for (size_t f = 0; f < WEIR_COUNT(fields); f++) {
            weir_buffer_append_text(&joined, "\n");
            weir_buffer_append(&joined, fields[f]->text, fields[f]->length);
        }
    }
    assert_buffers_equal(&sums->calls, &joined, result->message);
    weir_buffer_free(&joined);
    weir_json_free(document);
}

void read_reply(const weir_tokenizer *t, const weir_buffer *ids, reply_setting setting,
                weir_buffer *outcome)
{
    read_reply_to(t, &(weir_prompt){.start = setting.start}, ids, setting, outcome);
}

void read_reply_to(const weir_tokenizer *t, const weir_prompt *prompt, const weir_buffer *ids,
                   reply_setting setting, weir_buffer *outcome)
{
    event_sums sums = {0};
    weir_reply_options options = {
        .size = sizeof options, .stops = setting.stops, .on_event = add_event, .user = &sums};
    while (setting.stops && setting.stops[options.n_stops]) options.n_stops++;
    weir_reply *reply;
    assert_int_equal(weir_reply_new(t, prompt, &options, &reply, NULL), WEIR_OK);
    const int32_t *id = (const void *)ids->data;
    for (size_t i = 0; i < ids->length / sizeof *id; i++)
        assert_int_equal(weir_reply_push(reply, id[i], NULL), WEIR_OK);
    weir_reply_result result = {.size = sizeof result};
    assert_int_equal(weir_reply_finish(reply, setting.finish, &result, NULL), WEIR_OK);
    check_sums(&sums, &result);
    weir_buffer_truncate(outcome, 0);
    weir_buffer_printf(outcome, "%s %s", result.finish_reason, result.message);
    weir_reply_free(reply);
    weir_buffer_free(&sums.reasoning);
    weir_buffer_free(&sums.content);
    weir_buffer_free(&sums.calls);
}

void split_into_bytes(const weir_tokenizer *t, const weir_buffer *ids, weir_buffer *split)
{
    const int32_t *id = (const void *)ids->data;
    for (size_t i = 0; i < ids->length / sizeof *id; i++) {
        const weir_span bytes = weir_vocab_bytes(&t->encoding.vocab, id[i]);
        const bool ordinary = weir_vocab_kind(&t->encoding.vocab, id[i]) == WEIR_TOKEN_ORDINARY;
        if (!ordinary) weir_buffer_append(split, &id[i], sizeof *id);
        for (size_t b = 0; ordinary && b < bytes.length; b++)
            weir_buffer_append(split, &t->encoding.bpe.byte_ids[(unsigned char)bytes.text[b]],
                               sizeof *id);
    }
}

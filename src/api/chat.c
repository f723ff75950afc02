/* The public functions for prompts and replies. */
#include <stdlib.h>

#include "api/sized.h"
#include "chat/reader.h"
#include "chat/writer.h"

struct weir_reply {
    weir_reader reader;
    weir_buffer closing_ids;
};

static weir_status read_options(weir_request *request, const weir_chat_options *options,
                                weir_error *err)
{
    const weir_status st = weir_sized_read(&request->options, sizeof request->options, options,
                                           "weir_chat_options", err);
    if (st || request->options.effort <= WEIR_EFFORT_MEDIUM) return st;
    return weir_fail(err, WEIR_E_ARGUMENT, "%u is not a weir_effort", request->options.effort);
}

/* The array's stride is the size of a message as the caller compiled it. */
static weir_status message_at(const weir_message *messages, size_t i, weir_message *message,
                              weir_error *err)
{
    return weir_sized_read(message, sizeof *message, (const char *)messages + i * messages->size,
                           "weir_message", err);
}

static weir_status read_messages(weir_request *request, const weir_message *messages, size_t n,
                                 weir_error *err)
{
    weir_message m;
    uint64_t n_bytes = 0;
    if (!messages) n = 0;
    for (size_t i = 0; i < n && !message_at(messages, i, &m, NULL); i++)
        n_bytes += sizeof m + m.n_images * sizeof *m.images + weir_span_of(m.reasoning).length +
                   (m.content_length ? m.content_length : weir_span_of(m.content).length);
    weir_request_limit(request, n_bytes);
    weir_status st = weir_request_reserve(request, n, err);
    for (size_t i = 0; !st && i < n; i++) {
        st = message_at(messages, i, &m, err);
        if (!st) st = weir_turn_from_message(request, &request->turns[i], &m, err);
        if (st) weir_error_prefix(err, "messages[%zu]", i);
    }
    return st;
}

static weir_status hand_over(weir_prompt *made, weir_status st, weir_prompt **prompt)
{
    if (st) weir_prompt_free(made);
    *prompt = st ? NULL : made;
    return st;
}

/* Frees the request. `st` is the outcome of reading it. */
static weir_status render(const weir_tokenizer *tokenizer, weir_request *request, weir_status st,
                          weir_prompt **prompt, weir_error *err)
{
    weir_prompt *made = calloc(1, sizeof *made);
    if (!st) st = made ? weir_write_prompt(tokenizer, request, made, err) : weir_fail_memory(err);
    if (st == WEIR_E_MEMORY) st = weir_request_fail_memory(request, err);
    weir_request_free(request);
    return hand_over(made, st, prompt);
}

weir_status weir_prompt_from_messages(const weir_tokenizer *tokenizer, const weir_message *messages,
                                      size_t n_messages, const weir_chat_options *options,
                                      weir_prompt **prompt, weir_error *err)
{
    weir_request request = {0};
    weir_status st = read_options(&request, options, err);
    if (!st) st = read_messages(&request, messages, n_messages, err);
    return render(tokenizer, &request, st, prompt, err);
}

weir_status weir_prompt_from_json(const weir_tokenizer *tokenizer, const char *json, size_t length,
                                  const weir_chat_options *options, weir_prompt **prompt,
                                  weir_error *err)
{
    weir_request request = {0};
    weir_status st = read_options(&request, options, err);
    if (!st) st = weir_request_read_json(&request, (weir_span){json, length}, err);
    return render(tokenizer, &request, st, prompt, err);
}

weir_status weir_prompt_from_text(const weir_tokenizer *tokenizer, const char *text, size_t length,
                                  weir_prompt **prompt, weir_error *err)
{
    const weir_encoding *encoding = &tokenizer->encoding;
    weir_prompt *made = calloc(1, sizeof *made);
    if (!made) return hand_over(NULL, weir_fail_memory(err), prompt);
    made->start = WEIR_START_RAW;
    weir_buffer_append(&made->ids, &encoding->start_id,
                       encoding->start_id == WEIR_NO_TOKEN ? 0 : sizeof encoding->start_id);
    const weir_status st = weir_encode(encoding, (weir_span){text, length}, &made->ids, err);
    return hand_over(made, st, prompt);
}

void weir_prompt_free(weir_prompt *prompt)
{
    if (!prompt) return;
    weir_buffer_free(&prompt->ids);
    weir_buffer_free(&prompt->marks);
    weir_buffer_free(&prompt->parameter_types);
    weir_buffer_free(&prompt->dating.text);
    weir_demands_free(&prompt->demands);
    free(prompt);
}

const int32_t *weir_prompt_ids(const weir_prompt *prompt, size_t *n_ids)
{
    *n_ids = prompt->ids.length / sizeof(int32_t);
    return (const void *)prompt->ids.data;
}

const size_t *weir_prompt_marks(const weir_prompt *prompt, size_t *n_marks)
{
    *n_marks = prompt->marks.length / sizeof(size_t);
    return (const void *)prompt->marks.data;
}

weir_status weir_prompt_follow(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                               const int32_t *ids, size_t n_ids, weir_error *err)
{
    return weir_respell(prompt, tokenizer, ids, n_ids, err);
}

weir_status weir_reply_new(const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                           const weir_reply_options *options, weir_reply **reply, weir_error *err)
{
    *reply = NULL;
    weir_reply_options ours;
    weir_status st = weir_sized_read(&ours, sizeof ours, options, "weir_reply_options", err);
    if (st) return st;
    weir_reply *made = calloc(1, sizeof *made);
    if (!made) return weir_fail_memory(err);
    st = weir_reader_init(&made->reader, tokenizer, prompt, &ours, err);
    if (!st) st = weir_write_thought_end(tokenizer, &made->closing_ids, err);
    if (st)
        weir_reply_free(made);
    else
        *reply = made;
    return st;
}

void weir_reply_free(weir_reply *reply)
{
    if (!reply) return;
    weir_reader_free(&reply->reader);
    weir_buffer_free(&reply->closing_ids);
    free(reply);
}

weir_status weir_reply_push(weir_reply *reply, int32_t id, weir_error *err)
{
    return weir_reader_push(&reply->reader, id, err);
}

int weir_reply_ended(const weir_reply *reply) { return reply->reader.ended; }

const int32_t *weir_reply_closing_ids(const weir_reply *reply, size_t *n_ids)
{
    const weir_reader *r = &reply->reader;
    const bool thinking = r->state.place == WEIR_START_REASONING && !r->state.header && !r->ended;
    *n_ids = thinking ? reply->closing_ids.length / sizeof(int32_t) : 0;
    return (const void *)reply->closing_ids.data;
}

weir_status weir_reply_finish(weir_reply *reply, weir_finish finish, weir_reply_result *result,
                              weir_error *err)
{
    if (result && weir_sized_check(result, "weir_reply_result", err)) return WEIR_E_ARGUMENT;
    weir_reply_result ours;
    const bool complete = finish == WEIR_FINISH_STOP;
    const weir_status st = weir_reader_finish(&reply->reader, complete, &ours, err);
    if (result) weir_sized_write(result, &ours, sizeof ours);
    return st;
}

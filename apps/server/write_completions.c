/* Writes the replies of OpenAI's /v1/chat/completions and /v1/completions. */
#include <inttypes.h>

#include "dialect.h"

/* ---- What the two share ---- */

static bool is_chat(const transcript *t) { return t->dialect == &chat_dialect; }

static const char *finish_reason(const transcript *t)
{
    return t->ending == ENDED_CALLS                             ? "tool_calls"
           : t->ending == ENDED_TURN || t->ending == ENDED_STOP ? "stop"
                                                                : "length";
}

static json_t *usage(const transcript *t)
{
    const token_counts *n = &t->counts;
    return json_pack("{s:I, s:I, s:I, s:{s:I}, s:{s:I}}", "prompt_tokens", (json_int_t)n->n_prompt,
                     "completion_tokens", (json_int_t)n->n_written, "total_tokens",
                     (json_int_t)n->n_prompt + (json_int_t)n->n_written, "prompt_tokens_details",
                     "cached_tokens", (json_int_t)n->n_cached, "completion_tokens_details",
                     "reasoning_tokens", (json_int_t)n->n_thought);
}

/* Takes over `choices` and `counts`, which may be NULL. */
static json_t *envelope(const transcript *t, json_t *choices, json_t *counts)
{
    const char *object = !is_chat(t)           ? "text_completion"
                         : t->request->streams ? "chat.completion.chunk"
                                               : "chat.completion";
    return json_pack("{s:s+, s:s, s:I, s:s, s:o, s:o*}", "id", is_chat(t) ? "chatcmpl-" : "cmpl-",
                     t->id, "object", object, "created", t->created, "model", t->model, "choices",
                     choices, "usage", counts);
}

/* The older shape: a list for each field. Offsets count characters from the reply's start. */
static json_t *logprob_columns(transcript *t, const json_t *entries)
{
    json_t *tokens = json_array(), *values = json_array(), *tops = json_array(),
           *offsets = json_array(), *entry, *each;
    size_t i, j;
    json_array_foreach (entries, i, entry) {
        json_t *top = json_object();
        json_array_foreach (field_of(entry, "top_logprobs"), j, each)
            if (!field_of(top, json_string_value(field_of(each, "token"))))
                t->out.failed |= !!json_object_set(top, json_string_value(field_of(each, "token")),
                                                   field_of(each, "logprob"));
        tokens = appended(tokens, json_incref(field_of(entry, "token")));
        values = appended(values, json_incref(field_of(entry, "logprob")));
        tops = appended(tops, top);
        offsets = appended(offsets, json_integer((json_int_t)t->n_characters));
        json_array_foreach (field_of(entry, "bytes"), j, each)
            t->n_characters += (json_integer_value(each) & 0xc0) != 0x80;
    }
    return json_pack("{s:o, s:o, s:o, s:o}", "tokens", tokens, "token_logprobs", values,
                     "top_logprobs", tops, "text_offset", offsets);
}

/* Takes over `value`. `entries` and `reason` may be NULL. */
static json_t *choices(transcript *t, json_t *value, json_t *entries, const char *reason)
{
    const char *key = !is_chat(t) ? "text" : t->request->streams ? "delta" : "message";
    json_t *logprobs = !entries     ? json_null()
                       : is_chat(t) ? json_pack("{s:O, s:n}", "content", entries, "refusal")
                                    : logprob_columns(t, entries);
    return json_pack("[{s:i, s:o, s:o, s:s?}]", "index", 0, key, value, "logprobs", logprobs,
                     "finish_reason", reason);
}

static void send_chunk(transcript *t, json_t *value, json_t *entries, const char *reason)
{
    json_t *counts = t->request->streams_usage ? json_null() : NULL;
    transcript_send_data(t, envelope(t, choices(t, value, entries, reason), counts));
}

static json_t *nothing(const transcript *t) { return is_chat(t) ? json_object() : json_string(""); }

/* SSE parsers drop comments before a client's idle timer sees them, so this is a chunk. */
static void keep_alive(transcript *t) { send_chunk(t, nothing(t), NULL, NULL); }

static void send_progress(transcript *t, uint64_t done, uint64_t total)
{
    bytes_printf(&t->out, ": prefill %" PRIu64 "/%" PRIu64 "\n\n", done, total);
}

static void end_stream(transcript *t)
{
    send_chunk(t, nothing(t), NULL, finish_reason(t));
    if (t->request->streams_usage) transcript_send_data(t, envelope(t, json_array(), usage(t)));
    bytes_printf(&t->out, "data: [DONE]\n\n");
}

static void fail_stream(transcript *t, const api_fault *fault)
{
    transcript_send_data(t, fault_for_openai(fault));
}

static json_t *joined_text(const transcript *t, item_kind kind)
{
    byte_buffer all = {0};
    for (size_t i = 0; i < t->n_items; i++) {
        if (t->items[i].kind != kind) continue;
        bytes_add(&all, t->items[i].text.data, t->items[i].text.length);
        all.failed |= t->items[i].text.failed;
    }
    json_t *text = bytes_string(&all);
    bytes_free(&all);
    return text;
}

/* Takes over `value`. */
static json_t *whole_reply(transcript *t, json_t *value)
{
    json_t *entries = t->request->has_logprobs ? json_array() : NULL;
    for (size_t i = 0; i < t->n_items; i++)
        if (t->items[i].logprobs && json_array_extend(entries, t->items[i].logprobs))
            t->out.failed = true;
    json_t *reply = envelope(t, choices(t, value, entries, finish_reason(t)), usage(t));
    json_decref(entries);
    return reply;
}

/* ---- Chat ---- */

static json_t *call_of(const reply_item *item)
{
    return json_pack("{s:o, s:s, s:{s:o, s:o}}", "id", bytes_string(&item->call_id), "type",
                     "function", "function", "name", bytes_string(&item->name), "arguments",
                     bytes_string(&item->text));
}

static json_t *whole_chat(transcript *t)
{
    json_t *content = joined_text(t, ITEM_TEXT), *thought = joined_text(t, ITEM_THINKING),
           *calls = json_array();
    for (size_t i = 0; i < t->n_items; i++)
        if (t->items[i].kind == ITEM_CALL) calls = appended(calls, call_of(&t->items[i]));
    t->out.failed |= !thought || !calls;
    json_t *message = json_pack(
        "{s:s, s:O, s:n, s:O*, s:O*}", "role", "assistant", "content",
        t->n_calls && is_text(content, "") ? json_null() : content, "refusal", "reasoning_content",
        json_string_length(thought) ? thought : NULL, "tool_calls", t->n_calls ? calls : NULL);
    json_decref(content);
    json_decref(thought);
    json_decref(calls);
    return whole_reply(t, message);
}

static void begin_chat(transcript *t)
{
    send_chunk(t, json_pack("{s:s, s:s}", "role", "assistant", "content", ""), NULL, NULL);
}

/* Takes over `call`. */
static void send_call(transcript *t, const reply_item *item, json_t *call)
{
    call = merged(json_pack("{s:I}", "index", (json_int_t)item->call_index), call);
    send_chunk(t, json_pack("{s:[o]}", "tool_calls", call), NULL, NULL);
}

static void open_chat_item(transcript *t, const reply_item *item)
{
    if (item->kind == ITEM_CALL) send_call(t, item, call_of(item));
}

static void send_chat_delta(transcript *t, const reply_item *item, json_t *text, json_t *logprobs)
{
    const char *key = item->kind == ITEM_TEXT ? "content" : "reasoning_content";
    if (item->kind == ITEM_CALL)
        send_call(t, item, json_pack("{s:{s:O}}", "function", "arguments", text));
    else
        send_chunk(t, json_pack("{s:O}", key, text), logprobs, NULL);
}

const api_dialect chat_dialect = {
    .read = read_chat_request,
    .error = fault_for_openai,
    .whole = whole_chat,
    .call_id_prefix = "call_",
    .begin = begin_chat,
    .open = open_chat_item,
    .delta = send_chat_delta,
    .progress = send_progress,
    .keep_alive = keep_alive,
    .end = end_stream,
    .fail = fail_stream,
};

/* ---- Raw text ---- */

static json_t *whole_completion(transcript *t) { return whole_reply(t, joined_text(t, ITEM_TEXT)); }

static void send_text(transcript *t, const reply_item *item, json_t *text, json_t *logprobs)
{
    (void)item;
    send_chunk(t, json_incref(text), logprobs, NULL);
}

const api_dialect completions_dialect = {
    .read = read_completion_request,
    .error = fault_for_openai,
    .whole = whole_completion,
    .call_id_prefix = "call_",
    .begin = keep_alive,
    .delta = send_text,
    .progress = send_progress,
    .keep_alive = keep_alive,
    .end = end_stream,
    .fail = fail_stream,
};

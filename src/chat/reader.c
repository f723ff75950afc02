#include "chat/reader.h"

#include "base/numbers.h"
#include "base/utf8.h"

typedef struct {
    weir_buffer *items[18];
} buffer_list;

static buffer_list buffers_of(weir_reader *r)
{
    return (buffer_list){{&r->state.header_text, &r->state.held, &r->stops, &r->undecoded,
                          &r->reasoning, &r->content, &r->calls, &r->arguments, &r->call_id,
                          &r->call_name, &r->parameter_types, &r->quoted, &r->message,
                          &r->tool_names, &r->doubts.held, &r->state.json.text,
                          &r->state.json.closers, &r->state.call.value}};
}

static bool out_of_memory(weir_reader *r)
{
    const buffer_list buffers = buffers_of(r);
    for (size_t i = 0; i < WEIR_COUNT(buffers.items); i++) r->failed |= buffers.items[i]->failed;
    return r->failed;
}

static weir_status status_of(weir_reader *r, weir_error *err)
{
    return out_of_memory(r) ? weir_fail_memory(err) : WEIR_OK;
}

void weir_reader_free(weir_reader *r)
{
    const buffer_list buffers = buffers_of(r);
    for (size_t i = 0; i < WEIR_COUNT(buffers.items); i++) weir_buffer_free(buffers.items[i]);
}

/* The bytes of whole, valid characters at the start. */
static size_t valid_prefix(weir_span text)
{
    size_t at = 0;
    while (at < text.length) {
        uint32_t code;
        const size_t bytes = weir_utf8_decode(text.text + at, text.length - at, &code);
        if (code >= WEIR_UTF8_INVALID) break;
        at += bytes;
    }
    return at;
}

static weir_status copy_stops(weir_reader *r, const weir_reply_options *options, weir_error *err)
{
    if (options->n_stops > WEIR_MAX_STOPS)
        return weir_fail(err, WEIR_E_LIMIT, "more than %d stop strings", WEIR_MAX_STOPS);
    if (options->n_stops && !options->stops)
        return weir_fail(err, WEIR_E_ARGUMENT, "n_stops is set but stops is NULL");
    for (uint32_t i = 0; i < options->n_stops; i++) {
        const weir_span stop = weir_span_of(options->stops[i]);
        if (stop.length > WEIR_MAX_STOP_BYTES)
            return weir_fail(err, WEIR_E_LIMIT, "a stop string is past the limit of %d bytes",
                             WEIR_MAX_STOP_BYTES);
        if (valid_prefix(stop) < stop.length)
            return weir_fail(err, WEIR_E_ARGUMENT, "stop string %u is not UTF-8", i + 1);
        if (stop.length) weir_buffer_append(&r->stops, stop.text, stop.length + 1);
    }
    return WEIR_OK;
}

static void copy_tools(weir_reader *r, const weir_prompt *prompt)
{
    const weir_demands *d = &prompt->demands;
    const weir_tool *tools = (const void *)d->tools.data;
    for (size_t i = 0; i < d->tools.length / sizeof *tools; i++)
        weir_buffer_append(&r->tool_names, tools[i].name.text, strlen(tools[i].name.text) + 1);
    weir_buffer_append(&r->parameter_types, prompt->parameter_types.data,
                       prompt->parameter_types.length);
}

bool weir_reader_knows_tool(const weir_reader *r, weir_span name)
{
    for (size_t at = 0; at < r->tool_names.length; at += strlen(r->tool_names.data + at) + 1)
        if (weir_span_is(name, r->tool_names.data + at)) return true;
    return false;
}

weir_status weir_reader_init(weir_reader *r, const weir_tokenizer *tokenizer,
                             const weir_prompt *prompt, const weir_reply_options *options,
                             weir_error *err)
{
    const weir_reply_start start = prompt ? prompt->start : WEIR_START_RAW;
    r->tokenizer = tokenizer;
    r->has_tools = prompt && prompt->has_tools;
    r->continues = prompt && prompt->demands.written.length;
    r->has_exact_calls = prompt && (prompt->demands.limits_calls ||
                                    prompt->demands.answer_format != WEIR_ANSWER_TEXT);
    if (r->has_tools) copy_tools(r, prompt);
    r->format = start == WEIR_START_RAW ? NULL : tokenizer->format;
    r->state.place = (int)start;
    r->on_event = options->on_event;
    r->user = options->user;
    const char *prefix = options->call_id_prefix ? options->call_id_prefix : "call_";
    r->call_id_prefix_length = strlen(prefix);
    if (valid_prefix(weir_span_of(prefix)) < r->call_id_prefix_length)
        return weir_fail(err, WEIR_E_ARGUMENT, "call_id_prefix is not UTF-8");
    weir_buffer_append_text(&r->call_id, prefix);
    const weir_status st = copy_stops(r, options, err);
    return st ? st : status_of(r, err);
}

/* ---- Events ---- */

static void send_event(weir_reader *r, weir_event_type type, weir_span text)
{
    if (!r->on_event || !text.length || out_of_memory(r)) return;
    weir_event event = {.type = type, .text = text.text, .length = text.length};
    if (type == WEIR_EVENT_CALL || type == WEIR_EVENT_ARGUMENTS) {
        event.call_index = r->n_calls - 1;
        event.call_id = r->call_id.data;
    }
    r->on_event(r->user, &event);
}

static weir_span unsent_content(const weir_reader *r)
{
    return weir_span_skip(weir_span_of_buffer(&r->content), r->content_sent);
}

static void send_content(weir_reader *r, size_t bytes)
{
    send_event(r, WEIR_EVENT_CONTENT, (weir_span){unsent_content(r).text, bytes});
    r->content_sent += bytes;
}

/* Returns how much of `text` is certain to come before any stop string. Of those that it holds, the
 * one that ends first wins, so that the result does not depend on where tokens end. */
static size_t before_stop(weir_reader *r, weir_span text)
{
    size_t safe = text.length, match = 0, match_end = SIZE_MAX;
    for (size_t at = 0, length; at < r->stops.length; at += length + 1) {
        const char *stop = r->stops.data + at;
        length = strlen(stop);
        for (size_t start = 0; start < text.length; start++) {
            const size_t overlap = WEIR_MIN(length, text.length - start), end = start + length;
            if (text.text[start] != *stop || memcmp(text.text + start, stop, overlap) != 0)
                continue;
            safe = WEIR_MIN(safe, start);
            if (overlap == length && (end < match_end || (end == match_end && start < match))) {
                r->stop = stop;
                match = start;
                match_end = end;
            }
            break;
        }
    }
    return r->stop ? match : safe;
}

void weir_emit_content(weir_reader *r, weir_span text)
{
    if (r->stop) return;
    weir_buffer_append(&r->content, text.text, text.length);
    send_content(r, before_stop(r, unsent_content(r)));
    if (!r->stop) return;
    weir_buffer_truncate(&r->content, r->content_sent);
    r->ended = true;
}

void weir_emit_reasoning(weir_reader *r, weir_span text)
{
    weir_buffer_append(&r->reasoning, text.text, text.length);
    send_event(r, WEIR_EVENT_REASONING, text);
}

static void emit_in_place(weir_reader *r, weir_span text)
{
    (r->state.place == WEIR_START_REASONING ? weir_emit_reasoning : weir_emit_content)(r, text);
}

static void release_line_feeds(weir_reader *r)
{
    for (; r->state.n_line_feeds; r->state.n_line_feeds--) emit_in_place(r, weir_span_of("\n"));
}

void weir_emit_prose(weir_reader *r, weir_span text)
{
    while (r->state.at_edge && weir_span_take(&text, "\n")) continue;
    if (!text.length) return;
    r->state.at_edge = false;
    const bool tag_may_follow = r->state.place == WEIR_START_REASONING || r->has_tools;
    size_t end = text.length;
    while (tag_may_follow && end && text.text[end - 1] == '\n') end--;
    if (end) {
        release_line_feeds(r);
        emit_in_place(r, (weir_span){text.text, end});
    }
    r->state.n_line_feeds += text.length - end;
}

void weir_reader_move(weir_reader *r, int place)
{
    r->state.place = place;
    r->state.at_edge = true;
    r->state.n_line_feeds = 0;
}

static void append_quoted(weir_buffer *out, const char *before, weir_span text)
{
    weir_buffer_append_text(out, before);
    weir_json_quote(out, text.text, text.length);
}

static void end_call(weir_reader *r)
{
    if (!r->n_calls) return;
    append_quoted(&r->calls, ",\"arguments\":", weir_span_of_buffer(&r->arguments));
    weir_buffer_append_text(&r->calls, "}}");
    weir_buffer_truncate(&r->arguments, 0);
}

/* Models put a namespace of their own before a name, as in api:get or functions.get. */
static weir_span declared_name(const weir_reader *r, weir_span name)
{
    size_t start = name.length;
    while (start && name.text[start - 1] != ':' && name.text[start - 1] != '.') start--;
    const weir_span last = weir_span_skip(name, start);
    return start && !weir_reader_knows_tool(r, name) && weir_reader_knows_tool(r, last) ? last
                                                                                        : name;
}

void weir_emit_call(weir_reader *r, weir_span name)
{
    name = declared_name(r, name);
    send_content(r, unsent_content(r).length);
    end_call(r);
    weir_buffer_truncate(&r->call_id, r->call_id_prefix_length);
    weir_buffer_printf(&r->call_id, "%u", r->n_calls);
    append_quoted(&r->calls,
                  r->n_calls ? ",{\"id\":" : "{\"id\":", weir_span_of_buffer(&r->call_id));
    append_quoted(&r->calls, ",\"type\":\"function\",\"function\":{\"name\":", name);
    weir_buffer_truncate(&r->call_name, 0);
    weir_buffer_append(&r->call_name, name.text, name.length);
    r->n_calls++;
    send_event(r, WEIR_EVENT_CALL, name);
}

void weir_emit_arguments(weir_reader *r, weir_span json)
{
    weir_buffer_append(&r->arguments, json.text, json.length);
    send_event(r, WEIR_EVENT_ARGUMENTS, json);
}

void weir_emit_syntax(weir_reader *r, const char *json)
{
    weir_emit_arguments(r, weir_span_of(json));
}

void weir_emit_quoted_argument(weir_reader *r, weir_span text)
{
    weir_buffer_truncate(&r->quoted, 0);
    weir_json_quote(&r->quoted, text.text, text.length);
    weir_emit_arguments(r, weir_span_of_buffer(&r->quoted));
}

void weir_emit_escaped_arguments(weir_reader *r, weir_span text)
{
    weir_buffer_truncate(&r->quoted, 0);
    weir_json_quote(&r->quoted, text.text, text.length);
    if (r->quoted.failed) return;
    weir_emit_arguments(r, (weir_span){r->quoted.data + 1, r->quoted.length - 2});
}

weir_json_document *weir_reader_parse(weir_reader *r, weir_span text)
{
    weir_json_document *document;
    r->failed |= weir_json_parse(text.text, text.length, &document, NULL) == WEIR_E_MEMORY;
    return document;
}

weir_span weir_json_spelling(weir_span text)
{
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (size_t i = 0; i < WEIR_COUNT(words); i++)
        if (weir_span_is(text, words[i][0])) return weir_span_of(words[i][1]);
    return text;
}

/* ---- Tokens ---- */

static void read_text(weir_reader *r, weir_span text)
{
    if (!text.length || r->stop) return;
    if (r->format && r->format->read_text)
        weir_doubts_text(r, text);
    else
        weir_emit_content(r, text);
}

/* Passes on whole characters, and U+FFFD for bad bytes. Keeps a last, unfinished character if more
 * text may follow. */
static void decode(weir_reader *r, bool more_may_follow)
{
    weir_span text = weir_span_of_buffer(&r->undecoded);
    for (;;) {
        const size_t valid = valid_prefix(text);
        read_text(r, (weir_span){text.text, valid});
        text = weir_span_skip(text, valid);
        if (!text.length) break;
        uint32_t code;
        const size_t bad = weir_utf8_decode(text.text, text.length, &code);
        if (code == WEIR_UTF8_INCOMPLETE && more_may_follow) break;
        read_text(r, weir_span_of("\xef\xbf\xbd"));
        text = weir_span_skip(text, bad);
    }
    weir_span_keep(&r->undecoded, text);
}

static int marker_of(const weir_reader *r, int32_t id)
{
    return r->format && r->format->read_marker ? weir_tokenizer_marker(r->tokenizer, id) : -1;
}

weir_status weir_reader_push(weir_reader *r, int32_t id, weir_error *err)
{
    if (id < 0) return weir_fail(err, WEIR_E_ARGUMENT, "%d is not a token id", id);
    if (r->ended || r->failed) return status_of(r, err);
    const weir_vocab *vocab = &r->tokenizer->encoding.vocab;
    const int marker = marker_of(r, id);
    const bool was_thinking = r->state.place == WEIR_START_REASONING;
    if (weir_tokenizer_stops_at(r->tokenizer, id)) {
        r->ended = true;
        return status_of(r, err);
    }
    if (marker >= 0) {
        decode(r, false);
        if (!r->stop) weir_doubts_marker(r, marker);
    } else if (weir_vocab_kind(vocab, id) != WEIR_TOKEN_CONTROL) {
        /* Models pad their vocabularies, so an id may have no token, and then no bytes. */
        const weir_span bytes = weir_vocab_bytes(vocab, id);
        weir_buffer_append(&r->undecoded, bytes.text, bytes.length);
        decode(r, true);
    }
    r->n_reasoning_tokens += was_thinking || r->state.place == WEIR_START_REASONING;
    return status_of(r, err);
}

static void write_message(weir_reader *r)
{
    append_quoted(&r->message,
                  "{\"role\":\"assistant\",\"content\":", weir_span_of_buffer(&r->content));
    if (r->reasoning.length)
        append_quoted(&r->message, ",\"reasoning_content\":", weir_span_of_buffer(&r->reasoning));
    end_call(r);
    if (r->n_calls) {
        weir_buffer_append_text(&r->message, ",\"tool_calls\":[");
        weir_buffer_append(&r->message, r->calls.data, r->calls.length);
        weir_buffer_append_text(&r->message, "]");
    }
    weir_buffer_append_text(&r->message, "}");
}

static void finish(weir_reader *r, bool complete)
{
    decode(r, false);
    complete |= r->ended;
    r->ended = true;
    if (!r->stop) weir_doubts_end(r, complete);
    release_line_feeds(r);
    if (!r->stop && r->format && r->format->read_end) r->format->read_end(r, complete);
    complete |= r->stop != NULL;
    send_content(r, unsent_content(r).length);
    write_message(r);
    r->finish_reason = !complete ? "length" : r->n_calls ? "tool_calls" : "stop";
}

weir_status weir_reader_finish(weir_reader *r, bool complete, weir_reply_result *result,
                               weir_error *err)
{
    if (!r->finish_reason) finish(r, complete);
    *result = (weir_reply_result){
        .n_calls = r->n_calls,
        .finish_reason = r->finish_reason,
        .stop = r->stop,
        .content = weir_span_of_buffer(&r->content).text,
        .content_length = r->content.length,
        .reasoning = weir_span_of_buffer(&r->reasoning).text,
        .reasoning_length = r->reasoning.length,
        .message = weir_span_of_buffer(&r->message).text,
        .n_reasoning_tokens = r->n_reasoning_tokens,
    };
    return status_of(r, err);
}

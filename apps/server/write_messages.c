/* Writes the replies of Anthropic's /v1/messages. */
#include "body.h"
#include "dialect.h"

/* Clients keep only thinking that is signed. Nothing checks the signature. */
#define SIGNATURE "d2Vpcg=="

static json_t *usage(const token_counts *n)
{
    return json_pack("{s:I, s:i, s:I, s:I}", "input_tokens",
                     (json_int_t)n->n_prompt - (json_int_t)n->n_cached,
                     "cache_creation_input_tokens", 0, "cache_read_input_tokens",
                     (json_int_t)n->n_cached, "output_tokens", (json_int_t)n->n_written);
}

static json_t *ending(const transcript *t)
{
    static const char *const reasons[] = {
        [ENDED_TURN] = "end_turn",
        [ENDED_STOP] = "stop_sequence",
        [ENDED_CALLS] = "tool_use",
        [ENDED_LENGTH] = "max_tokens",
        [ENDED_CONTEXT] = "model_context_window_exceeded",
    };
    return json_pack("{s:s, s:s?}", "stop_reason", reasons[t->ending], "stop_sequence",
                     t->ending == ENDED_STOP ? t->stop : NULL);
}

static json_t *block_of(const reply_item *item)
{
    if (item->kind == ITEM_TEXT)
        return json_pack("{s:s, s:o}", "type", "text", "text", bytes_string(&item->text));
    if (item->kind == ITEM_THINKING)
        return json_pack("{s:s, s:o, s:s}", "type", "thinking", "thinking",
                         bytes_string(&item->text), "signature", item->is_closed ? SIGNATURE : "");
    json_t *input = body_of_text(item->text.data, item->text.length);
    return json_pack("{s:s, s:o, s:o, s:o}", "type", "tool_use", "id", bytes_string(&item->call_id),
                     "name", bytes_string(&item->name), "input", input ? input : json_object());
}

static json_t *message_of(const transcript *t)
{
    json_t *content = json_array();
    for (size_t i = 0; i < t->n_items; i++) content = appended(content, block_of(&t->items[i]));
    return json_pack("{s:s+, s:s, s:s, s:s, s:o, s:n, s:n, s:o}", "id", "msg_", t->id, "type",
                     "message", "role", "assistant", "model", t->model, "content", content,
                     "stop_reason", "stop_sequence", "usage", usage(&t->counts));
}

static json_t *whole_message(transcript *t) { return merged(message_of(t), ending(t)); }

static void begin(transcript *t)
{
    transcript_send_event(
        t, json_pack("{s:s, s:o}", "type", "message_start", "message", message_of(t)));
}

static void open_block(transcript *t, const reply_item *item)
{
    transcript_send_event(t, json_pack("{s:s, s:I, s:o}", "type", "content_block_start", "index",
                                       (json_int_t)item->index, "content_block", block_of(item)));
}

/* Takes over `text`. */
static void send_field(transcript *t, const reply_item *item, const char *type, const char *key,
                       json_t *text)
{
    transcript_send_event(t, json_pack("{s:s, s:I, s:{s:s, s:o}}", "type", "content_block_delta",
                                       "index", (json_int_t)item->index, "delta", "type", type, key,
                                       text));
}

static void send_more(transcript *t, const reply_item *item, json_t *text)
{
    static const char *const names[][2] = {
        [ITEM_THINKING] = {"thinking_delta", "thinking"},
        [ITEM_TEXT] = {"text_delta", "text"},
        [ITEM_CALL] = {"input_json_delta", "partial_json"},
    };
    send_field(t, item, names[item->kind][0], names[item->kind][1], text);
}

/* Arguments wait until they are known to be an object: clients raise on anything else. */
static void send_delta(transcript *t, const reply_item *item, json_t *text, json_t *logprobs)
{
    (void)logprobs;
    if (item->kind != ITEM_CALL) send_more(t, item, json_incref(text));
}

static void close_block(transcript *t, const reply_item *item)
{
    if (item->kind == ITEM_THINKING)
        send_field(t, item, "signature_delta", "signature", json_string(SIGNATURE));
    if (item->kind == ITEM_CALL) {
        json_t *input = body_of_text(item->text.data, item->text.length);
        send_more(t, item, input ? bytes_string(&item->text) : json_string("{}"));
        json_decref(input);
    }
    transcript_send_event(
        t, json_pack("{s:s, s:I}", "type", "content_block_stop", "index", (json_int_t)item->index));
}

/* The SDKs drop pings before an event timer sees them, so an open block gets an empty delta too.
 * A thought that is certain to come is opened early for that. */
static void keep_alive(transcript *t)
{
    transcript_send_event(t, json_pack("{s:s}", "type", "ping"));
    const reply_item *item = transcript_open_item(t);
    if (item)
        send_more(t, item, json_string(""));
    else if (t->starts_thinking && !t->n_items)
        transcript_add(t, &(weir_event){.type = WEIR_EVENT_REASONING, .text = ""}, NULL);
}

static void end(transcript *t)
{
    transcript_send_event(t, json_pack("{s:s, s:o, s:o}", "type", "message_delta", "delta",
                                       ending(t), "usage", usage(&t->counts)));
    transcript_send_event(t, json_pack("{s:s}", "type", "message_stop"));
}

static void fail(transcript *t, const api_fault *fault)
{
    transcript_send_event(t, fault_for_anthropic(fault));
}

const api_dialect messages_dialect = {
    .read = read_messages_request,
    .error = fault_for_anthropic,
    .whole = whole_message,
    .call_id_prefix = "toolu_",
    .begin = begin,
    .open = open_block,
    .delta = send_delta,
    .close = close_block,
    .keep_alive = keep_alive,
    .end = end,
    .fail = fail,
};

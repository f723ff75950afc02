/* Writes the replies of OpenAI's /v1/responses. */
#include "body.h"
#include "dialect.h"

/* ---- Items ---- */

/* The client's declaration of the tool that is called, or NULL. */
static const json_t *tool_of(const transcript *t, const reply_item *item)
{
    return item->kind == ITEM_CALL ? field_of(t->request->tools, item->name.data) : NULL;
}

static bool is_custom(const transcript *t, const reply_item *item)
{
    return has_type(tool_of(t, item), "custom");
}

static bool is_search(const transcript *t, const reply_item *item)
{
    return has_type(tool_of(t, item), "tool_search");
}

static json_t *id_of(const transcript *t, const reply_item *item)
{
    static const char *const prefixes[] = {
        [ITEM_THINKING] = "rs", [ITEM_TEXT] = "msg", [ITEM_CALL] = "fc"};
    const char *prefix = is_custom(t, item) ? "ctc" : prefixes[item->kind];
    return json_sprintf("%s_%s%zu", is_search(t, item) ? "tsc" : prefix, t->id, item->index);
}

static json_t *list_or_empty(json_t *list) { return list ? json_incref(list) : json_array(); }

static json_t *part_of(const reply_item *item)
{
    if (item->kind == ITEM_THINKING)
        return json_pack("{s:s, s:o}", "type", "reasoning_text", "text", bytes_string(&item->text));
    return json_pack("{s:s, s:o, s:[], s:o}", "type", "output_text", "text",
                     bytes_string(&item->text), "annotations", "logprobs",
                     list_or_empty(item->logprobs));
}

/* If the model did not write the one argument that it was told of, the tool gets all it wrote. */
static json_t *custom_input(const reply_item *item)
{
    json_t *arguments = body_of_text(item->text.data, item->text.length),
           *input = field_of(arguments, "input");
    input = json_is_string(input) ? json_incref(input) : bytes_string(&item->text);
    json_decref(arguments);
    return input;
}

static json_t *call_fields(const transcript *t, const reply_item *item)
{
    const json_t *tool = tool_of(t, item);
    const bool custom = is_custom(t, item);
    return json_pack("{s:s, s:o, s:o, s:O*, s:o}", "type",
                     custom ? "custom_tool_call" : "function_call", "call_id",
                     bytes_string(&item->call_id), "name",
                     tool ? json_incref(field_of(tool, "name")) : bytes_string(&item->name),
                     "namespace", field_of(tool, "namespace"), custom ? "input" : "arguments",
                     custom ? custom_input(item) : bytes_string(&item->text));
}

static json_t *search_fields(const reply_item *item)
{
    json_t *arguments = body_of_text(item->text.data, item->text.length);
    return json_pack("{s:s, s:o, s:s, s:o}", "type", "tool_search_call", "call_id",
                     bytes_string(&item->call_id), "execution", "client", "arguments",
                     arguments ? arguments : json_object());
}

static json_t *sealed(const reply_item *item)
{
    return json_pack("s+%", SEALED_THINKING, item->text.data ? item->text.data : "",
                     item->text.length);
}

static json_t *item_of(const transcript *t, const reply_item *item)
{
    const char *status = !item->is_closed ? "in_progress"
                         : item->is_cut   ? "incomplete"
                                          : "completed";
    json_t *common = json_pack("{s:o, s:s}", "id", id_of(t, item), "status", status);
    if (is_search(t, item)) return merged(common, search_fields(item));
    if (item->kind == ITEM_CALL) return merged(common, call_fields(t, item));
    json_t *content = item->is_closed ? json_pack("[o]", part_of(item)) : json_array();
    if (item->kind == ITEM_TEXT)
        return merged(common, json_pack("{s:s, s:s, s:o}", "type", "message", "role", "assistant",
                                        "content", content));
    return merged(common,
                  json_pack("{s:s, s:[], s:o, s:o*}", "type", "reasoning", "summary", "content",
                            content, "encrypted_content",
                            item->is_closed && t->request->seals_thinking ? sealed(item) : NULL));
}

/* ---- The response ---- */

static json_t *usage(const token_counts *n)
{
    return json_pack("{s:I, s:{s:I, s:i}, s:I, s:{s:I}, s:I}", "input_tokens",
                     (json_int_t)n->n_prompt, "input_tokens_details", "cached_tokens",
                     (json_int_t)n->n_cached, "cache_write_tokens", 0, "output_tokens",
                     (json_int_t)n->n_written, "output_tokens_details", "reasoning_tokens",
                     (json_int_t)n->n_thought, "total_tokens",
                     (json_int_t)n->n_prompt + (json_int_t)n->n_written);
}

static json_t *bare_response(const transcript *t, const char *status)
{
    return json_pack("{s:s+, s:s, s:I, s:s, s:s, s:[], s:n, s:n, s:n, s:b, s:b, s:s, s:[]}", "id",
                     "resp_", t->id, "object", "response", "created_at", t->created, "status",
                     status, "model", t->model, "output", "error", "incomplete_details", "usage",
                     "store", false, "parallel_tool_calls", true, "tool_choice", "auto", "tools");
}

/* With its finished items, and the request's settings. */
static json_t *response_of(const transcript *t, const char *status)
{
    static const char *const echoed[] = {
        "instructions", "max_output_tokens",
        "metadata",     "parallel_tool_calls",
        "reasoning",    "temperature",
        "text",         "tools",
        "tool_choice",  "top_p",
    };
    json_t *response = bare_response(t, status), *output = json_array();
    for (size_t i = 0; i < COUNT_OF(echoed); i++) {
        json_t *given = field_of(t->request->body, echoed[i]);
        if (given || !field_of(response, echoed[i]))
            response = merged(response, json_pack("{s:O?}", echoed[i], given));
    }
    for (size_t i = 0; i < t->n_items && t->items[i].is_closed; i++)
        output = appended(output, item_of(t, &t->items[i]));
    return merged(response, json_pack("{s:o}", "output", output));
}

static bool is_cut(const transcript *t)
{
    return t->ending == ENDED_LENGTH || t->ending == ENDED_CONTEXT;
}

static json_t *whole_response(transcript *t)
{
    json_t *details = is_cut(t) ? json_pack("{s:s}", "reason", "max_output_tokens") : json_null();
    return merged(
        response_of(t, is_cut(t) ? "incomplete" : "completed"),
        json_pack("{s:o, s:o}", "incomplete_details", details, "usage", usage(&t->counts)));
}

/* ---- Events ---- */

/* These take over their last argument. */
static void send_event(transcript *t, const char *type, json_t *fields)
{
    transcript_send_event(t, merged(json_pack("{s:s+, s:I}", "type", "response.", type,
                                              "sequence_number", t->n_events),
                                    fields));
}

static void send_response(transcript *t, const char *type, json_t *response)
{
    send_event(t, type, json_pack("{s:o}", "response", response));
}

static void send_about(transcript *t, const char *type, const reply_item *item, json_t *fields)
{
    json_t *place = json_pack("{s:o, s:I, s:o*}", "item_id", id_of(t, item), "output_index",
                              (json_int_t)item->index, "content_index",
                              item->kind == ITEM_CALL ? NULL : json_integer(0));
    send_event(t, type, merged(place, fields));
}

static void send_item(transcript *t, const char *type, const reply_item *item)
{
    send_event(
        t, type,
        json_pack("{s:I, s:o}", "output_index", (json_int_t)item->index, "item", item_of(t, item)));
}

static void begin(transcript *t)
{
    send_response(t, "created", response_of(t, "in_progress"));
    send_response(t, "in_progress", response_of(t, "in_progress"));
}

static void open_item(transcript *t, const reply_item *item)
{
    send_item(t, "output_item.added", item);
    if (item->kind != ITEM_CALL)
        send_about(t, "content_part.added", item, json_pack("{s:o}", "part", part_of(item)));
}

static void send_delta(transcript *t, const reply_item *item, json_t *text, json_t *logprobs)
{
    if (item->kind == ITEM_TEXT)
        send_about(t, "output_text.delta", item,
                   json_pack("{s:O, s:o}", "delta", text, "logprobs", list_or_empty(logprobs)));
    else if (!is_custom(t, item) && !is_search(t, item))
        send_about(
            t, item->kind == ITEM_CALL ? "function_call_arguments.delta" : "reasoning_text.delta",
            item, json_pack("{s:O}", "delta", text));
}

static void close_item(transcript *t, const reply_item *item)
{
    json_t *text = is_custom(t, item) ? custom_input(item) : bytes_string(&item->text);
    if (is_custom(t, item)) {
        send_about(t, "custom_tool_call_input.delta", item, json_pack("{s:O}", "delta", text));
        send_about(t, "custom_tool_call_input.done", item, json_pack("{s:O}", "input", text));
    } else if (item->kind == ITEM_CALL) {
        if (!is_search(t, item))
            send_about(t, "function_call_arguments.done", item,
                       json_pack("{s:O}", "arguments", text));
    } else if (item->kind == ITEM_THINKING) {
        send_about(t, "reasoning_text.done", item, json_pack("{s:O}", "text", text));
    } else {
        send_about(
            t, "output_text.done", item,
            json_pack("{s:O, s:o}", "text", text, "logprobs", list_or_empty(item->logprobs)));
    }
    json_decref(text);
    if (item->kind != ITEM_CALL)
        send_about(t, "content_part.done", item, json_pack("{s:o}", "part", part_of(item)));
    send_item(t, "output_item.done", item);
}

/* Codex's idle timer counts events, not comments. */
static void keep_alive(transcript *t)
{
    send_response(t, "in_progress", bare_response(t, "in_progress"));
}

static void end(transcript *t)
{
    send_response(t, is_cut(t) ? "incomplete" : "completed", whole_response(t));
}

static void fail(transcript *t, const api_fault *fault)
{
    json_t *error = json_pack("{s:{s:s, s:o}}", "error", "code",
                              fault->n_positions    ? fault->code
                              : fault->status < 500 ? "invalid_prompt"
                                                    : "server_error",
                              "message", lenient_string(fault->message));
    send_response(t, "failed", merged(response_of(t, "failed"), error));
}

const api_dialect responses_dialect = {
    .read = read_responses_request,
    .error = fault_for_openai,
    .whole = whole_response,
    .call_id_prefix = "call_",
    .repeats_logprobs = true,
    .overflows_in_stream = true,
    .begin = begin,
    .open = open_item,
    .delta = send_delta,
    .close = close_item,
    .keep_alive = keep_alive,
    .end = end,
    .fail = fail,
};

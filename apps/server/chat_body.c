/* Builds the chat-completions body of a request that came in another dialect. */
#include <string.h>

#include "request.h"

json_t *chat_set(api_request *r, json_t *object, const char *key, json_t *value)
{
    if (!json_object_set_new(object, key, value)) return value;
    fault_memory(&r->fault);
    return NULL;
}

json_t *chat_add(api_request *r, json_t *array, json_t *value)
{
    if (!json_array_append_new(array, value)) return value;
    fault_memory(&r->fault);
    return NULL;
}

static json_t *list_in(api_request *r, json_t *object, const char *key)
{
    json_t *list = field_of(object, key);
    return list ? list : chat_set(r, object, key, json_array());
}

void chat_begin(api_request *r)
{
    r->chat = json_pack("{s:[]}", "messages");
    r->tools = json_object();
    if (!r->chat || !r->tools) fault_memory(&r->fault);
}

json_t *chat_add_message(api_request *r, const char *role)
{
    return chat_add(r, field_of(r->chat, "messages"),
                    json_pack("{s:s, s:[]}", "role", role, "content"));
}

static json_t *last_of(const json_t *array)
{
    return json_array_get(array, json_array_size(array) - 1);
}

json_t *chat_last_message(const api_request *r, const char *role)
{
    json_t *last = last_of(field_of(r->chat, "messages"));
    return is_text(field_of(last, "role"), role) ? last : NULL;
}

json_t *chat_open_message(api_request *r, const char *role)
{
    json_t *message = chat_last_message(r, role);
    return message ? message : chat_add_message(r, role);
}

void chat_add_text(api_request *r, json_t *message, json_t *text, bool is_paragraph)
{
    json_t *parts = field_of(message, "content");
    if (!json_string_length(text)) return;
    const json_t *before = field_of(last_of(parts), "text");
    if (is_paragraph && before && json_string_value(before)[json_string_length(before) - 1] != '\n')
        chat_add(r, parts, json_pack("{s:s, s:s}", "type", "text", "text", "\n\n"));
    chat_add(r, parts, json_pack("{s:s, s:O}", "type", "text", "text", text));
}

void chat_add_image(api_request *r, json_t *message, json_t *url)
{
    chat_add(r, field_of(message, "content"),
             json_pack("{s:s, s:{s:O}}", "type", "image_url", "image_url", "url", url));
}

void chat_add_reasoning(api_request *r, json_t *message, const char *text, size_t length)
{
    if (length) chat_add(r, list_in(r, message, "reasoning_content"), json_stringn(text, length));
}

void chat_add_call(api_request *r, json_t *message, json_t *id, json_t *name, json_t *arguments)
{
    chat_add(r, list_in(r, message, "tool_calls"),
             json_pack("{s:O*, s:s, s:{s:O*, s:O*}}", "id", id, "type", "function", "function",
                       "name", name, "arguments", arguments));
}

json_t *chat_add_result(api_request *r, json_t *id, json_t *name)
{
    return chat_add(r, field_of(r->chat, "messages"),
                    json_pack("{s:s, s:[], s:O*, s:O*}", "role", "tool", "content", "tool_call_id",
                              id, "name", name));
}

void chat_add_reference(api_request *r, json_t *message, json_t *name)
{
    chat_add(r, field_of(message, "content"),
             json_pack("{s:s, s:O}", "type", "tool_reference", "tool_name", name));
}

void chat_add_tool(api_request *r, json_t *declaration, json_t *name, json_t *description,
                   json_t *schema, bool is_deferred)
{
    json_t *strict = read_flag(r, declaration, "strict") ? json_true() : NULL;
    chat_add(r, list_in(r, r->chat, "tools"),
             json_pack("{s:s, s:{s:O, s:O*, s:O*, s:O*}, s:O*}", "type", "function", "function",
                       "name", name, "description", description, "parameters", schema, "strict",
                       strict, "defer_loading", is_deferred ? json_true() : NULL));
    chat_set(r, r->tools, json_string_value(name), json_incref(declaration));
}

void chat_choose_tool(api_request *r, json_t *name)
{
    if (name && !field_of(r->tools, json_string_value(name)))
        fault_field(&r->fault, "tool_choice", "names \"%.64s\", which is not a function in tools",
                    json_string_value(name));
    chat_set(r, r->chat, "tool_choice",
             json_pack("{s:s, s:{s:O}}", "type", "function", "function", "name", name));
}

/* Pieces are strings or text parts. Leaves the array alone if one of them is neither. */
static void join_pieces(api_request *r, json_t *message, const char *key)
{
    const json_t *pieces = field_of(message, key);
    byte_buffer joined = {0};
    size_t n = 0;
    for (; n < json_array_size(pieces); n++) {
        const json_t *piece = json_array_get(pieces, n);
        if (!json_is_string(piece) && !(piece = field_of(piece, "text"))) break;
        bytes_add(&joined, json_string_value(piece), json_string_length(piece));
    }
    if (pieces && n == json_array_size(pieces)) chat_set(r, message, key, bytes_string(&joined));
    bytes_free(&joined);
}

void chat_end(api_request *r, const char *hosted)
{
    size_t i;
    json_t *message;
    json_array_foreach (field_of(r->chat, "messages"), i, message) {
        join_pieces(r, message, "reasoning_content");
        join_pieces(r, message, "content");
    }
    /* Agents offer web search among their own tools. Alone, it is what the request is for. */
    if (hosted && !json_object_size(r->tools))
        fault_field(&r->fault, "tools",
                    "of type \"%.40s\" are not supported; declare a function with its schema",
                    hosted);
}

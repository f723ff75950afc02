/* Reads Anthropic's /v1/messages. */
#include <string.h>

#include "answer_format.h"
#include "dialect.h"
#include "history.h"
#include "request_files.h"

/* Claude Code starts its system prompt with such a block. It is meant for Anthropic's servers, and
 * changes from request to request, which would defeat all reuse. */
#define ATTRIBUTION "x-anthropic-billing-header:"

enum { LOW_BUDGET = 4096, HIGH_BUDGET = 16384 }; /* tokens of thinking */

static void read_content(api_request *r, json_t *message, json_t *content);

static void read_image(api_request *r, json_t *message, const json_t *block)
{
    const json_t *source = need_field(r, block, "source", JSON_OBJECT);
    json_t *url = NULL;
    if (has_type(source, "url")) {
        url = json_incref(need_field(r, source, "url", JSON_STRING));
    } else if (has_type(source, "base64")) {
        const char *data = json_string_value(need_field(r, source, "data", JSON_STRING));
        url = data ? json_sprintf("data:;base64,%s", data) : NULL;
    } else {
        fault_field(&r->fault, "source", "of type \"%.40s\" is not supported; use base64",
                    type_of(source));
    }
    chat_add_image(r, message, url);
    json_decref(url);
}

static void read_document(api_request *r, json_t *message, const json_t *block)
{
    const json_t *source = need_field(r, block, "source", JSON_OBJECT);
    const bool is_file = !has_type(source, "text") && !has_type(source, "content");
    if (!is_file) chat_add_text(r, message, field_of(block, "title"), true);
    chat_add_text(r, message, field_of(block, "context"), true);
    if (has_type(source, "text"))
        chat_add_text(r, message, need_field(r, source, "data", JSON_STRING), true);
    else if (has_type(source, "content"))
        read_content(r, message, field_of(source, "content"));
    else
        request_add_document(r, message, field_of(block, "title"), field_of(source, "data"));
}

static void read_tool(api_request *r, json_t *tool, bool is_deferred)
{
    json_t *name = need_field(r, tool, "name", JSON_STRING);
    json_t *description = read_field(r, tool, "description", JSON_STRING);
    json_t *schema = read_field(r, tool, "input_schema", JSON_OBJECT);
    if (!r->fault.status) chat_add_tool(r, tool, name, description, schema, is_deferred);
}

/* Anthropic runs such a tool, or alone knows its schema. */
static bool is_hosted(const json_t *tool)
{
    return !field_of(tool, "input_schema") && field_of(tool, "type") && !has_type(tool, "custom");
}

/* It names a tool of the request, or defines a new one. */
static void read_addition(api_request *r, json_t *message, const json_t *block)
{
    json_t *tool = field_of(block, "tool"), *definition = field_of(tool, "definition");
    json_t *name = need_field(r, definition ? definition : tool, "name", JSON_STRING);
    if (definition && !is_hosted(definition) && !field_of(r->tools, json_string_value(name)))
        read_tool(r, definition, true);
    chat_add_reference(r, message, name);
}

static void read_removal(api_request *r, json_t *message, const json_t *block)
{
    json_t *text =
        json_pack("s++", "[The tool ",
                  json_string_value(need_field(r, field_of(block, "tool"), "name", JSON_STRING)),
                  " can no longer be called.]");
    chat_add_text(r, message, text, true);
    json_decref(text);
}

/* A block that the model reads, as opposed to one that it wrote. */
static void read_block(api_request *r, json_t *message, json_t *block)
{
    if (has_type(block, "text")) {
        chat_add_text(r, message, need_field(r, block, "text", JSON_STRING), true);
    } else if (has_type(block, "image")) {
        read_image(r, message, block);
    } else if (has_type(block, "document")) {
        read_document(r, message, block);
    } else if (has_type(block, "search_result")) {
        chat_add_text(r, message, field_of(block, "title"), true);
        chat_add_text(r, message, field_of(block, "source"), true);
        read_content(r, message, field_of(block, "content"));
    } else if (has_type(block, "tool_reference")) {
        chat_add_reference(r, message, need_field(r, block, "tool_name", JSON_STRING));
    } else if (has_type(block, "tool_addition")) {
        read_addition(r, message, block);
    } else if (has_type(block, "tool_removal")) {
        read_removal(r, message, block);
    } else {
        history_add_other(r, message, block);
    }
    history_excuse(r, message);
}

static void read_content(api_request *r, json_t *message, json_t *content)
{
    history_add_value(r, message, content, true);
    for (size_t i = 0; i < json_array_size(content); i++)
        read_block(r, message, json_array_get(content, i));
}

static void read_result(api_request *r, const json_t *block)
{
    json_t *message = chat_add_result(r, field_of(block, "tool_use_id"), NULL);
    if (json_is_true(field_of(block, "is_error"))) {
        json_t *label = json_string("Error:\n");
        chat_add_text(r, message, label, false);
        json_decref(label);
    }
    read_content(r, message, field_of(block, "content"));
}

/* Consecutive messages of one role are one turn. Results go first, next to their calls. */
static void read_question(api_request *r, const char *role, json_t *content)
{
    size_t i;
    json_t *block;
    if (!json_array_size(content)) read_content(r, chat_open_message(r, role), content);
    json_array_foreach (content, i, block)
        if (has_type(block, "tool_result")) read_result(r, block);
    json_array_foreach (content, i, block)
        if (!has_type(block, "tool_result")) read_block(r, chat_open_message(r, role), block);
}

static void read_reply(api_request *r, json_t *content)
{
    json_t *block, *message = chat_open_message(r, "assistant");
    history_add_value(r, message, content, false);
    size_t i;
    json_array_foreach (content, i, block) {
        if (has_type(block, "text")) {
            chat_add_text(r, message, field_of(block, "text"), false);
        } else if (has_type(block, "thinking")) {
            const json_t *text = field_of(block, "thinking");
            chat_add_reasoning(r, message, json_string_value(text), json_string_length(text));
        } else if (has_type(block, "tool_use")) {
            chat_add_call(r, message, field_of(block, "id"), field_of(block, "name"),
                          field_of(block, "input"));
        } else if (!has_type(block, "redacted_thinking") && !has_type(block, "server_tool_use") &&
                   !strstr(type_of(block), "_tool_result")) { /* those only Anthropic can read */
            read_block(r, message, block);
        }
    }
}

static void read_system(api_request *r)
{
    json_t *block, *system = field_of(r->body, "system");
    if (json_string_length(system))
        chat_add_text(r, chat_open_message(r, "system"), system, true);
    else if (system && !json_is_string(system) && !json_is_array(system))
        fault_field(&r->fault, "system", "must be a string or an array of text blocks");
    size_t i;
    json_array_foreach (system, i, block) {
        const char *text = json_string_value(field_of(block, "text"));
        if (!text || strncmp(text, ATTRIBUTION, strlen(ATTRIBUTION)) || strchr(text, '\n'))
            read_block(r, chat_open_message(r, "system"), block);
    }
}

/* Claude Code adds what the user types to the message before, if that has had no answer. */
static bool has_earlier_blocks(const json_t *content)
{
    size_t i, n_texts = 0;
    const json_t *block;
    json_array_foreach (content, i, block) {
        if (has_type(block, "tool_result")) return true;
        n_texts += has_type(block, "text");
    }
    return n_texts > 1;
}

static void read_turns(api_request *r)
{
    size_t i;
    json_t *turn, *turns = need_field(r, r->body, "messages", JSON_ARRAY);
    if (!json_array_size(turns))
        fault_field(&r->fault, "messages", "must hold at least one message");
    json_array_foreach (turns, i, turn) {
        json_t *content = field_of(turn, "content");
        history_enter(r, turns, i);
        r->is_history |= has_earlier_blocks(content) && !r->fault.status;
        const char *role = history_role(r, turn);
        if (!strcmp(role, "assistant"))
            read_reply(r, content);
        else
            read_question(r, role, content);
    }
}

/* Returns the type of a tool that was left out, or NULL. */
static const char *read_tools(api_request *r)
{
    const char *hosted = NULL;
    size_t i;
    json_t *tool, *tools = read_field(r, r->body, "tools", JSON_ARRAY);
    bool can_defer = true; /* not if finding them is left to a search that the server would run */
    json_array_foreach (tools, i, tool) can_defer &= !strstr(type_of(tool), "tool_search");
    json_array_foreach (tools, i, tool) {
        if (is_hosted(tool))
            hosted = type_of(tool);
        else
            read_tool(r, tool, can_defer && read_flag(r, tool, "defer_loading"));
    }
    return hosted;
}

static void read_choice(api_request *r)
{
    const json_t *choice = read_field(r, r->body, "tool_choice", JSON_OBJECT);
    if (has_type(choice, "tool"))
        chat_choose_tool(r, need_field(r, choice, "name", JSON_STRING));
    else if (has_type(choice, "any") || has_type(choice, "none"))
        chat_set(r, r->chat, "tool_choice",
                 json_string(has_type(choice, "any") ? "required" : "none"));
    else if (choice && !has_type(choice, "auto"))
        fault_field(&r->fault, "tool_choice", "must have the type auto, any, tool or none");
    if (read_flag(r, choice, "disable_parallel_tool_use"))
        chat_set(r, r->chat, "parallel_tool_calls", json_false());
}

/* In this dialect a model thinks only when asked to. */
static void read_thinking(api_request *r, const json_t *output)
{
    const json_t *thinking = read_field(r, r->body, "thinking", JSON_OBJECT);
    const bool thinks = thinking && !has_type(thinking, "disabled");
    const double budget = r->think_budget.value;
    chat_set(r, r->chat, "thinking", json_pack("{s:s}", "type", thinks ? "enabled" : "disabled"));
    if (field_of(output, "effort"))
        read_effort(r, field_of(output, "effort"));
    else if (r->think_budget.given)
        chat_set(r, r->chat, "reasoning_effort",
                 json_string(budget <= LOW_BUDGET    ? "low"
                             : budget <= HIGH_BUDGET ? "high"
                                                     : "max"));
}

/* A last message from the assistant is the start of the reply. */
static void read_continuation(api_request *r)
{
    json_t *messages = field_of(r->chat, "messages");
    const json_t *last = chat_last_message(r, "assistant");
    json_t *text = field_of(last, "content");
    if (!json_is_string(text) || field_of(last, "tool_calls")) return;
    if (json_string_length(text))
        chat_set(r, r->chat, "continue_final_message", json_true());
    else
        json_array_remove(messages, json_array_size(messages) - 1);
}

void read_messages_request(api_request *r)
{
    read_settings(r, "max_tokens", "stop_sequences");
    refuse_field(r, "mcp_servers", "the server makes no requests of its own");
    chat_begin(r);
    const json_t *output = read_field(r, r->body, "output_config", JSON_OBJECT);
    const json_t *format = field_of(output, "format") ? field_of(output, "format")
                                                      : field_of(r->body, "output_format");
    read_answer_format(r, NULL, format ? need_field(r, format, "schema", JSON_OBJECT) : NULL);
    read_thinking(r, output);
    const char *hosted = read_tools(r);
    read_system(r);
    read_turns(r);
    read_choice(r);
    chat_end(r, hosted);
    read_continuation(r);
}

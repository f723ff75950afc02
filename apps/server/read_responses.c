/* Reads OpenAI's /v1/responses. A custom tool becomes a function of one string, `input`, and a
 * tool in a namespace other than the default, `functions`, becomes NAMESPACE__NAME. */
#include <string.h>

#include "answer_format.h"
#include "dialect.h"

#define STATELESS "the server stores nothing; send the whole conversation in input"

/* A new string, or NULL after a fault. */
static json_t *full_name(api_request *r, const json_t *space, const json_t *holder)
{
    json_t *name = need_field(r, holder, "name", JSON_STRING);
    if (!name || !json_string_length(space) || is_text(space, "functions"))
        return json_incref(name);
    return json_sprintf("%s__%s", json_string_value(space), json_string_value(name));
}

/* ---- Tools ---- */

static json_t *custom_schema(const json_t *tool)
{
    const char *grammar = json_string_value(field_of(field_of(tool, "format"), "definition"));
    json_t *description = grammar ? json_sprintf("Plain text in this grammar:\n%s", grammar)
                                  : json_string("Plain text.");
    return json_pack("{s:s, s:{s:{s:s, s:o}}, s:[s], s:b}", "type", "object", "properties", "input",
                     "type", "string", "description", description, "required", "input",
                     "additionalProperties", false);
}

/* `allowed` is NULL, or has a key for each name that is. */
static void read_tool(api_request *r, json_t *tool, json_t *space, const json_t *allowed)
{
    json_t *name = full_name(r, space, tool), *declaration = json_copy(tool);
    json_t *schema = has_type(tool, "custom")
                         ? custom_schema(tool)
                         : json_incref(read_field(r, tool, "parameters", JSON_OBJECT));
    chat_set(r, declaration, "namespace", space ? json_incref(space) : json_null());
    if (!allowed || field_of(allowed, json_string_value(name)))
        chat_add_tool(r, declaration, name, read_field(r, tool, "description", JSON_STRING),
                      schema);
    json_decref(schema);
    json_decref(declaration);
    json_decref(name);
}

/* Returns the type of a tool that was left out, or NULL. */
static const char *read_tool_list(api_request *r, const json_t *holder, json_t *space,
                                  const json_t *allowed)
{
    const char *hosted = NULL;
    size_t i;
    json_t *tool;
    json_array_foreach (read_field(r, holder, "tools", JSON_ARRAY), i, tool) {
        if (has_type(tool, "function") || has_type(tool, "custom"))
            read_tool(r, tool, space, allowed);
        else if (has_type(tool, "namespace"))
            read_tool_list(r, tool, need_field(r, tool, "name", JSON_STRING), allowed);
        else
            hosted = type_of(tool);
    }
    return hosted;
}

static json_t *chosen_name(api_request *r, const json_t *choice)
{
    return full_name(r, field_of(choice, "namespace"), choice);
}

static const char *read_tools(api_request *r)
{
    size_t i;
    json_t *item, *choice = field_of(r->body, "tool_choice");
    json_t *allowed = has_type(choice, "allowed_tools") ? json_object() : NULL;
    json_array_foreach (allowed ? field_of(choice, "tools") : NULL, i, item) {
        json_t *name = field_of(item, "name") ? chosen_name(r, item) : NULL;
        if (name) chat_set(r, allowed, json_string_value(name), name);
    }
    const char *hosted = read_tool_list(r, r->body, NULL, allowed);
    json_array_foreach (field_of(r->body, "input"), i, item)
        if (has_type(item, "additional_tools")) read_tool_list(r, item, NULL, allowed);

    if (allowed) choice = need_field(r, choice, "mode", JSON_STRING);
    json_decref(allowed);
    if (json_is_string(choice)) {
        chat_set(r, r->chat, "tool_choice", json_incref(choice));
    } else if (has_type(choice, "function") || has_type(choice, "custom")) {
        json_t *name = chosen_name(r, choice);
        chat_choose_tool(r, name);
        json_decref(name);
    } else if (choice) {
        fault_field(&r->fault, "tool_choice", "of type \"%.40s\" is not supported; name a function",
                    type_of(choice));
    }
    if (field_of(r->body, "parallel_tool_calls"))
        chat_set(r, r->chat, "parallel_tool_calls",
                 json_boolean(read_flag(r, r->body, "parallel_tool_calls")));
    return hosted;
}

/* ---- Input ---- */

static void read_content(api_request *r, json_t *message, const json_t *item, const char *key)
{
    const bool is_reply = is_text(field_of(message, "role"), "assistant");
    if (json_is_string(field_of(item, key))) {
        chat_add_text(r, message, field_of(item, key), !is_reply);
        return;
    }
    size_t i;
    json_t *part;
    json_array_foreach (read_field(r, item, key, JSON_ARRAY), i, part) {
        if (has_type(part, "input_text") || has_type(part, "output_text") || has_type(part, "text"))
            chat_add_text(r, message, need_field(r, part, "text", JSON_STRING), !is_reply);
        else if (has_type(part, "refusal"))
            chat_add_text(r, message, need_field(r, part, "refusal", JSON_STRING), !is_reply);
        else if (has_type(part, "input_image"))
            chat_add_image(r, message, need_field(r, part, "image_url", JSON_STRING));
        else
            fault_field(&r->fault, key,
                        "of type \"%.40s\" is not supported; use input_text or input_image",
                        type_of(part));
    }
}

/* One turn of the model comes back as several items. */
static json_t *open_reply(api_request *r)
{
    json_t *message = chat_last_message(r, "assistant");
    return message ? message : chat_add_message(r, "assistant");
}

static void read_message(api_request *r, const json_t *item)
{
    const json_t *role = need_field(r, item, "role", JSON_STRING);
    json_t *message;
    if (is_text(role, "assistant"))
        message = open_reply(r);
    else if (is_text(role, "system") || is_text(role, "developer"))
        message =
            (message = chat_last_message(r, "system")) ? message : chat_add_message(r, "system");
    else
        message = chat_add_message(r, json_string_value(role));
    read_content(r, message, item, "content");
}

static void add_reasoning(api_request *r, const json_t *text, size_t n_skipped)
{
    if (json_string_length(text) > n_skipped)
        chat_add_reasoning(r, open_reply(r), json_string_value(text) + n_skipped,
                           json_string_length(text) - n_skipped);
}

static void read_reasoning(api_request *r, const json_t *item)
{
    const json_t *parts = field_of(item, "content"), *sealed = field_of(item, "encrypted_content");
    if (!json_array_size(parts) && json_is_string(sealed) &&
        !strncmp(json_string_value(sealed), SEALED_THINKING, strlen(SEALED_THINKING))) {
        add_reasoning(r, sealed, strlen(SEALED_THINKING));
        return;
    }
    if (!json_array_size(parts)) parts = field_of(item, "summary");
    for (size_t i = 0; i < json_array_size(parts); i++)
        add_reasoning(r, field_of(json_array_get(parts, i), "text"), 0);
}

static void read_call(api_request *r, const json_t *item)
{
    json_t *name = chosen_name(r, item);
    json_t *arguments = has_type(item, "custom_tool_call")
                            ? json_pack("{s:O}", "input", need_field(r, item, "input", JSON_STRING))
                            : json_incref(field_of(item, "arguments"));
    chat_add_call(r, open_reply(r), read_field(r, item, "call_id", JSON_STRING), name, arguments);
    json_decref(arguments);
    json_decref(name);
}

static void read_result(api_request *r, const json_t *item)
{
    json_t *message = chat_add_message(r, "tool");
    chat_set(r, message, "tool_call_id", json_incref(need_field(r, item, "call_id", JSON_STRING)));
    read_content(r, message, item, "output");
}

static void read_item(api_request *r, const json_t *item)
{
    if (has_type(item, "message") || !field_of(item, "type"))
        read_message(r, item);
    else if (has_type(item, "reasoning"))
        read_reasoning(r, item);
    else if (has_type(item, "function_call") || has_type(item, "custom_tool_call"))
        read_call(r, item);
    else if (has_type(item, "function_call_output") || has_type(item, "custom_tool_call_output"))
        read_result(r, item);
    else if (has_type(item, "item_reference"))
        fault_field(&r->fault, "input", "of type \"item_reference\" is not supported: " STATELESS);
    /* Another provider's search leaves nothing in the history but the fact that it ran. */
    else if (!has_type(item, "additional_tools") && !has_type(item, "web_search_call"))
        fault_field(&r->fault, "input", "of type \"%.40s\" is not supported", type_of(item));
}

static void read_input(api_request *r)
{
    json_t *instructions = read_field(r, r->body, "instructions", JSON_STRING),
           *input = field_of(r->body, "input");
    if (json_string_length(instructions))
        chat_add_text(r, chat_add_message(r, "system"), instructions, true);
    if (json_is_string(input))
        chat_add_text(r, chat_add_message(r, "user"), input, true);
    else if (!json_array_size(input) && (!instructions || !json_is_array(input)))
        fault_field(&r->fault, "input", "must be a string or an array of items");
    for (size_t i = 0; i < json_array_size(input); i++) read_item(r, json_array_get(input, i));
}

void read_responses_request(api_request *r)
{
    read_settings(r, "max_output_tokens", "stop");
    read_top_logprobs(r, "top_logprobs");
    r->has_logprobs = r->n_top_logprobs;
    size_t i;
    json_t *wanted;
    json_array_foreach (field_of(r->body, "include"), i, wanted) {
        r->has_logprobs |= is_text(wanted, "message.output_text.logprobs");
        r->seals_thinking |= is_text(wanted, "reasoning.encrypted_content");
    }
    refuse_field(r, "previous_response_id", STATELESS);
    refuse_field(r, "conversation", STATELESS);
    if (json_is_object(field_of(r->body, "prompt"))) refuse_field(r, "prompt", STATELESS);
    refuse_field(r, "background", "the server stores nothing; stream the response");
    chat_begin(r);
    read_effort(r, field_of(read_field(r, r->body, "reasoning", JSON_OBJECT), "effort"));
    const json_t *text = read_field(r, r->body, "text", JSON_OBJECT);
    read_answer_format(r, read_field(r, text, "format", JSON_OBJECT), NULL);
    read_input(r);
    chat_end(r, read_tools(r));
}

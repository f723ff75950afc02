/* Reads OpenAI's /v1/responses. */
#include <string.h>

#include "answer_format.h"
#include "dialect.h"
#include "history.h"
#include "request_files.h"
#include "responses_tools.h"

#define STATELESS "the server stores nothing; send the whole conversation in input"
#define OPENAI_CIPHERTEXT "gAAAA" /* how a Fernet token starts */

/* Codex labels a message between agents as encrypted, though only OpenAI's servers would have
 * encrypted it. */
static json_t *plain_payload(const json_t *part)
{
    json_t *text = field_of(part, "encrypted_content");
    const bool is_plain =
        json_is_string(text) &&
        strncmp(json_string_value(text), OPENAI_CIPHERTEXT, strlen(OPENAI_CIPHERTEXT));
    return is_plain ? text : NULL;
}

static void read_content(api_request *r, json_t *message, json_t *content)
{
    const bool is_reply = is_text(field_of(message, "role"), "assistant");
    history_add_value(r, message, content, !is_reply);
    size_t i;
    json_t *part;
    json_array_foreach (content, i, part) {
        if (has_type(part, "input_text") || has_type(part, "output_text") || has_type(part, "text"))
            chat_add_text(r, message, need_field(r, part, "text", JSON_STRING), !is_reply);
        else if (has_type(part, "refusal"))
            chat_add_text(r, message, need_field(r, part, "refusal", JSON_STRING), !is_reply);
        else if (has_type(part, "input_image"))
            chat_add_image(r, message, need_field(r, part, "image_url", JSON_STRING));
        else if (has_type(part, "input_file"))
            request_add_file(r, message, part);
        else if (plain_payload(part))
            chat_add_text(r, message, plain_payload(part), true);
        else
            history_add_other(r, message, part);
        history_excuse(r, message);
    }
}

/* One turn of the model comes back as several items. */
static json_t *open_reply(api_request *r) { return chat_open_message(r, "assistant"); }

static void read_message(api_request *r, const json_t *item)
{
    const char *role = history_role(r, item);
    const bool joins = !strcmp(role, "assistant") || !strcmp(role, "system");
    read_content(r, joins ? chat_open_message(r, role) : chat_add_message(r, role),
                 field_of(item, "content"));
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
    json_t *name =
        has_type(item, "tool_search_call") ? json_string(SEARCH_TOOL) : responses_tool_name(item);
    json_t *arguments = has_type(item, "custom_tool_call")
                            ? json_pack("{s:O*}", "input", field_of(item, "input"))
                            : json_incref(field_of(item, "arguments"));
    chat_add_call(r, open_reply(r), field_of(item, "call_id"), name, arguments);
    json_decref(arguments);
    json_decref(name);
}

/* Codex also reports events as results: of a named tool, but of no call. */
static void read_result(api_request *r, const json_t *item)
{
    json_t *id = field_of(item, "call_id"), *name = id ? NULL : responses_tool_name(item);
    read_content(r, chat_add_result(r, id, name), field_of(item, "output"));
    json_decref(name);
}

static void read_search_result(api_request *r, responses_tools *tools, const json_t *item)
{
    json_t *message = chat_add_result(r, field_of(item, "call_id"), NULL);
    responses_tools_add(tools, item, message);
    history_excuse(r, message);
    if (json_array_size(field_of(message, "content"))) return;
    json_t *text = json_string("No tools were found.");
    chat_add_text(r, message, text, false);
    json_decref(text);
}

/* Those that come before the first question belong to the prompt's start. */
static void read_added_tools(api_request *r, responses_tools *tools, const json_t *item)
{
    const size_t n_messages = json_array_size(field_of(r->chat, "messages"));
    const bool is_at_start = n_messages == (chat_last_message(r, "system") ? 1 : 0);
    responses_tools_add(tools, item, is_at_start ? NULL : chat_open_message(r, "system"));
}

/* The note stays within a turn of the model, so as not to part its calls from their results. */
static void read_unknown(api_request *r, const json_t *item)
{
    json_t *reply = chat_last_message(r, "assistant");
    json_t *message = field_of(reply, "tool_calls") ? reply : chat_open_message(r, "user");
    fault_field(&r->fault, "input", "of type \"%.40s\" is not supported%s", type_of(item),
                has_type(item, "item_reference") ? ": " STATELESS : "");
    history_excuse(r, message);
    read_content(r, message, field_of(item, field_of(item, "output") ? "output" : "content"));
}

static void read_item(api_request *r, responses_tools *tools, const json_t *item)
{
    if (has_type(item, "message") || !field_of(item, "type"))
        read_message(r, item);
    else if (has_type(item, "agent_message"))
        read_content(r, chat_add_message(r, "user"), field_of(item, "content"));
    else if (has_type(item, "reasoning"))
        read_reasoning(r, item);
    else if (has_type(item, "function_call") || has_type(item, "custom_tool_call") ||
             has_type(item, "tool_search_call"))
        read_call(r, item);
    else if (has_type(item, "function_call_output") || has_type(item, "custom_tool_call_output"))
        read_result(r, item);
    else if (has_type(item, "tool_search_output"))
        read_search_result(r, tools, item);
    else if (has_type(item, "additional_tools"))
        read_added_tools(r, tools, item);
    else if (!has_type(item, "web_search_call")) /* which holds only the fact that it ran */
        read_unknown(r, item);
    if (r->fault.status) history_excuse(r, chat_open_message(r, "user"));
}

static void read_input(api_request *r, responses_tools *tools)
{
    json_t *instructions = read_field(r, r->body, "instructions", JSON_STRING),
           *input = field_of(r->body, "input");
    if (json_string_length(instructions))
        chat_add_text(r, chat_add_message(r, "system"), instructions, true);
    if (json_is_string(input))
        chat_add_text(r, chat_add_message(r, "user"), input, true);
    else if (!json_array_size(input) && (!instructions || !json_is_array(input)))
        fault_field(&r->fault, "input", "must be a string or an array of items");
    for (size_t i = 0; i < json_array_size(input) && !r->fault.status; i++) {
        history_enter(r, input, i);
        read_item(r, tools, json_array_get(input, i));
    }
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
    responses_tools tools = responses_tools_begin(r);
    read_input(r, &tools);
    responses_tools_end(&tools);
    chat_end(r, tools.hosted);
}

/* Reads OpenAI's /v1/chat/completions and /v1/completions. */
#include "answer_format.h"
#include "dialect.h"
#include "history.h"
#include "request_files.h"

static bool is_readable(const json_t *part)
{
    const json_t *image = field_of(part, "image_url");
    if (has_type(part, "image_url"))
        return json_is_string(image) || json_is_string(field_of(image, "url"));
    if (has_type(part, "tool_reference")) return json_is_string(field_of(part, "tool_name"));
    return (has_type(part, "text") || has_type(part, "refusal")) &&
           json_is_string(field_of(part, type_of(part)));
}

/* Messages go to the library as they are, but for parts whose note should give the cause. */
static void read_message(api_request *r, json_t *message)
{
    json_t *part, *content = field_of(message, "content");
    if (!json_is_array(content)) return;
    json_incref(content);
    json_t *parts = chat_set(r, message, "content", json_array());
    size_t i;
    json_array_foreach (content, i, part) {
        if (is_readable(part))
            chat_add(r, parts, json_incref(part));
        else if (has_type(part, "file"))
            request_add_file(r, message, field_of(part, "file"));
        else
            history_add_other(r, message, part);
    }
    json_decref(content);
}

static void read_messages(api_request *r)
{
    size_t i;
    json_t *message, *messages = need_field(r, r->body, "messages", JSON_ARRAY);
    if (!json_array_size(messages))
        fault_field(&r->fault, "messages", "must hold at least one message");
    json_array_foreach (messages, i, message) {
        history_enter(r, messages, i);
        read_message(r, message);
    }
}

/* Beside reasoning_effort and Moonshot's `thinking`, the switches of other servers. */
static void read_thinking(api_request *r)
{
    enum { N_SWITCHES = 5 };
    const json_t *body = r->body, *reasoning = field_of(body, "reasoning");
    json_t *effort = field_of(body, "reasoning_effort");
    read_effort(r, effort ? effort : field_of(reasoning, "effort"));
    const json_t *const switches[N_SWITCHES] = {
        field_of(body, "thinking"),
        field_of(body, "enable_thinking"),
        field_of(reasoning, "enabled"),
        field_of(field_of(body, "chat_template_kwargs"), "enable_thinking"),
        field_of(field_of(body, "chat_template_kwargs"), "thinking"),
    };
    for (size_t i = 0; i < N_SWITCHES; i++) {
        if (!json_is_boolean(switches[i])) continue;
        chat_set(r, r->chat, "thinking",
                 json_pack("{s:s}", "type", json_is_true(switches[i]) ? "enabled" : "disabled"));
        return;
    }
}

static json_t *function_name(const json_t *tool)
{
    return field_of(field_of(tool, "function"), "name");
}

static void read_tools(api_request *r)
{
    size_t i;
    json_t *tool, *choice = field_of(r->body, "tool_choice");
    json_array_foreach (read_field(r, r->body, "tools", JSON_ARRAY), i, tool) {
        if (field_of(tool, "type") && !has_type(tool, "function"))
            fault_field(&r->fault, "tools", "of type \"%.40s\" are not supported; use function",
                        type_of(tool));
        if (!json_string_length(function_name(tool)))
            fault_field(&r->fault, "tools", "must each have a function.name");
        chat_set(r, r->tools, json_string_value(function_name(tool)), json_incref(tool));
    }
    if (json_is_string(function_name(choice))) chat_choose_tool(r, function_name(choice));
    if (!has_type(choice, "allowed_tools")) return;

    const json_t *allowed = need_field(r, choice, "allowed_tools", JSON_OBJECT);
    json_t *kept = chat_set(r, r->chat, "tools", json_array());
    json_array_foreach (need_field(r, allowed, "tools", JSON_ARRAY), i, tool) {
        json_t *declared = field_of(r->tools, json_string_value(function_name(tool)));
        if (!declared) continue;
        chat_add(r, kept, json_incref(declared));
        json_object_del(r->tools, json_string_value(function_name(tool)));
    }
    chat_set(r, r->chat, "tool_choice", json_incref(need_field(r, allowed, "mode", JSON_STRING)));
}

void read_chat_request(api_request *r)
{
    const bool is_current = field_of(r->body, "max_completion_tokens");
    read_settings(r, is_current ? "max_completion_tokens" : "max_tokens", "stop");
    read_top_logprobs(r, "top_logprobs");
    r->has_logprobs = read_flag(r, r->body, "logprobs");
    read_flag(r, r->body, "parallel_tool_calls");
    refuse_field(r, "functions", "use tools");
    refuse_field(r, "audio", "replies are text");
    read_messages(r);
    if (!(r->chat = json_copy(r->body)) || !(r->tools = json_object())) fault_memory(&r->fault);
    read_answer_format(r, NULL, NULL);
    read_thinking(r);
    read_tools(r);
}

void read_completion_request(api_request *r)
{
    read_answer_format(r, NULL, NULL);
    read_settings(r, "max_tokens", "stop");
    read_top_logprobs(r, "logprobs");
    r->has_logprobs = field_of(r->body, "logprobs");
    refuse_field(r, "echo", "a reply holds only new text");
    refuse_field(r, "suffix", "the model only continues the prompt");
    r->raw = field_of(r->body, "prompt");
    if (json_array_size(r->raw) == 1 && !json_is_integer(json_array_get(r->raw, 0)))
        r->raw = json_array_get(r->raw, 0);
    bool is_ids = json_is_array(r->raw);
    for (size_t i = 0; i < json_array_size(r->raw); i++)
        is_ids &= json_is_integer(json_array_get(r->raw, i));
    if (!is_ids && !json_is_string(r->raw))
        fault_field(&r->fault, "prompt",
                    "must be one string or one array of token ids; send a request for each prompt");
}

/* Reads the fields of an OpenAI chat-completions body that shape the prompt. */
#include <stdlib.h>

#include "base/numbers.h"
#include "chat/request.h"

static weir_status must_be(const char *field, const char *expected, weir_error *err)
{
    return weir_fail(err, WEIR_E_ARGUMENT, "%s must be %s", field, expected);
}

static weir_status read_text(const weir_json *object, const char *key, weir_span *text,
                             weir_error *err)
{
    const weir_json *value = weir_json_get(object, key);
    *text = weir_span_of_json(value);
    return value && !weir_json_string(value) ? must_be(key, "a string", err) : WEIR_OK;
}

/* An empty array counts as none. */
static weir_status read_list(const weir_json *object, const char *key, const weir_json **list,
                             weir_error *err)
{
    const weir_json *value = weir_json_get(object, key);
    if (value && value->type != WEIR_JSON_ARRAY) return must_be(key, "an array", err);
    *list = value && value->length ? value : NULL;
    return WEIR_OK;
}

static weir_status read_part(const weir_json *json, weir_part *part, weir_error *err)
{
    const weir_span type = weir_span_of_json(weir_json_get(json, "type"));
    const char *key = weir_span_is(type, "refusal") ? "refusal" : "text";
    part->is_image = weir_span_is(type, "image_url");
    if (part->is_image) {
        const weir_json *image = weir_json_get(json, "image_url");
        part->text =
            weir_span_of_json(weir_json_string(image) ? image : weir_json_get(image, "url"));
        return part->text.length ? WEIR_OK : must_be("image_url.url", "a URL", err);
    }
    if (!weir_span_is(type, key))
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "content of type \"%.*s\" is not supported; use text or image_url",
                         WEIR_SPAN_QUOTED(type));
    const weir_json *text = weir_json_get(json, key);
    part->text = weir_span_of_json(text);
    return weir_json_string(text) ? WEIR_OK : must_be("a part's text", "a string", err);
}

static weir_status read_content(const weir_json *content, weir_turn *turn, weir_error *err)
{
    const bool plain = weir_json_is(content, WEIR_JSON_STRING);
    if (content && !plain && content->type != WEIR_JSON_ARRAY)
        return must_be("content", "a string, an array of parts or null", err);
    if (!content || !content->length) return WEIR_OK;
    const size_t n = plain ? 1 : content->length;
    if (!(turn->parts = calloc(n, sizeof *turn->parts))) return weir_fail_memory(err);
    turn->n_parts = n;
    turn->has_part_list = !plain;
    weir_status st = WEIR_OK;
    if (plain) turn->parts[0].text = weir_span_of_json(content);
    for (size_t i = 0; !plain && !st && i < n; i++)
        st = read_part(&content->items[i], &turn->parts[i], err);
    return st;
}

static weir_status read_call(const weir_json *json, weir_call *call, weir_error *err)
{
    const weir_json *function = weir_json_get(json, "function");
    call->name = weir_span_of_json(weir_json_get(function, "name"));
    call->arguments = weir_json_get(function, "arguments");
    if (!call->name.length) return must_be("each call's function.name", "a name", err);
    if (call->arguments && !weir_json_string(call->arguments) &&
        call->arguments->type != WEIR_JSON_OBJECT)
        return must_be("function.arguments", "an object or a string that holds one", err);
    return read_text(json, "id", &call->id, err);
}

static weir_status read_calls(const weir_json *message, weir_turn *turn, weir_error *err)
{
    const weir_json *calls;
    weir_status st = read_list(message, "tool_calls", &calls, err);
    if (st || !calls) return st;
    if (calls->length > WEIR_MAX_CALLS)
        return weir_fail(err, WEIR_E_LIMIT, "more than %d tool calls", WEIR_MAX_CALLS);
    if (!(turn->calls = calloc(calls->length, sizeof *turn->calls))) return weir_fail_memory(err);
    turn->n_calls = calls->length;
    for (size_t i = 0; !st && i < turn->n_calls; i++)
        st = read_call(&calls->items[i], &turn->calls[i], err);
    return st;
}

static weir_status read_turn(const weir_json *message, weir_turn *turn, weir_error *err)
{
    if (message->type != WEIR_JSON_OBJECT) return must_be("a message", "an object", err);
    const weir_span role = weir_span_of_json(weir_json_get(message, "role"));
    weir_status st = weir_role_parse(role, &turn->role, err);
    if (!st) st = read_text(message, "name", &turn->name, err);
    if (!st) st = read_text(message, "tool_call_id", &turn->call_id, err);
    if (!st) st = read_text(message, "tool", &turn->tool, err);
    if (!st) st = read_text(message, "reasoning_content", &turn->reasoning, err);
    if (!st && !turn->reasoning.length) st = read_text(message, "reasoning", &turn->reasoning, err);
    if (!st) st = read_content(weir_json_get(message, "content"), turn, err);
    if (!st && turn->role == WEIR_ROLE_SYSTEM) st = read_list(message, "tools", &turn->tools, err);
    if (!st && turn->role == WEIR_ROLE_ASSISTANT) st = read_calls(message, turn, err);
    return st;
}

static weir_status read_turns(const weir_json *body, weir_request *request, weir_error *err)
{
    const weir_json *messages;
    weir_status st = read_list(body, "messages", &messages, err);
    if (!st) st = weir_request_reserve(request, messages ? messages->length : 0, err);
    for (size_t i = 0; !st && messages && i < messages->length; i++)
        if ((st = read_turn(&messages->items[i], &request->turns[i], err)))
            weir_error_prefix(err, "messages[%zu]", i);
    return st;
}

/* Levels that only other vendors have become the nearest of ours. */
static weir_status parse_effort(const weir_json *name, uint32_t *effort, weir_error *err)
{
    static const struct {
        const char *name;
        weir_effort effort;
    } levels[] = {
        {"none", WEIR_EFFORT_OFF},    {"minimal", WEIR_EFFORT_LOW}, {"low", WEIR_EFFORT_LOW},
        {"medium", WEIR_EFFORT_HIGH}, {"high", WEIR_EFFORT_HIGH},   {"xhigh", WEIR_EFFORT_MAX},
        {"max", WEIR_EFFORT_MAX},
    };
    for (size_t i = 0; i < WEIR_COUNT(levels); i++)
        if (weir_json_equals(name, levels[i].name)) {
            *effort = levels[i].effort;
            return WEIR_OK;
        }
    return must_be("reasoning_effort or thinking.effort", "none, low, high or max", err);
}

static weir_setting read_switch(const weir_json *object, const char *key)
{
    const weir_json *value = weir_json_get(object, key);
    if (weir_json_is(value, WEIR_JSON_TRUE)) return WEIR_YES;
    return weir_json_is(value, WEIR_JSON_FALSE) ? WEIR_NO : WEIR_UNSET;
}

/* A variable of publishers' templates, as clients of other servers send it. */
static weir_setting read_template_switch(const weir_json *body, const char *key)
{
    const weir_setting inner = read_switch(weir_json_get(body, "chat_template_kwargs"), key);
    return inner != WEIR_UNSET ? inner : read_switch(body, key);
}

static weir_status read_effort(const weir_json *body, weir_request *request, weir_error *err)
{
    uint32_t *effort = &request->options.effort;
    weir_setting enabled = read_template_switch(body, "enable_thinking");
    if (enabled == WEIR_UNSET) enabled = read_template_switch(body, "thinking");
    const weir_json *thinking = weir_json_get(body, "thinking");
    const weir_json *general = weir_json_get(body, "reasoning_effort");
    const weir_json *own = weir_json_get(thinking, "effort");
    if (thinking && thinking->type != WEIR_JSON_OBJECT &&
        read_switch(body, "thinking") == WEIR_UNSET)
        return must_be("thinking", "an object such as {\"type\": \"disabled\"}", err);
    if (weir_json_equals(weir_json_get(thinking, "type"), "disabled") ||
        weir_json_equals(general, "none") || enabled == WEIR_NO) {
        *effort = WEIR_EFFORT_OFF;
        return WEIR_OK;
    }
    if (own || general) return parse_effort(own ? own : general, effort, err);
    request->asks_to_think = thinking || enabled == WEIR_YES;
    if (request->asks_to_think && *effort == WEIR_EFFORT_OFF) *effort = WEIR_EFFORT_DEFAULT;
    return WEIR_OK;
}

/* vLLM, Moonshot and DeepSeek each have a name for this. */
static weir_status read_continuation(const weir_json *body, weir_request *request, weir_error *err)
{
    const weir_json *message = &weir_json_get(body, "messages")->items[request->n_turns - 1];
    const weir_turn *last = &request->turns[request->n_turns - 1];
    request->continues = read_switch(body, "continue_final_message") == WEIR_YES ||
                         read_switch(message, "partial") == WEIR_YES ||
                         read_switch(message, "prefix") == WEIR_YES;
    if (!request->continues ||
        (last->role == WEIR_ROLE_ASSISTANT && !last->n_calls && request->n_turns > 1))
        return WEIR_OK;
    return must_be("a message to be continued",
                   "the assistant's, without tool calls, and not the first", err);
}

static weir_status read_tool_choice(const weir_json *choice, weir_request *request, weir_error *err)
{
    const bool named = weir_json_get(weir_json_get(choice, "function"), "name") != NULL;
    if (named || weir_json_equals(choice, "required"))
        request->tool_choice = WEIR_TOOLS_REQUIRED;
    else if (weir_json_equals(choice, "none"))
        request->tool_choice = WEIR_TOOLS_NONE;
    else if (choice && !weir_json_equals(choice, "auto"))
        return must_be("tool_choice", "auto, none, required or a named function", err);
    return WEIR_OK;
}

static weir_status read_answer_format(const weir_json *format, weir_request *request,
                                      weir_error *err)
{
    const weir_json *type = weir_json_get(format, "type");
    if (!format || weir_json_equals(type, "text")) return WEIR_OK;
    if (weir_json_equals(type, "json_object")) {
        request->answer_format = WEIR_ANSWER_JSON;
        return WEIR_OK;
    }
    if (!weir_json_equals(type, "json_schema"))
        return must_be("response_format.type", "text, json_object or json_schema", err);
    request->answer_format = WEIR_ANSWER_SCHEMA;
    request->schema = weir_json_get(weir_json_get(format, "json_schema"), "schema");
    return request->schema ? WEIR_OK : must_be("response_format.json_schema.schema", "given", err);
}

weir_status weir_request_read_json(weir_request *request, weir_span json, weir_error *err)
{
    weir_status st = weir_json_parse_file(json.text, json.length, &request->document, err);
    if (st) {
        if (st == WEIR_E_CORRUPT) st = WEIR_E_ARGUMENT;
        if (err) err->status = st;
        weir_error_prefix(err, "the request");
        return st;
    }
    const weir_json *body = weir_json_root(request->document);
    if (body->type != WEIR_JSON_OBJECT) return must_be("the request", "a JSON object", err);
    st = read_turns(body, request, err);
    if (!st) st = read_list(body, "tools", &request->tools, err);
    if (!st) st = read_effort(body, request, err);
    if (!st) st = read_continuation(body, request, err);
    request->keeps_thoughts = read_template_switch(body, "preserve_thinking");
    if (!st) st = read_tool_choice(weir_json_get(body, "tool_choice"), request, err);
    if (!st) st = read_answer_format(weir_json_get(body, "response_format"), request, err);
    return st;
}

/* Reads the fields of an OpenAI chat-completions body that shape the prompt.
 *
 * A client sends its history again with every request, so to refuse any of it would end the
 * conversation for good. Only a new message is refused; of the others, what can be read is. */
#include "base/numbers.h"
#include "base/utf8.h"
#include "chat/json_style.h"
#include "chat/request.h"

static weir_status must_be(const char *field, const char *expected, weir_error *err)
{
    return weir_fail(err, WEIR_E_ARGUMENT, "%s must be %s", field, expected);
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

/* ---- Messages ---- */

static weir_span text_in(const weir_json *object, const char *key)
{
    return weir_span_of_json(weir_json_get(object, key));
}

static weir_status check_part(const weir_json *json, const weir_part *part, weir_error *err)
{
    const weir_span type = text_in(json, "type");
    const char *key = weir_span_is(type, "refusal") ? "refusal" : "text";
    if (weir_span_is(type, "image_url"))
        return part->is_image ? WEIR_OK : must_be("image_url.url", "a URL", err);
    if (weir_span_is(type, "tool_reference"))
        return part->is_reference ? WEIR_OK : must_be("tool_name", "a name", err);
    if (!weir_span_is(type, key))
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "content of type \"%.*s\" is not supported; use text or image_url",
                         WEIR_SPAN_QUOTED(type));
    return weir_json_string(weir_json_get(json, key)) ? WEIR_OK
                                                      : must_be("a part's text", "a string", err);
}

static weir_status check_new_message(const weir_json *message, const weir_turn *turn,
                                     weir_error *err)
{
    const weir_json *content = weir_json_get(message, "content"), *tools;
    const weir_json *name = weir_json_get(message, "name");
    if (message->type != WEIR_JSON_OBJECT) return must_be("a message", "an object", err);
    weir_status st = weir_role_parse(text_in(message, "role"), &(weir_role){0}, err);
    if (!st && name && !weir_json_string(name)) st = must_be("name", "a string", err);
    if (!st && content && !weir_json_string(content) && content->type != WEIR_JSON_ARRAY)
        st = must_be("content", "a string, an array of parts or null", err);
    for (size_t i = 0; !st && content && turn->has_part_list && i < turn->n_parts; i++)
        st = check_part(&content->items[i], &turn->parts[i], err);
    if (!st && turn->role == WEIR_ROLE_SYSTEM) st = read_list(message, "tools", &tools, err);
    return st;
}

static weir_part part_of(const weir_json *json)
{
    const weir_span type = text_in(json, "type"), tool = text_in(json, "tool_name");
    const weir_json *image = weir_json_get(json, "image_url");
    const weir_span url =
        weir_json_string(image) ? weir_span_of_json(image) : text_in(image, "url");
    const weir_json *text = weir_json_get(json, weir_span_is(type, "refusal") ? "refusal" : "text");
    if (weir_span_is(type, "image_url") && url.length) return (weir_part){url, .is_image = true};
    if (weir_span_is(type, "tool_reference") && tool.length)
        return (weir_part){tool, .is_reference = true};
    if (weir_json_string(json)) text = json;
    return (weir_part){.text = weir_json_string(text) ? weir_span_of_json(text)
                                                      : weir_span_of(WEIR_NOTE_UNREADABLE)};
}

const weir_json *weir_request_as_string(weir_request *request, const weir_json *value)
{
    if (value->type == WEIR_JSON_STRING) return value;
    weir_buffer json = {.quota = &request->quota};
    weir_json_write(&json, value, WEIR_STYLE_SPACED);
    const char *text = weir_request_keep(request, &json);
    weir_json *string = text ? weir_request_allocate(request, 1, sizeof *string) : NULL;
    if (string)
        *string =
            (weir_json){.type = WEIR_JSON_STRING, .text = text, .length = (uint32_t)json.length};
    return string;
}

/* False if memory runs out, as in those below. */
static bool read_content(weir_request *request, const weir_json *content, weir_turn *turn)
{
    const bool is_list = weir_json_is(content, WEIR_JSON_ARRAY);
    if (content && !is_list && !(content = weir_request_as_string(request, content))) return false;
    if (!content || !content->length) return true;
    const size_t n = is_list ? content->length : 1;
    if (!(turn->parts = weir_request_allocate(request, n, sizeof *turn->parts))) return false;
    turn->n_parts = n;
    turn->has_part_list = is_list;
    for (size_t i = 0; i < n; i++) turn->parts[i] = part_of(is_list ? &content->items[i] : content);
    return true;
}

static bool read_calls(weir_request *request, const weir_json *calls, weir_turn *turn)
{
    if (!calls) return true;
    if (!(turn->calls = weir_request_allocate(request, calls->length, sizeof *turn->calls)))
        return false;
    turn->n_calls = calls->length;
    for (size_t i = 0; i < turn->n_calls; i++) {
        const weir_json *json = &calls->items[i];
        const weir_json *arguments = weir_json_get(weir_tool_function(json), "arguments");
        if (arguments && arguments->type != WEIR_JSON_OBJECT &&
            !(arguments = weir_request_as_string(request, arguments)))
            return false;
        const weir_span name = weir_tool_name(json);
        turn->calls[i] = (weir_call){
            text_in(json, "id"), name.length ? name : weir_span_of(WEIR_UNKNOWN_TOOL), arguments};
    }
    return true;
}

static bool read_turn(weir_request *request, const weir_json *message, weir_turn *turn)
{
    const weir_span role = text_in(message, "role");
    const weir_json *calls = NULL;
    if (weir_role_parse(role, &turn->role, NULL))
        turn->role = weir_span_is(role, "function") ? WEIR_ROLE_TOOL : WEIR_ROLE_USER;
    turn->name = text_in(message, "name");
    turn->call_id = text_in(message, "tool_call_id");
    turn->tool = text_in(message, "tool");
    turn->reasoning = text_in(message, "reasoning_content");
    if (!turn->reasoning.length) turn->reasoning = text_in(message, "reasoning");
    if (turn->role == WEIR_ROLE_SYSTEM) read_list(message, "tools", &turn->tools, NULL);
    if (turn->role == WEIR_ROLE_ASSISTANT) read_list(message, "tool_calls", &calls, NULL);
    return read_content(request, weir_json_get(message, "content"), turn) &&
           read_calls(request, calls, turn);
}

static weir_status read_turns(const weir_json *body, weir_request *request, weir_error *err)
{
    const weir_json *messages = NULL;
    weir_status st = read_list(body, "messages", &messages, err);
    if (!st) st = weir_request_reserve(request, messages ? messages->length : 0, err);
    if (st || !messages) return st;
    const size_t last = messages->length - 1;
    for (size_t i = 0; i <= last; i++)
        if (!read_turn(request, &messages->items[i], &request->turns[i]))
            return weir_fail_memory(err);
    /* Agents pass on what a tool found, such as an image, in a user's message after its result. */
    weir_turn *turn = &request->turns[last];
    turn->is_new = turn->role <= WEIR_ROLE_USER && !(last && turn[-1].role == WEIR_ROLE_TOOL);
    if (turn->is_new && (st = check_new_message(&messages->items[last], turn, err)))
        weir_error_prefix(err, "messages[%zu]", last);
    return st;
}

/* ---- Settings ---- */

/* Levels that only other vendors have become the nearest of ours. */
static weir_status parse_effort(const weir_json *name, uint32_t *effort, weir_error *err)
{
    static const struct {
        const char *name;
        weir_effort effort;
    } levels[] = {
        {"none", WEIR_EFFORT_OFF},      {"minimal", WEIR_EFFORT_LOW}, {"low", WEIR_EFFORT_LOW},
        {"medium", WEIR_EFFORT_MEDIUM}, {"high", WEIR_EFFORT_HIGH},   {"xhigh", WEIR_EFFORT_MAX},
        {"max", WEIR_EFFORT_MAX},
    };
    for (size_t i = 0; i < WEIR_COUNT(levels); i++)
        if (weir_json_equals(name, levels[i].name)) {
            *effort = levels[i].effort;
            return WEIR_OK;
        }
    return must_be("reasoning_effort or thinking.effort", "none, low, medium, high or max", err);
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
    request->chosen_tool = text_in(weir_json_get(choice, "function"), "name");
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

static weir_status parse(weir_request *request, weir_span json, weir_error *err)
{
    weir_buffer recoded = {.quota = &request->quota};
    weir_utf8_from_file(&json.text, &json.length, &recoded);
    const bool fits =
        !recoded.failed &&
        weir_quota_take(&request->quota, weir_json_peak_bytes(json.text, json.length));
    const weir_status st = fits ? weir_json_parse(json.text, json.length, &request->document, err)
                                : weir_fail_memory(err);
    weir_buffer_free(&recoded);
    return st;
}

weir_status weir_request_read_json(weir_request *request, weir_span json, weir_error *err)
{
    weir_request_limit(request, json.length);
    weir_status st = parse(request, json, err);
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
    if (!st) st = read_list(body, "documents", &request->documents, err);
    request->variables = weir_json_get(body, "chat_template_kwargs");
    if (!weir_json_is(request->variables, WEIR_JSON_OBJECT)) request->variables = NULL;
    request->keeps_thoughts = read_template_switch(body, "preserve_thinking");
    if (!st) st = read_tool_choice(weir_json_get(body, "tool_choice"), request, err);
    if (!st) st = read_answer_format(weir_json_get(body, "response_format"), request, err);
    return st;
}

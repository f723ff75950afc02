/* A request as a template's variables, in the shapes that transformers gives them. */
#include "base/numbers.h"
#include "chat/tokenizer.h"

const char *const weir_token_names[] = {"bos_token", "eos_token", "pad_token", "unk_token"};

static void set(jinja *j, jinja_value *dict, const char *key, jinja_value value)
{
    weir_jinja_set(j, dict, jinja_word(key), value);
}

/* ---- Messages ---- */

static weir_text_origin origin_of(const weir_turn *turn)
{
    if (turn->role == WEIR_ROLE_SYSTEM) return WEIR_FROM_PREAMBLE;
    return turn->role == WEIR_ROLE_ASSISTANT ? WEIR_FROM_ANSWER : WEIR_FROM_QUESTION;
}

/* The text of parts `first` to `end`, joined. */
static jinja_value text_of(jinja *j, const weir_turn *turn, size_t first, size_t end)
{
    const size_t start = j->text.length;
    for (size_t i = first; i < end; i++) {
        const weir_part *part = &turn->parts[i];
        const size_t attached = (uintptr_t)turn->attachment_end - (uintptr_t)part->text.text;
        const size_t n = attached <= part->text.length ? attached : 0;
        const uint8_t origin = part->is_markup ? WEIR_FROM_TEMPLATE : origin_of(turn);
        if (!n && end == first + 1) return jinja_string(part->text, origin);
        weir_jinja_put(j, (weir_span){part->text.text, n}, WEIR_FROM_ATTACHMENT);
        weir_jinja_put(j, weir_span_skip(part->text, n), origin);
    }
    return weir_jinja_take(j, start);
}

static jinja_value content_of(jinja *j, const weir_turn *turn, unsigned habits)
{
    if (turn->n_calls && habits & WEIR_NEEDS_NULL_BESIDE_CALLS) return JINJA_NONE_VALUE;
    const bool is_list = turn->has_part_list && habits & WEIR_TAKES_PART_LISTS << turn->role;
    if (!is_list && !(habits & WEIR_NEEDS_PART_LISTS)) return text_of(j, turn, 0, turn->n_parts);
    jinja_value parts = weir_jinja_list(j, turn->n_parts);
    for (size_t i = 0; i < turn->n_parts; i++) {
        jinja_value part = weir_jinja_dict(j, 2);
        set(j, &part, "type", jinja_word("text"));
        set(j, &part, "text", text_of(j, turn, i, i + 1));
        jinja_push(&parts, part);
    }
    return parts;
}

static jinja_value calls_of(jinja *j, const weir_turn *turn)
{
    jinja_value calls = weir_jinja_list(j, turn->n_calls);
    for (const weir_call *c = turn->calls; c < turn->calls + turn->n_calls; c++) {
        jinja_value call = weir_jinja_dict(j, 3), function = weir_jinja_dict(j, 2);
        set(j, &function, "name", jinja_string(c->name, WEIR_FROM_ANSWER));
        set(j, &function, "arguments", weir_jinja_from_json(j, c->arguments, WEIR_FROM_ANSWER));
        set(j, &call, "id", jinja_string(c->id, WEIR_FROM_ANSWER));
        set(j, &call, "type", jinja_word("function"));
        set(j, &call, "function", function);
        jinja_push(&calls, call);
    }
    return calls;
}

/* The role is one of four words of ours, so it may be part of a token such as <|user|>. */
static jinja_value message_of(jinja *j, const weir_turn *turn, bool is_withheld, unsigned habits)
{
    const uint8_t origin = origin_of(turn);
    jinja_value message = weir_jinja_dict(j, 7);
    set(j, &message, "role", jinja_word(weir_role_name(turn->role)));
    set(j, &message, "content",
        is_withheld ? jinja_string(weir_span_of(WEIR_NOTE_UNREADABLE), origin)
                    : content_of(j, turn, habits));
    if (turn->name.length) set(j, &message, "name", jinja_string(turn->name, origin));
    if (turn->role == WEIR_ROLE_TOOL)
        set(j, &message, "tool_call_id", jinja_string(turn->call_id, origin));
    const weir_span thought =
        turn->reasoning.length && !is_withheld ? turn->reasoning : weir_span_of("");
    if (turn->role == WEIR_ROLE_ASSISTANT && (thought.length || habits & WEIR_NEEDS_THOUGHTS)) {
        set(j, &message, "reasoning_content", jinja_string(thought, origin));
        set(j, &message, "thinking", jinja_string(thought, origin));
    }
    if (turn->n_calls) set(j, &message, "tool_calls", calls_of(j, turn));
    return message;
}

static jinja_value schema_of(jinja *j, const weir_request *request)
{
    if (request->schema) return weir_jinja_from_json(j, request->schema, WEIR_FROM_PREAMBLE);
    jinja_value any = weir_jinja_dict(j, 1);
    set(j, &any, "type", jinja_word("json_object"));
    return any;
}

static jinja_value messages_of(jinja *j, const weir_rendering *r)
{
    const unsigned habits = r->tokenizer->chat_template.habits;
    const size_t n = r->request->n_turns;
    jinja_value messages = weir_jinja_list(j, n + r->n_sequel);
    for (size_t i = 0; i < n; i++) {
        const weir_turn *turn = &r->request->turns[i];
        const bool is_withheld = turn->is_withheld || i + r->n_withheld >= n;
        jinja_value message =
            message_of(j, turn, is_withheld && !(turn->is_new && i + 1 == n), habits);
        if (!i && r->request->answer_format != WEIR_ANSWER_TEXT && habits & WEIR_TELLS_SCHEMA)
            set(j, &message, "response_format", schema_of(j, r->request));
        jinja_push(&messages, message);
    }
    for (size_t i = 0; i < r->n_sequel; i++)
        jinja_push(&messages, message_of(j, &r->sequel[i], false, habits));
    return messages;
}

/* ---- Tools ---- */

static jinja_value reshape_tool(jinja *j, const weir_json *given, weir_tool_shape shape)
{
    const weir_json *json = weir_tool_function(given), *schema = weir_json_get(json, "parameters");
    const size_t start = j->text.length;
    jinja_value parameters = weir_jinja_dict(j, 2), function = weir_jinja_dict(j, 3);
    set(j, &parameters, "type", jinja_word("object"));
    set(j, &parameters, "properties", weir_jinja_dict(j, 0));
    weir_jinja_put(j, weir_span_of_json(weir_json_get(json, "description")), WEIR_FROM_PREAMBLE);
    if (shape == WEIR_TOOLS_DESCRIBED && schema) {
        const jinja_json_style style = {.comma = jinja_word(", "), .colon = jinja_word(": ")};
        weir_jinja_put_word(j, " Its arguments follow this JSON Schema: ");
        weir_jinja_print_json(j, weir_jinja_from_json(j, schema, WEIR_FROM_PREAMBLE), &style);
    } else if (weir_json_get(schema, "properties")) {
        parameters = weir_jinja_from_json(j, schema, WEIR_FROM_PREAMBLE);
    }
    set(j, &function, "name", jinja_string(weir_tool_name(given), WEIR_FROM_PREAMBLE));
    set(j, &function, "description", weir_jinja_take(j, start));
    set(j, &function, "parameters", parameters);
    jinja_value tool = weir_jinja_dict(j, 2);
    set(j, &tool, "type", jinja_word("function"));
    set(j, &tool, "function", function);
    return tool;
}

static jinja_value tools_of(jinja *j, const weir_rendering *r)
{
    const weir_json *given = weir_request_usable_tools(r->request);
    if (!given) return r->tool_shape ? weir_jinja_list(j, 0) : JINJA_NONE_VALUE;
    if (r->tool_shape == WEIR_TOOLS_AS_GIVEN)
        return weir_jinja_from_json(j, given, WEIR_FROM_PREAMBLE);
    jinja_value tools = weir_jinja_list(j, given->length);
    for (uint32_t i = 0; i < given->length; i++)
        jinja_push(&tools, reshape_tool(j, &given->items[i], r->tool_shape));
    return tools;
}

/* ---- The whole ---- */

/* Publishers have several names for each switch. */
static void set_switches(jinja *j, const weir_rendering *r, jinja_value *variables)
{
    const weir_setting keeps = r->request->keeps_thoughts;
    if (r->thinks != WEIR_UNSET) {
        set(j, variables, "enable_thinking", jinja_bool(r->thinks == WEIR_YES));
        set(j, variables, "thinking", jinja_bool(r->thinks == WEIR_YES));
    }
    if (keeps == WEIR_UNSET) return;
    set(j, variables, "preserve_thinking", jinja_bool(keeps == WEIR_YES));
    set(j, variables, "clear_thinking", jinja_bool(keeps == WEIR_NO));
    set(j, variables, "drop_thinking", jinja_bool(keeps == WEIR_NO));
}

/* A request's own variables replace those set before them, and not those after. */
static jinja_value variables_of(jinja *j, const void *user)
{
    enum { N_OURS = 20 };
    const weir_rendering *r = user;
    const weir_request *request = r->request;
    const weir_chat_template *template = &r->tokenizer->chat_template;
    const weir_json *own = request->variables;
    jinja_value v = weir_jinja_dict(j, N_OURS + (own ? own->length : 0));
    set(j, &v, "documents",
        request->documents ? weir_jinja_from_json(j, request->documents, WEIR_FROM_PREAMBLE)
                           : JINJA_NONE_VALUE);
    if (r->effort) set(j, &v, "reasoning_effort", jinja_word(r->effort));
    for (uint32_t i = 0; own && i < own->length; i++)
        weir_jinja_set(j, &v, jinja_string(weir_span_of_key(&own->items[i]), WEIR_FROM_PREAMBLE),
                       weir_jinja_from_json(j, &own->items[i], WEIR_FROM_PREAMBLE));
    set_switches(j, r, &v);
    for (size_t i = 0; i < WEIR_N_NAMED_TOKENS; i++)
        if (*template->tokens[i] || i <= WEIR_EOS_TOKEN)
            set(j, &v, weir_token_names[i], jinja_word(template->tokens[i]));
    if (request->typescript.length)
        set(j, &v, "tools_ts_str", jinja_string(request->typescript, WEIR_FROM_PREAMBLE));
    set(j, &v, "weir_hint", /* for a stand-in */
        template->source.length ? jinja_string(weir_span_of_buffer(&template->source), 0)
                                : jinja_word(r->tokenizer->model_type));
    set(j, &v, "add_generation_prompt", jinja_bool(!r->is_finished));
    set(j, &v, "tools", tools_of(j, r));
    set(j, &v, "messages", messages_of(j, r));
    return v;
}

weir_status weir_template_render(weir_rendering *r, weir_jinja_output *out, weir_error *err)
{
    const uint64_t most_steps = WEIR_MIN(r->steps_left, weir_jinja_steps_for(r->request->n_bytes));
    const weir_jinja_job job = {
        variables_of,      r, r->now, most_steps, weir_request_most_text(r->request),
        &r->request->quota};
    weir_jinja_output_free(out);
    const weir_status st = weir_jinja_render(r->tokenizer->chat_template.parsed, &job, out, err);
    r->steps_left = weir_saturating_sub(r->steps_left, out->n_steps);
    return st;
}

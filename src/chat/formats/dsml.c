/* Writes the prompts of DeepSeek-V3.2, V4 and V4.1, which were published with a program and no
 * template. The words about tools and effort are the publisher's. */
#include "chat/formats/dsml.h"

#include <stdlib.h>

enum { V32 = WEIR_OWN_TRAIT, V41 = WEIR_OWN_TRAIT << 1 };

/* ---- Calls ---- */

/* `lead` is "<" or "</". Without a `word` it is the tag around all the calls. */
static void begin_tag(weir_writer *w, const char *lead, const char *word)
{
    const bool v41 = weir_writer_has(w, V41);
    const char *calls = v41 ? "calls" : weir_writer_has(w, V32) ? "function_calls" : "tool_calls";
    weir_write_text(w, lead);
    weir_write_marker(w, DSML_TAG);
    weir_buffer_printf(&w->segment, "%s%s", v41 ? " " : "", word ? word : calls);
}

static void plain_tag(weir_writer *w, const char *lead, const char *word, const char *after)
{
    begin_tag(w, lead, word);
    weir_buffer_printf(&w->segment, ">%s", after);
}

static void named_tag(weir_writer *w, const char *word, weir_span name, const char *rest)
{
    begin_tag(w, "<", word);
    weir_write_text(w, " name=\"");
    weir_write(w, name);
    weir_buffer_printf(&w->segment, "\"%s", rest);
}

static void write_parameter(weir_writer *w, weir_span key, const weir_json *value)
{
    const bool is_string = value->type == WEIR_JSON_STRING;
    named_tag(w, "parameter", key, is_string ? " string=\"true\">" : " string=\"false\">");
    if (is_string)
        weir_write(w, weir_span_of_json(value));
    else
        weir_write_json(w, value, WEIR_STYLE_SPACED);
    plain_tag(w, "</", "parameter", "\n");
}

static void write_parameters(weir_writer *w, const weir_json *arguments)
{
    size_t n = 0;
    weir_member *members = arguments ? weir_json_members(arguments, false, &n) : NULL;
    w->segment.failed |= arguments && !members;
    for (size_t i = 0; members && i < n; i++)
        write_parameter(w, weir_span_of_key(members[i].value), members[i].value);
    if (!n) weir_write_text(w, "\n");
    free(members);
}

static void write_calls(weir_writer *w, const weir_turn *turn)
{
    plain_tag(w, "\n\n<", NULL, "\n");
    for (const weir_call *call = turn->calls; call < turn->calls + turn->n_calls; call++) {
        const weir_span text = weir_span_trim(weir_span_of_json(call->arguments));
        named_tag(w, "invoke", call->name, ">\n");
        if (!text.length)
            write_parameters(w, weir_json_string(call->arguments) ? NULL : call->arguments);
        else if (!weir_write_parsed(w, text, write_parameters))
            write_parameter(w, weir_span_of("arguments"), call->arguments);
        plain_tag(w, "</", "invoke", "\n");
    }
    plain_tag(w, "</", NULL, "");
}

/* ---- The system's turn ---- */

static void write_example(weir_writer *w, const char *first, const char *second)
{
    plain_tag(w, "<", NULL, "\n");
    named_tag(w, "invoke", weir_span_of(first), ">\n");
    named_tag(w, "parameter", weir_span_of("$PARAMETER_NAME"),
              " string=\"true|false\">$PARAMETER_VALUE");
    plain_tag(w, "</", "parameter", "\n...\n");
    plain_tag(w, "</", "invoke", "\n");
    named_tag(w, "invoke", weir_span_of(second), ">\n...\n");
    plain_tag(w, "</", "invoke", "\n");
    plain_tag(w, "</", NULL, "\n");
}

static void write_schemas(weir_writer *w, const weir_json *tools)
{
    for (uint32_t i = 0; i < tools->length; i++) {
        weir_write_json(w, weir_tool_function(&tools->items[i]), WEIR_STYLE_SPACED);
        weir_write_text(w, "\n");
    }
}

static void write_v32_tools(weir_writer *w, const weir_json *tools)
{
    weir_write_text(w, "\n\n## Tools\nYou have access to a set of tools you can use to answer the "
                       "user's question.\nYou can invoke functions by writing a ");
    plain_tag(w, "\"<", NULL, "\" block like the following as part of your reply to the user:\n");
    write_example(w, "$FUNCTION_NAME", "$FUNCTION_NAME2");
    weir_write_text(
        w, "String and scalar parameters should be specified as is without any escaping or quotes, "
           "while lists and objects should use JSON format. The \"string\" attribute should be set "
           "to \"true\" for string type parameters and \"false\" for other types (numbers, "
           "booleans, arrays, objects).\nIf the thinking_mode is enabled, then after function "
           "results you should strongly consider outputting a thinking block. Here is an "
           "example:\n");
    plain_tag(w, "<", NULL, "\n...\n");
    plain_tag(w, "</", NULL, "\n");
    weir_write_markup(w, "<function_results>\n...\n</function_results>\n<think>...thinking about "
                         "results</think>\nHere are the functions available in JSONSchema "
                         "format:\n<functions>\n");
    write_schemas(w, tools);
    weir_write_text(w, "</functions>\n");
}

static void write_v4_tools(weir_writer *w, const weir_json *tools)
{
    weir_write_text(w, "\n\n## Tools\n\nYou have access to a set of tools to help answer the "
                       "user's question. You can invoke tools by writing a ");
    plain_tag(w, "\"<", NULL, "\" block like the following:\n\n");
    write_example(w, "$TOOL_NAME", "$TOOL_NAME2");
    weir_write_markup(
        w, "\nString parameters should be specified as is and set `string=\"true\"`. For all other "
           "types (numbers, booleans, arrays, objects), pass the value in JSON format and set "
           "`string=\"false\"`.\n\nIf thinking_mode is enabled (triggered by <think>), you MUST "
           "output your complete reasoning inside <think>...</think> BEFORE any tool calls or "
           "final response.\n\nOtherwise, output directly after </think> with tool calls or final "
           "response.\n\n### Available Tool Schemas\n\n");
    write_schemas(w, tools);
    weir_write_text(w, "\nYou MUST strictly follow the above defined tool name and parameter "
                       "schemas to invoke tool calls.\n");
}

static void write_effort(weir_writer *w)
{
    const uint32_t effort = w->request->options.effort;
    if (weir_writer_has(w, V41))
        weir_buffer_printf(&w->segment,
                           "Reasoning Effort: %d (range 1-100, the higher the value, the more "
                           "thorough the reasoning)\n\n",
                           effort == WEIR_EFFORT_LOW   ? 50
                           : effort == WEIR_EFFORT_MAX ? 100
                                                       : 75);
    else if (effort == WEIR_EFFORT_MEDIUM || effort == WEIR_EFFORT_HIGH)
        weir_write_text(
            w, "Reasoning Effort: Absolute maximum with no shortcuts permitted.\nYou MUST be very "
               "thorough in your thinking and comprehensively decompose the problem to resolve the "
               "root cause, rigorously stress-testing your logic against all potential paths, edge "
               "cases, and adversarial scenarios.\nExplicitly write out your entire deliberation "
               "process, documenting every intermediate step, considered alternative, and rejected "
               "hypothesis to ensure absolutely no assumption is left unchecked.\n\n");
    else if (effort == WEIR_EFFORT_MAX)
        weir_write_text(
            w, "Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.\n"
               "You MUST reason with the utmost depth and rigor, leaving absolutely nothing to "
               "chance: exhaustively decompose the problem into its most fundamental components, "
               "trace every causal chain to its root, and resolve the underlying cause rather than "
               "any surface symptom.\nDo not stop reasoning until you have independently verified "
               "the solution from multiple angles and are certain that no assumption remains "
               "unchecked and no error remains undiscovered.\n\n");
}

static void write_content(weir_writer *w, const weir_turn *turn)
{
    weir_write_content_start(w, turn);
    for (size_t i = 0; i < turn->n_parts; i++) {
        if (i) weir_write_text(w, "\n\n");
        weir_write_part(w, turn, i);
    }
}

/* Returns how many turns it took. */
static size_t write_system(weir_writer *w)
{
    const weir_request *request = w->request;
    const weir_json *tools = weir_request_usable_tools(w->request);
    const bool v32 = weir_writer_has(w, V32), v41 = weir_writer_has(w, V41);
    const bool thinks = weir_writer_thinks(w), is_json = request->answer_format != WEIR_ANSWER_TEXT;
    weir_write_marker(w, DSML_TEXT_BEGIN);
    if (v41 && (thinks || tools || is_json || request->turns->role == WEIR_ROLE_SYSTEM))
        weir_write_marker(w, DSML_SYSTEM);
    if (thinks && !v32) write_effort(w);
    size_t n = 0;
    for (; n < request->n_turns && request->turns[n].role == WEIR_ROLE_SYSTEM && !(n && v41); n++) {
        if (n) weir_write_text(w, "\n\n");
        write_content(w, &request->turns[n]);
    }
    if (tools) (v32 ? write_v32_tools : write_v4_tools)(w, tools);
    if (!is_json) return n;
    weir_write_text(w, "\n\n## Response Format:\n\nYou MUST strictly adhere to the following "
                       "schema to reply:\n");
    if (request->schema)
        weir_write_json(w, request->schema, WEIR_STYLE_SPACED);
    else
        weir_write_text(w, "{\"type\": \"json_object\"}");
    return n;
}

/* ---- Turns ---- */

static void end_thought(weir_writer *w) { weir_write_marker(w, DSML_THINK_END); }

/* In these, `previous` is the role of the turn before. Since V4 the user's turn holds the results,
 * and takes in the user's next message. A system message joins a question in any version. */
static void begin_user_turn(weir_writer *w, const weir_turn *turn, weir_role previous)
{
    if (previous == WEIR_ROLE_USER || previous == WEIR_ROLE_TOOL) {
        if (!weir_writer_has(w, V32) || (previous == WEIR_ROLE_USER && turn->role != previous)) {
            weir_write_text(w, "\n\n");
            return;
        }
        if (previous == WEIR_ROLE_USER) weir_write_marker(w, DSML_ASSISTANT);
        end_thought(w);
    }
    weir_write_marker(w, DSML_USER);
}

/* Returns how many consecutive results there were. */
static size_t write_results(weir_writer *w, const weir_turn *turns, size_t most, weir_role previous)
{
    const bool v32 = weir_writer_has(w, V32);
    size_t n = 0;
    if (v32) weir_write_text(w, "\n\n<function_results>");
    for (; n < most && turns[n].role == WEIR_ROLE_TOOL; n++) {
        if (!v32) begin_user_turn(w, &turns[n], n ? WEIR_ROLE_TOOL : previous);
        weir_write_text(w, v32 ? "\n<result>" : "<tool_result>");
        write_content(w, &turns[n]);
        weir_write_text(w, v32 ? "</result>" : "</tool_result>");
    }
    if (v32) weir_write_text(w, "\n</function_results>\n\n");
    return n;
}

/* Some clients send a thought back as the start of the content. */
static void lift_thought(weir_turn *turn, weir_part *content)
{
    if (turn->reasoning.length || turn->n_parts != 1 || turn->attachment_end) return;
    weir_span text = turn->parts->text, thought;
    if (!weir_span_take(&text, "<think>") || !weir_span_cut(&text, "</think>", &thought)) return;
    while (weir_span_take(&text, "\n")) continue;
    *content = (weir_part){.text = text};
    turn->parts = content;
    turn->reasoning = weir_span_trim_line_feeds(thought);
}

static void write_answer(weir_writer *w, weir_turn turn, bool keeps_thought)
{
    weir_part content;
    lift_thought(&turn, &content);
    if (keeps_thought) {
        weir_write_marker(w, DSML_THINK_BEGIN);
        weir_write(w, turn.reasoning);
    }
    end_thought(w);
    write_content(w, &turn);
    if (turn.n_calls) write_calls(w, &turn);
    weir_write_marker(w, DSML_END);
}

/* V3.2 keeps the thoughts since the last question. Later models keep all if there are tools. */
static size_t first_kept_thought(const weir_writer *w)
{
    const bool v32 = weir_writer_has(w, V32);
    if (weir_setting_or(w->request->keeps_thoughts, !v32 && weir_request_usable_tools(w->request)))
        return 0;
    size_t first = w->request->n_turns;
    for (size_t i = first; v32 && i-- && w->request->turns[i].role != WEIR_ROLE_USER;)
        if (w->request->turns[i].role == WEIR_ROLE_ASSISTANT) first = i;
    return first;
}

static void write_prompt(weir_writer *w)
{
    const weir_turn *turns = w->request->turns;
    const size_t n_turns = w->request->n_turns, first_kept = first_kept_thought(w);
    const bool thinks = weir_writer_thinks(w);
    weir_role role = WEIR_ROLE_SYSTEM;
    for (size_t i = write_system(w); i <= n_turns; i++) {
        const weir_role previous = role;
        role = i < n_turns ? turns[i].role : WEIR_ROLE_ASSISTANT;
        /* Before V4.1 the only system turn is at the start. */
        if (role == WEIR_ROLE_SYSTEM && !weir_writer_has(w, V41)) role = WEIR_ROLE_USER;
        if (role == WEIR_ROLE_SYSTEM) weir_write_marker(w, DSML_SYSTEM);
        if (role == WEIR_ROLE_USER) begin_user_turn(w, &turns[i], previous);
        if (role == WEIR_ROLE_SYSTEM || role == WEIR_ROLE_USER) write_content(w, &turns[i]);
        if (role == WEIR_ROLE_TOOL) i += write_results(w, &turns[i], n_turns - i, previous) - 1;
        if (role != WEIR_ROLE_ASSISTANT) continue;
        if (previous != WEIR_ROLE_TOOL || !weir_writer_has(w, V32))
            weir_write_marker(w, DSML_ASSISTANT);
        if (thinks && i && i == first_kept) weir_write_mark(w); /* a later prompt will drop it */
        if (i < n_turns) write_answer(w, turns[i], thinks && i >= first_kept);
    }
    weir_write_marker(w, thinks ? DSML_THINK_BEGIN : DSML_THINK_END);
    if (thinks) w->prompt->start = WEIR_START_REASONING;
}

#define MARKERS                                                                                    \
    "<｜end▁of▁sentence｜>", "<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>",           \
        "<think>", "</think>", "｜DSML｜"
#define FORMAT(own_traits)                                                                         \
    .traits = WEIR_CAN_CALL | WEIR_CAN_THINK | (own_traits), .call_marker = DSML_TAG,              \
    .thought_marker = DSML_THINK_END, .start_marker = 1, .thought_opening = "<think>",             \
    .write = write_prompt, .end_thought = end_thought, .read_text = weir_dsml_read_text,           \
    .read_marker = weir_dsml_read_marker, .read_end = weir_dsml_read_end

const weir_chat_format weir_chat_deepseek_v32 = {
    .name = "DeepSeek-V3.2",
    .markers = {MARKERS},
    .n_required = DSML_TAG,
    .sample_call = "<｜DSML｜function_calls><｜DSML｜invokename=\"Qz2\">",
    .signatures = {"｜DSML｜function_calls"},
    .model_type = "deepseek_v32",
    .syntax = &weir_dsml_v32_syntax,
    FORMAT(V32),
};

const weir_chat_format weir_chat_deepseek_v4 = {
    .name = "DeepSeek-V4",
    .markers = {MARKERS},
    .n_required = DSML_TAG,
    .sample_call = "<｜DSML｜tool_calls><｜DSML｜invokename=\"Qz2\">",
    .signatures = {"｜DSML｜tool_calls"},
    .model_type = "deepseek_v4",
    .orders_results = true,
    .syntax = &weir_dsml_v4_syntax,
    FORMAT(0),
};

const weir_chat_format weir_chat_deepseek_v41 = {
    .name = "DeepSeek-V4.1",
    .markers = {MARKERS, "<｜System｜>"},
    .n_required = DSML_TAG,
    .sample_call = "<｜DSML｜calls><｜DSML｜invokename=\"Qz2\">",
    .signatures = {"｜DSML｜ calls"},
    .model_type = "deepseek_v41",
    .orders_results = true,
    .syntax = &weir_dsml_v41_syntax,
    FORMAT(V41),
};

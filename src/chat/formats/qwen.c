/* Writes Qwen's prompts. Qwen2.5 and 3 write calls as JSON, and Qwen3.5 and later as elements. The
 * words about tools and effort are the publisher's. */
#include <stdlib.h>

#include "chat/formats/chatml.h"

enum {
    CALLS_BY_ELEMENTS = WEIR_OWN_TRAIT,
    OPENS_THOUGHT = WEIR_OWN_TRAIT << 1,  /* the prompt does, and not the model */
    KEEPS_THOUGHTS = WEIR_OWN_TRAIT << 2, /* of the rounds before the latest question */
    TELLS_EFFORT = WEIR_OWN_TRAIT << 3,
    SPELLS_AS_PYTHON = WEIR_OWN_TRAIT << 4, /* True, False and None */
    COPIES_ARGUMENTS = WEIR_OWN_TRAIT << 5, /* that are given as text */
};

/* ---- The system's turn ---- */

static void write_tool_list(weir_writer *w, const weir_json *tools)
{
    weir_write_text(w, "<tools>");
    for (uint32_t i = 0; i < tools->length; i++) {
        weir_write_text(w, "\n");
        weir_write_json(w, &tools->items[i], WEIR_STYLE_SPACED);
    }
    weir_write_text(w, "\n</tools>\n\n");
}

/* These two return how many turns they took. */
static size_t write_qwen3_system(weir_writer *w, const weir_json *tools)
{
    const weir_turn *first = w->request->turns;
    const bool given = first->role == WEIR_ROLE_SYSTEM;
    const weir_span usual = weir_chatml_default_system_prompt(w->tokenizer);
    if (!given && !usual.length && !tools) return 0;
    weir_chatml_begin_turn(w, WEIR_ROLE_SYSTEM);
    if (given)
        weir_write_content(w, first);
    else
        weir_write(w, usual);
    if (tools) {
        if (given || usual.length) weir_write_text(w, "\n\n");
        weir_write_text(w, "# Tools\n\nYou may call one or more functions to assist with the user "
                           "query.\n\nYou are provided with function signatures within "
                           "<tools></tools> XML tags:\n");
        write_tool_list(w, tools);
        weir_write_markup(w, "For each function call, return a json object with function name and "
                             "arguments within <tool_call></tool_call> XML tags:\n<tool_call>\n"
                             "{\"name\": <function-name>, \"arguments\": <args-json-object>}\n"
                             "</tool_call>");
    }
    weir_chatml_end_turn(w);
    return given;
}

static const char *effort_note(const weir_writer *w)
{
    const uint32_t effort = w->request->options.effort;
    if (!weir_writer_has(w, TELLS_EFFORT) || !weir_writer_thinks(w) ||
        effort == WEIR_EFFORT_MEDIUM || effort == WEIR_EFFORT_HIGH)
        return "";
    if (effort == WEIR_EFFORT_LOW)
        return "Reasoning effort is set to low. Keep your thinking brief and focused, moving "
               "directly to the conclusion without unnecessary elaboration.";
    return "Reasoning effort is set to xhigh. Please think carefully through the task, validate "
           "key assumptions, consider plausible alternatives, and prioritize correctness, "
           "consistency, and clarity in the final answer.";
}

static void write_qwen35_tools(weir_writer *w, const weir_json *tools)
{
    weir_write_text(w, "# Tools\n\nYou have access to the following functions:\n\n");
    write_tool_list(w, tools);
    weir_write_markup(
        w, "If you choose to call a function ONLY reply in the following format with NO suffix:\n\n"
           "<tool_call>\n<function=example_function_name>\n<parameter=example_parameter_1>\n"
           "value_1\n</parameter>\n<parameter=example_parameter_2>\n"
           "This is the value for the second parameter\nthat can span\nmultiple lines\n"
           "</parameter>\n</function>\n</tool_call>\n\n<IMPORTANT>\nReminder:\n"
           "- Function calls MUST follow the specified format: an inner <function=...></function> "
           "block must be nested within <tool_call></tool_call> XML tags\n"
           "- Required parameters MUST be specified\n"
           "- You may provide optional reasoning for your function call in natural language BEFORE "
           "the function call, but NOT after\n"
           "- If there is no function call available, answer the question like normal with your "
           "current knowledge and do not tell the user about function calls\n</IMPORTANT>");
}

/* The template takes one system message only, so all that lead the conversation are joined. */
static size_t write_qwen35_system(weir_writer *w, const weir_json *tools)
{
    const weir_request *request = w->request;
    const char *note = effort_note(w);
    bool has_text = *note || tools;
    if (!has_text && request->turns[0].role != WEIR_ROLE_SYSTEM) return 0;
    weir_chatml_begin_turn(w, WEIR_ROLE_SYSTEM);
    weir_write_text(w, note);
    if (*note && tools) weir_write_text(w, "\n\n");
    if (tools) write_qwen35_tools(w, tools);
    size_t n = 0;
    for (; n < request->n_turns && request->turns[n].role == WEIR_ROLE_SYSTEM; n++) {
        if (weir_turn_is_blank(&request->turns[n])) continue;
        if (has_text) weir_write_text(w, "\n\n");
        weir_write_trimmed_content(w, &request->turns[n]);
        has_text = true;
    }
    weir_chatml_end_turn(w);
    return n;
}

/* ---- Calls ---- */

static void write_parameter(weir_writer *w, const weir_json *value)
{
    weir_write_text(w, "<parameter=");
    weir_write(w, weir_span_of_key(value));
    weir_write_text(w, ">\n");
    if (value->type == WEIR_JSON_STRING || weir_writer_has(w, SPELLS_AS_PYTHON))
        weir_python_write(&w->segment, value);
    else
        weir_write_json(w, value, WEIR_STYLE_SPACED);
    weir_write_text(w, "\n</parameter>\n");
}

static void write_parameters(weir_writer *w, const weir_json *arguments)
{
    size_t n;
    weir_member *members = weir_json_members(arguments, false, &n);
    w->segment.failed |= !members;
    for (size_t i = 0; members && i < n; i++) write_parameter(w, members[i].value);
    free(members);
}

static void write_call(weir_writer *w, const weir_call *call)
{
    weir_write_marker(w, CHATML_CALL_BEGIN);
    if (weir_writer_has(w, CALLS_BY_ELEMENTS)) {
        weir_write_text(w, "\n<function=");
        weir_write(w, call->name);
        weir_write_text(w, ">\n");
        weir_write_arguments_with(w, call, write_parameters);
        weir_write_text(w, "</function>\n");
    } else {
        weir_write_text(w, "\n{\"name\": ");
        weir_json_quote(&w->segment, call->name.text, call->name.length);
        weir_write_text(w, ", \"arguments\": ");
        if (weir_writer_has(w, COPIES_ARGUMENTS))
            weir_write_arguments(w, call);
        else
            weir_write_arguments_with(w, call, weir_write_spaced_json);
        weir_write_text(w, "}\n");
    }
    weir_write_marker(w, CHATML_CALL_END);
}

/* ---- Turns ---- */

static void write_content(weir_writer *w, const weir_turn *turn)
{
    if (weir_writer_has(w, CALLS_BY_ELEMENTS))
        weir_write_trimmed_content(w, turn);
    else
        weir_write_content(w, turn);
}

static void end_thought(weir_writer *w) { weir_write_markup(w, "\n</think>\n\n"); }

static void write_answer(weir_writer *w, const weir_turn *given, bool keeps_thought)
{
    const bool elements = weir_writer_has(w, CALLS_BY_ELEMENTS);
    weir_part content;
    weir_turn turn =
        weir_writer_has(w, WEIR_CAN_THINK) ? weir_turn_lift_thought(given, &content) : *given;
    const bool is_last = given + 1 == w->request->turns + w->request->n_turns;
    if (keeps_thought && (elements || is_last || turn.reasoning.length)) {
        weir_write_markup(w, "<think>\n");
        weir_write(w, elements ? weir_span_trim(turn.reasoning)
                               : weir_span_trim_line_feeds(turn.reasoning));
        end_thought(w);
        turn = weir_turn_without_first_line_feeds(&turn, &content);
    }
    const size_t before = w->segment.length;
    write_content(w, &turn);
    if (turn.n_calls && w->segment.length > before) weir_write_text(w, elements ? "\n\n" : "\n");
    for (size_t i = 0; i < turn.n_calls; i++) {
        if (i) weir_write_text(w, "\n");
        write_call(w, &turn.calls[i]);
    }
}

/* Consecutive results share one turn of the user's. Returns how many there were. */
static size_t write_results(weir_writer *w, const weir_turn *turns, size_t most)
{
    size_t n = 0;
    weir_chatml_begin_turn(w, WEIR_ROLE_USER);
    for (; n < most && turns[n].role == WEIR_ROLE_TOOL; n++) {
        weir_write_markup(w, n ? "\n<tool_response>\n" : "<tool_response>\n");
        write_content(w, &turns[n]);
        weir_write_markup(w, "\n</tool_response>");
    }
    weir_chatml_end_turn(w);
    return n;
}

static void write_opening(weir_writer *w, bool is_first_answer)
{
    const bool thinks = weir_writer_thinks(w), opens = weir_writer_has(w, OPENS_THOUGHT);
    if (!weir_writer_has(w, WEIR_CAN_THINK) || (thinks && !opens)) return;
    if (!is_first_answer && !weir_writer_has(w, CALLS_BY_ELEMENTS)) weir_write_mark(w);
    weir_write_marker(w, CHATML_THINK_BEGIN);
    /* If the thought is not sent back, its two line feeds become another token. */
    if (!is_first_answer && thinks) weir_write_mark(w);
    weir_write_text(w, "\n");
    if (thinks)
        w->prompt->start = WEIR_START_REASONING;
    else
        end_thought(w);
}

static void write_prompt(weir_writer *w)
{
    const weir_request *request = w->request;
    const weir_json *tools = weir_writer_usable_tools(w);
    const bool can_think = weir_writer_has(w, WEIR_CAN_THINK);
    const bool keeps_all =
        can_think && weir_setting_or(request->keeps_thoughts, weir_writer_has(w, KEEPS_THOUGHTS));
    /* The next question drops the thoughts from here on, so the prompts differ after its header. */
    const size_t first_answer = weir_request_first_answer(request);
    const bool drops = can_think && !keeps_all;
    size_t i = weir_writer_has(w, CALLS_BY_ELEMENTS) ? write_qwen35_system(w, tools)
                                                     : write_qwen3_system(w, tools);
    while (i < request->n_turns) {
        const weir_turn *turn = &request->turns[i];
        if (turn->role == WEIR_ROLE_TOOL) {
            i += write_results(w, turn, request->n_turns - i);
            continue;
        }
        weir_chatml_begin_turn(w, turn->role);
        if (drops && i == first_answer) weir_write_mark(w);
        if (turn->role == WEIR_ROLE_ASSISTANT)
            write_answer(w, turn, keeps_all || (can_think && i >= first_answer));
        else
            write_content(w, turn);
        weir_chatml_end_turn(w);
        i++;
    }
    weir_chatml_begin_turn(w, WEIR_ROLE_ASSISTANT);
    if (drops && i == first_answer) weir_write_mark(w);
    write_opening(w, drops && i == first_answer);
}

const weir_chat_format weir_chat_qwen35 = {
    .name = "Qwen3.5",
    .markers = {QWEN_MARKERS},
    .n_required = CHATML_CALL_BEGIN,
    .call_marker = CHATML_CALL_END,
    .signatures = {"<function="},
    .traits = WEIR_CAN_CALL | CALLS_BY_ELEMENTS | OPENS_THOUGHT,
    .clues = {{"<think>", WEIR_CAN_THINK},
              {"enable_thinking is defined and enable_thinking is true", WEIR_THINKS_IF_ASKED},
              {"preserve_thinking is undefined", KEEPS_THOUGHTS},
              {"Reasoning effort is set to", TELLS_EFFORT},
              {"else args_value | string", SPELLS_AS_PYTHON}},
    .has_untyped_arguments = true,
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &weir_qwen35_syntax,
    .read_text = weir_qwen35_read_text,
    .read_marker = weir_qwen35_read_marker,
    .read_end = weir_qwen35_read_end,
    .is_in_string = weir_qwen35_is_in_string,
};

static const weir_reply_syntax qwen3_syntax = {
    CHATML_THOUGHT,
    .between_calls = "\n",
    .call_begin = "<tool_call>\n{\"name\": \"",
    .name_end = "\", \"arguments\": ",
    .call_end = "}\n</tool_call>",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
    .unforced = &weir_qwen_json_call,
    QWEN_CALLS(JSON_CALL_START),
};

const weir_chat_format weir_chat_qwen3 = {
    .name = "Qwen3",
    .markers = {QWEN_MARKERS},
    .n_required = CHATML_THINK_BEGIN,
    .call_marker = CHATML_CALL_END,
    .thought_marker = CHATML_THINK_END,
    .signatures = {"You may call one or more functions to assist with the user query"},
    .traits = WEIR_CAN_CALL,
    .clues = {{"</think>", WEIR_CAN_THINK},
              {"<|im_start|>assistant\\n<think>\\n'", OPENS_THOUGHT},
              {"arguments is string", COPIES_ARGUMENTS}},
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &qwen3_syntax,
    .read_text = weir_chatml_read_text,
    .read_marker = weir_chatml_read_marker,
    .read_end = weir_chatml_read_end,
    .is_in_string = weir_json_is_in_string,
};

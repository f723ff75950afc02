/* The chat formats of DeepSeek-V3 and R1, whose calls stand in Markdown fences, and of V3.1. No
 * template declares tools: the words for that are from V3.1's model card. */
#include "chat/formats/call_sections.h"
#include "chat/writer.h"

enum {
    END = WEIR_MARKER_END_OF_TURN,
    TEXT_BEGIN,
    USER,
    ASSISTANT,
    RESULT_BEGIN,
    RESULT_END = SECTION_THINK_END + 1,
    RESULTS_BEGIN,
    RESULTS_END,
};

#define MARKERS                                                                                    \
    "<｜end▁of▁sentence｜>", "<｜begin▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>",           \
        "<｜tool▁output▁begin｜>", "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>",               \
        "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>", "<think>", "</think>",   \
        "<｜tool▁output▁end｜>", "<｜tool▁outputs▁begin｜>", "<｜tool▁outputs▁end｜>"

enum {
    FENCES_CALLS = WEIR_OWN_TRAIT,
    OPENS_THOUGHT = WEIR_OWN_TRAIT << 1,     /* the prompt does, and not the model */
    ANSWERS_EACH_USER = WEIR_OWN_TRAIT << 2, /* the assistant's marker ends the user's turn */
    RESULTS_BY_LINE = WEIR_OWN_TRAIT << 3,
};

/* ---- Calls ---- */

static void begin_call(weir_writer *w, weir_span name)
{
    const bool fenced = weir_writer_has(w, FENCES_CALLS);
    weir_write_marker(w, SECTION_CALL_BEGIN);
    weir_write(w, fenced ? weir_span_of("function") : name);
    weir_write_marker(w, SECTION_SEPARATOR);
    if (!fenced) return;
    weir_write(w, name);
    weir_write_text(w, "\n```json\n");
}

static void end_call(weir_writer *w)
{
    if (weir_writer_has(w, FENCES_CALLS)) weir_write_text(w, "\n```");
    weir_write_marker(w, SECTION_CALL_END);
}

static void write_calls(weir_writer *w, const weir_turn *turn)
{
    weir_write_marker(w, SECTION_BEGIN);
    for (size_t i = 0; i < turn->n_calls; i++) {
        if (i && weir_writer_has(w, FENCES_CALLS)) weir_write_text(w, "\n");
        begin_call(w, turn->calls[i].name);
        weir_write_arguments(w, &turn->calls[i]);
        end_call(w);
    }
    weir_write_marker(w, SECTION_END);
}

static void write_tool(weir_writer *w, const weir_json *function)
{
    const weir_json *parameters = weir_json_get(function, "parameters");
    weir_write_text(w, "### ");
    weir_write(w, weir_span_of_json(weir_json_get(function, "name")));
    weir_write_text(w, "\nDescription: ");
    weir_write(w, weir_span_of_json(weir_json_get(function, "description")));
    weir_write_text(w, "\n\nParameters: ");
    if (parameters) weir_write_json(w, parameters, WEIR_STYLE_SPACED);
    weir_write_text(w, parameters ? "\n\n" : "{}\n\n");
}

static void write_tools(weir_writer *w, const weir_json *tools)
{
    weir_write_text(w, "\n\n## Tools\nYou have access to the following tools:\n\n");
    for (uint32_t i = 0; i < tools->length; i++)
        write_tool(w, weir_tool_function(&tools->items[i]));
    weir_write_text(w, "IMPORTANT: ALWAYS adhere to this exact format for tool use:\n");
    weir_write_marker(w, SECTION_BEGIN);
    begin_call(w, weir_span_of("tool_call_name"));
    weir_write_text(w, "tool_call_arguments");
    end_call(w);
    weir_write_text(w, "{additional_tool_calls}");
    weir_write_marker(w, SECTION_END);
    weir_write_text(w, "\n\nWhere:\n"
                       "- `tool_call_name` must be an exact match to one of the available tools\n"
                       "- `tool_call_arguments` must be valid JSON that strictly follows the "
                       "tool's Parameters Schema\n- For multiple tool calls, ");
    weir_write_text(w, weir_writer_has(w, FENCES_CALLS)
                           ? "put each on a new line"
                           : "chain them directly without separators or spaces");
}

/* ---- Turns ---- */

/* Returns how many turns it took. */
static size_t write_system(weir_writer *w)
{
    const weir_request *request = w->request;
    const weir_json *tools = weir_writer_usable_tools(w);
    weir_write_marker(w, TEXT_BEGIN);
    size_t n = 0;
    for (; n < request->n_turns && request->turns[n].role == WEIR_ROLE_SYSTEM; n++) {
        if (n) weir_write_text(w, "\n\n");
        weir_write_content(w, &request->turns[n]);
    }
    if (tools) write_tools(w, tools);
    return n;
}

/* In these, `previous` is the role of the turn before. */

static void end_results(weir_writer *w, weir_role previous)
{
    if (previous == WEIR_ROLE_TOOL && weir_writer_has(w, FENCES_CALLS))
        weir_write_marker(w, RESULTS_END);
}

static void write_result(weir_writer *w, const weir_turn *turn, weir_role previous)
{
    if (weir_writer_has(w, FENCES_CALLS) && previous != WEIR_ROLE_TOOL)
        weir_write_marker(w, RESULTS_BEGIN);
    else if (weir_writer_has(w, RESULTS_BY_LINE))
        weir_write_text(w, "\n");
    weir_write_marker(w, RESULT_BEGIN);
    weir_write_content(w, turn);
    weir_write_marker(w, RESULT_END);
}

/* After results the assistant's turn simply goes on, and this gives false. */
static bool begin_answer(weir_writer *w, weir_role previous)
{
    end_results(w, previous);
    if (previous == WEIR_ROLE_TOOL) return false;
    if (previous != WEIR_ROLE_USER || !weir_writer_has(w, ANSWERS_EACH_USER))
        weir_write_marker(w, ASSISTANT);
    return true;
}

/* No thought is ever written back. */
static void write_answer(weir_writer *w, const weir_turn *given, weir_role previous)
{
    weir_part content;
    const weir_turn turn =
        weir_writer_has(w, WEIR_CAN_THINK) ? weir_turn_lift_thought(given, &content) : *given;
    if (begin_answer(w, previous) && !weir_writer_has(w, FENCES_CALLS))
        weir_write_marker(w, SECTION_THINK_END);
    weir_write_content(w, &turn);
    if (turn.n_calls) write_calls(w, &turn);
    weir_write_marker(w, END);
}

static void end_thought(weir_writer *w)
{
    weir_write_markup(w, weir_writer_has(w, FENCES_CALLS) ? "\n</think>\n\n" : "</think>");
}

static void write_opening(weir_writer *w)
{
    const bool thinks = weir_writer_thinks(w), fenced = weir_writer_has(w, FENCES_CALLS);
    if (!weir_writer_has(w, WEIR_CAN_THINK) || (thinks && !weir_writer_has(w, OPENS_THOUGHT)))
        return;
    if (thinks || fenced) {
        weir_write_mark(w); /* history will not have the thought */
        weir_write_markup(w, fenced ? "<think>\n" : "<think>");
    }
    if (thinks)
        w->prompt->start = WEIR_START_REASONING;
    else
        end_thought(w);
}

static void write_prompt(weir_writer *w)
{
    const weir_turn *turn = w->request->turns, *end = turn + w->request->n_turns;
    weir_role previous = WEIR_ROLE_SYSTEM;
    for (turn += write_system(w); turn < end; turn++) {
        if (turn->role == WEIR_ROLE_USER) {
            weir_write_marker(w, USER);
            weir_write_content(w, turn);
            if (weir_writer_has(w, ANSWERS_EACH_USER)) weir_write_marker(w, ASSISTANT);
        }
        if (turn->role == WEIR_ROLE_ASSISTANT) write_answer(w, turn, previous);
        if (turn->role == WEIR_ROLE_TOOL) write_result(w, turn, previous);
        previous = turn->role;
    }
    if (begin_answer(w, previous)) write_opening(w);
}

/* ---- Replies ---- */

static weir_span whole_heading(weir_span heading) { return heading; }

static weir_name_finder *name_finder(const weir_reader *r)
{
    return r->tokenizer->traits & FENCES_CALLS ? NULL : whole_heading;
}

static void read_marker(weir_reader *r, int marker)
{
    weir_sections_read_marker(r, marker, name_finder(r));
}

static void read_end(weir_reader *r, bool complete)
{
    weir_sections_read_end(r, complete, name_finder(r));
}

#define SYNTAX                                                                                     \
    .thought_begin = "<think>", .thought_end = "</think>",                                         \
    .calls_begin = "<｜tool▁calls▁begin｜>", .calls_end = "<｜tool▁calls▁end｜>",                  \
    .triggers = {"<｜tool▁call▁begin｜>", "<｜tool▁calls▁begin｜>"},                               \
    .write_name = weir_write_bare_name, .arguments = &weir_spelling_json

static const weir_reply_syntax v3_syntax = {
    SYNTAX,
    .between_calls = "\n",
    .call_begin = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    .name_end = "\n```json\n",
    .call_end = "\n```<｜tool▁call▁end｜>",
};

static const weir_reply_syntax v31_syntax = {
    SYNTAX,
    .call_begin = "<｜tool▁call▁begin｜>",
    .name_end = "<｜tool▁sep｜>",
    .call_end = "<｜tool▁call▁end｜>",
};

const weir_chat_format weir_chat_deepseek_v3 = {
    .name = "DeepSeek-V3",
    .markers = {MARKERS},
    .n_required = RESULT_BEGIN,
    .call_marker = SECTION_CALL_BEGIN,
    .thought_marker = SECTION_THINK_END,
    .signatures = {"```json"},
    .traits = WEIR_CAN_CALL | FENCES_CALLS,
    .clues = {{"</think>", WEIR_CAN_THINK},
              {"<｜Assistant｜><think>", WEIR_CAN_THINK | OPENS_THOUGHT},
              {"is_last_user", ANSWERS_EACH_USER},
              {"\n<｜tool▁output▁begin｜>", RESULTS_BY_LINE},
              {"\\n<｜tool▁output▁begin｜>", RESULTS_BY_LINE}},
    .has_one_system_turn = true,
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &v3_syntax,
    .read_text = weir_sections_read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

const weir_chat_format weir_chat_deepseek_v31 = {
    .name = "DeepSeek-V3.1",
    .markers = {MARKERS},
    .n_required = RESULT_END,
    .signatures = {"<｜tool▁sep｜>"},
    .traits = WEIR_CAN_CALL | WEIR_CAN_THINK | WEIR_THINKS_IF_ASKED | OPENS_THOUGHT,
    .has_one_system_turn = true,
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &v31_syntax,
    .read_text = weir_sections_read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

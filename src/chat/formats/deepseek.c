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

enum { FENCES_CALLS = WEIR_OWN_TRAIT };

/* ---- Prompts ---- */

static bool declare(weir_request *request, weir_turn *system, const char *example,
                    const char *joining)
{
    const weir_json *tools = request->tools;
    weir_buffer text = {.quota = &request->quota};
    weir_buffer_append_text(&text, "\n\n## Tools\nYou have access to the following tools:\n\n");
    for (uint32_t i = 0; i < tools->length; i++) {
        const weir_json *function = weir_tool_function(&tools->items[i]);
        const weir_json *parameters = weir_json_get(function, "parameters");
        const weir_span name = weir_tool_name(function);
        const weir_span description = weir_span_of_json(weir_json_get(function, "description"));
        weir_buffer_append_text(&text, "### ");
        weir_buffer_append(&text, name.text, name.length);
        weir_buffer_append_text(&text, "\nDescription: ");
        weir_buffer_append(&text, description.text, description.length);
        weir_buffer_append_text(&text, "\n\nParameters: ");
        if (parameters) weir_json_write(&text, parameters, WEIR_STYLE_SPACED);
        weir_buffer_append_text(&text, parameters ? "\n\n" : "{}\n\n");
    }
    return weir_turn_add_buffer(request, system, &text) &&
           weir_turn_add_markup(request, system,
                                "IMPORTANT: ALWAYS adhere to this exact format for tool use:\n"
                                "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>") &&
           weir_turn_add_markup(request, system, example) &&
           weir_turn_add_markup(
               request, system,
               "<｜tool▁call▁end｜>{additional_tool_calls}<｜tool▁calls▁end｜>\n\nWhere:\n"
               "- `tool_call_name` must be an exact match to one of the available tools\n"
               "- `tool_call_arguments` must be valid JSON that strictly follows the tool's "
               "Parameters Schema\n- For multiple tool calls, ") &&
           weir_turn_add_markup(request, system, joining);
}

static bool declare_for_v3(weir_request *request, weir_turn *system)
{
    return declare(request, system,
                   "function<｜tool▁sep｜>tool_call_name\n```json\ntool_call_arguments\n```",
                   "put each on a new line");
}

static bool declare_for_v31(weir_request *request, weir_turn *system)
{
    return declare(request, system, "tool_call_name<｜tool▁sep｜>tool_call_arguments",
                   "chain them directly without separators or spaces");
}

static void end_thought(weir_writer *w)
{
    weir_write_markup(w, weir_writer_has(w, FENCES_CALLS) ? "\n</think>\n\n" : "</think>");
}

#define TURNS                                                                                      \
    "{{ bos_token }}{% for m in messages %}"                                                       \
    "{{ {'user': '<｜User｜>', 'assistant': '<｜Assistant｜>'}[m.role] }}{{ m.content }}"      \
    "{{ eos_token if m.role == 'assistant' }}{% endfor %}<｜Assistant｜>"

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
    .start_marker = TEXT_BEGIN,
    .sample_call = "<｜tool▁sep｜>Qz2```json{",
    .signatures = {"```json", "<｜Assistant｜><think>\n"},
    .traits = WEIR_CAN_CALL | FENCES_CALLS,
    .stand_in = TURNS "{{ '<think>\n' if '<think>' in weir_hint }}",
    .declare_tools = declare_for_v3,
    .thought_opening = "<think>\n",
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
    .call_marker = SECTION_CALL_BEGIN,
    .thought_marker = SECTION_THINK_END,
    .start_marker = TEXT_BEGIN,
    .sample_call = "<｜tool▁call▁begin｜>Qz2<｜tool▁sep｜>{",
    .signatures = {"<｜tool▁sep｜>"},
    .traits = WEIR_CAN_CALL,
    .stand_in = TURNS "{{ '<think>' if thinking else '</think>' }}",
    .declare_tools = declare_for_v31,
    .thought_opening = "<think>",
    .end_thought = end_thought,
    .syntax = &v31_syntax,
    .read_text = weir_sections_read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

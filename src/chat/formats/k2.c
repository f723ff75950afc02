/* The chat format of Kimi K2 and Kimi-Linear. */
#include <string.h>

#include "chat/formats/call_sections.h"
#include "chat/formats/k2_typescript.h"

enum { END = WEIR_MARKER_END_OF_TURN, SYSTEM, USER, ASSISTANT, MIDDLE };

enum {
    WRITES_THOUGHTS = WEIR_OWN_TRAIT,    /* in every earlier answer, if only empty ones */
    OPENS_THOUGHT = WEIR_OWN_TRAIT << 1, /* the prompt does, and not the model */
    SPACES_TOOLS = WEIR_OWN_TRAIT << 2,
    BREAKS_AFTER_DEFAULT = WEIR_OWN_TRAIT << 3, /* a line feed follows the default system turn */
    DECLARES_TYPESCRIPT = WEIR_OWN_TRAIT << 4,
};

/* The name in a call's id, functions.NAME:N. `*well_formed` says whether all of that was there. */
static weir_span function_name(weir_span id, bool *well_formed)
{
    const bool prefixed = weir_span_take(&id, "functions.");
    size_t end = id.length;
    while (end && id.text[end - 1] >= '0' && id.text[end - 1] <= '9') end--;
    const bool numbered = end && end < id.length && id.text[end - 1] == ':';
    *well_formed = prefixed && numbered;
    return (weir_span){id.text, numbered ? end - 1 : id.length};
}

/* ---- Prompts ---- */

/* The latest assistant message. Calls are numbered through the whole conversation. */
typedef struct {
    const weir_turn *caller;
    size_t first_number, n_results;
} round_of_calls;

static void begin_turn(weir_writer *w, int marker, weir_span name)
{
    weir_write_marker(w, marker);
    weir_write(w, name);
    weir_write_marker(w, MIDDLE);
}

static void write_call_id(weir_writer *w, const round_of_calls *round, size_t index)
{
    const weir_call *call = &round->caller->calls[index];
    bool well_formed;
    if (weir_span_equal(function_name(call->id, &well_formed), call->name) && well_formed) {
        weir_write(w, call->id);
        return;
    }
    weir_write_text(w, "functions.");
    weir_write(w, call->name);
    weir_buffer_printf(&w->segment, ":%zu", round->first_number + index);
}

static void write_calls(weir_writer *w, const round_of_calls *round)
{
    weir_write_marker(w, SECTION_BEGIN);
    for (size_t i = 0; i < round->caller->n_calls; i++) {
        weir_write_marker(w, SECTION_CALL_BEGIN);
        write_call_id(w, round, i);
        weir_write_marker(w, SECTION_SEPARATOR);
        weir_write_arguments(w, &round->caller->calls[i]);
        weir_write_marker(w, SECTION_CALL_END);
    }
    weir_write_marker(w, SECTION_END);
}

static void write_result_heading(weir_writer *w, const weir_turn *turn, round_of_calls *round)
{
    const size_t index = turn->call_id.length ? turn->call : round->n_results;
    round->n_results++;
    weir_write_text(w, "## Return of ");
    if (index < round->caller->n_calls)
        write_call_id(w, round, index);
    else
        weir_write(w, turn->call_id);
    weir_write_text(w, "\n");
}

static void end_thought(weir_writer *w) { weir_write_markup(w, "</think>"); }

/* Thoughts are kept from the first answer after the last that made no call. */
static const weir_turn *first_kept_thought(const weir_request *request)
{
    const weir_turn *first = request->turns + request->n_turns;
    const bool all = weir_setting_or(request->keeps_thoughts, false);
    for (const weir_turn *turn = first; turn > request->turns;) {
        if ((--turn)->role != WEIR_ROLE_ASSISTANT) continue;
        if (!turn->n_calls && !all) break;
        first = turn;
    }
    return first;
}

static void write_thought(weir_writer *w, const weir_turn *turn, const weir_turn *first_kept)
{
    weir_write_markup(w, "<think>");
    if (turn == first_kept) weir_write_mark(w);
    if (turn >= first_kept) weir_write(w, turn->reasoning);
    end_thought(w);
}

static void write_opening(weir_writer *w)
{
    const bool thinks = weir_writer_thinks(w);
    if (!weir_writer_has(w, WEIR_CAN_THINK) || (thinks && !weir_writer_has(w, OPENS_THOUGHT)))
        return;
    weir_write_markup(w, "<think>");
    if (thinks)
        w->prompt->start = WEIR_START_REASONING;
    else
        end_thought(w);
}

static void write_turn(weir_writer *w, const weir_turn *turn, round_of_calls *round,
                       const weir_turn *first_kept)
{
    static const int markers[] = {[WEIR_ROLE_SYSTEM] = SYSTEM,
                                  [WEIR_ROLE_USER] = USER,
                                  [WEIR_ROLE_ASSISTANT] = ASSISTANT,
                                  [WEIR_ROLE_TOOL] = SYSTEM};
    if (turn->role == WEIR_ROLE_ASSISTANT)
        *round = (round_of_calls){turn, round->first_number + round->caller->n_calls, 0};
    begin_turn(w, markers[turn->role],
               turn->name.length ? turn->name : weir_span_of(weir_role_name(turn->role)));
    if (turn->role == WEIR_ROLE_TOOL) write_result_heading(w, turn, round);
    if (turn->role == WEIR_ROLE_ASSISTANT && weir_writer_has(w, WRITES_THOUGHTS))
        write_thought(w, turn, first_kept);
    weir_write_content(w, turn);
    if (turn->n_calls) write_calls(w, round);
    weir_write_marker(w, END);
}

static weir_span default_system_prompt(const weir_tokenizer *t)
{
    if (!t->chat_template.length && strcmp(t->model_type, "kimi_k2") == 0)
        return weir_span_of("You are Kimi, an AI assistant created by Moonshot AI.");
    return weir_template_literal(weir_span_of_buffer(&t->chat_template),
                                 "<|im_system|>system<|im_middle|>", "<|im_end|>");
}

static void write_prompt(weir_writer *w)
{
    static const weir_turn no_caller;
    const weir_request *request = w->request;
    const weir_json *tools = weir_writer_usable_tools(w);
    const weir_span system = default_system_prompt(w->tokenizer);
    if (tools) {
        begin_turn(w, SYSTEM, weir_span_of("tool_declare"));
        if (!weir_writer_has(w, DECLARES_TYPESCRIPT) ||
            !weir_k2_write_typescript(&w->segment, tools))
            weir_write_json(w, tools,
                            weir_writer_has(w, SPACES_TOOLS) ? WEIR_STYLE_SPACED
                                                             : WEIR_STYLE_CANONICAL);
        weir_write_marker(w, END);
    }
    if (system.length && request->turns[0].role != WEIR_ROLE_SYSTEM) {
        begin_turn(w, SYSTEM, weir_span_of("system"));
        weir_write(w, system);
        weir_write_marker(w, END);
        if (weir_writer_has(w, BREAKS_AFTER_DEFAULT)) weir_write_text(w, "\n");
    }
    round_of_calls round = {.caller = &no_caller};
    const weir_turn *first_kept = first_kept_thought(request);
    for (size_t i = 0; i < request->n_turns; i++)
        write_turn(w, &request->turns[i], &round, first_kept);
    begin_turn(w, ASSISTANT, weir_span_of("assistant"));
    write_opening(w);
}

/* ---- Replies ---- */

static weir_span name_in_id(weir_span id) { return function_name(id, &(bool){false}); }

static void read_marker(weir_reader *r, int marker)
{
    weir_sections_read_marker(r, marker, name_in_id);
}

static void read_end(weir_reader *r, bool complete)
{
    weir_sections_read_end(r, complete, name_in_id);
}

static const weir_reply_syntax syntax = {
    .thought_begin = "<think>",
    .thought_end = "</think>",
    .calls_begin = "<|tool_calls_section_begin|>",
    .calls_end = "<|tool_calls_section_end|>",
    .call_begin = "<|tool_call_begin|>functions.",
    .name_end = ":" WEIR_NUMBER "<|tool_call_argument_begin|>",
    .call_end = "<|tool_call_end|>",
    .write_name = weir_write_bare_name,
    .arguments = &weir_spelling_json,
    .numbers_through_history = true,
    .triggers = {"<|tool_call_begin|>", "<|tool_calls_section_begin|>"},
    .call_starts = {"functions." WEIR_TOOL_NAME},
};

const weir_chat_format weir_chat_k2 = {
    .name = "Kimi K2",
    .markers = {"<|im_end|>", "<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>",
                "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>", "<|tool_call_begin|>",
                "<|tool_call_argument_begin|>", "<|tool_call_end|>", "<think>", "</think>"},
    .n_required = SECTION_BEGIN,
    .call_marker = SECTION_CALL_BEGIN,
    .thought_marker = SECTION_THINK_END,
    .traits = WEIR_CAN_CALL,
    .clues = {{"<think></think>", WEIR_CAN_THINK | WRITES_THOUGHTS},
              {"thinking is false", WEIR_CAN_THINK | OPENS_THOUGHT},
              {"tools_ts_str", DECLARES_TYPESCRIPT},
              {"{{ tools | tojson }}", SPACES_TOOLS},
              {"Moonshot AI.<|im_end|>\n  {% endif", BREAKS_AFTER_DEFAULT}},
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &syntax,
    .read_text = weir_sections_read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

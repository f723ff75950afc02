/* The chat format of Kimi K2 and Kimi-Linear. */
#include <string.h>

#include "chat/reader.h"
#include "chat/writer.h"

enum {
    END = WEIR_MARKER_END_OF_TURN,
    SYSTEM,
    USER,
    ASSISTANT,
    MIDDLE,
    CALLS_BEGIN,
    CALLS_END,
    CALL_BEGIN,
    ARGUMENTS_BEGIN,
    CALL_END,
    THINK_BEGIN,
    THINK_END,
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
    weir_write_marker(w, CALLS_BEGIN);
    for (size_t i = 0; i < round->caller->n_calls; i++) {
        weir_write_marker(w, CALL_BEGIN);
        write_call_id(w, round, i);
        weir_write_marker(w, ARGUMENTS_BEGIN);
        weir_write_arguments(w, &round->caller->calls[i]);
        weir_write_marker(w, CALL_END);
    }
    weir_write_marker(w, CALLS_END);
}

static void write_result_heading(weir_writer *w, const weir_turn *turn, round_of_calls *round)
{
    const size_t index =
        turn->call_id.length ? weir_turn_find_call(round->caller, turn->call_id) : round->n_results;
    round->n_results++;
    weir_write_text(w, "## Return of ");
    if (index < round->caller->n_calls)
        write_call_id(w, round, index);
    else
        weir_write(w, turn->call_id);
    weir_write_text(w, "\n");
}

static void write_turn(weir_writer *w, const weir_turn *turn, round_of_calls *round)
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
        weir_write_json(w, tools, WEIR_STYLE_CANONICAL);
        weir_write_marker(w, END);
    }
    if (system.length && request->turns[0].role != WEIR_ROLE_SYSTEM) {
        begin_turn(w, SYSTEM, weir_span_of("system"));
        weir_write(w, system);
        weir_write_marker(w, END);
    }
    round_of_calls round = {.caller = &no_caller};
    for (size_t i = 0; i < request->n_turns; i++) write_turn(w, &request->turns[i], &round);
    begin_turn(w, ASSISTANT, weir_span_of("assistant"));
}

/* ---- Replies ---- */

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    BETWEEN_CALLS,
    IN_ID,
    IN_ARGUMENTS,
};

static void read_text(weir_reader *r, weir_span text)
{
    if (r->state.place == IN_CONTENT) weir_emit_content(r, text);
    if (r->state.place == IN_THINK) weir_emit_reasoning(r, text);
    if (r->state.place >= IN_ID) weir_buffer_append(&r->state.held, text.text, text.length);
}

/* Sends a call's arguments, which are held so that they can be trimmed. */
static void read_end(weir_reader *r, bool complete)
{
    const weir_span json = weir_span_trim(weir_span_of_buffer(&r->state.held));
    if (r->state.place == IN_ARGUMENTS)
        weir_emit_arguments(r, json.length || !complete ? json : weir_span_of("{}"));
}

static void move_to(weir_reader *r, int place)
{
    read_end(r, true);
    weir_buffer_truncate(&r->state.held, 0);
    r->state.place = place;
}

static void begin_arguments(weir_reader *r)
{
    bool well_formed;
    const weir_span id = weir_span_trim(weir_span_of_buffer(&r->state.held));
    const weir_span name = function_name(id, &well_formed);
    if (name.length) weir_emit_call(r, name);
    move_to(r, name.length ? IN_ARGUMENTS : BETWEEN_CALLS);
}

static void read_marker(weir_reader *r, int marker)
{
    const int place = r->state.place;
    if (marker == CALLS_BEGIN || (marker == CALL_END && place >= IN_ID)) move_to(r, BETWEEN_CALLS);
    if (marker == CALLS_END || (marker == THINK_END && place == IN_THINK)) move_to(r, IN_CONTENT);
    if (marker == CALL_BEGIN) move_to(r, IN_ID);
    if (marker == ARGUMENTS_BEGIN && place == IN_ID) begin_arguments(r);
    if (marker == THINK_BEGIN && place == IN_CONTENT) move_to(r, IN_THINK);
}

static void end_thought(weir_writer *w)
{
    if (w->tokenizer->marker_ids[THINK_END] == WEIR_NO_TOKEN) return;
    weir_write_marker(w, THINK_END);
}

const weir_chat_format weir_chat_k2 = {
    .name = "Kimi K2",
    .markers = {"<|im_end|>", "<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>",
                "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>", "<|tool_call_begin|>",
                "<|tool_call_argument_begin|>", "<|tool_call_end|>", "<think>", "</think>"},
    .n_required = CALLS_BEGIN,
    .write = write_prompt,
    .end_thought = end_thought,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
};

/* Writes Gemma 4's turns. One turn of the model's holds all its calls, their results, and what it
 * says until the user speaks again. */
#include "chat/formats/gemma4.h"

enum {
    SHUTS_THOUGHT = WEIR_OWN_TRAIT,        /* with thinking off, the prompt holds an empty one */
    REOPENS_THOUGHT = WEIR_OWN_TRAIT << 1, /* after results */
};

static void begin_turn(weir_writer *w, weir_role role)
{
    weir_write_marker(w, GEMMA_TURN_BEGIN);
    weir_buffer_printf(&w->segment, "%s\n",
                       role == WEIR_ROLE_ASSISTANT ? "model" : weir_role_name(role));
}

static void end_turn(weir_writer *w) { weir_write_markup(w, "<turn|>\n"); }

static void begin_thought(weir_writer *w) { weir_write_markup(w, "<|channel>thought\n"); }

static void end_thought(weir_writer *w) { weir_write_markup(w, "\n<channel|>"); }

/* Each part is trimmed by itself. */
static void write_content(weir_writer *w, const weir_turn *turn, const char *after_part)
{
    weir_write_content_start(w, turn);
    for (size_t i = 0; i < turn->n_parts; i++) {
        weir_turn one = *turn;
        one.parts += i;
        one.n_parts = 1;
        if (i + 1 < turn->n_parts) one.attachment_end = NULL;
        weir_write_trimmed_content(w, &one);
        weir_write_text(w, after_part);
    }
}

/* Returns how many turns it took. */
static size_t write_system(weir_writer *w)
{
    const weir_turn *first = w->request->turns;
    const weir_json *tools = weir_writer_usable_tools(w);
    const bool given = first->role == WEIR_ROLE_SYSTEM;
    if (!given && !tools && !weir_writer_thinks(w)) return 0;
    begin_turn(w, WEIR_ROLE_SYSTEM);
    if (weir_writer_thinks(w)) {
        weir_write_marker(w, GEMMA_THINK);
        weir_write_text(w, "\n");
    }
    if (given) write_content(w, first, first->has_part_list ? " " : "");
    for (uint32_t i = 0; tools && i < tools->length; i++) {
        weir_write_marker(w, GEMMA_TOOL_BEGIN);
        weir_gemma4_declare(w, weir_tool_function(&tools->items[i]));
        weir_write_marker(w, GEMMA_TOOL_END);
    }
    end_turn(w);
    return given;
}

static void write_call(weir_writer *w, const weir_call *call)
{
    weir_write_marker(w, GEMMA_CALL_BEGIN);
    weir_write_text(w, "call:");
    weir_write(w, call->name);
    weir_write_text(w, "{");
    weir_write_arguments_with(w, call, weir_gemma4_write_arguments);
    weir_write_text(w, "}");
    weir_write_marker(w, GEMMA_CALL_END);
}

static void write_result(weir_writer *w, const weir_turn *result, const weir_turn *caller)
{
    const size_t call = result->call;
    weir_write_marker(w, GEMMA_RESULT_BEGIN);
    weir_write_text(w, "response:");
    weir_write(w, call < caller->n_calls ? caller->calls[call].name
                  : result->name.length  ? result->name
                                         : weir_span_of(WEIR_UNKNOWN_TOOL));
    weir_write_text(w, "{value:");
    weir_write_marker(w, GEMMA_QUOTE);
    weir_write_content(w, result);
    weir_write_marker(w, GEMMA_QUOTE);
    weir_write_text(w, "}");
    weir_write_marker(w, GEMMA_RESULT_END);
}

/* Writes a message and the `n_results` that follow it. Its content comes after those. */
static void write_answer(weir_writer *w, const weir_turn *turn, size_t n_results, bool in_round)
{
    const bool kept = weir_setting_or(w->request->keeps_thoughts, false);
    if (turn->reasoning.length && (in_round || (kept && turn->n_calls))) {
        begin_thought(w);
        weir_write(w, turn->reasoning);
        end_thought(w);
    }
    for (size_t i = 0; i < turn->n_calls; i++) write_call(w, &turn->calls[i]);
    for (size_t i = 1; i <= n_results; i++) write_result(w, turn + i, turn);
    write_content(w, turn, "");
}

static size_t count_results(const weir_turn *turn, const weir_turn *end)
{
    size_t n = 0;
    while (turn + n < end && turn[n].role == WEIR_ROLE_TOOL) n++;
    return n;
}

/* The rest of the model's turn is all that history will have of the reply. */
static void write_opening(weir_writer *w, const weir_turn *caller)
{
    const bool thinks = weir_writer_thinks(w);
    if (!caller) begin_turn(w, WEIR_ROLE_ASSISTANT);
    if (!caller && !thinks && weir_writer_has(w, SHUTS_THOUGHT)) {
        weir_write_mark(w);
        begin_thought(w);
        weir_write_marker(w, GEMMA_CHANNEL_END);
    }
    const bool closes = caller && !weir_turn_is_blank(caller);
    const bool reopens = caller && thinks && weir_writer_has(w, REOPENS_THOUGHT);
    if (closes || reopens || (!caller && thinks)) weir_write_mark(w);
    if (closes) end_turn(w);
    if (!reopens) return;
    begin_thought(w);
    w->prompt->start = WEIR_START_REASONING;
}

static void write_prompt(weir_writer *w)
{
    static const weir_turn no_caller;
    const weir_turn *turns = w->request->turns, *end = turns + w->request->n_turns;
    const weir_turn *first_answer = turns + weir_request_first_answer(w->request);
    const weir_turn *caller = NULL; /* whose results end the conversation */
    bool is_open = false;           /* the model's turn */
    weir_write_marker(w, GEMMA_TEXT_BEGIN);
    for (const weir_turn *turn = turns + write_system(w), *next; turn < end; turn = next) {
        const bool orphans = turn->role == WEIR_ROLE_TOOL;
        const bool answers = orphans || turn->role == WEIR_ROLE_ASSISTANT;
        const size_t n_results = answers ? count_results(turn + 1, end) : 0;
        next = turn + 1 + n_results;
        if (!is_open) begin_turn(w, answers ? WEIR_ROLE_ASSISTANT : turn->role);
        if (turn == first_answer && weir_writer_thinks(w)) weir_write_mark(w);
        for (const weir_turn *result = turn; orphans && result < next; result++)
            write_result(w, result, &no_caller);
        if (!answers) write_content(w, turn, "");
        if (answers && !orphans) write_answer(w, turn, n_results, turn >= first_answer);
        if (next == end && (orphans || n_results)) caller = orphans ? &no_caller : turn;
        is_open = caller || (answers && next < end && next->role == WEIR_ROLE_ASSISTANT);
        if (!is_open) end_turn(w);
    }
    write_opening(w, caller);
}

const weir_chat_format weir_chat_gemma4 = {
    .name = "Gemma 4",
    .markers = {"<turn|>", "<|turn>", "<bos>", "<|channel>", "<channel|>", "<|think|>", "<|tool>",
                "<tool|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>",
                "<|\"|>"},
    .n_required = GEMMA_CHANNEL_BEGIN,
    .call_marker = GEMMA_CALL_BEGIN,
    .thought_marker = GEMMA_CHANNEL_END,
    .stop_marker = GEMMA_RESULT_BEGIN,
    .signatures = {"<|turn>"},
    .traits = WEIR_CAN_CALL | WEIR_CAN_THINK | WEIR_THINKS_IF_ASKED,
    .clues = {{"<|channel>thought\\n<channel|>", SHUTS_THOUGHT},
              {"<|channel>thought\n<channel|>", SHUTS_THOUGHT},
              {"== 'tool_response' and enable_thinking", REOPENS_THOUGHT}},
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &weir_gemma4_syntax,
    .read_text = weir_gemma4_read_text,
    .read_marker = weir_gemma4_read_marker,
    .read_end = weir_gemma4_read_end,
    .is_in_string = weir_gemma4_is_in_string,
};

/* Llama 3's chat format. From 3.1 on there is always a system turn, which opens with two dates, and
 * a reply that is one JSON object may be a call. The words about tools are the publisher's. */
#include "chat/formats/json_calls.h"
#include "chat/writer.h"

enum {
    END = WEIR_MARKER_END_OF_TURN,
    TEXT_BEGIN,
    HEADER_BEGIN,
    HEADER_END,
    CALL_BEGIN,
    END_OF_CALL,
};

enum {
    HAS_DATES = WEIR_OWN_TRAIT,
    ASKS_FOR_TODAY = WEIR_OWN_TRAIT << 1, /* 3.2 does; 3.1's template holds a fixed day */
};

/* ---- Prompts ---- */

static void begin_turn(weir_writer *w, weir_role role)
{
    weir_write_marker(w, HEADER_BEGIN);
    weir_write_text(w, role == WEIR_ROLE_TOOL ? "ipython" : weir_role_name(role));
    weir_write_marker(w, HEADER_END);
    weir_write_text(w, "\n\n");
}

static void write_dates(weir_writer *w)
{
    weir_write_text(w, "Cutting Knowledge Date: December 2023\nToday Date: ");
    if (weir_writer_has(w, ASKS_FOR_TODAY))
        weir_write_date(w, WEIR_DATE_DAY_FIRST);
    else
        weir_write_text(w, "26 Jul 2024");
    weir_write_text(w, "\n\n");
}

static void write_tools(weir_writer *w, const weir_json *tools)
{
    weir_write_text(w, "Given the following functions, please respond with a JSON for a function "
                       "call with its proper arguments that best answers the given prompt.\n\n"
                       "Respond in the format {\"name\": function name, \"parameters\": dictionary "
                       "of argument name and its value}.Do not use variables.\n\n");
    for (uint32_t i = 0; i < tools->length; i++) {
        weir_write_json(w, &tools->items[i], WEIR_STYLE_INDENTED);
        weir_write_text(w, "\n\n");
    }
}

/* The model makes one call a turn, and says nothing beside it. */
static void write_call(weir_writer *w, const weir_turn *turn, const weir_call *call)
{
    begin_turn(w, WEIR_ROLE_ASSISTANT);
    weir_write_content_start(w, turn);
    weir_write_text(w, "{\"name\": ");
    weir_json_quote(&w->segment, call->name.text, call->name.length);
    weir_write_text(w, ", \"parameters\": ");
    weir_write_arguments_with(w, call, weir_write_spaced_json);
    weir_write_text(w, "}");
    weir_write_marker(w, END);
}

/* As a JSON string. */
static void write_result(weir_writer *w, const weir_turn *turn)
{
    const size_t start = w->segment.length;
    weir_buffer quoted = {.quota = w->segment.quota};
    weir_write_content(w, turn);
    const weir_span text = weir_span_skip(weir_span_of_buffer(&w->segment), start);
    weir_json_quote(&quoted, text.text, text.length);
    weir_buffer_truncate(&w->segment, start);
    weir_write(w, weir_span_of_buffer(&quoted));
    w->segment.failed |= quoted.failed;
    weir_buffer_free(&quoted);
}

static void write_turn(weir_writer *w, const weir_turn *turn)
{
    for (size_t i = 0; i < turn->n_calls; i++) write_call(w, turn, &turn->calls[i]);
    if (turn->n_calls) return;
    begin_turn(w, turn->role);
    (turn->role == WEIR_ROLE_TOOL ? write_result : weir_write_trimmed_content)(w, turn);
    weir_write_marker(w, END);
}

static void write_prompt(weir_writer *w)
{
    const weir_turn *turn = w->request->turns, *end = turn + w->request->n_turns;
    const weir_json *tools = weir_writer_usable_tools(w);
    weir_write_marker(w, TEXT_BEGIN);
    if (weir_writer_has(w, HAS_DATES)) {
        begin_turn(w, WEIR_ROLE_SYSTEM);
        if (tools) weir_write_text(w, "Environment: ipython\n");
        write_dates(w);
        if (turn->role == WEIR_ROLE_SYSTEM) weir_write_trimmed_content(w, turn++);
        weir_write_marker(w, END);
    }
    if (tools) {
        begin_turn(w, WEIR_ROLE_USER);
        write_tools(w, tools);
        if (turn < end && turn->role == WEIR_ROLE_USER) weir_write_trimmed_content(w, turn++);
        weir_write_marker(w, END);
    }
    for (; turn < end; turn++) write_turn(w, turn);
    begin_turn(w, WEIR_ROLE_ASSISTANT);
}

/* ---- Replies ---- */

enum { AT_START = WEIR_START_CONTENT, IN_CONTENT = WEIR_START_RAW, IN_OBJECT, IN_CALL };

static void read_text(weir_reader *r, weir_span text)
{
    if (r->state.place == AT_START)
        r->state.place = r->has_tools && *text.text == '{' ? IN_OBJECT : IN_CONTENT;
    if (r->state.place == IN_CONTENT)
        weir_emit_content(r, text);
    else
        weir_json_calls_read(r, text, r->state.place == IN_OBJECT);
}

static void read_end(weir_reader *r, bool complete)
{
    weir_span text = weir_span_of_buffer(&r->state.held);
    if (r->state.place == IN_OBJECT && !complete && !weir_span_take(&text, "{\"name\":"))
        weir_emit_content(r, text);
    if (r->state.place >= IN_OBJECT) weir_json_calls_end(r, complete, r->state.place == IN_OBJECT);
}

static void read_marker(weir_reader *r, int marker)
{
    if (marker != CALL_BEGIN) return;
    read_end(r, true);
    r->state.place = IN_CALL;
}

#define CALL                                                                                       \
    .call_begin = JSON_NAME, .name_end = JSON_ARGUMENTS("parameters"), .call_end = WEIR_GAP "}",   \
    .write_name = weir_write_json_text, .arguments = &weir_spelling_json,                          \
    .call_is_whole_reply = true

static const weir_reply_syntax unforced = {
    CALL,
    .calls_begin = WEIR_OPTIONAL("<|python_tag|>"),
    .calls_end_turn = true,
};

static const weir_reply_syntax syntax = {
    CALL,
    .triggers = {"<|python_tag|>", WEIR_END "{\"name\":"},
    .unforced = &unforced,
};

const weir_chat_format weir_chat_llama3 = {
    .name = "Llama 3",
    .markers = {"<|eot_id|>", "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>",
                "<|python_tag|>", "<|eom_id|>"},
    .n_required = CALL_BEGIN,
    .stop_marker = END_OF_CALL,
    .signatures = {"<|start_header_id|>"},
    .clues = {{"Cutting Knowledge Date", HAS_DATES},
              {"strftime_now", ASKS_FOR_TODAY},
              {"Environment: ipython", WEIR_CAN_CALL}},
    .write = write_prompt,
    .syntax = &syntax,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

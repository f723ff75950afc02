/* The chat format of Granite 3.1. The model calls tools by writing <|tool_call|> and then a JSON
 * list of {"name", "arguments"}. The default system prompt's words are the publisher's. */
#include "chat/formats/json_calls.h"
#include "chat/writer.h"

enum { END = WEIR_MARKER_END_OF_TURN, ROLE_BEGIN, ROLE_END, TOOL_CALL };

/* ---- Prompts ---- */

static void begin_turn(weir_writer *w, const char *role)
{
    weir_write_marker(w, ROLE_BEGIN);
    weir_write_text(w, role);
    weir_write_marker(w, ROLE_END);
}

static void end_turn(weir_writer *w)
{
    weir_write_marker(w, END);
    weir_write_text(w, "\n");
}

static void write_default_system_prompt(weir_writer *w, bool has_tools)
{
    weir_write_text(w, "Knowledge Cutoff Date: April 2024.\nToday's Date: ");
    weir_write_date(w, WEIR_DATE_MONTH_FIRST);
    weir_write_text(w, ".\nYou are Granite, developed by IBM. You are a helpful AI assistant");
    if (has_tools) {
        weir_write_text(w, " with access to the following tools. When a tool is required to answer "
                           "the user's query, respond with ");
        weir_write_marker(w, TOOL_CALL);
        weir_write_text(w, " followed by a JSON list of tools used. If a tool does not exist in "
                           "the provided list of tools, notify the user that you do not have the "
                           "ability to fulfill the request");
    }
    weir_write_text(w, ".");
}

/* The publisher's template leaves earlier calls out; they are written here as the model would. */
static void write_calls(weir_writer *w, const weir_turn *turn)
{
    weir_write_marker(w, TOOL_CALL);
    for (size_t i = 0; i < turn->n_calls; i++) {
        const weir_call *call = &turn->calls[i];
        weir_write_text(w, i ? ", {\"name\": " : "[{\"name\": ");
        weir_json_quote(&w->segment, call->name.text, call->name.length);
        weir_write_text(w, ", \"arguments\": ");
        weir_write_arguments(w, call);
        weir_write_text(w, "}");
    }
    weir_write_text(w, "]");
}

static void write_prompt(weir_writer *w)
{
    const weir_turn *turn = w->request->turns, *end = turn + w->request->n_turns;
    const weir_json *tools = weir_writer_usable_tools(w);
    begin_turn(w, "system");
    if (turn->role == WEIR_ROLE_SYSTEM)
        weir_write_content(w, turn++);
    else
        write_default_system_prompt(w, tools != NULL);
    end_turn(w);
    if (tools) {
        begin_turn(w, "tools");
        weir_write_json(w, tools, WEIR_STYLE_INDENTED);
        end_turn(w);
    }
    for (; turn < end; turn++) {
        begin_turn(w, weir_role_name(turn->role));
        weir_write_content(w, turn);
        if (turn->n_calls) write_calls(w, turn);
        end_turn(w);
    }
    begin_turn(w, "assistant");
}

/* ---- Replies ---- */

enum { IN_CONTENT = WEIR_START_CONTENT, IN_CALLS = WEIR_START_RAW };

/* The model often opens a reply of calls with this text instead of its token. */
static const char spelled_marker[] = "<tool_call>";

/* The reply's start is held while it may be that text. After that, `header` is set. */
static void release_held(weir_reader *r)
{
    weir_emit_content(r, weir_span_of_buffer(&r->state.held));
    weir_buffer_truncate(&r->state.held, 0);
    r->state.header = true;
}

static void read_text(weir_reader *r, weir_span text)
{
    weir_buffer *held = &r->state.held;
    while (r->state.place == IN_CONTENT && !r->state.header && text.length) {
        if (!r->has_tools || *text.text != spelled_marker[held->length]) {
            release_held(r);
            break;
        }
        weir_buffer_append(held, text.text, 1);
        text = weir_span_skip(text, 1);
        if (!spelled_marker[held->length]) r->state.place = IN_CALLS;
    }
    if (r->state.place == IN_CALLS)
        weir_json_calls_read(r, text, false);
    else
        weir_emit_content(r, text);
}

static void read_end(weir_reader *r, bool complete)
{
    if (r->state.place == IN_CALLS)
        weir_json_calls_end(r, complete, false);
    else
        release_held(r);
}

static void read_marker(weir_reader *r, int marker)
{
    if (marker != TOOL_CALL) return;
    read_end(r, true);
    r->state.place = IN_CALLS;
}

static const weir_reply_syntax syntax = {
    .calls_begin = "<|tool_call|>[" WEIR_GAP,
    .spelled_marker = spelled_marker,
    .after_spelled_marker = WEIR_GAP "[" WEIR_GAP,
    .between_calls = "," WEIR_GAP,
    .calls_end = WEIR_GAP "]",
    .call_begin = JSON_NAME,
    .name_end = JSON_ARGUMENTS("arguments"),
    .call_end = WEIR_GAP "}",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
    .triggers = {"<|tool_call|>", WEIR_END "<tool_call>"},
    .calls_end_turn = true,
    .call_starts = {"<tool_call>[", "<tool_call>{", "[" JSON_CALL_START},
};

const weir_chat_format weir_chat_granite = {
    .name = "Granite",
    .markers = {"<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>"},
    .n_required = TOOL_CALL,
    .signatures = {"<|start_of_role|>tools<|end_of_role|>"},
    .traits = WEIR_CAN_CALL,
    .write = write_prompt,
    .syntax = &syntax,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

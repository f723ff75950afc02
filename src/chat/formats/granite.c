/* The chat format of Granite 3.1. The model calls tools by writing <|tool_call|> and then a JSON
 * list of {"name", "arguments"}. */
#include "chat/formats/json_calls.h"

enum { END = WEIR_MARKER_END_OF_TURN, ROLE_BEGIN, ROLE_END, TOOL_CALL };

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
    .call_marker = TOOL_CALL,
    .sample_call = "<|tool_call|>[{\"name\":\"Qz2\"",
    .signatures = {"<|start_of_role|>tools<|end_of_role|>",
                   "<|start_of_role|>available_tools<|end_of_role|>"},
    .traits = WEIR_CAN_CALL,
    .stand_in = WEIR_PLAIN_TURNS("<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>\n"),
    .calls = &(const weir_call_spelling){"<|tool_call|>[", "{\"name\": ", ", \"arguments\": ", "}",
                                         ", ", .end = "]"},
    .syntax = &syntax,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

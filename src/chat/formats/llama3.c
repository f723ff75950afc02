/* Llama 3's replies. From 3.1 on, one that is a JSON object may be a call. */
#include "chat/formats/json_calls.h"

enum {
    END = WEIR_MARKER_END_OF_TURN,
    TEXT_BEGIN,
    HEADER_BEGIN,
    HEADER_END,
    CALL_BEGIN,
    END_OF_CALL,
};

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
    .start_marker = TEXT_BEGIN,
    .sample_call = "{\"name\":\"Qz2\",\"parameters\":{\"Qz3\":\"Qz4\"}}",
    .signatures = {"<|start_header_id|>"},
    .traits = WEIR_CAN_CALL,
    .stand_in = "{{ bos_token }}" WEIR_PLAIN_TURNS("<|start_header_id|>", "<|end_header_id|>\n\n",
                                                   "<|eot_id|>"),
    .syntax = &syntax,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = weir_json_is_in_string,
};

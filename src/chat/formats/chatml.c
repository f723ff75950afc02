/* Replies with a thought between <think> and </think>, and with calls as Qwen2.5 and 3 write them.
 */
#include "chat/formats/chatml.h"

#include "chat/writer.h"

static void end_thought(weir_writer *w) { weir_write_markup(w, "</think>\n\n"); }

enum { IN_CONTENT = WEIR_START_CONTENT, IN_THINK = WEIR_START_REASONING, IN_CALL };

void weir_chatml_read_text(weir_reader *r, weir_span text)
{
    if (r->state.place == IN_CALL)
        weir_json_calls_read(r, text, false);
    else
        weir_emit_prose(r, text);
}

void weir_chatml_read_end(weir_reader *r, bool complete)
{
    if (r->state.place == IN_CALL) weir_json_calls_end(r, complete, false);
}

void weir_chatml_read_marker(weir_reader *r, int marker)
{
    const int place = r->state.place;
    if (marker == CHATML_CALL_BEGIN || (marker == CHATML_CALL_END && place == IN_CALL)) {
        weir_chatml_read_end(r, true);
        weir_reader_move(r, marker == CHATML_CALL_BEGIN ? IN_CALL : IN_CONTENT);
    } else if (place == IN_CALL) {
        weir_chatml_read_text(r, weir_span_of(r->format->markers[marker]));
    } else if (marker == CHATML_THINK_BEGIN && place == IN_CONTENT) {
        weir_reader_move(r, IN_THINK);
    } else if (marker == CHATML_THINK_END && place == IN_THINK) {
        weir_reader_move(r, IN_CONTENT);
    }
}

const weir_reply_syntax weir_qwen_json_call = {
    .call_begin = "<tool_call>" WEIR_GAP JSON_NAME,
    .name_end = JSON_ARGUMENTS("arguments"),
    .call_end = WEIR_GAP "}",
    .closer = "</tool_call>",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
};

const weir_chat_format weir_chat_chatml = {
    .name = "ChatML",
    .markers = {CHATML_MARKERS},
    .n_required = CHATML_THINK_BEGIN,
    .thought_marker = CHATML_THINK_END,
    .signatures = {"<|im_start|>assistant\n"},
    .traits = WEIR_CAN_THINK,
    .stand_in = CHATML_TURNS,
    .thought_opening = "<think>\n",
    .end_thought = end_thought,
    .syntax = &(const weir_reply_syntax){CHATML_THOUGHT},
    .read_text = weir_chatml_read_text,
    .read_marker = weir_chatml_read_marker,
};

const weir_chat_format weir_chat_custom = {
    .name = "custom",
    .markers = {"", "", "<think>", "</think>"},
    .thought_marker = CHATML_THINK_END,
    .traits = WEIR_CAN_THINK,
    .thought_opening = "<think>\n",
    .end_thought = end_thought,
    .syntax = &(const weir_reply_syntax){CHATML_THOUGHT},
    .read_text = weir_chatml_read_text,
    .read_marker = weir_chatml_read_marker,
};

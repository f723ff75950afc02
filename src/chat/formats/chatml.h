/* ChatML, and Qwen's formats, which add thoughts and tools to it. */
#ifndef WEIR_CHAT_FORMATS_CHATML_H
#define WEIR_CHAT_FORMATS_CHATML_H

#include "chat/formats/json_calls.h"

enum {
    CHATML_END = WEIR_MARKER_END_OF_TURN,
    CHATML_START,
    CHATML_THINK_BEGIN,
    CHATML_THINK_END,
    CHATML_CALL_BEGIN,
    CHATML_CALL_END,
    CHATML_RESULT_BEGIN,
    CHATML_RESULT_END,
};

#define CHATML_MARKERS "<|im_end|>", "<|im_start|>", "<think>", "</think>"
#define QWEN_MARKERS                                                                               \
    CHATML_MARKERS, "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"
#define CHATML_TURNS WEIR_PLAIN_TURNS("<|im_start|>", "\n", "<|im_end|>\n")
#define CHATML_THOUGHT .thought_begin = "<think>", .thought_end = "</think>\n\n"
#define QWEN_CALLS(start)                                                                          \
    .triggers = {"<tool_call>"}, .structural_markers = 1U << CHATML_START,                         \
    .call_starts = {start, "<tool_call>" start, JSON_CALL_START}

/* Replies whose calls are JSON, or that have none. */
extern const weir_reply_syntax weir_qwen_json_call; /* unforced */
void weir_chatml_read_text(weir_reader *r, weir_span text);
void weir_chatml_read_marker(weir_reader *r, int marker);
void weir_chatml_read_end(weir_reader *r, bool complete);

/* Replies whose calls are Qwen3.5's elements. */
extern const weir_reply_syntax weir_qwen35_syntax;
void weir_qwen35_read_text(weir_reader *r, weir_span text);
void weir_qwen35_read_marker(weir_reader *r, int marker);
void weir_qwen35_read_end(weir_reader *r, bool complete);
bool weir_qwen35_is_in_string(const weir_reader *r);

#endif

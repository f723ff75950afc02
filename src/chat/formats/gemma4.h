/* Gemma 4's chat format. gemma4.c writes its turns, gemma4_tools.c its declarations and values, and
 * gemma4_reply.c reads it. A value is JSON without spaces, in which keys are bare and a string
 * stands unescaped between two quote tokens. */
#ifndef WEIR_CHAT_FORMATS_GEMMA4_H
#define WEIR_CHAT_FORMATS_GEMMA4_H

#include "chat/reader.h"
#include "chat/writer.h"

enum {
    GEMMA_TURN_END = WEIR_MARKER_END_OF_TURN,
    GEMMA_TURN_BEGIN,
    GEMMA_TEXT_BEGIN,
    GEMMA_CHANNEL_BEGIN,
    GEMMA_CHANNEL_END,
    GEMMA_THINK,
    GEMMA_TOOL_BEGIN,
    GEMMA_TOOL_END,
    GEMMA_CALL_BEGIN,
    GEMMA_CALL_END,
    GEMMA_RESULT_BEGIN,
    GEMMA_RESULT_END,
    GEMMA_QUOTE,
};

void weir_gemma4_declare(weir_writer *w, const weir_json *function);
/* Without the braces. */
void weir_gemma4_write_arguments(weir_writer *w, const weir_json *arguments);

extern const weir_reply_syntax weir_gemma4_syntax;
void weir_gemma4_read_text(weir_reader *r, weir_span text);
void weir_gemma4_read_marker(weir_reader *r, int marker);
void weir_gemma4_read_end(weir_reader *r, bool complete);
bool weir_gemma4_is_in_string(const weir_reader *r);

#endif

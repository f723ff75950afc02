/* Kimi K3's markup, XTML: <|open|>tag key="value"<|sep|> ... <|close|>tag<|sep|>. k3.c writes it
 * and k3_reply.c reads it. */
#ifndef WEIR_CHAT_FORMATS_K3_H
#define WEIR_CHAT_FORMATS_K3_H

#include "chat/reader.h"

enum {
    K3_END_OF_MESSAGE = WEIR_MARKER_END_OF_TURN,
    K3_OPEN,
    K3_CLOSE,
    K3_SEPARATOR,
    K3_MEDIA_BEGIN,
    K3_MEDIA_CONTENT,
    K3_MEDIA_PAD,
    K3_MEDIA_END,
};

extern const weir_reply_syntax weir_k3_syntax;
void weir_k3_read_text(weir_reader *r, weir_span text);
void weir_k3_read_marker(weir_reader *r, int marker);
void weir_k3_read_end(weir_reader *r, bool complete);

#endif

/* Base64 (RFC 4648), as rank files and data URLs hold it. */
#ifndef WEIR_TEXT_BASE64_H
#define WEIR_TEXT_BASE64_H

#include "text/span.h"

/* As weir_decode_base64. Bits that fill no byte are dropped. */
bool weir_base64_decode(weir_span text, unsigned char *bytes, size_t *n_bytes);
/* The same onto a buffer, which reports a lack of memory itself. */
bool weir_base64_append(weir_span text, weir_buffer *out);
void weir_base64_encode(weir_span bytes, weir_buffer *out);

#endif

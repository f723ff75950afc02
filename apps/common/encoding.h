/* Turns text as editors save it into UTF-8 with plain newlines. */
#ifndef WEIR_COMMON_ENCODING_H
#define WEIR_COMMON_ENCODING_H

#include "common/bytes.h"

#define NOT_UTF8 UINT32_MAX
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/* The first character of `text`, which is not empty, and its width. NOT_UTF8 has width 1. */
uint32_t utf8_next(const char *text, size_t length, size_t *width);

/* Decodes UTF-16, drops a byte-order mark, and turns CRLF and CR into LF. Any other encoding is
 * refused, with `name` in the message. */
weir_status normalise_text(byte_buffer *text, const char *name, weir_error *err);

#endif

/* Base64 (RFC 4648), as rank files and data URLs hold it. */
#ifndef WEIR_TEXT_BASE64_H
#define WEIR_TEXT_BASE64_H

#include "text/span.h"

/* Appends the bytes. Padding is optional and line breaks are skipped; false for anything else. */
bool weir_base64_decode(weir_span text, weir_buffer *out);

#endif

/* Unicode normalisation form C. */
#ifndef WEIR_TEXT_NFC_H
#define WEIR_TEXT_NFC_H

#include "text/span.h"

/* Appends the normal form of `text`, of at most 1 GiB. Bytes that are not UTF-8 pass through. */
void weir_nfc(weir_span text, weir_buffer *out);

#endif

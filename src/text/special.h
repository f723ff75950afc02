/* Encodes text in which the spelling of a control token stands for that token. */
#ifndef WEIR_TEXT_SPECIAL_H
#define WEIR_TEXT_SPECIAL_H

#include "text/encoding.h"

/* As weir_encode. Where several control tokens start at one place, the longest wins. */
weir_status weir_encode_special(const weir_encoding *encoding, weir_span text, weir_buffer *ids,
                                weir_error *err);

#endif

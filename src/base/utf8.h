/* UTF-8, and the other encodings in which people save text. */
#ifndef WEIR_BASE_UTF8_H
#define WEIR_BASE_UTF8_H

#include "base/buffer.h"

enum {
    WEIR_UTF8_REPLACEMENT = 0xfffd,
    WEIR_UTF8_INVALID = 0x110000,    /* no valid character starts with these bytes */
    WEIR_UTF8_INCOMPLETE = 0x110001, /* the text ends inside a character */
};

/* Decodes the first character of `length` > 0 bytes and returns the bytes used. For bad input that
 * is the longest prefix that could have been valid, and at least 1, as Unicode recommends. */
size_t weir_utf8_decode(const char *text, size_t length, uint32_t *code);

/* Writes 1 to 4 bytes and returns how many. A surrogate is written as U+FFFD. */
size_t weir_utf8_encode(uint32_t code, char *out);

/* If `*code` and `low` are a surrogate pair, makes `*code` their character. */
bool weir_utf16_join(uint32_t *code, uint32_t low);

/* Skips a byte-order mark. If it announces UTF-16, recodes into `recoded` and points there. */
void weir_utf8_from_file(const char **bytes, size_t *length, weir_buffer *recoded);

#endif

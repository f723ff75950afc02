/* Finds added tokens in text, by the rules of the `tokenizers` library. */
#ifndef WEIR_TEXT_WORDS_H
#define WEIR_TEXT_WORDS_H

#include "text/span.h"

/* An added token that text can hold. */
typedef struct {
    uint32_t offset, length; /* of its spelling */
    int32_t id;
    bool lstrip, rstrip; /* it takes with it the white space before it, or after it */
    bool single_word;    /* it counts only with no letter, digit or underscore on either side */
} weir_word;

/* The leftmost word from `from` on, and there the longest, or NULL. `list` holds weir_word in the
 * order of their spellings. `*covered` becomes the part of the text that the word stands for. */
const weir_word *weir_find_word(const weir_buffer *list, const char *spellings, weir_span text,
                                size_t from, weir_span *covered);

#endif

/* The properties of characters that tokenizers need, as of Unicode 16.0. */
#ifndef WEIR_TEXT_UNICODE_H
#define WEIR_TEXT_UNICODE_H

#include "text/span.h"

enum {
    WEIR_UNICODE_UPPER = 1,    /* Lu, Lt */
    WEIR_UNICODE_LOWER = 2,    /* Ll */
    WEIR_UNICODE_CASELESS = 4, /* Lm, Lo */
    WEIR_UNICODE_MARK = 8,
    WEIR_UNICODE_NUMBER = 16,
    WEIR_UNICODE_SPACE = 32, /* White_Space */
    WEIR_UNICODE_HAN = 64,   /* the script, which overlaps the classes above */
    WEIR_UNICODE_SIGN = 128, /* punctuation and symbols */
    WEIR_UNICODE_LETTER = WEIR_UNICODE_UPPER | WEIR_UNICODE_LOWER | WEIR_UNICODE_CASELESS,
};

/* Values past U+10FFFF, which stand for bytes that are not UTF-8, are in no class. */
unsigned weir_unicode_classes(uint32_t code);

/* The general categories that BERT's tokenizer tells apart. */
typedef enum {
    WEIR_UNICODE_OTHER,
    WEIR_UNICODE_PUNCTUATION,
    WEIR_UNICODE_NONSPACING, /* Mn */
    WEIR_UNICODE_CONTROL,    /* Cc, Cf, Co */
} weir_unicode_category;
weir_unicode_category weir_unicode_category_of(uint32_t code);

/* What publishers' Python code takes for a space: White_Space and U+001C to U+001F. */
bool weir_unicode_is_blank(uint32_t code);

/* Writes the character in upper or lower case, and returns how many that takes; 0 if it stays. */
enum { WEIR_UNICODE_MAX_CASED = 3 };
size_t weir_unicode_recase(uint32_t code, bool to_upper, uint32_t out[WEIR_UNICODE_MAX_CASED]);

unsigned weir_unicode_combining_class(uint32_t code);

/* One step of canonical decomposition; `*second` may become 0. False if there is none. Hangul
 * syllables are left whole, since NFC would only put them together again. */
bool weir_unicode_decompose(uint32_t code, uint32_t *first, uint32_t *second);

/* The character that NFC makes of the two, or 0. */
uint32_t weir_unicode_compose(uint32_t first, uint32_t second);

/* Appends a character's form NFKD without its marks, in lower case, as UTF-8. */
void weir_unicode_fold(uint32_t code, weir_buffer *out);

/* Appends a character's form NFD without its nonspacing marks, as UTF-8. */
void weir_unicode_strip_accents(uint32_t code, weir_buffer *out);

/* Appends form NFC of `text`, of at most 1 GiB. Bytes that are not UTF-8 pass through. */
void weir_nfc(weir_span text, weir_buffer *out);

#endif

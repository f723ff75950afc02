/* What free text may hold: a JSON string, an argument between tags, a key or a thought. */
#ifndef WEIR_CONSTRAINT_ALPHABET_H
#define WEIR_CONSTRAINT_ALPHABET_H

#include <stdbool.h>
#include <stdint.h>

/* Classes of bytes. Letters, digits, '_', '-', '.' and everything past ASCII are in none. */
enum {
    WEIR_CLASS_CONTROL = 1,
    WEIR_CLASS_QUOTE = 2, /* and the backslash */
    WEIR_CLASS_ANGLE = 4, /* '<' */
    WEIR_CLASS_SPACE = 8,
    WEIR_CLASS_SIGN = 16,   /* any other */
    WEIR_CLASS_BROKEN = 32, /* of a token: it is not the start of any UTF-8 text */
};

unsigned weir_class_of(int byte);

/* -1 unless it is a hexadecimal digit. */
int weir_hex_value(int byte);

/* Sets of characters that most tokens keep to, and that many patterns take alike. Gives a bit for
 * each that has a character from `first` to `last`. None has one that could end a string. */
enum { WEIR_N_REPERTOIRES = 7 };
unsigned weir_repertoires_within(uint32_t first, uint32_t last);

typedef enum {
    WEIR_ESCAPES_NONE,
    WEIR_ESCAPES_SHORT, /* only \" \\ \b \f \n \r and \t, so that a text has one spelling */
    WEIR_ESCAPES_JSON,
} weir_escapes;

typedef struct {
    unsigned banned;      /* classes */
    weir_escapes escapes; /* a text with any ends at a quote */
    /* Tags that the text must not hold. The only '<' of each is its first byte, and what follows
     * such a text starts with a '<', a line break or a marker. */
    const char *closing_tags[2];
    bool is_bytes; /* anything at all: neither checked nor counted */
} weir_alphabet;

/* A place in a text. Zero-initialise it. It has no padding. */
typedef struct {
    uint32_t n_characters; /* code points begun */
    uint16_t expecting;    /* 0: a new character */
    uint8_t n_of_tag[2];   /* bytes of each closing tag that the text ends in */
} weir_cursor;

/* After false, the cursor is of no further use. */
bool weir_cursor_take(weir_cursor *cursor, const weir_alphabet *alphabet, int byte);

/* Whether all UTF-8 may follow that has no byte of the classes weir_alphabet_watches.
 * `whole_characters`: that text starts with a new character, instead of going on with this one. */
bool weir_cursor_is_open(const weir_cursor *cursor, bool whole_characters);
unsigned weir_alphabet_watches(const weir_alphabet *alphabet);

#endif

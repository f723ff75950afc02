/* How values are written down: as JSON, or as a chat format writes a call's arguments. All texts
 * here are patterns, as in grammar.h. */
#ifndef WEIR_CONSTRAINT_SPELLING_H
#define WEIR_CONSTRAINT_SPELLING_H

#include "constraint/grammar.h"
#include "constraint/keywords.h"

typedef struct {
    const char *open, *first_lead, *next_lead, *close; /* a lead comes before each item or key */
} weir_brackets;

/* Appends a fixed text. False if it cannot be written so that it reads back the same. */
typedef bool weir_text_writer(weir_buffer *out, const char *text, size_t length);

/* An array or an object. */
typedef struct weir_spelling weir_spelling;
typedef struct {
    weir_brackets array, object;
    weir_alphabet key; /* for keys that the schema does not name; it bans `key_end` */
    weir_text_writer *write_key;
    char key_end; /* 0 if `after_key` starts with a marker that ends it */
    const char *after_key;
    const weir_spelling *inner; /* of the items and members */
} weir_containers;

struct weir_spelling {
    const char *before[WEIR_N_TYPES], *after[WEIR_N_TYPES];
    weir_alphabet string;
    weir_text_writer *write_string; /* NULL: as it is, if the alphabet allows */
    /* If the reader takes a string that resembles JSON for that JSON: how to write it instead. */
    const weir_spelling *quoted;
    const weir_containers *containers;
};

extern const weir_spelling weir_spelling_json;
extern const weir_containers weir_containers_json;

#define WEIR_JSON_BRACKETS                                                                         \
    .array = {"[", WEIR_GAP, "," WEIR_GAP, WEIR_GAP "]"},                                          \
    .object = {"{", WEIR_GAP "\"", "," WEIR_GAP "\"", WEIR_GAP "}"}, .key_end = '"',               \
    .after_key = ":" WEIR_BLANK

typedef enum { WEIR_UNLIKE, WEIR_TOO_SHORT_TO_TELL, WEIR_ALIKE } weir_likeness;

/* Whether a text starts as JSON of one of the `types` does, or as Python's None, True or False.
 * Five bytes are enough to tell. */
weir_likeness weir_resemblance(unsigned types, const char *text, size_t length);

/* Appends a regular expression for the texts that are alike. */
void weir_write_resemblance(weir_buffer *out, unsigned types);

/* What stands between the quotes of a JSON string. */
weir_text_writer weir_write_json_text;

#endif

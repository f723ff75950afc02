/* JSON (RFC 8259): a strict parser that builds a read-only tree, and string quoting.
 * Members keep their order and numbers their text. Nothing depends on the locale. */
#ifndef WEIR_BASE_JSON_H
#define WEIR_BASE_JSON_H

#include "base/buffer.h"

enum { WEIR_JSON_MAX_DEPTH = 200, WEIR_JSON_MAX_BYTES = 256 << 20, WEIR_JSON_MAX_VALUES = 8 << 20 };

typedef enum {
    WEIR_JSON_NULL,
    WEIR_JSON_FALSE,
    WEIR_JSON_TRUE,
    WEIR_JSON_NUMBER,
    WEIR_JSON_STRING,
    WEIR_JSON_ARRAY,
    WEIR_JSON_OBJECT,
} weir_json_type;

typedef struct weir_json weir_json;
struct weir_json {
    const char *key; /* a member's name, decoded and NUL-terminated; else NULL */
    union {
        const char *text;       /* a string, decoded and NUL-terminated; a number, not terminated */
        const weir_json *items; /* [length] elements or members */
    };
    uint32_t length; /* bytes of `text`, or items */
    uint32_t key_length;
    uint32_t source_offset; /* where the value stands in the parsed text */
    uint32_t source_length : 29;
    uint32_t type : 3; /* a weir_json_type */
};

typedef struct weir_json_document weir_json_document;

/* Copies what it needs of `text`. Errors give the line and column; the caller adds the file's name.
 * An escaped surrogate without its partner becomes U+FFFD. */
weir_status weir_json_parse(const char *text, size_t length, weir_json_document **document,
                            weir_error *err);
/* The same for a file as editors save it: with a byte-order mark, or in UTF-16. */
weir_status weir_json_parse_file(const char *bytes, size_t length, weir_json_document **document,
                                 weir_error *err);
/* The most memory that weir_json_parse would hold. */
uint64_t weir_json_peak_bytes(const char *text, size_t length);
const weir_json *weir_json_root(const weir_json_document *document);
void weir_json_free(weir_json_document *document);

/* These accept NULL and values of any type, so that look-ups chain. */
bool weir_json_is(const weir_json *value, weir_json_type type);
/* The last member of that name, by linear search; NULL if it is absent or null. */
const weir_json *weir_json_get(const weir_json *object, const char *key);
const char *weir_json_string(const weir_json *value); /* NULL unless a string */
bool weir_json_equals(const weir_json *value, const char *text);
bool weir_json_double(const weir_json *value, double *number);
/* A whole number from 0 to 2^53, however it is written. */
bool weir_json_uint(const weir_json *value, uint64_t *number);

/* Appends a quoted string, escaping only quotes, backslashes and characters below U+0020. */
void weir_json_quote(weir_buffer *out, const char *text, size_t length);

#endif

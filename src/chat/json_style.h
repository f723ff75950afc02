/* Writes JSON as Python's json.dumps does, since that is how models saw it in training. */
#ifndef WEIR_CHAT_JSON_STYLE_H
#define WEIR_CHAT_JSON_STYLE_H

#include "base/json.h"

typedef enum {
    WEIR_STYLE_CANONICAL, /* sorted keys and no spaces */
    WEIR_STYLE_SPACED,    /* a space after each comma and colon */
    WEIR_STYLE_SORTED,    /* the same, with sorted keys */
} weir_json_style;

void weir_json_write(weir_buffer *out, const weir_json *value, weir_json_style style);
/* As Python's str does, but an array or an object as JSON. */
void weir_python_write(weir_buffer *out, const weir_json *value);

typedef struct {
    const weir_json *first; /* where the key first stands */
    const weir_json *value; /* the last value given for it */
} weir_member;

/* An object's members with each key once, in their order or by key. The caller frees the array.
 * NULL if memory runs out. */
weir_member *weir_json_members(const weir_json *object, bool sorted, size_t *n);

#endif

/* The JSON types that tools' parameters may have, for formats whose replies do not spell them. */
#ifndef WEIR_CHAT_PARAMETER_TYPES_H
#define WEIR_CHAT_PARAMETER_TYPES_H

#include "text/span.h"

enum {
    WEIR_TYPE_STRING = 1,
    WEIR_TYPE_INTEGER = 2,
    WEIR_TYPE_FRACTION = 4,
    WEIR_TYPE_BOOLEAN = 8,
    WEIR_TYPE_NULL = 16,
    WEIR_TYPE_ARRAY = 32,
    WEIR_TYPE_OBJECT = 64,
    WEIR_TYPE_ANY = 127,
};

/* The types that a parameter's schema allows, and perhaps more. `root` is its function's
 * `parameters`, into which a $ref points. A parameter that gives WEIR_TYPE_STRING is read as raw
 * text; any other as JSON if it is JSON of such a type, and else as raw text too. */
unsigned weir_parameter_types(const weir_json *schema, const weir_json *root);

bool weir_types_allow(unsigned types, const weir_json *value);

/* Appends a table of every parameter in a request's `tools`, which outlives the request. */
void weir_parameter_types_list(const weir_json *tools, weir_buffer *table);
/* WEIR_TYPE_ANY for one that is not in the table. */
unsigned weir_parameter_types_find(weir_span table, weir_span function, weir_span key);

#endif

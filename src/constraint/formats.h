/* The string formats that are enforced, as patterns. */
#ifndef WEIR_CONSTRAINT_FORMATS_H
#define WEIR_CONSTRAINT_FORMATS_H

#include "base/json.h"

typedef struct {
    const char *name;
    /* What is written: valid by the RFC, and to the parsers that clients hand it to. */
    const char *usual;
    /* More of the valid texts, for listed values and for when other keywords leave none of the
     * usual ones. NULL: the same. */
    const char *unusual;
    const char *superset; /* of all valid texts; NULL: any text */
    uint32_t most;        /* characters; 0: any number */
} weir_string_format;

/* NULL for a format that asserts nothing. `most` is the string's maxLength. */
const weir_string_format *weir_string_format_of(const weir_json *name, uint32_t most);

#endif

/* Turns a JSON Schema into rules. Whatever fits the rules is valid; the converse holds but for the
 * choices that docs/constraints.md lists. */
#ifndef WEIR_CONSTRAINT_SCHEMA_H
#define WEIR_CONSTRAINT_SCHEMA_H

#include "constraint/spelling.h"

/* For one value, apart from those that const and enum list. */
enum { WEIR_MAX_BRANCHES = 256 };
/* For one branch: the ways in which it differs from those that it must not fit. */
enum { WEIR_MAX_WAYS = 16 };

typedef struct {
    const weir_spelling *spelling;
    bool strict; /* as it was checked */
    bool objects_only;
    bool is_call; /* then no schema, or empty properties, means no arguments */
    /* For a spelling of members that has `quoted`: the types that the reader tries for the value of
     * a key. It tries all for keys that the schema does not name. */
    unsigned (*types_read)(const void *user, const char *key, size_t length);
    const void *user;
    uint64_t effort_to_read; /* of each such call */
    /* Effort, as in weir_schema, spent so far on the schemas of this reply. */
    uint64_t effort;
} weir_schema_use;

/* `root` has passed weir_schema_check; NULL admits anything. A failure shows in the grammar. */
weir_rule_id weir_schema_compile(weir_grammar *g, const weir_json *root, weir_schema_use *use);

#endif

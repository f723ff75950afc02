/* Reads and checks the keywords of a JSON Schema. */
#ifndef WEIR_CONSTRAINT_KEYWORDS_H
#define WEIR_CONSTRAINT_KEYWORDS_H

#include "base/json.h"

enum { WEIR_MAX_SCHEMA_BYTES = 1 << 20, WEIR_MAX_CLAUSES = 64 };

/* An integer is of the type WEIR_VALUE_INTEGER alone; "number" is that and WEIR_VALUE_DECIMAL. */
typedef enum {
    WEIR_VALUE_NULL,
    WEIR_VALUE_BOOLEAN,
    WEIR_VALUE_INTEGER,
    WEIR_VALUE_DECIMAL,
    WEIR_VALUE_STRING,
    WEIR_VALUE_ARRAY,
    WEIR_VALUE_OBJECT,
    WEIR_N_TYPES,
} weir_type;
enum { WEIR_ALL_TYPES = (1 << WEIR_N_TYPES) - 1 };

/* Each is NULL if absent. */
typedef struct {
    const weir_json *type, *choices, *ref, *all_of, *any_of, *one_of;
    const weir_json *min_length, *max_length;
    const weir_json *minimum, *maximum, *exclusive_minimum, *exclusive_maximum;
    const weir_json *items, *prefix_items, *additional_items, *min_items, *max_items;
    const weir_json *properties, *required, *additional_properties, *pattern_properties;
    const weir_json *min_properties, *max_properties;
    const weir_json *constant;
    unsigned n_present;
} weir_keywords;

/* One schema, and the effort spent on it, which is limited. The first failure sticks. */
typedef struct {
    const weir_json *root;
    uint64_t effort;
    weir_status status;
    weir_error *err;
    weir_quota *quota;
} weir_schema;

/* False after any failure. */
bool weir_schema_spend(weir_schema *schema, uint64_t effort);

/* Checks all that the root leads to. The functions below are for schemas that have passed. */
weir_status weir_schema_check(weir_schema *schema, bool strict);

weir_keywords weir_schema_keywords(weir_schema *schema, const weir_json *object);
/* NULL if the reference leaves the document, which only a strict check refuses. */
const weir_json *weir_schema_target(weir_schema *schema, const weir_json *ref);

weir_type weir_type_of(const weir_json *value);
/* A bit for each weir_type that the keyword `type`, which may be NULL, admits. */
unsigned weir_types_named(const weir_json *type);
/* For values of any type, but without looking inside arrays and objects. */
bool weir_may_be_equal(const weir_json *a, const weir_json *b);

/* Whether it can be shown that no value fits two of the branches of a oneOf. */
bool weir_branches_are_disjoint(weir_schema *schema, const weir_json *branches);

#endif

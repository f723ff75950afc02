/* Reads and checks the keywords of a JSON Schema. */
#ifndef WEIR_CONSTRAINT_KEYWORDS_H
#define WEIR_CONSTRAINT_KEYWORDS_H

#include "constraint/grammar.h"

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
    const weir_json *negation, *condition, *then, *otherwise;
    const weir_json *min_length, *max_length, *pattern, *format;
    const weir_json *minimum, *maximum, *exclusive_minimum, *exclusive_maximum, *multiple_of;
    const weir_json *items, *prefix_items, *additional_items, *min_items, *max_items;
    const weir_json *unique_items, *contains, *min_contains, *max_contains;
    const weir_json *properties, *required, *additional_properties, *pattern_properties;
    const weir_json *min_properties, *max_properties, *property_names;
    const weir_json *dependencies[3]; /* under its old name, and its two new ones */
    const weir_json *unevaluated_items, *unevaluated_properties;
    const weir_json *constant;
    unsigned n_present;
} weir_keywords;

typedef enum {
    WEIR_RIGOR_BASIC,  /* types, values, counts and bounds: what is always enforced */
    WEIR_RIGOR_FULL,   /* all that can be, but a oneOf counts as an anyOf */
    WEIR_RIGOR_STRICT, /* all, or else it is refused */
} weir_rigor;

/* About a second's work. */
enum { WEIR_MAX_EFFORT = 100000000 };

/* One schema, and the effort spent on it, which is limited. The first failure sticks. */
typedef struct {
    const weir_json *root;
    uint64_t effort;
    weir_status status;
    weir_error *err;
    weir_quota *quota;
    weir_rigor rigor;
    bool is_beyond_basic; /* the check saw a keyword that more rigor would enforce */
} weir_schema;

/* False after any failure. */
bool weir_schema_spend(weir_schema *schema, uint64_t effort);
void weir_schema_fail_memory(weir_schema *schema);
/* Frees an automaton, and takes on its effort and its failure. False after any failure. */
bool weir_schema_take_nfa(weir_schema *schema, weir_nfa *n);

/* Checks all that the root leads to. The functions below are for schemas that have passed. */
weir_status weir_schema_check(weir_schema *schema, bool strict);
/* The same, at the schema's own rigor. */
weir_status weir_schema_check_again(weir_schema *schema);

weir_keywords weir_schema_keywords(weir_schema *schema, const weir_json *object);
/* NULL if the reference leaves the document, which only a strict check refuses. */
const weir_json *weir_schema_target(weir_schema *schema, const weir_json *ref);
bool weir_reference_is_pointer(const weir_json *ref);

/* Narrows a rule's `least` and `most` by two keywords, which may be NULL. */
void weir_narrow_counts(weir_rule *rule, const weir_json *least, const weir_json *most);
uint32_t weir_count_of(const weir_json *number);

typedef struct {
    const weir_json *number; /* may be NULL or a boolean, and is then no bound */
    bool is_upper, exclusive;
} weir_bound;
/* `which` is from 0 to 3. */
weir_bound weir_bound_of(const weir_keywords *k, int which);
bool weir_meets_bounds(const weir_keywords *k, const weir_json *number);

weir_type weir_type_of(const weir_json *value);
/* A bit for each weir_type that the keyword `type`, which may be NULL, admits. */
unsigned weir_types_named(const weir_json *type);
/* For values of any type, but without looking inside arrays and objects. */
bool weir_may_be_equal(const weir_json *a, const weir_json *b);
bool weir_values_equal(weir_schema *schema, const weir_json *a, const weir_json *b);

/* An object's member of that name, or a list's string of that text. NULL if there is none, or if
 * `all` is NULL. */
const weir_json *weir_find_named(weir_schema *schema, const weir_json *all, const char *key,
                                 size_t length);
/* False if `b` is NULL. */
bool weir_same_key(const weir_json *a, const weir_json *b);

#endif

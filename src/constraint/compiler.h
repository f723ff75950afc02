/* What the parts of the schema compiler share.
 *
 * A value must meet several terms at once: its own schema, what that refers to, and one branch of
 * each anyOf. So the unit of work, a job, is a list of terms, and equal lists share a rule, which
 * is how recursion ends. A value that const or enum lists is a term too, and is taken apart in the
 * same way as a schema.
 *
 * schema.c makes every choice of branches, which leaves clauses, and conditions such as schemas
 * that the value must fail. conditions.c turns those into facts about one type. The clauses and the
 * facts are then one case, for strings.c or containers.c to make a rule of. */
#ifndef WEIR_CONSTRAINT_COMPILER_H
#define WEIR_CONSTRAINT_COMPILER_H

#include "constraint/schema.h"

_Static_assert(WEIR_MAX_CLAUSES <= 64, "a set of clauses is one word");

/* What a term says of the value and its `json`. */
typedef enum { WEIR_FITS, WEIR_EQUALS, WEIR_FAILS } weir_sense;

/* It has no padding. */
typedef struct {
    const weir_json *json;
    uintptr_t sense;
} weir_term;

typedef struct {
    weir_term items[WEIR_MAX_CLAUSES];
    uint32_t count; /* one more than the items, if there were too many */
} weir_terms;

typedef struct {
    const weir_json *value; /* if it is not a schema */
    const weir_json *schema;
    weir_keywords keywords; /* none for a value */
} weir_clause;

typedef enum {
    /* To be settled: */
    WEIR_MUST_FAIL,  /* the schema */
    WEIR_DEPENDENCY, /* a member of `dependencies` */
    /* Facts: */
    WEIR_LACKS_KEY,
    WEIR_HAS_KEY,          /* whose value fails the schema, if there is one */
    WEIR_FIRST_ITEM_FAILS, /* the schema */
    WEIR_TEXT_FAILS,       /* the schema */
    WEIR_BELOW,            /* the number: the value, or the count of its items or members */
    WEIR_ABOVE,
    WEIR_NOT_WHOLE,
    /* Only as ways to settle one: */
    WEIR_MUST_FIT,      /* the schema */
    WEIR_MUST_FAIL_ALL, /* of the list */
    WEIR_HAS_DEPENDENTS,
} weir_condition_kind;

typedef struct {
    weir_condition_kind kind;
    const weir_json *json;
    const char *key;
    uint32_t key_length;
    bool or_equal;
} weir_condition;

typedef struct {
    weir_grammar *grammar;
    const weir_schema_use *use;
    weir_schema schema;

    weir_buffer jobs;     /* weir_interned: of each list of terms that has a rule, its value */
    weir_buffer job_keys; /* what makes each job differ */
    weir_interner known_jobs;

    /* Of the job in hand: */
    const weir_spelling *spelling;
    unsigned types;
    bool is_call;
    bool is_canonical; /* equal values must have one text, but for the order of keys */
    weir_clause clauses[WEIR_MAX_CLAUSES]; /* with one branch of each choice so far */
    uint32_t n_clauses;
    weir_buffer conditions;
    uint32_t n_settled; /* of those */
    uint32_t n_ways;    /* the product of the ways that each was settled in */
    uint32_t depth;     /* of settling */
    bool is_survey;     /* makes no rules, and only narrows `shunned` */
    unsigned shunned;   /* the types that the reader tries, and of which some values are invalid */
    weir_buffer branches; /* weir_rule_id */
    uint32_t n_cases, n_branches[WEIR_N_TYPES];
    weir_buffer words[WEIR_VALUE_ARRAY]; /* weir_literal: the listed values of each simple type */
} weir_compiler;

/* ---- schema.c ---- */

/* The rule for an item or member. It is filled in later. `types_read`: see weir_schema_use. */
weir_rule_id weir_compile_inner(weir_compiler *c, const weir_terms *terms, unsigned types_read,
                                bool is_canonical);
/* Does nothing if `json` is NULL. */
void weir_terms_add(weir_terms *terms, const weir_json *json, weir_sense sense);
/* Follows bare references, so that all their users share a rule. NULL if anything fits. */
const weir_json *weir_essence_of(weir_compiler *c, const weir_json *schema);

/* False if no value can meet it. */
bool weir_add_term(weir_compiler *c, const weir_json *json, weir_sense sense);
/* Adds a case for every way to choose, in the clauses from `first` on. */
void weir_add_cases(weir_compiler *c, uint32_t first);
void weir_compiler_fail_limit(weir_compiler *c, int limit, const char *what);

/* ---- conditions.c ---- */

void weir_add_condition(weir_compiler *c, weir_condition condition);
/* Goes on with the first condition that is not settled. `value` is NULL unless it is listed. */
void weir_settle(weir_compiler *c, weir_type type, const weir_json *value);
/* Whether the clauses list other values for one of a schema's properties than it does. */
bool weir_has_other_tag(weir_compiler *c, const weir_json *schema);

static inline uint32_t weir_count_conditions(const weir_compiler *c)
{
    return (uint32_t)(c->conditions.length / sizeof(weir_condition));
}

static inline const weir_condition *weir_condition_at(const weir_compiler *c, uint32_t i)
{
    return (const weir_condition *)(const void *)c->conditions.data + i;
}

/* ---- strings.c ----
 * `is_wide`, as in regex.h: whether any validator may find so, rather than that all do. */

weir_rule_id weir_compile_string(weir_compiler *c);
/* Whether a listed string meets the clauses. */
bool weir_string_meets_clauses(weir_compiler *c, const weir_json *value);
bool weir_text_fits(weir_compiler *c, const char *text, size_t length, const weir_json *schema,
                    bool is_wide);
/* `member` is one of patternProperties. */
bool weir_key_matches(weir_compiler *c, const char *key, size_t length, const weir_json *member,
                      bool is_wide);
/* Fills in a rule for the keys that meet each clause's propertyNames, and that match the patterns
 * of `first` and `second`, which may be NULL, and no other of patternProperties. False if none do.
 */
bool weir_compile_keys(weir_compiler *c, const weir_json *first, const weir_json *second,
                       weir_rule *rule);

/* ---- containers.c ---- */

weir_rule_id weir_compile_array(weir_compiler *c);
weir_rule_id weir_compile_object(weir_compiler *c);

#endif

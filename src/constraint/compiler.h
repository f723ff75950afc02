/* What schema.c and containers.c share.
 *
 * A value must meet several terms at once: its own schema, what that refers to, and one branch of
 * each anyOf. So the unit of work is a list of terms, and equal lists share a rule, which is how
 * recursion ends. A value that const or enum lists is a term too, and is taken apart in the same
 * way as a schema. */
#ifndef WEIR_CONSTRAINT_COMPILER_H
#define WEIR_CONSTRAINT_COMPILER_H

#include "constraint/schema.h"

/* It has no padding. */
typedef struct {
    const weir_json *json;
    uintptr_t is_value; /* the value itself, and not a schema */
} weir_term;

typedef struct {
    weir_term items[WEIR_MAX_CLAUSES];
    uint32_t count;
} weir_terms;

typedef struct {
    weir_term term;
    weir_keywords keywords; /* none for a value */
} weir_clause;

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
    weir_clause clauses[WEIR_MAX_CLAUSES]; /* with one branch of each choice so far */
    uint32_t n_clauses;
    bool is_survey;   /* makes no rules, and only narrows `shunned` */
    unsigned shunned; /* the types that the reader tries, and of which some values are invalid */
    weir_buffer branches; /* weir_rule_id */
    uint32_t n_cases, n_branches[WEIR_N_TYPES];
    weir_buffer words[WEIR_VALUE_ARRAY]; /* weir_literal: the listed values of each simple type */
} weir_compiler;

/* The rule for an item or member. It is filled in later. `types_read`: see weir_schema_use. */
weir_rule_id weir_compile_inner(weir_compiler *c, const weir_terms *terms, unsigned types_read);

/* Adds a schema or a value, unless it is NULL. A list has at most one for each clause. */
void weir_terms_add(weir_terms *terms, const weir_json *json, bool is_value);

/* Narrows a rule's `least` and `most` by two keywords, which may be NULL. */
void weir_narrow_counts(weir_rule *rule, const weir_json *least, const weir_json *most);

/* For the clauses in hand. */
weir_rule_id weir_compile_array(weir_compiler *c);
weir_rule_id weir_compile_object(weir_compiler *c);

#endif

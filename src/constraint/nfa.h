/* Regular languages over code points, as an alternating automaton: beside the usual choices it has
 * "and" and "not", which give lookaheads, and several keywords at once, without a product.
 *
 * A node stands for the texts that may follow from there to the end. A state is a Boolean formula
 * over nodes, and a step takes its derivative. Equal formulas share an id, so states can be told
 * apart as numbers. A lookbehind is a second formula that runs along, and holds where it accepts.
 *
 * After a failure every result is meaningless, but safe to use. */
#ifndef WEIR_CONSTRAINT_NFA_H
#define WEIR_CONSTRAINT_NFA_H

#include "constraint/charset.h"
#include "constraint/interner.h"

enum { WEIR_MAX_NFA_NODES = 1 << 17, WEIR_MAX_LOOKBEHINDS = 16 };
/* Of the deterministic automaton, which therefore cannot count further. */
enum { WEIR_MAX_DFA_STATES = 8192 };

typedef uint32_t weir_node;
enum { WEIR_NO_TEXT, WEIR_ANY_TEXT, WEIR_EMPTY_TEXT };

typedef struct {
    weir_buffer nodes, intervals, formulas;
    weir_buffer sets;             /* weir_interned: each distinct set's place in `intervals` */
    weir_buffer operands, visits; /* stacks */
    weir_interner known_sets, known_formulas;
    weir_node lookbehinds[WEIR_MAX_LOOKBEHINDS];
    uint32_t n_lookbehinds;
    uint32_t stamp, depth, n_cycles;
    uint64_t effort;   /* as in weir_schema; the caller takes it from here */
    bool is_too_large; /* a failure */
    bool is_inexact;   /* see regex.h */
} weir_nfa;

void weir_nfa_init(weir_nfa *n, weir_quota *quota);
void weir_nfa_free(weir_nfa *n);
bool weir_nfa_lacks_memory(const weir_nfa *n);
/* False after any failure. One automaton may take about a fifth of a second. */
bool weir_nfa_spend(weir_nfa *n, uint64_t effort);

/* Frees `set`, and gives its number. */
uint32_t weir_nfa_set(weir_nfa *n, weir_buffer *set);
uint32_t weir_nfa_interval(weir_nfa *n, uint32_t first, uint32_t last);

/* A character of a set, and then `next`. */
weir_node weir_nfa_character(weir_nfa *n, uint32_t set, weir_node next);
weir_node weir_nfa_or(weir_nfa *n, weir_node a, weir_node b);
weir_node weir_nfa_and(weir_nfa *n, weir_node a, weir_node b);
weir_node weir_nfa_not(weir_nfa *n, weir_node a);
/* A choice between `exit` and a body, which is given later and may lead back to it. */
weir_node weir_nfa_loop(weir_nfa *n, weir_node exit);
void weir_nfa_close_loop(weir_nfa *n, weir_node loop, weir_node body);
/* Any number of characters of a set, and then `next`. */
weir_node weir_nfa_star(weir_nfa *n, uint32_t set, weir_node next);
/* Any text, if all that came before it is in `before`; else none. */
weir_node weir_nfa_after(weir_nfa *n, weir_node before);
weir_node weir_nfa_literal(weir_nfa *n, const char *text, size_t length, weir_node next);

/* The same for two automata that were made alike. */
uint64_t weir_nfa_hash(const weir_nfa *n, weir_node root);

/* A state is odd if it accepts. From state 0 nothing is accepted. */
uint32_t weir_nfa_start(weir_nfa *n, weir_node root);
uint32_t weir_nfa_step(weir_nfa *n, uint32_t state, uint32_t code);
bool weir_nfa_accepts(weir_nfa *n, weir_node root, const char *text, size_t length);

#endif

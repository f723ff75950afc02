/* Follows a text through a grammar, a symbol at a time.
 *
 * A text may fit in several ways so far. Each such reading is a stack of rules that have begun, and
 * readings share the lower parts of their stacks. Every reading can be completed. */
#ifndef WEIR_CONSTRAINT_MATCHER_H
#define WEIR_CONSTRAINT_MATCHER_H

#include "constraint/grammar.h"

enum { WEIR_MAX_READINGS = 1024, WEIR_MAX_KEPT_TEXT = 128 << 10 };

/* Offered in place of a symbol, to learn which would be taken. */
enum { WEIR_PEEK = -2 };

/* How a symbol that is no byte stands in the text. UTF-8 has no such byte. */
#define WEIR_MARKER_BYTE '\xff'

/* All the readings of a text; none if it does not fit. States are kept on a stack: to use one ends
 * all that were made after it. */
typedef struct {
    uint32_t first, count;
    uint32_t n_cells, n_text;
} weir_match;

typedef struct weir_match_frame weir_match_frame;
typedef struct weir_cell weir_cell;

/* It gets all of its memory at the start. */
typedef struct {
    const weir_grammar *grammar;
    /* Once that memory is used up: WEIR_E_BUDGET if the quota cut it short, else WEIR_E_LIMIT. */
    weir_status status, status_when_full;
    uint32_t most_readings; /* past this many, readings that branch lose their later branches */
    weir_buffer memory;
    weir_match_frame *tops; /* of the readings */
    weir_cell *cells;       /* the rest of their stacks */
    uint32_t n_tops, n_cells, tops_capacity, cells_capacity;
    uint32_t n_cells_kept; /* by the last compaction */
    /* If the grammar needs it: the symbols, at least since the first open rule that does. */
    char *text;
    uint32_t text_capacity;
    bool is_searching; /* see repeats.c; it takes no whitespace that it could leave out */
    uint32_t n_search_steps;
    /* Of the step in progress: */
    uint32_t n_text; /* before its symbol */
    bool is_novel;   /* the reading in hand, unless it has come to a new item or key */
    uint64_t stamp;
    uint32_t most_tops;
    int symbol, only_symbol;
} weir_matcher;

/* `grammar` is finished. False if memory runs out. */
bool weir_matcher_init(weir_matcher *m, weir_grammar *grammar);
void weir_matcher_free(weir_matcher *m);

weir_match weir_matcher_start(weir_matcher *m, weir_rule_id rule);
weir_match weir_matcher_step(weir_matcher *m, weir_match from, int symbol);
/* The same, less all of the readings but one. */
weir_match weir_matcher_step_one(weir_matcher *m, weir_match from, uint32_t reading, int symbol);

/* The symbol that must come next, or WEIR_NO_SYMBOL. */
int weir_matcher_only_symbol(weir_matcher *m, weir_match from);

/* For two states that are both in use. */
bool weir_matcher_same(const weir_matcher *m, weir_match a, weir_match b);

/* Ends the states between `base` and `match`. */
weir_match weir_matcher_lower(weir_matcher *m, weir_match match, weir_match base);
/* Ends every other state, and takes back their memory. */
weir_match weir_matcher_settle(weir_matcher *m, weir_match match);

/* What is known of the texts that may follow, without stepping through them: see
 * weir_cursor_is_open. */
typedef struct {
    bool is_open;     /* some reading takes any UTF-8 ... */
    uint32_t room;    /* ... of up to this many characters ... */
    unsigned watched; /* ... without these classes */
    /* If all readings are of that kind, the classes that any of them watches; else every bit. */
    unsigned watched_by_all;
    uint32_t roomiest; /* that reading */
    /* All are in strings of one kind: up to a quote, the roomiest takes whatever any other does. */
    bool are_alike;
} weir_opening;

weir_opening weir_matcher_opening(const weir_matcher *m, weir_match match, bool whole_characters);

/* The rule of a reading that may take whatever its automaton does from `cursor` on; else NULL. */
const weir_rule *weir_matcher_dfa_rule(const weir_matcher *m, weir_match match, uint32_t reading,
                                       weir_dfa_cursor *cursor);

#endif

/* A deterministic automaton over code points, as a table, and a cursor that follows it through the
 * bytes of a string. Every state that can be reached can also reach an end.
 *
 * States are made breadth first, and those past the limits are left out. So a language that needs
 * too many loses its longer texts, and gains none. */
#ifndef WEIR_CONSTRAINT_DFA_H
#define WEIR_CONSTRAINT_DFA_H

#include "constraint/alphabet.h"
#include "constraint/nfa.h"

enum { WEIR_DFA_DEAD = UINT16_MAX, WEIR_MAX_ROOM = 64, WEIR_MAX_DFA_EDGES = 1 << 19 };

typedef struct {
    uint16_t distance; /* characters to the nearest end */
    uint16_t farthest; /* the greatest distance of any state from here on */
    /* Any text of this many characters of a repertoire may follow. */
    uint8_t room[WEIR_N_REPERTOIRES];
    uint8_t reach; /* no text of more characters may follow, unless it is past WEIR_MAX_ROOM */
} weir_dfa_state;

/* Characters that no state tells apart share a column. State 0 is the start. */
typedef struct {
    uint32_t n_runs, n_states, n_columns;
    uint16_t ascii_columns[128];
    /* Then runs [n_runs] of {uint32_t first, column}, states [n_states], and edges
     * [n_states][n_columns] of uint16_t. */
} weir_dfa;

/* Appends the automaton, in a multiple of 4 bytes, unless it accepts nothing. After a failure of
 * `n` it must not be used. */
bool weir_dfa_build(weir_nfa *n, weir_node root, weir_buffer *out);

/* Appends up to `most` of the shortest texts that are printable ASCII, each with a NUL. */
void weir_list_shortest_texts(weir_nfa *n, weir_node root, uint32_t most, weir_buffer *out);

/* An automaton, and how its texts are written. */
typedef struct {
    const weir_dfa *dfa;
    const weir_dfa_state *states;
    const uint16_t *edges;
    uint32_t most;        /* characters; UINT32_MAX for any number */
    weir_escapes escapes; /* \u is only for controls and what lies past ASCII */
} weir_dfa_view;

weir_dfa_view weir_dfa_view_of(const weir_dfa *dfa, uint32_t most, weir_escapes escapes);

/* Forms of a character in progress. From 1 to this, it is UTF-8 with so many later bytes. */
enum { WEIR_DFA_FOUR_BYTES = 3 };

/* Zero-initialise it. It has no padding. */
typedef struct {
    uint32_t n_characters; /* that are whole; counted only if there is a limit */
    uint32_t code;         /* so far, of the character in progress */
    uint16_t state;
    uint8_t form;      /* of that character; 0 if there is none */
    uint8_t n_missing; /* its bytes or hex digits */
} weir_dfa_cursor;

/* False unless the text can still end. Then the cursor is of no further use. */
bool weir_dfa_take(weir_dfa_cursor *cursor, const weir_dfa_view *view, int byte);

static inline bool weir_dfa_may_end(const weir_dfa_cursor *cursor, const weir_dfa_view *view)
{
    return !cursor->form && !view->states[cursor->state].distance;
}

#endif

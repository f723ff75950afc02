/* A pattern as regex.c has read it: a tree, since a repeat needs its body many times. */
#ifndef WEIR_CONSTRAINT_REGEX_TREE_H
#define WEIR_CONSTRAINT_REGEX_TREE_H

#include "constraint/nfa.h"

#define WEIR_RE_UNBOUNDED UINT32_MAX

enum {
    WEIR_RE_EMPTY,
    WEIR_RE_SET,
    WEIR_RE_SEQUENCE,
    WEIR_RE_CHOICE,
    WEIR_RE_REPEAT,
    WEIR_RE_START,
    WEIR_RE_END,
    WEIR_RE_AHEAD,
    WEIR_RE_BEHIND,
    WEIR_RE_CAPTURE,
    WEIR_RE_REFERENCE
};
enum { WEIR_MAX_CAPTURES = 16 };

/* Sequences and choices lean left: `a` has all but the last part, which is `b`. A capture has
 * its group in `a`, and the rest of the sequence in `b`. */
typedef struct {
    uint8_t kind;
    bool is_negated, is_wide;
    bool is_anchored; /* it matches only at the start */
    uint32_t a, b;    /* trees; a set's number; what a lookaround has become */
    uint32_t least, most;
    uint32_t group; /* its number; in a reference, 0 if its text cannot be known */
} weir_re_tree;

typedef struct {
    const char *name;
    size_t name_length;
    uint32_t body;
    bool is_in_reach; /* it has surely matched, whenever the part being read does */
    bool is_referred_to, is_listed;
    weir_buffer texts; /* each ends in a NUL */
    const char *text;  /* the one being emitted, if any */
} weir_capture;

/* The texts in which the tree `root` finds a match. `captures`: [1 + WEIR_MAX_CAPTURES], by number.
 * It uses up both arrays. */
weir_node weir_regex_emit(weir_nfa *n, weir_re_tree *trees, weir_capture *captures, uint32_t root);

#endif

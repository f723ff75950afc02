/* The insides of the matcher's states, which matcher.c and repeats.c share. */
#ifndef WEIR_CONSTRAINT_FRAMES_H
#define WEIR_CONSTRAINT_FRAMES_H

#include "constraint/matcher.h"

/* What a frame is doing, beyond the kinds of rule. */
enum {
    WEIR_UNBEGUN = WEIR_RULE_MEMBERS + 1,
    /* These stand on a frame of members. The rule of the last is its automaton's. */
    WEIR_BEFORE_KEY,
    WEIR_KNOWN_KEY,
    WEIR_OTHER_KEY,
    WEIR_DFA_KEY,
    /* These stand on a list whose items must differ. The item's own frames stand on the second. */
    WEIR_BEFORE_ITEM,
    WEIR_IN_ITEM,
};

/* A rule that has begun. It has no padding, so frames compare as bytes. */
struct weir_match_frame {
    union {
        uint64_t zeroes[3]; /* first, so that an initialiser clears it all */
        uint32_t at;        /* symbols, parts or items so far */
        struct {
            uint32_t at, first, end; /* the words that start with the `at` bytes so far */
        } words;
        struct {
            uint32_t n_breaks, n_blanks;
        } space;
        struct {
            uint64_t hash; /* of a key */
            weir_cursor cursor;
            char start[6]; /* of a string, while it may come to resemble a shunned type */
            uint8_t n_start, is_unlike;
        } text;
        struct {
            uint64_t hash; /* of a key */
            weir_dfa_cursor cursor;
            uint32_t start; /* of a key, in the matcher's text */
        } dfa;
        struct {
            uint64_t hash;
            uint32_t start, length; /* in the matcher's text */
        } span;                     /* of an item in progress, or of a link in `used` */
        struct {
            uint32_t count, n_required;
        } members;
        weir_numeral numeral;
    };
    weir_rule_id rule;
    uint32_t below; /* the cell that goes on when this ends; 0: none */
    uint32_t used;  /* a chain of cells: the keys of members so far, or the items of a list */
    uint8_t role;
    bool is_novel;  /* of a top: its item or key cannot come to equal one that is used */
    uint16_t depth; /* of nesting, for the rules inside */
};

struct weir_cell {
    weir_match_frame frame;
    uint64_t stamp; /* of the last step that resumed it */
};

/* Offers a symbol to `n` of the readings, from `start` on, whatever they may come to repeat. */
weir_match weir_matcher_advance(weir_matcher *m, weir_match from, uint32_t start, uint32_t n,
                                int symbol);

/* Drops the readings that can only end in repeating an item or a key. */
weir_match weir_drop_repeats(weir_matcher *m, weir_match match);
/* The same for the texts of equal values, if they are canonical. */
uint64_t weir_hash_value(const char *start, size_t length);

#endif

/* What a reply may be, as a graph of rules over bytes and a chat format's markers.
 *
 * Each rule knows the least nesting that it needs to end, its height. A matcher enters only rules
 * that can end within WEIR_MAX_NESTING, so whatever it admits can be completed, unless it
 * needs more distinct items or keys than there are.
 *
 * The first failure sticks, and from then on every rule made is WEIR_NEVER. */
#ifndef WEIR_CONSTRAINT_GRAMMAR_H
#define WEIR_CONSTRAINT_GRAMMAR_H

#include "constraint/dfa.h"
#include "constraint/multiples.h"

enum { WEIR_MAX_NESTING = 64, WEIR_MAX_GRAMMAR_BYTES = 16 << 20 };

/* A symbol is a byte, a marker by its place in the format's list, or the end of the reply. */
enum { WEIR_SYMBOL_MARKER = 256, WEIR_SYMBOL_END = 256 + 64, WEIR_NO_SYMBOL = -1 };

/* In a pattern, the name of a marker stands for that marker, and these for: */
#define WEIR_BLANK "\1"  /* a space or nothing */
#define WEIR_GAP "\2"    /* the same, or one or two line breaks and up to WEIR_MAX_INDENT blanks */
#define WEIR_NUMBER "\3" /* the number of the item in the innermost list */
#define WEIR_END "\4"    /* the end of the reply */
#define WEIR_OPTIONAL(pattern) "\5" pattern "\6" /* that or nothing */
enum { WEIR_MAX_INDENT = 24 };

#define WEIR_UNLIMITED UINT32_MAX

typedef uint32_t weir_rule_id;
enum {
    WEIR_NEVER,
    WEIR_NOTHING
}; /* the rules that no text fits, and that only the empty one does */

typedef enum {
    WEIR_RULE_CHOICE,
    WEIR_RULE_SEQUENCE,
    WEIR_RULE_TEXT,
    WEIR_RULE_BLANK,
    WEIR_RULE_GAP,
    WEIR_RULE_ITEM_NUMBER,
    WEIR_RULE_WORDS,
    WEIR_RULE_STRING,
    WEIR_RULE_DFA,
    WEIR_RULE_NUMBER,
    WEIR_RULE_MULTIPLE,
    WEIR_RULE_LIST,
    WEIR_RULE_MEMBERS,
} weir_rule_kind;

typedef struct {
    uint32_t first, count;
} weir_slice;

/* One of several fixed texts, and what follows it. */
typedef struct {
    const char *text; /* set once the grammar is finished */
    uint32_t offset, length;
    weir_rule_id then;
    uint32_t turn; /* for weir_grammar_members; see weir_grammar_turn */
    uint64_t hash;
} weir_literal;

typedef struct {
    uint8_t kind;      /* a weir_rule_kind */
    uint8_t height;    /* over WEIR_MAX_NESTING if it cannot end */
    int16_t opener;    /* the symbol that it must start with, if that is known */
    bool is_canonical; /* a string has only the short escapes */
    bool needs_text;   /* a list whose items must differ, or members with `key_rules` */
    /* A text's symbols; the links of a choice, a sequence or a list's first items; or words,
     * sorted. A member's word is its key and `key_end`. */
    weir_slice parts;
    uint32_t least, most; /* characters, items or members */
    union {
        weir_range range;
        weir_multiples multiples;
        struct {
            const weir_alphabet *alphabet;      /* of a string, or of keys that have no word */
            weir_rule_id other;                 /* any further item, or the value of such a key */
            weir_rule_id first_lead, next_lead; /* before each item or key */
            uint32_t n_required;
            uint32_t turns; /* in the links: [n_required] of {word, turn}, by word */
            /* Links to rules of the kind DFA, for keys that have no word. Each has its own `other`,
             * and then this rule has none. */
            weir_slice key_rules;
            uint32_t automaton; /* its offset */
            char key_end;
            uint8_t shunned;           /* the types that a string must not resemble */
            const char *shunned_start; /* or else a text that it must not start with */
        };
    };
} weir_rule;

/* After weir_grammar_init, set the first fields. It must not move. */
typedef struct {
    const char *const *marker_names; /* [n_markers]; some may be NULL */
    const int32_t *marker_ids;       /* negative for one that the tokenizer lacks */
    size_t n_markers;
    uint32_t first_item_number;
    weir_error *err;

    weir_status status;
    weir_quota quota; /* also of the compiler and the matcher */
    uint32_t widest;  /* the most branches that one value has of one type */
    bool needs_text;  /* as some rule does */
    weir_buffer rules, links, symbols, words, word_bytes, patterns, automata, automaton_hashes;
    weir_interner known_links, known_words, known_word_bytes, known_automata;
} weir_grammar;

void weir_grammar_init(weir_grammar *g, weir_quota quota);
void weir_grammar_free(weir_grammar *g);

/* To take back all rules that were added since, and a failure other than for lack of memory. */
typedef struct {
    size_t lengths[8];
} weir_grammar_mark;
weir_grammar_mark weir_grammar_set_mark(const weir_grammar *g);
void weir_grammar_roll_back(weir_grammar *g, const weir_grammar_mark *mark);

weir_rule_id weir_grammar_add(weir_grammar *g, weir_rule rule);
weir_rule_id weir_grammar_choice(weir_grammar *g, const weir_rule_id *rules, size_t n);
weir_rule_id weir_grammar_sequence(weir_grammar *g, const weir_rule_id *rules, size_t n);
#define WEIR_RULES(...)                                                                            \
    (const weir_rule_id[]){__VA_ARGS__},                                                           \
        sizeof(const weir_rule_id[]){__VA_ARGS__} / sizeof(weir_rule_id)
/* `pattern` must outlive the grammar. NULL is the empty one. */
weir_rule_id weir_grammar_pattern(weir_grammar *g, const char *pattern);
/* The same, with nothing for WEIR_BLANK and WEIR_GAP if `is_tight`. */
weir_rule_id weir_grammar_spaced(weir_grammar *g, const char *pattern, bool is_tight);

/* Gives the offset of that language's automaton. False if it has no text, or `n` has failed. */
bool weir_grammar_automaton(weir_grammar *g, weir_nfa *n, weir_node root, uint32_t *offset);

/* For rules that contain themselves: an empty choice, and later its rules. */
weir_rule_id weir_grammar_promise(weir_grammar *g);
void weir_grammar_fulfil(weir_grammar *g, weir_rule_id promise, const weir_rule_id *rules,
                         size_t n);

weir_slice weir_grammar_links(weir_grammar *g, const weir_rule_id *rules, size_t n);
/* A word whose text is all that was appended to `word_bytes` from `offset` on. */
weir_literal weir_grammar_word(weir_grammar *g, size_t offset, weir_rule_id then);
/* Takes the weir_literal items of a buffer, in any order. Of equal texts it keeps one. */
weir_slice weir_grammar_words(weir_grammar *g, weir_buffer *buffer);
/* The same for the keys of `rule`. The required ones have turns from 0 up. Rules that differ only
 * in those share their words. */
void weir_grammar_members(weir_grammar *g, weir_rule *rule, weir_buffer *buffer);
/* A required member's place among those; else WEIR_UNLIMITED. */
uint32_t weir_grammar_turn(const weir_grammar *g, const weir_rule *rule, uint32_t word);

/* Works out the heights. */
weir_status weir_grammar_measure(weir_grammar *g);
/* That, and readies it for a matcher. More rules may be added, if it is then finished again. */
weir_status weir_grammar_finish(weir_grammar *g);

static inline const weir_rule *weir_grammar_rule(const weir_grammar *g, weir_rule_id id)
{
    return (const weir_rule *)(const void *)g->rules.data + id;
}

static inline weir_rule_id weir_grammar_link(const weir_grammar *g, const weir_rule *rule, size_t i)
{
    return ((const weir_rule_id *)(const void *)g->links.data)[rule->parts.first + i];
}

static inline const weir_literal *weir_grammar_word_at(const weir_grammar *g, const weir_rule *rule,
                                                       size_t i)
{
    return (const weir_literal *)(const void *)g->words.data + rule->parts.first + i;
}

static inline weir_rule_id weir_grammar_key_rule(const weir_grammar *g, const weir_rule *rule,
                                                 size_t i)
{
    return ((const weir_rule_id *)(const void *)g->links.data)[rule->key_rules.first + i];
}

static inline weir_escapes weir_rule_escapes(const weir_rule *rule)
{
    return rule->is_canonical && rule->alphabet->escapes ? WEIR_ESCAPES_SHORT
                                                         : rule->alphabet->escapes;
}

static inline weir_dfa_view weir_grammar_dfa(const weir_grammar *g, const weir_rule *rule)
{
    return weir_dfa_view_of((const void *)(g->automata.data + rule->automaton), rule->most,
                            weir_rule_escapes(rule));
}

static inline bool weir_grammar_fits(const weir_grammar *g, weir_rule_id id, unsigned depth)
{
    return depth + weir_grammar_rule(g, id)->height <= WEIR_MAX_NESTING;
}

#endif

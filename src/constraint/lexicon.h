/* A vocabulary arranged for masks: the tokens of text in the order of their bytes, under a trie.
 * A token's place in that order is its rank. Read-only, and shared by all constraints. */
#ifndef WEIR_CONSTRAINT_LEXICON_H
#define WEIR_CONSTRAINT_LEXICON_H

#include "base/buffer.h"

/* A longer token is never allowed. */
enum { WEIR_MAX_LEXEME_BYTES = 1024 };

typedef struct {
    const char *bytes; /* NULL for a token that is not text; borrowed */
    size_t length;
    int symbol; /* of a marker or of a token that ends the reply; else WEIR_NO_SYMBOL */
} weir_lexeme;

/* A node's descendants follow it, up to `end`. */
typedef struct {
    uint32_t end;
    uint32_t first_rank; /* its own tokens end where the next node's start */
    uint32_t byte : 8;
    uint32_t classes : 6;     /* of `byte`, and of all below */
    uint32_t repertoires : 7; /* those that have all the characters that end below */
    uint32_t longest : 11;    /* the most characters in a token here or below */
} weir_trie_node;

typedef struct {
    uint32_t n_tokens;     /* one more than the highest id */
    uint32_t n_texts;      /* ranks from here on are n_texts + (symbol - WEIR_SYMBOL_MARKER) */
    uint32_t n_ranks;      /* the last stands for every token that is never allowed */
    uint32_t *ranks;       /* [n_tokens] */
    uint16_t *lengths;     /* [n_texts] characters begun, by rank */
    weir_trie_node *nodes; /* the root first, and a spare one last */
    weir_lexeme (*describe)(const void *user, int32_t id);
    const void *user;
} weir_lexicon;

/* NULL if memory runs out. `user` must outlive it. */
weir_lexicon *weir_lexicon_new(uint32_t n_tokens, weir_lexeme (*describe)(const void *, int32_t),
                               const void *user);
void weir_lexicon_free(weir_lexicon *x);

/* The node for those bytes, or 0 if no token starts with them. */
uint32_t weir_lexicon_find(const weir_lexicon *x, const char *bytes, size_t length);

#endif

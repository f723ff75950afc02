/* The first block of a draft head. A row comes as the embedding of the next token, and leaves as a
 * projection of that and of the model's state before that token, each normalised. */
#ifndef WEIR_BLOCKS_JOIN_H
#define WEIR_BLOCKS_JOIN_H

#include "blocks/blueprint.h"

typedef struct {
    const char *embedding_norm, *state_norm;
    /* With one stream, a matrix for both, the embedding first. With several, it takes only the
     * embedding, and the other takes each stream. */
    const char *matrix, *state_matrix;
} weir_join_names;

void weir_add_join(weir_blueprint *bp, const weir_join_names *names);

#endif

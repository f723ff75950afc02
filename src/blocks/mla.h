/* Multi-head latent attention, in its absorbed form: the cache holds one latent for each position,
 * and each head's key and value matrices are applied to its query and to its result instead. */
#ifndef WEIR_BLOCKS_MLA_H
#define WEIR_BLOCKS_MLA_H

#include "blocks/indexer.h"

typedef struct {
    uint32_t n_heads;
    uint32_t query_rank; /* 0: queries are projected in one go */
    uint32_t latent_width;
    uint32_t key_width;    /* the part of a key that comes from the latent */
    uint32_t shared_width; /* the part that all heads share */
    uint32_t value_width;
    float scale;    /* of the scores */
    weir_rope rope; /* of the shared part; may have no pairs */
    bool gated;
    float latent_epsilon;        /* of both latents' norms */
    weir_indexer_config indexer; /* may have no heads */
    bool reuses_choice;          /* of the latest indexer before it */
} weir_mla_config;

typedef struct {
    weir_block base;
    weir_mla_config config;
    weir_tensor_id query_down, query_norm, query, latent, latent_norm, gate, keys, values, out;
    weir_columns latent_columns, shared_columns;
    weir_indexer indexer;
    weir_list choice; /* that it attends to, if any */
} weir_mla_block;

extern const weir_block_ops weir_mla_ops;

void weir_add_mla(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_mla_config *config);

#endif

/* Grouped-query attention with rotary positions. */
#ifndef WEIR_BLOCKS_GQA_H
#define WEIR_BLOCKS_GQA_H

#include "blocks/indexer.h"

typedef struct {
    uint32_t n_heads, n_kv_heads;
    uint32_t head_width;
    uint32_t window; /* positions that a query sees, its own included; 0: all */
    float scale;     /* of the scores */
    weir_rope rope;
    bool norms_keys;      /* and queries, head by head, before they turn */
    bool norms_values;    /* without gains */
    bool keys_are_values; /* before either is normalised: there is no value matrix */
    bool biased;          /* all four projections */
    bool has_sinks;       /* a learned score for each head, which takes weight from all positions */
    bool gated; /* each head's query is followed by a gate, whose sigmoid scales its output */
    weir_indexer_config indexer; /* may have no heads */
} weir_gqa_config;

typedef struct {
    weir_block base;
    weir_gqa_config config;
    weir_tensor_id query, key, value, out;
    weir_tensor_id query_bias, key_bias, value_bias, out_bias, sinks;
    weir_norm query_norm, key_norm, value_norm;
    weir_columns columns; /* for each KV head, its keys and then its values */
    weir_indexer indexer;
    weir_list choice; /* that it attends to, if any */
} weir_gqa_block;

extern const weir_block_ops weir_gqa_ops;

void weir_add_gqa(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_gqa_config *config);

#endif

/* Grouped-query attention with rotary positions. */
#ifndef WEIR_BLOCKS_GQA_H
#define WEIR_BLOCKS_GQA_H

#include "blocks/blueprint.h"

typedef struct {
    uint32_t n_heads, n_kv_heads;
    uint32_t head_width; /* even */
    float scale;         /* of the scores */
    /* Radians a position, for the pair of channels i and i + head_width / 2. */
    float frequencies[WEIR_MAX_HEAD_WIDTH / 2];
} weir_gqa_config;

void weir_add_gqa(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_gqa_config *config);

#endif

/* Kimi Delta Attention: the delta rule with a decay for each key channel. */
#ifndef WEIR_BLOCKS_KDA_H
#define WEIR_BLOCKS_KDA_H

#include "blocks/delta.h"

typedef struct {
    uint32_t n_heads, head_width;
    uint32_t n_taps;   /* of the convolutions */
    float decay_bound; /* as in weir_delta_config */
    bool full_rank_gate;
} weir_kda_config;

void weir_add_kda(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_kda_config *config);

#endif

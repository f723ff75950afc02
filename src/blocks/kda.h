/* Kimi Delta Attention: a gated delta rule with a decay for each key channel, behind short
 * convolutions. Prompts use the recurrent form too, so results do not depend on the batch. */
#ifndef WEIR_BLOCKS_KDA_H
#define WEIR_BLOCKS_KDA_H

#include "blocks/blueprint.h"

enum { WEIR_MAX_TAPS = 16 };

typedef struct {
    uint32_t n_heads, head_width;
    uint32_t n_taps;   /* of the convolutions */
    float decay_bound; /* the least log decay, which is negative; 0 selects the softplus form */
    bool full_rank_gate;
} weir_kda_config;

void weir_add_kda(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_kda_config *config);

#endif

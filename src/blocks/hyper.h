/* Hyper-connections: readings for a residual of several streams. Set the blueprint's `n_streams`
 * first. */
#ifndef WEIR_BLOCKS_HYPER_H
#define WEIR_BLOCKS_HYPER_H

#include "blocks/residual.h"

/* Manifold-constrained (mHC): one matrix gives each row the weights with which a block reads the
 * streams, those with which it adds to them, and a doubly stochastic mixing of the streams. */
typedef struct {
    uint32_t n_rounds; /* of Sinkhorn's normalisation; at least 1 */
    float epsilon;     /* of the weights; the norms take the blueprint's */
    bool lags;         /* a block reads with the weights that the block before it computed */
} weir_hyper_config;

/* Adds PREFIX_fn, PREFIX_base, PREFIX_scale and the norm. */
weir_reading weir_add_hyper_reading(weir_blueprint *bp, const weir_hyper_config *config,
                                    const char *prefix, const char *norm);

/* The head's reading. If `prefix` is NULL it has no weights of its own, and takes the last block's
 * where they lag, or else the mean. */
weir_reading weir_add_hyper_ending(weir_blueprint *bp, const weir_hyper_config *config,
                                   const char *prefix, const char *norm);

/* Gated: a block reads the mean of the normalised streams under a gate of this rank for each
 * channel, and adds to each stream with one weight. The head's reading does not add. */
weir_reading weir_add_gated_reading(weir_blueprint *bp, const char *scope, uint32_t rank,
                                    bool adds);

#endif

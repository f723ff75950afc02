/* Makes one entry of every `stride` positions: a softmax blend of their values, each channel apart.
 * It is part of a block, not one itself. The blend of an unfinished group is recurrent state, which
 * takes the positions in one at a time, so an entry does not depend on where steps end. */
#ifndef WEIR_BLOCKS_COMPRESSOR_H
#define WEIR_BLOCKS_COMPRESSOR_H

#include "blocks/norm.h"

enum { WEIR_MAX_STRIDE = 4096 };

/* Names are published ones, within the current scope; NULL does without that tensor. */
typedef struct {
    uint32_t width, stride;
    uint32_t input_width; /* 0: the model's */
    /* Values and gates are twice as wide, and their first halves go to the next entry. */
    bool overlaps;
    const char *values;
    uint32_t n_rows_before;      /* other rows that the values' published tensor starts with */
    const char *gates, *offsets; /* without gates, the blend is a mean; offsets are by position */
    /* With a bias, a layer norm of each position's values; without, an RMS norm of each entry. */
    const char *norm, *norm_bias;
    float epsilon; /* 0: the model's */
} weir_compressor_config;

typedef struct {
    uint32_t width, stride;
    bool overlaps;
    weir_tensor_id values, gates, offsets, norm_bias;
    weir_norm norm;
    uint64_t state, trace;
} weir_compressor;

weir_compressor weir_compressor_declare(weir_blueprint *bp, const weir_compressor_config *config);

typedef struct {
    float *projected; /* [row][values | gates] */
    float *entries;   /* [row][width]: the entry that a row completes, or else zeros */
    float *factors;   /* [thread][2][width] */
} weir_compressed;

weir_compressed weir_compressed_layout(weir_arena *arena, const weir_compressor *compressor,
                                       const weir_ops *ops, uint32_t n_rows);

weir_status weir_compress(const weir_compressor *compressor, const weir_step *step,
                          const weir_input *inputs, const weir_compressed *out, weir_error *err);

/* For the block's `rewind`. */
void weir_compressor_rewind(const weir_compressor *compressor, const weir_step *step);

static inline bool weir_completes_entry(size_t position, uint32_t stride)
{
    return (position + 1) % stride == 0;
}

#endif

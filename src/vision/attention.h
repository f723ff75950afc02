/* Attention of every patch to every patch. With no mask, and all keys known before the first query,
 * keys can lie transposed: both products then run as blends, which need no sums across lanes. */
#ifndef WEIR_VISION_ATTENTION_H
#define WEIR_VISION_ATTENTION_H

#include "ops/ops.h"

enum {
    WEIR_SPAN = 256,    /* keys that are taken at once */
    WEIR_MAX_RUN = 128, /* patches that are stored, or attend, in one call */
};

typedef struct {
    weir_format format; /* WEIR_F16, or WEIR_F32 in exact mode */
    uint32_t n_patches, head_width;
    size_t key_stride, value_stride; /* bytes of a row of each */
    uint8_t *keys;                   /* [head][span][head_width][WEIR_SPAN] */
    uint8_t *values;                 /* [head][span][WEIR_SPAN][head_width] */
} weir_patch_cache;

weir_patch_cache weir_patch_cache_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_patches,
                                         uint32_t n_heads, uint32_t head_width);

/* One head's keys and values for `n` patches of one span, in rows `stride` floats apart. */
void weir_patch_cache_write(const weir_patch_cache *cache, uint32_t head, uint32_t first,
                            uint32_t n, const float *keys, const float *values, size_t stride);

static inline size_t weir_patch_attend_scratch_floats(uint32_t head_width)
{
    return (size_t)WEIR_MAX_RUN * (WEIR_SPAN + 2 * head_width);
}

/* Replaces one head's `n` queries, `stride` floats apart, by their results. */
void weir_patch_attend(const weir_kernels *kernels, const weir_patch_cache *cache, uint32_t head,
                       float *queries, size_t stride, uint32_t n, float *scratch);

#endif

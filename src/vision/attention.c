#include "vision/attention.h"

#include <math.h>

#include "base/numbers.h"

weir_patch_cache weir_patch_cache_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_patches,
                                         uint32_t n_heads, uint32_t head_width)
{
    weir_patch_cache cache = {.format = ops->exact ? WEIR_F32 : WEIR_F16,
                              .n_patches = n_patches,
                              .head_width = head_width};
    cache.span_bytes = weir_matrix_bytes(cache.format, WEIR_SPAN, head_width);
    cache.head_bytes = weir_ceil_div(n_patches, WEIR_SPAN) * cache.span_bytes;
    cache.keys = weir_arena_take(arena, n_heads, cache.head_bytes);
    cache.values = weir_arena_take(arena, n_heads, cache.head_bytes);
    return cache;
}

void weir_patch_cache_write(const weir_patch_cache *cache, uint32_t head, uint32_t first,
                            uint32_t n, const float *keys, const float *values, size_t stride)
{
    const size_t width = cache->head_width, unit = weir_format_bits(cache->format) / 8,
                 span = head * cache->head_bytes + first / WEIR_SPAN * cache->span_bytes,
                 offset = first % WEIR_SPAN;
    for (size_t i = 0; i < n; i++)
        weir_row_store(cache->format, values + i * stride, width,
                       cache->values + span + (offset + i) * width * unit);
    for (size_t c = 0; c < width; c++) {
        float channel[WEIR_SPAN];
        for (size_t i = 0; i < n; i++) channel[i] = keys[i * stride + c];
        weir_row_store(cache->format, channel, n,
                       cache->keys + span + (c * WEIR_SPAN + offset) * unit);
    }
}

void weir_patch_attend(const weir_kernels *k, const weir_patch_cache *cache, uint32_t head,
                       float *queries, size_t stride, uint32_t n, float *scratch)
{
    void (*blend)(const weir_blend *) = cache->format == WEIR_F16 ? k->blend_f16 : k->blend_f32;
    const uint32_t width = cache->head_width;
    const size_t unit = weir_format_bits(cache->format) / 8;
    float *scores = scratch, *scaled = scores + (size_t)WEIR_SPAN * WEIR_SPAN,
          *sums = scaled + (size_t)WEIR_SPAN * width;
    float tops[WEIR_SPAN], totals[WEIR_SPAN]; /* the largest score; the sum of exp(score - top) */
    for (size_t q = 0; q < n; q++) {
        k->scale(scaled + q * width, queries + q * stride, 1 / sqrtf((float)width), width);
        tops[q] = -INFINITY;
        totals[q] = 0;
    }
    memset(sums, 0, (size_t)n * width * sizeof *sums);

    for (uint32_t first = 0; first < cache->n_patches; first += WEIR_SPAN) {
        const uint32_t n_keys = WEIR_MIN(WEIR_SPAN, cache->n_patches - first);
        const size_t span = head * cache->head_bytes + first / WEIR_SPAN * cache->span_bytes;
        memset(scores, 0, (size_t)n * n_keys * sizeof *scores);
        blend(&(weir_blend){cache->keys + span, WEIR_SPAN * unit, width, n_keys, scaled, width,
                            scores, n});
        for (size_t q = 0; q < n; q++) {
            const float top = k->max(scores + q * n_keys, n_keys);
            if (top <= tops[q]) continue;
            const float shrink = expf(tops[q] - top);
            k->scale(sums + q * width, sums + q * width, shrink, width);
            totals[q] *= shrink;
            tops[q] = top;
        }
        for (size_t q = 0; q < n; q++)
            totals[q] += k->exp(scores + q * n_keys, scores + q * n_keys, tops[q], 1, n_keys);
        blend(&(weir_blend){cache->values + span, width * unit, n_keys, width, scores, n_keys, sums,
                            n});
    }
    for (size_t q = 0; q < n; q++)
        k->scale(queries + q * stride, sums + q * width, 1 / totals[q], width);
}

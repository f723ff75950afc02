#include "vision/attention.h"

#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"

/* An odd number of cache lines, so that a strip of many rows spreads over all cache sets. */
static size_t row_stride(weir_format format, uint32_t cols)
{
    return weir_round_up(weir_matrix_bytes(format, 1, cols), 64) | 64;
}

weir_patch_cache weir_patch_cache_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_patches,
                                         uint32_t n_heads, uint32_t head_width)
{
    const weir_format format = ops->exact ? WEIR_F32 : WEIR_F16;
    const uint64_t n_spans = n_heads * weir_ceil_div(n_patches, WEIR_SPAN);
    weir_patch_cache cache = {.format = format,
                              .n_patches = n_patches,
                              .head_width = head_width,
                              .key_stride = row_stride(format, WEIR_SPAN),
                              .value_stride = row_stride(format, head_width)};
    cache.keys = weir_arena_take(arena, n_spans * head_width, cache.key_stride);
    cache.values = weir_arena_take(arena, n_spans * WEIR_SPAN, cache.value_stride);
    return cache;
}

typedef struct {
    uint8_t *keys, *values;
} span;

static span span_of(const weir_patch_cache *cache, uint32_t head, uint32_t patch)
{
    const size_t index = head * weir_ceil_div(cache->n_patches, WEIR_SPAN) + patch / WEIR_SPAN;
    return (span){cache->keys + index * cache->head_width * cache->key_stride,
                  cache->values + index * WEIR_SPAN * cache->value_stride};
}

void weir_patch_cache_write(const weir_patch_cache *cache, uint32_t head, uint32_t first,
                            uint32_t n, const float *keys, const float *values, size_t stride)
{
    const span to = span_of(cache, head, first);
    const size_t offset = first % WEIR_SPAN, unit = weir_format_bits(cache->format) / 8;
    for (size_t i = 0; i < n; i++)
        weir_row_store(cache->format, values + i * stride, cache->head_width,
                       to.values + (offset + i) * cache->value_stride);
    for (size_t c = 0; c < cache->head_width; c++) {
        float channel[WEIR_MAX_RUN];
        for (size_t i = 0; i < n; i++) channel[i] = keys[i * stride + c];
        weir_row_store(cache->format, channel, n, to.keys + c * cache->key_stride + offset * unit);
    }
}

void weir_patch_attend(const weir_kernels *k, const weir_patch_cache *cache, uint32_t head,
                       float *queries, size_t stride, uint32_t n, float *scratch)
{
    void (*blend)(const weir_blend *) = cache->format == WEIR_F16 ? k->blend_f16 : k->blend_f32;
    const uint32_t width = cache->head_width;
    float *scores = scratch, *scaled = scores + (size_t)WEIR_MAX_RUN * WEIR_SPAN,
          *sums = scaled + (size_t)WEIR_MAX_RUN * width;
    float tops[WEIR_MAX_RUN];   /* the largest score so far */
    float totals[WEIR_MAX_RUN]; /* of exp(score - top) */
    for (size_t q = 0; q < n; q++) {
        k->scale(scaled + q * width, queries + q * stride, 1 / sqrtf((float)width), width);
        tops[q] = -INFINITY;
        totals[q] = 0;
    }
    memset(sums, 0, (size_t)n * width * sizeof *sums);

    for (uint32_t first = 0; first < cache->n_patches; first += WEIR_SPAN) {
        const uint32_t n_keys = WEIR_MIN(WEIR_SPAN, cache->n_patches - first);
        const span from = span_of(cache, head, first);
        memset(scores, 0, (size_t)n * n_keys * sizeof *scores);
        blend(&(weir_blend){from.keys, cache->key_stride, width, n_keys, scaled, width, scores, n,
                            n_keys});
        for (size_t q = 0; q < n; q++) {
            const float top = k->max(scores + q * n_keys, n_keys);
            if (top <= tops[q]) continue;
            const float shrink = weir_expf(tops[q] - top);
            k->scale(sums + q * width, sums + q * width, shrink, width);
            totals[q] *= shrink;
            tops[q] = top;
        }
        for (size_t q = 0; q < n; q++)
            totals[q] += k->exp(scores + q * n_keys, scores + q * n_keys, tops[q], 1, n_keys);
        blend(&(weir_blend){from.values, cache->value_stride, n_keys, width, scores, n_keys, sums,
                            n, width});
    }
    for (size_t q = 0; q < n; q++)
        k->scale(queries + q * stride, sums + q * width, 1 / totals[q], width);
}

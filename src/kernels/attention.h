/* The operands of attention's integer kernels, which take one page of the 8-bit cache at a time.
 *
 * AVX2 sums products of bytes in 16 bits, and widening those sums costs as much as the products. So
 * queries and weights are rounded such that four products always fit: of every eight levels, those
 * at 0, 1, 4 and 5 are a group, and so are those at 2, 3, 6 and 7. Every table keeps to this, and
 * so all have the same precision. */
#ifndef WEIR_KERNELS_ATTENTION_H
#define WEIR_KERNELS_ATTENTION_H

#include <math.h>

#include "base/numbers.h"

enum {
    WEIR_PAGE_POSITIONS = 64,
    /* Bounds before rounding, which adds at most 2. A key is offset to 1..255 and a value is
     * within 127, so the first bounds a group's positive sum and its negative one. */
    WEIR_QUERY_GROUP_SUM = 126,
    WEIR_WEIGHT_GROUP_SUM = 255,
};

typedef struct {
    const int8_t *levels; /* [64][cols] */
    const float *scales;  /* [64] */
    uint32_t cols;        /* a multiple of 32 */
    const int8_t *next;   /* the levels that will be used after these, for prefetching */
} weir_int8_page;

typedef struct {
    const int8_t *levels; /* [cols] */
    float scale;
    int32_t sum; /* of the levels */
} weir_int8_query;

/* Of the sums of each group's positive values, and of its negative ones. A NaN wins. */
static inline float weir_largest_group_sum(const float *x, size_t n)
{
    uint32_t bits = 0; /* as integers, magnitudes keep their order */
    for (size_t i = 0; i < n; i += 8) {
        for (const float *g = x + i; g < x + i + 4; g += 2) {
            const float size = (fabsf(g[0]) + fabsf(g[1])) + (fabsf(g[4]) + fabsf(g[5])),
                        sum = (g[0] + g[1]) + (g[4] + g[5]);
            bits = WEIR_MAX(bits, weir_float_bits(size + fabsf(sum)) & 0x7fffffff);
        }
    }
    return weir_float_from_bits(bits) / 2;
}

typedef float weir_page_scores[WEIR_PAGE_POSITIONS];

/* scores[q][t] = query q . key t, for t below n_keys; those beyond may be written too. */
typedef struct {
    weir_int8_page keys;
    uint32_t n_keys;
    const weir_int8_query *queries;
    uint32_t n_queries;
    weir_page_scores *scores;
    void *scratch; /* weir_page_scratch_bytes, on a cache line */
} weir_scoring;

static inline size_t weir_page_scratch_bytes(uint32_t cols)
{
    return 32 * (size_t)(cols > WEIR_PAGE_POSITIONS ? cols : WEIR_PAGE_POSITIONS);
}

/* A softmax that is not yet normalised. */
typedef struct {
    float top; /* the largest score */
    float sum; /* of each score's exponential, over the top's. 0: there has been no score */
} weir_running_softmax;

/* The positions of a page that a query sees. */
typedef struct {
    uint32_t first, end;
} weir_seen;

/* What a page does to a query's sum of values: sum = sum * shrink + step * (levels . values). */
typedef struct {
    uint8_t levels[WEIR_PAGE_POSITIONS]; /* in weir_weight_place's order */
    float shrink, step;
    int32_t sum; /* of the levels, in tables that need it */
} weir_page_weights;

static inline size_t weir_weight_place(size_t position)
{
    return position % 16 * 4 + position / 16;
}

/* Takes a page's scores, which are logarithms to base 2, into each query's softmax. The values'
 * scales go into the weights before those are rounded. What is not seen may hold anything. */
typedef struct {
    const float *scores; /* [n_queries][64] */
    const float *value_scales;
    const weir_seen *seen;
    uint32_t n_queries;
    weir_running_softmax *softmaxes;
    weir_page_weights *weights;
} weir_weighing;

typedef struct {
    weir_int8_page values;
    const weir_page_weights *weights;
    uint32_t n_queries;
    float *sums;   /* [n_queries][cols] */
    size_t stride; /* floats */
    void *scratch;
} weir_int8_blend;

#endif

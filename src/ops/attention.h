/* Softmax attention over a paged cache.
 *
 * Positions are dealt out to WEIR_MAX_SHARES shares in spans of 256, round and round. A share is
 * summed a page at a time, and then the shares are merged in order. All of these lie at absolute
 * positions, so a query's result depends neither on the queries beside it nor on whether one thread
 * took all the shares. */
#ifndef WEIR_OPS_ATTENTION_H
#define WEIR_OPS_ATTENTION_H

#include "ops/strip.h"

enum {
    WEIR_MAX_QUERIES = 32,
    WEIR_MAX_VIEWS = 2,
    WEIR_MAX_SHARES = 32,
    WEIR_SPAN_POSITIONS = 4 * WEIR_PAGE_POSITIONS,
};

/* A key may go on in a second strip, which in 8 bits has scales of its own. */
typedef struct {
    uint32_t key_width, more_width, value_width;
    float scale;      /* of the scores */
    bool has_choices; /* a view may have `chosen` */
} weir_attention_shape;

/* What some queries see of one cache. Keys and values may be the same strip. */
typedef struct {
    weir_strip keys, more_keys, values;
    /* NULL, or the strips' rows that count as positions 0, 1 and so on. */
    const uint32_t *chosen;
    uint32_t window;                  /* a query sees only its last so many positions; 0: all */
    size_t lengths[WEIR_MAX_QUERIES]; /* a query sees the positions before this */
} weir_view;

/* Rows of [key_width + more_width] floats, or once they are ready what the cache's format needs. */
typedef struct {
    float *rows;
    size_t stride;               /* floats */
    weir_int8_query *rounded[2]; /* [row] for the keys, and for the rest of them */
} weir_query_rows;

/* Attention so far, for each of some queries. */
typedef struct {
    weir_running_softmax *softmaxes;
    float *sums;   /* of the values; in the end, the result */
    size_t stride; /* floats */
} weir_partials;

/* One thread's. */
typedef struct {
    weir_partials share; /* [WEIR_MAX_QUERIES] */
    uint8_t *gathered;   /* a page of chosen rows */
} weir_attention_scratch;

typedef struct {
    weir_attention_shape shape;
    uint32_t n_views, n_queries;
    weir_view views[WEIR_MAX_VIEWS]; /* under one softmax */
    weir_query_rows queries;
} weir_attention;

weir_query_rows weir_query_rows_layout(weir_arena *arena, const weir_attention_shape *shape,
                                       uint64_t n_rows);
weir_partials weir_partials_layout(weir_arena *arena, const weir_attention_shape *shape,
                                   uint64_t n_rows);

/* The bytes of a page of chosen rows; 0 if the shape has no choices. */
size_t weir_gathered_bytes(const weir_ops *ops, const weir_attention_shape *shape);

static inline weir_query_rows weir_query_rows_from(weir_query_rows q, size_t first)
{
    return (weir_query_rows){
        q.rows + first * q.stride, q.stride, {q.rounded[0] + first, q.rounded[1] + first}};
}

static inline weir_partials weir_partials_from(weir_partials p, size_t first)
{
    return (weir_partials){p.softmaxes + first, p.sums + first * p.stride, p.stride};
}

void weir_queries_ready(const weir_ops *ops, uint32_t thread, const weir_attention_shape *shape,
                        weir_query_rows queries, uint32_t n_queries);

typedef struct {
    uint64_t cache_bytes, multiply_adds;
} weir_attention_work;

/* What the first query takes. */
weir_attention_work weir_work_of(const weir_attention *attention);

/* Lists the shares in which any query sees something, rising. Returns their count. */
uint32_t weir_attention_shares(const weir_attention *attention, uint8_t shares[WEIR_MAX_SHARES]);

/* Sets `out` to the share `shares[0]`. The start of `shares[1]` is prefetched, if `has_next`. */
void weir_attend_share(const weir_ops *ops, uint32_t thread, const weir_attention *attention,
                       const uint8_t *shares, bool has_next, uint8_t *gathered, weir_partials out);

void weir_partials_clear(weir_partials total, uint32_t n_queries);
void weir_partials_merge(const weir_ops *ops, const weir_attention_shape *shape,
                         weir_partials total, weir_partials share, uint32_t n_queries);

/* Turns the first query's sums into its result, which is zero if it saw nothing. `sink` is NULL, or
 * a score that is not scaled, and joins the softmax without a value. */
void weir_partials_finish(const weir_ops *ops, const weir_attention_shape *shape,
                          weir_partials total, const float *sink);

/* Merges all the shares into `total`, on the calling thread. */
void weir_attend(const weir_ops *ops, uint32_t thread, const weir_attention *attention,
                 weir_attention_scratch scratch, weir_partials total);

#endif

/* Shares a step's attention out among threads. A group is a range of the heads that read one cache,
 * over a range of one segment's rows, so that each page that it reads serves many queries.
 *
 * A prompt has plenty of groups, and each is one task. A segment with few groups and many positions
 * is also split by the shares of ops/attention.h. The results are the same either way. */
#ifndef WEIR_BLOCKS_QUERIES_H
#define WEIR_BLOCKS_QUERIES_H

#include "blocks/block.h"

/* At most WEIR_MAX_QUERIES queries. Query i is of head i / n_rows and row i % n_rows among them. */
typedef struct {
    uint32_t first_head, n_heads;
    uint32_t first_row, n_rows;
} weir_queries;

/* How a block attends. With `shape.has_choices`, no group has more than one row. */
typedef struct {
    weir_attention_shape shape;
    uint32_t n_heads;
    uint32_t group_heads; /* so many consecutive heads share a cache */
    /* Sets what the queries see, and returns the count of views. The views start as zeros. */
    uint32_t (*describe)(void *job, const weir_queries *q, weir_view *views);
    /* Writes one head's queries, as rows that are `stride` floats apart. */
    void (*prepare)(void *job, const weir_queries *q, float *queries, size_t stride,
                    uint32_t thread);
    /* Takes one head's results. */
    void (*finish)(void *job, const weir_queries *q, const float *results, size_t stride,
                   uint32_t thread);
} weir_attending;

typedef struct {
    weir_attending attending;
    const float *sinks; /* NULL, or [head]; see weir_partials_finish */
    uint32_t n_held;    /* queries of a segment that is split, at once */
    /* These two have WEIR_MAX_QUERIES rows for each thread, and at least `n_held`. */
    weir_query_rows queries;
    weir_partials totals;
    weir_partials shares; /* WEIR_MAX_QUERIES rows for each thread, or [share][n_held] */
    uint8_t *gathered;    /* [thread][weir_gathered_bytes] */
    bool *is_split;       /* [segment] */
} weir_attender;

weir_attender weir_attender_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_rows,
                                   const weir_attending *attending);

void weir_attend_all(const weir_step *step, const weir_attender *attender, void *job);

/* Lets each query see its own position and those before: all, or those in `choice` if that exists.
 */
void weir_view_causally(const weir_step *step, const weir_queries *q, weir_list choice,
                        weir_view *view);

#endif

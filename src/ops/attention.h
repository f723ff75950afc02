/* Causal softmax attention over a paged cache. It goes a page at a time, and pages lie at absolute
 * positions, so a query's result does not depend on the batch that it came in. */
#ifndef WEIR_OPS_ATTENTION_H
#define WEIR_OPS_ATTENTION_H

#include "kernels/kernels.h"

enum { WEIR_PAGE_POSITIONS = 64, WEIR_MAX_QUERIES = 32 };

/* One head's keys or values. A page is a run of such strips, each [64 positions][width]. */
typedef struct {
    uint8_t *const *pages;
    weir_format format; /* WEIR_F16 or WEIR_F32 */
    size_t column;      /* the widths of the strips before this one */
    uint32_t width;
} weir_strip;

void weir_strip_write(const weir_strip *strip, size_t position, const float *values);

typedef struct {
    weir_strip keys, values;
    uint32_t value_cols; /* the first of the values' width */
    float scale;
    uint32_t window;        /* a query sees only its last so many positions; 0: all */
    const uint32_t *chosen; /* if set, `lengths` count places in this list of positions */
    uint32_t n_queries;
    weir_input queries[WEIR_MAX_QUERIES]; /* only `values` is read */
    size_t lengths[WEIR_MAX_QUERIES];     /* a query sees the positions before this */
    /* NULL, or [n_queries]: a score that is not scaled, and joins the softmax without a value. */
    const float *sinks;
    float *out; /* [n_queries][value_cols] */
} weir_attention;

void weir_attend(const weir_kernels *kernels, const weir_attention *attention);

#endif

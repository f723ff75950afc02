/* Attention on the device, over a context's twin. */
#ifndef WEIR_GPU_BLOCKS_ATTENTION_H
#define WEIR_GPU_BLOCKS_ATTENTION_H

#include "gpu/blocks/kinds.h"

/* Whether rows of a strip of this width are whole words. */
static inline bool weir_gpu_caches(const weir_ops *ops, uint32_t width)
{
    return weir_strip_row_bytes(ops->kv_format, width) % sizeof(uint32_t) == 0;
}

/* Vectors that a projection gave, and what is done to each before attention. */
typedef struct {
    uint64_t first;
    uint32_t n_heads, width, row_stride, head_stride;
    weir_gpu_norm norm;
    const weir_rope *rope; /* may be NULL; weir_gpu_turn_by comes first */
} weir_gpu_heads;

/* Strips `first`, `first + step` and so on, among those of `columns`. */
typedef struct {
    weir_columns columns;
    uint32_t first, step;
} weir_gpu_strips;

/* Gives the device each row's angles, unless it has them. */
void weir_gpu_turn_by(weir_gpu_step *g, const weir_rope *rope);

uint64_t weir_gpu_queries_layout(weir_gpu_step *g, uint32_t n_heads, uint32_t width);
void weir_gpu_ready_queries(const weir_gpu_step *g, const weir_gpu_heads *heads, uint64_t to);
/* Writes entries to both sides' pages, beside the last command. */
void weir_gpu_cache(const weir_gpu_step *g, const weir_gpu_heads *heads, weir_gpu_strips strips);

typedef struct {
    weir_attention_shape shape;
    uint32_t n_heads, group_heads, window;
    uint64_t partials, partial_bytes; /* weir_gpu_partials_layout sets these two */
    weir_gpu_strips keys, more_keys, values;
    uint64_t queries, more_queries;
    uint64_t results; /* [row][head][value_width] */
    uint64_t gate;    /* may be 0; its sigmoid scales them */
    uint32_t gate_stride;
    weir_tensor_id sinks;
} weir_gpu_attention;

void weir_gpu_partials_layout(weir_gpu_step *g, weir_gpu_attention *attention);
void weir_gpu_attend(const weir_gpu_step *g, const weir_gpu_attention *attention);

#endif

/* What the threaded maths runs on, and the preparing of activations for it. */
#ifndef WEIR_OPS_OPS_H
#define WEIR_OPS_OPS_H

#include "base/arena.h"
#include "kernels/kernels.h"
#include "os/pool.h"

typedef struct weir_gpu weir_gpu;
typedef struct weir_peers weir_peers;
typedef struct weir_ops weir_ops;

struct weir_ops {
    const weir_kernels *kernels;
    weir_pool *pool;
    uint32_t n_threads;
    bool exact;   /* float32 activations */
    bool grouped; /* some matrix has a grouped format, so inputs are also rounded in blocks */
    weir_format kv_format; /* of keys and values: WEIR_INT8, WEIR_F16 or WEIR_F32 */
    weir_gpu *gpu;         /* may be NULL */
    weir_peers *peers;     /* the other ranks of a cluster; may be NULL */
    /* NULL, or offered each list of products first. It returns whether it has done them. */
    bool (*offload)(const weir_ops *ops, const weir_matmul *products, size_t n_products);
    uint32_t max_cols; /* of any matrix or strip */
    float *signs;      /* of the rotation */
    uint8_t *scratch;  /* [n_threads][scratch_stride] */
    size_t scratch_stride;
};

/* Lays out, and on a real arena fills in, what follows `max_cols` above. */
void weir_ops_layout(weir_ops *ops, weir_arena *arena);

static inline void *weir_ops_scratch(const weir_ops *ops, uint32_t thread)
{
    return ops->scratch + thread * ops->scratch_stride;
}

/* Pads `values` with zeros and rotates them. */
void weir_rotate_into(const weir_ops *ops, float *rotated, const float *values, uint32_t cols);

/* Rows of activations and room for their other forms. */
typedef struct {
    weir_input *rows;
    uint8_t *rotated; /* [row][row_bytes] */
    size_t row_bytes;
    weir_input_block *blocks; /* [row][row_blocks], or NULL */
    size_t row_blocks;
    uint32_t cols;
} weir_inputs;

weir_inputs weir_inputs_layout(weir_arena *arena, const weir_ops *ops, uint64_t n_rows,
                               uint32_t cols);

/* Makes `values` one row, on the calling thread. They must stay in place while it is used. */
void weir_inputs_set(const weir_ops *ops, uint32_t thread, const weir_inputs *inputs, uint32_t row,
                     const float *values);

/* Sets the first `n_rows` from consecutive rows of `values`, on all threads. If `gain` is not NULL,
 * each is RMS-normalised in place first. */
void weir_inputs_set_all(const weir_ops *ops, const weir_inputs *inputs, float *values,
                         uint32_t n_rows, const float *gain, float epsilon);

/* 1 / sqrt(mean(x * x) + epsilon) */
float weir_rms_scale(const weir_kernels *kernels, const float *x, size_t n, float epsilon);
void weir_rms_norm(const weir_kernels *kernels, float *out, const float *x, const float *gain,
                   size_t n, float epsilon);

/* False if a value is NaN or infinite, or so large that the sum of squares is. */
bool weir_all_finite(const weir_kernels *kernels, const float *x, size_t n);

void weir_softmax(const weir_kernels *kernels, float *x, size_t n);

#endif

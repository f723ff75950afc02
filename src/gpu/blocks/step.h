/* Blocks that run on the device. The forward pass calls these in the place of a block's reading and
 * its `run`, and the step's rows move between the two sides when the next block is on the other. */
#ifndef WEIR_GPU_BLOCKS_STEP_H
#define WEIR_GPU_BLOCKS_STEP_H

#include "blocks/residual.h"
#include "blocks/rope.h"
#include "gpu/products.h"

enum {
    WEIR_MAX_GPU_ROWS = 1 << 15, /* of a step */
    /* Up to this many, the CPU multiplies by what the device does not hold: RAM outruns the bus. */
    WEIR_NARROW_ROWS = 16,
};

/* Sets `gpu->runs`, and marks the tensors that only those blocks use. False without memory. */
bool weir_gpu_choose_blocks(weir_gpu *gpu, const weir_blueprint *bp, const weir_ops *ops,
                            const weir_tensor *tensors, bool *is_theirs);

/* For products that the CPU does within such a block. */
typedef struct {
    weir_normed inputs;
    float *outs, *sums;
} weir_host_products;

typedef struct {
    const weir_step *step;
    const weir_blueprint *blueprint;
    const weir_ops *ops;
    weir_gpu *gpu;
    weir_queue *queue;
    uint32_t n_rows;

    /* What lasts for the step. The first four are a weir_residual's. */
    uint64_t rows, mixed, outs;
    weir_gpu_inputs normed;
    uint64_t unnormed;       /* `mixed` or `rows` */
    uint64_t fault;          /* see weir_read_args */
    uint64_t angles;         /* of `turned`, for each row */
    const weir_rope *turned; /* may be NULL */
    bool has_rows;
    uint32_t fault_block; /* what `fault` held when the rows last left */
    uint64_t held_before; /* of the device's scratch, by the steps that this one runs within */

    /* What a block may use: */
    weir_gpu_arena scratch;
    weir_arena host_scratch;
    weir_host_products on_host;
} weir_gpu_step;

typedef struct {
    uint64_t device_bytes;
    uint64_t host_bytes; /* beyond the step's own rows */
} weir_gpu_needs;

/* The scratch memory of a step of up to `n_rows`, measured by laying it out. */
weir_gpu_needs weir_gpu_scratch_needs(const weir_blueprint *bp, const weir_ops *ops,
                                      uint32_t n_rows);

/* `step` has its rows laid out already. */
void weir_gpu_step_begin(weir_gpu_step *g, const weir_blueprint *bp, const weir_step *step);
void weir_gpu_step_end(const weir_gpu_step *g);

/* As weir_residual_read, for block number `index`. Whether the rows are finite is known only when
 * they leave. */
void weir_gpu_read(weir_gpu_step *g, weir_residual *residual, const weir_reading *reading,
                   uint32_t index);
weir_status weir_gpu_run(weir_gpu_step *g, const weir_block *block, weir_error *err);

/* Waits for the device. If it has the rows, they come back with any output that is yet to be added,
 * unless they are not `wanted`. */
weir_status weir_gpu_leave(weir_gpu_step *g, const weir_residual *residual, bool wanted,
                           weir_error *err);

/* After the last reading, and before leaving: asks for some rows' normed values, or for their
 * logits. That is false, with nothing done, unless the device has the head and the CPU's bits. */
void weir_gpu_fetch_normed(weir_gpu_step *g, const weir_residual *residual, uint32_t first_row,
                           uint32_t n_rows);
bool weir_gpu_fetch_logits(weir_gpu_step *g, uint32_t first_row, uint32_t n_rows, float *logits);

/* As weir_rewind, for the device's blocks. */
void weir_gpu_rewind(const weir_blueprint *bp, const weir_step *step);

#endif

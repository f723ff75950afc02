/* The forward pass: layer by layer over a batch of rows, which may be one token, a piece of a
 * prompt or several sequences at once. It knows no family, and commits nothing. */
#ifndef WEIR_PASS_FORWARD_H
#define WEIR_PASS_FORWARD_H

#include "gpu/blocks/step.h"

/* Takes what a draft head needs of each row: the final norm's output, or with `taps_streams` all
 * the residual streams. `ids` are the sequence's, up to that position. */
typedef struct {
    void (*take)(void *user, const int32_t *ids, size_t position, const float *state);
    void *user;
} weir_tap;

/* What one segment brings to a step and wants from it. */
typedef struct {
    const int32_t *ids;
    uint32_t n_logit_rows; /* its last rows, whose logits go to `on_logits` in order */
    void (*on_logits)(void *user, size_t position, const float *logits);
    void *user;
    /* NULL, or for each row NULL or a [width] vector that stands in for its token's embedding. */
    const float *const *embeddings;
    /* If set, receives every row's [width] input to the head, before any logits. */
    void (*on_hidden)(void *user, size_t position, const float *state);
    /* If the pass starts at a later block: its rows, as weir_pass_save_row left them. */
    const float *stream;
    weir_tap tap;        /* may be zero */
    const float *states; /* as a weir_segment's */
} weir_feeding;

/* The scratch memory of a step of up to `n_rows`, measured by laying it out. */
uint64_t weir_forward_scratch_bytes(const weir_blueprint *bp, const weir_ops *ops, uint32_t n_rows);

typedef struct {
    /* Called before each block. Nothing is pinned then, and what is left of the step's scratch
     * holds nothing. */
    void (*before_block)(void *user);
    void *user;
    uint32_t n_blocks; /* that are done. The pass starts after them, and counts on */
    /* Once another block is done, it has been read for the next, whether the pass fails or not. */
    weir_residual residual;
    uint32_t *chosen;     /* the step's */
    weir_gpu_step on_gpu; /* if the step has one */
    /* After its last block a GPU keeps the rows, unless they have come to be wanted by then. */
    bool wants_rows, has_dropped_rows;
} weir_pass;

/* What a row carries from block to block: its residual stream, and then its chosen entries. */
static inline size_t weir_carried_floats(const weir_blueprint *bp)
{
    return weir_residual_floats(bp) + bp->chosen_width;
}

void weir_pass_save_row(const weir_blueprint *bp, const weir_pass *pass, uint32_t row, float *to);

uint32_t weir_count_blocks(const weir_blueprint *bp);

/* The work of that many blocks on `n_rows`, in whole rows. */
static inline uint32_t weir_rows_done(const weir_blueprint *bp, uint32_t n_rows, uint32_t n_blocks)
{
    return n_blocks ? (uint32_t)((uint64_t)n_rows * n_blocks / weir_count_blocks(bp)) : 0;
}

/* `step` comes with its resources, its segments, and scratch enough for their rows. Any NaN or
 * infinity on the way is WEIR_E_CORRUPT. If it fails and its GPU has been lost, `pass` holds
 * nothing. */
weir_status weir_forward(const weir_blueprint *bp, weir_step *step, const weir_feeding *feedings,
                         weir_pass *pass, weir_error *err);

/* Makes the next state of a traced step's segments match their `n_rows`, which have been lowered.
 * A GPU's part of that is complete once its queue has finished. */
void weir_rewind(const weir_blueprint *bp, const weir_step *step);

#endif

/* The forward pass: layer by layer over a batch of rows, which may be one token, a piece of a
 * prompt or several sequences at once. It knows no family, and commits nothing. */
#ifndef WEIR_PASS_FORWARD_H
#define WEIR_PASS_FORWARD_H

#include "blocks/blueprint.h"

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
} weir_feeding;

/* The scratch memory of a step of up to `n_rows`, measured by laying it out. */
uint64_t weir_forward_scratch_bytes(const weir_blueprint *bp, const weir_ops *ops, uint32_t n_rows);

/* Called before each block. Nothing is pinned then, and what is left of the step's scratch holds
 * nothing. */
typedef struct {
    void (*run)(void *user);
    void *user;
} weir_block_hook;

/* `step` comes with its resources, its segments, and scratch enough for their rows. Any NaN or
 * infinity on the way is WEIR_E_CORRUPT. */
weir_status weir_forward(const weir_blueprint *bp, weir_step *step, const weir_feeding *feedings,
                         weir_block_hook hook, weir_error *err);

/* Makes the next state of a traced step's segments match their `n_rows`, which have been lowered.
 */
void weir_rewind(const weir_blueprint *bp, const weir_step *step);

#endif

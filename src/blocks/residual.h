/* The residual stream: what carries each row from block to block.
 *
 * Ordinarily a block reads the stream, normalised, and its output is added to it. With attention
 * residuals the stream is saved and restarted every few layers, and a block reads a softmax blend
 * of the saved vectors and the stream. A reading may also normalise the output and scale the sum.
 */
#ifndef WEIR_BLOCKS_RESIDUAL_H
#define WEIR_BLOCKS_RESIDUAL_H

#include "blocks/blueprint.h"

/* Adds the norm named `norm`. */
weir_reading weir_add_reading(weir_blueprint *bp, const char *norm);

/* The same with a blend, whose tensors are MIX_norm and MIX_proj. */
weir_reading weir_add_mixed_reading(weir_blueprint *bp, const char *norm, const char *mix,
                                    bool saves);

typedef struct {
    const weir_blueprint *blueprint;
    float *stream, *mixed, *normed, *out; /* [row][width] */
    float *saved;                         /* [row][n_saved][width] */
    weir_inputs inputs;
    const weir_reading *last; /* of the block whose `out` is yet to be added, if any */
} weir_residual;

weir_residual weir_residual_layout(weir_arena *arena, const weir_blueprint *bp, const weir_ops *ops,
                                   uint32_t n_rows);

/* Starts a row's stream from `embedding`, or if that is NULL from the token's own. */
weir_status weir_residual_embed(weir_residual *residual, const weir_step *step, uint32_t row,
                                uint32_t id, const float *embedding, weir_error *err);

/* Adds the last block's output, and gives the step the next block's input and output. False
 * if that input is not finite. */
bool weir_residual_read(weir_residual *residual, weir_step *step, const weir_reading *reading);

/* What a row carries from one block to the next. */
static inline size_t weir_residual_floats(const weir_blueprint *bp)
{
    return (size_t)(1 + bp->n_saved) * bp->width;
}

/* After a read, copies out a row as it was before that read saved it, if it did. Loading it in
 * place of an embedding, and reading again, gives the same input. */
void weir_residual_save(const weir_residual *residual, uint32_t row, float *to);
void weir_residual_load(weir_residual *residual, uint32_t row, const float *from);

#endif

/* RMS normalisation, with the gains that families store in their different ways. */
#ifndef WEIR_BLOCKS_NORM_H
#define WEIR_BLOCKS_NORM_H

#include "blocks/blueprint.h"

/* Adds the gains, in the blueprint's current scope and style. A NULL name gives no norm. */
weir_norm weir_add_norm(weir_blueprint *bp, const char *name, uint32_t width);

/* `out` may be `x`. */
void weir_normalise(const weir_step *step, const weir_norm *norm, float *out, const float *x);

/* The same for `n` vectors in a row, each with its own part of the gains. */
weir_norm weir_add_norms(weir_blueprint *bp, const char *name, uint32_t n, uint32_t width);
void weir_normalise_each(const weir_step *step, const weir_norm *norm, uint32_t n, float *out,
                         const float *x);

/* Rows after a norm that is not the block's own, ready to be multiplied. */
typedef struct {
    float *values; /* [row][width] */
    weir_inputs inputs;
} weir_normed;

weir_normed weir_normed_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_rows,
                               uint32_t width);

/* Fills `normed` from the step's unnormed rows, on all threads. */
void weir_normalise_rows(const weir_step *step, const weir_norm *norm, const weir_normed *normed);

#endif

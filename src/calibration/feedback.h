/* Encodes a matrix for the least error in its outputs, rather than in its weights. Columns are
 * encoded a square at a time and lane by lane, and each lane aims to make up for the errors before
 * it. This is block LDLQ, the method of GPTQ and QuIP. The tiles are of the usual format. */
#ifndef WEIR_CALIBRATION_FEEDBACK_H
#define WEIR_CALIBRATION_FEEDBACK_H

#include "calibration/covariance.h"

/* Rows that are encoded together, so that they share each read of the factor. */
enum { WEIR_FEEDBACK_ROWS = 4 * WEIR_SIDE };

typedef struct {
    float *errors, *targets; /* [panel of WEIR_SIDE rows][padded column][WEIR_SIDE] */
    float *tile;             /* [WEIR_TILE_ROWS][padded cols] */
    uint8_t *far_errors;     /* the final ones, as int8 tiles */
    float *far_sums;         /* [WEIR_SIDE][WEIR_FEEDBACK_ROWS] */
    uint8_t *attempt;        /* the tiles of an encoding that follows the first */
    void *scratch;           /* for their product */
} weir_feedback;

weir_feedback weir_feedback_layout(weir_arena *arena, uint32_t max_cols);

/* How many encodings of each row are made, to keep the best. They differ by chance, and so by less
 * the wider the row is. */
uint32_t weir_feedback_attempts(uint32_t cols);

/* On the calling thread. `h` is factored, and `inverse_gains` may be NULL. False if a weight is not
 * finite, or if the plain encoder would do as well on the inputs that `h` holds out. */
bool weir_feedback_encode(const weir_feedback *work, const weir_ops *ops, const weir_covariance *h,
                          const weir_matrix *rows, const float *inverse_gains,
                          const weir_matrix *target);

static inline bool weir_format_is_trellis(weir_format format)
{
    return weir_format_is_tiled(format) && format != WEIR_INT8;
}

#endif

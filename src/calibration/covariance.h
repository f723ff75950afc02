/* The covariance of a matrix's inputs, rotated as the matrix's rows will be. An error e in a row
 * costs e' H e in its outputs. Once factored, it says how later columns can make up for the errors
 * of earlier ones.
 *
 * The work is shared among the threads of the `ops` that are passed, and no sum depends on that. */
#ifndef WEIR_CALIBRATION_COVARIANCE_H
#define WEIR_CALIBRATION_COVARIANCE_H

#include "ops/ops.h"

enum {
    WEIR_COVARIANCE_BATCH = 4 * WEIR_SIDE,
    WEIR_MAX_TRIALS = 16,
    WEIR_GROUP_SIDES = 4, /* feedback from before a group of squares is multiplied in int8 */
};

typedef struct {
    uint32_t cols, n_sides; /* the second is the padded width in squares */
    float n_inputs;
    float *squares;  /* those on and below the diagonal, row by row */
    float *energies; /* [cols]: the sums of the inputs' squares, before the rotation */
    float *batch;    /* [n_sides][WEIR_COVARIANCE_BATCH][WEIR_SIDE] */
    float *trials; /* [padded column][WEIR_SIDE]: the inputs that were held out, each of length 1 */
    uint32_t n_trials;
    weir_input *far; /* [padded column], once factored: the factors of its weir_far_sides */
    int8_t *far_levels;
    float *lane_factors; /* [n_sides][WEIR_SQUARE], once factored: as a weir_square_coding's */
} weir_covariance;

static inline uint32_t weir_sides(uint32_t cols) { return (cols + WEIR_SIDE - 1) / WEIR_SIDE; }

/* How many of the squares before `side` feed it in int8. The one just before never does. */
static inline size_t weir_far_sides(size_t side)
{
    return side ? (side - 1) / WEIR_GROUP_SIDES * WEIR_GROUP_SIDES : 0;
}

/* `column` is at most `row`. After factoring, entry [k][j] of a square that is not far is what the
 * error in column k of square `column` adds to the target of column j of square `row`. */
static inline float *weir_square_at(const weir_covariance *h, size_t row, size_t column)
{
    return h->squares + (row * (row + 1) / 2 + column) * WEIR_SQUARE;
}

/* Room for any width up to `max_cols`. */
weir_covariance weir_covariance_layout(weir_arena *arena, uint32_t max_cols);

void weir_covariance_clear(weir_covariance *h, uint32_t cols);

/* Starts as `prior` without some of its inputs, and with the weight of at most `n_inputs`. */
void weir_covariance_assume(weir_covariance *h, const weir_ops *ops, const weir_covariance *prior,
                            const weir_input *left_out, size_t n_left_out, float n_inputs);

void weir_covariance_add(weir_covariance *h, const weir_ops *ops, const weir_input *inputs,
                         size_t n_inputs);

/* Keeps up to WEIR_MAX_TRIALS inputs that are not added, to judge an encoding by. */
void weir_covariance_hold_out(weir_covariance *h, const weir_ops *ops, const weir_input *inputs,
                              uint32_t n_inputs);

typedef struct {
    float least;    /* the multiple of the unrotated diagonal that any number of inputs gets */
    float evenness; /* how many times a typical column's energy each column gets with that */
} weir_shrinkage;

/* An expert's inputs change more from one text to another than the trunk's do, and many of its
 * hidden units are quiet until some text that they know. */
#define WEIR_TRUNK_SHRINKAGE ((weir_shrinkage){0.05F, 1})
#define WEIR_EXPERT_SHRINKAGE ((weir_shrinkage){0.12F, 1})
#define WEIR_HIDDEN_SHRINKAGE ((weir_shrinkage){0.22F, 2})

/* Adds a diagonal, so that no direction seems free just because these inputs missed it. The fewer
 * they were, the larger it is. */
void weir_covariance_shrink(weir_covariance *h, const weir_ops *ops, weir_shrinkage shrinkage);

/* False if it is not positive definite, as when every input was zero. */
bool weir_covariance_factor(weir_covariance *h, const weir_ops *ops);

#endif

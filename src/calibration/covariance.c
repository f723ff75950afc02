#include "calibration/covariance.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

static size_t count_floats(size_t n_sides) { return n_sides * (n_sides + 1) / 2 * WEIR_SQUARE; }

weir_covariance weir_covariance_layout(weir_arena *arena, uint32_t max_cols)
{
    const size_t n_sides = weir_sides(max_cols);
    weir_covariance h = {0};
    h.squares = weir_arena_f32(arena, 1, count_floats(n_sides));
    h.energies = weir_arena_f32(arena, 1, max_cols);
    h.batch = weir_arena_f32(arena, n_sides * WEIR_SIDE, WEIR_COVARIANCE_BATCH);
    h.trials = weir_arena_f32(arena, n_sides, WEIR_SQUARE);
    h.far = weir_arena_take(arena, n_sides * WEIR_SIDE, sizeof *h.far);
    h.far_levels = weir_arena_take(arena, 1, count_floats(n_sides));
    h.lane_factors = weir_arena_f32(arena, n_sides, WEIR_SQUARE);
    return h;
}

void weir_covariance_clear(weir_covariance *h, uint32_t cols)
{
    h->cols = cols;
    h->n_sides = weir_sides(cols);
    h->n_inputs = 0;
    memset(h->squares, 0, count_floats(h->n_sides) * sizeof(float));
    memset(h->energies, 0, cols * sizeof(float));
}

static void copy_scaled(weir_covariance *to, const weir_ops *ops, const weir_covariance *from,
                        float factor)
{
    to->cols = from->cols;
    to->n_sides = from->n_sides;
    to->n_inputs = from->n_inputs * factor;
    ops->kernels->scale(to->squares, from->squares, factor, count_floats(from->n_sides));
    ops->kernels->scale(to->energies, from->energies, factor, from->cols);
}

void weir_covariance_assume(weir_covariance *h, const weir_ops *ops, const weir_covariance *prior,
                            const weir_input *left_out, size_t n_left_out, float n_inputs)
{
    copy_scaled(h, ops, prior, -1); /* since the kernel only adds */
    weir_covariance_add(h, ops, left_out, n_left_out);
    copy_scaled(h, ops, h, fmaxf(n_inputs / h->n_inputs, -1));
}

typedef struct {
    const weir_covariance *h;
    const weir_ops *ops;
    const weir_input *inputs;
    size_t n; /* inputs; or while factoring, the row of squares in hand */
} job;

static float *batch_at(const weir_covariance *h, size_t side, size_t input)
{
    return h->batch + (side * WEIR_COVARIANCE_BATCH + input) * WEIR_SIDE;
}

/* A thread's row, which is zero past the padded width. */
static float *take_row(const job *j, uint32_t thread)
{
    float *row = weir_ops_scratch(j->ops, thread);
    memset(row + (size_t)(j->h->n_sides - 1) * WEIR_SIDE, 0, WEIR_SIDE * sizeof *row);
    return row;
}

static void rotate_input(void *argument, uint32_t input, uint32_t thread)
{
    const job *j = argument;
    float *row = take_row(j, thread);
    weir_rotate_into(j->ops, row, j->inputs[input].values, j->h->cols);
    for (size_t side = 0; side < j->h->n_sides; side++)
        memcpy(batch_at(j->h, side, input), row + side * WEIR_SIDE, WEIR_SIDE * sizeof *row);
}

static void add_batch(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    const job *j = argument;
    const size_t row = j->h->n_sides - 1 - task; /* the longest first */
    for (size_t column = 0; column <= row; column++)
        for (size_t first = 0; first < j->n; first += WEIR_SIDE)
            j->ops->kernels->add_products(weir_square_at(j->h, row, column),
                                          batch_at(j->h, row, first), batch_at(j->h, column, first),
                                          WEIR_MIN(WEIR_SIDE, j->n - first));
}

void weir_covariance_add(weir_covariance *h, const weir_ops *ops, const weir_input *inputs,
                         size_t n_inputs)
{
    for (size_t first = 0; first < n_inputs; first += WEIR_COVARIANCE_BATCH) {
        job j = {h, ops, inputs + first, WEIR_MIN(WEIR_COVARIANCE_BATCH, n_inputs - first)};
        for (const weir_input *x = j.inputs; x < j.inputs + j.n; x++)
            ops->kernels->multiply_add(h->energies, x->values, x->values, h->cols);
        weir_pool_run(ops->pool, rotate_input, &j, (uint32_t)j.n);
        weir_pool_run(ops->pool, add_batch, &j, h->n_sides);
    }
    h->n_inputs += (float)n_inputs;
}

void weir_covariance_hold_out(weir_covariance *h, const weir_ops *ops, const weir_input *inputs,
                              uint32_t n_inputs)
{
    const size_t padded = weir_padded_cols(h->cols);
    float *row = weir_ops_scratch(ops, 0);
    memset(h->trials, 0, padded * WEIR_SIDE * sizeof *h->trials);
    h->n_trials = 0;
    for (const weir_input *x = inputs; x < inputs + n_inputs; x++) {
        weir_rotate_into(ops, row, x->values, h->cols);
        const float length = sqrtf(ops->kernels->dot(row, row, padded));
        if (!(length > 0)) continue;
        for (size_t c = 0; c < padded; c++)
            h->trials[c * WEIR_SIDE + h->n_trials] = row[c] / length;
        h->n_trials++;
    }
}

/* Rotates the diagonal in `batch` on both sides, and adds one row of that. */
static void add_diagonal_row(void *argument, uint32_t nth, uint32_t thread)
{
    const job *j = argument;
    const weir_kernels *k = j->ops->kernels;
    const uint32_t padded = weir_padded_cols(j->h->cols);
    float *row = memset(take_row(j, thread), 0, padded * sizeof *row);
    row[nth] = 1;
    if (nth < padded) {
        weir_unrotate(k, j->ops->signs, row, padded);
        k->multiply(row, row, j->h->batch, 1, padded);
        weir_rotate(k, j->ops->signs, row, padded);
    }
    for (size_t side = 0; side <= nth / WEIR_SIDE; side++)
        k->add_scaled(weir_square_at(j->h, nth / WEIR_SIDE, side) +
                          (size_t)nth % WEIR_SIDE * WEIR_SIDE,
                      row + side * WEIR_SIDE, 1, WEIR_SIDE);
}

void weir_covariance_shrink(weir_covariance *h, const weir_ops *ops, weir_shrinkage shrinkage)
{
    const float cols = (float)h->cols, amount = shrinkage.least + 0.7F * cols / h->n_inputs;
    float mean = 0, root = 0; /* the second, unlike the first, is not swamped by an outlier */
    for (size_t c = 0; c < h->cols; c++) {
        mean += h->energies[c] / cols;
        root += sqrtf(sqrtf(fabsf(h->energies[c]))) / cols;
    }
    const float typical = root * root * root * root;
    /* The last term keeps the factoring within float32. */
    const float lowest = amount * shrinkage.evenness * typical + 1e-4F * mean;
    for (size_t c = 0; c < weir_padded_cols(h->cols); c++)
        h->batch[c] = lowest + (c < h->cols ? amount * h->energies[c] : 0);
    weir_pool_run(ops->pool, add_diagonal_row, &(job){.h = h, .ops = ops}, h->n_sides * WEIR_SIDE);
}

/* ---- Factoring ----
 *
 * First H = R' R, with R lower triangular, from the last row of squares up. Then each row of R is
 * divided by its own diagonal square, which gives the L of H = L' D L. A diagonal square of R is
 * triangular in the order in which its columns are encoded, and is divided likewise, by lanes. */

enum { LANE_COLS = WEIR_SIDE / WEIR_STEP_COLS };

static size_t column_in_order(size_t nth)
{
    return nth % LANE_COLS * WEIR_STEP_COLS + nth / LANE_COLS;
}

/* Leaves the row negated, since the kernel only adds. */
static void subtract_later_rows(void *argument, uint32_t column, uint32_t thread)
{
    (void)thread;
    const job *j = argument;
    float *square = weir_square_at(j->h, j->n, column);
    j->ops->kernels->scale(square, square, -1, WEIR_SQUARE);
    for (size_t later = j->n + 1; later < j->h->n_sides; later++)
        j->ops->kernels->add_products(square, weir_square_at(j->h, later, j->n),
                                      weir_square_at(j->h, later, column), WEIR_SIDE);
}

static void divide_by_lanes(const weir_kernels *k, const float *root, float *factors)
{
    for (size_t i = 0; i < WEIR_SIDE; i++) {
        const size_t n_before = i - i % LANE_COLS;
        const float *own = root + i * WEIR_SIDE;
        float *row = memcpy(factors + i * WEIR_SIDE, own, n_before * sizeof *row);
        for (size_t r = n_before; r < i; r++)
            k->add_scaled(row, factors + r * WEIR_SIDE, -own[r], n_before);
        k->scale(row, row, 1 / own[i], n_before);
        row[i] = 0;
        for (size_t r = i; r < n_before + LANE_COLS; r++)
            row[i] += root[r * WEIR_SIDE + i] * root[r * WEIR_SIDE + i];
    }
}

/* Takes -R' R, and leaves -R's inverse. */
static bool invert_root(const weir_kernels *k, float *square, float *lane_factors)
{
    float root[WEIR_SIDE][WEIR_SIDE];
    for (size_t i = 0; i < WEIR_SIDE; i++)
        for (size_t j = 0; j < WEIR_SIDE; j++)
            root[i][j] = -square[column_in_order(i) * WEIR_SIDE + column_in_order(j)];
    for (size_t i = WEIR_SIDE; i-- > 0;) {
        if (!(root[i][i] > 0 && isfinite(root[i][i]))) return false;
        k->scale(root[i], root[i], 1 / sqrtf(root[i][i]), WEIR_SIDE);
        for (size_t r = 0; r < i; r++) k->add_scaled(root[r], root[i], -root[i][r], WEIR_SIDE);
    }
    divide_by_lanes(k, *root, lane_factors);
    memset(square, 0, WEIR_SQUARE * sizeof *square);
    for (size_t i = 0; i < WEIR_SIDE; i++) {
        float *row = square + column_in_order(i) * WEIR_SIDE;
        row[i] = -1;
        for (size_t r = 0; r < i; r++)
            k->add_scaled(row, square + column_in_order(r) * WEIR_SIDE, -root[i][r], WEIR_SIDE);
        k->scale(row, row, 1 / root[i][i], WEIR_SIDE);
    }
    return true;
}

/* square = a' b, where one of them is the square itself. */
static void replace_by_product(const weir_kernels *k, float *square, const float *a, const float *b)
{
    _Alignas(64) float product[WEIR_SQUARE] = {0};
    k->add_products(product, a, b, WEIR_SIDE);
    memcpy(square, product, sizeof product);
}

static void solve_square(void *argument, uint32_t column, uint32_t thread)
{
    (void)thread;
    const job *j = argument;
    float *square = weir_square_at(j->h, j->n, column);
    replace_by_product(j->ops->kernels, square, weir_square_at(j->h, j->n, j->n), square);
}

static void round_far_squares(const job *j, size_t row, uint32_t thread)
{
    const size_t n_sides = weir_far_sides(row), length = n_sides * WEIR_SIDE;
    float *factors = weir_ops_scratch(j->ops, thread);
    int8_t *levels = j->h->far_levels + count_floats(row); /* an odd number of cache lines apart */
    for (size_t i = 0; length && i < WEIR_SIDE; i++, levels += length + WEIR_SIDE) {
        for (size_t side = 0; side < n_sides; side++)
            memcpy(factors + side * WEIR_SIDE, weir_square_at(j->h, row, side) + i * WEIR_SIDE,
                   WEIR_SIDE * sizeof *factors);
        j->ops->kernels->round_input(factors, length, true, levels,
                                     &j->h->far[row * WEIR_SIDE + i]);
    }
}

static void divide_row(void *argument, uint32_t row, uint32_t thread)
{
    const job *j = argument;
    const float *negated = weir_square_at(j->h, row, row);
    _Alignas(64) float transposed[WEIR_SQUARE];
    for (size_t i = 0; i < WEIR_SQUARE; i++)
        transposed[i] = -negated[i % WEIR_SIDE * WEIR_SIDE + i / WEIR_SIDE];
    for (size_t column = 0; column < row; column++) {
        float *square = weir_square_at(j->h, row, column);
        if (column < weir_far_sides(row))
            replace_by_product(j->ops->kernels, square, transposed, square);
        else
            replace_by_product(j->ops->kernels, square, square, transposed);
    }
    round_far_squares(j, row, thread);
}

bool weir_covariance_factor(weir_covariance *h, const weir_ops *ops)
{
    job j = {.h = h, .ops = ops};
    for (j.n = h->n_sides; j.n-- > 0;) {
        weir_pool_run(ops->pool, subtract_later_rows, &j, (uint32_t)j.n + 1);
        if (!invert_root(ops->kernels, weir_square_at(h, j.n, j.n),
                         h->lane_factors + j.n * WEIR_SQUARE))
            return false;
        weir_pool_run(ops->pool, solve_square, &j, (uint32_t)j.n);
    }
    weir_pool_run(ops->pool, divide_row, &j, h->n_sides);
    return true;
}

/* Error feedback at every kernel level, against the plain encoder, on inputs that it has not seen.
 */
#include "kernels/cases.h"

#include "calibration/feedback.h"
#include "os/pages.h"
#include "support/unit.h"

enum { N_FACTORS = 12, N_HELD_OUT = 48 };

typedef struct {
    uint32_t rows, cols;
    weir_format format;
    weir_arena memory;
    weir_ops ops;
    weir_covariance covariance;
    weir_feedback feedback;
    float *weights, *factors, *row;
    uint8_t *tiles;
    uint64_t seed;
} trial;

static void layout(trial *t)
{
    weir_ops_layout(&t->ops, &t->memory);
    t->covariance = weir_covariance_layout(&t->memory, t->cols);
    t->feedback = weir_feedback_layout(&t->memory, t->cols);
    t->row = weir_arena_f32(&t->memory, WEIR_TILE_ROWS, weir_padded_cols(t->cols));
}

static trial new_trial(const weir_kernels *k, weir_format format, uint32_t rows, uint32_t cols,
                       uint32_t n_threads)
{
    trial t = {rows, cols, format, .seed = cols,
               .ops = {.kernels = k, .n_threads = n_threads, .max_cols = cols}};
    layout(&t);
    assert_succeeds(weir_arena_map(&t.memory, &err));
    layout(&t);
    assert_succeeds(weir_pool_new(n_threads, NULL, &t.ops.pool, &err));
    t.weights = gaussians((size_t)rows * cols, 0.02F, &t.seed);
    t.factors = gaussians((size_t)N_FACTORS * cols, 1, &t.seed);
    t.tiles = aligned(weir_matrix_bytes(format, rows, cols));
    return t;
}

static void free_trial(trial *t)
{
    FREE(t->weights, t->factors, t->tiles);
    weir_pool_free(t->ops.pool);
    weir_arena_unmap(&t->memory);
}

/* Noise of size 1, and a few directions that all inputs share, each of size `strength`. */
static float *draw_inputs(trial *t, size_t n, float strength)
{
    float *x = gaussians(n * t->cols, 1, &t->seed);
    for (size_t i = 0; i < n * N_FACTORS; i++)
        t->ops.kernels->add_scaled(x + i / N_FACTORS * t->cols,
                                   t->factors + i % N_FACTORS * t->cols,
                                   strength * gaussian(&t->seed), t->cols);
    return x;
}

static bool encode_for(trial *t, const float *x, size_t n)
{
    weir_input *inputs = aligned(n * sizeof *inputs);
    for (size_t i = 0; i < n; i++) inputs[i].values = x + i * t->cols;
    weir_covariance_clear(&t->covariance, t->cols);
    const uint32_t n_trials = (uint32_t)WEIR_MIN(n / 4, WEIR_MAX_TRIALS);
    weir_covariance_hold_out(&t->covariance, &t->ops, inputs, n_trials);
    weir_covariance_add(&t->covariance, &t->ops, inputs + n_trials, n - n_trials);
    free(inputs);
    weir_covariance_shrink(&t->covariance, &t->ops, WEIR_TRUNK_SHRINKAGE);
    const weir_matrix rows = weir_matrix_at(WEIR_F32, t->rows, t->cols, (const void *)t->weights),
                      target = weir_matrix_at(t->format, t->rows, t->cols, t->tiles);
    return weir_covariance_factor(&t->covariance, &t->ops) &&
           weir_feedback_encode(&t->feedback, &t->ops, &t->covariance, &rows, NULL, &target);
}

static void encode_plainly(const trial *t)
{
    const size_t padded = weir_padded_cols(t->cols);
    void *scratch = aligned(weir_encode_scratch_bytes(t->cols));
    for (size_t first = 0; first < t->rows; first += WEIR_TILE_ROWS) {
        for (size_t r = first; r < WEIR_MIN(first + WEIR_TILE_ROWS, t->rows); r++)
            weir_rotate_into(&t->ops, t->row + (r - first) * padded, t->weights + r * t->cols,
                             t->cols);
        assert_true(t->ops.kernels->encode_tile(
            t->format, t->row, t->cols, t->tiles + weir_matrix_bytes(t->format, first, t->cols),
            scratch));
    }
    free(scratch);
}

/* The squared error of the outputs, from the tiles as any reader decodes them. */
static double output_error(const trial *t, const float *x)
{
    const weir_kernels *k = t->ops.kernels;
    const weir_matrix made = weir_matrix_at(t->format, t->rows, t->cols, t->tiles);
    float *errors = t->row + weir_padded_cols(t->cols);
    double sum = 0;
    for (uint32_t r = 0; r < t->rows; r++) {
        weir_plain_row(k, t->ops.signs, &made, r, t->row, errors);
        k->add_scaled(errors, t->weights + (size_t)r * t->cols, -1, t->cols);
        for (size_t i = 0; i < N_HELD_OUT; i++)
            sum += pow(k->dot(errors, x + i * t->cols, t->cols), 2);
    }
    return sum;
}

/* Calibrates on `n` inputs, and gives the error on others as a share of the plain encoder's. */
static double error_ratio(trial t, size_t n, float strength, float later_strength)
{
    float *seen = draw_inputs(&t, n, strength),
          *unseen = draw_inputs(&t, N_HELD_OUT, later_strength);
    if (!encode_for(&t, seen, n)) encode_plainly(&t);
    const double calibrated = output_error(&t, unseen);
    encode_plainly(&t);
    const double ratio = calibrated / output_error(&t, unseen);
    FREE(seen, unseen);
    free_trial(&t);
    return ratio;
}

static void check_ratio(const char *what, double ratio, double most)
{
    if (!(ratio <= most))
        fail_msg("%s: %.3f of the plain encoder's error, not %.2f", what, ratio, most);
}

/* Shared directions hold three quarters of the energy. The widths end in half a square, and the
 * widest reaches the int8 feedback. */
static void errors_move_out_of_the_inputs_directions(void **state)
{
    (void)state;
    EACH_LEVEL(k)
    {
        check_ratio(k->name, error_ratio(new_trial(k, WEIR_TRELLIS2, 70, 330, 1), 300, 0.5F, 0.5F),
                    0.6);
        check_ratio(k->name, error_ratio(new_trial(k, WEIR_TRELLIS4, 259, 270, 1), 300, 0.5F, 0.5F),
                    0.6);
        check_ratio(k->name, error_ratio(new_trial(k, WEIR_TRELLIS3, 33, 730, 1), 300, 0.5F, 0.5F),
                    0.5);
    }
}

/* Where there is nothing to learn, or too little to learn it from, the trials say so. */
static void few_inputs_are_safe(void **state)
{
    (void)state;
    const weir_kernels *k = weir_kernels_at(0);
    for (size_t n = 16; n <= 1024; n *= 4) {
        check_ratio("alike", error_ratio(new_trial(k, WEIR_TRELLIS3, 64, 512, 1), n, 0.5F, 0.5F),
                    n < 64 ? 1.02 : 0.8);
        check_ratio("white", error_ratio(new_trial(k, WEIR_TRELLIS3, 64, 512, 1), n, 0, 0), 1.02);
    }
}

/* One square has only the feedback from lane to lane. */
static void lanes_make_up_for_each_other(void **state)
{
    (void)state;
    EACH_LEVEL(k)
    check_ratio(k->name, error_ratio(new_trial(k, WEIR_TRELLIS4, 64, 64, 1), 2000, 1, 1), 0.8);
}

/* White inputs leave nothing to feed back, so all the gain is from the choice of scales. */
static void the_best_attempt_is_kept(void **state)
{
    (void)state;
    trial t = new_trial(weir_kernels_at(0), WEIR_TRELLIS4, 300, 96, 1);
    float *x = draw_inputs(&t, 4000, 0);
    assert_true(encode_for(&t, x, 4000));
    const double best = output_error(&t, x);
    encode_plainly(&t);
    check_ratio("attempts", best / output_error(&t, x), 0.93);
    free(x);
    free_trial(&t);
}

static void a_prior_forgets_the_trials(void **state)
{
    (void)state;
    enum { COLS = 96, N = 40, N_TRIALS = 8, N_FLOATS = 3 * WEIR_SQUARE };
    const weir_kernels *k = weir_kernels_at(0);
    trial all = new_trial(k, WEIR_TRELLIS3, 16, COLS, 1),
          got = new_trial(k, WEIR_TRELLIS3, 16, COLS, 1);
    float *x = draw_inputs(&all, N, 1);
    weir_input inputs[N];
    for (size_t i = 0; i < N; i++) inputs[i] = (weir_input){.values = x + i * COLS};
    weir_covariance *h = &all.covariance;
    weir_covariance_clear(h, COLS);
    weir_covariance_add(h, &all.ops, inputs, N);
    weir_covariance_assume(&got.covariance, &got.ops, h, inputs, N_TRIALS, 16);
    weir_covariance_clear(h, COLS);
    weir_covariance_add(h, &all.ops, inputs + N_TRIALS, N - N_TRIALS);
    assert_float_equal(got.covariance.n_inputs, 16, 0);
    for (size_t i = 0; i < N_FLOATS; i++)
        assert_float_equal(got.covariance.squares[i], h->squares[i] / 2, 0.01);
    for (size_t c = 0; c < COLS; c++)
        assert_float_equal(got.covariance.energies[c], h->energies[c] / 2, 0.01);
    free(x);
    free_trial(&all);
    free_trial(&got);
}

static void threads_change_no_byte(void **state)
{
    (void)state;
    trial one = new_trial(weir_kernels_at(0), WEIR_TRELLIS3, 20, 420, 1),
          three = new_trial(weir_kernels_at(0), WEIR_TRELLIS3, 20, 420, 3);
    float *x = draw_inputs(&one, 300, 1);
    assert_true(encode_for(&one, x, 300) && encode_for(&three, x, 300));
    assert_memory_equal(one.tiles, three.tiles, weir_matrix_bytes(WEIR_TRELLIS3, 20, 420));
    free(x);
    free_trial(&one);
    free_trial(&three);
}

static void outliers_zeros_and_nan(void **state)
{
    (void)state;
    enum { COLS = 200, N = 100 };
    trial t = new_trial(weir_kernels_at(0), WEIR_TRELLIS3, 16, COLS, 1);
    float *x = draw_inputs(&t, N, 1);
    x[(N - 1) * COLS + 7] = 1e4F; /* as at an attention sink */
    memset(t.weights, 0, COLS * sizeof(float));
    assert_true(encode_for(&t, x, N));
    const weir_matrix made = weir_matrix_at(t.format, t.rows, COLS, t.tiles);
    weir_matrix_row(&made, 0, t.row);
    check_near(t.ops.kernels, "a row of zeros", t.row, t.weights, COLS, 0, 0);
    t.weights[COLS] = NAN;
    assert_false(encode_for(&t, x, N));
    t.weights[COLS] = 0;
    assert_false(encode_for(&t, memset(x, 0, sizeof(float[N][COLS])), N));
    free(x);
    free_trial(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_move_out_of_the_inputs_directions),
        cmocka_unit_test(few_inputs_are_safe),
        cmocka_unit_test(lanes_make_up_for_each_other),
        cmocka_unit_test(the_best_attempt_is_kept),
        cmocka_unit_test(a_prior_forgets_the_trials),
        cmocka_unit_test(threads_change_no_byte),
        cmocka_unit_test(outliers_zeros_and_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

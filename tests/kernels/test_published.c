/* The formats that others publish, at every kernel level: MXFP4, fp8, GGUF's and WASTE's. */
#include "kernels/cases.h"

#include "ops/matmul.h"
#include "quant/codebooks.h"
#include "quant/ggml.h"

#define GUARD 12345.0F

/* Its parts start at odd addresses and end with their allocations, for the sanitizers to watch. */
typedef struct {
    weir_matrix matrix;
    uint8_t *values, *scales;
    weir_codebooks *books;
} random_matrix;

static weir_codebooks *random_books(weir_format format, uint64_t *seed)
{
    enum { N_ENTRIES = 200, BOOK = N_ENTRIES * WEIR_VQ_RUN }; /* so some indices are past the end */
    uint16_t halves[WEIR_VQ_MAX_STAGES * BOOK];
    for (size_t i = 0; i < WEIR_COUNT(halves); i++)
        halves[i] = weir_float_to_f16(ldexpf(gaussian(seed), -(int)(i / BOOK)));
    weir_codebooks *books = aligned(sizeof *books);
    assert_true(weir_codebooks_init(books, format, N_ENTRIES, (const uint8_t *)halves,
                                    BOOK * sizeof *halves));
    return books;
}

/* GGUF's blocks hold their own scales, so each is drawn again until those are moderate. */
static void tame_blocks(weir_format format, uint8_t *blocks, size_t bytes, uint64_t *seed)
{
    const uint32_t cols = weir_formats[format].block_cols, each = weir_formats[format].block_bytes;
    for (uint8_t *block = blocks; block < blocks + bytes;) {
        float values[WEIR_GGML_MAX_COLS], sum = 0;
        weir_ggml_row(format, block, cols, values);
        for (size_t c = 0; c < cols; c++) sum += fabsf(values[c]);
        if (sum > 1e-6F && sum < 1e6F)
            block += each;
        else
            for (size_t i = 0; i < each; i++) block[i] = (uint8_t)weir_random(seed);
    }
}

static random_matrix make_matrix(weir_format format, uint32_t rows, uint32_t cols, uint64_t *seed)
{
    const uint32_t skipped =
        weir_format_is_fp8(format) ? weir_random(seed) % weir_fp8_side(format) : 0;
    const size_t n_values = weir_value_bytes(format, rows, cols),
                 n_scales = weir_scale_bytes(format, skipped + rows, cols);
    random_matrix m = {.values = malloc(1 + n_values), .scales = malloc(1 + n_scales)};
    if (!m.values || !m.scales) abort();
    uint8_t *values = m.values + 1, *scales = m.scales + 1;
    for (size_t i = 0; i < n_values; i++) {
        /* The first row has the largest magnitudes throughout. */
        values[i] = i >= cols / 2 ? (uint8_t)weir_random(seed) : format == WEIR_MXFP4 ? 0x77 : 0x80;
        if (weir_format_is_fp8(format) && values[i] % 128 == 127) values[i] = 1;
    }
    if (weir_format_is_ggml(format)) tame_blocks(format, values, n_values, seed);
    const weir_format kind = weir_format_is_fp8(format) ? WEIR_F32
                             : format == WEIR_INT4      ? WEIR_BF16
                                                        : WEIR_F16;
    for (size_t i = 0; format != WEIR_MXFP4 && i < n_scales; i += weir_format_bits(kind) / 8) {
        uint32_t word;
        weir_row_store(kind, &(float){gaussian(seed) * (i % 7 == 6 ? 1e-6F : 0.01F)}, 1,
                       (uint8_t *)&word);
        memcpy(scales + i, &word, weir_format_bits(kind) / 8);
    }
    for (size_t i = 0; format == WEIR_MXFP4 && i < n_scales; i++)
        scales[i] = i % 11 == 10 ? 0 : 118 + weir_random(seed) % 5;
    if (weir_format_is_vq(format)) m.books = random_books(format, seed);
    m.matrix = (weir_matrix){format, rows, cols, values, scales, m.books, skipped};
    return m;
}

typedef struct {
    weir_matrix matrix;
    uint32_t n_inputs;
    float *x; /* [n_inputs][cols] */
    weir_pool *pool;
} problem;

static void lay_out(const problem *p, weir_ops *ops, weir_inputs *inputs, weir_arena *arena)
{
    weir_ops_layout(ops, arena);
    *inputs = weir_inputs_layout(arena, ops, p->n_inputs, p->matrix.cols);
}

/* All at once, [n_inputs][rows + 1]; and checks that the last input alone gives the same bits. */
static float *solve(const problem *p, const weir_kernels *k, bool exact)
{
    weir_ops ops = {.kernels = k,
                    .pool = p->pool,
                    .n_threads = 1,
                    .exact = exact,
                    .grouped = true,
                    .max_cols = p->matrix.cols};
    weir_arena arena = {0};
    weir_inputs inputs;
    lay_out(p, &ops, &inputs, &arena);
    arena = (weir_arena){.base = aligned(arena.used), .capacity = arena.used};
    lay_out(p, &ops, &inputs, &arena);
    weir_inputs_set_all(&ops, &inputs, p->x, p->n_inputs, NULL, 0);

    const size_t rows = p->matrix.rows, stride = rows + 1, last = p->n_inputs - 1;
    float *out = aligned(stride * p->n_inputs * sizeof *out),
          *alone = aligned(rows * sizeof *alone);
    for (size_t i = 0; i <= last; i++) out[i * stride + rows] = GUARD;
    weir_matmul_all(&ops, &(weir_matmul){p->matrix, inputs.rows, p->n_inputs, out, stride}, 1);
    for (size_t i = 0; i <= last; i++) assert_true(out[i * stride + rows] == GUARD);
    weir_matmul_here(&ops, 0, &(weir_matmul){p->matrix, inputs.rows + last, 1, alone, rows});
    check_near(k, "alone", alone, out + last * stride, rows, 0, 0);
    FREE(arena.base, alone);
    return out;
}

/* Against the decoded rows. A weight may be off by `slack` and an input by `share` of the largest
 * in its block. */
static void check_sums(const problem *p, const weir_kernels *k, const float *got, float slack,
                       double share)
{
    const size_t rows = p->matrix.rows, cols = p->matrix.cols;
    float *w = aligned(cols * sizeof *w), *tops = aligned(p->n_inputs * cols * sizeof *tops);
    for (size_t at = 0; at < p->n_inputs * cols; at++) {
        float *top = &tops[at - at % cols % WEIR_BLOCK_COLS];
        *top = fmaxf(*top, fabsf(p->x[at]));
    }
    for (uint32_t r = 0; r < rows; r++) {
        weir_matrix_row(&p->matrix, r, w);
        const double off =
            slack > 0
                ? slack * fabsf(weir_block_levels(&p->matrix, r, 0, (int8_t[WEIR_BLOCK_COLS]){0}))
                : 0;
        for (size_t i = 0; i < p->n_inputs; i++) {
            double sum = 0, bound = 1e-30;
            for (size_t c = 0; c < cols; c++) {
                const double x = p->x[i * cols + c], top = tops[i * cols + c - c % WEIR_BLOCK_COLS];
                sum += w[c] * x;
                bound += (fabsf(w[c]) + off) * (share * top + 1e-6 * fabs(x)) + off * fabs(x);
            }
            check_near(k, weir_format_name(p->matrix.format), &got[i * (rows + 1) + r],
                       &(float){(float)sum}, 1, (float)bound, 0);
        }
    }
    FREE(w, tops);
}

static void check_shape(weir_format format, uint32_t rows, uint32_t cols, uint32_t n_inputs,
                        uint64_t *seed)
{
    const bool vq = weir_format_is_vq(format);
    cols = (uint32_t)weir_round_up(cols, weir_format_scales_blocks(format) ? WEIR_BLOCK_COLS
                                         : vq                              ? WEIR_VQ_RUN
                                                                           : 1);
    if (weir_format_is_ggml(format))
        cols = (uint32_t)weir_round_up(cols, weir_formats[format].block_cols);
    const random_matrix m = make_matrix(format, rows, cols, seed);
    problem p = {m.matrix, n_inputs, gaussians((size_t)n_inputs * cols, 1, seed), NULL};
    assert_int_equal(weir_pool_new(1, NULL, &p.pool, NULL), WEIR_OK);
    for (size_t c = 0; n_inputs > 1 && c < cols; c++) p.x[c] = 1; /* all at full scale */
    p.x[(size_t)n_inputs * cols - 1] = 300;                       /* an outlier */

    float *want = solve(&p, &weir_kernels_scalar, false);
    check_sums(&p, &weir_kernels_scalar, want, vq ? (float)weir_vq_stages(format) / 2 : 0,
               0.5 / 127);
    EACH_LEVEL(k)
    {
        float *rounded = solve(&p, k, false), *exact = solve(&p, k, true);
        check_sums(&p, k, exact, 0, 0);
        check_near(k, weir_format_name(format), rounded,
                   weir_format_is_grouped(format) ? want : exact, (rows + 1ULL) * n_inputs, 0, 0);
        FREE(rounded, exact);
    }
    weir_pool_free(p.pool);
    FREE(m.values, m.scales, m.books, p.x, want);
}

static void products_match_the_decoded_weights_for_every_tail(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (weir_format format = 0; format < WEIR_N_FORMATS; format++) {
        if (weir_format_is_float(format) || weir_format_is_tiled(format)) continue;
        for (uint32_t round = 0; round < 6; round++)
            check_shape(format, 1 + weir_random(&seed) % 75, 1 + weir_random(&seed) % 400,
                        1 + round % 6, &seed);
        check_shape(format, 64, 512, 1, &seed);
        if (weir_format_is_fp8(format)) check_shape(format, 70, WEIR_FLOAT_CHUNK + 160, 5, &seed);
        check_shape(format, weir_format_is_ggml(format) ? 3 : 33, 32, 257,
                    &seed); /* more than one pass */
    }
}

static void a_nan_input_is_not_lost_in_rounding(void **state)
{
    (void)state;
    const float x[40] = {1, NAN, [32] = -2};
    EACH_LEVEL(k)
    {
        weir_input_block blocks[2];
        k->round_blocks(x, WEIR_COUNT(x), blocks);
        assert_true(isnan(blocks[0].scale));
        assert_true(blocks[1].scale == 2.0F / 127 && blocks[1].levels[0] == -127);
    }
}

static void check_row(weir_matrix matrix, uint32_t row, const float *want, size_t n)
{
    float got[WEIR_SCALE_GROUP];
    weir_matrix_row(&matrix, row, got);
    check_near(&weir_kernels_scalar, weir_format_name(matrix.format), got, want, n, 0, 0);
}

static void bytes_mean_what_their_makers_say(void **state)
{
    (void)state;
    const uint8_t fp8[] = {0x01, 0x08, 0x38, 0xfe, 0, 0, 0, 0x40}; /* then the scale, 2 */
    check_row(weir_matrix_at(WEIR_FP8, 1, 4, fp8), 0, (float[]){0x1p-8F, 0x1p-5F, 2, -896}, 4);

    const uint8_t bytes[WEIR_SCALE_GROUP] = {0xf1, 0x81}, half[] = {0x00, 0x38};
    weir_matrix m = {.rows = 1, .cols = 3, .data = bytes, .scales = half};
    m.format = WEIR_Q8G;
    check_row(m, 0, (float[]){-7.5F, -63.5F, 0}, 3);
    m.format = WEIR_Q4G;
    check_row(m, 0, (float[]){-3.5F, 3.5F, -3.5F}, 3);
    m.format = WEIR_Q3G;
    check_row(m, 0, (float[]){-1.5F, 1, 1.5F}, 3);
    assert_int_equal(weir_matrix_bytes(WEIR_Q3G, 2, 129), 2 * (97 + 4));

    weir_codebooks *books = aligned(sizeof *books);
    const uint16_t infinite[WEIR_VQ_RUN] = {0x7c00};
    assert_false(weir_codebooks_init(books, WEIR_VQ2, 1, (const uint8_t *)infinite, 0));
    free(books);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_the_decoded_weights_for_every_tail),
        cmocka_unit_test(a_nan_input_is_not_lost_in_rounding),
        cmocka_unit_test(bytes_mean_what_their_makers_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

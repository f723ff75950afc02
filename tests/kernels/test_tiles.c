/* The tiled formats at every kernel level: encoding, rotating and multiplying. */
#include "kernels/cases.h"

#include "quant/rotation.h"
#include "source/records.h"

#define GUARD 12345.0F

static uint8_t *random_tiles(weir_format format, uint32_t rows, uint32_t cols, uint64_t *seed)
{
    const size_t bytes = weir_matrix_bytes(format, rows, cols);
    uint8_t *tiles = aligned(bytes);
    for (size_t i = 0; i < bytes; i++) tiles[i] = (uint8_t)weir_random(seed);
    for (size_t at = 0; at < bytes; at += weir_tile_bytes(format, cols))
        for (size_t r = 0; r < WEIR_TILE_ROWS; r++)
            memcpy(tiles + at + 4 * r, &(float){gaussian(seed)}, 4);
    return tiles;
}

static void check_product(weir_format format, uint32_t rows, uint32_t cols, uint32_t n_inputs,
                          uint64_t *seed)
{
    const size_t padded = weir_padded_cols(cols), stride = rows + 1, n_out = stride * n_inputs;
    uint8_t *tiles = random_tiles(format, rows, cols, seed);
    int8_t *rounded = aligned(padded * n_inputs);
    weir_input *inputs = aligned(n_inputs * sizeof *inputs);
    float *values = gaussians(padded * n_inputs, 1, seed), *want = aligned(n_out * 4),
          *got = aligned(n_out * 4);
    for (size_t i = 0; i < padded; i++) values[i] = values[i] < 0 ? -1 : 1; /* all at full scale */
    for (size_t i = 0; i < n_inputs; i++)
        weir_kernels_scalar.round_input(values + i * padded, padded, true, rounded + i * padded,
                                        &inputs[i]);
    weir_product p = {tiles,
                      weir_tile_bytes(format, cols),
                      rows,
                      cols,
                      inputs,
                      n_inputs,
                      want,
                      stride,
                      aligned(weir_product_scratch_bytes(cols))};
    for (size_t i = 0; i < n_out; i++) want[i] = GUARD;
    weir_kernels_scalar.product[format](&p);
    p.out = got;
    EACH_LEVEL(k)
    {
        for (size_t i = 0; i < n_out; i++) got[i] = GUARD;
        k->product[format](&p);
        check_near(k, weir_format_name(format), got, want, n_out, 0, 0);
    }
    FREE(tiles, rounded, inputs, values, want, got, p.scratch);
}

static void products_are_exact_for_every_tail(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (weir_format format = 0; format < WEIR_N_FORMATS; format++) {
        if (!weir_format_is_tiled(format)) continue;
        for (uint32_t n_inputs = 1; n_inputs <= 51; n_inputs++)
            check_product(format, 1 + (uint32_t)(weir_random(&seed) % 70),
                          1 + (uint32_t)(weir_random(&seed) % 130), n_inputs, &seed);
        for (uint32_t rows = 1; rows <= 2 * WEIR_PANEL_ROWS + 1; rows++)
            check_product(format, rows, 64, rows % 2 ? 1 : 19, &seed);
        check_product(format, 16, WEIR_MAX_COLS, 1, &seed);
    }
}

static void eight_products_with_the_largest_level_fit_16_bits(void **state)
{
    (void)state;
    enum { COLS = 64, N_INPUTS = 7 };
    uint64_t seed = 3;
    weir_input inputs[N_INPUTS];
    int8_t *rounded = aligned((size_t)N_INPUTS * COLS);
    for (size_t i = 0; i < N_INPUTS; i++) {
        float x[COLS];
        for (size_t c = 0; c < COLS; c++)
            x[c] = (i % 2 ? -1.0F : 1.0F) * (1 + (float)(weir_random(&seed) % (1 + i * i)));
        weir_kernels_scalar.round_input(x, COLS, true, rounded + i * COLS, &inputs[i]);
        for (const int8_t *q = inputs[i].rounded; q < inputs[i].rounded + COLS; q += 16) {
            int sums[2] = {0};
            for (size_t c = 0; c < 16; c++) sums[c / 2 % 2] += q[c];
            assert_in_range(127 * WEIR_MAX(abs(sums[0]), abs(sums[1])), 1, INT16_MAX);
        }
    }
    free(rounded);
}

static void rotation_and_rounding_are_the_same_everywhere(void **state)
{
    (void)state;
    static const uint32_t widths[] = {32, 64, 96, 128, 256, 352, 512, 576, 1024, 2304, 3584, 7168};
    uint64_t seed = 2;
    float *signs = aligned(weir_rotation_sign_count(7168) * 4);
    weir_rotation_signs(signs, weir_rotation_sign_count(7168));
    for (size_t w = 0; w < WEIR_COUNT(widths); w++) {
        const uint32_t n = widths[w];
        float *x = gaussians(n, 1, &seed), *want = aligned(n * sizeof *x),
              *got = aligned(n * sizeof *x);
        int8_t *want_bytes = aligned(n), *got_bytes = aligned(n);
        weir_input want_input, got_input;
        weir_rotate(&weir_kernels_scalar, signs, memcpy(want, x, n * sizeof *x), n);
        weir_kernels_scalar.round_input(want, n, w % 3, want_bytes, &want_input);
        EACH_LEVEL(k)
        {
            weir_rotate(k, signs, memcpy(got, x, n * sizeof *x), n);
            check_near(k, "rotate", got, want, n, 0, 0);
            check_near(k, "norm", &(float){k->dot(got, got, n)}, &(float){k->dot(x, x, n)}, 1, 0,
                       1e-5F);
            k->round_input(got, n, w % 3, got_bytes, &got_input);
            assert_memory_equal(got_bytes, want_bytes, n);
            assert_true(got_input.sum == want_input.sum && got_input.scale == want_input.scale);
            weir_unrotate(k, signs, got, n);
            check_near(k, "unrotate", got, x, n, 1e-5F, 0);
        }
        FREE(x, want, got, want_bytes, got_bytes);
    }
    free(signs);
}

/* Encodes Gaussian tiles, checks that all levels give the same bytes, and returns the RMS error. */
static double coding_error(weir_format format, uint32_t cols, uint32_t n_weights)
{
    uint64_t seed = cols;
    const size_t bytes = weir_tile_bytes(format, cols);
    uint8_t *tile = aligned(bytes), *other = aligned(bytes);
    float *decoded = aligned(cols * sizeof(float));
    void *scratch = aligned(weir_encode_scratch_bytes(cols));
    double error = 0, energy = 0;
    for (uint32_t done = 0; done < n_weights; done += WEIR_TILE_ROWS * cols) {
        float *rows = gaussians((size_t)WEIR_TILE_ROWS * cols, 0.02F, &seed);
        assert_true(weir_kernels_at(0)->encode_tile(format, rows, cols, tile, scratch));
        for (size_t rank = 1; !done && weir_kernels_at(rank); rank++) {
            assert_true(weir_kernels_at(rank)->encode_tile(format, rows, cols, other, scratch));
            assert_memory_equal(tile, other, bytes);
        }
        for (uint32_t r = 0; r < WEIR_TILE_ROWS; r++) {
            weir_matrix_row(&(weir_matrix){.format = format, WEIR_TILE_ROWS, cols, tile}, r,
                            decoded);
            for (size_t c = 0; c < cols; c++) {
                const double weight = rows[(size_t)r * cols + c];
                error += (decoded[c] - weight) * (decoded[c] - weight);
                energy += weight * weight;
            }
        }
        free(rows);
    }
    FREE(tile, other, decoded, scratch);
    return sqrt(error / energy);
}

static void gaussian_weights_code_within_their_bounds(void **state)
{
    (void)state;
    static const uint32_t widths[] = {512, 704, 1024, 3584};
    static const double bounds[] = {[WEIR_TRELLIS2] = 0.30,
                                    [WEIR_TRELLIS3] = 0.156,
                                    [WEIR_TRELLIS4] = 0.081,
                                    [WEIR_INT8] = 0.01};
    for (weir_format format = 0; format < WEIR_N_FORMATS; format++) {
        if (!weir_format_is_tiled(format)) continue;
        for (size_t w = 0; w < WEIR_COUNT(widths); w++) {
            const double error =
                coding_error(format, widths[w], format == WEIR_TRELLIS3 ? 1 << 19 : 1 << 17);
            print_message("%s at width %u: %.2f%%\n", weir_format_name(format), widths[w],
                          100 * error);
            assert_true(error <= bounds[format]);
        }
    }
}

static void three_bit_experts_of_k3_take_at_most_3_02_bits(void **state)
{
    (void)state;
    const weir_tensor_spec spec = {
        .role = WEIR_ROLE_EXPERTS, .n_groups = 896, .rows = 3072, .cols = 3584};
    const weir_storage storage =
        weir_storage_choose(&spec, (weir_recipe){WEIR_PRECISION_3, WEIR_PRECISION_4}, WEIR_MXFP4);
    const double bits = 8 * (double)storage.bytes / (double)weir_spec_weights(&spec);
    print_message("%.4f bits a weight\n", bits);
    assert_true(bits > 3 && bits <= 3.02);
}

static void zeros_stay_zero_and_nan_is_refused(void **state)
{
    (void)state;
    enum { COLS = 64 };
    float *rows = aligned(sizeof(float) * WEIR_TILE_ROWS * COLS), decoded[COLS];
    uint8_t *tile = aligned(weir_tile_bytes(WEIR_INT8, COLS));
    void *scratch = aligned(weir_encode_scratch_bytes(COLS));
    for (weir_format format = 0; format < WEIR_N_FORMATS; format++) {
        if (!weir_format_is_tiled(format)) continue;
        EACH_LEVEL(k)
        {
            rows[100] = NAN;
            assert_false(k->encode_tile(format, rows, COLS, tile, scratch));
            rows[100] = 1;
            assert_true(k->encode_tile(format, rows, COLS, tile, scratch));
            weir_matrix_row(&(weir_matrix){.format = format, WEIR_TILE_ROWS, COLS, tile}, 0,
                            decoded);
            check_near(k, "zeros", decoded, rows, COLS, 0, 0);
        }
    }
    free(rows);
    free(tile);
    free(scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_exact_for_every_tail),
        cmocka_unit_test(eight_products_with_the_largest_level_fit_16_bits),
        cmocka_unit_test(rotation_and_rounding_are_the_same_everywhere),
        cmocka_unit_test(gaussian_weights_code_within_their_bounds),
        cmocka_unit_test(three_bit_experts_of_k3_take_at_most_3_02_bits),
        cmocka_unit_test(zeros_stay_zero_and_nan_is_refused),
    };
    EACH_LEVEL(k) print_message("checking the %s kernels\n", k->name);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The floating-point kernels at every level, against the scalar ones. */
#include "kernels/cases.h"

static const weir_kernels *const reference = &weir_kernels_scalar;

typedef enum {
    ADD_SCALED,
    SCALE,
    MULTIPLY,
    MULTIPLY_ADD,
    EXP,
    SIGMOID,
    SOFTPLUS,
    SILU,
    SWIGLU,
    SITU,
    GEGLU,
    CLAMPED,
    SOFT_CAP,
    DOT,
    MAX,
    N_MAPS
} row_map;

/* y has one more value than the others, for a sum. */
static void apply(const weir_kernels *k, row_map map, float *y, const float *x, const float *z,
                  size_t n)
{
    memcpy(y, z, n * sizeof *y);
    y[n] = 0;
    switch (map) {
    case ADD_SCALED: k->add_scaled(y, x, 0.3F, n); break;
    case SCALE: k->scale(y, x, -1.7F, n); break;
    case MULTIPLY: k->multiply(y, x, z, 0.3F, n); break;
    case MULTIPLY_ADD: k->multiply_add(y, x, z, n); break;
    case EXP: y[n] = k->exp(y, x, reference->max(x, n), 0.7F, n); break;
    case SIGMOID: k->sigmoid(y, x, n); break;
    case SOFTPLUS: k->softplus(y, x, n); break;
    case SILU: k->silu(y, x, n); break;
    case SWIGLU: k->activate(y, x, y, (weir_activation){0}, n); break;
    case SITU: k->activate(y, x, y, (weir_activation){.gate_bound = 4, .up_bound = 25}, n); break;
    case GEGLU: k->activate(y, x, y, (weir_activation){.gelu = true}, n); break;
    case CLAMPED:
        k->activate(y, x, y, (weir_activation){.limit = 1.5F, .slope = 1.702F, .up_offset = 1}, n);
        break;
    case SOFT_CAP: k->soft_cap(y, x, 30, n); break;
    case DOT: y[n] = k->dot(x, x, n); break;
    default: y[n] = k->max(x, n);
    }
}

static void row_kernels_match_for_every_tail(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (size_t n = 1; n <= 150; n++) {
        static const float spreads[] = {1e-4F, 1, 60};
        const float spread = spreads[n % 3];
        float *x = gaussians(n, spread, &seed), *z = gaussians(n, 1, &seed),
              *want = aligned(4 * n + 4), *got = aligned(4 * n + 4);
        for (row_map map = 0; map < N_MAPS; map++) {
            apply(reference, map, want, x, z, n);
            const bool cancels = map == ADD_SCALED || map == MULTIPLY_ADD;
            EACH_LEVEL(k)
            {
                char what[32];
                snprintf(what, sizeof what, "map %d", (int)map);
                apply(k, map, got, x, z, n);
                check_near(k, what, got, want, n + 1, cancels ? 1e-6F * (1 + spread) : 1e-30F,
                           2e-6F);
            }
        }
        FREE(x, z, want, got);
    }
}

static void products_match_and_do_not_depend_on_their_company(void **state)
{
    (void)state;
    enum { MAX_INPUTS = 11 };
    uint64_t seed = 4;
    for (uint32_t round = 0; round < 150; round++) {
        const weir_format format = round % 3;
        const uint32_t rows = 1 + round % 14,
                       cols = 1 + (uint32_t)(weir_random(&seed) % 100) +
                              (round % 25 ? 0 : WEIR_FLOAT_CHUNK),
                       n = 1 + round % MAX_INPUTS;
        const size_t n_out = (size_t)rows * n, stride = weir_matrix_bytes(format, 1, cols);
        float *w = gaussians((size_t)rows * cols, 1, &seed),
              *x = gaussians((size_t)n * cols, 1, &seed);
        float *want = aligned(4 * n_out), *got = aligned(4 * n_out), alone;
        uint8_t *stored = aligned(rows * stride);
        weir_row_store(format, w, (size_t)rows * cols, stored);
        weir_input inputs[MAX_INPUTS];
        for (size_t i = 0; i < n; i++) inputs[i].values = x + i * cols;
        reference->product[format](
            &(weir_product){stored, stride, rows, cols, inputs, n, want, rows, NULL});
        EACH_LEVEL(k)
        {
            k->product[format](
                &(weir_product){stored, stride, rows, cols, inputs, n, got, rows, NULL});
            check_near(k, "product", got, want, n_out, 3e-7F * (float)cols + 1e-6F, 0);
            for (size_t i = 0; i < n_out; i++) {
                k->product[format](&(weir_product){stored + i % rows * stride, stride, 1, cols,
                                                   &inputs[i / rows], 1, &alone, 1, NULL});
                check_near(k, "product alone", &alone, &got[i], 1, 0, 0);
            }
        }
        FREE(w, x, want, got, stored);
    }
}

static void delta_steps_match_in_place_or_not(void **state)
{
    (void)state;
    uint64_t seed = 5;
    for (uint32_t n_values = 1; n_values <= 140; n_values += 3) {
        const uint32_t n_keys = 1 + n_values % 9;
        const size_t n = (size_t)n_keys * n_values;
        float *from = gaussians(n, 1, &seed), *keys = gaussians(3 * (size_t)n_keys, 0.5F, &seed),
              *value = gaussians(n_values, 1, &seed);
        float *want = aligned(4 * (n + n_values)), *got = aligned(4 * (n + n_values));
        weir_delta_step s = {from,  want, keys,   keys + n_keys, keys + 2 * (size_t)n_keys,
                             value, 0.6F, n_keys, n_values,      want + n};
        reference->delta_step(&s);
        EACH_LEVEL(k)
        {
            s.from = n_values % 2 ? from : memcpy(got, from, 4 * n);
            s.to = got;
            s.out = got + n;
            k->delta_step(&s);
            check_near(k, "delta step", got, want, n + n_values, 1e-5F, 0);
        }
        FREE(from, keys, value, want, got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(row_kernels_match_for_every_tail),
        cmocka_unit_test(products_match_and_do_not_depend_on_their_company),
        cmocka_unit_test(delta_steps_match_in_place_or_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

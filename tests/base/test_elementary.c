/* The elementary functions: close to the C library's, and with the same bits everywhere. */
#include <math.h>

#include "base/elementary.h"
#include "support/unit.h"

static float sine(float x) { return weir_sincosf(x).sine; }
static float cosine(float x) { return weir_sincosf(x).cosine; }

static const struct {
    const char *name;
    float (*ours)(float);
    double (*truth)(double);
    float least, most; /* where the bound holds */
    uint64_t digest;
} functions[] = {
    {"exp", weir_expf, exp, -INFINITY, INFINITY, 0xf9602a02c4f06356},
    {"tanh", weir_tanhf, tanh, -INFINITY, INFINITY, 0xadc60360a18a8761},
    {"log1p", weir_log1pf, log1p, -1, 3e38F, 0xd2c7eeb38eb5bcbf},
    {"erf", weir_erff, erf, -INFINITY, INFINITY, 0x4ba5801263e9d5f7},
    {"sin", sine, sin, -0x1.fffffep27F, 0x1.fffffep27F, 0xaad76accc37342f4},
    {"cos", cosine, cos, -0x1.fffffep27F, 0x1.fffffep27F, 0x79d8cd1269a6041b},
};

/* By turns any float at all, and one of the sizes that models have. */
static float draw(uint64_t *random, int turn)
{
    if (turn % 2) return weir_float_from_bits((uint32_t)weir_random(random));
    return (float)ldexp(weir_random_unit(random) - 0.5, turn / 2 % 10);
}

static uint64_t mix(uint64_t digest, double value)
{
    uint64_t bits = 0; /* NaN's sign differs between CPUs */
    if (!isnan(value)) memcpy(&bits, &value, sizeof bits);
    digest ^= bits;
    return weir_random(&digest);
}

static void floats_are_within_half_a_unit_and_keep_their_bits(void **state)
{
    (void)state;
    for (size_t f = 0; f < WEIR_COUNT(functions); f++) {
        uint64_t random = 1, digest = 0;
        for (int i = 0; i < 100000; i++) {
            const float x = draw(&random, i), got = functions[f].ours(x);
            digest = mix(digest, got);
            if (!(x >= functions[f].least && x <= functions[f].most)) continue;
            const double want = functions[f].truth(x);
            const double unit = ldexp(1, WEIR_MAX(ilogb(want), -126) - 23);
            if (got != (float)want && !(fabs(got - want) <= 0.51 * unit))
                fail_msg("%s(%a) is %a, not %a", functions[f].name, x, got, want);
        }
        assert_int_equal(digest, functions[f].digest);
    }
}

static void doubles_are_within_their_bounds_and_keep_their_bits(void **state)
{
    (void)state;
    uint64_t random = 1, digest = 0;
    for (int i = 0; i < 50000; i++) {
        const double x = ldexp(0.5 + weir_random_unit(&random), i % 81 - 40);
        const double y = 20 * (weir_random_unit(&random) - 0.5);
        const double logarithm = weir_ln(x), power = weir_pow(x, y);
        assert_true(fabs(logarithm - log(x)) <= 1e-15 * fabs(log(x)));
        assert_true(fabs(power / pow(x, y) - 1) <= 1e-15 * fmax(1, fabs(y * log(x))));
        digest = mix(mix(digest, logarithm), power);
    }
    assert_int_equal(digest, 0xb1d58833e45c807f);
}

static void limits_and_nan(void **state)
{
    (void)state;
    for (size_t f = 0; f < WEIR_COUNT(functions); f++) {
        assert_true(isnan(functions[f].ours(NAN)));
        assert_true(functions[f].ours(0) == functions[f].truth(0));
    }
    assert_true(weir_expf(-INFINITY) == 0 && weir_expf(INFINITY) == INFINITY);
    assert_true(weir_tanhf(-INFINITY) == -1 && weir_erff(INFINITY) == 1);
    assert_true(isnan(sine(INFINITY)) && fabs(sine(1e10F) - sin(1e10)) < 1e-6);
    assert_true(weir_ln(0) == -INFINITY && weir_ln(INFINITY) == INFINITY && isnan(weir_ln(-1)));
    assert_true(weir_ln(1) == 0 && fabs(weir_ln(0x1p-1074) - log(0x1p-1074)) < 1e-12);
    assert_true(weir_pow(0, 3) == 0 && weir_pow(0, 0) == 1 && weir_pow(1e300, 9) == INFINITY);
    assert_true(isnan(weir_pow(NAN, 2)) && (float)weir_pow(10000, 0.25) == 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_are_within_half_a_unit_and_keep_their_bits),
        cmocka_unit_test(doubles_are_within_their_bounds_and_keep_their_bits),
        cmocka_unit_test(limits_and_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

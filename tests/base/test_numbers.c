/* Half floats, checksums, sizes and the arena's arithmetic. */
#include <math.h>

#include "base/arena.h"
#include "base/crc32c.h"
#include "base/status.h"
#include "support/unit.h"

static void every_half_has_its_value_and_comes_back(void **state)
{
    (void)state;
    for (uint32_t half = 0; half < 0x7c00; half++) {
        const int exponent = (int)half >> 10;
        const float want =
            ldexpf((float)(half % 1024 + (exponent ? 1024 : 0)), WEIR_MAX(exponent, 1) - 25);
        assert_true(weir_f16_to_float((uint16_t)half) == want);
        assert_true(weir_f16_to_float((uint16_t)(half | 0x8000)) == -want);
        assert_int_equal(weir_float_to_f16(want), half);
        assert_int_equal(weir_float_to_f16(-want), half | 0x8000);
    }
}

static void halves_round_to_nearest_even_and_saturate(void **state)
{
    (void)state;
    for (uint16_t half = 0; half < 0x7bff; half++) {
        const float middle = (weir_f16_to_float(half) + weir_f16_to_float(half + 1)) / 2;
        assert_int_equal(weir_float_to_f16(middle), half + half % 2);
        assert_int_equal(weir_float_to_f16(nextafterf(middle, 0)), half);
        assert_int_equal(weir_float_to_f16(nextafterf(middle, INFINITY)), half + 1);
    }
    assert_int_equal(weir_float_to_f16(65520), 0x7bff);
    assert_int_equal(weir_float_to_f16(-INFINITY), 0xfbff);
    assert_true(isnan(weir_f16_to_float(weir_float_to_f16(NAN))));
}

static uint32_t crc_bit_by_bit(const uint8_t *data, size_t bytes)
{
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * bytes; bit++)
        crc = crc >> 1 ^ ((crc ^ data[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    return ~crc;
}

static void checksums_agree_at_any_length_alignment_and_cut(void **state)
{
    (void)state;
    static uint8_t data[20000];
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof data; i++) data[i] = (uint8_t)weir_random(&random);
    assert_int_equal(weir_crc32c(0, "123456789", 9), 0xe3069283);
    for (size_t i = 0; i < 700; i++) {
        const uint8_t *start = data + random_below(&random, 16);
        const size_t bytes = i < 600 ? i : random_below(&random, sizeof data - 16);
        const size_t cut = random_below(&random, bytes + 1);
        const uint32_t want = crc_bit_by_bit(start, bytes);
        assert_int_equal(weir_crc32c(0, start, bytes), want);
        assert_int_equal(weir_crc32c(weir_crc32c(0, start, cut), start + cut, bytes - cut), want);
    }
}

static void a_quoted_size_is_never_too_small(void **state)
{
    (void)state;
    assert_string_equal(weir_size(3 * WEIR_GIB / 2).text, "1.5 GiB");
    assert_string_equal(weir_size(3 * WEIR_GIB / 2 + 1).text, "1.6 GiB");
    assert_string_equal(weir_size(UINT64_MAX).text, "16777216.0 TiB");
}

static void an_arena_that_overflows_stays_full(void **state)
{
    (void)state;
    weir_arena arena = {0};
    weir_arena_f32(&arena, UINT64_C(1) << 31, UINT64_C(1) << 31);
    weir_arena_take(&arena, 1, 1);
    assert_true(arena.used == UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_has_its_value_and_comes_back),
        cmocka_unit_test(halves_round_to_nearest_even_and_saturate),
        cmocka_unit_test(checksums_agree_at_any_length_alignment_and_cut),
        cmocka_unit_test(a_quoted_size_is_never_too_small),
        cmocka_unit_test(an_arena_that_overflows_stays_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* CRC-32, against its published check value and against itself a byte at a time. */
#include "base/crc32.h"

#include "base/numbers.h"
#include "support/unit.h"

enum { N_BYTES = 9 * WEIR_CRC32_CHUNK };

static void the_check_value_is_zlibs(void **state)
{
    (void)state;
    assert_int_equal(weir_crc32(0, "123456789", 9), 0xcbf43926);
    assert_int_equal(weir_crc32(7, "", 0), 7);
}

static void every_length_continues_from_any_state(void **state)
{
    (void)state;
    uint8_t bytes[N_BYTES];
    uint64_t seed = 1;
    for (size_t i = 0; i < N_BYTES; i++) bytes[i] = (uint8_t)weir_random(&seed);
    const uint32_t start = weir_crc32(0, bytes, 3);
    for (uint32_t want = start, end = 3; end < N_BYTES; want = weir_crc32(want, bytes + end++, 1))
        assert_int_equal(weir_crc32(start, bytes + 3, end - 3), want);
#if defined(__x86_64__)
    /* A CPU with the wide instruction would never run the narrow one. */
    if (!__builtin_cpu_supports("pclmul")) return;
    uint8_t folded[WEIR_CRC32_CHUNK];
    memcpy(folded, bytes, sizeof folded);
    weir_crc32_fold_pclmul(folded, bytes + WEIR_CRC32_CHUNK, N_BYTES / WEIR_CRC32_CHUNK - 1);
    assert_int_equal(weir_crc32(~0U, folded, sizeof folded), weir_crc32(~0U, bytes, N_BYTES));
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_check_value_is_zlibs),
        cmocka_unit_test(every_length_continues_from_any_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

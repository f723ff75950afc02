#include "base/crc32c.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

/* Polynomials are reflected: bit 31 is the constant term. */
#define POLYNOMIAL 0x82f63b78U
#define TIMES_X(p) ((p) >> 1 ^ ((p)&1 ? POLYNOMIAL : 0))
#define TIMES_X4(p) TIMES_X(TIMES_X(TIMES_X(TIMES_X(p))))
#define FOUR_ENTRIES(n) TIMES_X4(n), TIMES_X4((n) + 1), TIMES_X4((n) + 2), TIMES_X4((n) + 3)

static uint32_t advance_in_software(uint32_t state, const uint8_t *data, size_t bytes)
{
    static const uint32_t nibble[16] = {FOUR_ENTRIES(0U), FOUR_ENTRIES(4U), FOUR_ENTRIES(8U),
                                        FOUR_ENTRIES(12U)};
    for (size_t i = 0; i < bytes; i++) {
        state ^= data[i];
        state = state >> 4 ^ nibble[state & 15];
        state = state >> 4 ^ nibble[state & 15];
    }
    return state;
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;
    for (; a; a <<= 1, b = TIMES_X(b)) product ^= a >> 31 ? b : 0;
    return product;
}

/* What a state is multiplied by when `bytes` zeros follow it. */
static uint32_t shift_factor(size_t bytes)
{
    uint32_t factor = 1U << 31;
    for (uint32_t power = 1U << 23; bytes; bytes >>= 1, power = multiply(power, power))
        if (bytes & 1) factor = multiply(factor, power);
    return factor;
}

typedef void streams_function(uint32_t *state, const uint8_t *data, size_t n_words);

static streams_function *hardware_streams(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("sse4.2") ? weir_crc32c_streams_sse42 : NULL;
#elif defined(__aarch64__) && defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_CRC32 ? weir_crc32c_streams_armcrc : NULL;
#elif defined(__aarch64__) && defined(__APPLE__)
    return weir_crc32c_streams_armcrc;
#else
    return NULL;
#endif
}

uint32_t weir_crc32c(uint32_t crc, const void *data, size_t bytes)
{
    streams_function *streams = bytes >= 256 ? hardware_streams() : NULL;
    if (!streams) return ~advance_in_software(~crc, data, bytes);

    const size_t n_words = bytes / 8 / WEIR_CRC_STREAMS, done = n_words * 8 * WEIR_CRC_STREAMS;
    uint32_t state[WEIR_CRC_STREAMS] = {~crc};
    streams(state, data, n_words);
    const uint32_t factor = shift_factor(n_words * 8);
    for (int s = 1; s < WEIR_CRC_STREAMS; s++) state[0] = multiply(state[0], factor) ^ state[s];
    return ~advance_in_software(state[0], (const uint8_t *)data + done, bytes - done);
}

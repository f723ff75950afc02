#include "base/crc32.h"

#include <string.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static uint32_t advance_bitwise(uint32_t state, const uint8_t *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        state ^= data[i];
        for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (-(state & 1) & 0xedb88320U);
    }
    return state;
}

static uint32_t advance_by_table(uint32_t state, const uint8_t *data, size_t bytes)
{
    uint32_t table[256];
    for (size_t i = 0; i < 256; i++) table[i] = advance_bitwise(0, &(uint8_t){(uint8_t)i}, 1);
    for (size_t i = 0; i < bytes; i++) state = state >> 8 ^ table[(state ^ data[i]) & 255];
    return state;
}

static weir_crc32_fold *hardware_fold(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq"))
        return weir_crc32_fold_vpclmul;
    if (__builtin_cpu_supports("pclmul")) return weir_crc32_fold_pclmul;
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_CRC32) return weir_crc32_fold_armcrc;
#elif defined(__aarch64__) && defined(__APPLE__)
    return weir_crc32_fold_armcrc;
#endif
    return NULL;
}

uint32_t weir_crc32(uint32_t crc, const void *data, size_t bytes)
{
    const uint8_t *chunks = data;
    const size_t n_chunks = bytes / WEIR_CRC32_CHUNK, whole = n_chunks * WEIR_CRC32_CHUNK;
    if (!n_chunks) return ~advance_bitwise(~crc, data, bytes);
    weir_crc32_fold *fold = hardware_fold();
    if (!fold) return ~advance_by_table(~crc, data, bytes);

    /* Starting from a state is the same as adding it to the first four bytes. */
    uint8_t folded[WEIR_CRC32_CHUNK];
    memcpy(folded, chunks, sizeof folded);
    for (int i = 0; i < 4; i++) folded[i] ^= (uint8_t)(~crc >> 8 * i);
    fold(folded, chunks + WEIR_CRC32_CHUNK, n_chunks - 1);
    const uint32_t state = advance_bitwise(0, folded, sizeof folded);
    return ~advance_bitwise(state, chunks + whole, bytes - whole);
}

/* The body of a hardware CRC-32C. The including file defines STREAMS_FUNCTION and CRC_WORD. */
#include <string.h>

#include "base/crc32c.h"

enum { LINE_WORDS = 8, PREFETCH_BYTES = 1536 };

static inline void advance(uint64_t *crc, const uint8_t *data, size_t n_words, size_t i)
{
#pragma GCC unroll 4
    for (size_t s = 0; s < WEIR_CRC_STREAMS; s++) {
        uint64_t word;
        memcpy(&word, data + (s * n_words + i) * 8, 8);
        crc[s] = CRC_WORD(crc[s], word);
    }
}

/* A record that a drive has just written is in RAM, not in the CPU's caches. */
void STREAMS_FUNCTION(uint32_t *state, const uint8_t *data, size_t n_words)
{
    uint64_t crc[WEIR_CRC_STREAMS];
    for (int s = 0; s < WEIR_CRC_STREAMS; s++) crc[s] = state[s];
    size_t i = 0;
    for (; i + PREFETCH_BYTES / 8 < n_words; i += LINE_WORDS) {
#pragma GCC unroll 4
        for (size_t s = 0; s < WEIR_CRC_STREAMS; s++)
            __builtin_prefetch(data + (s * n_words + i) * 8 + PREFETCH_BYTES);
#pragma GCC unroll 8
        for (size_t word = 0; word < LINE_WORDS; word++) advance(crc, data, n_words, i + word);
    }
    for (; i < n_words; i++) advance(crc, data, n_words, i);
    for (int s = 0; s < WEIR_CRC_STREAMS; s++) state[s] = (uint32_t)crc[s];
}

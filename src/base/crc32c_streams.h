/* The body of a hardware CRC-32C. The including file defines STREAMS_FUNCTION and CRC_WORD. */
#include <string.h>

#include "base/crc32c.h"

void STREAMS_FUNCTION(uint32_t *state, const uint8_t *data, size_t n_words)
{
    uint64_t crc[WEIR_CRC_STREAMS];
    for (int s = 0; s < WEIR_CRC_STREAMS; s++) crc[s] = state[s];
    for (size_t i = 0; i < n_words; i++) {
#pragma GCC unroll 4
        for (size_t s = 0; s < WEIR_CRC_STREAMS; s++) {
            uint64_t word;
            memcpy(&word, data + (s * n_words + i) * 8, 8);
            crc[s] = CRC_WORD(crc[s], word);
        }
    }
    for (int s = 0; s < WEIR_CRC_STREAMS; s++) state[s] = (uint32_t)crc[s];
}

/* CRC-32 with Arm's CRC extension. */
#include <arm_acle.h>
#include <string.h>

#include "base/crc32.h"

static uint32_t advance(uint32_t state, const uint8_t *chunk)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < WEIR_CRC32_CHUNK; i += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, chunk + i, sizeof word);
        state = __crc32d(state, word);
    }
    return state;
}

void weir_crc32_fold_armcrc(uint8_t *folded, const uint8_t *chunks, size_t n_chunks)
{
    if (!n_chunks) return;
    uint32_t state = advance(0, folded);
    for (; n_chunks > 1; n_chunks--, chunks += WEIR_CRC32_CHUNK) state = advance(state, chunks);
    memcpy(folded, chunks, WEIR_CRC32_CHUNK);
    for (int i = 0; i < 4; i++) folded[i] ^= (uint8_t)(state >> 8 * i);
}

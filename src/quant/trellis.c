#include "quant/trellis.h"

int8_t weir_trellis_level(uint32_t bits, const uint8_t *lane, size_t step)
{
    const size_t block_bytes = (size_t)bits * WEIR_LANES, s = step % WEIR_BLOCK_STEPS;
    const uint8_t *block = lane + step / WEIR_BLOCK_STEPS * block_bytes;
    const unsigned before = step < WEIR_BLOCK_STEPS ? 0 : *(block - block_bytes);
    const unsigned path = (unsigned)block[0] << 8 | before;
    const size_t field = 2 * (s % 4 ^ 1);
    unsigned h = bits == 2 ? block[WEIR_LANES] >> (field + s / 4) & 1
                           : block[(1 + s / 4) * WEIR_LANES] >> field & 3;
    if (bits == 4) h |= (block[(size_t)3 * WEIR_LANES] >> s & 1U) << 2;
    return weir_trellis(bits)->levels[4 * h + weir_trellis_subset(path >> (s + 5) & 15)];
}

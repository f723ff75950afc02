#include "quant/trellis.h"

/* Fitted to Gaussian weights. The levels are part of the container format; `rms` is not. */
static const weir_trellis_code codes[3] = {
    {{-63, -36, -21, -6, 6, 21, 36, 63}, 33.9F},
    {{-63, -45, -34, -26, -19, -14, -8, -3, 3, 8, 14, 19, 26, 34, 45, 63}, 25.6F},
    {{-63, -51, -43, -37, -32, -28, -24, -21, -18, -16, -13, -11, -8, -6, -3, -1,
      1,   3,   6,   8,   11,  13,  16,  18,  21,  24,  28,  32,  37, 43, 51, 63},
     21.1F},
};

const weir_trellis_code *weir_trellis(uint32_t bits) { return &codes[bits - 2]; }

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
    return codes[bits - 2].levels[4 * h + weir_trellis_subset(path >> (s + 5) & 15)];
}

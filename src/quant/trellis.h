/* The trellis code. Each of a tile's 64 lanes is one trellis that runs the length of the rows.
 *
 * A weight stores one path bit u and bits - 1 plain bits h. The path feeds an 8-state convolutional
 * code, which picks one of four interleaved subsets of the levels; h picks a level within it. So b
 * stored bits reach 2^(b+1) levels. A block's planes hold one byte for each lane:
 *
 *   plane 0                bit s: u at step s
 *   2 bits, plane 1        bit 2 * ((s % 4) ^ 1) + s / 4: h
 *   3 and 4, plane 1+s/4   two bits from bit 2 * ((s % 4) ^ 1): the low bits of h
 *   4 bits, plane 3        bit s: the top bit of h
 *
 * The `^ 1` puts h beside its step's subset when four subsets are packed in a byte, so that one
 * bitwise select makes two table indices. */
#ifndef WEIR_QUANT_TRELLIS_H
#define WEIR_QUANT_TRELLIS_H

#include "quant/format.h"

enum { WEIR_TRELLIS_STATES = 8, WEIR_TRELLIS_SUBSETS = 4 };

typedef struct {
    int8_t levels[32]; /* [4 * h + subset]; within +-63, so that pairs of products fit 16 bits */
    float rms;         /* of the weights that the levels were fitted to */
} weir_trellis_code;

/* `bits` is 2, 3 or 4. */
static inline const weir_trellis_code *weir_trellis(uint32_t bits)
{
    /* Fitted to Gaussian weights. The levels are part of the container format; `rms` is not. */
    static const weir_trellis_code codes[3] = {
        {{-63, -36, -21, -6, 6, 21, 36, 63}, 33.9F},
        {{-63, -45, -34, -26, -19, -14, -8, -3, 3, 8, 14, 19, 26, 34, 45, 63}, 25.6F},
        {{-63, -51, -43, -37, -32, -28, -24, -21, -18, -16, -13, -11, -8, -6, -3, -1,
          1,   3,   6,   8,   11,  13,  16,  18,  21,  24,  28,  32,  37, 43, 51, 63},
         21.1F},
    };
    return &codes[bits - 2];
}

/* Bit 3 of `window` is u[t] and bit 0 is u[t - 3]; u is 0 before the first step. */
static inline unsigned weir_trellis_subset(unsigned window)
{
    return ((window >> 3 ^ window >> 2 ^ window) & 1) << 1 | (window >> 1 & 1);
}

/* The level at a step. `lane` points at the lane's byte in the first block's first plane. */
int8_t weir_trellis_level(uint32_t bits, const uint8_t *lane, size_t step);

#endif

/* The kernels for AVX2 with AVX-VNNI's dot product. */
#include "kernels/x86_256.h"

enum {
    DECODE_INPUTS = 3,
    PANEL_INPUTS = 6,
    MIN_PANEL_INPUTS = 4,
    PAGE_INPUTS = 5,
    MAX_SPLIT_SUMS = 2,
    INT8_OFFSET = 128,
};

INLINE vint dot_bytes(vint sums, vbyte steps, vbyte x)
{
    /* With the intrinsic, GCC 12 copies each sum between registers at every step. */
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(steps), "x"(x));
    return sums;
}

INLINE vint dot_levels(vint sums, vbyte levels, vquad quad, const int step)
{
    return dot_bytes(sums, levels, (vbyte)broadcast_step(quad, step));
}

INLINE vint dot_int8(vint sums, vbyte weights, vquad quad, const int step)
{
    return dot_levels(sums, weights ^ INT8_OFFSET, quad, step);
}

INLINE vint dot_keys(vint sums, const vbyte steps[2], const int8_t *query)
{
    return dot_levels(dot_levels(sums, steps[0], query, 0), steps[1], query, 1);
}

INLINE vint dot_values(vint sums, const vbyte steps[2], const int8_t *weights)
{
    UNROLLED for (int s = 0; s < 2; s++) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) :
                                                 "x"(broadcast_step(weights, s)), "x"(steps[s]));
    return sums;
}

#define TABLE weir_kernels_avxvnni
#define NAME "avx-vnni"
#include "kernels/table_simd.h"

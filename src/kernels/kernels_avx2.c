/* The kernels for AVX2 with FMA and F16C. */
#include "kernels/x86_256.h"

enum {
    DECODE_INPUTS = 2,
    PANEL_INPUTS = 3,
    MIN_PANEL_INPUTS = 3,
    PAGE_INPUTS = 3,
    MAX_SPLIT_SUMS = 0,
    INT8_OFFSET = 0,
};

/* A pair of products is 16 bits wide, so the unsigned factors must stay within 128. */
INLINE vint dot_bytes(vint sums, vbyte steps, vbyte x)
{
    const __m256i w = (__m256i)steps,
                  pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8((__m256i)x, w));
    sums = (vint)((vword)sums + (vword)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    __asm__("" : "+x"(sums)); /* or the compiler regroups the additions, and spills */
    return sums;
}

INLINE vint dot_int8(vint sums, vbyte weights, vquad quad, const int step)
{
    return dot_bytes(sums, weights, (vbyte)broadcast_step(quad, step));
}

#define HAS_DOT_PAIRS
INLINE vword dot_pairs(vbyte steps, vbyte x)
{
    return (vword)_mm256_maddubs_epi16((__m256i)steps, (__m256i)x);
}
INLINE vword join_pairs(vword pairs)
{
    return (vword)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1));
}

INLINE vword add_pairs(vword a, vword b)
{
    vword sums = (vword)_mm256_add_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sums));
    return sums;
}

/* kernels/attention.h sees to it that two pairs of products fit 16 bits. */
INLINE vint add_two_pairs(vint sums, __m256i first, __m256i second)
{
    sums += (vint)_mm256_madd_epi16(_mm256_add_epi16(first, second), _mm256_set1_epi16(1));
    __asm__("" : "+x"(sums));
    return sums;
}

INLINE vint dot_keys(vint sums, const vbyte steps[2], const int8_t *query)
{
    return add_two_pairs(sums, _mm256_maddubs_epi16((__m256i)steps[0], broadcast_step(query, 0)),
                         _mm256_maddubs_epi16((__m256i)steps[1], broadcast_step(query, 1)));
}

INLINE vint dot_values(vint sums, const vbyte steps[2], const int8_t *weights)
{
    return add_two_pairs(sums, _mm256_maddubs_epi16(broadcast_step(weights, 0), (__m256i)steps[0]),
                         _mm256_maddubs_epi16(broadcast_step(weights, 1), (__m256i)steps[1]));
}

#define TABLE weir_kernels_avx2
#define NAME "avx2"
#include "kernels/table_simd.h"

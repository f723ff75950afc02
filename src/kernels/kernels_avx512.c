/* The kernels for AVX-512 with VNNI and VBMI. */
#include <immintrin.h>

#define VECTOR_BYTES 64
#define VECTOR_REGISTER "+v"
#include "kernels/vector.h"

enum {
    FLOAT_INPUTS = 4,
    DECODE_INPUTS = 8,
    PANEL_INPUTS = 8,
    MIN_PANEL_INPUTS = 49,
    MAX_SPLIT_SUMS = 7,
    PANEL_TILES = 2,
    LEVEL_OFFSET = 64,
    INT8_OFFSET = 128,
    TILE_SLABS = 2,
    TILE_INPUTS = 4,
    HELD_VECTORS = 2,
    PAGE_VECTORS = 2,
    PAGE_INPUTS = 8,
    KEY_OFFSET = 128,
    VALUE_OFFSET = 0,
};

INLINE vfloat fuse(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vfloat larger(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
INLINE vfloat smaller(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }

INLINE vfloat choose_less(vfloat a, vfloat b, vfloat then, vfloat otherwise)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}
INLINE vint add_if_less(vint sums, vfloat a, vfloat b, int32_t amount)
{
    return (vint)_mm512_mask_add_epi32((__m512i)sums, _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ),
                                       (__m512i)sums, _mm512_set1_epi32(amount));
}

INLINE void store_low_bytes(uint8_t *to, vint v)
{
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)v));
}
INLINE vfloat look_up_float(const float table[16], vint index)
{
    return _mm512_permutexvar_ps((__m512i)index, _mm512_loadu_ps(table));
}

INLINE vfloat swap_lanes(vfloat v, const size_t span)
{
    return span == 1   ? _mm512_permute_ps(v, 0xb1)
           : span == 2 ? _mm512_permute_ps(v, 0x4e)
           : span == 4 ? _mm512_shuffle_f32x4(v, v, 0xb1)
                       : _mm512_shuffle_f32x4(v, v, 0x4e);
}

INLINE vfloat widen_f16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
INLINE vfloat widen_bf16(const void *from)
{
    return (vfloat)((vword)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}

INLINE vbyte fp8_to_f16(const void *from)
{
    const vword halves =
        (vword)_mm512_slli_epi16(_mm512_cvtepi8_epi16(_mm256_loadu_si256(from)), 7);
    return (vbyte)(halves & 0xbfffbfff);
}

INLINE vfloat widen_low_f16(vword words)
{
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)words));
}

INLINE void load_segments(const uint8_t *from, size_t stride, const size_t n, vbyte segments[4])
{
    if (n == 1) {
        __m512i v = _mm512_castsi128_si512(_mm_loadu_si128((const void *)from));
        v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(from + stride)), 1);
        v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(from + 2 * stride)), 2);
        segments[0] =
            (vbyte)_mm512_inserti32x4(v, _mm_loadu_si128((const void *)(from + 3 * stride)), 3);
        return;
    }
    __m512i r[4];
    UNROLLED for (size_t i = 0; i < 4; i++) r[i] =
        n == 4 ? _mm512_loadu_si512(from + i * stride)
               : _mm512_maskz_loadu_epi32((1U << 4 * n) - 1, from + i * stride);
    const __m512i low[2] = {_mm512_shuffle_i32x4(r[0], r[1], 0x44),
                            _mm512_shuffle_i32x4(r[2], r[3], 0x44)};
    const __m512i high[2] = {_mm512_shuffle_i32x4(r[0], r[1], 0xee),
                             _mm512_shuffle_i32x4(r[2], r[3], 0xee)};
    segments[0] = (vbyte)_mm512_shuffle_i32x4(low[0], low[1], 0x88);
    segments[1] = (vbyte)_mm512_shuffle_i32x4(low[0], low[1], 0xdd);
    segments[2] = (vbyte)_mm512_shuffle_i32x4(high[0], high[1], 0x88);
    segments[3] = (vbyte)_mm512_shuffle_i32x4(high[0], high[1], 0xdd);
}

INLINE vbyte repeat_segment(const void *from)
{
    return (vbyte)_mm512_broadcast_i32x4(_mm_loadu_si128(from));
}

INLINE vword even_words(vword a, vword b)
{
    return (vword)_mm512_shuffle_ps((__m512)a, (__m512)b, 0x88);
}
INLINE vword odd_words(vword a, vword b)
{
    return (vword)_mm512_shuffle_ps((__m512)a, (__m512)b, 0xdd);
}
INLINE vbyte shuffle_bytes(vbyte v, const void *order)
{
    return (vbyte)_mm512_shuffle_epi8((__m512i)v, _mm512_broadcast_i32x4(_mm_loadu_si128(order)));
}

INLINE void interleave_rows(const uint8_t *from, size_t stride, vbyte columns[2])
{
    __m512i pairs[2]; /* of rows, end to end */
    UNROLLED for (size_t i = 0; i < 2; i++) pairs[i] = _mm512_inserti64x4(
        _mm512_castsi256_si512(_mm256_loadu_si256((const void *)(from + 2 * i * stride))),
        _mm256_loadu_si256((const void *)(from + (2 * i + 1) * stride)), 1);
    const vword order = (vword){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x01010101;
    UNROLLED for (uint32_t i = 0; i < 2; i++) columns[i] = (vbyte)_mm512_permutex2var_epi8(
        pairs[0], (__m512i)(order + 0x60402000 + i * 0x10101010), pairs[1]);
}

INLINE void sum_four(const vfloat v[4], float totals[4])
{
    const __m512 ab = _mm512_unpacklo_ps(v[0], v[1]) + _mm512_unpackhi_ps(v[0], v[1]);
    const __m512 cd = _mm512_unpacklo_ps(v[2], v[3]) + _mm512_unpackhi_ps(v[2], v[3]);
    const __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    const __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    _mm_storeu_ps(totals, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}

/* A look-up reads six bits of its index. Repeating the table makes the spare ones harmless; a table
 * of 16 comes already doubled. */
typedef __m512i vtable;
INLINE vtable make_table(const uint8_t *bytes)
{
    return _mm512_broadcast_i64x4(_mm256_loadu_si256((const void *)bytes));
}

INLINE vbyte high_nibbles(vbyte v) { return (vbyte)((vword)v >> 4); }
INLINE vbyte select_bits(const uint8_t mask, vbyte a, vbyte b)
{
    return (vbyte)_mm512_ternarylogic_epi32((__m512i)a, (__m512i)b, _mm512_set1_epi8((char)mask),
                                            0xe4);
}

INLINE vbyte look_up(vtable table, vbyte index)
{
    return (vbyte)_mm512_permutexvar_epi8((__m512i)index, table);
}

INLINE vbyte look_up_32(vtable table, vbyte index, vbyte top_bits, const int bit)
{
    const vword moved = bit < 4 ? (vword)top_bits << (4 - bit) % 8 : (vword)top_bits >> (bit - 4);
    return look_up(table, select_bits(0x10, (vbyte)moved, index));
}

typedef const int8_t *vquad;
INLINE vquad load_quad(const int8_t *values) { return values; }

INLINE vint dot_bytes(vint sums, vbyte steps, vbyte x)
{
    /* With the intrinsic, GCC 12 copies each sum between registers at every step. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(steps), "v"(x));
    return sums;
}

INLINE vint dot_levels(vint sums, vbyte levels, vquad quad, const int step)
{
    int32_t four;
    memcpy(&four, quad + (size_t)4 * step, sizeof four);
    return dot_bytes(sums, levels, (vbyte)_mm512_set1_epi32(four));
}

#define HAS_DOT_LEVELS_ONCE
INLINE vint dot_levels_once(vint sums, vbyte levels, vquad quad, const int step)
{
    __asm__("vpdpbusd %2%{1to16%}, %1, %0"
            : "+v"(sums)
            : "v"(levels), "m"(*(const int8_t(*)[4])(quad + (size_t)4 * step)));
    return sums;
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
    UNROLLED for (size_t s = 0; s < 2; s++)
    {
        int32_t four;
        memcpy(&four, weights + 4 * s, sizeof four);
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(_mm512_set1_epi32(four)), "v"(steps[s]));
    }
    return sums;
}

#include "kernels/codes_vbmi.h"

#define TABLE weir_kernels_avx512
#define NAME "avx512-vnni"
#include "kernels/table_simd.h"

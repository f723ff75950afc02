/* The primitives that AVX2 and AVX-VNNI share: all but the dot products. */
#ifndef WEIR_KERNELS_X86_256_H
#define WEIR_KERNELS_X86_256_H

#include <immintrin.h>

#define VECTOR_BYTES 32
#define VECTOR_REGISTER "+x"
#include "kernels/vector.h"

enum { FLOAT_INPUTS = 3, PANEL_TILES = 1, LEVEL_OFFSET = 64, HELD_VECTORS = 1 };
enum { TILE_SLABS = 4, TILE_INPUTS = 2 };
enum { PAGE_VECTORS = 2, KEY_OFFSET = 128, VALUE_OFFSET = 0 };

INLINE vfloat fuse(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vfloat larger(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
INLINE vfloat smaller(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }

INLINE vfloat choose_less(vfloat a, vfloat b, vfloat then, vfloat otherwise)
{
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}
INLINE vint add_if_less(vint sums, vfloat a, vfloat b, int32_t amount)
{
    return sums + ((vint)_mm256_cmp_ps(a, b, _CMP_LT_OQ) & amount);
}

INLINE void store_low_bytes(uint8_t *to, vint v)
{
    const __m256i bytes = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((void *)to, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes),
                                                    _mm256_extracti128_si256(bytes, 1)));
}
INLINE vfloat look_up_float(const float table[16], vint index)
{
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)index),
                            _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), (__m256i)index),
                            (__m256)((vword)index << 28));
}

INLINE vfloat swap_lanes(vfloat v, const size_t span)
{
    return span == 1   ? _mm256_permute_ps(v, 0xb1)
           : span == 2 ? _mm256_permute_ps(v, 0x4e)
                       : _mm256_permute2f128_ps(v, v, 1);
}

INLINE vfloat widen_f16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
INLINE vfloat widen_bf16(const void *from)
{
    const vword order = (vword){0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
    return (vfloat)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(from)),
                                       (__m256i)order);
}

INLINE vbyte fp8_to_f16(const void *from)
{
    const vword halves = (vword)_mm256_slli_epi16(_mm256_cvtepi8_epi16(_mm_loadu_si128(from)), 7);
    return (vbyte)(halves & 0xbfffbfff);
}

INLINE vfloat widen_low_f16(vword words)
{
    const __m256i low = (__m256i)(words & 0xffff);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

INLINE void load_segments(const uint8_t *from, size_t stride, const size_t n, vbyte segments[2])
{
    if (n == 1) {
        const __m256i low = _mm256_castsi128_si256(_mm_loadu_si128((const void *)from));
        segments[0] =
            (vbyte)_mm256_inserti128_si256(low, _mm_loadu_si128((const void *)(from + stride)), 1);
        return;
    }
    const __m256i a = (__m256i)load_bytes(from), b = (__m256i)load_bytes(from + stride);
    segments[0] = (vbyte)_mm256_inserti128_si256(a, _mm256_castsi256_si128(b), 1);
    segments[1] = (vbyte)_mm256_permute2x128_si256(a, b, 0x31);
}

INLINE vbyte repeat_segment(const void *from)
{
    return (vbyte)_mm256_broadcastsi128_si256(_mm_loadu_si128(from));
}

INLINE vword even_words(vword a, vword b)
{
    return (vword)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
}
INLINE vword odd_words(vword a, vword b)
{
    return (vword)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xdd);
}
INLINE vbyte shuffle_bytes(vbyte v, const void *order)
{
    return (vbyte)_mm256_shuffle_epi8((__m256i)v,
                                      _mm256_broadcastsi128_si256(_mm_loadu_si128(order)));
}

INLINE void interleave_rows(const uint8_t *from, size_t stride, vbyte columns[4])
{
    __m256i rows[4];
    UNROLLED for (size_t r = 0; r < 4; r++) rows[r] = (__m256i)load_bytes(from + r * stride);
    UNROLLED for (size_t half = 0; half < 2; half++)
    {
        const __m256i a = half ? _mm256_unpackhi_epi8(rows[0], rows[1])
                               : _mm256_unpacklo_epi8(rows[0], rows[1]),
                      b = half ? _mm256_unpackhi_epi8(rows[2], rows[3])
                               : _mm256_unpacklo_epi8(rows[2], rows[3]);
        const __m256i low = _mm256_unpacklo_epi16(a, b), high = _mm256_unpackhi_epi16(a, b);
        columns[half] = (vbyte)_mm256_inserti128_si256(low, _mm256_castsi256_si128(high), 1);
        columns[2 + half] = (vbyte)_mm256_permute2x128_si256(low, high, 0x31);
    }
}

INLINE void sum_four(const vfloat v[4], float totals[4])
{
    const __m256 all = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
    _mm_storeu_ps(totals, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
}

typedef struct {
    __m256i low, high;
} vtable;

INLINE vtable make_table(const uint8_t *bytes)
{
    return (vtable){_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)bytes)),
                    _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(bytes + 16)))};
}

INLINE vbyte high_nibbles(vbyte v) { return (vbyte)((vword)v >> 4); }
INLINE vbyte select_bits(const uint8_t mask, vbyte a, vbyte b) { return b ^ ((a ^ b) & mask); }

INLINE vbyte look_up(vtable table, vbyte index)
{
    return (vbyte)_mm256_shuffle_epi8(table.low, (__m256i)(index & 15));
}

INLINE vbyte look_up_32(vtable table, vbyte index, vbyte top_bits, const int bit)
{
    const __m256i nibble = (__m256i)(index & 15);
    return (vbyte)_mm256_blendv_epi8(_mm256_shuffle_epi8(table.low, nibble),
                                     _mm256_shuffle_epi8(table.high, nibble),
                                     (__m256i)((vword)top_bits << (7 - bit)));
}

typedef const int8_t *vquad;
INLINE vquad load_quad(const int8_t *values) { return values; }

INLINE __m256i broadcast_step(vquad quad, const int step)
{
    int32_t four;
    memcpy(&four, quad + (size_t)4 * step, sizeof four);
    return _mm256_set1_epi32(four);
}

#endif

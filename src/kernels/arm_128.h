/* The primitives of NEON with the dot-product extension. */
#ifndef WEIR_KERNELS_ARM_128_H
#define WEIR_KERNELS_ARM_128_H

#include <arm_neon.h>

#define VECTOR_REGISTER "+w"
#include "kernels/portable_128.h"

/* The instructions take bytes of one kind on both sides, so only what meets attention's unsigned
 * weights is offset. */
enum {
    FLOAT_INPUTS = 4,
    DECODE_INPUTS = 3,
    PANEL_INPUTS = 4,
    MIN_PANEL_INPUTS = 4,
    MAX_SPLIT_SUMS = 4,
    PANEL_TILES = 1,
    LEVEL_OFFSET = 0,
    INT8_OFFSET = 0,
    TILE_SLABS = 4,
    TILE_INPUTS = 3,
    HELD_VECTORS = 2,
    PAGE_VECTORS = 4,
    PAGE_INPUTS = 4,
    KEY_OFFSET = 0,
    VALUE_OFFSET = 128,
};

#define FLOATS(v) ((float32x4_t)(v))
#define BYTES(v) ((uint8x16_t)(v))

INLINE vfloat fuse(vfloat a, vfloat b, vfloat c)
{
    return (vfloat)vfmaq_f32(FLOATS(c), FLOATS(a), FLOATS(b));
}
INLINE vfloat larger(vfloat a, vfloat b) { return (vfloat)vmaxq_f32(FLOATS(a), FLOATS(b)); }
INLINE vfloat smaller(vfloat a, vfloat b) { return (vfloat)vminq_f32(FLOATS(a), FLOATS(b)); }

INLINE vfloat swap_lanes(vfloat v, const size_t span)
{
    return (vfloat)(span == 1 ? vrev64q_f32(FLOATS(v)) : vextq_f32(FLOATS(v), FLOATS(v), 2));
}

INLINE vfloat widen_f16(const void *from)
{
    return (vfloat)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}
INLINE vfloat widen_bf16(const void *from)
{
    return (vfloat)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(from)), 16);
}

INLINE vbyte fp8_to_f16(const void *from)
{
    return (vbyte)((vword)vshll_n_s8(vld1_s8(from), 7) & 0xbfffbfff);
}

INLINE vfloat widen_low_f16(vword words)
{
    return (vfloat)vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32((uint32x4_t)words)));
}

INLINE void load_segments(const uint8_t *from, size_t stride, size_t n, vbyte segments[1])
{
    (void)stride;
    (void)n;
    segments[0] = load_bytes(from);
}

INLINE vbyte repeat_segment(const void *from) { return load_bytes(from); }

INLINE vword even_words(vword a, vword b)
{
    return (vword)vuzp1q_u32((uint32x4_t)a, (uint32x4_t)b);
}
INLINE vword odd_words(vword a, vword b) { return (vword)vuzp2q_u32((uint32x4_t)a, (uint32x4_t)b); }
INLINE vbyte shuffle_bytes(vbyte v, const void *order)
{
    return (vbyte)vqtbl1q_u8(BYTES(v), vld1q_u8(order));
}

INLINE void interleave_rows(const uint8_t *from, size_t stride, vbyte columns[8])
{
    UNROLLED for (size_t i = 0; i < 2; i++, from += 16)
    {
        const uint8x16x2_t a = vzipq_u8(vld1q_u8(from), vld1q_u8(from + stride)),
                           b = vzipq_u8(vld1q_u8(from + 2 * stride), vld1q_u8(from + 3 * stride));
        UNROLLED for (size_t half = 0; half < 2; half++)
        {
            const uint16x8x2_t fours = vzipq_u16((uint16x8_t)a.val[half], (uint16x8_t)b.val[half]);
            columns[4 * i + 2 * half] = (vbyte)fours.val[0];
            columns[4 * i + 2 * half + 1] = (vbyte)fours.val[1];
        }
    }
}

INLINE void sum_four(const vfloat v[4], float totals[4])
{
    vst1q_f32(totals, vpaddq_f32(vpaddq_f32(FLOATS(v[0]), FLOATS(v[1])),
                                 vpaddq_f32(FLOATS(v[2]), FLOATS(v[3]))));
}

typedef uint8x16x2_t vtable;
INLINE vtable make_table(const uint8_t *bytes)
{
    return (vtable){{vld1q_u8(bytes), vld1q_u8(bytes + 16)}};
}

INLINE vbyte high_nibbles(vbyte v) { return v >> 4; }
INLINE vbyte select_bits(const uint8_t mask, vbyte a, vbyte b)
{
    return (vbyte)vbslq_u8(vdupq_n_u8(mask), BYTES(a), BYTES(b));
}

INLINE vbyte look_up(vtable table, vbyte index)
{
    return (vbyte)vqtbl1q_u8(table.val[0], BYTES(index & 15));
}

INLINE vbyte look_up_32(vtable table, vbyte index, vbyte top_bits, const int bit)
{
    const vbyte moved = (vbyte)vshlq_u8(BYTES(top_bits), vdupq_n_s8((int8_t)(4 - bit)));
    return (vbyte)vqtbl2q_u8(table, BYTES((index & 15) | (moved & 16)));
}

typedef int8x16_t vquad;
INLINE vquad load_quad(const int8_t *values) { return vld1q_s8(values); }

INLINE vint dot_levels(vint sums, vbyte levels, vquad quad, const int step)
{
    const int32x4_t s = (int32x4_t)sums;
    const int8x16_t w = (int8x16_t)levels;
    return (vint)(step == 0   ? vdotq_laneq_s32(s, w, quad, 0)
                  : step == 1 ? vdotq_laneq_s32(s, w, quad, 1)
                  : step == 2 ? vdotq_laneq_s32(s, w, quad, 2)
                              : vdotq_laneq_s32(s, w, quad, 3));
}

INLINE vint dot_bytes(vint sums, vbyte steps, vbyte x)
{
    return (vint)vdotq_s32((int32x4_t)sums, (int8x16_t)steps, (int8x16_t)x);
}

INLINE vint dot_int8(vint sums, vbyte weights, vquad quad, const int step)
{
    return dot_levels(sums, weights, quad, step);
}

INLINE vint dot_keys(vint sums, const vbyte steps[2], const int8_t *query)
{
    const int8x8_t eight = vld1_s8(query);
    return (vint)vdotq_lane_s32(vdotq_lane_s32((int32x4_t)sums, (int8x16_t)steps[0], eight, 0),
                                (int8x16_t)steps[1], eight, 1);
}

INLINE vint dot_values(vint sums, const vbyte steps[2], const int8_t *weights)
{
    const uint8x8_t eight = vld1_u8((const uint8_t *)weights);
    return (vint)vdotq_lane_u32(vdotq_lane_u32((uint32x4_t)sums, BYTES(steps[0]), eight, 0),
                                BYTES(steps[1]), eight, 1);
}

#endif

/* Each function's comment lists the fields of its block, with their bytes. `d` and `dmin` are
 * float16 factors of the block's scales and minimums. */
#include "quant/ggml.h"

#include "base/numbers.h"

static uint32_t u16_at(const uint8_t *p) { return p[0] | (uint32_t)p[1] << 8; }
static uint32_t u32_at(const uint8_t *p) { return u16_at(p) | u16_at(p + 2) << 16; }
static float f16_at(const uint8_t *p) { return weir_f16_to_float((uint16_t)u16_at(p)); }

/* The nth field of `bits` bits, from the low end of the first byte. */
static uint32_t field(const uint8_t *bytes, size_t nth, size_t bits)
{
    return bytes[nth * bits / 8] >> nth * bits % 8 & ((1U << bits) - 1);
}

/* For the nth 32 columns. */
static void set_pair(weir_ggml_block *b, size_t nth, float scale, float min)
{
    b->scales[2 * nth] = b->scales[2 * nth + 1] = scale;
    b->mins[2 * nth] = b->mins[2 * nth + 1] = min;
}

/* Most bits are stored in planes: each `run` bytes hold a run of columns in their lowest `bits`
 * bits, the next run in the bits above, and so on. Adds them, times `weight`, to n levels. */
static inline void add_planes(int8_t *restrict levels, size_t n, const uint8_t *restrict bytes,
                              size_t run, unsigned bits, int weight)
{
    for (const int8_t *end = levels + n; levels < end; bytes += run)
        for (unsigned shift = 0; shift < 8; shift += bits, levels += run)
            for (size_t i = 0; i < run; i++)
                levels[i] = (int8_t)(levels[i] + weight * (bytes[i] >> shift & ((1 << bits) - 1)));
}

/* Q4_0: d 2, nibbles 16. Q4_1 has a float16 offset after d. Q5_0 and Q5_1 have a fifth bit for each
 * column, 4 bytes, before the nibbles. */
static void unpack_small(const uint8_t *p, int bits, bool has_offset, weir_ggml_block *b)
{
    set_pair(b, 0, f16_at(p), has_offset ? -f16_at(p + 2) : 0);
    p += has_offset ? 4 : 2;
    memset(b->levels, has_offset ? 0 : -(1 << (bits - 1)), 32);
    add_planes(b->levels, 32, bits == 5 ? p + 4 : p, 16, 4, 1);
    if (bits == 5) add_planes(b->levels, 32, p, 1, 1, 16);
}

/* scale and minimum nibbles 16, two-bit planes 64, d 2, dmin 2 */
static void unpack_q2_k(const uint8_t *p, weir_ggml_block *b)
{
    const float d = f16_at(p + 80), dmin = f16_at(p + 82);
    for (size_t g = 0; g < 16; g++) {
        b->scales[g] = d * (float)(p[g] & 15);
        b->mins[g] = dmin * (float)(p[g] >> 4);
    }
    memset(b->levels, 0, 256);
    add_planes(b->levels, 256, p + 16, 32, 2, 1);
}

/* high bits 32, two-bit planes 64, the scales' low nibbles 8 and high pairs 4, d 2 */
static void unpack_q3_k(const uint8_t *p, weir_ggml_block *b)
{
    int8_t scales[16];
    memset(scales, -32, sizeof scales);
    add_planes(scales, 16, p + 96, 8, 4, 1);
    add_planes(scales, 16, p + 104, 4, 2, 16);
    const float d = f16_at(p + 108);
    for (size_t g = 0; g < 16; g++) b->scales[g] = d * (float)scales[g];
    memset(b->levels, -4, 256);
    add_planes(b->levels, 256, p + 32, 32, 2, 1);
    add_planes(b->levels, 256, p, 32, 1, 4);
}

/* d 2, dmin 2, eight scales and minimums of six bits 12, in Q5_K high bits 32, nibbles 128 */
static void unpack_q45_k(const uint8_t *p, int bits, weir_ggml_block *b)
{
    const float d = f16_at(p), dmin = f16_at(p + 2);
    for (size_t i = 0; i < 4; i++) {
        const int scale = p[4 + i], min = p[8 + i], later = p[12 + i];
        set_pair(b, i, d * (float)(scale & 63), dmin * (float)(min & 63));
        set_pair(b, i + 4, d * (float)(scale >> 6 << 4 | (later & 15)),
                 dmin * (float)(min >> 6 << 4 | later >> 4));
    }
    memset(b->levels, 0, 256);
    add_planes(b->levels, 256, bits == 5 ? p + 48 : p + 16, 32, 4, 1);
    if (bits == 5) add_planes(b->levels, 256, p + 16, 32, 1, 16);
}

/* nibbles 128, high pairs 64, int8 scales 16, d 2 */
static void unpack_q6_k(const uint8_t *p, weir_ggml_block *b)
{
    const float d = f16_at(p + 208);
    for (size_t g = 0; g < 16; g++) b->scales[g] = d * (float)(int8_t)p[192 + g];
    memset(b->levels, -32, 256);
    add_planes(b->levels, 256, p, 64, 4, 1);
    add_planes(b->levels, 256, p + 128, 32, 2, 16);
}

static const int8_t iq4_levels[16] = WEIR_IQ4_LEVELS, mxfp4_levels[16] = WEIR_MXFP4_LEVELS;

/* 32 levels from 16 bytes of indices. */
static void look_up_nibbles(const uint8_t *bytes, const int8_t table[16], int8_t *levels)
{
    for (size_t i = 0; i < 16; i++) {
        levels[i] = table[bytes[i] & 15];
        levels[i + 16] = table[bytes[i] >> 4];
    }
}

/* d 2, the scales' high pairs 2 and low nibbles 4, nibbles 128 */
static void unpack_iq4_xs(const uint8_t *p, weir_ggml_block *b)
{
    for (size_t i = 0; i < 8; i++) {
        const int scale = (int)(field(p + 2, i, 2) << 4 | field(p + 4, i, 4)) - 32;
        set_pair(b, i, f16_at(p) * (float)scale, 0);
        look_up_nibbles(p + 8 + 16 * i, iq4_levels, b->levels + 32 * i);
    }
}

/* exponent 1, nibbles 16. The levels are doubled, so the scale is 2^(exponent - 128). */
static void unpack_mxfp4(const uint8_t *p, weir_ggml_block *b)
{
    set_pair(b, 0, weir_float_from_bits(p[0] < 2 ? 0x200000U << p[0] : (p[0] - 1U) << 23), 0);
    look_up_nibbles(p + 1, mxfp4_levels, b->levels);
}

/* IQ1: a point of -1, 0 and 1, all moved by an eighth. The levels count eighths. */
static void put_moved(int8_t *levels, uint32_t index, bool down)
{
    for (size_t i = 0; i < 8; i++)
        levels[i] = (int8_t)(8 * weir_iq1_grid[index][i] + (down ? -1 : 1));
}

/* d 2, indices 32; then 16 bits for each 32 columns: the indices' top 3 bits, a scale, the move */
static void unpack_iq1_s(const uint8_t *p, weir_ggml_block *b)
{
    for (size_t i = 0; i < 32; i++) {
        const uint32_t word = u16_at(p + 34 + i / 4 * 2);
        put_moved(b->levels + 8 * i, p[2 + i] | (word >> i % 4 * 3 & 7) << 8, word >> 15);
        b->scales[i / 2] = f16_at(p) * (float)(2 * (word >> 12 & 7) + 1) / 8;
    }
}

/* indices 32; for each a nibble of its top 3 bits and its move, 16; then four words of 16 bits,
 * each with four scales and a quarter of d */
static void unpack_iq1_m(const uint8_t *p, weir_ggml_block *b)
{
    uint32_t half = 0;
    for (size_t i = 0; i < 4; i++) half |= u16_at(p + 48 + 2 * i) >> 12 << 4 * i;
    const float d = weir_f16_to_float((uint16_t)half);
    for (size_t g = 0; g < 16; g++)
        b->scales[g] = d * (float)(2 * (u16_at(p + 48 + g / 4 * 2) >> g % 4 * 3 & 7) + 1) / 8;
    for (size_t i = 0; i < 32; i++) {
        const uint32_t top = field(p + 32, i, 4);
        put_moved(b->levels + 8 * i, p[i] | (top & 7) << 8, top >> 3);
    }
}

/* IQ2 and IQ3: n magnitudes, of which each is negated if its bit is set. */
static inline void put_signed(int8_t *levels, const int8_t *point, size_t n, uint32_t signs)
{
    for (size_t i = 0; i < n; i++) {
        const int flip = -(int)(signs >> i & 1);
        levels[i] = (int8_t)((point[i] ^ flip) - flip);
    }
}

/* Seven signs are stored, and the eighth makes their count even. */
static uint32_t with_parity(uint32_t bits)
{
    return (bits & 127) | (uint32_t)__builtin_parity(bits & 127) << 7;
}

static float odd_scale(const uint8_t *d, uint32_t nibble, float unit)
{
    return f16_at(d) * (float)(2 * nibble + 1) * unit;
}

/* d 2; then for each 32 columns four indices, and a word of their signs and a scale */
static void unpack_iq2_xxs(const uint8_t *p, weir_ggml_block *b)
{
    for (size_t i = 0; i < 32; i++) {
        const uint8_t *group = p + 2 + i / 4 * 8;
        const uint32_t word = u32_at(group + 4);
        put_signed(b->levels + 8 * i, weir_iq2_xxs_grid[group[i % 4]], 8,
                   with_parity(word >> i % 4 * 7));
        b->scales[i / 2] = odd_scale(p, word >> 28, 0.125F);
    }
}

/* d 2, words of a 9-bit index and its signs 64, scale nibbles 8 */
static void unpack_iq2_xs(const uint8_t *p, weir_ggml_block *b)
{
    for (size_t g = 0; g < 16; g++) b->scales[g] = odd_scale(p, field(p + 66, g, 4), 0.125F);
    for (size_t i = 0; i < 32; i++) {
        const uint32_t word = u16_at(p + 2 + 2 * i);
        put_signed(b->levels + 8 * i, weir_iq2_xs_grid[word & 511], 8, with_parity(word >> 9));
    }
}

/* d 2, indices 32, signs 32, the indices' top pairs 8, scale nibbles 8 */
static void unpack_iq2_s(const uint8_t *p, weir_ggml_block *b)
{
    for (size_t g = 0; g < 16; g++) b->scales[g] = odd_scale(p, field(p + 74, g, 4), 0.125F);
    for (size_t i = 0; i < 32; i++)
        put_signed(b->levels + 8 * i, weir_iq2_s_grid[p[2 + i] | field(p + 66, i, 2) << 8], 8,
                   p[34 + i]);
}

/* d 2, indices 64; then for each 32 columns a word of signs and a scale */
static void unpack_iq3_xxs(const uint8_t *p, weir_ggml_block *b)
{
    for (size_t i = 0; i < 32; i++) {
        const uint32_t word = u32_at(p + 66 + i / 4 * 4), signs = with_parity(word >> i % 4 * 7);
        put_signed(b->levels + 8 * i, weir_iq3_xxs_grid[p[2 + 2 * i]], 4, signs);
        put_signed(b->levels + 8 * i + 4, weir_iq3_xxs_grid[p[3 + 2 * i]], 4, signs >> 4);
        b->scales[i / 2] = odd_scale(p, word >> 28, 0.25F);
    }
}

/* d 2, indices 64, their top bits 8, signs 32, scale nibbles 4 */
static void unpack_iq3_s(const uint8_t *p, weir_ggml_block *b)
{
    for (size_t i = 0; i < 8; i++) set_pair(b, i, odd_scale(p, field(p + 106, i, 4), 1), 0);
    for (size_t i = 0; i < 64; i++)
        put_signed(b->levels + 4 * i, weir_iq3_s_grid[p[2 + i] | field(p + 66, i, 1) << 8], 4,
                   field(p + 74, i, 4));
}

void weir_ggml_unpack(weir_format format, const uint8_t *p, weir_ggml_block *b)
{
    memset(b->mins, 0, sizeof b->mins);
    switch (format) {
    case WEIR_Q8_0: /* d 2, levels 32 */
        set_pair(b, 0, f16_at(p), 0);
        memcpy(b->levels, p + 2, 32);
        break;
    case WEIR_IQ4_NL: /* d 2, nibbles 16 */
        set_pair(b, 0, f16_at(p), 0);
        look_up_nibbles(p + 2, iq4_levels, b->levels);
        break;
    case WEIR_Q4_0: unpack_small(p, 4, false, b); break;
    case WEIR_Q4_1: unpack_small(p, 4, true, b); break;
    case WEIR_Q5_0: unpack_small(p, 5, false, b); break;
    case WEIR_Q5_1: unpack_small(p, 5, true, b); break;
    case WEIR_Q2_K: unpack_q2_k(p, b); break;
    case WEIR_Q3_K: unpack_q3_k(p, b); break;
    case WEIR_Q4_K: unpack_q45_k(p, 4, b); break;
    case WEIR_Q5_K: unpack_q45_k(p, 5, b); break;
    case WEIR_Q6_K: unpack_q6_k(p, b); break;
    case WEIR_IQ4_XS: unpack_iq4_xs(p, b); break;
    case WEIR_MXFP4_GGML: unpack_mxfp4(p, b); break;
    case WEIR_IQ1_S: unpack_iq1_s(p, b); break;
    case WEIR_IQ1_M: unpack_iq1_m(p, b); break;
    case WEIR_IQ2_XXS: unpack_iq2_xxs(p, b); break;
    case WEIR_IQ2_XS: unpack_iq2_xs(p, b); break;
    case WEIR_IQ2_S: unpack_iq2_s(p, b); break;
    case WEIR_IQ3_XXS: unpack_iq3_xxs(p, b); break;
    case WEIR_IQ3_S: unpack_iq3_s(p, b); break;
    default: memset(b, 0, sizeof *b);
    }
}

void weir_ggml_row(weir_format format, const uint8_t *row, uint32_t cols, float *values)
{
    const uint32_t block_cols = weir_formats[format].block_cols;
    weir_ggml_block b = {0};
    for (uint32_t first = 0; first < cols; first += block_cols) {
        weir_ggml_unpack(format, row, &b);
        row += weir_formats[format].block_bytes;
        float weights[WEIR_GGML_MAX_COLS];
        for (size_t g = 0; g < block_cols / WEIR_GGML_GROUP; g++)
            for (size_t i = 0; i < WEIR_GGML_GROUP; i++)
                weights[g * WEIR_GGML_GROUP + i] =
                    b.scales[g] * (float)b.levels[g * WEIR_GGML_GROUP + i] - b.mins[g];
        memcpy(values + first, weights, WEIR_MIN(block_cols, cols - first) * sizeof *values);
    }
}

/* Small integer and floating-point helpers. All formats are little-endian, as are all targets. */
#ifndef WEIR_BASE_NUMBERS_H
#define WEIR_BASE_NUMBERS_H

#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "weir needs a little-endian CPU"
#endif

#define WEIR_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WEIR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WEIR_MAX(a, b) ((a) > (b) ? (a) : (b))

#define WEIR_KIB (UINT64_C(1) << 10)
#define WEIR_MIB (UINT64_C(1) << 20)
#define WEIR_GIB (UINT64_C(1) << 30)

static inline uint64_t weir_ceil_div(uint64_t n, uint64_t unit) { return (n + unit - 1) / unit; }
static inline uint64_t weir_round_up(uint64_t n, uint64_t unit)
{
    return weir_ceil_div(n, unit) * unit;
}

/* Arithmetic that sticks at 0, or at UINT64_MAX, which no limit or budget then admits. */
static inline uint64_t weir_saturating_add(uint64_t a, uint64_t b)
{
    uint64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? UINT64_MAX : sum;
}
static inline uint64_t weir_saturating_sub(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }
static inline uint64_t weir_saturating_mul(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* SplitMix64: advances `state` and returns 64 random bits. Part of the container format. */
static inline uint64_t weir_random(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* Uniform in [0, 1). */
static inline double weir_random_unit(uint64_t *state)
{
    return (double)(weir_random(state) >> 11) * 0x1p-53;
}

static inline float weir_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
static inline uint32_t weir_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float weir_bf16_to_float(uint16_t half)
{
    return weir_float_from_bits((uint32_t)half << 16);
}

static inline float weir_f16_to_float(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fffU;
    if (rest >= 0x7c00) return weir_float_from_bits(sign | 0x7f800000 | rest << 13);
    if (rest < 0x400) return weir_float_from_bits(sign | weir_float_bits((float)rest * 0x1p-24F));
    return weir_float_from_bits(sign | ((rest << 13) + (112U << 23)));
}

/* Rounds to nearest even. Values too large become the largest finite one, not infinity. */
static inline uint16_t weir_float_to_f16(float value)
{
    const uint32_t bits = weir_float_bits(value), sign = bits >> 16 & 0x8000;
    const uint32_t rest = bits & 0x7fffffff;
    if (rest > 0x7f800000) return (uint16_t)(sign | 0x7e00);
    if (rest >= 0x477fe000) return (uint16_t)(sign | 0x7bff);
    if (rest < 0x38800000) /* subnormal: adding 0.5 rounds at the right bit */
        return (uint16_t)(sign | (weir_float_bits(weir_float_from_bits(rest) + 0.5F) & 0x7ff));
    return (uint16_t)(sign | (rest - (112U << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}

#endif

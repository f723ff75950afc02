/* An expert's activation, as both C and GLSL. With a GPU, either side may apply an expert, and the
 * result must not depend on which did. So this only adds, multiplies and moves bits, which every
 * device rounds alike; its exp, division and fma need not be. It is within 3 parts in 10^7. */
#ifndef WEIR_KERNELS_PORTABLE_ACTIVATION_H
#define WEIR_KERNELS_PORTABLE_ACTIVATION_H

#ifdef __STDC__
#include "base/numbers.h"
#define WEIR_PORTABLE __attribute__((always_inline)) static inline
#define WEIR_UNFUSED const /* the build's -ffp-contract=off sees to it */
#else
#define WEIR_PORTABLE
#define WEIR_UNFUSED precise
#define weir_float_bits floatBitsToUint
#define weir_float_from_bits uintBitsToFloat
#endif

/* For positive x, by Newton's method. */
WEIR_PORTABLE float weir_reciprocal(float x)
{
    WEIR_UNFUSED float a = weir_float_from_bits(0x7ef311c7U - weir_float_bits(x));
    WEIR_UNFUSED float b = a + a * (1.0F - x * a);
    WEIR_UNFUSED float c = b + b * (1.0F - x * b);
    WEIR_UNFUSED float d = c + c * (1.0F - x * c);
    return d;
}

/* exp(-slope * |x|) - less, where `less` is 0 or 1. It levels off before numbers get subnormal. */
WEIR_PORTABLE float weir_decay(float x, float slope, float less)
{
    WEIR_UNFUSED float scaled = x * slope;
    const uint32_t size = weir_float_bits(scaled) & 0x7fffffffU, most = 0x42200000U; /* 40 */
    WEIR_UNFUSED float y = weir_float_from_bits((size < most ? size : most) | 0x80000000U);
    WEIR_UNFUSED float rounded = y * 1.44269504F + 12582912.0F; /* leaves an integer's low bits */
    WEIR_UNFUSED float n = rounded - 12582912.0F;
    WEIR_UNFUSED float r = (y - n * 0.693359375F) + n * 2.12194440e-4F;
    WEIR_UNFUSED float tail = 8.33333333e-3F + r * (1.38888889e-3F + r * 1.98412698e-4F);
    WEIR_UNFUSED float rest =
        r + (r * r) * (0.5F + r * (0.166666667F + r * (4.16666667e-2F + r * tail)));
    WEIR_UNFUSED float power = weir_float_from_bits((weir_float_bits(rounded) + 127U) << 23);
    WEIR_UNFUSED float result = power * rest + (power - less);
    return result;
}

WEIR_PORTABLE float weir_logistic(float x)
{
    WEIR_UNFUSED float small = weir_decay(x, 1.0F, 0.0F);
    WEIR_UNFUSED float sum = 1.0F + small;
    const uint32_t is_negative = 0U - (weir_float_bits(x) >> 31);
    WEIR_UNFUSED float result =
        weir_reciprocal(sum) *
        weir_float_from_bits((weir_float_bits(small) & is_negative) | (0x3f800000U & ~is_negative));
    return result;
}

/* bound * tanh(x / bound). A NaN stays one. */
WEIR_PORTABLE float weir_bounded(float x, float bound)
{
    WEIR_UNFUSED float slope = 2.0F * weir_reciprocal(bound);
    WEIR_UNFUSED float less_one = weir_decay(x, slope, 1.0F);
    WEIR_UNFUSED float sum = 2.0F + less_one;
    WEIR_UNFUSED float size = (bound * less_one) * weir_reciprocal(sum);
    const uint32_t bits = weir_float_bits(x),
                   not_finite = (bits & 0x7f800000U) == 0x7f800000U ? 0x7fc00000U : 0U;
    return weir_float_from_bits((weir_float_bits(size) & 0x7fffffffU) | (bits & 0x80000000U) |
                                not_finite);
}

/* The three forms of a weir_activation. The first takes values that have been bounded. */

WEIR_PORTABLE float weir_gated(float bounded_gate, float gate, float up)
{
    WEIR_UNFUSED float result = (bounded_gate * weir_logistic(gate)) * up;
    return result;
}

WEIR_PORTABLE float weir_gelu_gated(float gate, float up)
{
    WEIR_UNFUSED float inner = 1.59576912F * (gate + ((0.044715F * gate) * gate) * gate);
    return weir_gated(gate, inner, up);
}

WEIR_PORTABLE float weir_clamp_gated(float gate, float up, float limit, float slope, float offset)
{
    WEIR_UNFUSED float held = gate > limit ? limit : gate;
    WEIR_UNFUSED float below = up > limit ? limit : up;
    WEIR_UNFUSED float shifted = (below < -limit ? -limit : below) + offset;
    WEIR_UNFUSED float steep = held * slope;
    return weir_gated(held, steep, shifted);
}

#endif

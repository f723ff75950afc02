/* Exponentials, logarithms and their kin, with the same bits on every platform. C libraries round
 * these differently, so the library calls only what IEEE 754 defines exactly, such as sqrt and fma.
 *
 * Each is a series summed in double precision, in a fixed order. A float result is within 0.51 of
 * a unit in the last place. NaN gives NaN. To change a bit here is to change the numerics version.
 */
#ifndef WEIR_BASE_ELEMENTARY_H
#define WEIR_BASE_ELEMENTARY_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Added to a double below 2^51 in size, it rounds that to an integer, left in the sum's low bits.
 */
#define WEIR_ROUNDER 0x1.8p52
#define WEIR_LN2 0x1.62e42fefa39efp-1

/* exp(x) = *power * (1 + the result), to 1 part in 10^9 of the result, for |x| < 700. */
static inline double weir_exp_parts(double x, double *power)
{
    /* 2^(i / 32) */
    static const double roots[32] = {
        0x1.0000000000000p+0, 0x1.059b0d3158574p+0, 0x1.0b5586cf9890fp+0, 0x1.11301d0125b51p+0,
        0x1.172b83c7d517bp+0, 0x1.1d4873168b9aap+0, 0x1.2387a6e756238p+0, 0x1.29e9df51fdee1p+0,
        0x1.306fe0a31b715p+0, 0x1.371a7373aa9cbp+0, 0x1.3dea64c123422p+0, 0x1.44e086061892dp+0,
        0x1.4bfdad5362a27p+0, 0x1.5342b569d4f82p+0, 0x1.5ab07dd485429p+0, 0x1.6247eb03a5585p+0,
        0x1.6a09e667f3bcdp+0, 0x1.71f75e8ec5f74p+0, 0x1.7a11473eb0187p+0, 0x1.82589994cce13p+0,
        0x1.8ace5422aa0dbp+0, 0x1.93737b0cdc5e5p+0, 0x1.9c49182a3f090p+0, 0x1.a5503b23e255dp+0,
        0x1.ae89f995ad3adp+0, 0x1.b7f76f2fb5e47p+0, 0x1.c199bdd85529cp+0, 0x1.cb720dcef9069p+0,
        0x1.d5818dcfba487p+0, 0x1.dfc97337b9b5fp+0, 0x1.ea4afa2a490dap+0, 0x1.f50765b6e4540p+0};
    const double steps = x * (32 / WEIR_LN2), rounded = steps + WEIR_ROUNDER;
    uint64_t n, bits;
    memcpy(&n, &rounded, sizeof n);
    memcpy(&bits, &roots[n % 32], sizeof bits);
    bits += n / 32 << 52;
    memcpy(power, &bits, sizeof bits);
    const double r = (steps - (rounded - WEIR_ROUNDER)) * (WEIR_LN2 / 32);
    return r + r * r * (1.0 / 2 + r * (1.0 / 6 + r * (1.0 / 24)));
}

/* Inline, since the scalar kernels call it for every value. */
static inline float weir_expf(float x)
{
    if (fabsf(x) > 110) return x < 0 ? 0 : INFINITY;
    double power;
    const double rest = weir_exp_parts(x, &power);
    return (float)(power + power * rest);
}

float weir_tanhf(float x);
float weir_log1pf(float x); /* ln(1 + x), for finite x */
float weir_erff(float x);

typedef struct {
    float cosine, sine;
} weir_phasor;

/* From 2^28 radians on, where floats are five turns apart, the angle is off by 4e-17 of itself. */
weir_phasor weir_sincosf(float angle);

/* Within 1 part in 10^15. */
double weir_ln(double x);
/* For x >= 0. Within 1 part in 10^15, times |y ln x| if that is above 1. */
double weir_pow(double x, double y);

#endif

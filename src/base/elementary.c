#include "base/elementary.h"

float weir_tanhf(float x)
{
    const double size = fabsf(x);
    double power;
    const double rest = weir_exp_parts(size > 20 ? 40 : 2 * size, &power);
    const double exp_less_1 = power * rest + (power - 1);
    return copysignf((float)(exp_less_1 / (exp_less_1 + 2)), x);
}

/* ln((1 + t) / (1 - t)) = 2 (t + t^3 / 3 + ...), for |t| <= 0.172. */
static double log_of_ratio(double t)
{
    const double t2 = t * t, t4 = t2 * t2;
    const double a = 1.0 / 3 + t4 * (1.0 / 7 + t4 * (1.0 / 11 + t4 * (1.0 / 15 + t4 * (1.0 / 19))));
    const double b = 1.0 / 5 + t4 * (1.0 / 9 + t4 * (1.0 / 13 + t4 * (1.0 / 17 + t4 * (1.0 / 21))));
    return 2 * (t + t * t2 * (a + t2 * b));
}

double weir_ln(double x)
{
    if (!(x > 0)) return x == 0 ? -INFINITY : NAN;
    if (isinf(x)) return x;
    int exponent;
    double fraction = frexp(x, &exponent);
    if (fraction < M_SQRT1_2) {
        fraction *= 2;
        exponent--;
    }
    return exponent * WEIR_LN2 + log_of_ratio((fraction - 1) / (fraction + 1));
}

float weir_log1pf(float x)
{
    const double wide = x;
    return (float)(x > -0.25F && x < 0.4F ? log_of_ratio(wide / (2 + wide)) : weir_ln(1 + wide));
}

double weir_pow(double x, double y)
{
    if (x == 1 || y == 0) return 1;
    const double z = y * weir_ln(x);
    if (!(fabs(z) < 800)) return z < 0 ? 0 : z * INFINITY;
    /* ln 2 is in two parts, of which the first has an exact product with n. */
    const double n = floor(z / WEIR_LN2 + 0.5);
    const double r = z - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
    double series = 1;
    for (int i = 14; i > 0; i--) series = 1 + series * r / i;
    return ldexp(series, (int)n);
}

/* 2 / sqrt(pi) exp(-x^2) (x + 2 x^3 / 3 + 4 x^5 / 15 + ...), whose terms never cancel. */
float weir_erff(float x)
{
    if (fabsf(x) >= 4) return copysignf(1, x);
    const double square = (double)x * x;
    double term = 1, sum = 1, power;
    for (int odd = 3; term > 1e-10 * sum; odd += 2) {
        term *= 2 * square / odd;
        sum += term;
    }
    const double rest = weir_exp_parts(-square, &power);
    return (float)(M_2_SQRTPI * power * (1 + rest) * x * sum);
}

weir_phasor weir_sincosf(float angle)
{
    const double x = fabsf(angle) < 0x1p28F ? angle : fmod(angle, 2 * M_PI);
    /* r = x - n pi / 2. That constant is in three parts, and the first two products are exact. */
    const double rounded = x * M_2_PI + WEIR_ROUNDER, n = rounded - WEIR_ROUNDER;
    const double r = x - n * 0x1.921fb5p0 - n * 0x1.110b46p-26 - n * 0x1.1a62633145c07p-54;
    const double r2 = r * r, r4 = r2 * r2;
    const double sine =
        r * ((1 - r2 * (1.0 / 6)) +
             r4 * ((1.0 / 120 - r2 * (1.0 / 5040)) + r4 * (1.0 / 362880 - r2 * (1.0 / 39916800))));
    const double cosine = (1 - r2 * (1.0 / 2)) + r4 * ((1.0 / 24 - r2 * (1.0 / 720)) +
                                                       r4 * (1.0 / 40320 - r2 * (1.0 / 3628800)));
    uint64_t quadrant;
    memcpy(&quadrant, &rounded, sizeof quadrant);
    /* The sines of r plus 0 to 3 right angles. */
    const float sines[4] = {(float)sine, (float)cosine, -(float)sine, -(float)cosine};
    return (weir_phasor){sines[(quadrant + 1) % 4], sines[quadrant % 4]};
}

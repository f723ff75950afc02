/* Kernels on one row of floats. The including file defines fuse() and sum_four(), as for
 * kernels/floats_simd.h, and larger() and smaller(), which keep a NaN in their second argument. */
#include <math.h>

INLINE float sum_lanes(vfloat v)
{
    float totals[4];
    sum_four((vfloat[4]){v}, totals);
    return totals[0];
}

INLINE float max_lanes(vfloat v)
{
    float top = v[0];
    UNROLLED for (size_t i = 1; i < WIDTH; i++) top = v[i] > top ? v[i] : top;
    return top;
}

INLINE vint lane_numbers(void)
{
    vint lanes;
    UNROLLED for (size_t i = 0; i < WIDTH; i++) lanes[i] = (int32_t)i;
    return lanes;
}

/* exp(x) = power * (1 + the result), where power is 2^n. Keeping the 1 apart serves tanh near 0. */
INLINE vfloat exp_parts(vfloat x, vfloat *power)
{
    x = smaller(splat(88), larger(splat(-88), x)); /* at -88 the power's exponent field is 0 */
    const vfloat shifted = fuse(x, splat(1.44269504F), splat(ROUND_TO_LOW_BITS));
    const vfloat n = shifted - ROUND_TO_LOW_BITS;
    const vfloat r =
        fuse(n, splat(2.12194440e-4F), fuse(n, splat(-0.693359375F), x)); /* x - n ln 2 */
    *power = (vfloat)(((vword)shifted + 127) << 23);
    vfloat series = splat(1.0F / 5040);
    static const float terms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2};
    UNROLLED for (size_t i = 0; i < WEIR_COUNT(terms); i++) series =
        fuse(series, r, splat(terms[i]));
    return fuse(series * r, r, r);
}

INLINE vfloat vexp(vfloat x)
{
    vfloat power;
    const vfloat rest = exp_parts(x, &power);
    return fuse(power, rest, power);
}

INLINE vfloat vsigmoid(vfloat x) { return 1 / (1 + vexp(-x)); }

INLINE vfloat vtanh(vfloat x)
{
    vfloat power;
    const vfloat rest = exp_parts(x + x, &power), exp_less_1 = fuse(power, rest, power - 1);
    return exp_less_1 / (exp_less_1 + 2);
}

/* max(x, 0) + ln(1 + e), with e = exp(-|x|) and ln(1 + e) = 2 atanh(e / (2 + e)). */
INLINE vfloat vsoftplus(vfloat x)
{
    const vfloat e = vexp(smaller(-x, x)), t = e / (2 + e);
    vfloat series = splat(1.0F / 15);
    UNROLLED for (int odd = 13; odd > 0; odd -= 2) series =
        fuse(series, t * t, splat(1 / (float)odd));
    return fuse(t + t, series, larger(splat(0), x));
}

INLINE vfloat bounded(vfloat x, float bound) { return bound ? bound * vtanh(x * (1 / bound)) : x; }

/* (1 + tanh(u)) / 2 is the sigmoid of 2u; the first constant is 2 sqrt(2 / pi). */
INLINE vfloat vgelu(vfloat x) { return x * vsigmoid(1.59576912F * (x + 0.044715F * x * x * x)); }

INLINE vfloat clamped_glu(vfloat gate, vfloat up, weir_activation a)
{
    gate = smaller(splat(a.limit), gate);
    up = larger(splat(-a.limit), smaller(splat(a.limit), up));
    return gate * vsigmoid(gate * (a.slope ? a.slope : 1)) * (up + a.up_offset);
}

#define X load_floats(x + i, m)
#define MAP(expression) EACH_VECTOR(n, store_floats(y + i, expression, m))

static void add_scaled(float *y, const float *x, float scale, size_t n)
{
    MAP(fuse(splat(scale), X, load_floats(y + i, m)));
}
static void scale_row(float *y, const float *x, float scale, size_t n) { MAP(X * scale); }
static void multiply(float *y, const float *x, const float *gain, float scale, size_t n)
{
    MAP(X * scale * load_floats(gain + i, m));
}
static void multiply_add(float *y, const float *x, const float *b, size_t n)
{
    MAP(fuse(X, load_floats(b + i, m), load_floats(y + i, m)));
}
static void rectified_sum(float *y, const float *x, const float *weights, size_t n_terms, size_t n)
{
    EACH_VECTOR(n, {
        vfloat sum = {0};
        for (size_t t = 0; t < n_terms; t++)
            sum = fuse(splat(weights[t]), larger(splat(0), load_floats(x + t * n + i, m)), sum);
        store_floats(y + i, sum, m);
    });
}
static void sigmoid(float *y, const float *x, size_t n) { MAP(vsigmoid(X)); }
static void softplus(float *y, const float *x, size_t n) { MAP(vsoftplus(X)); }
static void silu(float *y, const float *x, size_t n) { MAP(X * vsigmoid(X)); }
static void soft_cap(float *y, const float *x, float cap, size_t n) { MAP(bounded(X, cap)); }
static void activate(float *y, const float *x, const float *up, weir_activation a, size_t n)
{
    if (a.limit)
        MAP(clamped_glu(X, load_floats(up + i, m), a));
    else if (a.gelu)
        MAP(vgelu(X) * load_floats(up + i, m));
    else
        MAP(bounded(X, a.gate_bound) * vsigmoid(X) * bounded(load_floats(up + i, m), a.up_bound));
}

static float exp_row(float *y, const float *x, float shift, float scale, size_t n)
{
    vfloat sum = {0};
    EACH_VECTOR(n, {
        const vfloat e = vexp((X - shift) * scale);
        store_floats(y + i, e, m);
        sum += m == WIDTH ? e : choose(lane_numbers() < (int32_t)m, e, splat(0));
    });
    return sum_lanes(sum);
}

static float max_row(const float *x, size_t n)
{
    vfloat top = splat(-INFINITY);
    EACH_VECTOR(n, top = larger(m == WIDTH ? X : choose(lane_numbers() < (int32_t)m, X, top), top));
    return max_lanes(top);
}

static float dot(const float *x, const float *y, size_t n)
{
    vfloat sums[4] = {{0}};
    for (; n >= 4 * WIDTH; n -= 4 * WIDTH) {
        UNROLLED for (size_t v = 0; v < 4; v++, x += WIDTH, y += WIDTH) sums[v] =
            fuse(load_floats(x, WIDTH), load_floats(y, WIDTH), sums[v]);
    }
    EACH_VECTOR(n, sums[0] = fuse(X, load_floats(y + i, m), sums[0]));
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* Returns the sum of the levels. */
INLINE int32_t round_levels(const float *x, size_t n, float gain, int8_t *levels)
{
    vword sums = {0};
    for (size_t i = 0; i < n; i += WIDTH) {
        const vword whole = (vword)(load_floats(x + i, WIDTH) * gain + ROUND_TO_LOW_BITS);
        store_low_bytes((uint8_t *)levels + i, (vint)whole);
        sums += whole - weir_float_bits(ROUND_TO_LOW_BITS);
    }
    uint32_t sum = 0;
    UNROLLED for (size_t i = 0; i < WIDTH; i++) sum += sums[i];
    return (int32_t)sum;
}

static void round_input(const float *x, size_t n, bool for_levels, int8_t *rounded,
                        weir_input *input)
{
    /* As integers, magnitudes keep their order and a NaN wins. */
    uint32_t bits = for_levels ? weir_float_bits(weir_quad_top(x, n)) : 0;
    for (size_t i = 0; i < n; i++) bits = WEIR_MAX(bits, weir_float_bits(x[i]) & 0x7fffffff);
    const float top = weir_float_from_bits(bits);
    input->rounded = rounded;
    input->scale = top / 127;
    input->sum = round_levels(x, n, top > 1e-30F ? 127 / top : 0, rounded);
}

/* The butterflies whose two ends lie in one vector. Multiplying by +-1 is exact. */
INLINE vfloat butterflies_within(vfloat v)
{
    UNROLLED for (size_t span = 1; span < WIDTH; span *= 2) v = fuse(
        v, choose((lane_numbers() & (int32_t)span) == 0, splat(1), splat(-1)), swap_lanes(v, span));
    return v;
}

/* The butterflies among `count` vectors, `span` floats apart. */
INLINE void butterflies_across(float *x, size_t n, size_t span, const size_t count)
{
    for (size_t start = 0; start < n; start += count * span) {
        for (float *at = x + start; at < x + start + span; at += WIDTH) {
            vfloat v[8];
            UNROLLED for (size_t j = 0; j < count; j++) v[j] = load_floats(at + j * span, WIDTH);
            UNROLLED for (size_t gap = 1; gap < count; gap *= 2)
                UNROLLED for (size_t j = 0; j < count; j++)
            {
                if (j & gap) continue;
                const vfloat a = v[j], b = v[j + gap];
                v[j] = a + b;
                v[j + gap] = a - b;
            }
            UNROLLED for (size_t j = 0; j < count; j++) store_floats(at + j * span, v[j], WIDTH);
        }
    }
}

static void hadamard(float *x, const float *signs, float scale, size_t n)
{
    for (size_t i = 0; i < n; i += WIDTH) {
        const vfloat v = load_floats(x + i, WIDTH) * load_floats(signs + i, WIDTH) * scale;
        store_floats(x + i, butterflies_within(v), WIDTH);
    }
    size_t span = WIDTH;
    for (; 8 * span <= n; span *= 8) butterflies_across(x, n, span, 8);
    if (4 * span == n) butterflies_across(x, n, span, 4);
    if (2 * span == n) butterflies_across(x, n, span, 2);
}

#undef X
#undef MAP

/* A workgroup's row of activations, which it can normalise, rotate and round. The last two have the
 * CPU's bits; see quant/rotation.h and `round_input` in kernels/kernels.h.
 *
 * In decode one workgroup is all that runs, and each wait for memory shows. So the width is a
 * constant, and the row lies in registers: every loop over it unrolls, and its loads go out
 * together. A **quad** is four neighbouring values. Those past the width are zeros. */
#include "common.glsl"

layout(constant_id = 0) const uint THREADS = 64;
layout(constant_id = 1) const uint COLS = 32;
layout(constant_id = 2) const uint SPAN = 8; /* of the rotation, in quads */
layout(local_size_x_id = 0) in;

#include "group.glsl"

const uint PADDED = (COLS + 31) / 32 * 32, QUADS = PADDED / 4,
           TURNS = (QUADS + THREADS - 1) / THREADS;
const uint HELD = QUADS < 1024 ? QUADS : 1024, CHUNK = SPAN < 1024 ? SPAN : 1024;

shared vec4 held[HELD];
vec4 row[TURNS];
uint64_t vectors;

#define EACH(t) [[unroll]] for (uint t = 0; t < TURNS; t++)
#define QUAD(t) (THREAD + (t)*THREADS)

/* The thread's quad of turn `t`, among floats that lie `step` apart. */
vec4 load_apart(uint64_t address, uint t, uint step)
{
    vec4 quad;
    [[unroll]] for (uint c = 0; c < 4; c++) {
        const float x = Floats(address).at[min(4 * QUAD(t) + c, COLS - 1) * step];
        quad[c] = 4 * QUAD(t) + c < COLS ? x : 0;
    }
    return quad;
}

vec4 load(uint64_t address, uint t) { return load_apart(address, t, 1); }

void store(uint64_t address, uint t, vec4 quad)
{
    [[unroll]] for (uint c = 0; c < 4; c++)
        if (4 * QUAD(t) + c < COLS) Floats(address).at[4 * QUAD(t) + c] = quad[c];
}

uint64_t vector_at(uint vector) { return vectors + 4ul * vector; }
vec4 sigmoids(vec4 x) { return vec4(sigmoid(x.x), sigmoid(x.y), sigmoid(x.z), sigmoid(x.w)); }
float rms_scale(float squares, uint n, float epsilon) { return inversesqrt(squares / n + epsilon); }

/* Returns the sum of the squares that the row had. */
float normalise(weir_gpu_norm norm)
{
    vec4 gains[TURNS];
    EACH(t) gains[t] = vec4(1);
    if (norm.gains != 0)
        EACH(t) gains[t] = load(vector_at(norm.gains), t) + norm.offset;
    float squares = 0;
    EACH(t) squares += dot(row[t], row[t]);
    squares = group_sum(squares);
    EACH(t) row[t] *= rms_scale(squares, COLS, norm.epsilon) * gains[t];
    return squares;
}

/* Puts `n` of the row's quads, from `first` on, into shared memory. */
void hold(uint first, uint n)
{
    barrier();
    EACH(t)
        if (QUAD(t) - first < n) held[QUAD(t) - first] = row[t];
    barrier();
}

/* Those of weir_rotation_signs, which are SplitMix64's bits. */
vec4 signs_of(uint quad)
{
    uint64_t z = (quad / 16 + 1) * 0x9e3779b97f4a7c15ul;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ul;
    z = (z ^ z >> 27) * 0x94d049bb133111ebul;
    const uint bits = uint((z ^ z >> 31) >> quad % 16 * 4);
    return uintBitsToFloat(uvec4(bits) >> uvec4(0, 1, 2, 3) << 31 | 0x3f800000u);
}

vec4 add(vec4 x, vec4 y)
{
    precise const vec4 sum = x + y;
    return sum;
}

/* Of a chunk in shared memory, two stages at a time. */
void butterflies()
{
    uint span = 1;
    [[dont_unroll]] for (; 4 * span <= CHUNK; span *= 4) {
        for (uint j = THREAD; j < CHUNK / 4; j += THREADS) {
            const uint i = (j & span - 1) + 4 * (j & ~(span - 1));
            const vec4 w = held[i], x = held[i + span], y = held[i + 2 * span],
                       z = held[i + 3 * span];
            held[i] = add(add(w, x), add(y, z));
            held[i + span] = add(add(w, -x), add(y, -z));
            held[i + 2 * span] = add(add(w, x), -add(y, z));
            held[i + 3 * span] = add(add(w, -x), -add(y, -z));
        }
        barrier();
    }
    if ((CHUNK & 0x555) != 0) return;
    for (uint i = THREAD; i < span; i += THREADS) {
        const vec4 x = held[i], y = held[i + span];
        held[i] = add(x, y);
        held[i + span] = add(x, -y);
    }
    barrier();
}

/* The Walsh-Hadamard transform of SPAN quads from `first`: within quads, within chunks, and then
 * between them, where both quads of a pair are the same thread's. */
void hadamard(uint first, float scale)
{
    EACH(t) {
        precise const vec4 x = row[t] * scale;
        const vec4 pairs = add(x.xxzz, vec4(x.y, -x.y, x.w, -x.w));
        if (QUAD(t) - first < SPAN) row[t] = add(pairs.xyxy, vec4(pairs.zw, -pairs.zw));
    }
    [[dont_unroll]] for (uint start = first; start < first + SPAN; start += CHUNK) {
        hold(start, CHUNK);
        butterflies();
        EACH(t)
            if (QUAD(t) - start < CHUNK) row[t] = held[QUAD(t) - start];
    }
    [[unroll]] for (uint stage = 0; stage < 5; stage++) {
        const uint span = 1024 << stage, apart = span / THREADS;
        if (span >= SPAN) break;
        vec4 before[TURNS];
        EACH(t) before[t] = row[t];
        EACH(t) {
            const uint j = QUAD(t) - first;
            if (j < SPAN)
                row[t] = (j & span) != 0 ? add(before[t - min(t, apart)], -before[t])
                                         : add(before[t], before[min(t + apart, TURNS - 1)]);
        }
    }
}

void apply_signs(uint pass)
{
    const uint first = pass * (QUADS - SPAN);
    EACH(t)
        if (QUAD(t) - first < SPAN) row[t] *= signs_of(pass * SPAN + QUAD(t) - first);
}

const uint N_PASSES = SPAN < QUADS ? 2 : 1;

void rotate(float scale)
{
    [[dont_unroll]] for (uint pass = 0; pass < N_PASSES; pass++) {
        apply_signs(pass);
        hadamard(pass * (QUADS - SPAN), scale);
    }
}

void unrotate(float scale)
{
    [[dont_unroll]] for (uint pass = N_PASSES; pass-- > 0;) {
        hadamard(pass * (QUADS - SPAN), scale);
        apply_signs(pass);
    }
}

/* For positive normal numbers. Vulkan's own division may be off by two places. */
float rounded_quotient(float x, float y)
{
    const uvec2 bits = floatBitsToUint(vec2(x, y));
    uint rest = bits.x & 0x7fffffu | 0x800000u, divisor = bits.y & 0x7fffffu | 0x800000u;
    const uint is_smaller = uint(rest < divisor),
               exponent = (bits.x >> 23) - (bits.y >> 23) + 126 - is_smaller;
    rest <<= is_smaller;
    uint quotient = 0;
    [[unroll]] for (uint i = 0; i < 4; i++) { /* 25 bits, six at a time */
        rest <<= 6;
        quotient = (quotient << 6) + rest / divisor;
        rest %= divisor;
    }
    return uintBitsToFloat((exponent << 23) + (quotient + 1) / 2); /* a quotient is never a tie */
}

/* From the largest magnitude: what to multiply values by, and the levels' scale. */
vec2 gain_and_scale(uint top_bits)
{
    const float top = uintBitsToFloat(top_bits);
    if (!is_finite(top)) return vec2(0, NAN);
    return top > 1e-30 ? vec2(rounded_quotient(127, top), rounded_quotient(top, 127)) : vec2(0);
}

uint levels_of(vec4 quad, float gain)
{
    precise const vec4 scaled = quad * gain;
    return gain == 0 ? 0 : pack_bytes(scaled);
}

uint largest(vec4 x)
{
    return max(max(magnitude(x.x), magnitude(x.y)), max(magnitude(x.z), magnitude(x.w)));
}

/* See weir_quad_top for `for_levels`. */
vec2 choose_rounding(bool for_levels)
{
    uint top = 0;
    EACH(t) top = max(top, largest(row[t]));
    [[dont_unroll]] for (uint start = 0; for_levels && start < QUADS; start += HELD) {
        hold(start, HELD);
        for (uint i = 4 * THREAD; i < min(HELD, QUADS - start); i += 4 * THREADS) {
            const vec4 w = held[i], x = held[i + 1], y = held[i + 2], z = held[i + 3];
            const vec4 sizes = add(add(abs(w), abs(y)), add(abs(x), abs(z))),
                       sums = add(add(w, y), add(x, z));
            precise const vec2 halves = (sizes.xz + sizes.yw + abs(sums.xz + sums.yw)) * 0.25;
            top = max(top, largest(halves.xyxy));
        }
    }
    return gain_and_scale(group_max(top));
}

void round_blocks(Words to)
{
    [[dont_unroll]] for (uint start = 0; start < QUADS; start += HELD) {
        hold(start, HELD);
        for (uint i = 8 * THREAD; i < min(HELD, QUADS - start); i += 8 * THREADS) {
            uint top = 0;
            for (uint q = i; q < i + 8; q++) top = max(top, largest(held[q]));
            const vec2 rounding = gain_and_scale(top);
            for (uint q = i; q < i + 8; q += 2) { /* in weir_block_place's order */
                to.at[start + q] = levels_of(vec4(held[q].xz, held[q + 1].xz), rounding.x);
                to.at[start + q + 1] = levels_of(vec4(held[q].yw, held[q + 1].yw), rounding.x);
            }
            to.at[QUADS + (start + i) / 8] = floatBitsToUint(rounding.y);
        }
    }
}

/* As weir_inputs_set. */
void write_forms(weir_gpu_forms forms, uint nth)
{
    if (forms.blocks != 0)
        round_blocks(Words(advance(forms.blocks, nth, WEIR_BLOCKS_BYTES(PADDED))));
    rotate(forms.rotation_scale);
    if (forms.rotated != 0) {
        EACH(t)
            if (QUAD(t) < QUADS) Quads(float_row(forms.rotated, nth, PADDED)).at[QUAD(t)] = row[t];
        return;
    }
    const vec2 rounding = choose_rounding(true);
    Words to = Words(advance(forms.rounded, nth, WEIR_ROUNDED_BYTES(PADDED)));
    EACH(t)
        if (QUAD(t) < QUADS) to.at[QUAD(t)] = levels_of(row[t], rounding.x);
    if (THREAD == 0) to.at[QUADS] = floatBitsToUint(rounding.y);
}

/* Takes some queries through one share of a cache, a page at a time. As in ops/attention.h, shares
 * and pages lie at absolute positions, and a page that a query does not see leaves its sums exactly
 * as they were. So no result depends on the queries beside it.
 *
 * With an 8-bit cache both products are in integers: a page's weights are rounded to bytes. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(constant_id = 0) const uint BITS = 8;
layout(constant_id = 1) const uint KEY_WIDTH = 64;
layout(constant_id = 2) const uint MORE_WIDTH = 0;
layout(constant_id = 3) const uint VALUE_WIDTH = 64;
const uint THREADS = 256, QUERIES = WEIR_GPU_QUERIES;
layout(local_size_x = THREADS) in;

ARGUMENTS(weir_attend_args);

shared vec4 scores[QUERIES][16]; /* [query][position / 4]; with a float cache, then the weights */
shared uint weight_levels[QUERIES][16];
shared vec2 parts[QUERIES][16];    /* of four positions: their weights' sum, and the largest */
shared vec2 updates[QUERIES];      /* sum = sum * x + y * (weights . values) */
shared uint query_places[QUERIES]; /* row * n_heads + head */

uint n_queries;

uint row_bytes(uint width) { return BITS == 8 ? padded(width) : width * BITS / 8; }

float stored_float(uint64_t row, uint col)
{
    return BITS == 32 ? ReadFloats(row).at[col]
                      : unpackHalf2x16(ReadWords(row).at[col / 2])[col % 2];
}

/* One key's scores with queries `first` to `first + 3`. */
vec4 score(uint64_t strip, uint place, uint width, uint64_t queries, uint first)
{
    const uint bytes = row_bytes(width);
    const uint64_t key = strip + place * bytes;
    uint64_t own[4];
    [[unroll]] for (uint q = 0; q < 4; q++)
        own[q] = advance(queries, query_places[first + q],
                         BITS == 8 ? WEIR_ROUNDED_BYTES(bytes) : 4 * width);
    precise vec4 result = vec4(0);
    if (BITS != 8) {
        for (uint col = 0; col < width; col++) {
            const float x = stored_float(key, col);
            [[unroll]] for (uint q = 0; q < 4; q++)
                result[q] = fma(x, ReadFloats(own[q]).at[col], result[q]);
        }
        return result;
    }
    ivec4 sums = ivec4(0);
    const float key_scale = ReadFloats(strip + 64 * bytes).at[place];
    for (uint start = 0; start < bytes / 16; start += 8) {
        uvec4 x[8];
        [[unroll]] for (uint i = 0; i < 8; i++)
            if (i < bytes / 16) x[i] = ReadQuads(key).at[min(start + i, bytes / 16 - 1)];
        [[unroll]] for (uint i = 0; i < 8; i++)
            if (i < bytes / 16 && (bytes % 128 == 0 || start + i < bytes / 16))
                [[unroll]] for (uint q = 0; q < 4; q++)
                    sums[q] += dot16(x[i], ReadQuads(own[q]).at[start + i]);
    }
    [[unroll]] for (uint q = 0; q < 4; q++)
        result[q] = float(sums[q]) * key_scale * ReadFloats(own[q]).at[bytes / 4];
    return result;
}

uint end_seen_by(uint query) { return a.position + query_places[query] / a.n_heads + 1; }
uint first_seen(uint end) { return a.window != 0 && end > a.window ? end - a.window : 0; }

void score_page(uint64_t page, uint start, uint n_positions)
{
    const uint place = THREAD % 64, first = THREAD / 64 * 4;
    precise vec4 own = vec4(0);
    if (place < n_positions && first < n_queries) {
        own = score(page + a.keys_at, place, KEY_WIDTH, a.queries, first);
        if (MORE_WIDTH != 0)
            own += score(page + a.more_at, place, MORE_WIDTH, a.more_queries, first);
        own *= a.scale;
    }
    [[unroll]] for (uint q = 0; q < 4; q++) {
        const uint end = end_seen_by(first + q);
        const bool is_seen = start + place < end && start + place >= first_seen(end);
        scores[first + q][place / 4][place % 4] = is_seen ? own[q] : LOWEST;
    }
}

/* Sixteen threads take a query, and each keeps its softmax: the top score, and the sum. */
void weigh_page(uint64_t values, inout vec2 softmax)
{
    const uint query = THREAD / 16, part = THREAD % 16;
    vec4 tops = vec4(softmax.x);
    [[unroll]] for (uint i = 0; i < 16; i++) tops = max(tops, scores[query][i]);
    const float top = max(max(tops.x, tops.y), max(tops.z, tops.w));
    const vec4 own = scores[query][part];
    precise vec4 weights;
    precise float sum = 0;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        weights[i] = 0;
        if (floatBitsToUint(own[i]) == floatBitsToUint(LOWEST)) continue;
        weights[i] = exp(own[i] - top);
        sum += weights[i];
        if (BITS == 8)
            weights[i] *= ReadFloats(values + 64 * row_bytes(VALUE_WIDTH)).at[4 * part + i];
    }
    const uvec4 sizes = floatBitsToUint(abs(weights));
    parts[query][part] =
        vec2(sum, uintBitsToFloat(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w))));
    barrier();

    uint peak_bits = 0;
    sum = 0;
    [[unroll]] for (uint i = 0; i < 16; i++) {
        sum += parts[query][i].x;
        peak_bits = max(peak_bits, floatBitsToUint(parts[query][i].y));
    }
    const float peak = uintBitsToFloat(peak_bits),
                shrink = top == softmax.x ? 1 : exp(softmax.x - top);
    precise const float total = softmax.y * shrink + sum;
    softmax = vec2(top, total);
    if (BITS == 8)
        weight_levels[query][part] = peak > 1e-30 ? pack_bytes(weights * (255 / peak)) : 0;
    else
        scores[query][part] = weights;
    if (part == 0) updates[query] = vec2(shrink, BITS == 8 ? peak / 255 : 1);
}

/* A thread sums four columns for SUMMED queries. */
const uint SUMMED = VALUE_WIDTH <= 64    ? 1
                    : VALUE_WIDTH <= 128 ? 2
                    : VALUE_WIDTH <= 256 ? 4
                    : VALUE_WIDTH <= 512 ? 8
                                         : 16;
const uint WORDS = THREADS * SUMMED / QUERIES;
vec4 sums[SUMMED];

/* Word i of the result has byte i of each. */
uvec4 transpose_bytes(uvec4 w)
{
    const uvec4 pairs = uvec4(w.xz & 0x00ff00ffu | w.yw << 8 & 0xff00ff00u,
                              w.xz >> 8 & 0x00ff00ffu | w.yw & 0xff00ff00u);
    return uvec4(pairs.xz & 0xffffu | pairs.yw << 16, pairs.xz >> 16 | pairs.yw & 0xffff0000u);
}

void blend_page(uint64_t values, uint n_positions)
{
    const uint word = THREAD % WORDS, first = THREAD / WORDS * SUMMED,
               bytes = row_bytes(VALUE_WIDTH);
    if (4 * word >= padded(VALUE_WIDTH) || first >= n_queries) return;
    if (BITS != 8) {
        precise vec4 own[SUMMED];
        [[unroll]] for (uint q = 0; q < SUMMED; q++) own[q] = sums[q] * updates[first + q].x;
        for (uint t = 0; t < n_positions; t++) {
            vec4 x;
            [[unroll]] for (uint c = 0; c < 4; c++)
                x[c] = stored_float(values + t * bytes, min(4 * word + c, VALUE_WIDTH - 1));
            [[unroll]] for (uint q = 0; q < SUMMED; q++) {
                const float weight = scores[first + q][t / 4][t % 4];
                if (weight != 0) own[q] = fma(vec4(weight), x, own[q]);
            }
        }
        [[unroll]] for (uint q = 0; q < SUMMED; q++) sums[q] = own[q];
        return;
    }
    ivec4 totals[SUMMED];
    [[unroll]] for (uint q = 0; q < SUMMED; q++) totals[q] = ivec4(0);
    for (uint t = 0; t < n_positions; t += 16) {
        uvec4 rows[4];
        [[unroll]] for (uint i = 0; i < 16; i++)
            rows[i / 4][i % 4] = ReadWords(values).at[(t + i) * bytes / 4 + word];
        [[unroll]] for (uint h = 0; h < 4; h++) {
            const uvec4 columns = transpose_bytes(rows[h]);
            [[unroll]] for (uint q = 0; q < SUMMED; q++)
                [[unroll]] for (uint c = 0; c < 4; c++)
                    totals[q][c] += mixed_dot(columns[c], weight_levels[first + q][t / 4 + h], 0);
        }
    }
    [[unroll]] for (uint q = 0; q < SUMMED; q++) {
        precise const vec4 sum =
            sums[q] * updates[first + q].x + vec4(totals[q]) * updates[first + q].y;
        sums[q] = sum;
    }
}

Floats partial_of(uint query)
{
    return Floats(float_row(a.partials, query_places[query] * gl_NumWorkGroups.y + gl_WorkGroupID.y,
                            padded(VALUE_WIDTH) + 4));
}

void main()
{
    const uint first_query = gl_WorkGroupID.x * QUERIES, kv_head = gl_WorkGroupID.z;
    n_queries = min(QUERIES, a.n_rows * a.group_heads - first_query);
    if (THREAD < QUERIES) {
        const uint query = first_query + min(THREAD, n_queries - 1);
        query_places[THREAD] =
            query / a.group_heads * a.n_heads + kv_head * a.group_heads + query % a.group_heads;
    }
    barrier();
    const uint first = first_seen(end_seen_by(0)), end = end_seen_by(n_queries - 1),
               round = WEIR_GPU_SHARES * WEIR_GPU_SPAN;
    vec2 softmax = vec2(LOWEST, 0);
    [[unroll]] for (uint q = 0; q < SUMMED; q++) sums[q] = vec4(0);

    bool saw_any = false;
    for (uint start = first / round * round + gl_WorkGroupID.y * WEIR_GPU_SPAN; start < end;
         start += (start + 64) % WEIR_GPU_SPAN != 0 ? 64 : round - WEIR_GPU_SPAN + 64) {
        if (start + 64 <= first) continue;
        const uint64_t page =
            advance(a.pages.first, start / 64 % a.pages.n_pages, a.pages.page_bytes) +
            kv_head * a.strip_step;
        score_page(page, start, min(64, end - start));
        barrier();
        weigh_page(page + a.values_at, softmax);
        barrier();
        blend_page(page + a.values_at, min(64, end - start));
        barrier();
        saw_any = true;
    }

    const uint width = padded(VALUE_WIDTH), word = THREAD % WORDS;
    if (THREAD % 16 == 0 && THREAD / 16 < n_queries) {
        partial_of(THREAD / 16).at[width] = softmax.x;
        partial_of(THREAD / 16).at[width + 1] = softmax.y;
    }
    [[unroll]] for (uint q = 0; q < SUMMED; q++) {
        const uint query = THREAD / WORDS * SUMMED + q;
        if (saw_any && query < n_queries && 4 * word < width)
            Quads(partial_of(query)).at[word] = sums[q];
    }
}

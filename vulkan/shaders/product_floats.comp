/* Any weights times float32 inputs: routers, and everything in exact mode. Threads share out the
 * columns in fours, in the same way for any number of rows and inputs. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "product.glsl"

layout(constant_id = 0) const uint CODING = 0;
layout(constant_id = 1) const uint BITS = 32;
layout(constant_id = 2) const uint THREADS = 32;
layout(constant_id = 3) const uint N = 1; /* rows, and inputs */
layout(local_size_x_id = 2) in;

shared float partials[N * N][THREADS + 1];

uint byte_at(uint64_t at) { return ReadWords(at & ~3ul).at[0] >> uint(at) % 4 * 8; }

vec4 weights_at(uint row, uint col)
{
    if (CODING == WEIR_CODED_TILES) {
        ReadWords tile = ReadWords(tile_at(BITS, row / 16));
        const float scale = uintBitsToFloat(tile.at[row % 16]);
        if (BITS == 8) return signed_bytes(tile.at[16 + col * 4 + row % 16]) * scale;
        uint before;
        const uvec4 planes = load_planes(BITS, tile, col / 32, row % 16, before);
        return signed_bytes(trellis_step(BITS, planes, subsets_of(planes.x, before), col / 4 % 8)) *
               scale;
    }
    if (CODING == WEIR_CODED_MXFP4) {
        const uvec4 codes = (uvec4(byte_at(advance(weights, row, a.cols / 2) + col / 2)) &
                             uvec4(0xf, 0xf0, 0xf00, 0xf000))
                            << uvec4(0, 4, 8, 12);
        const uint exponent = byte_at(advance(scales, row, a.cols / 32) + col / 32) & 255;
        return signed_bytes(levels_of(codes.x | codes.y | codes.z | codes.w)) *
               (uintBitsToFloat(exponent << 23) * 0.5);
    }
    vec4 values;
    [[unroll]] for (uint c = 0; c < 4; c++) {
        const uint bits =
            byte_at(advance(weights, row, a.cols * BITS / 8) + min(col + c, a.cols - 1) * BITS / 8);
        values[c] = CODING == WEIR_CODED_BF16 ? uintBitsToFloat(bits << 16)
                    : BITS == 16              ? unpackHalf2x16(bits).x
                                              : uintBitsToFloat(bits);
    }
    return values;
}

void main()
{
    find_operands();
    /* The rows may be more than a dispatch has workgroups. */
    const uint first = gl_WorkGroupID.y * N,
               cols = CODING == WEIR_CODED_TILES ? padded(a.cols) : a.cols;
    if (first >= n_inputs) return;
    if (BITS < 8) load_levels();
    uint64_t values[N];
    [[unroll]] for (uint i = 0; i < N; i++) values[i] = input_at(first + i);

    for (uint row = gl_WorkGroupID.x * N; row < a.rows; row += gl_NumWorkGroups.x * N) {
        precise float sums[N * N];
        [[unroll]] for (uint i = 0; i < N * N; i++) sums[i] = 0;
        for (uint col = 4 * THREAD; col < cols; col += 4 * THREADS) {
            vec4 x[N];
            [[unroll]] for (uint i = 0; i < N; i++)
                [[unroll]] for (uint c = 0; c < 4; c++)
                    x[i][c] = col + c < cols ? ReadFloats(values[i]).at[col + c] : 0;
            [[unroll]] for (uint r = 0; r < N; r++) {
                precise const vec4 w = weights_at(min(row + r, a.rows - 1), col);
                [[unroll]] for (uint i = 0; i < N; i++)
                    [[unroll]] for (uint c = 0; c < 4; c++)
                        sums[i * N + r] = fma(w[c], x[i][c], sums[i * N + r]);
            }
        }
        barrier();
        [[unroll]] for (uint i = 0; i < N * N; i++) partials[i][THREAD] = sums[i];
        barrier();
        if (THREAD >= N * N) continue;
        precise vec4 total = vec4(0);
        for (uint t = 0; t < THREADS; t += 4)
            total += vec4(partials[THREAD][t], partials[THREAD][t + 1], partials[THREAD][t + 2],
                          partials[THREAD][t + 3]);
        precise const float sum = (total.x + total.y) + (total.z + total.w);
        store(first + THREAD / N, row + THREAD % N, infinity_as_nan(sum));
    }
}

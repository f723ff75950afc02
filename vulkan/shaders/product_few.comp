/* A tile times a few inputs, with the weights decoded in registers. A thread takes four rows of
 * every 32nd block. The sums are integers, so no split changes them. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "product.glsl"

layout(constant_id = 0) const uint BITS = 4;
layout(constant_id = 1) const uint INPUTS = 1;
const uint SLICES = 32;
layout(local_size_x = 4 * SLICES) in;

shared int partials[INPUTS][SLICES][17];

void main()
{
    find_operands();
    const uint first = gl_WorkGroupID.y * INPUTS, quad = THREAD % 4, slice = THREAD / 4;
    if (first >= n_inputs) return;
    if (BITS < 8) load_levels();
    const uint64_t start = tile_at(BITS, gl_WorkGroupID.x);
    ReadQuads tile = ReadQuads(start + 64);
    uint64_t rounded[INPUTS];
    ivec4 sums[INPUTS];
    [[unroll]] for (uint i = 0; i < INPUTS; i++) {
        rounded[i] = input_at(first + i);
        sums[i] = ivec4(0);
    }

    for (uint block = slice; block < padded(a.cols) / 32; block += SLICES) {
        const uint at = block * BITS * 4 + quad;
        uvec4 planes[8], x[INPUTS][2];
        [[unroll]] for (uint p = 0; p < 8; p++)
            planes[p] = p < BITS ? tile.at[at + 4 * p] : uvec4(0);
        const uvec4 before = BITS < 8 && block > 0 ? tile.at[at - 4 * BITS] : uvec4(0);
        [[unroll]] for (uint i = 0; i < INPUTS; i++) {
            x[i][0] = ReadQuads(rounded[i]).at[2 * block];
            x[i][1] = ReadQuads(rounded[i]).at[2 * block + 1];
        }
        [[unroll]] for (uint r = 0; r < 4; r++) {
            const uvec4 own = uvec4(planes[0][r], planes[1][r], planes[2][r], planes[3][r]);
            const uvec2 subsets = subsets_of(own.x, before[r]);
            [[unroll]] for (uint s = 0; s < 8; s++) {
                const uint levels = BITS == 8 ? planes[s][r] : trellis_step(BITS, own, subsets, s);
                [[unroll]] for (uint i = 0; i < INPUTS; i++)
                    sums[i][r] += dot4(levels, x[i][s / 4][s % 4]);
            }
        }
    }

    [[unroll]] for (uint i = 0; i < INPUTS; i++)
        [[unroll]] for (uint r = 0; r < 4; r++) partials[i][slice][4 * quad + r] = sums[i][r];
    barrier();
    const uint i = THREAD / 16, r = THREAD % 16;
    if (i >= INPUTS) return;
    int sum = 0;
    [[unroll]] for (uint each = 0; each < SLICES; each++) sum += partials[i][each][r];
    store_sum(first + i, gl_WorkGroupID.x * 16 + r, sum, ReadFloats(start).at[r],
              scale_of_input(first + i));
}

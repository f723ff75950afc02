/* MXFP4 times inputs that are rounded in blocks. The CPU adds the blocks' sums as floats, one after
 * another, so a thread takes a whole row. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "product.glsl"

layout(constant_id = 0) const uint INPUTS = 1;
layout(constant_id = 1) const uint IS_FUSED = 1;
layout(local_size_x = 64) in;

/* The rounded sum, and what the rounding lost. */
vec2 two_sum(float x, float y)
{
    precise const float sum = x + y, from_y = sum - x, lost = (x - (sum - from_y)) + (y - from_y);
    return vec2(sum, lost);
}

/* x * y + z with one rounding, for an integer x below 2^16. Vulkan's fma may round twice. */
float fused(int x, float y, float z)
{
    precise float result = fma(float(x), y, z);
    if (IS_FUSED != 0) return result;
    /* Dekker's exact product, and then Boldo and Melquiond's sum, whose small part rounds to odd.
     */
    const float x_low = float(sign(x) * (abs(x) & 255)), x_high = float(sign(x) * (abs(x) & ~255));
    precise const float spread = y * 4097, y_high = spread - (spread - y), y_low = y - y_high;
    precise const float product = float(x) * y;
    precise const float lost =
        ((x_high * y_high - product) + x_high * y_low + x_low * y_high) + x_low * y_low;
    const vec2 large = two_sum(z, product), small = two_sum(large.y, lost);
    uint odd = floatBitsToUint(small.x);
    if (small.y != 0 && odd % 2 == 0) odd += (small.y > 0) == (small.x > 0) ? 1 : -1;
    result = large.x + uintBitsToFloat(odd);
    return result;
}

void main()
{
    find_operands();
    const uint first = gl_WorkGroupID.y * INPUTS, n_blocks = a.cols / 32;
    if (first >= n_inputs) return;
    load_levels();
    const uint row = min(gl_GlobalInvocationID.x, a.rows - 1);
    ReadQuads codes = ReadQuads(advance(weights, row, a.cols / 2));
    const uint64_t exponents = advance(scales, row, n_blocks);
    uint64_t blocks[INPUTS];
    float sums[INPUTS];
    [[unroll]] for (uint i = 0; i < INPUTS; i++) {
        blocks[i] = input_at(first + i);
        sums[i] = 0;
    }

    for (uint block = 0; block < n_blocks; block++) {
        const uint64_t at = exponents + block;
        const uint exponent = ReadWords(at & ~3ul).at[0] >> uint(at) % 4 * 8 & 255;
        precise const float scale = uintBitsToFloat(exponent << 23) * 0.5;
        const uvec4 own = codes.at[block];
        uvec4 levels[2];
        [[unroll]] for (uint w = 0; w < 8; w++)
            levels[w / 4][w % 4] = levels_of(own[w / 2] >> w % 2 * 4 & 15 * ONES);
        [[unroll]] for (uint i = 0; i < INPUTS; i++) {
            ReadQuads x = ReadQuads(blocks[i]);
            precise const float both = scale * ReadFloats(blocks[i]).at[a.cols / 4 + block];
            sums[i] =
                fused(dot16(levels[0], x.at[2 * block]) + dot16(levels[1], x.at[2 * block + 1]),
                      both, sums[i]);
        }
    }
    [[unroll]] for (uint i = 0; i < INPUTS; i++)
        store(first + i, gl_GlobalInvocationID.x, infinity_as_nan(sums[i]));
}

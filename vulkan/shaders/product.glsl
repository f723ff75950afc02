/* What the products share: finding a workgroup's operands, and decoding weights into bytes. */
#include "common.glsl"

ARGUMENTS(weir_product_args);

uint64_t weights, scales, inputs, outs;
uint n_inputs, first_source;

void find_operands()
{
    const uint z = gl_WorkGroupID.z;
    if (a.jobs == 0) {
        weights = advance(a.weights, z, a.weight_step_bytes);
        scales = advance(a.scales, z, a.weight_step_bytes);
        inputs = advance(a.inputs, z, a.input_step_bytes);
        outs = float_row(a.outs, z, a.out_step);
        n_inputs = a.n_inputs;
        return;
    }
    const bool is_down = a.mode == WEIR_DOWNS;
    const uint job = is_down ? z : z / 2, matrix = is_down ? 2 : z % 2;
    Jobs jobs = Jobs(a.jobs);
    weights = jobs.at[job].weights[matrix];
    scales = jobs.at[job].scales[matrix];
    n_inputs = jobs.at[job].n_pairs;
    first_source = jobs.at[job].first_pair;
    const uint first_hidden = jobs.at[job].first_hidden;
    inputs = advance(a.inputs, is_down ? first_hidden : 0, a.input_bytes);
    outs = is_down ? float_row(a.outs, first_source, a.out_stride)
                   : float_row(a.outs, first_hidden, a.out_stride) + 4 * matrix * a.rows;
}

/* Past the last input, that one again. */
uint64_t input_at(uint nth)
{
    nth = min(nth, n_inputs - 1);
    if (a.mode == WEIR_GATES_AND_UPS) nth = ReadWords(a.sources).at[first_source + nth];
    return advance(inputs, nth, a.input_bytes);
}

void store(uint nth, uint row, float value)
{
    if (nth >= n_inputs || row >= a.rows) return;
    Floats to = Floats(float_row(outs, nth, a.out_stride));
    precise float result = value;
    if (a.bias != 0) result += ReadFloats(a.bias).at[row];
    if (a.mode == WEIR_ADDS) result += to.at[row];
    to.at[row] = result;
}

/* As ops/matmul.c does for others' formats, which can hold an infinity that a sigmoid would hide.
 */
float infinity_as_nan(float x) { return is_finite(x) ? x : NAN; }

shared uint8_t level_table[32];

/* Push constants may be indexed only by what all threads agree on. */
uint level_of(uint i)
{
    uint word = 0;
    [[unroll]] for (uint w = 0; w < 8; w++) word = i / 4 == w ? a.levels[w] : word;
    return word >> i % 4 * 8 & 255;
}

void load_levels()
{
    if (THREAD < 32) level_table[THREAD] = uint8_t(level_of(THREAD));
    barrier();
}

/* Of four indices, a byte each. */
uint levels_of(uint indices)
{
    const u8vec4 each = unpack8(indices);
    return pack32(u8vec4(level_table[uint(each.x)], level_table[uint(each.y)],
                         level_table[uint(each.z)], level_table[uint(each.w)]));
}

/* ---- Tiles; see quant/trellis.h. Word r of a plane holds the four lanes of row r ---- */

uint64_t tile_at(uint bits, uint tile)
{
    return advance(weights, tile, 64 + padded(a.cols) * 2 * bits);
}

/* In each byte, bit s becomes the path's bit at step s - back. */
uint path_bits(uint path, uint before, uint back)
{
    const uint own = (0xffu << back & 0xffu) * ONES;
    return path << back & own | before >> 8 - back & ~own;
}

/* Two bits for each step: the even steps' in x, and the odd ones' in y. */
uvec2 subsets_of(uint path, uint before)
{
    const uint high = path ^ path_bits(path, before, 1) ^ path_bits(path, before, 3),
               low = path_bits(path, before, 2);
    return uvec2(high << 1 & 0xaaaaaaaau | low & 0x55555555u,
                 high & 0xaaaaaaaau | low >> 1 & 0x55555555u);
}

/* Moves the bits at `from` in each byte to `to`. */
uint move_bits(uint word, uint from, uint to, uint mask)
{
    return (from > to ? word >> from - to : word << to - from) & (mask << to) * ONES;
}

uint trellis_step(uint bits, uvec4 planes, uvec2 subsets, uint s)
{
    const uint field = 2 * (s % 4 ^ 1);
    uint indices = move_bits(s % 2 == 0 ? subsets.x : subsets.y, s & 6, 0, 3);
    if (bits == 2) return levels_of(indices | move_bits(planes.y, field + s / 4, 2, 1));
    indices |= move_bits(s < 4 ? planes.y : planes.z, field, 2, 3);
    return levels_of(bits == 4 ? indices | move_bits(planes.w, s, 4, 1) : indices);
}

/* One row's planes of a block, and its path in the block before. */
uvec4 load_planes(uint bits, ReadWords tile, uint block, uint r, out uint before)
{
    const uint first = 16 + block * bits * 16 + r;
    before = block > 0 ? tile.at[first - bits * 16] : 0;
    return uvec4(tile.at[first], tile.at[first + 16], bits > 2 ? tile.at[first + 32] : 0,
                 bits > 3 ? tile.at[first + 48] : 0);
}

/* With the CPU's bits. */
void store_sum(uint nth, uint row, int sum, float row_scale, float input_scale)
{
    precise const float result = float(sum) * row_scale * input_scale;
    store(nth, row, result);
}

float scale_of_input(uint nth) { return ReadFloats(input_at(nth)).at[padded(a.cols) / 4]; }

/* Encodes a tile. Each lane's sums are its own and nothing is fused, so every vector width gives
 * the same bytes.
 *
 * The including file defines smaller(), and:
 *   choose_less(), add_if_less()   in the lanes where a < b, take `then`; add `amount`
 *   look_up_float()                in a table of 16
 *   store_low_bytes()              the low byte of each lane */
#include <math.h>

#include "quant/trellis.h"

/* Lays rows out as steps of 64 lanes, and gives each row's largest magnitude and sum of squares. */
static void gather_steps(const float *rows, size_t n_steps, float *steps, float *peak,
                         float *energy)
{
    enum { LINE_ROWS = 4, N_VECTORS = WEIR_LANES / WIDTH };
    for (size_t first = 0; first < WEIR_TILE_ROWS; first += LINE_ROWS) /* a cache line at a time */
        for (size_t t = 0; t < n_steps; t++)
            UNROLLED for (size_t r = 0; r < LINE_ROWS; r++)
                memcpy(steps + t * WEIR_LANES + (first + r) * WEIR_STEP_COLS,
                       rows + ((first + r) * n_steps + t) * WEIR_STEP_COLS,
                       WEIR_STEP_COLS * sizeof(float));
    vfloat tops[N_VECTORS] = {{0}}, sums[N_VECTORS] = {{0}};
    for (size_t t = 0; t < n_steps; t++) {
        UNROLLED for (size_t v = 0; v < N_VECTORS; v++)
        {
            const vfloat x = load_floats(steps + t * WEIR_LANES + v * WIDTH, WIDTH);
            const vfloat size = (vfloat)((vword)x & 0x7fffffff);
            tops[v] = choose_less(tops[v], size, size, tops[v]);
            sums[v] += x * x;
        }
    }
    memcpy(peak, tops, sizeof tops);
    memcpy(energy, sums, sizeof sums);
}

static float row_sum(const float *lanes, size_t row)
{
    const float *four = lanes + row * WEIR_STEP_COLS;
    return (four[0] + four[1]) + (four[2] + four[3]);
}

static void encode_int8(const float *steps, size_t n_steps, const float *peak, uint8_t *tile)
{
    float scales[WEIR_TILE_ROWS], gains[WEIR_LANES];
    for (size_t r = 0; r < WEIR_TILE_ROWS; r++) {
        const float *four = peak + r * WEIR_STEP_COLS;
        const float top = fmaxf(fmaxf(four[0], four[1]), fmaxf(four[2], four[3]));
        scales[r] = top / 127;
        for (size_t c = 0; c < WEIR_STEP_COLS; c++)
            gains[r * WEIR_STEP_COLS + c] = top > 1e-30F ? 127 / top : 0;
    }
    memcpy(tile, scales, sizeof scales);
    for (size_t i = 0; i < n_steps * WEIR_LANES; i += WIDTH) {
        const vfloat x = load_floats(steps + i, WIDTH) * load_floats(gains + i % WEIR_LANES, WIDTH);
        store_low_bytes(tile + WEIR_TILE_HEADER_BYTES + i, (vint)(x + ROUND_TO_LOW_BITS));
    }
}

/* A step's choices, one word for each lane: bit s is which predecessor state s keeps, and the four
 * bits from 8 + 4z are h for subset z. A state is the last three path bits, the newest on top. */
enum { CHOICE_H_SHIFT = 8, CHOICE_H_BITS = 4 };

/* The Viterbi search's forward pass for one vector of lanes, whose steps are `stride` floats apart.
 * Returns each lane's best last state. */
INLINE vint search(const uint32_t bits, const float *steps, size_t stride, size_t n_steps,
                   vfloat gain, vint first_state, vint *choices)
{
    const int8_t *levels = weir_trellis(bits)->levels;
    const int n_levels = 2 << bits;
    float level[32], border[32]; /* border[i] lies between levels i - 4 and i */
    for (int i = 0; i < n_levels; i++) {
        level[i] = levels[i];
        border[i] = i < 4 ? 0 : (level[i - 4] + level[i]) / 2;
    }
    vfloat cost[WEIR_TRELLIS_STATES];
    UNROLLED for (int s = 0; s < WEIR_TRELLIS_STATES; s++) cost[s] =
        choose(first_state == s, splat(0), splat(1e30F));

    for (size_t t = 0; t < n_steps; t++) {
        const vfloat x = load_floats(steps + t * stride, WIDTH) * gain;
        vfloat miss[WEIR_TRELLIS_SUBSETS], next[WEIR_TRELLIS_STATES];
        vint choice = {0};
        UNROLLED for (int z = 0; z < WEIR_TRELLIS_SUBSETS; z++)
        {
            vfloat nearest = splat(level[z]);
            UNROLLED for (int i = z + 4; i < n_levels; i += 4)
            {
                nearest = choose_less(splat(border[i]), x, splat(level[i]), nearest);
                choice = add_if_less(choice, splat(border[i]), x,
                                     1 << (CHOICE_H_SHIFT + CHOICE_H_BITS * z));
            }
            miss[z] = (x - nearest) * (x - nearest);
        }
        UNROLLED for (unsigned s = 0; s < WEIR_TRELLIS_STATES; s++)
        {
            const unsigned window = s << 1; /* its low three bits are the state before */
            const vfloat a = cost[window & 7] + miss[weir_trellis_subset(window)];
            const vfloat b = cost[(window | 1) & 7] + miss[weir_trellis_subset(window | 1)];
            next[s] = smaller(b, a);
            choice = add_if_less(choice, b, a, 1 << s);
        }
        UNROLLED for (int s = 0; s < WEIR_TRELLIS_STATES; s++) cost[s] = next[s];
        choices[t] = choice;
    }
    vint best = {0};
    UNROLLED for (int s = 1; s < WEIR_TRELLIS_STATES; s++)
    {
        const vint better = cost[s] < cost[0];
        best = (better & s) | (~better & best);
        cost[0] = choose(better, cost[s], cost[0]);
    }
    return best;
}

/* The level index at a step that ends in `state`, which becomes the state before it. */
INLINE vint step_back(vint choice, vint *state)
{
    const vint window = *state << 1 | (choice >> *state & 1);
    const vint z = ((window >> 3 ^ window >> 2 ^ window) & 1) << 1 | (window >> 1 & 1);
    *state = window & 7;
    return 4 * (choice >> (CHOICE_H_SHIFT + CHOICE_H_BITS * z) & 7) + z;
}

/* Adds step `s` of a block to its planes. */
INLINE void pack_step(const uint32_t bits, int s, vint path_bit, vint index, vint planes[4])
{
    const vint h = index >> 2;
    const int field = 2 * (s % 4 ^ 1);
    planes[0] |= path_bit << s;
    if (bits == 2) planes[1] |= h << (field + s / 4);
    if (bits >= 3) planes[1 + s / 4] |= (h & 3) << field;
    if (bits == 4) planes[3] |= h >> 2 << s;
}

/* Follows the choices back from `state` and writes the planes. Leaves level indices in `choices`.
 */
INLINE void trace_back(const uint32_t bits, vint state, size_t n_steps, vint *choices,
                       uint8_t *blocks)
{
    for (size_t b = n_steps / WEIR_BLOCK_STEPS; b-- > 0;) {
        vint planes[4] = {{0}};
        UNROLLED for (int s = WEIR_BLOCK_STEPS - 1; s >= 0; s--)
        {
            vint *choice = &choices[b * WEIR_BLOCK_STEPS + (size_t)s];
            const vint path_bit = state >> 2;
            *choice = step_back(*choice, &state);
            pack_step(bits, s, path_bit, *choice, planes);
        }
        UNROLLED for (size_t p = 0; p < bits; p++)
            store_low_bytes(blocks + (b * bits + p) * WEIR_LANES, planes[p]);
    }
}

INLINE void encode_trellis(const uint32_t bits, const float *steps, size_t n_steps,
                           const float *energy, vint *choices, uint8_t *tile)
{
    const weir_trellis_code *code = weir_trellis(bits);
    float gains[WEIR_LANES], level_energy[WEIR_LANES], scales[WEIR_TILE_ROWS], squares[16];
    for (size_t i = 0; i < WEIR_COUNT(squares); i++)
        squares[i] = (float)(code->levels[i] * code->levels[i]);
    for (size_t lane = 0; lane < WEIR_LANES; lane++) {
        const float mean =
            row_sum(energy, lane / WEIR_STEP_COLS) / (float)(n_steps * WEIR_STEP_COLS);
        gains[lane] = mean > 0 ? code->rms / sqrtf(mean) : 0;
    }
    for (size_t lane = 0; lane < WEIR_LANES; lane += WIDTH) {
        const vint last = search(bits, steps + lane, WEIR_LANES, n_steps,
                                 load_floats(gains + lane, WIDTH), (vint){0}, choices);
        trace_back(bits, last, n_steps, choices, tile + WEIR_TILE_HEADER_BYTES + lane);
        vfloat sum = {0};
        for (size_t t = 0; t < n_steps; t++) {
            /* The levels are symmetric, so the upper 16 of 32 mirror the lower. */
            const vint index = bits == 4 ? (choices[t] ^ -(choices[t] >> 4)) & 15 : choices[t];
            sum += look_up_float(squares, index);
        }
        store_floats(level_energy + lane, sum, WIDTH);
    }
    /* The scale keeps the row's norm. The least-squares one would shrink every row, and a bias adds
     * up over layers where noise does not. */
    for (size_t r = 0; r < WEIR_TILE_ROWS; r++)
        scales[r] = sqrtf(row_sum(energy, r) / row_sum(level_energy, r));
    memcpy(tile, scales, sizeof scales);
}

static bool encode_tile(weir_format format, const float *rows, uint32_t cols, uint8_t *tile,
                        void *scratch)
{
    const size_t n_steps = weir_padded_cols(cols) / WEIR_STEP_COLS;
    float *steps = scratch, peak[WEIR_LANES], energy[WEIR_LANES];
    vint *choices = (vint *)(steps + n_steps * WEIR_LANES);
    gather_steps(rows, n_steps, steps, peak, energy);
    for (size_t r = 0; r < WEIR_TILE_ROWS; r++)
        if (!isfinite(row_sum(energy, r))) return false;
    switch (format) {
    case WEIR_TRELLIS2: encode_trellis(2, steps, n_steps, energy, choices, tile); break;
    case WEIR_TRELLIS3: encode_trellis(3, steps, n_steps, energy, choices, tile); break;
    case WEIR_TRELLIS4: encode_trellis(4, steps, n_steps, energy, choices, tile); break;
    default: encode_int8(steps, n_steps, peak, tile);
    }
    return true;
}

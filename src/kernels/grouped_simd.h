/* Products of the grouped formats. A block of staged weights stays in registers while the inputs
 * pass by, and each row sums in its own lane, in memory. So one input and hundreds take the same
 * path, and a weight is unpacked once for all of them.
 *
 * The including file defines, beside what kernels/stage_simd.h needs:
 *   HELD_VECTORS   vectors of rows whose eight steps fit the registers
 *   dot_small()    optional (HAS_DOT_SMALL): four steps of small levels at once. Without it,
 *                  SMALL_OFFSET must equal INT8_OFFSET. */
#include "kernels/stage_simd.h"

enum {
    PASS_INPUTS = 48, /* whose blocks stay in the second-level cache from one panel to the next */
    VQ_PASS_INPUTS = 256, /* here unpacking costs more than fetching them again */
};

typedef vfloat panel_sums[STAGE_VECTORS];

static void round_blocks(const float *x, size_t n, weir_input_block *blocks)
{
    for (size_t first = 0; first < n; first += WEIR_BLOCK_COLS, blocks++) {
        float values[WEIR_BLOCK_COLS] = {0};
        if (n - first >= WEIR_BLOCK_COLS)
            memcpy(values, x + first, sizeof values);
        else
            memcpy(values, x + first, (n - first) * sizeof *values);
        uint32_t top_bits = 0,
                 sum = 0; /* as integers, magnitudes keep their order and a NaN wins */
        ROLLED for (size_t i = 0; i < WEIR_BLOCK_COLS; i++) top_bits =
            WEIR_MAX(top_bits, weir_float_bits(values[i]) & 0x7fffffff);
        const float top = weir_float_from_bits(top_bits), gain = top > 1e-30F ? 127 / top : 0;
        uint8_t levels[WEIR_MAX(WEIR_BLOCK_COLS, VECTOR_BYTES)] = {0};
        ROLLED for (size_t i = 0; i < WEIR_BLOCK_COLS; i++)
        {
            const uint32_t whole = weir_float_bits(values[i] * gain + ROUND_TO_LOW_BITS);
            levels[i] = (uint8_t)whole;
            sum += whole - weir_float_bits(ROUND_TO_LOW_BITS);
        }
        UNROLLED for (size_t i = 0; i < WEIR_BLOCK_COLS; i += VECTOR_BYTES)
        {
            const vbyte placed = evens_first(load_bytes(levels + i));
            memcpy(blocks->levels + i, &placed, WEIR_MIN(WEIR_BLOCK_COLS, VECTOR_BYTES));
        }
        blocks->scale = top / 127;
        blocks->bias = (int32_t)(-sum * SMALL_OFFSET);
    }
}

INLINE vint dot_quad(const bool small, vint sums, const vbyte steps[4], vquad quad)
{
#ifdef HAS_DOT_SMALL
    if (small) return dot_small(sums, steps, quad);
#endif
    (void)small;
    /* dot_int8() takes stored bytes, and the compiler cancels the two offsets. */
    UNROLLED for (int i = 0; i < 4; i++) sums = dot_int8(sums, steps[i] ^ INT8_OFFSET, quad, i);
    return sums;
}

/* Adds the staged group, whose first block is `first`, to the sums of n inputs. */
INLINE void add_group(const bool small, const stage *s, size_t first, size_t n_blocks,
                      const weir_input *inputs, size_t n, panel_sums *restrict sums)
{
    for (size_t b = 0; b < n_blocks; b++) {
        for (size_t held = 0; held < STAGE_VECTORS; held += HELD_VECTORS) {
            vbyte steps[HELD_VECTORS][WEIR_BLOCK_STEPS];
            UNROLLED for (size_t k = 0; k < (size_t)HELD_VECTORS * WEIR_BLOCK_STEPS; k++)
                steps[k / WEIR_BLOCK_STEPS][k % WEIR_BLOCK_STEPS] =
                    s->steps[b][held + k / WEIR_BLOCK_STEPS][k % WEIR_BLOCK_STEPS];
            for (size_t i = 0; i < n; i++) {
                const weir_input_block *x = inputs[i].blocks + first + b;
                const vint bias = (vint){0} + (small || INT8_OFFSET != 0 ? x->bias : 0);
                UNROLLED for (size_t v = 0; v < HELD_VECTORS; v++)
                {
                    vint dot = dot_quad(small, bias, steps[v], load_quad(x->levels));
                    dot = dot_quad(small, dot, steps[v] + 4, load_quad(x->levels + 16));
                    sums[i][held + v] = fuse(__builtin_convertvector(dot, vfloat),
                                             s->scales[b][held + v] * x->scale, sums[i][held + v]);
                }
            }
        }
    }
}

/* The same for float32 inputs, eight columns at a time. `n_cols` of the group exist. */
static void add_group_floats(const stage *s, int offset, size_t first_col, size_t n_cols,
                             const weir_input *inputs, size_t n, panel_sums *restrict sums)
{
    for (size_t col = 0; col < n_cols; col += 8) {
        const size_t b = col / WEIR_BLOCK_COLS, step = col % WEIR_BLOCK_COLS / WEIR_STEP_COLS;
        for (size_t held = 0; held < STAGE_VECTORS; held += HELD_VECTORS) {
            vfloat w[HELD_VECTORS][8];
            UNROLLED for (size_t k = 0; k < (size_t)HELD_VECTORS * 8; k++)
            {
                const size_t v = held + k / 8, j = k % 8;
                const vword four = (vword)(s->steps[b][v][step + j % 2] - (uint8_t)offset);
                const vint levels = (vint)(four << (24 - j / 2 * 8)) >> 24;
                w[k / 8][j] = __builtin_convertvector(levels, vfloat) * s->scales[b][v];
            }
            for (size_t i = 0; i < n; i++) {
                const float *x = inputs[i].values + first_col + col;
                float last[8];
                if (__builtin_expect(col + 8 > n_cols, 0)) {
                    UNROLLED for (size_t j = 0; j < 8; j++) last[j] = col + j < n_cols ? x[j] : 0;
                    x = last;
                }
                UNROLLED for (size_t v = 0; v < HELD_VECTORS; v++)
                {
                    vfloat dot = w[v][0] * x[0];
                    UNROLLED for (size_t j = 1; j < 8; j++) dot = fuse(w[v][j], splat(x[j]), dot);
                    sums[i][held + v] += dot;
                }
            }
        }
    }
}

/* The 32 rows from `row` on, times n inputs. */
static void sum_panel(const stager *from, stage *s, size_t row, bool floats,
                      const weir_input *inputs, size_t n, panel_sums *sums)
{
    const size_t cols = from->matrix->cols;
    const bool small = has_small_levels(from->matrix->format);
    memset(sums, 0, n * sizeof *sums);
    for (size_t col = 0; col < cols; col += STAGE_COLS) {
        const size_t n_cols = WEIR_MIN(STAGE_COLS, cols - col), first = col / WEIR_BLOCK_COLS;
        const size_t n_blocks = weir_ceil_div(n_cols, WEIR_BLOCK_COLS);
        stage_group(s, from, row, col / STAGE_COLS);
        if (floats)
            add_group_floats(s, small ? SMALL_OFFSET : INT8_OFFSET, col, n_cols, inputs, n, sums);
        else if (small && (int)SMALL_OFFSET != INT8_OFFSET)
            add_group(true, s, first, n_blocks, inputs, n, sums);
        else
            add_group(false, s, first, n_blocks, inputs, n, sums);
    }
}

static void multiply_grouped(const weir_matmul *p, bool floats)
{
    const weir_matrix *m = &p->matrix;
    const stager from = make_stager(m);
    stage s = {0};
    panel_sums sums[VQ_PASS_INPUTS];
    size_t n_passes =
        weir_ceil_div(p->n_inputs, weir_format_is_vq(m->format) ? VQ_PASS_INPUTS : PASS_INPUTS);
    for (size_t first = 0, n; n_passes; first += n, n_passes--) {
        n = weir_ceil_div(p->n_inputs - first, n_passes);
        for (size_t row = 0; row < m->rows; row += STAGE_ROWS) {
            sum_panel(&from, &s, row, floats, p->inputs + first, n, sums);
            for (size_t i = 0; i < n; i++)
                memcpy(p->out + (first + i) * p->out_stride + row, sums[i],
                       WEIR_MIN(STAGE_ROWS, m->rows - row) * sizeof(float));
        }
    }
}

static void product_grouped(const weir_matmul *p) { multiply_grouped(p, false); }
static void product_grouped_floats(const weir_matmul *p) { multiply_grouped(p, true); }

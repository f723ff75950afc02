/* Products of the grouped formats. An unpacker for each format fills a slab, and a few ways of
 * summing serve them all. Each row sums in its own lane, block by block, so one input and hundreds
 * get the same bits, and a weight is unpacked once for many inputs.
 *
 * The including file defines, beside what kernels/slab_simd.h needs:
 *   TILE_SLABS, TILE_INPUTS   whose sums fit the registers
 *   HELD_VECTORS               vectors of rows whose eight columns of floats do */
#include "quant/codebooks.h"
#include "quant/ggml.h"

#include "kernels/slab_simd.h"
#include "kernels/summing_simd.h"

#include "kernels/codes_simd.h"
#include "kernels/grids_simd.h"
#include "kernels/planar_simd.h"

#include "kernels/ggml_simd.h"

enum {
    MAX_PACE = 128,
    PASS_INPUTS = 96,     /* whose blocks stay in the second-level cache from panel to panel */
    VQ_PASS_INPUTS = 256, /* here unpacking costs more than fetching them again */
};

static void round_blocks(const float *x, size_t n, weir_input_block *blocks)
{
    for (size_t first = 0; first < n; first += WEIR_BLOCK_COLS, blocks++) {
        float values[WEIR_BLOCK_COLS] = {0};
        if (n - first >= WEIR_BLOCK_COLS)
            memcpy(values, x + first, sizeof values);
        else
            memcpy(values, x + first, (n - first) * sizeof *values);
        uint32_t top_bits = 0; /* as integers, magnitudes keep their order and a NaN wins */
        ROLLED for (size_t i = 0; i < WEIR_BLOCK_COLS; i++) top_bits =
            WEIR_MAX(top_bits, weir_float_bits(values[i]) & 0x7fffffff);
        const float top = weir_float_from_bits(top_bits), gain = top > 1e-30F ? 127 / top : 0;
        int8_t levels[WEIR_MAX(WEIR_BLOCK_COLS, VECTOR_BYTES)] = {0};
        UNROLLED for (size_t half = 0; half < 2; half++) blocks->half_sums[half] =
            (float)round_levels(values + 16 * half, 16, gain, levels + 16 * half);
        UNROLLED for (size_t i = 0; i < WEIR_BLOCK_COLS; i += VECTOR_BYTES)
        {
            const vbyte placed = evens_first(load_bytes(levels + i));
            memcpy(blocks->levels + i, &placed, WEIR_MIN(WEIR_BLOCK_COLS, VECTOR_BYTES));
        }
        blocks->scale = top / 127;
        blocks->sum = blocks->half_sums[0] + blocks->half_sums[1];
    }
}

typedef vfloat panel_sums[PANEL_SLABS];

/* Slabs of the same columns, and the inputs to multiply them by. */
typedef struct {
    const slab *slabs;
    size_t n_slabs, first_col, n_cols;
    summing how;
    const weir_input *inputs;
    size_t n_inputs;
    panel_sums *sums;     /* [input] */
    const uint8_t *ahead; /* weights to prefetch: `pace` bytes with each block of each whole tile */
    size_t pace;
} slab_product;

typedef vint tile_dots[TILE_INPUTS][TILE_SLABS];

/* The dot products of a part of block b, for n_slabs slabs and n_inputs inputs. */
INLINE void dot_part(const summing how, const size_t n_slabs, const size_t n_inputs, const slab *s,
                     size_t b, const weir_input_block *const *x, const size_t part, tile_dots dots)
{
    const size_t n_steps = WEIR_BLOCK_STEPS / how.n_parts;
    vword pairs[TILE_INPUTS][TILE_SLABS] = {{{0}}};
    UNROLLED for (size_t k = 0; k < n_slabs * n_inputs; k++) dots[k % n_inputs][k / n_inputs] =
        (vint){0};
    UNROLLED for (size_t step = 0; step < n_steps; step++)
    {
        UNROLLED for (size_t v = 0; v < n_slabs; v++)
        {
            vbyte w = s[v].steps[b][4 * part + step];
            __asm__ volatile(
                ""
                : VECTOR_REGISTER(w)); /* or the compiler loads it again for each input */
            UNROLLED for (size_t i = 0; i < n_inputs; i++)
                dot_step(how, &dots[i][v], &pairs[i][v], w, x[i]->levels + 16 * part, step);
        }
    }
}

/* n_slabs slabs from `first_slab` on, times n_inputs inputs from `first_input` on. */
INLINE void add_tile(const summing how, const size_t n_slabs, const size_t n_inputs,
                     slab_product *p, size_t first_slab, size_t first_input)
{
    const slab *s = p->slabs + first_slab;
    const size_t first = p->first_col / WEIR_BLOCK_COLS;
    const weir_input_block *x[TILE_INPUTS], *next_x[TILE_INPUTS];
    vfloat sums[TILE_INPUTS][TILE_SLABS];
    UNROLLED for (size_t i = 0; i < n_inputs; i++)
    {
        x[i] = p->inputs[first_input + i].blocks + first;
        next_x[i] = p->inputs[WEIR_MIN(first_input + n_inputs + i, p->n_inputs - 1)].blocks + first;
        UNROLLED for (size_t v = 0; v < n_slabs; v++) sums[i][v] =
            p->sums[first_input + i][first_slab + v];
    }
    ROLLED for (size_t b = 0; b * WEIR_BLOCK_COLS < p->n_cols; b++)
    {
        if (n_inputs > 1) {
            UNROLLED for (size_t i = 0; i < MAX_PACE; i += 64) prefetch_from_ram(p->ahead + i);
            UNROLLED for (size_t i = 0; i < n_inputs; i++) __builtin_prefetch(next_x[i] + b);
            p->ahead += p->pace;
        }
        UNROLLED for (size_t part = 0; part < how.n_parts; part++)
        {
            tile_dots dots;
            dot_part(how, n_slabs, n_inputs, s, b, x, part, dots);
            UNROLLED for (size_t k = 0; k < n_slabs * n_inputs; k++)
            {
                const size_t v = k % n_slabs, i = k / n_slabs;
                sums[i][v] = add_part(how, sums[i][v], dots[i][v], s + v, b, x[i], part);
            }
        }
        UNROLLED for (size_t i = 0; i < n_inputs; i++) x[i]++;
    }
    UNROLLED for (size_t k = 0; k < n_slabs * n_inputs; k++)
        p->sums[first_input + k / n_slabs][first_slab + k % n_slabs] =
        sums[k / n_slabs][k % n_slabs];
}

INLINE void add_slabs(const summing how, const slab_product *product)
{
    slab_product p = *product;
    if (p.n_slabs == 1) {
        add_tile(how, 1, 1, &p, 0, 0);
        return;
    }
    ROLLED for (size_t v = 0; v < PANEL_SLABS; v += TILE_SLABS)
    {
        size_t i = 0;
        for (; i + TILE_INPUTS <= p.n_inputs; i += TILE_INPUTS)
            add_tile(how, TILE_SLABS, TILE_INPUTS, &p, v, i);
        ROLLED for (; i < p.n_inputs; i++) add_tile(how, TILE_SLABS, 1, &p, v, i);
    }
}

/* Formats with few bits can use the sums of those with more. */
static void add_slabs_rounded(const slab_product *p)
{
    const summing how = p->how;
#define TRY(most_bits, parts, based)                                                               \
    if (how.bits <= (most_bits) && how.n_parts == (parts) && how.has_bases == (based)) {           \
        add_slabs((summing){most_bits, parts, based, how.offset}, p);                              \
        return;                                                                                    \
    }
#ifdef HAS_DOT_PAIRS
    TRY(4, 1, true)
    TRY(5, 2, false)
#endif
    TRY(5, 1, true)
    TRY(5, 2, true)
    TRY(5, 1, false)
    TRY(6, 2, false)
    TRY(8, 1, false)
    TRY(8, 2, false)
#undef TRY
}

/* The same for float32 inputs, eight columns at a time. */
static void add_slabs_floats(const slab_product *p)
{
    for (size_t col = 0; col < p->n_cols; col += 8) {
        const size_t b = col / WEIR_BLOCK_COLS, step = col % WEIR_BLOCK_COLS / WEIR_STEP_COLS,
                     part = p->how.n_parts == 2 ? step / 4 : 0;
        for (size_t held = 0; held < p->n_slabs; held += HELD_VECTORS) {
            vfloat w[HELD_VECTORS][8];
            UNROLLED for (size_t k = 0; k < (size_t)HELD_VECTORS * 8; k++)
            {
                const slab *s = p->slabs + held + k / 8;
                const size_t j = k % 8;
                const vword four = (vword)(s->steps[b][step + j % 2] - (uint8_t)p->how.offset);
                const vword levels = (vword)((vint)(four << (24 - j / 2 * 8)) >> 24);
                w[k / 8][j] = to_floats(levels) * s->scales[b][part] +
                              (p->how.has_bases ? s->bases[b][part] : (vfloat){0});
            }
            for (size_t i = 0; i < p->n_inputs; i++) {
                const float *x = p->inputs[i].values + p->first_col + col;
                float last[8];
                if (__builtin_expect(col + 8 > p->n_cols, 0)) {
                    UNROLLED for (size_t j = 0; j < 8; j++) last[j] =
                        col + j < p->n_cols ? x[j] : 0;
                    x = last;
                }
                UNROLLED for (size_t v = 0; v < HELD_VECTORS; v++)
                {
                    vfloat dot = w[v][0] * x[0];
                    UNROLLED for (size_t j = 1; j < 8; j++) dot = fuse(w[v][j], splat(x[j]), dot);
                    p->sums[i][held + v] += dot;
                }
            }
        }
    }
}

#define BOTH(name)                                                                                 \
    {                                                                                              \
        unpack_##name, sum_##name                                                                  \
    }
static const struct {
    void (*unpack)(slab *restrict s, const packed_slab *p); /* VQ takes a panel at a time */
    vfloat (*sum)(const packed_slab *p, const weir_input_block *x, vfloat sums); /* optional */
} unpackers[WEIR_N_FORMATS] = {
    [WEIR_MXFP4] = BOTH(mxfp4),
    [WEIR_INT4] = BOTH(int4),
    [WEIR_Q8G] = BOTH(q8g),
    [WEIR_Q4G] = BOTH(q4g),
    [WEIR_Q8_0] = BOTH(q8_0),
    [WEIR_Q4_0] = BOTH(q4_0),
    [WEIR_Q4_1] = BOTH(q4_1),
    [WEIR_Q5_0] = BOTH(q5_0),
    [WEIR_Q5_1] = BOTH(q5_1),
    [WEIR_Q2_K] = BOTH(q2_k),
    [WEIR_Q3_K] = BOTH(q3_k),
    [WEIR_Q4_K] = BOTH(q4_k),
    [WEIR_Q5_K] = BOTH(q5_k),
    [WEIR_Q6_K] = BOTH(q6_k),
    [WEIR_IQ4_NL] = BOTH(iq4_nl),
    [WEIR_IQ4_XS] = BOTH(iq4_xs),
    [WEIR_MXFP4_GGML] = BOTH(mxfp4_ggml),
    [WEIR_Q3G] = {unpack_q3g, NULL},
    [WEIR_IQ1_S] = {unpack_grid, NULL},
    [WEIR_IQ1_M] = {unpack_grid, NULL},
    [WEIR_IQ2_XXS] = {unpack_grid, NULL},
    [WEIR_IQ2_XS] = {unpack_grid, NULL},
    [WEIR_IQ2_S] = {unpack_grid, NULL},
    [WEIR_IQ3_XXS] = {unpack_grid, NULL},
    [WEIR_IQ3_S] = {unpack_grid, NULL},
};
#undef BOTH

/* A matrix, and room for the slabs at its edges. */
typedef struct {
    const weir_matrix *matrix;
    packed_slab first;
    uint8_t values[WIDTH * (SLAB_COLS + 16)], scales[WIDTH * 16];
} slab_finder;

/* Copies `bytes` of the first n_rows into rows of `room` bytes, and zeroes the rest. */
APART stored_rows pad_rows(uint8_t *into, size_t room, stored_rows rows, size_t n_rows,
                           size_t bytes)
{
    memset(into, 0, WIDTH * room);
    for (size_t r = 0; r < n_rows; r++)
        memcpy(into + r * room, rows.first + r * rows.stride, bytes);
    return (stored_rows){into, room};
}

/* The nth slab of the rows from `row` on, where the matrix may end. It is to prefetch the share of
 * the rows from `next` on that follows `n_done` other slabs'. */
INLINE void find_slab(slab_finder *f, size_t row, size_t nth, size_t next, size_t n_done,
                      packed_slab *p)
{
    const weir_matrix *m = f->matrix;
    *p = f->first;
    const size_t n_rows = WEIR_MIN(WIDTH, m->rows - row);
    const size_t at = nth * p->bytes, scales_at = nth * p->scale_bytes;
    p->n_blocks = WEIR_MIN(SLAB_BLOCKS, p->n_blocks - nth * SLAB_BLOCKS);
    p->values.first += row * p->values.stride + at;
    p->scales.first += row * p->scales.stride + scales_at;
    p->ahead += next * p->values.stride + n_done * WIDTH * p->bytes;
    p->scales_ahead += next * p->scales.stride + n_done * WIDTH * p->scale_bytes;
    if (n_rows < WIDTH)
        p->values = pad_rows(f->values, p->bytes, p->values, n_rows,
                             WEIR_MIN(p->bytes, p->values.stride - at));
    /* A short slab's scales run on into later rows', if there are enough. */
    const bool overruns = p->n_blocks < SLAB_BLOCKS && row + WIDTH + SLAB_BLOCKS > m->rows;
    if (p->scale_bytes && (n_rows < WIDTH || overruns))
        p->scales = pad_rows(f->scales, p->scale_bytes, p->scales, n_rows,
                             WEIR_MIN(p->scale_bytes, p->scales.stride - scales_at));
}

/* The `n_slabs` vectors of rows from `row` on, times the inputs. */
static void sum_panel(slab_finder *f, slab *slabs, size_t row, bool floats, slab_product *p)
{
    const weir_matrix *m = f->matrix;
    const size_t n_rows = p->n_slabs * WIDTH, end = row + n_rows, next = end < m->rows ? end : row;
    packed_slab packed;
    if (p->n_slabs == 1 && unpackers[m->format].sum) {
        for (size_t b = 0; b < f->first.n_blocks; b += packed.n_blocks) {
            find_slab(f, row, b / SLAB_BLOCKS, next, b / SLAB_BLOCKS, &packed);
            if (end <= m->rows && packed.n_blocks == SLAB_BLOCKS) /* all the whole ones at once */
                packed.n_blocks = f->first.n_blocks / SLAB_BLOCKS * SLAB_BLOCKS;
            **p->sums = unpackers[m->format].sum(&packed, p->inputs->blocks + b, **p->sums);
        }
        return;
    }
    /* With many inputs, unpacking is too short a part of the work for RAM to keep up with. */
    const size_t share = n_rows * f->first.bytes,
                 n_turns = p->n_inputs / TILE_INPUTS * (PANEL_SLABS / TILE_SLABS) * SLAB_BLOCKS;
    const bool tiles_prefetch =
        !floats && !weir_format_is_vq(m->format) && share <= n_turns * MAX_PACE;
    p->pace = tiles_prefetch ? weir_ceil_div(share, n_turns) : 0;
    for (size_t nth = 0; nth * SLAB_COLS < m->cols; nth++) {
        p->ahead = m->data + (tiles_prefetch ? next * f->first.values.stride + nth * share : 0);
        p->first_col = nth * SLAB_COLS;
        p->n_cols = WEIR_MIN(SLAB_COLS, m->cols - p->first_col);
        if (weir_format_is_vq(m->format)) {
            unpack_codes(slabs, m, row, p->first_col, p->n_cols);
        } else {
            for (size_t v = 0; v < p->n_slabs && row + v * WIDTH < m->rows; v++) {
                find_slab(f, row + v * WIDTH, nth, next, nth * p->n_slabs + v, &packed);
                if (tiles_prefetch) packed.ahead = m->data;
                unpackers[m->format].unpack(slabs + v, &packed);
            }
        }
        (floats ? add_slabs_floats : add_slabs_rounded)(p);
    }
}

INLINE void store_sums(float *out, const vfloat *sums, size_t n_rows)
{
    EACH_VECTOR(n_rows, store_floats(out + i, sums[i / WIDTH], m));
}

static void multiply_grouped(const weir_matmul *product, bool floats)
{
    const weir_matrix *m = &product->matrix;
    const bool vq = weir_format_is_vq(m->format);
    slab_finder finder;
    finder.matrix = m;
    finder.first = (packed_slab){m->format,
                                 weir_ceil_div(m->cols, WEIR_BLOCK_COLS),
                                 {m->data, weir_value_bytes(m->format, 1, m->cols)},
                                 {m->scales, weir_scale_bytes(m->format, 1, m->cols)},
                                 weir_value_bytes(m->format, 1, 2 * SLAB_COLS) -
                                     weir_value_bytes(m->format, 1, SLAB_COLS),
                                 weir_scale_bytes(m->format, 1, SLAB_COLS),
                                 m->data,
                                 m->scales};
    slab slabs[PANEL_SLABS];
    panel_sums sums[VQ_PASS_INPUTS];
    slab_product p = {slabs, PANEL_SLABS, .how = summing_of(m->format), .sums = sums};
    if (product->n_inputs == 1 && !vq && !floats)
        p.n_slabs = 1; /* RAM is then read nearly in order */
    const size_t panel_rows = p.n_slabs * WIDTH;
    /* What lies past the matrix's edges is multiplied too, and then ignored. */
    if (vq || m->rows < panel_rows) memset(slabs, 0, sizeof slabs);
    size_t n_passes = weir_ceil_div(product->n_inputs, vq ? VQ_PASS_INPUTS : PASS_INPUTS);
    for (size_t first = 0; n_passes; first += p.n_inputs, n_passes--) {
        p.inputs = product->inputs + first;
        p.n_inputs = weir_ceil_div(product->n_inputs - first, n_passes);
        for (size_t row = 0; row < m->rows; row += panel_rows) {
            float *out = product->out + first * product->out_stride + row;
            for (size_t i = 0; i < p.n_inputs; i++) {
                UNROLLED for (size_t v = 0; v < PANEL_SLABS; v++) sums[i][v] = (vfloat){0};
                /* The results go to scattered lines, which no hardware prefetcher foresees. */
                UNROLLED for (size_t r = 0; r < WEIR_PANEL_ROWS; r += 16)
                    __builtin_prefetch(out + i * product->out_stride + r, 1);
            }
            sum_panel(&finder, slabs, row, floats, &p);
            const size_t n_rows = WEIR_MIN(panel_rows, m->rows - row);
            for (size_t n = 0; n < p.n_inputs; n++, out += product->out_stride)
                store_sums(out, sums[n], n_rows);
        }
    }
}

static void product_grouped(const weir_matmul *p) { multiply_grouped(p, false); }
static void product_grouped_floats(const weir_matmul *p) { multiply_grouped(p, true); }

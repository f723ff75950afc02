/* The arithmetic, as one table for each instruction set. A kernel computes what it is given on the
 * calling thread; it does not allocate, lock or fail.
 *
 * Within one table, a result depends only on its own operands: never on how many rows or inputs
 * share the call. Integer products, rotations and encode_tile's bytes are also identical across
 * tables.
 */
#ifndef WEIR_KERNELS_KERNELS_H
#define WEIR_KERNELS_KERNELS_H

#include "base/status.h"
#include "kernels/attention.h"
#include "quant/format.h"

/* 32 activations, unrotated. Outliers are common there, so each block has its own scale. */
typedef struct {
    int8_t levels[WEIR_BLOCK_COLS]; /* in weir_block_place's order */
    float scale;
    float sum, half_sums[2]; /* of the levels; they meet the weights' offsets and minimums */
} weir_input_block;

/* One row of activations, in the forms that the weight formats need. */
typedef struct {
    const float *values; /* [cols] */
    union {              /* [padded cols], rotated */
        const int8_t *rounded;
        const float *rotated; /* in exact mode */
    };
    float scale;                    /* of `rounded` */
    int32_t sum;                    /* of `rounded` */
    const weir_input_block *blocks; /* [padded cols / 32], or NULL */
} weir_input;

/* AVX2 sums products of bytes in 16 bits, and widening those sums costs as much as the products. So
 * an input is rounded such that eight products with trellis levels, offset to 1..127, always fit:
 * of every 16 values, those at 0 and 1 modulo 4 are a group, and so are the others. This gives half
 * the largest sum of a group's positive values or of its negative ones, which is to become at most
 * 127. Every table keeps to it, and so all have the same precision. A NaN wins. */
static inline float weir_quad_top(const float *x, size_t n)
{
    uint32_t bits = 0; /* as integers, magnitudes keep their order */
    for (const float *q = x; q < x + n; q += 16) {
        float sizes[4], sums[4];
        for (size_t i = 0; i < 4; i++) {
            sizes[i] = (fabsf(q[i]) + fabsf(q[i + 8])) + (fabsf(q[i + 4]) + fabsf(q[i + 12]));
            sums[i] = (q[i] + q[i + 8]) + (q[i + 4] + q[i + 12]);
        }
        for (size_t i = 0; i < 4; i += 2) {
            const float twice = sizes[i] + sizes[i + 1] + fabsf(sums[i] + sums[i + 1]);
            bits = WEIR_MAX(bits, weir_float_bits(twice) & 0x7fffffff);
        }
    }
    return weir_float_from_bits(bits) / 4;
}

/* out[i][r] = row r of the matrix . input i */
typedef struct {
    weir_matrix matrix;
    const weir_input *inputs;
    uint32_t n_inputs;
    float *out;
    size_t out_stride; /* floats */
} weir_matmul;

/* The same, for weights that are all in their rows, which may lie apart. */
typedef struct {
    const uint8_t *weights;
    size_t stride; /* bytes from one weight row to the next; in a tiled format, one tile */
    uint32_t rows, cols;
    const weir_input *inputs;
    uint32_t n_inputs;
    float *out;
    size_t out_stride; /* floats */
    void *scratch;     /* tiles and fp8: weir_product_scratch_bytes, on a cache line */
} weir_product;

/* Splitting a product's rows at multiples of this keeps every kernel at full speed. */
enum { WEIR_PANEL_ROWS = 2 * WEIR_TILE_ROWS };

/* Floats are summed in chunks of columns. For fp8, a chunk of some rows is widened to float16 in
 * the scratch, beside that of a few inputs. */
enum {
    WEIR_FLOAT_CHUNK = 1024,
    WEIR_FP8_PANEL_ROWS = 64,
    WEIR_FP8_SCRATCH_BYTES =
        WEIR_FP8_PANEL_ROWS * (2 * WEIR_FLOAT_CHUNK + 64) + 16 * WEIR_FLOAT_CHUNK,
};

static inline size_t weir_product_scratch_bytes(uint32_t cols)
{
    const size_t panel = WEIR_PANEL_ROWS / WEIR_TILE_ROWS * weir_tile_bytes(WEIR_INT8, cols);
    return panel > WEIR_FP8_SCRATCH_BYTES ? panel : WEIR_FP8_SCRATCH_BYTES;
}

/* out[i] += sum over t of weights[i][t] * row t, in order of t */
typedef struct {
    const uint8_t *rows;
    size_t stride; /* bytes */
    uint32_t n_rows, cols;
    const float *weights;
    size_t weight_stride; /* floats */
    float *out;           /* [n_outs][cols] */
    uint32_t n_outs;
    size_t out_stride; /* floats */
} weir_blend;

/* act(g, p) = b1 tanh(g / b1) sig(g) * b2 tanh(p / b2). A bound of 0 is none: both give SwiGLU. */
typedef struct {
    float gate_bound; /* b1 */
    float up_bound;   /* b2 */
    bool gelu;        /* instead, act(g, p) = GELU(g) * p, with tanh's approximation */
    /* With a limit, instead: g is at most that, p is within it either way, and act(g, p) =
     * g sig(slope g) * (p + up_offset), where a slope of 0 stands for 1. */
    float limit, slope, up_offset;
} weir_activation;

/* One position of the gated delta rule for one head. `from` may equal `to`. */
typedef struct {
    const float *from; /* [n_keys][n_values] */
    float *to;
    const float *query, *key, *decay; /* [n_keys] */
    const float *value;               /* [n_values] */
    float beta;
    uint32_t n_keys, n_values;
    float *out; /* [n_values] */
} weir_delta_step;

static inline size_t weir_encode_scratch_bytes(uint32_t cols)
{
    return (size_t)weir_padded_cols(cols) * WEIR_TILE_ROWS * (sizeof(float) + sizeof(uint32_t));
}

/* Calibration's matrices are cut into squares, each of which is row-major and on a cache line. */
enum { WEIR_SIDE = 64, WEIR_SQUARE = WEIR_SIDE * WEIR_SIDE };

/* The next columns of up to WEIR_SIDE rows, on their way into trellis tiles. Values lie as
 * [column][WEIR_SIDE], in units of their rows' scales. The lanes are encoded one after another, and
 * `lane_factors` numbers the columns in that order: entry [j][k] is what column k's miss of its
 * target adds to the target of column j, in a later lane. Entry [j][j] is what a squared error in
 * column j costs. */
typedef struct {
    weir_format format;
    uint32_t n_cols, n_ahead;  /* whole blocks, up to WEIR_SIDE each */
    const float *targets;      /* what the levels should be */
    const float *ahead;        /* a guess at the next targets, so that the paths end well */
    float gain;                /* of both */
    const float *lane_factors; /* [WEIR_SIDE][WEIR_SIDE] */
    int32_t *states;           /* [WEIR_STEP_COLS][WEIR_SIDE]: each lane's; 0 at a row's start */
    float *errors;             /* the levels are subtracted from these */
    float *costs;              /* [WEIR_SIDE]: each row's is added to */
    uint8_t *blocks;           /* where the columns go in the first tile */
    size_t tile_bytes;
    uint32_t n_tiles;
} weir_square_coding;

typedef struct {
    const char *name;

    /* Tiled formats multiply `rounded`, and f32, bf16 and f16 `values`. NULL for the rest. */
    void (*product[WEIR_N_FORMATS])(const weir_product *product);
    /* For rows that share one row of scales, each for `side` columns. The two codes for NaN count
     * as 480 and -480. */
    void (*product_fp8)(const weir_product *product, const uint8_t *scales, size_t side);
    /* Grouped formats, whose `scales` must be set: times `blocks`, and (but for VQ) `values`. */
    void (*product_grouped)(const weir_matmul *product);
    void (*product_grouped_floats)(const weir_matmul *product);
    void (*blend_f32)(const weir_blend *blend);
    void (*blend_f16)(const weir_blend *blend);

    /* Attention over the 8-bit cache. n is a multiple of 32. */
    void (*round_query)(const float *x, size_t n, int8_t *levels, weir_int8_query *query);
    void (*score_int8)(const weir_scoring *scoring);
    void (*weigh_int8)(const weir_weighing *weighing);
    void (*blend_int8)(const weir_int8_blend *blend);

    /* x = Walsh-Hadamard(x * signs * scale), for n a power of two from 32 up. */
    void (*hadamard)(float *x, const float *signs, float scale, size_t n);
    /* Sets a row's `rounded`, `scale` and `sum`. n is a multiple of 32. An input of a product must
     * be `for_levels`; see weir_quad_top. */
    void (*round_input)(const float *x, size_t n, bool for_levels, int8_t *rounded,
                        weir_input *input);
    /* Fills the blocks of n values; the last is padded with zeros. */
    void (*round_blocks)(const float *x, size_t n, weir_input_block *blocks);
    /* Encodes rotated rows, [16][padded cols]. False if a weight is not finite. */
    bool (*encode_tile)(weir_format format, const float *rows, uint32_t cols, uint8_t *tile,
                        void *scratch);
    void (*encode_square)(const weir_square_coding *coding);
    /* Rounds 16 rows of a square, times `gain`, into the steps of an int8 tile. It saturates. */
    void (*round_steps)(const float *square, float gain, uint8_t *steps);
    /* For squares: sum[i][j] += a[k][i] * b[k][j], for k from 0 to n - 1 in turn. */
    void (*add_products)(float *sum, const float *a, const float *b, size_t n);

    /* In these, an output may be one of the inputs. */
    float (*dot)(const float *a, const float *b, size_t n);
    float (*max)(const float *x, size_t n);
    void (*add_scaled)(float *y, const float *x, float scale, size_t n); /* y += scale * x */
    void (*scale)(float *y, const float *x, float scale, size_t n);      /* y = scale * x */
    void (*multiply)(float *y, const float *x, const float *gain, float scale, size_t n);
    void (*multiply_add)(float *y, const float *a, const float *b, size_t n); /* y += a * b */
    /* y = exp((x - shift) * scale), exactly 0 far below zero. Returns the sum. */
    float (*exp)(float *y, const float *x, float shift, float scale, size_t n);
    void (*sigmoid)(float *y, const float *x, size_t n);
    void (*softplus)(float *y, const float *x, size_t n);
    void (*silu)(float *y, const float *x, size_t n);
    void (*soft_cap)(float *y, const float *x, float cap, size_t n); /* y = cap tanh(x / cap) */
    void (*activate)(float *y, const float *gate, const float *up, weir_activation activation,
                     size_t n);
    /* The same with kernels/portable_activation.h, and so identical across tables. */
    void (*activate_portably)(float *y, const float *gate, const float *up,
                              weir_activation activation, size_t n);
    /* y[i] = sum over t of weights[t] * max(0, x[t][i]), in order of t. y is not x. */
    void (*rectified_sum)(float *y, const float *x, const float *weights, size_t n_terms, size_t n);
    void (*delta_step)(const weir_delta_step *step);

    /* For measuring the machine: reads memory; does and counts multiply-adds in registers. */
    uint32_t (*read_memory)(const uint8_t *memory, size_t bytes);
    uint64_t (*multiply_in_registers)(uint32_t n_rounds); /* int8 */
    uint64_t (*fuse_in_registers)(uint32_t n_rounds);     /* float32 */
} weir_kernels;

extern const weir_kernels weir_kernels_scalar; /* defines the right answer */
extern const weir_kernels weir_kernels_avx2, weir_kernels_avxvnni, weir_kernels_avx512;
extern const weir_kernels weir_kernels_neon, weir_kernels_i8mm;

/* The tables that this CPU can run, best first; NULL past the last, which is the scalar one. */
const weir_kernels *weir_kernels_at(size_t rank);

/* The table of that name, or the best if `name` is NULL. */
weir_status weir_kernels_find(const char *name, const weir_kernels **kernels, weir_error *err);

/* The rotation of quant/rotation.h and its inverse, in place on a padded row. */
void weir_rotate(const weir_kernels *kernels, const float *signs, float *row, uint32_t padded_cols);
void weir_unrotate(const weir_kernels *kernels, const float *signs, float *row,
                   uint32_t padded_cols);

/* One row of a matrix, as it was before any rotation. `scratch` holds a padded row. */
void weir_plain_row(const weir_kernels *kernels, const float *signs, const weir_matrix *matrix,
                    uint32_t row, float *scratch, float *values);

#endif

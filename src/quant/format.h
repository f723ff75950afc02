/* The formats in which a matrix is stored; docs/container.md specifies them.
 *
 * Ours are tiled: rows are rotated (quant/rotation.h) and stored 16 at a time, as 16 float32 scales
 * followed by blocks of 32 columns. The others are read as their makers wrote them: unrotated, at
 * any address, and, but for GGUF's, with any scales apart from the values. */
#ifndef WEIR_QUANT_FORMAT_H
#define WEIR_QUANT_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A model's identity covers these numbers, so they never change. Their order means nothing. */
typedef enum {
    WEIR_F32 = 0,
    WEIR_BF16 = 1,
    WEIR_F16 = 2,
    WEIR_MXFP4 = 3,
    WEIR_FP8 = 4,
    WEIR_Q8G = 5,
    WEIR_Q4G = 6,
    WEIR_Q3G = 7,
    WEIR_VQ2 = 8, /* the digit is the number of stages */
    WEIR_VQ3 = 9,
    WEIR_VQ4 = 10,
    WEIR_VQ6 = 11,
    WEIR_VQ4P = 12, /* indices of 6 bits */
    WEIR_TRELLIS2 = 13,
    WEIR_TRELLIS3 = 14,
    WEIR_TRELLIS4 = 15,
    WEIR_INT8 = 16,
    WEIR_Q8_0 = 17,
    WEIR_Q4_0 = 18,
    WEIR_Q4_1 = 19,
    WEIR_Q5_0 = 20,
    WEIR_Q5_1 = 21,
    WEIR_Q2_K = 22,
    WEIR_Q3_K = 23,
    WEIR_Q4_K = 24,
    WEIR_Q5_K = 25,
    WEIR_Q6_K = 26,
    WEIR_IQ4_NL = 27,
    WEIR_IQ4_XS = 28,
    WEIR_MXFP4_GGML = 29, /* WEIR_MXFP4's numbers, with each exponent beside its values */
    WEIR_IQ1_S = 30,
    WEIR_IQ1_M = 31,
    WEIR_IQ2_XXS = 32,
    WEIR_IQ2_XS = 33,
    WEIR_IQ2_S = 34,
    WEIR_IQ3_XXS = 35,
    WEIR_IQ3_S = 36,
    WEIR_INT4 = 37, /* compressed-tensors' pack-quantized */
    WEIR_FP8_32 = 38,
    WEIR_N_FORMATS,
} weir_format;

typedef enum {
    WEIR_FLOATS,
    WEIR_MX,   /* an exponent byte for every 32 columns; the width is a multiple of 32 */
    WEIR_E4M3, /* e4m3, and a float32 scale for every square block: see weir_fp8_side */
    WEIR_QG,   /* WASTE's trunk: integers, and a float16 scale for every 128 padded columns */
    WEIR_VQ,   /* WASTE's experts (quant/codebooks.h), and a float16 scale for every row */
    WEIR_TILES,
    WEIR_GGML, /* GGUF's types (quant/ggml.h): a row is blocks that hold their own scales */
    WEIR_Q32,  /* integers, and a bfloat16 scale for every 32 columns, which divide the width */
} weir_coding;

/* In the header, so that a kernel compiled for one format sees constants. */
static const struct {
    char name[12]; /* as containers spell it */
    weir_coding coding;
    uint32_t bits; /* a weight, without scales; a tiled block is this many planes of 64 bytes */
    uint32_t block_cols, block_bytes; /* of WEIR_GGML */
} weir_formats[WEIR_N_FORMATS] = {
    [WEIR_F32] = {"f32", WEIR_FLOATS, 32, 0, 0},
    [WEIR_BF16] = {"bf16", WEIR_FLOATS, 16, 0, 0},
    [WEIR_F16] = {"f16", WEIR_FLOATS, 16, 0, 0},
    [WEIR_MXFP4] = {"mxfp4", WEIR_MX, 4, 0, 0},
    [WEIR_FP8] = {"fp8", WEIR_E4M3, 8, 0, 0},
    [WEIR_FP8_32] = {"fp8_32", WEIR_E4M3, 8, 0, 0},
    [WEIR_Q8G] = {"q8g", WEIR_QG, 8, 0, 0},
    [WEIR_Q4G] = {"q4g", WEIR_QG, 4, 0, 0},
    [WEIR_Q3G] = {"q3g", WEIR_QG, 3, 0, 0},
    [WEIR_VQ2] = {"vq2", WEIR_VQ, 2, 0, 0},
    [WEIR_VQ3] = {"vq3", WEIR_VQ, 3, 0, 0},
    [WEIR_VQ4] = {"vq4", WEIR_VQ, 4, 0, 0},
    [WEIR_VQ6] = {"vq6", WEIR_VQ, 6, 0, 0},
    [WEIR_VQ4P] = {"vq4p", WEIR_VQ, 3, 0, 0},
    [WEIR_TRELLIS2] = {"trellis2", WEIR_TILES, 2, 0, 0},
    [WEIR_TRELLIS3] = {"trellis3", WEIR_TILES, 3, 0, 0},
    [WEIR_TRELLIS4] = {"trellis4", WEIR_TILES, 4, 0, 0},
    [WEIR_INT8] = {"int8", WEIR_TILES, 8, 0, 0},
    [WEIR_Q8_0] = {"q8_0", WEIR_GGML, 8, 32, 34},
    [WEIR_Q4_0] = {"q4_0", WEIR_GGML, 4, 32, 18},
    [WEIR_Q4_1] = {"q4_1", WEIR_GGML, 4, 32, 20},
    [WEIR_Q5_0] = {"q5_0", WEIR_GGML, 5, 32, 22},
    [WEIR_Q5_1] = {"q5_1", WEIR_GGML, 5, 32, 24},
    [WEIR_Q2_K] = {"q2_k", WEIR_GGML, 2, 256, 84},
    [WEIR_Q3_K] = {"q3_k", WEIR_GGML, 3, 256, 110},
    [WEIR_Q4_K] = {"q4_k", WEIR_GGML, 4, 256, 144},
    [WEIR_Q5_K] = {"q5_k", WEIR_GGML, 5, 256, 176},
    [WEIR_Q6_K] = {"q6_k", WEIR_GGML, 6, 256, 210},
    [WEIR_IQ4_NL] = {"iq4_nl", WEIR_GGML, 4, 32, 18},
    [WEIR_IQ4_XS] = {"iq4_xs", WEIR_GGML, 4, 256, 136},
    [WEIR_MXFP4_GGML] = {"mxfp4_ggml", WEIR_GGML, 4, 32, 17},
    [WEIR_IQ1_S] = {"iq1_s", WEIR_GGML, 1, 256, 50},
    [WEIR_IQ1_M] = {"iq1_m", WEIR_GGML, 1, 256, 56},
    [WEIR_IQ2_XXS] = {"iq2_xxs", WEIR_GGML, 2, 256, 66},
    [WEIR_IQ2_XS] = {"iq2_xs", WEIR_GGML, 2, 256, 74},
    [WEIR_IQ2_S] = {"iq2_s", WEIR_GGML, 2, 256, 82},
    [WEIR_IQ3_XXS] = {"iq3_xxs", WEIR_GGML, 3, 256, 98},
    [WEIR_IQ3_S] = {"iq3_s", WEIR_GGML, 3, 256, 110},
    [WEIR_INT4] = {"int4", WEIR_Q32, 4, 0, 0},
};

enum {
    WEIR_TILE_ROWS = 16,
    WEIR_TILE_HEADER_BYTES = WEIR_TILE_ROWS * 4,
    /* A step is 4 columns of all 16 rows: the 64 bytes that one int8 dot-product instruction takes.
     * Lane 4r + c of step s is row r, column 4s + c. */
    WEIR_STEP_COLS = 4,
    WEIR_LANES = WEIR_TILE_ROWS * WEIR_STEP_COLS,
    WEIR_BLOCK_STEPS = 8,
    WEIR_BLOCK_COLS = WEIR_BLOCK_STEPS * WEIR_STEP_COLS,
    WEIR_MXFP4_GROUP = 32,
    WEIR_SCALE_GROUP = 128,  /* columns that share a scale in fp8 and Q*G; in fp8, rows too */
    WEIR_VQ_RUN = 8,         /* columns that one code stands for; it divides the width */
    WEIR_VQ_ROWS = 64,       /* codes are stored [rows / 64][cols / 8][64] */
    WEIR_MAX_COLS = 1 << 17, /* keeps a row's integer dot product within 32 bits */
};

typedef struct weir_codebooks weir_codebooks;

typedef struct {
    weir_format format;
    uint32_t rows, cols;
    const uint8_t *data;
    const uint8_t *scales;       /* NULL if they follow the values, or the format has none */
    const weir_codebooks *books; /* of a VQ format */
    uint32_t skipped_rows;       /* fp8: rows before the first that share its scales */
} weir_matrix;

/* A matrix that is weir_matrix_bytes in one piece. */
static inline weir_matrix weir_matrix_at(weir_format format, uint32_t rows, uint32_t cols,
                                         const uint8_t *data)
{
    return (weir_matrix){.format = format, .rows = rows, .cols = cols, .data = data};
}

static inline const char *weir_format_name(weir_format f) { return weir_formats[f].name; }
static inline uint32_t weir_format_bits(weir_format f) { return weir_formats[f].bits; }
static inline weir_coding weir_coding_of(weir_format f) { return weir_formats[f].coding; }
static inline bool weir_format_is_float(weir_format f) { return weir_coding_of(f) == WEIR_FLOATS; }
static inline bool weir_format_is_tiled(weir_format f) { return weir_coding_of(f) == WEIR_TILES; }
static inline bool weir_format_is_vq(weir_format f) { return weir_coding_of(f) == WEIR_VQ; }
static inline bool weir_format_is_ggml(weir_format f) { return weir_coding_of(f) == WEIR_GGML; }

static inline bool weir_format_is_fp8(weir_format f) { return weir_coding_of(f) == WEIR_E4M3; }

/* The rows, and the columns, that share a scale in an fp8 format. */
static inline uint32_t weir_fp8_side(weir_format f)
{
    return f == WEIR_FP8_32 ? WEIR_BLOCK_COLS : WEIR_SCALE_GROUP;
}

/* Whether every WEIR_BLOCK_COLS columns have a scale of their own, and so must divide the width. */
static inline bool weir_format_scales_blocks(weir_format f)
{
    return weir_coding_of(f) == WEIR_MX || weir_coding_of(f) == WEIR_Q32;
}

/* The unrotated formats whose weights are small integers times a scale for a group of columns. */
static inline bool weir_format_is_grouped(weir_format f)
{
    return weir_format_scales_blocks(f) || weir_coding_of(f) == WEIR_QG || weir_format_is_vq(f) ||
           weir_format_is_ggml(f);
}

static inline uint32_t weir_padded_cols(uint32_t cols)
{
    return (cols + WEIR_BLOCK_COLS - 1) / WEIR_BLOCK_COLS * WEIR_BLOCK_COLS;
}

static inline size_t weir_tile_bytes(weir_format format, uint32_t cols)
{
    return WEIR_TILE_HEADER_BYTES +
           (size_t)weir_padded_cols(cols) / WEIR_BLOCK_COLS * weir_format_bits(format) * WEIR_LANES;
}

bool weir_format_from_name(const char *name, weir_format *format);

/* Bytes of a matrix's values, of the scales that it keeps apart from them, and of both. */
uint64_t weir_value_bytes(weir_format format, uint64_t rows, uint32_t cols);
uint64_t weir_scale_bytes(weir_format format, uint64_t rows, uint32_t cols);
uint64_t weir_matrix_bytes(weir_format format, uint64_t rows, uint32_t cols);

/* Values can be cut only at multiples of this many rows. */
static inline uint32_t weir_format_row_unit(weir_format format)
{
    return weir_format_is_tiled(format) ? WEIR_TILE_ROWS
           : weir_format_is_vq(format)  ? WEIR_VQ_ROWS
                                        : 1;
}

/* A view of `n_rows` from `first`, a multiple of the row unit. Its `scales` are never NULL. */
weir_matrix weir_matrix_rows(const weir_matrix *matrix, uint32_t first, uint32_t n_rows);

/* The integer levels of a tile, [padded cols / 4][64]. A weight is its level times its row's scale.
 * Plain C; it defines the tiled formats. */
void weir_tile_levels(weir_format format, const uint8_t *tile, uint32_t cols, int8_t *levels);

/* One block of a row in a grouped format but GGUF's, as levels that are 0 past its end. Returns
 * their scale. This is exact, except in VQ formats: see quant/codebooks.h. */
float weir_block_levels(const weir_matrix *matrix, uint32_t row, uint32_t block,
                        int8_t levels[WEIR_BLOCK_COLS]);

/* An F8_E8M0 number: a power of two, or NaN. */
float weir_e8m0_to_float(uint8_t byte);

/* MXFP4's values, doubled. */
#define WEIR_MXFP4_LEVELS                                                                          \
    {                                                                                              \
        0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12                                    \
    }

/* Where a column of a block lies in int8 inputs to grouped formats. Of each eight, the even ones
 * come first, as the low nibbles of four bytes hold them. */
static inline size_t weir_block_place(size_t col)
{
    return col / 8 * 8 + col % 2 * 4 + col % 8 / 2;
}

/* One row as float32; plain C, which defines the formats. A tiled format gives the padded row,
 * still rotated. */
void weir_matrix_row(const weir_matrix *matrix, uint32_t row, float *values);

/* Stores values as WEIR_F32, WEIR_BF16 or WEIR_F16, rounding to nearest even. */
void weir_row_store(weir_format format, const float *values, size_t n, uint8_t *row);

#endif

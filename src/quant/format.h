/* The formats in which a matrix is stored; docs/container.md specifies them.
 *
 * Published formats are row-major. Ours are tiled: rows are rotated (quant/rotation.h) and stored
 * 16 at a time, as 16 float32 scales followed by blocks of 32 columns. */
#ifndef WEIR_QUANT_FORMAT_H
#define WEIR_QUANT_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    WEIR_F32,
    WEIR_BF16,
    WEIR_F16,
    WEIR_MXFP4, /* all rows' nibbles, then all rows' exponents */
    WEIR_TRELLIS2,
    WEIR_TRELLIS3,
    WEIR_TRELLIS4,
    WEIR_INT8,
    WEIR_N_FORMATS,
} weir_format;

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
    WEIR_MAX_COLS = 1 << 17, /* keeps a row's integer dot product within 32 bits */
};

typedef struct {
    weir_format format;
    uint32_t rows, cols;
    const uint8_t *data;
} weir_matrix;

static inline bool weir_format_is_tiled(weir_format format) { return format >= WEIR_TRELLIS2; }

/* Bits a weight, without scales. In a tiled format a block is this many planes of 64 bytes. */
static inline uint32_t weir_format_bits(weir_format format)
{
    static const uint8_t bits[WEIR_N_FORMATS] = {32, 16, 16, 4, 2, 3, 4, 8};
    return bits[format];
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

const char *weir_format_name(weir_format format);
bool weir_format_from_name(const char *name, weir_format *format);
uint64_t weir_matrix_bytes(weir_format format, uint64_t rows, uint32_t cols);

/* The integer levels of a tile, [padded cols / 4][64]. A weight is its level times its row's scale.
 * Plain C; it defines the tiled formats. */
void weir_tile_levels(weir_format format, const uint8_t *tile, uint32_t cols, int8_t *levels);

/* One row as float32. A tiled format gives the padded row, still rotated. */
void weir_matrix_row(const weir_matrix *matrix, uint32_t row, float *values);

/* Stores values as WEIR_F32, WEIR_BF16 or WEIR_F16, rounding to nearest even. */
void weir_row_store(weir_format format, const float *values, size_t n, uint8_t *row);

#endif

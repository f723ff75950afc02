/* GGUF's quantised types. A row is a run of blocks of 32 or 256 columns (see weir_formats), at any
 * address. However it is packed, a block stands for the same three things: an int8 level for each
 * column, and a scale and a minimum for each 16 of them. */
#ifndef WEIR_QUANT_GGML_H
#define WEIR_QUANT_GGML_H

#include "quant/format.h"

enum { WEIR_GGML_MAX_COLS = 256, WEIR_GGML_GROUP = 16 };

/* weight[c] = scales[c / 16] * levels[c] - mins[c / 16], rounded to float32 at each operation. */
typedef struct {
    int8_t levels[WEIR_GGML_MAX_COLS];
    float scales[WEIR_GGML_MAX_COLS / WEIR_GGML_GROUP];
    float mins[WEIR_GGML_MAX_COLS / WEIR_GGML_GROUP];
} weir_ggml_block;

static inline bool weir_ggml_has_mins(weir_format f)
{
    return f == WEIR_Q4_1 || f == WEIR_Q5_1 || f == WEIR_Q2_K || f == WEIR_Q4_K || f == WEIR_Q5_K;
}

/* In the other types, each two groups have one scale and minimum. */
static inline bool weir_ggml_scales_halves(weir_format f)
{
    return f == WEIR_Q2_K || f == WEIR_Q3_K || f == WEIR_Q6_K || f == WEIR_IQ1_M ||
           f == WEIR_IQ2_XS || f == WEIR_IQ2_S;
}

/* Fills the first `block_cols` columns. Plain C; it defines these formats. */
void weir_ggml_unpack(weir_format format, const uint8_t *packed, weir_ggml_block *block);

/* The first `cols` weights of a row. */
void weir_ggml_row(weir_format format, const uint8_t *row, uint32_t cols, float *values);

/* The levels of IQ4_NL and IQ4_XS. */
#define WEIR_IQ4_LEVELS                                                                            \
    {                                                                                              \
        -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113                   \
    }

/* The points that the indices of the IQ1 to IQ3 types stand for. Those of IQ2 and IQ3 are
 * magnitudes, whose signs are stored apart. */
extern const int8_t weir_iq1_grid[2048][8];
extern const int8_t weir_iq2_xxs_grid[256][8], weir_iq2_xs_grid[512][8], weir_iq2_s_grid[1024][8];
extern const int8_t weir_iq3_xxs_grid[256][4], weir_iq3_s_grid[512][4];

#endif

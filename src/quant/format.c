#include "quant/format.h"

#include "base/numbers.h"
#include "quant/trellis.h"

static const char *const names[WEIR_N_FORMATS] = {"f32",      "bf16",     "f16",      "mxfp4",
                                                  "trellis2", "trellis3", "trellis4", "int8"};

const char *weir_format_name(weir_format format) { return names[format]; }

bool weir_format_from_name(const char *name, weir_format *format)
{
    for (*format = 0; *format < WEIR_N_FORMATS; ++*format)
        if (strcmp(name, names[*format]) == 0) return true;
    return false;
}

uint64_t weir_matrix_bytes(weir_format format, uint64_t rows, uint32_t cols)
{
    if (weir_format_is_tiled(format))
        return weir_ceil_div(rows, WEIR_TILE_ROWS) * weir_tile_bytes(format, cols);
    if (format == WEIR_MXFP4) return rows * (cols / 2 + cols / WEIR_MXFP4_GROUP);
    return rows * cols * weir_format_bits(format) / 8;
}

static int8_t tile_level(weir_format format, const uint8_t *tile, size_t lane, size_t step)
{
    const uint8_t *blocks = tile + WEIR_TILE_HEADER_BYTES;
    if (format == WEIR_INT8) return (int8_t)blocks[step * WEIR_LANES + lane];
    return weir_trellis_level(weir_format_bits(format), blocks + lane, step);
}

void weir_tile_levels(weir_format format, const uint8_t *tile, uint32_t cols, int8_t *levels)
{
    for (size_t step = 0; step < weir_padded_cols(cols) / WEIR_STEP_COLS; step++)
        for (size_t lane = 0; lane < WEIR_LANES; lane++)
            *levels++ = tile_level(format, tile, lane, step);
}

static void tiled_row(const weir_matrix *m, uint32_t row, float *values)
{
    const uint8_t *tile = m->data + row / WEIR_TILE_ROWS * weir_tile_bytes(m->format, m->cols);
    const size_t r = row % WEIR_TILE_ROWS;
    float scale;
    memcpy(&scale, tile + r * sizeof scale, sizeof scale);
    for (size_t c = 0; c < weir_padded_cols(m->cols); c++)
        values[c] =
            scale * (float)tile_level(m->format, tile, r * WEIR_STEP_COLS + c % WEIR_STEP_COLS,
                                      c / WEIR_STEP_COLS);
}

static void mxfp4_row(const weir_matrix *m, uint32_t row, float *values)
{
    static const float codes[16] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                    -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    const size_t n_groups = m->cols / WEIR_MXFP4_GROUP;
    const uint8_t *nibbles = m->data + (size_t)row * (m->cols / 2);
    const uint8_t *exponents = m->data + (size_t)m->rows * (m->cols / 2) + row * n_groups;
    for (size_t g = 0; g < n_groups; g++) {
        const float scale =
            exponents[g] ? weir_float_from_bits((uint32_t)exponents[g] << 23) : 0x1p-127F;
        for (int i = 0; i < WEIR_MXFP4_GROUP / 2; i++, nibbles++) {
            *values++ = codes[*nibbles & 15] * scale;
            *values++ = codes[*nibbles >> 4] * scale;
        }
    }
}

/* Compilers vectorise a loop of a fixed length without being asked. */
static void bf16_row(const uint16_t *restrict halves, size_t n, float *restrict values)
{
    enum { RUN = 16 };
    for (; n >= RUN; n -= RUN, halves += RUN, values += RUN)
        for (size_t i = 0; i < RUN; i++) values[i] = weir_bf16_to_float(halves[i]);
    for (size_t i = 0; i < n; i++) values[i] = weir_bf16_to_float(halves[i]);
}

void weir_matrix_row(const weir_matrix *m, uint32_t row, float *values)
{
    const size_t cols = m->cols, first = row * cols;
    const uint16_t *halves = (const void *)m->data;
    switch (m->format) {
    case WEIR_F32: memcpy(values, m->data + first * sizeof(float), cols * sizeof(float)); break;
    case WEIR_BF16: bf16_row(halves + first, cols, values); break;
    case WEIR_F16:
        for (size_t c = 0; c < cols; c++) values[c] = weir_f16_to_float(halves[first + c]);
        break;
    case WEIR_MXFP4: mxfp4_row(m, row, values); break;
    default: tiled_row(m, row, values);
    }
}

void weir_row_store(weir_format format, const float *values, size_t n, uint8_t *row)
{
    uint16_t *halves = (void *)row;
    if (format == WEIR_F32) memcpy(row, values, n * sizeof(float));
    for (size_t i = 0; format == WEIR_F16 && i < n; i++) halves[i] = weir_float_to_f16(values[i]);
    for (size_t i = 0; format == WEIR_BF16 && i < n; i++) {
        const uint32_t bits = weir_float_bits(values[i]);
        halves[i] = (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

#include "quant/format.h"

#include "base/numbers.h"
#include "quant/codebooks.h"
#include "quant/ggml.h"
#include "quant/trellis.h"

bool weir_format_from_name(const char *name, weir_format *format)
{
    for (*format = 0; *format < WEIR_N_FORMATS; ++*format)
        if (strcmp(name, weir_format_name(*format)) == 0) return true;
    return false;
}

static bool is_qg(weir_format format) { return weir_coding_of(format) == WEIR_QG; }

uint64_t weir_value_bytes(weir_format format, uint64_t rows, uint32_t cols)
{
    if (weir_format_is_tiled(format))
        return weir_ceil_div(rows, WEIR_TILE_ROWS) * weir_tile_bytes(format, cols);
    if (weir_format_is_ggml(format))
        return rows * weir_ceil_div(cols, weir_formats[format].block_cols) *
               weir_formats[format].block_bytes;
    const uint64_t stored_cols = is_qg(format) ? weir_round_up(cols, WEIR_SCALE_GROUP) : cols;
    const uint64_t spare_bytes = format == WEIR_Q3G;
    return weir_round_up(rows, weir_format_row_unit(format)) *
           (stored_cols * weir_format_bits(format) / 8 + spare_bytes);
}

uint64_t weir_scale_bytes(weir_format format, uint64_t rows, uint32_t cols)
{
    const uint64_t n_groups = weir_ceil_div(cols, WEIR_SCALE_GROUP);
    if (format == WEIR_MXFP4) return rows * (cols / WEIR_MXFP4_GROUP);
    if (format == WEIR_INT4) return rows * (cols / WEIR_BLOCK_COLS) * sizeof(uint16_t);
    if (weir_format_is_fp8(format))
        return weir_ceil_div(rows, weir_fp8_side(format)) *
               weir_ceil_div(cols, weir_fp8_side(format)) * sizeof(float);
    if (is_qg(format)) return rows * n_groups * sizeof(uint16_t);
    return weir_format_is_vq(format) ? rows * sizeof(uint16_t) : 0;
}

uint64_t weir_matrix_bytes(weir_format format, uint64_t rows, uint32_t cols)
{
    return weir_value_bytes(format, rows, cols) + weir_scale_bytes(format, rows, cols);
}

weir_matrix weir_matrix_rows(const weir_matrix *m, uint32_t first, uint32_t n_rows)
{
    weir_matrix part = *m;
    if (!part.scales) part.scales = m->data + weir_value_bytes(m->format, m->rows, m->cols);
    if (weir_format_is_fp8(m->format))
        part.skipped_rows = (m->skipped_rows + first) % weir_fp8_side(m->format);
    part.rows = n_rows;
    part.data += weir_value_bytes(m->format, first, m->cols);
    part.scales +=
        weir_scale_bytes(m->format, m->skipped_rows + first - part.skipped_rows, m->cols);
    return part;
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

static uint16_t half_at(const uint8_t *halves, size_t i)
{
    uint16_t half;
    memcpy(&half, halves + i * sizeof half, sizeof half);
    return half;
}

static float float_at(const uint8_t *floats, size_t i)
{
    float value;
    memcpy(&value, floats + i * sizeof value, sizeof value);
    return value;
}

static void tiled_row(const weir_matrix *tile, size_t r, float *values)
{
    const float scale = float_at(tile->data, r);
    for (size_t c = 0; c < weir_padded_cols(tile->cols); c++)
        values[c] =
            scale * (float)tile_level(tile->format, tile->data,
                                      r * WEIR_STEP_COLS + c % WEIR_STEP_COLS, c / WEIR_STEP_COLS);
}

float weir_e8m0_to_float(uint8_t byte)
{
    if (byte == 0xff) return weir_float_from_bits(0x7fc00000);
    return byte ? weir_float_from_bits((uint32_t)byte << 23) : 0x1p-127F;
}

static void mxfp4_row(const weir_matrix *row, float *values)
{
    static const float codes[16] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                    -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    const uint8_t *nibbles = row->data, *exponents = row->scales;
    for (size_t g = 0; g < row->cols / WEIR_MXFP4_GROUP; g++) {
        const float scale =
            exponents[g] ? weir_float_from_bits((uint32_t)exponents[g] << 23) : 0x1p-127F;
        for (int i = 0; i < WEIR_MXFP4_GROUP / 2; i++, nibbles++) {
            *values++ = codes[*nibbles & 15] * scale;
            *values++ = codes[*nibbles >> 4] * scale;
        }
    }
}

/* Without branches, so that a loop of these is vectorised. */
static inline float e4m3_to_float(uint32_t byte)
{
    const uint32_t rest = byte & 0x7f, is_subnormal = -(uint32_t)(rest < 8),
                   is_nan = -(uint32_t)(rest == 0x7f);
    const uint32_t normal = (rest << 20) + (120U << 23),
                   subnormal = weir_float_bits((float)(int32_t)rest * 0x1p-9F);
    return weir_float_from_bits((byte & 0x80) << 24 | (is_subnormal & subnormal) |
                                (~is_subnormal & normal) | (is_nan & 0x7fc00000));
}

static void fp8_row(const uint8_t *restrict bytes, const uint8_t *scales, size_t side, size_t n,
                    float *restrict values)
{
    size_t done = 0;
    for (; done + WEIR_BLOCK_COLS <= n; done += WEIR_BLOCK_COLS) {
        const float scale = float_at(scales, done / side);
        for (size_t i = 0; i < WEIR_BLOCK_COLS; i++)
            values[done + i] = e4m3_to_float(bytes[done + i]) * scale;
    }
    for (; done < n; done++)
        values[done] = e4m3_to_float(bytes[done]) * float_at(scales, done / side);
}

static int qg_level(weir_format format, const uint8_t *row, size_t col)
{
    if (format == WEIR_Q8G) return (int8_t)row[col];
    if (weir_format_bits(format) == 4) return (row[col / 2] >> col % 2 * 4 & 15) - 8;
    return (half_at(row + 3 * col / 8, 0) >> 3 * col % 8 & 7) - 4;
}

static void qg_row(const weir_matrix *row, float *values)
{
    for (size_t first = 0; first < row->cols; first += WEIR_SCALE_GROUP) {
        const float scale = weir_f16_to_float(half_at(row->scales, first / WEIR_SCALE_GROUP));
        for (size_t c = first; c < WEIR_MIN(first + WEIR_SCALE_GROUP, row->cols); c++)
            values[c] = (float)qg_level(row->format, row->data, c) * scale;
    }
}

static void int4_row(const weir_matrix *row, float *values)
{
    for (size_t b = 0; b < row->cols / WEIR_BLOCK_COLS; b++) {
        const float scale = weir_bf16_to_float(half_at(row->scales, b));
        for (size_t c = b * WEIR_BLOCK_COLS; c < (b + 1) * WEIR_BLOCK_COLS; c++)
            values[c] = (float)qg_level(WEIR_INT4, row->data, c) * scale;
    }
}

static const uint8_t *vq_code(const weir_matrix *block, size_t r, size_t run)
{
    return block->data + (run * WEIR_VQ_ROWS + r) * weir_format_bits(block->format);
}

static void vq_row(const weir_matrix *block, size_t r, float *values)
{
    const float scale = weir_f16_to_float(half_at(block->scales, r));
    for (size_t run = 0; run < block->cols / WEIR_VQ_RUN; run++) {
        const uint8_t *code = vq_code(block, r, run);
        float sums[WEIR_VQ_RUN] = {0};
        for (uint32_t s = 0; s < weir_vq_stages(block->format); s++) {
            const float *entry = block->books->values[s][weir_vq_index(block->format, code, s)];
            for (size_t j = 0; j < WEIR_VQ_RUN; j++) sums[j] += entry[j];
        }
        for (size_t j = 0; j < WEIR_VQ_RUN; j++) *values++ = sums[j] * scale;
    }
}

/* Compilers vectorise a loop of a fixed length without being asked. */
static void bf16_row(const uint8_t *restrict halves, size_t n, float *restrict values)
{
    enum { RUN = 16 };
    for (; n >= RUN; n -= RUN, halves += RUN * sizeof(uint16_t), values += RUN)
        for (size_t i = 0; i < RUN; i++) values[i] = weir_bf16_to_float(half_at(halves, i));
    for (size_t i = 0; i < n; i++) values[i] = weir_bf16_to_float(half_at(halves, i));
}

static void float_row(const weir_matrix *row, float *values)
{
    if (row->format == WEIR_F32) memcpy(values, row->data, row->cols * sizeof(float));
    if (row->format == WEIR_BF16) bf16_row(row->data, row->cols, values);
    if (row->format == WEIR_F16)
        for (size_t c = 0; c < row->cols; c++) values[c] = weir_f16_to_float(half_at(row->data, c));
}

void weir_matrix_row(const weir_matrix *matrix, uint32_t row, float *values)
{
    const uint32_t r = row % weir_format_row_unit(matrix->format);
    const weir_matrix m = weir_matrix_rows(matrix, row - r, r + 1);
    switch (weir_coding_of(m.format)) {
    case WEIR_FLOATS: float_row(&m, values); break;
    case WEIR_MX: mxfp4_row(&m, values); break;
    case WEIR_E4M3: fp8_row(m.data, m.scales, weir_fp8_side(m.format), m.cols, values); break;
    case WEIR_QG: qg_row(&m, values); break;
    case WEIR_Q32: int4_row(&m, values); break;
    case WEIR_VQ: vq_row(&m, r, values); break;
    case WEIR_GGML: weir_ggml_row(m.format, m.data, m.cols, values); break;
    case WEIR_TILES: tiled_row(&m, r, values); break;
    }
}

static int vq_level(const weir_matrix *block, size_t r, size_t col)
{
    const uint8_t *code = vq_code(block, r, col / WEIR_VQ_RUN);
    uint64_t packed = 0;
    for (uint32_t s = 0; s < weir_vq_stages(block->format); s++)
        packed += block->books->levels[s][weir_vq_index(block->format, code, s)];
    return (int)(packed >> 8 * weir_block_place(col % WEIR_VQ_RUN) & 255) - WEIR_VQ_OFFSET;
}

float weir_block_levels(const weir_matrix *matrix, uint32_t row, uint32_t block,
                        int8_t levels[WEIR_BLOCK_COLS])
{
    static const int8_t doubled[16] = WEIR_MXFP4_LEVELS;
    const uint32_t r = row % weir_format_row_unit(matrix->format);
    const weir_matrix m = weir_matrix_rows(matrix, row - r, r + 1);
    const size_t first = (size_t)block * WEIR_BLOCK_COLS;
    const bool vq = weir_format_is_vq(m.format);
    for (size_t c = first; c < first + WEIR_BLOCK_COLS; c++)
        *levels++ = (int8_t)(c >= m.cols              ? 0
                             : vq                     ? vq_level(&m, r, c)
                             : m.format == WEIR_MXFP4 ? doubled[m.data[c / 2] >> c % 2 * 4 & 15]
                                                      : qg_level(m.format, m.data, c));
    if (m.format == WEIR_MXFP4) return weir_float_from_bits((uint32_t)m.scales[block] << 23) / 2;
    if (m.format == WEIR_INT4) return weir_bf16_to_float(half_at(m.scales, block));
    return vq ? weir_f16_to_float(half_at(m.scales, r)) * m.books->step
              : weir_f16_to_float(half_at(m.scales, first / WEIR_SCALE_GROUP));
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

#include "source/table.h"

#include <math.h>

#include "base/crc32c.h"
#include "base/numbers.h"

static bool has_scales(weir_format format) { return format == WEIR_FP8 || format == WEIR_INT8; }

bool weir_table_takes(weir_format format)
{
    return has_scales(format) || weir_format_is_float(format);
}

static size_t group_count(uint32_t cols) { return weir_ceil_div(cols, WEIR_TABLE_GROUP); }

/* Even, so that 16-bit values stay aligned. */
static size_t row_bytes(weir_format format, uint32_t cols)
{
    return has_scales(format) ? weir_round_up(cols, 2) + group_count(cols) * sizeof(uint16_t)
                              : weir_value_bytes(format, 1, cols);
}

static size_t page_bytes(weir_format format, uint32_t cols)
{
    return weir_round_up(row_bytes(format, cols) + sizeof(uint32_t), WEIR_IO_ALIGNMENT);
}

uint32_t weir_table_page_rows(weir_format format, uint32_t cols)
{
    return (uint32_t)((page_bytes(format, cols) - sizeof(uint32_t)) / row_bytes(format, cols));
}

uint64_t weir_table_bytes(weir_format format, uint64_t rows, uint32_t cols)
{
    return weir_ceil_div(rows, weir_table_page_rows(format, cols)) * page_bytes(format, cols);
}

/* A row's place from the first of some pages. */
static uint64_t row_offset(weir_format format, uint32_t cols, uint32_t row)
{
    const uint32_t page_rows = weir_table_page_rows(format, cols);
    return (uint64_t)(row / page_rows) * page_bytes(format, cols) +
           row % page_rows * row_bytes(format, cols);
}

/* It starts from the page's number, so a page in the wrong place fails too. */
static uint32_t page_checksum(const uint8_t *page, size_t bytes, uint32_t number)
{
    return weir_crc32c(number, page, bytes - sizeof(uint32_t));
}

static void seal_pages(weir_format format, uint32_t cols, uint32_t first, uint32_t n_rows,
                       uint8_t *page)
{
    const uint32_t page_rows = weir_table_page_rows(format, cols);
    const size_t bytes = page_bytes(format, cols);
    for (uint32_t row = 0; row < n_rows; row += page_rows, page += bytes) {
        const uint32_t checksum = page_checksum(page, bytes, (first + row) / page_rows);
        memcpy(page + bytes - sizeof checksum, &checksum, sizeof checksum);
    }
}

/* ---- Rows ---- */

static size_t scale_offset(uint32_t cols, size_t group)
{
    return weir_round_up(cols, 2) + group * sizeof(uint16_t);
}

static void decode_group(weir_format format, const uint8_t *codes, uint16_t half, uint32_t n,
                         float *values)
{
    const float scale = weir_bf16_to_float(half);
    const weir_matrix fp8 = {WEIR_FP8, 1, n, codes, .scales = (const void *)&scale};
    if (format == WEIR_FP8) weir_matrix_row(&fp8, 0, values);
    for (size_t i = 0; format == WEIR_INT8 && i < n; i++)
        values[i] = scale * (float)(int8_t)codes[i];
}

static uint32_t group_size(uint32_t cols, size_t group)
{
    return (uint32_t)WEIR_MIN(WEIR_TABLE_GROUP, cols - group * WEIR_TABLE_GROUP);
}

static void decode_row(weir_format format, const uint8_t *row, uint32_t cols, float *values)
{
    const weir_matrix floats = weir_matrix_at(format, 1, cols, row);
    if (!has_scales(format)) weir_matrix_row(&floats, 0, values);
    for (size_t g = 0, at = 0; has_scales(format) && at < cols; g++, at += WEIR_TABLE_GROUP) {
        uint16_t half;
        memcpy(&half, row + scale_offset(cols, g), sizeof half);
        decode_group(format, row + at, half, group_size(cols, g), values + at);
    }
}

/* To floats or to int8. False if a value is not finite. */
static bool encode_row(weir_format format, const float *values, uint32_t cols, uint8_t *row)
{
    if (format != WEIR_INT8) weir_row_store(format, values, cols, row);
    for (size_t g = 0, at = 0; format == WEIR_INT8 && at < cols; g++, at += WEIR_TABLE_GROUP) {
        const uint32_t n = group_size(cols, g);
        uint32_t largest = 0; /* as bits, which order magnitudes and put NaN last */
        for (size_t i = 0; i < n; i++)
            largest = WEIR_MAX(largest, weir_float_bits(values[at + i]) & INT32_MAX);
        if (largest >= weir_float_bits(INFINITY)) return false;
        /* Rounded up, so that no level passes 127; and normal, so that its inverse is finite. */
        const uint32_t bits = weir_float_bits(weir_float_from_bits(largest) / 127);
        const uint16_t half = (uint16_t)WEIR_MAX((bits + 0xffff) >> 16, 0x80);
        const float inverse = 1 / weir_bf16_to_float(half);
        memcpy(row + scale_offset(cols, g), &half, sizeof half);
        for (size_t i = at; i < at + n; i++)
            row[i] = (uint8_t)((int)(values[i] * inverse + 128.5F) - 128);
    }
    return true;
}

void weir_table_make(const weir_tensor_spec *spec, weir_format format, uint32_t first,
                     uint32_t n_rows, const float *(*make)(void *user), void *user, uint8_t *into)
{
    for (uint32_t r = 0; r < n_rows; r++)
        encode_row(format, make(user), spec->cols, into + row_offset(format, spec->cols, r));
    seal_pages(format, spec->cols, first, n_rows, into);
}

/* ---- Published tables ---- */

typedef struct {
    weir_published place;
    const uint8_t *values;
    const uint8_t *exponents; /* of fp8; NULL if its scales are all 1 */
} published_rows;

static uint64_t range_room(uint64_t bytes)
{
    return weir_round_up(bytes, WEIR_IO_ALIGNMENT) + WEIR_IO_ALIGNMENT;
}

/* Values, exponents, and then one row of floats. A stored page fits as well. */
uint64_t weir_table_room(uint32_t n_rows, uint32_t cols)
{
    return range_room(weir_value_bytes(WEIR_F32, n_rows, cols)) +
           range_room(n_rows * group_count(cols)) + range_room(cols * sizeof(float));
}

static weir_status read_range(const weir_shard_reader *reader, uint32_t shard, uint64_t offset,
                              uint64_t bytes, uint8_t **room, const uint8_t **landed,
                              weir_error *err)
{
    const uint64_t skipped = offset % reader->alignment;
    uint8_t *into = *room;
    *landed = into + skipped;
    *room += range_room(bytes);
    return reader->read(reader->user, shard, offset - skipped, into, skipped + bytes, err);
}

/* Advances `room` past them. */
static weir_status read_published(const weir_shard_reader *reader, const weir_catalogue *catalogue,
                                  const weir_tensor_spec *spec, uint64_t first, uint32_t n_rows,
                                  uint8_t **room, published_rows *rows, weir_error *err)
{
    *rows = (published_rows){0};
    const weir_published *p = &rows->place;
    weir_status st = weir_catalogue_find(catalogue, spec, 0, 0, &rows->place, err);
    if (st) return st;
    const size_t each = weir_value_bytes(p->format, 1, p->cols), n_groups = group_count(p->cols);
    st = read_range(reader, p->values.shard, p->values.offset + first * each, n_rows * each, room,
                    &rows->values, err);
    if (st || p->format != WEIR_FP8 || spec->origins[0].is_unscaled) return st;
    return read_range(reader, p->scales.shard, p->scales.offset + first * n_groups,
                      n_rows * n_groups, room, &rows->exponents, err);
}

/* As bfloat16, which holds every power of two that the byte can mean. */
static uint16_t published_scale(const published_rows *rows, size_t row, size_t group)
{
    const uint32_t exponent =
        rows->exponents ? rows->exponents[row * group_count(rows->place.cols) + group] : 127;
    return (uint16_t)(exponent ? exponent << 7 : 0x40);
}

static void decode_published(const published_rows *rows, uint32_t row, float *values)
{
    const weir_published *p = &rows->place;
    const uint8_t *codes = rows->values + weir_value_bytes(p->format, row, p->cols);
    const weir_matrix matrix = weir_matrix_at(p->format, 1, p->cols, codes);
    if (p->format != WEIR_FP8) weir_matrix_row(&matrix, 0, values);
    for (size_t g = 0, at = 0; p->format == WEIR_FP8 && at < p->cols; g++, at += WEIR_TABLE_GROUP)
        decode_group(WEIR_FP8, codes + at, published_scale(rows, row, g), group_size(p->cols, g),
                     values + at);
}

static void copy_fp8(const published_rows *rows, size_t row, uint8_t *to)
{
    const uint32_t cols = rows->place.cols;
    memcpy(to, rows->values + row * cols, cols);
    for (size_t g = 0; g < group_count(cols); g++)
        memcpy(to + scale_offset(cols, g), &(uint16_t){published_scale(rows, row, g)},
               sizeof(uint16_t));
}

weir_status weir_table_convert(const weir_shard_reader *reader, const weir_catalogue *catalogue,
                               const weir_tensor_spec *spec, weir_format format, uint32_t first,
                               uint32_t n_rows, uint8_t *room, uint8_t *into, weir_error *err)
{
    published_rows rows;
    const weir_status st =
        read_published(reader, catalogue, spec, first, n_rows, &room, &rows, err);
    if (st) return st;
    float *values = (void *)room;
    for (uint32_t r = 0; r < n_rows; r++) {
        uint8_t *to = into + row_offset(format, spec->cols, r);
        if (format == WEIR_FP8) {
            copy_fp8(&rows, r, to);
            continue;
        }
        decode_published(&rows, r, values);
        if (!encode_row(format, values, spec->cols, to))
            return weir_fail(
                err, WEIR_E_CORRUPT, "%s: %s has weights that are not finite; download it again",
                weir_shard_at(&catalogue->shards, rows.place.values.shard)->name, rows.place.name);
    }
    seal_pages(format, spec->cols, first, n_rows, into);
    return WEIR_OK;
}

weir_status weir_table_read_published(const weir_shard_reader *reader,
                                      const weir_catalogue *catalogue, const weir_tensor_spec *spec,
                                      uint32_t row, uint8_t *room, float *values, weir_error *err)
{
    published_rows rows;
    const weir_status st = read_published(reader, catalogue, spec, row, 1, &room, &rows, err);
    if (!st) decode_published(&rows, 0, values);
    return st;
}

weir_status weir_table_read_stored(const weir_shard_reader *reader, const weir_tensor *table,
                                   uint64_t offset, uint32_t row, uint8_t *room, float *values,
                                   bool *is_intact, weir_error *err)
{
    const weir_format format = table->storage.format;
    const uint32_t cols = table->spec->cols, page_rows = weir_table_page_rows(format, cols),
                   page = row / page_rows;
    const size_t bytes = page_bytes(format, cols);
    const weir_status st =
        reader->read(reader->user, table->file, offset + (uint64_t)page * bytes, room, bytes, err);
    if (st) return st;
    uint32_t checksum;
    memcpy(&checksum, room + bytes - sizeof checksum, sizeof checksum);
    *is_intact = checksum == page_checksum(room, bytes, page);
    decode_row(format, room + row_offset(format, cols, row % page_rows), cols, values);
    return WEIR_OK;
}

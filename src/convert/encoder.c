#include "convert/encoder.h"

#include <math.h>

#include "base/crc32c.h"
#include "base/numbers.h"

typedef struct {
    uint8_t *published; /* the rows of one matrix that a record needs, as read */
    float *turned;      /* the same transposed, if they are to be */
    float *tile;        /* [16][padded cols] */
    float *inverse_gains;
    void *search;
} workspace;

static workspace layout(const weir_placed *placed, weir_arena *arena)
{
    const weir_tensor_spec *spec = placed->spec;
    const bool transposed = spec->origins[0].transposed;
    const uint64_t n_values =
        (uint64_t)(transposed ? spec->rows : placed->storage.record_rows) * spec->cols;
    const uint32_t cols = weir_padded_cols(transposed || spec->role == WEIR_ROLE_EXPERTS
                                               ? WEIR_MAX(spec->rows, spec->cols)
                                               : spec->cols);
    workspace w;
    w.published = weir_arena_take(arena, n_values, sizeof(float));
    w.turned = weir_arena_f32(arena, 1, transposed ? n_values : 0);
    w.tile = weir_arena_f32(arena, WEIR_TILE_ROWS, cols);
    w.inverse_gains = weir_arena_f32(arena, 1, cols);
    w.search = weir_arena_take(arena, 1, weir_encode_scratch_bytes(cols));
    return w;
}

static void plan(const weir_placed *placed, weir_arena *scratch) { layout(placed, scratch); }

/* Reads `wanted->rows` rows from `first_row` on, the right way round. */
static weir_status read_rows(const weir_encoder *e, const weir_origin *origin,
                             const weir_published *published, uint32_t first_row,
                             const weir_matrix *wanted, const workspace *w, weir_matrix *rows,
                             weir_error *err)
{
    *rows = (weir_matrix){published->format, wanted->rows, wanted->cols, w->published};
    if (!origin->transposed)
        return weir_checkpoint_read(e->checkpoint, published, first_row, wanted->rows, w->published,
                                    err);
    const weir_matrix read = {published->format, wanted->cols, origin->cols, w->published};
    const weir_status st =
        weir_checkpoint_read(e->checkpoint, published, 0, read.rows, w->published, err);
    for (size_t c = 0; !st && c < wanted->cols; c++) {
        weir_matrix_row(&read, (uint32_t)c, w->tile);
        for (size_t r = 0; r < wanted->rows; r++)
            w->turned[r * wanted->cols + c] = w->tile[first_row + r];
    }
    *rows = (weir_matrix){WEIR_F32, wanted->rows, wanted->cols, (const uint8_t *)w->turned};
    return st;
}

static void load_padded(const weir_matrix *rows, uint32_t row, float *values)
{
    weir_matrix_row(rows, row, values);
    memset(values + rows->cols, 0, (weir_padded_cols(rows->cols) - rows->cols) * sizeof *values);
}

/* These work a block at a time, which compilers vectorise without reordering any sum. */

static float sum_squares(const float *x, size_t n)
{
    float lanes[WEIR_BLOCK_COLS] = {0}, sum = 0;
    for (; n; n -= WEIR_BLOCK_COLS, x += WEIR_BLOCK_COLS)
        for (size_t i = 0; i < WEIR_BLOCK_COLS; i++) lanes[i] += x[i] * x[i];
    for (size_t i = 0; i < WEIR_BLOCK_COLS; i++) sum += lanes[i];
    return sum;
}

static void add_squares(float *restrict sums, const float *restrict x, float scale, size_t n)
{
    for (; n; n -= WEIR_BLOCK_COLS, x += WEIR_BLOCK_COLS, sums += WEIR_BLOCK_COLS)
        for (size_t i = 0; i < WEIR_BLOCK_COLS; i++) sums[i] += x[i] * x[i] * scale;
}

/* The rotation spreads a row's error evenly over its columns. A trained down matrix has small
 * columns that meet large activations, so its columns are made equal first. */
static void find_gains(const weir_matrix *rows, const workspace *w, float *gains)
{
    const size_t padded = weir_padded_cols(rows->cols);
    float *norms = memset(w->inverse_gains, 0, padded * sizeof(float)), mean = 0;
    for (uint32_t r = 0; r < rows->rows; r++) {
        load_padded(rows, r, w->tile);
        const float energy = sum_squares(w->tile, padded);
        if (energy > 1e-30F) add_squares(norms, w->tile, 1 / energy, padded);
    }
    for (size_t c = 0; c < rows->cols; c++)
        mean += (norms[c] = sqrtf(norms[c])) / (float)rows->cols;
    for (size_t c = 0; c < rows->cols; c++) {
        gains[c] = mean > 0 ? fmaxf(norms[c] / mean, 1.0F / 16) : 1; /* some columns are all zero */
        w->inverse_gains[c] = 1 / gains[c];
    }
}

static bool encode_tiles(const weir_encoder *e, const weir_matrix *rows, const workspace *w,
                         float *gains, weir_format format, uint8_t *into)
{
    const uint32_t padded = weir_padded_cols(rows->cols);
    if (gains) find_gains(rows, w, gains);
    for (uint32_t first = 0; first < rows->rows;
         first += WEIR_TILE_ROWS, into += weir_tile_bytes(format, padded)) {
        for (uint32_t r = 0; r < WEIR_TILE_ROWS; r++) {
            float *row = w->tile + (size_t)r * padded;
            if (first + r >= rows->rows) {
                memset(row, 0, padded * sizeof *row);
                continue;
            }
            load_padded(rows, first + r, row);
            if (gains) e->kernels->multiply(row, row, w->inverse_gains, 1, rows->cols);
            weir_rotate(e->kernels, e->signs, row, padded);
        }
        if (!e->kernels->encode_tile(format, w->tile, padded, into, w->search)) return false;
    }
    return true;
}

/* Fills `target`, whose data lies in the record being made. */
static weir_status fill_matrix(const weir_encoder *e, const weir_origin *origin, uint32_t group,
                               uint32_t first_row, const weir_matrix *target, const float *gains,
                               const workspace *w, weir_error *err)
{
    uint8_t *into = (uint8_t *)target->data;
    weir_published published;
    weir_matrix rows;
    weir_status st = weir_checkpoint_find(e->checkpoint, origin, group, &published, err);
    if (!st) st = read_rows(e, origin, &published, first_row, target, w, &rows, err);
    if (st) return st;
    if (weir_format_is_tiled(target->format)) {
        if (encode_tiles(e, &rows, w, (float *)gains, target->format, into)) return WEIR_OK;
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s: %s has weights that are not finite; download it again",
                         published.parts[0].file, published.name);
    }
    if (rows.format == target->format) {
        memcpy(into, rows.data, weir_matrix_bytes(rows.format, rows.rows, rows.cols));
        return WEIR_OK;
    }
    for (uint32_t r = 0; r < rows.rows; r++) {
        weir_matrix_row(&rows, r, w->tile);
        weir_row_store(target->format, w->tile, rows.cols,
                       into + weir_matrix_bytes(target->format, r, rows.cols));
    }
    return WEIR_OK;
}

static weir_status fill(void *user, const weir_placed *placed, uint32_t record, uint8_t *into,
                        weir_arena scratch, weir_error *err)
{
    const weir_tensor_spec *spec = placed->spec;
    const weir_format format = placed->storage.format;
    const workspace w = layout(placed, &scratch);
    weir_status st = WEIR_OK;
    if (spec->role == WEIR_ROLE_EXPERTS) {
        const weir_expert expert = weir_record_expert(spec, format, into);
        for (uint32_t m = 0; !st && m < WEIR_EXPERT_MATRICES; m++)
            st = fill_matrix(user, &spec->origins[m], record, 0, &expert.matrices[m],
                             m == WEIR_DOWN ? expert.gains : NULL, &w, err);
        return st;
    }
    for (uint32_t group = 0; !st && group < spec->n_groups; group++) {
        weir_matrix target = weir_record_group(spec, format, into, group);
        target.rows = weir_record_rows(spec, &placed->storage, record);
        st = fill_matrix(user, spec->origins, group, record * placed->storage.record_rows, &target,
                         NULL, &w, err);
    }
    return st;
}

/* Where the parts of a tensor differ in type, float32 holds them all. */
static weir_status inspect(void *user, const weir_tensor_spec *spec, weir_format *format,
                           weir_error *err)
{
    const weir_encoder *e = user;
    for (uint32_t i = 0; i < spec->n_groups * weir_spec_matrices(spec); i++) {
        weir_published published;
        const weir_status st = weir_checkpoint_find(
            e->checkpoint, &spec->origins[i / spec->n_groups], i % spec->n_groups, &published, err);
        if (st) return st;
        *format = i == 0 || *format == published.format ? published.format : WEIR_F32;
    }
    return WEIR_OK;
}

/* Adds all of a vector to the checksum, or the start of a matrix's first row. */
static weir_status sample_group(const weir_encoder *e, const weir_origin *origin, uint32_t group,
                                bool is_vector, uint32_t *checksum, weir_error *err)
{
    uint8_t piece[32 << 10];
    weir_published published;
    weir_status st = weir_checkpoint_find(e->checkpoint, origin, group, &published, err);
    uint64_t n_left = WEIR_MIN(published.parts[0].row_bytes, is_vector ? UINT64_MAX : 1024);
    published.parts[1].file = NULL;
    while (!st && n_left) {
        const size_t bytes = published.parts[0].row_bytes = WEIR_MIN(n_left, sizeof piece);
        if (!(st = weir_checkpoint_read(e->checkpoint, &published, 0, 1, piece, err)))
            *checksum = weir_crc32c(*checksum, piece, bytes);
        published.parts[0].offset += bytes;
        n_left -= bytes;
    }
    return st;
}

/* Only a few groups, from the first to the last: over a network each sample is a request. */
static weir_status sample(void *user, const weir_tensor_spec *spec, uint32_t *checksum,
                          weir_error *err)
{
    const uint32_t n = WEIR_MIN(spec->n_groups, 4);
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < n * weir_spec_matrices(spec); i++)
        st = sample_group(user, &spec->origins[i / n],
                          i % n * (spec->n_groups - 1) / WEIR_MAX(n - 1, 1),
                          spec->role == WEIR_ROLE_VECTOR, checksum, err);
    return st;
}

weir_supplier weir_encoder_supplier(weir_encoder *encoder)
{
    return (weir_supplier){encoder, inspect, plan, sample, fill};
}

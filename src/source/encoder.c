#include "source/encoder.h"

#include <math.h>
#include <stdlib.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "quant/rotation.h"
#include "source/table.h"

weir_status weir_encoder_init(weir_encoder *e, const weir_catalogue *catalogue, uint32_t max_cols,
                              weir_error *err)
{
    const size_t n_signs = weir_rotation_sign_count(max_cols);
    *e = (weir_encoder){catalogue, weir_kernels_at(0), malloc(n_signs * sizeof *e->signs)};
    if (!e->signs) return weir_fail_memory(err);
    weir_rotation_signs(e->signs, n_signs);
    return WEIR_OK;
}

void weir_encoder_free(weir_encoder *e)
{
    free(e->signs);
    e->signs = NULL;
}

weir_status weir_encoder_find(const weir_encoder *e, const weir_tensor_spec *spec,
                              const weir_storage *storage, uint32_t record, uint32_t matrix,
                              uint32_t group, weir_published *needed, weir_error *err)
{
    const weir_status st = weir_catalogue_find(e->catalogue, spec, matrix, group, needed, err);
    if (st || spec->role == WEIR_ROLE_EXPERTS || spec->origins[0].transposed) return st;
    const uint64_t start = (uint64_t)record * storage->record_rows * spec->cols,
                   end = start + (uint64_t)weir_record_rows(spec, storage, record) * spec->cols,
                   first = start / needed->cols;
    *needed =
        weir_published_rows(needed, first, (uint32_t)(weir_ceil_div(end, needed->cols) - first));
    return WEIR_OK;
}

typedef struct {
    uint8_t *published; /* the rows of one matrix that a record needs, as read */
    float *rearranged;  /* the same transposed or cut anew, if they are to be */
    float *tile;        /* [16][padded cols] */
    float *inverse_gains;
    void *search;
} workspace;

static workspace layout(const weir_encoder *e, const weir_tensor_spec *spec,
                        const weir_storage *storage, weir_arena *arena)
{
    uint64_t room = 0;
    uint32_t widest = WEIR_BLOCK_COLS;
    bool is_rearranged = false;
    for (uint32_t m = 0; m < weir_spec_matrices(spec); m++) {
        weir_published p = {0};
        if (weir_encoder_find(e, spec, storage, 0, m, 0, &p, NULL)) continue;
        const bool is_recut = p.cols != spec->origins[m].cols;
        /* Other records may straddle one more row, and other groups may be in any format. */
        const uint64_t rows = p.rows + is_recut;
        room = WEIR_MAX(room, weir_gather_room(p.format, rows, p.cols));
        if (spec->n_groups > 1)
            room = WEIR_MAX(room, weir_gather_room(WEIR_F32, rows, p.cols) +
                                      weir_gather_room(WEIR_FP8_32, 1, p.cols));
        widest = WEIR_MAX(widest, WEIR_MAX(p.cols, weir_spec_cols(spec, m)));
        is_rearranged |= is_recut || spec->origins[m].transposed;
    }
    const uint32_t cols = weir_padded_cols(widest);
    const bool tiled = weir_format_is_tiled(storage->format);
    workspace w;
    weir_arena_align(arena, WEIR_IO_ALIGNMENT);
    w.published = weir_arena_take(arena, 1, room);
    w.rearranged = weir_arena_f32(arena, is_rearranged ? storage->record_rows : 0, spec->cols);
    w.tile = weir_arena_f32(arena, tiled ? WEIR_TILE_ROWS : 1, cols);
    w.inverse_gains = weir_arena_f32(arena, 1, cols);
    w.search = weir_arena_take(arena, tiled, weir_encode_scratch_bytes(cols));
    return w;
}

static uint8_t *layout_table(const weir_tensor_spec *spec, const weir_storage *storage,
                             weir_arena *arena)
{
    weir_arena_align(arena, WEIR_IO_ALIGNMENT);
    return weir_arena_take(arena, 1, weir_table_room(storage->record_rows, spec->cols));
}

void weir_encoder_plan(const weir_encoder *e, const weir_tensor_spec *spec,
                       const weir_storage *storage, weir_arena *scratch)
{
    if (spec->role == WEIR_ROLE_TABLE)
        layout_table(spec, storage, scratch);
    else
        layout(e, spec, storage, scratch);
}

/* Columns of what was read, from `first_row` on, become the rows of `shape`. */
static void transpose(const weir_matrix *read, uint32_t first_row, const weir_matrix *shape,
                      const workspace *w)
{
    for (size_t c = 0; c < shape->cols; c++) {
        weir_matrix_row(read, (uint32_t)c, w->tile);
        for (size_t r = 0; r < shape->rows; r++)
            w->rearranged[r * shape->cols + c] = w->tile[first_row + r];
    }
}

/* The same values in the same order, in rows of another length. */
static void recut(const weir_matrix *read, uint32_t first_row, const weir_matrix *shape,
                  const workspace *w)
{
    const size_t count = (size_t)shape->rows * shape->cols;
    size_t skipped = (size_t)first_row * shape->cols % read->cols;
    for (size_t done = 0, r = 0; done < count; r++, skipped = 0) {
        const size_t n = WEIR_MIN(read->cols - skipped, count - done);
        weir_matrix_row(read, (uint32_t)r, w->tile);
        memcpy(w->rearranged + done, w->tile + skipped, n * sizeof(float));
        done += n;
    }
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
                         bool has_gains, weir_format format, uint8_t *into)
{
    const uint32_t padded = weir_padded_cols(rows->cols);
    for (uint32_t first = 0; first < rows->rows;
         first += WEIR_TILE_ROWS, into += weir_tile_bytes(format, padded)) {
        for (uint32_t r = 0; r < WEIR_TILE_ROWS; r++) {
            float *row = w->tile + (size_t)r * padded;
            if (first + r >= rows->rows) {
                memset(row, 0, padded * sizeof *row);
                continue;
            }
            load_padded(rows, first + r, row);
            if (has_gains) e->kernels->multiply(row, row, w->inverse_gains, 1, rows->cols);
            weir_rotate(e->kernels, e->signs, row, padded);
        }
        if (!e->kernels->encode_tile(format, w->tile, padded, into, w->search)) return false;
    }
    return true;
}

static void unfold(weir_folding folding, float *values, size_t n)
{
    for (size_t i = 0; folding != WEIR_UNFOLDED && i < n; i++)
        values[i] = folding == WEIR_NEGATED_EXP ? (float)weir_ln(-(double)values[i]) : 1;
}

typedef struct {
    const weir_encoder *encoder;
    const weir_shard_reader *reader;
    const weir_tensor_spec *spec;
    const weir_storage *storage;
    uint32_t record;
    const weir_tiler *tiler;
    workspace w;
} record_job;

/* Fills `target`, whose data lies in the record being made. */
static weir_status fill_matrix(const record_job *job, uint32_t matrix, uint32_t group,
                               const weir_matrix *target, const float *gains, weir_error *err)
{
    const weir_encoder *e = job->encoder;
    const workspace *w = &job->w;
    const weir_origin *origin = &job->spec->origins[matrix];
    uint8_t *into = (uint8_t *)target->data;
    weir_published published;
    weir_matrix rows;
    weir_status st =
        weir_encoder_find(e, job->spec, job->storage, job->record, matrix, group, &published, err);
    if (!st) st = weir_gather(job->reader, &published, 1, w->published, &rows, err);
    if (st) return st;
    if (origin->transposed || rows.cols != origin->cols) {
        const uint32_t first_row =
            weir_spec_is_grouped(job->spec) ? 0 : job->record * job->storage->record_rows;
        (rows.cols == origin->cols ? transpose : recut)(&rows, first_row, target, w);
        rows = weir_matrix_at(WEIR_F32, target->rows, target->cols, (const void *)w->rearranged);
    }
    if (weir_format_is_tiled(target->format)) {
        const weir_tiler *tiler = job->tiler;
        if (gains) find_gains(&rows, w, (float *)gains);
        if ((tiler &&
             tiler->encode(tiler->user, matrix, &rows, gains ? w->inverse_gains : NULL, target)) ||
            encode_tiles(e, &rows, w, gains, target->format, into))
            return WEIR_OK;
        return weir_fail(
            err, WEIR_E_CORRUPT, "%s: %s has weights that are not finite; download it again",
            weir_shard_at(&e->catalogue->shards, published.values.shard)->name, published.name);
    }
    if (rows.format == target->format && origin->folding == WEIR_UNFOLDED) {
        weir_matrix_copy(target, &rows);
        return WEIR_OK;
    }
    for (uint32_t r = 0; r < rows.rows; r++) {
        weir_matrix_row(&rows, r, w->tile);
        unfold(origin->folding, w->tile, rows.cols);
        weir_row_store(target->format, w->tile, rows.cols,
                       into + weir_matrix_bytes(target->format, r, rows.cols));
    }
    return WEIR_OK;
}

weir_status weir_encoder_fill(const weir_encoder *e, const weir_shard_reader *reader,
                              const weir_tensor_spec *spec, const weir_storage *storage,
                              uint32_t record, const weir_tiler *tiler, uint8_t *into,
                              weir_arena scratch, weir_error *err)
{
    if (spec->role == WEIR_ROLE_TABLE)
        return weir_table_convert(reader, e->catalogue, spec, storage->format,
                                  record * storage->record_rows,
                                  weir_record_rows(spec, storage, record),
                                  layout_table(spec, storage, &scratch), into, err);
    const record_job job = {
        e, reader, spec, storage, record, tiler, layout(e, spec, storage, &scratch)};
    weir_status st = WEIR_OK;
    if (spec->role == WEIR_ROLE_EXPERTS) {
        const weir_expert expert = weir_record_expert(spec, storage, into);
        for (uint32_t m = 0; !st && m < WEIR_EXPERT_MATRICES; m++)
            st = fill_matrix(&job, m, record, &expert.matrices[m],
                             m == WEIR_DOWN ? expert.gains : NULL, err);
        return st;
    }
    for (uint32_t group = 0; !st && group < spec->n_groups; group++) {
        weir_matrix target = weir_record_group(spec, storage->format, into, group);
        target.rows = weir_record_rows(spec, storage, record);
        st = fill_matrix(&job, 0, group, &target, NULL, err);
    }
    return st;
}

#include "vision/stages.h"

#include <float.h>
#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "ops/matmul.h"

/* The publisher's code fixes these; its config states neither. */
#define NORM_EPSILON FLT_EPSILON
#define ROTARY_BASE 10000.0F

weir_scratch weir_scratch_layout(weir_arena *arena, const weir_tower *t, uint32_t thread)
{
    const weir_vision_config *c = t->weights->config;
    const uint32_t widest =
        WEIR_MAX(t->ops.max_cols, 2 * c->n_heads * c->head_width + WEIR_TILE_ROWS);
    /* An odd number of cache lines, so that rows do not compete for cache sets. */
    weir_scratch d = {.thread = thread, .stride = weir_round_up(widest, 16) | 16};
    d.a = weir_arena_f32(arena, WEIR_MAX_RUN, d.stride);
    d.b = weir_arena_f32(arena, WEIR_MAX_RUN, d.stride);
    d.inputs = weir_inputs_layout(arena, &t->ops, WEIR_MAX_RUN, t->ops.max_cols);
    d.attention = weir_arena_f32(arena, 1, weir_patch_attend_scratch_floats(c->head_width));
    return d;
}

typedef struct {
    float *data;
    size_t stride;
} rows;

static float *row_at(rows r, size_t i) { return r.data + i * r.stride; }
static rows rows_from(float *all, size_t width, size_t first)
{
    return (rows){all + first * width, width};
}

static void multiply(const weir_tower *t, const weir_scratch *d, weir_matrix matrix, rows in,
                     uint32_t n, rows out)
{
    weir_inputs inputs = d->inputs;
    inputs.cols = matrix.cols;
    for (uint32_t i = 0; i < n; i++) {
        if (weir_format_is_tiled(matrix.format))
            weir_inputs_set(&t->ops, d->thread, &inputs, i, row_at(in, i));
        else
            inputs.rows[i] = (weir_input){.values = row_at(in, i)};
    }
    weir_matmul_here(&t->ops, d->thread,
                     &(weir_matmul){matrix, inputs.rows, n, out.data, out.stride});
}

static void normalise(const weir_tower *t, uint32_t norm, float epsilon, rows in, uint32_t n,
                      rows out)
{
    for (uint32_t i = 0; i < n; i++)
        weir_rms_norm(t->ops.kernels, row_at(out, i), row_at(in, i),
                      weir_vision_gain(t->weights, norm), t->weights->loaded[norm].cols, epsilon);
}

static void add_to_stream(const weir_tower *t, rows x, rows change, uint32_t n)
{
    for (uint32_t i = 0; i < n; i++)
        t->ops.kernels->add_scaled(row_at(x, i), row_at(change, i), 1, x.stride);
}

/* Where index `i` of `n` reads among a table's entries: bilinearly, with no antialiasing. */
typedef struct {
    uint32_t entries[2];
    float weights[2];
} table_reading;

static table_reading read_at(uint32_t i, uint32_t n, uint32_t n_entries)
{
    const float at = fmaxf(0, ((float)i + 0.5F) * ((float)n_entries / (float)n) - 0.5F);
    const uint32_t below = WEIR_MIN((uint32_t)at, n_entries - 1);
    const float past = at - (float)below;
    return (table_reading){{below, WEIR_MIN(below + 1, n_entries - 1)}, {1 - past, past}};
}

void weir_embed_patches(const weir_tower *t, const weir_scratch *d, uint32_t first, uint32_t n)
{
    const weir_vision_config *c = t->weights->config;
    const rows x = rows_from(t->x, c->width, first), patches = {d->a, d->stride};
    weir_matrix matrix = t->weights->loaded[WEIR_PATCH_MATRIX];
    matrix.rows = c->width;
    matrix.cols = weir_patch_values(c);
    for (uint32_t i = 0; i < n; i++)
        weir_patch_read(c, t->picture, weir_patch_place(t->picture, first + i), row_at(patches, i));
    multiply(t, d, matrix, patches, n, x);
    for (uint32_t i = 0; i < n; i++) {
        const weir_place place = weir_patch_place(t->picture, first + i);
        const table_reading down = read_at(place.row, t->picture->rows, c->table_rows),
                            across = read_at(place.col, t->picture->cols, c->table_cols);
        for (int corner = 0; corner < 4; corner++) {
            weir_matrix_row(&t->weights->loaded[WEIR_PATCH_TABLE],
                            down.entries[corner / 2] * c->table_cols + across.entries[corner % 2],
                            d->b);
            t->ops.kernels->add_scaled(row_at(x, i), d->b,
                                       down.weights[corner / 2] * across.weights[corner % 2],
                                       c->width);
        }
    }
}

void weir_make_turns(const weir_tower *t)
{
    const uint32_t width = t->weights->config->head_width;
    float *turn = t->turns;
    for (uint32_t at = 0; at < WEIR_MAX(t->picture->rows, t->picture->cols); at++) {
        for (uint32_t i = 0; i < width; i += 4) {
            const float period = (float)weir_pow(ROTARY_BASE, (float)i / (float)width);
            const weir_phasor phasor = weir_sincosf((float)at * (1 / period));
            *turn++ = phasor.cosine;
            *turn++ = phasor.sine;
        }
    }
}

static void turn_pair(float *pair, const float *turn)
{
    const float a = pair[0], b = pair[1], cosine = turn[0], sine = turn[1];
    pair[0] = a * cosine - b * sine;
    pair[1] = a * sine + b * cosine;
}

/* In every head, pairs turn by the patch's column and by its row, alternately. */
static void turn_heads(const weir_tower *t, rows heads, uint32_t first, uint32_t n)
{
    const size_t n_heads = t->weights->config->n_heads, half = t->weights->config->head_width / 2;
    for (uint32_t i = 0; i < n; i++) {
        const weir_place place = weir_patch_place(t->picture, first + i);
        float *four = row_at(heads, i);
        for (size_t head = 0; head < n_heads; head++) {
            for (size_t j = 0; j < half; j += 2, four += 4) {
                turn_pair(four, t->turns + place.col * half + j);
                turn_pair(four + 2, t->turns + place.row * half + j);
            }
        }
    }
}

/* Outputs `from` to `to` of the block's joined projection. They lie in the scratch's `a`. */
static rows project_heads(const weir_tower *t, const weir_scratch *d, uint32_t first, uint32_t n,
                          uint32_t from, uint32_t to)
{
    const rows normalised = {d->b, d->stride};
    const uint32_t start = from / WEIR_TILE_ROWS * WEIR_TILE_ROWS; /* tiles cannot be cut */
    weir_matrix matrix = t->weights->loaded[WEIR_BLOCK_QKV];
    matrix.data += weir_matrix_bytes(matrix.format, start, matrix.cols);
    matrix.rows = to - start;
    normalise(t, WEIR_BLOCK_ATTENTION_NORM, NORM_EPSILON, rows_from(t->x, matrix.cols, first), n,
              normalised);
    multiply(t, d, matrix, normalised, n, (rows){d->a, d->stride});
    return (rows){d->a + (from - start), d->stride};
}

void weir_store_keys(const weir_tower *t, const weir_scratch *d, uint32_t first, uint32_t n)
{
    const weir_vision_config *c = t->weights->config;
    const uint32_t all_heads = c->n_heads * c->head_width;
    const rows keys = project_heads(t, d, first, n, all_heads, 3 * all_heads);
    turn_heads(t, keys, first, n);
    for (uint32_t head = 0; head < c->n_heads; head++) {
        const float *own = keys.data + (size_t)head * c->head_width;
        weir_patch_cache_write(&t->cache, head, first, n, own, own + all_heads, keys.stride);
    }
}

/* 0.5x (1 + tanh(u)) is x sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3). */
static void gelu_by_tanh(const weir_kernels *k, float *x, float *work, size_t n)
{
    const float slope = 1.5957691216F;
    k->multiply(work, x, x, slope * 0.044715F, n);
    k->multiply(work, work, x, 1, n);
    k->add_scaled(work, x, slope, n);
    k->sigmoid(work, work, n);
    k->multiply(x, x, work, 1, n);
}

void weir_finish_block(const weir_tower *t, const weir_scratch *d, uint32_t first, uint32_t n)
{
    const weir_vision_config *c = t->weights->config;
    const weir_matrix *matrices = t->weights->loaded;
    const rows x = rows_from(t->x, c->width, first), a = {d->a, d->stride}, b = {d->b, d->stride};
    const rows queries = project_heads(t, d, first, n, 0, c->n_heads * c->head_width);
    turn_heads(t, queries, first, n);
    for (uint32_t head = 0; head < c->n_heads; head++)
        weir_patch_attend(t->ops.kernels, &t->cache, head,
                          queries.data + (size_t)head * c->head_width, queries.stride, n,
                          d->attention);
    multiply(t, d, matrices[WEIR_BLOCK_OUT], queries, n, b);
    add_to_stream(t, x, b, n);

    normalise(t, WEIR_BLOCK_MLP_NORM, NORM_EPSILON, x, n, b);
    multiply(t, d, matrices[WEIR_BLOCK_UP], b, n, a);
    for (uint32_t i = 0; i < n; i++)
        gelu_by_tanh(t->ops.kernels, row_at(a, i), d->b, c->hidden_width);
    multiply(t, d, matrices[WEIR_BLOCK_DOWN], a, n, b);
    add_to_stream(t, x, b, n);
}

void weir_merge_patches(const weir_tower *t, const weir_scratch *d, uint32_t first, uint32_t n)
{
    const size_t width = t->weights->config->width, merged = WEIR_MERGED * width;
    const rows x = rows_from(t->x, merged, first), patches = {x.data, width}, a = {d->a, d->stride};
    normalise(t, WEIR_PROJECTOR_NORM, NORM_EPSILON, patches, WEIR_MERGED * n, patches);
    if (t->merged) memcpy(t->merged + first * merged, x.data, n * merged * sizeof(float));
    multiply(t, d, t->weights->loaded[WEIR_PROJECTOR_MATRIX], x, n, a);
    for (uint32_t i = 0; i < n; i++) {
        const float *in = row_at(a, i);
        for (size_t j = 0; j < merged; j++) /* unlike the blocks', this GELU is the exact one */
            row_at(x, i)[j] = 0.5F * in[j] * (1 + weir_erff(in[j] * (float)M_SQRT1_2));
    }
}

void weir_project_positions(const weir_tower *t, const weir_scratch *d, uint32_t first, uint32_t n)
{
    const weir_matrix matrix = t->weights->loaded[WEIR_PROJECTOR_MATRIX];
    const rows out = rows_from(t->embeddings, matrix.rows, first);
    multiply(t, d, matrix, rows_from(t->x, matrix.cols, first), n, out);
    normalise(t, WEIR_PROJECTOR_NORM, t->weights->config->projector_epsilon, out, n, out);
}

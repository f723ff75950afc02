#include "vision/weights.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

enum { OUTER_TENSORS = 2 /* in a stage that is not a block */, OUTER_STAGES = 3 };

static void add(weir_vision_weights *w, const char *scope, const char *name, uint32_t rows,
                uint32_t cols)
{
    weir_tensor_spec *spec = &w->specs[w->n_tensors];
    *spec = (weir_tensor_spec){.role = WEIR_ROLE_PUBLISHED,
                               .layer = WEIR_LAYER_VISION,
                               .n_groups = 1,
                               .rows = rows,
                               .cols = cols};
    snprintf(spec->name, sizeof spec->name, "%s.%s.weight", scope, name);
    spec->origins[0] = (weir_origin){.rows = rows, .cols = cols};
    memcpy(spec->origins[0].name, spec->name, sizeof spec->name);
    w->tensors[w->n_tensors++].spec = spec;
}

/* A shape is the published one, with all but its last dimension joined. */
static void list_tensors(weir_vision_weights *w)
{
    const weir_vision_config *c = w->config;
    const uint32_t width = c->width, heads = c->n_heads * c->head_width,
                   merged = WEIR_MERGED * width;
    add(w, "vision_tower.patch_embed", "proj", width * WEIR_COLOURS * c->patch, c->patch);
    add(w, "vision_tower.patch_embed", "pos_emb", c->table_rows * c->table_cols, width);
    for (uint32_t i = 0; i < c->n_blocks; i++) {
        char block[48];
        snprintf(block, sizeof block, "vision_tower.encoder.blocks.%u", i);
        add(w, block, "norm0", 1, width);
        add(w, block, "wqkv", 3 * heads, width);
        add(w, block, "wo", width, heads);
        add(w, block, "norm1", 1, width);
        add(w, block, "mlp.fc0", c->hidden_width, width);
        add(w, block, "mlp.fc1", width, c->hidden_width);
    }
    add(w, "vision_tower.encoder", "final_layernorm", 1, width);
    add(w, "mm_projector", "proj.0", merged, merged);
    add(w, "mm_projector", "post_norm", 1, c->text_width);
    add(w, "mm_projector", "proj.2", c->text_width, merged);
}

static weir_status list(weir_vision_weights *w, const weir_vision_config *config,
                        const weir_folder *folder, weir_error *err)
{
    const size_t count = OUTER_STAGES * OUTER_TENSORS + config->n_blocks * WEIR_STAGE_TENSORS;
    *w = (weir_vision_weights){.config = config,
                               .path = folder->path,
                               .specs = calloc(count, sizeof *w->specs),
                               .tensors = calloc(count, sizeof *w->tensors)};
    if (!w->specs || !w->tensors) return weir_fail_memory(err);
    list_tensors(w);
    for (size_t t = 0; t < count; t++) {
        bool has;
        const weir_status st = weir_folder_has(folder, &w->specs[t], &has, err);
        if (st || has) return st;
    }
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s takes no images: it has no weights for its vision tower; convert a "
                     "checkpoint that has them",
                     folder->path);
}

weir_status weir_vision_weights_check(const weir_vision_config *config, const weir_folder *folder,
                                      bool *has_tower, weir_error *err)
{
    weir_vision_weights w;
    weir_inspection unused;
    weir_status st = list(&w, config, folder, err);
    *has_tower = st != WEIR_E_UNSUPPORTED;
    for (uint32_t t = 0; !st && t < w.n_tensors; t++)
        st = weir_catalogue_inspect(&folder->catalogue, &w.specs[t], &unused, NULL, err);
    weir_vision_weights_close(&w);
    return st;
}

weir_status weir_vision_weights_open(weir_vision_weights *w, const weir_vision_config *config,
                                     const weir_folder *folder, weir_error *err)
{
    weir_status st = list(w, config, folder, err);
    /* No log: the model's own store has given any notice about this folder. */
    if (!st)
        st = weir_store_open(folder, w->tensors, w->n_tensors, WEIR_PRECISION_EXACT, (weir_log){0},
                             &w->store, err);
    if (st) weir_folder_reword(folder, err);
    for (const weir_tensor *t = w->tensors; !st && t < w->tensors + w->n_tensors; t++)
        if (!weir_format_is_float(t->storage.format))
            return weir_fail(err, WEIR_E_UNSUPPORTED,
                             "%s: %s is quantised; convert the model again", folder->path,
                             t->spec->name);
    return st;
}

void weir_vision_weights_close(weir_vision_weights *w)
{
    weir_store_close(w->store);
    free(w->tensors);
    free(w->specs);
    *w = (weir_vision_weights){0};
}

static const weir_tensor *stage_start(const weir_vision_weights *w, uint32_t stage)
{
    const size_t n_blocks = stage ? WEIR_MIN(stage - 1, w->config->n_blocks) : 0;
    return w->tensors + n_blocks * WEIR_STAGE_TENSORS + (stage - n_blocks) * OUTER_TENSORS;
}

/* Gives `loaded` its formats and places. Pixels deserve floats, and their matrix is small. */
static uint32_t layout_stage(weir_vision_weights *w, weir_arena *arena, const weir_ops *ops,
                             uint32_t stage)
{
    uint32_t n = 0;
    for (const weir_tensor *t = stage_start(w, stage); t < stage_start(w, stage + 1); t++) {
        const uint32_t rows = t->spec->rows, cols = t->spec->cols;
        const weir_format format = rows == 1              ? WEIR_F32
                                   : !stage || ops->exact ? t->storage.format
                                                          : WEIR_INT8;
        w->loaded[n++] = weir_matrix_at(
            format, rows, cols, weir_arena_take(arena, 1, weir_matrix_bytes(format, rows, cols)));
    }
    return n;
}

static size_t tile_floats(uint32_t cols) { return (size_t)WEIR_TILE_ROWS * weir_padded_cols(cols); }

void weir_vision_weights_layout(weir_vision_weights *w, weir_arena *arena, const weir_ops *ops)
{
    uint64_t stage_bytes = 0, record_bytes = 0;
    for (uint32_t stage = 0; stage < w->config->n_blocks + OUTER_STAGES; stage++) {
        weir_arena counter = {0};
        layout_stage(w, &counter, ops, stage);
        stage_bytes = WEIR_MAX(stage_bytes, counter.used);
    }
    for (uint32_t t = 0; t < w->n_tensors; t++)
        record_bytes = WEIR_MAX(record_bytes, w->tensors[t].storage.stride);
    weir_arena_align(arena, WEIR_IO_ALIGNMENT);
    w->record = weir_arena_take(arena, 1, record_bytes);
    w->stage = (weir_arena){weir_arena_take(arena, 1, stage_bytes), 0, stage_bytes};
    w->encoding_stride =
        tile_floats(ops->max_cols) * sizeof(float) + weir_encode_scratch_bytes(ops->max_cols);
    w->encoding = weir_arena_take(arena, ops->exact ? 0 : ops->n_threads, w->encoding_stride);
}

typedef struct {
    const weir_vision_weights *weights;
    const weir_ops *ops;
    weir_matrix from;
    uint8_t *to;
    atomic_bool failed;
} encode_job;

static void encode_task(void *argument, uint32_t tile, uint32_t thread)
{
    encode_job *job = argument;
    const weir_ops *ops = job->ops;
    const uint32_t cols = job->from.cols, padded = weir_padded_cols(cols),
                   first = tile * WEIR_TILE_ROWS;
    float *rows = (void *)(job->weights->encoding + thread * job->weights->encoding_stride);
    memset(rows, 0, tile_floats(cols) * sizeof *rows);
    for (uint32_t r = 0; r < WEIR_TILE_ROWS && first + r < job->from.rows; r++) {
        weir_matrix_row(&job->from, first + r, rows + (size_t)r * padded);
        weir_rotate(ops->kernels, ops->signs, rows + (size_t)r * padded, padded);
    }
    if (!ops->kernels->encode_tile(WEIR_INT8, rows, cols,
                                   job->to + tile * weir_tile_bytes(WEIR_INT8, cols),
                                   rows + tile_floats(cols)))
        job->failed = true;
}

static weir_status load_tensor(const weir_vision_weights *w, const weir_ops *ops,
                               const weir_tensor *t, const weir_matrix *place, weir_error *err)
{
    for (uint32_t r = 0; r < t->storage.n_records; r++) {
        const weir_status st = weir_store_read(w->store, t->first_record + r, w->record, err);
        if (st) return st;
        const uint64_t first_row = (uint64_t)r * t->storage.record_rows;
        const weir_matrix from = weir_tensor_rows(t, r, w->record);
        uint8_t *to =
            (uint8_t *)place->data + weir_matrix_bytes(place->format, first_row, from.cols);
        if (place->format == from.format) {
            memcpy(to, from.data, weir_matrix_bytes(from.format, from.rows, from.cols));
        } else if (place->format == WEIR_F32) {
            weir_matrix_row(&from, 0, (void *)to);
        } else {
            encode_job job = {w, ops, from, to, false};
            weir_pool_run(ops->pool, encode_task, &job,
                          (uint32_t)weir_ceil_div(from.rows, WEIR_TILE_ROWS));
            if (job.failed)
                return weir_fail(err, WEIR_E_CORRUPT,
                                 "%s: %s has a weight that is not finite; get the checkpoint again",
                                 w->path, t->spec->name);
        }
    }
    return WEIR_OK;
}

weir_status weir_vision_weights_load(weir_vision_weights *w, const weir_ops *ops, uint32_t stage,
                                     weir_error *err)
{
    weir_arena arena = w->stage;
    const uint32_t n = layout_stage(w, &arena, ops, stage);
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < n; i++)
        st = load_tensor(w, ops, stage_start(w, stage) + i, &w->loaded[i], err);
    return st;
}

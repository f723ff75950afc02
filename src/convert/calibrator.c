#include "convert/calibrator.h"

#include <string.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "calibration/expert.h"
#include "calibration/step.h"
#include "convert/calibration_job.h"
#include "os/pages.h"

enum { EXPERT_SLOTS = 8, EXPERT_READERS = 2, NO_LAYER = WEIR_MAX_LAYERS };

typedef struct {
    weir_written *written;
    weir_workers *workers;
    const weir_blueprint *bp;
    const weir_corpus *corpus;
    weir_corpus_step step;
    weir_ops lone_ops; /* for work within one task */
    weir_covariance covariance;
    uint32_t
        inputs_checksum; /* of what that was factored for; the projections of one input share it */
    bool is_factored;
    /* For the even layers and the odd: a block's output is added when the next block begins. */
    uint8_t *trunks[2];
    bool *is_made; /* [weir_tensor_id] */
    weir_cache_shape cache;
    uint32_t layer;     /* in hand; NO_LAYER at first */
    bool is_done;       /* before the last layer, since the rest were there already */
    weir_error failure; /* between two blocks; the step then stops as if cancelled */
} calibrator;

/* Whether a tensor is resident during a layer; for WEIR_LAYER_OUTER, throughout. Integers are,
 * since the pass starts by hashing its tokens with them. */
static bool is_in_trunk(const weir_blueprint *bp, const weir_tensor *tensors, size_t id,
                        uint32_t layer)
{
    const weir_tensor_spec *spec = tensors[id].spec;
    return (spec->origins[0].n_words ? WEIR_LAYER_OUTER : spec->layer) == layer &&
           !weir_spec_is_linkable(spec) && id != WEIR_EMBEDDING && id != bp->head;
}

static bool is_calibrated(const calibrator *c, const weir_tensor *t)
{
    return weir_is_calibrated(c->bp, t->spec, t->storage.format);
}

/* ---- Memory ---- */

static void layout_trunk(const calibrator *c, uint32_t layer, weir_arena *arena)
{
    weir_tensor *tensors = c->written->tensors;
    for (size_t id = 0; id < c->written->order->n_specs; id++)
        if (is_in_trunk(c->bp, tensors, id, layer))
            tensors[id].resident = weir_arena_take(
                arena, 1, weir_tensor_payload(tensors[id].spec, &tensors[id].storage));
}

static void layout(calibrator *c, uint32_t n_threads, weir_arena *arena)
{
    const weir_written *w = c->written;
    weir_ops ops = {.kernels = weir_kernels_at(0),
                    .n_threads = n_threads,
                    .kv_format = WEIR_INT8,
                    .max_cols = c->bp->max_cols};
    uint32_t widest = 0;
    for (const weir_tensor *t = w->tensors; t < w->tensors + w->order->n_specs; t++) {
        ops.grouped |= weir_format_is_grouped(t->storage.format);
        if (is_calibrated(c, t)) widest = WEIR_MAX(widest, t->spec->cols);
        if (t->spec->role == WEIR_ROLE_EXPERTS)
            c->cache.slot_bytes = WEIR_MAX(c->cache.slot_bytes, t->storage.stride);
    }
    uint64_t trunk_bytes[2] = {0};
    for (uint32_t layer = 0; layer < c->bp->n_layers; layer++) {
        weir_arena trunk = {0};
        layout_trunk(c, layer, &trunk);
        trunk_bytes[layer % 2] = WEIR_MAX(trunk_bytes[layer % 2], trunk.used);
    }
    c->step = weir_corpus_step_layout(arena, c->bp, ops, c->corpus->n_windows,
                                      weir_corpus_tokens(c->corpus));
    c->covariance = weir_covariance_layout(arena, widest);
    c->is_made = weir_arena_take(arena, w->order->n_specs, sizeof *c->is_made);
    for (size_t i = 0; i < 2; i++) c->trunks[i] = weir_arena_take(arena, 1, trunk_bytes[i]);
    layout_trunk(c, WEIR_LAYER_OUTER, arena);
}

static calibrator new_calibrator(weir_written *written, weir_workers *workers)
{
    const weir_calibration_job *job = written->order->calibration;
    return (calibrator){.written = written,
                        .workers = workers,
                        .bp = job->blueprint,
                        .corpus = &job->corpus,
                        .layer = NO_LAYER,
                        .cache = {.n_slots = EXPERT_SLOTS,
                                  .n_readers = EXPERT_READERS,
                                  .half_life = weir_lfru_half_life(EXPERT_SLOTS)}};
}

/* A trunk matrix is made a band of rows at a time, however its file cuts it. */
static weir_placed in_bands(const weir_tensor *t)
{
    const weir_format format = t->storage.format;
    return (weir_placed){
        t->spec,
        .storage = weir_storage_cut(t->spec, format,
                                    weir_matrix_bytes(format, WEIR_FEEDBACK_ROWS, t->spec->cols))};
}

weir_calibration_memory weir_plan_calibration(weir_written *written, uint32_t n_threads)
{
    calibrator c = new_calibrator(written, NULL);
    const weir_supplier *supplier = &written->order->supplier;
    const size_t n_tensors = written->order->n_specs;
    weir_arena shared = {0};
    layout(&c, n_threads, &shared);
    weir_calibration_memory cost = {
        .shared_bytes = shared.used + weir_row_reader_footprint(written->tensors, n_tensors)};
    uint32_t n_records = 0;
    for (const weir_tensor *t = written->tensors; t < written->tensors + n_tensors; t++) {
        n_records += t->storage.n_records;
        if (!is_calibrated(&c, t)) continue;
        const bool is_expert = t->spec->role == WEIR_ROLE_EXPERTS;
        const weir_placed placed =
            is_expert ? *written->homes[t - written->tensors].placed : in_bands(t);
        weir_arena own = {.used = placed.storage.stride};
        if (is_expert)
            weir_expert_fit_layout(&own, &c.step.ops, t->spec, weir_corpus_tokens(c.corpus));
        else
            weir_feedback_layout(&own, t->spec->cols);
        supplier->plan(supplier->user, &placed, &own);
        weir_arena_align(&own, WEIR_IO_ALIGNMENT);
        cost.thread_bytes = WEIR_MAX(cost.thread_bytes, own.used);
    }
    cost.shared_bytes +=
        weir_cache_footprint(&c.cache, n_records) + weir_store_footprint(n_records);
    return cost;
}

/* ---- The trunk ---- */

typedef struct {
    const calibrator *c;
    const weir_tensor *tensor;
    weir_placed placed;
    bool is_written;
    const weir_covariance *covariance; /* NULL: it is not calibrated */
} trunk_job;

/* Copies a record into its place in a resident tensor, or out of there. */
static void copy_record(const weir_tensor *t, const weir_storage *storage, uint32_t record,
                        uint8_t *data, bool is_loading)
{
    const weir_tensor_spec *spec = t->spec;
    if (spec->n_groups > 1) {
        memcpy(is_loading ? (uint8_t *)t->resident : data, is_loading ? data : t->resident,
               weir_record_payload(spec, storage, 0));
        return;
    }
    const uint32_t n_rows = weir_record_rows(spec, storage, record);
    const weir_matrix all = weir_matrix_at(storage->format, spec->rows, spec->cols, t->resident),
                      held = weir_matrix_rows(&all, record * storage->record_rows, n_rows),
                      stored = weir_matrix_at(storage->format, n_rows, spec->cols, data);
    weir_matrix_copy(is_loading ? &held : &stored, is_loading ? &stored : &held);
}

typedef struct {
    const trunk_job *job;
    weir_feedback feedback;
} band_tiler;

static bool encode_band(void *user, uint32_t matrix, const weir_matrix *rows,
                        const float *inverse_gains, const weir_matrix *target)
{
    (void)matrix;
    const band_tiler *t = user;
    return weir_feedback_encode(&t->feedback, &t->job->c->lone_ops, t->job->covariance, rows,
                                inverse_gains, target);
}

static weir_status load_record(void *user, uint32_t record, weir_arena scratch, weir_error *err)
{
    const trunk_job *job = user;
    const weir_written *w = job->c->written;
    const weir_supplier *supplier = &w->order->supplier;
    const uint64_t stride = job->placed.storage.stride;
    uint8_t *data = memset(weir_arena_take(&scratch, 1, stride), 0, stride);
    band_tiler band = {.job = job};
    if (job->covariance) band.feedback = weir_feedback_layout(&scratch, job->placed.spec->cols);
    const weir_status st =
        job->is_written ? weir_store_read(w->store, job->tensor->first_record + record, data, err)
                        : supplier->fill(supplier->user, &job->placed, record,
                                         job->covariance ? &(weir_tiler){encode_band, &band} : NULL,
                                         data, scratch, err);
    if (!st) copy_record(job->tensor, &job->placed.storage, record, data, true);
    return st;
}

static weir_status load_tensor(const calibrator *c, size_t id, const weir_covariance *covariance,
                               weir_error *err)
{
    const weir_tensor *t = &c->written->tensors[id];
    const weir_home home = c->written->homes[id];
    trunk_job job = {c, t, covariance ? in_bands(t) : *home.placed, home.file->finished,
                     covariance};
    c->is_made[id] = true;
    return weir_run_tasks(c->workers, load_record, &job, job.placed.storage.n_records, err);
}

static weir_status check_progress(const calibrator *c, weir_error *err)
{
    return weir_report(&c->workers->progress, c->workers->done, c->workers->total, err);
}

static weir_status measure(calibrator *c, const weir_input *inputs, uint32_t n_rows, uint32_t cols,
                           weir_error *err)
{
    c->is_factored = false;
    weir_covariance_clear(&c->covariance, cols);
    for (uint32_t first = 0; first < n_rows; first += WEIR_COVARIANCE_BATCH) {
        const weir_status st = check_progress(c, err);
        if (st) return st;
        weir_covariance_add(&c->covariance, &c->step.ops, inputs + first,
                            WEIR_MIN(WEIR_COVARIANCE_BATCH, n_rows - first));
    }
    return WEIR_OK;
}

static weir_status on_projection(void *user, weir_tensor_id id, const weir_input *inputs,
                                 uint32_t n_rows, weir_error *err)
{
    calibrator *c = user;
    if (c->failure.status) return weir_fail(err, WEIR_E_CANCELLED, "cancelled");
    if (c->is_made[id]) return WEIR_OK;
    const uint32_t cols = c->written->tensors[id].spec->cols;
    uint32_t checksum = 0;
    for (uint32_t row = 0; row < n_rows; row++)
        checksum = weir_crc32c(checksum, inputs[row].values, cols * sizeof(float));
    if (!c->is_factored || checksum != c->inputs_checksum || cols != c->covariance.cols) {
        const uint32_t n_trials = WEIR_MIN(n_rows / 4, WEIR_MAX_TRIALS);
        const weir_status st = measure(c, inputs, n_rows - n_trials, cols, err);
        if (st) return st;
        weir_covariance_hold_out(&c->covariance, &c->step.ops, inputs + n_rows - n_trials,
                                 n_trials);
        weir_covariance_shrink(&c->covariance, &c->step.ops, WEIR_TRUNK_SHRINKAGE);
        c->is_factored = weir_covariance_factor(&c->covariance, &c->step.ops);
        c->inputs_checksum = checksum;
    }
    return load_tensor(c, id, c->is_factored ? &c->covariance : NULL, err);
}

static weir_status fill_from_trunk(void *user, const weir_placed *placed, uint32_t record,
                                   uint8_t *into, weir_arena scratch, weir_error *err)
{
    (void)scratch, (void)err;
    const weir_written *w = user;
    copy_record(&w->tensors[placed->spec - w->order->specs], &placed->storage, record, into, false);
    return WEIR_OK;
}

/* ---- Experts ---- */

typedef struct {
    const calibrator *c;
    weir_routed_layer layer;
} experts_job;

static weir_status fill_expert(void *user, const weir_placed *placed, uint32_t record,
                               uint8_t *into, weir_arena scratch, weir_error *err)
{
    const experts_job *job = user;
    const weir_supplier *supplier = &job->c->written->order->supplier;
    weir_expert_fit fit =
        weir_expert_fit_layout(&scratch, &job->c->lone_ops, placed->spec, job->layer.rows->n_rows);
    const weir_tiler tiler = weir_expert_tiler(&fit, &job->layer, record, into);
    return supplier->fill(supplier->user, placed, record, &tiler, into, scratch, err);
}

static weir_status on_routes(void *user, const weir_routed_rows *rows, weir_error *err)
{
    calibrator *c = user;
    const weir_tensor *t = &c->written->tensors[rows->experts->tensor];
    weir_planned_file *file = c->written->homes[rows->experts->tensor].file;
    if (file->finished) return WEIR_OK;
    if (!is_calibrated(c, t)) return weir_make_file(c->workers, file, NULL, err);
    experts_job job = {c, {rows, c->written->tensors, &c->covariance}};
    const weir_status st = measure(c, rows->inputs, rows->n_rows, t->spec->cols, err);
    return st ? st : weir_make_file(c->workers, file, &(weir_filler){fill_expert, &job}, err);
}

/* ---- Layers ---- */

/* NULL if the layer has no trunk. */
static weir_planned_file *trunk_file(const calibrator *c, uint32_t layer)
{
    for (size_t id = 0; id < c->written->order->n_specs; id++)
        if (is_in_trunk(c->bp, c->written->tensors, id, layer)) return c->written->homes[id].file;
    return NULL;
}

/* Makes the layer's tensors resident; but with `waits`, not those that need to see their inputs. */
static weir_status load_trunk(const calibrator *c, uint32_t layer, bool waits, weir_error *err)
{
    const weir_written *w = c->written;
    weir_status st = WEIR_OK;
    for (size_t id = 0; !st && id < w->order->n_specs; id++) {
        if (!is_in_trunk(c->bp, w->tensors, id, layer) || c->is_made[id]) continue;
        if (!waits || w->homes[id].file->finished || !is_calibrated(c, &w->tensors[id]))
            st = load_tensor(c, id, NULL, err);
    }
    return st;
}

/* A short window leaves some matrices unused, such as an indexer's queries. */
static weir_status leave_layer(const calibrator *c, weir_error *err)
{
    weir_planned_file *file = trunk_file(c, c->layer);
    if (!file || file->finished) return WEIR_OK;
    const weir_status st = load_trunk(c, c->layer, false, err);
    return st ? st
              : weir_write_file(c->workers, file, &(weir_filler){fill_from_trunk, c->written}, err);
}

/* The block's reading runs before the step can be stopped, so its tensors get memory in any case.
 */
static void enter_block(void *user, const weir_block *block)
{
    calibrator *c = user;
    if (block->layer == c->layer) return;
    weir_error *err = &c->failure;
    weir_status st = leave_layer(c, err);
    c->layer = block->layer;
    layout_trunk(c, c->layer, &(weir_arena){c->trunks[c->layer % 2], .capacity = UINT64_MAX});
    c->is_done = !st && !weir_lacks_layers(c->written);
    weir_planned_file *file = trunk_file(c, c->layer);
    if (!st && file && !file->finished) st = weir_identify_file(c->workers, file, err);
    if (!st) load_trunk(c, c->layer, true, err);
}

static int should_stop(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    calibrator *c = user;
    return c->is_done || c->failure.status || check_progress(c, &c->failure);
}

static weir_status run_step(calibrator *c, weir_error *err)
{
    weir_written *w = c->written;
    const weir_ops *ops = &c->step.ops;
    weir_step step = {.tensors = w->tensors,
                      .token_classes = w->order->calibration->token_classes,
                      .progress = {should_stop, c},
                      .input_tap = &(weir_input_tap){on_projection, on_routes, c}};
    weir_status st = load_trunk(c, WEIR_LAYER_OUTER, false, err);
    if (!st)
        st = weir_row_reader_new(w->store, w->tensors, w->order->n_specs, ops->kernels, ops->signs,
                                 NULL, &step.rows, err);
    if (!st && c->cache.slot_bytes)
        st = weir_cache_new(w->store, &c->cache, NULL, &step.experts, err);
    if (!st) st = weir_corpus_step_run(&c->step, c->corpus, step, enter_block, c, err);
    weir_cache_free(step.experts);
    weir_row_reader_free(step.rows);
    if (c->is_done) return WEIR_OK;
    if (c->failure.status) return weir_fail(err, c->failure.status, "%s", c->failure.message);
    return st ? st : leave_layer(c, err);
}

/* The pass starts to read the embedding and every table before its first block. */
static weir_status write_lookups(const calibrator *c, weir_error *err)
{
    const weir_written *w = c->written;
    weir_status st = WEIR_OK;
    for (size_t id = 0; !st && id < w->order->n_specs; id++)
        if ((id == WEIR_EMBEDDING || w->tensors[id].spec->role == WEIR_ROLE_TABLE) &&
            !w->homes[id].file->finished)
            st = weir_make_file(c->workers, w->homes[id].file, NULL, err);
    return st;
}

weir_status weir_calibrate(weir_written *written, weir_workers *workers, weir_error *err)
{
    calibrator c = new_calibrator(written, workers);
    weir_status st = write_lookups(&c, err);
    if (st || !weir_lacks_layers(written)) return st;
    weir_arena memory = {0};
    weir_pool *lone = NULL; /* it has no threads, so any number may use it */
    layout(&c, workers->n_threads, &memory);
    if ((st = weir_written_open_store(written, err)) || (st = weir_arena_map(&memory, err)))
        return st;
    layout(&c, workers->n_threads, &memory);
    if (!(st = weir_pool_new(1, NULL, &lone, err))) {
        c.step.ops.pool = workers->pool;
        c.lone_ops = c.step.ops;
        c.lone_ops.pool = lone;
        c.lone_ops.n_threads = 1;
        st = run_step(&c, err);
    }
    weir_pool_free(lone);
    weir_arena_unmap(&memory);
    return st;
}

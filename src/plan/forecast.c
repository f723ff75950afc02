/* Predicts speed from a plan and a short probe: the real kernels are timed on matrices of each of
 * the model's formats and on its attention, and the drive on reads of its record size. */
#include "plan/probe.h"

#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "os/clock.h"
#include "os/pages.h"
#include "plan/attention_cost.h"
#include "plan/slicing.h"
#include "quant/ggml.h"

#define SLOW_DRIVE 1e9 /* bytes a second; any NVMe drive does better */
#define TIMED_SECONDS 0.06

enum {
    MAX_TIMED_INPUTS = 128, /* beyond this a product's time is in proportion to its inputs */
    TIMED_WORK = 1 << 30,   /* multiply-adds in a trial, at most */
    /* What the rest of a step costs, as passes over memory: for the recurrent state, reading it,
     * and reading and writing its copy; for each value that a matrix takes or gives. */
    STATE_PASSES = 3,
    VALUE_BYTES = 16,
};

typedef struct {
    const weir_description *d;
    const weir_layout *layout;
    uint64_t cache_bytes; /* once the prompt has its pages */
    weir_ops ops;
    weir_arena fixed, memory;
    uint64_t offset; /* in `memory`: trials move on, so that no weights are in the CPU's cache */
    float *values, *out;
    weir_inputs inputs;
    double memory_rate, float_rate;
    weir_rate disk;
} forecaster;

/* Whole blocks in every format of the model. */
static uint32_t timed_cols(const forecaster *f)
{
    return (uint32_t)weir_round_up(f->d->blueprint.width,
                                   f->layout->ops.grouped ? WEIR_GGML_MAX_COLS : 1);
}

static uint32_t timed_rows(const forecaster *f, uint32_t n_inputs)
{
    const uint64_t n_weights =
        WEIR_MIN((uint64_t)TIMED_WORK / WEIR_MAX(n_inputs, 16), f->memory.capacity / 8);
    return (uint32_t)weir_round_up(WEIR_MIN(n_weights / timed_cols(f), 1 << 16) + 1,
                                   WEIR_PANEL_ROWS);
}

static void layout_fixed(forecaster *f)
{
    weir_ops_layout(&f->ops, &f->fixed);
    f->values = weir_arena_f32(&f->fixed, MAX_TIMED_INPUTS, timed_cols(f));
    f->out = weir_arena_f32(&f->fixed, MAX_TIMED_INPUTS, timed_rows(f, 1));
    f->inputs = weir_inputs_layout(&f->fixed, &f->ops, MAX_TIMED_INPUTS, timed_cols(f));
}

/* Seconds for each weight of a product of about `n_weights`, which come from RAM. The size matters,
 * since the threads start and stop for each product. */
static double time_weights(forecaster *f, weir_format format, double n_inputs, uint64_t n_weights)
{
    const uint32_t n = (uint32_t)fmin(ceil(n_inputs), MAX_TIMED_INPUTS);
    const uint32_t rows = (uint32_t)WEIR_MIN(
        timed_rows(f, n), weir_round_up(n_weights / timed_cols(f) + 1, WEIR_PANEL_ROWS));
    const uint64_t bytes = weir_round_up(weir_matrix_bytes(format, rows, timed_cols(f)), 64);
    double start = 0;
    int n_trials = -1; /* the first wakes the threads */
    for (; n_trials < 4 || weir_seconds() < start + TIMED_SECONDS; f->offset += bytes) {
        if (f->offset + bytes > f->memory.capacity) f->offset = 0;
        const weir_matmul product = {
            weir_matrix_at(format, rows, timed_cols(f), f->memory.base + f->offset), f->inputs.rows,
            n, f->out, rows};
        weir_matmul_all(&f->ops, &product, 1);
        if (++n_trials == 0) start = weir_seconds();
    }
    return (weir_seconds() - start) / n_trials / rows / timed_cols(f) * fmax(1, n_inputs / n);
}

typedef struct {
    double trunk, experts; /* seconds of computing */
    double missed_bytes;
    double n_layers; /* that have experts */
} step_cost;

static step_cost cost_step(forecaster *f, double n_rows)
{
    const weir_blueprint *bp = &f->d->blueprint;
    const double share_used =
        bp->n_experts ? 1 - weir_pow(1 - (double)bp->n_active / bp->n_experts, n_rows) : 0;
    double seconds_each[3][WEIR_N_FORMATS] = {{0}}, expert_bytes = 0, n_values = 0;
    step_cost cost = {0};
    for (size_t id = 0; id < f->d->n_tensors; id++) {
        const weir_tensor *t = &f->d->tensors[id];
        const weir_tensor_spec *spec = t->spec;
        if (spec->role == WEIR_ROLE_VECTOR || weir_spec_is_looked_up(spec)) continue;
        const bool experts = spec->role == WEIR_ROLE_EXPERTS, head = id == bp->head;
        const double n_uses = experts ? n_rows * bp->n_active : head ? 1 : n_rows * spec->n_groups;
        const double share = experts ? share_used : 1,
                     n_weights = share * (double)weir_spec_weights(spec) /
                                 WEIR_MAX(t->storage.slice.n_ranks, 1);
        double *each = &seconds_each[experts ? 2 : head][t->storage.format];
        if (*each == 0)
            *each = time_weights(f, t->storage.format, n_uses / share / spec->n_groups,
                                 (uint64_t)n_weights / weir_spec_matrices(spec));
        *(experts ? &cost.experts : &cost.trunk) += *each * n_weights;
        n_values += n_uses * weir_spec_matrices(spec) * (spec->rows + spec->cols / 2.0);
        cost.n_layers += experts;
        expert_bytes += experts ? (double)t->storage.bytes : 0;
    }
    const double state_bytes = (double)bp->state_bytes;
    cost.trunk +=
        (STATE_PASSES * state_bytes + VALUE_BYTES * n_values) / f->memory_rate +
        n_rows * state_bytes * 2 / f->float_rate; /* four operations a float, at half the peak */
    cost.missed_bytes = share_used * fmax(0, expert_bytes - (double)f->cache_bytes);
    return cost;
}

static bool costs_alike(const weir_scan *a, const weir_scan *b)
{
    return a->n_heads == b->n_heads && a->group_heads == b->group_heads &&
           a->shape.key_width == b->shape.key_width &&
           a->shape.value_width == b->shape.value_width &&
           a->shape.has_choices == b->shape.has_choices;
}

/* For each row from position `first` to `end`, in steps of `n_rows`. Scans that cost alike for an
 * entry are timed once, with the first of them. */
static weir_status attention_seconds(forecaster *f, double first, double end, uint32_t n_rows,
                                     double *seconds, weir_error *err)
{
    const weir_scan *scans = (const void *)f->d->blueprint.scans.data;
    const size_t n_scans = f->d->blueprint.scans.length / sizeof *scans;
    weir_status st = WEIR_OK;
    *seconds = 0;
    for (size_t i = 0; !st && i < n_scans; i++) {
        const weir_scan *scan = &scans[i];
        size_t alike = 0;
        while (!costs_alike(&scans[alike], scan)) alike++;
        if (alike < i) continue;
        double n_entries = 0, each = 0;
        for (; alike < n_scans; alike++)
            if (costs_alike(&scans[alike], scan))
                n_entries += weir_scan_entries(&scans[alike], first, end);
        if (scan->shape.value_width)
            st = weir_time_attention(&f->ops, &f->memory, scan, n_rows, &each, err);
        else
            each = scan->shape.key_width *
                   time_weights(f, f->ops.exact ? WEIR_F32 : WEIR_INT8, scan->n_heads, TIMED_WORK);
        *seconds += n_entries * each;
    }
    return st;
}

/* Experts are checked and applied while others are read, but for those of a layer that land last.
 * The trunk overlaps only its own reading. A check is one more pass over memory. */
static double step_seconds(forecaster *f, double n_rows)
{
    const step_cost cost = cost_step(f, n_rows);
    const double link = f->d->peers ? weir_link_seconds(f->d, f->ops.exact, n_rows) : 0;
    if (f->disk.mean == 0) return cost.trunk + cost.experts + link;
    const double streamed_bytes = (double)f->layout->figures.streamed_trunk_bytes;
    const weir_cache_shape *cache = &f->layout->cache;
    const double busy = cost.experts + cost.missed_bytes / f->memory_rate;
    const double last_bytes = cost.n_layers * cache->n_readers * (double)cache->slot_bytes;
    const double exposed = busy * fmin(1, last_bytes / (cost.missed_bytes + 1));
    const double rate = fmin(f->disk.in_bursts, f->disk.mean);
    return fmax(cost.trunk + streamed_bytes / f->memory_rate, streamed_bytes / f->disk.mean) +
           fmax(busy, cost.missed_bytes / rate + exposed) + link;
}

static weir_status predict(forecaster *f, weir_forecast *forecast, weir_error *err)
{
    const double n_tokens = forecast->prefill_tokens, first = (double)forecast->depth,
                 end = first + n_tokens,
                 n_rows = n_tokens / ceil(n_tokens / f->layout->figures.max_batch);
    double in_prompt, in_reply;
    weir_status st = attention_seconds(f, first, end, (uint32_t)n_rows, &in_prompt, err);
    if (st || (st = attention_seconds(f, end, end + 1, 1, &in_reply, err))) return st;
    forecast->decode_tokens_per_second = 1 / (step_seconds(f, 1) + in_reply);
    forecast->prefill_tokens_per_second = 1 / (step_seconds(f, n_rows) / n_rows + in_prompt);
    forecast->disk_bytes_per_second = f->disk.mean;
    return WEIR_OK;
}

static weir_status probe_disk(forecaster *f, const char *folder, uint64_t slot_bytes,
                              const weir_log *log, weir_error *err)
{
    weir_error cause;
    if (f->d->store) return weir_probe_store(f->d, &f->memory, slot_bytes, &f->disk, err);
    if (folder &&
        weir_probe_folder(f->d->folder->io, folder, &f->memory, slot_bytes, &f->disk, &cause))
        weir_notice(log, "the forecast leaves out the drive, which could not be timed: %s",
                    cause.message);
    return WEIR_OK;
}

weir_status weir_forecast_speed(const weir_description *d, const weir_layout *layout,
                                const char *folder, weir_log log, weir_forecast *forecast,
                                weir_error *err)
{
    if (weir_is_follower(d->peers))
        return weir_fail(err, WEIR_E_ARGUMENT, "a cluster's forecast is made for its rank 0");
    const uint64_t slot_bytes =
        layout->cache.slot_bytes ? layout->cache.slot_bytes : layout->ring.slot_bytes;
    const uint64_t least = WEIR_MAX(WEIR_MAX(slot_bytes, layout->ring.slot_bytes), 64 * WEIR_MIB);
    forecaster f = {.d = d, .layout = layout, .ops = layout->ops};
    f.cache_bytes = weir_layout_cache_bytes(
        layout, d,
        (uint32_t)WEIR_MIN(weir_saturating_add(forecast->depth, forecast->prefill_tokens),
                           UINT32_MAX));
    f.memory.used =
        WEIR_MAX(WEIR_MIN(WEIR_PROBE_BYTES / 2, layout->figures.usable_bytes / 2), least);
    weir_status st = weir_arena_map(&f.memory, err);
    if (!st) layout_fixed(&f);
    if (!st) st = weir_arena_map(&f.fixed, err);
    if (!st)
        st = weir_pool_new(f.ops.n_threads, layout->confined ? &layout->cpus : NULL, &f.ops.pool,
                           err);
    if (!st)
        st = probe_disk(&f, folder,
                        d->store ? WEIR_MAX(slot_bytes, layout->ring.slot_bytes) : slot_bytes, &log,
                        err);
    if (!st) {
        layout_fixed(&f);
        weir_probe_fill(&f.memory);
        weir_inputs_set_all(&f.ops, &f.inputs, f.values, MAX_TIMED_INPUTS, NULL, 0);
        f.memory_rate = weir_probe_memory(&f.ops, &f.memory);
        f.float_rate = weir_probe_registers(&f.ops, f.ops.kernels->fuse_in_registers);
        st = predict(&f, forecast, err);
    }
    if (f.disk.mean > 0 && f.disk.mean < SLOW_DRIVE)
        weir_notice(
            &log,
            "this drive reads only %s a second; an internal NVMe drive is several times faster",
            weir_size((uint64_t)f.disk.mean).text);
    weir_pool_free(f.ops.pool);
    weir_arena_unmap(&f.fixed);
    weir_arena_unmap(&f.memory);
    return st;
}

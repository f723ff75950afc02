#include "blocks/residual.h"

#include <string.h>

#include "base/numbers.h"

enum { MAX_PREVIEW_ROWS = 16 }; /* a wider batch uses so many experts that any guess will do */

weir_residual weir_residual_layout(weir_arena *arena, const weir_blueprint *bp, const weir_ops *ops,
                                   uint32_t n_rows)
{
    weir_residual r = {.blueprint = bp};
    r.rows = weir_arena_f32(arena, n_rows, weir_residual_floats(bp));
    r.mixed =
        weir_residual_floats(bp) > bp->width ? weir_arena_f32(arena, n_rows, bp->width) : r.rows;
    r.out = weir_arena_f32(arena, n_rows, bp->width);
    r.normed = weir_normed_layout(arena, ops, n_rows, bp->width);
    return r;
}

void weir_reading_plan(const weir_reading *reading, const weir_ops *ops, uint32_t n_rows,
                       weir_arena *arena)
{
    if (reading->ops->plan) reading->ops->plan(reading, ops, n_rows, arena);
}

void weir_residual_start(const weir_residual *r, uint32_t row)
{
    const weir_blueprint *bp = r->blueprint;
    float *x = weir_residual_row(r, row);
    for (size_t s = 1; s < bp->n_streams; s++) memcpy(x + s * bp->width, x, bp->width * sizeof *x);
    memset(weir_residual_kept(r, row), 0, bp->kept_width * sizeof *x);
}

void weir_residual_settle(const weir_read_job *job, uint32_t row, uint32_t thread)
{
    const weir_reading *last = job->residual->last;
    if (last && last->ops->write) last->ops->write(job, last, row, thread);
}

void weir_residual_publish(weir_read_job *job, uint32_t row, uint32_t thread)
{
    const weir_normed *normed = &job->residual->normed;
    const float *values = normed->values + (size_t)row * normed->inputs.cols;
    if (!weir_all_finite(job->step->ops->kernels, values, normed->inputs.cols))
        job->is_finite = false;
    weir_inputs_set(job->step->ops, thread, &normed->inputs, row, values);
}

void weir_residual_normalise(weir_read_job *job, uint32_t row, uint32_t thread)
{
    const weir_residual *r = job->residual;
    const size_t at = (size_t)row * r->blueprint->width;
    weir_normalise(job->step, &job->reading->norm, r->normed.values + at, r->mixed + at);
    weir_residual_publish(job, row, thread);
}

weir_status weir_residual_read(weir_residual *r, weir_step *step, const weir_reading *reading,
                               bool *is_finite, weir_error *err)
{
    weir_read_job job = {r, step, reading, .is_finite = true};
    const weir_status st = reading->ops->read(&job, err);
    step->residual = r;
    step->unnormed = r->mixed;
    step->inputs = r->normed.inputs.rows;
    step->out = r->out;
    r->last = reading;
    *is_finite = job.is_finite;
    return st;
}

weir_arena weir_preview_layout(weir_arena *arena, const weir_reading *reading, const weir_ops *ops,
                               uint32_t n_rows)
{
    weir_arena own = {0};
    if (reading->ops->can_preview)
        weir_reading_plan(reading, ops, WEIR_MIN(n_rows, MAX_PREVIEW_ROWS), &own);
    return (weir_arena){.base = weir_arena_take(arena, own.used, 1), .capacity = own.used};
}

bool weir_residual_preview(const weir_step *step, const weir_reading *reading, weir_arena scratch,
                           const weir_normed *normed)
{
    if (step->n_rows > MAX_PREVIEW_ROWS || !reading->ops->can_preview ||
        !reading->ops->can_preview(reading, step))
        return false;
    const weir_residual view = {step->residual->blueprint, step->residual->rows,
                                .mixed = normed->values, .normed = *normed};
    weir_step aside = *step;
    aside.scratch = scratch;
    return !reading->ops->read(&(weir_read_job){&view, &aside, reading, .is_preview = true}, NULL);
}

/* ---- One stream ---- */

static void read_plain_row(void *job, uint32_t row, uint32_t thread)
{
    weir_residual_settle(job, row, thread);
    weir_residual_normalise(job, row, thread);
}

static weir_status read_plain(weir_read_job *job, weir_error *err)
{
    (void)err;
    weir_pool_run(job->step->ops->pool, read_plain_row, job, job->step->n_rows);
    return WEIR_OK;
}

static void write_plain(const weir_read_job *job, const weir_reading *reading, uint32_t row,
                        uint32_t thread)
{
    (void)thread;
    const weir_kernels *k = job->step->ops->kernels;
    const weir_blueprint *bp = job->residual->blueprint;
    const weir_sandwich *own = reading->own;
    float *x = weir_residual_row(job->residual, row),
          *out = job->residual->out + (size_t)row * bp->width;
    if (own) weir_normalise(job->step, &own->out_norm, out, out);
    k->add_scaled(x, out, bp->residual_scale, bp->width);
    if (own && own->scale) k->scale(x, x, *weir_step_vector(job->step, own->scale), bp->width);
}

const weir_residual_ops weir_plain_residual = {.read = read_plain, .write = write_plain};

weir_reading weir_add_reading(weir_blueprint *bp, const char *norm)
{
    weir_blueprint_scope(bp, "");
    return (weir_reading){.ops = &weir_plain_residual, .norm = weir_add_norm(bp, norm, bp->width)};
}

weir_reading weir_add_sandwich_reading(weir_blueprint *bp, const char *norm, const char *out_norm,
                                       const char *scale)
{
    weir_reading reading = weir_add_reading(bp, norm);
    weir_sandwich own = {.out_norm = weir_add_norm(bp, out_norm, bp->width)};
    if (scale) own.scale = weir_add_vector(bp, scale, 1, 1);
    reading.own = weir_blueprint_keep(bp, &own, sizeof own);
    return reading;
}

/* ---- Direct access ---- */

static void check_row(void *argument, uint32_t row, uint32_t thread)
{
    weir_read_job *job = argument;
    const weir_blueprint *bp = job->residual->blueprint;
    weir_residual_settle(job, row, thread);
    if (!weir_all_finite(job->step->ops->kernels, weir_residual_row(job->residual, row),
                         (size_t)bp->n_streams * bp->width))
        job->is_finite = false;
}

static weir_status read_direct(weir_read_job *job, weir_error *err)
{
    (void)err;
    weir_pool_run(job->step->ops->pool, check_row, job, job->step->n_rows);
    return WEIR_OK;
}

weir_reading weir_direct_reading(void)
{
    static const weir_residual_ops ops = {.read = read_direct};
    return (weir_reading){.ops = &ops};
}

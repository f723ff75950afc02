#include "blocks/residual.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "blocks/norm.h"

weir_reading weir_add_reading(weir_blueprint *bp, const char *norm)
{
    weir_blueprint_scope(bp, "");
    return (weir_reading){.norm = weir_add_norm(bp, norm, bp->width)};
}

weir_reading weir_add_mixed_reading(weir_blueprint *bp, const char *norm, const char *mix,
                                    bool saves)
{
    weir_reading reading = weir_add_reading(bp, norm);
    char name[WEIR_NAME_BYTES];
    snprintf(name, sizeof name, "%s_norm.weight", mix);
    reading.mix_norm = weir_add_vector(bp, name, bp->width, 1);
    snprintf(name, sizeof name, "%s_proj.weight", mix);
    reading.mix_query = weir_add_vector(bp, name, bp->width, 0);
    reading.n_saved = bp->n_saved;
    reading.saves = saves;
    bp->n_saved += saves;
    return reading;
}

weir_residual weir_residual_layout(weir_arena *arena, const weir_blueprint *bp, const weir_ops *ops,
                                   uint32_t n_rows)
{
    weir_residual r = {.blueprint = bp};
    r.stream = weir_arena_f32(arena, n_rows, bp->width);
    r.mixed = bp->n_saved ? weir_arena_f32(arena, n_rows, bp->width) : r.stream;
    r.normed = weir_arena_f32(arena, n_rows, bp->width);
    r.out = weir_arena_f32(arena, n_rows, bp->width);
    r.saved = weir_arena_f32(arena, (uint64_t)n_rows * bp->n_saved, bp->width);
    r.inputs = weir_inputs_layout(arena, ops, n_rows, bp->width);
    return r;
}

weir_status weir_residual_embed(weir_residual *r, const weir_step *step, uint32_t row, uint32_t id,
                                const float *embedding, weir_error *err)
{
    const weir_tensor *table = &step->tensors[WEIR_EMBEDDING];
    const uint32_t width = r->blueprint->width, record_rows = table->storage.record_rows;
    float *x = r->stream + (size_t)row * width;
    if (embedding) {
        memcpy(x, embedding, width * sizeof *x);
        return WEIR_OK;
    }
    weir_pinned pinned;
    const weir_status st =
        weir_trunk_pin(step->trunk, table, id / record_rows, false, &pinned, err);
    if (st) return st;
    weir_matrix_plain_row(step->ops, 0, &pinned.matrix, id % record_rows, x);
    weir_trunk_unpin(step->trunk, &pinned);
    step->ops->kernels->scale(x, x, r->blueprint->embedding_scale, width);
    return WEIR_OK;
}

typedef struct {
    const weir_residual *residual;
    const weir_step *step;
    const weir_reading *reading;
    atomic_bool is_finite;
} read_job;

/* Scores the normalised vectors, but blends the raw ones. */
static void mix(const read_job *job, const float *saved, const float *x, float *query, float *mixed)
{
    const weir_kernels *k = job->step->ops->kernels;
    const weir_blueprint *bp = job->residual->blueprint;
    const size_t width = bp->width, n_saved = job->reading->n_saved;
    float weights[WEIR_MAX_LAYERS + 1];
    k->multiply(query, weir_step_vector(job->step, job->reading->mix_query),
                weir_step_vector(job->step, job->reading->mix_norm), 1, width);
    for (size_t i = 0; i <= n_saved; i++) {
        const float *v = i < n_saved ? saved + i * width : x;
        weights[i] = k->dot(query, v, width) * weir_rms_scale(k, v, width, bp->epsilon);
    }
    weir_softmax(k, weights, n_saved + 1);
    k->scale(mixed, x, weights[n_saved], width);
    for (size_t i = 0; i < n_saved; i++) k->add_scaled(mixed, saved + i * width, weights[i], width);
}

static void add_output(const read_job *job, float *x, float *out)
{
    const weir_kernels *k = job->step->ops->kernels;
    const weir_blueprint *bp = job->residual->blueprint;
    const weir_reading *last = job->residual->last;
    if (last->out_norm.width) weir_normalise(job->step, &last->out_norm, out, out);
    k->add_scaled(x, out, bp->residual_scale, bp->width);
    if (last->stream_scale)
        k->scale(x, x, *weir_step_vector(job->step, last->stream_scale), bp->width);
}

static void read_row(void *argument, uint32_t row, uint32_t thread)
{
    read_job *job = argument;
    const weir_residual *r = job->residual;
    const weir_blueprint *bp = r->blueprint;
    const weir_ops *ops = job->step->ops;
    const size_t width = bp->width, at = row * width;
    float *x = r->stream + at, *saved = r->saved + at * bp->n_saved;
    if (r->last) add_output(job, x, r->out + at);
    if (bp->n_saved) mix(job, saved, x, weir_ops_scratch(ops, thread), r->mixed + at);
    if (job->reading->saves) {
        memcpy(saved + job->reading->n_saved * width, x, width * sizeof *x);
        memset(x, 0, width * sizeof *x);
    }
    weir_normalise(job->step, &job->reading->norm, r->normed + at, r->mixed + at);
    if (!weir_all_finite(ops->kernels, r->normed + at, width)) job->is_finite = false;
    weir_inputs_set(ops, thread, &r->inputs, row, r->normed + at);
}

bool weir_residual_read(weir_residual *r, weir_step *step, const weir_reading *reading)
{
    read_job job = {r, step, reading, true};
    weir_pool_run(step->ops->pool, read_row, &job, step->n_rows);
    step->unnormed = r->mixed;
    step->inputs = r->inputs.rows;
    step->out = r->out;
    r->last = reading;
    return job.is_finite;
}

void weir_residual_save(const weir_residual *r, uint32_t row, float *to)
{
    const size_t width = r->blueprint->width, n_saved = r->last->n_saved;
    const float *saved = r->saved + row * width * r->blueprint->n_saved;
    memcpy(to, r->last->saves ? saved + n_saved * width : r->stream + row * width,
           width * sizeof *to);
    memcpy(to + width, saved, n_saved * width * sizeof *to);
}

void weir_residual_load(weir_residual *r, uint32_t row, const float *from)
{
    const size_t width = r->blueprint->width, n_saved = r->blueprint->n_saved;
    memcpy(r->stream + row * width, from, width * sizeof *from);
    memcpy(r->saved + row * width * n_saved, from + width, n_saved * width * sizeof *from);
}

/* Gated hyper-connections. A row keeps the weights with which the running block adds. */
#include <string.h>

#include "base/numbers.h"
#include "blocks/hyper.h"
#include "blocks/project.h"

typedef struct {
    uint32_t n_streams, rank;
    weir_norm norm; /* of each stream */
    weir_tensor_id down, inject, up;
} mixer;

typedef struct {
    weir_read_job *read;
    weir_normed streams; /* [row][stream][width] */
    weir_normed low;     /* [row][rank] */
    float *injected;     /* [row][stream] */
    float *gates;        /* [row][stream][width] */
} mixer_job;

static mixer_job layout(const mixer *m, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    mixer_job job = {0};
    job.streams = weir_normed_layout(arena, ops, n_rows, m->n_streams * m->norm.width);
    job.low = weir_normed_layout(arena, ops, n_rows, m->rank);
    job.injected = weir_arena_f32(arena, n_rows, m->n_streams);
    job.gates = weir_arena_f32(arena, n_rows, job.streams.inputs.cols);
    return job;
}

static void plan(const weir_reading *reading, const weir_ops *ops, uint32_t n_rows,
                 weir_arena *arena)
{
    layout(reading->own, ops, n_rows, arena);
}

static void normalise_row(void *argument, uint32_t row, uint32_t thread)
{
    const mixer_job *job = argument;
    const weir_step *step = job->read->step;
    const mixer *m = job->read->reading->own;
    float *z = job->streams.values + (size_t)row * job->streams.inputs.cols;
    weir_residual_settle(job->read, row, thread);
    weir_normalise_each(step, &m->norm, m->n_streams, z,
                        weir_residual_row(job->read->residual, row));
    weir_inputs_set(step->ops, thread, &job->streams.inputs, row, z);
}

static void activate_row(void *argument, uint32_t row, uint32_t thread)
{
    const mixer_job *job = argument;
    const weir_ops *ops = job->read->step->ops;
    const weir_kernels *k = ops->kernels;
    const mixer *m = job->read->reading->own;
    const size_t n = m->n_streams;
    float *low = job->low.values + (size_t)row * m->rank;
    k->scale(low, low, 1 / (float)n, m->rank);
    k->silu(low, low, m->rank);
    weir_inputs_set(ops, thread, &job->low.inputs, row, low);
    if (!m->inject || job->read->is_preview) return;
    float *kept = weir_residual_kept(job->read->residual, row);
    k->scale(kept, job->injected + row * n, 1 / (float)n, n);
    k->sigmoid(kept, kept, n);
}

static void mix_row(void *argument, uint32_t row, uint32_t thread)
{
    const mixer_job *job = argument;
    const weir_residual *r = job->read->residual;
    const weir_kernels *k = job->read->step->ops->kernels;
    const size_t n = r->blueprint->n_streams, width = r->blueprint->width;
    const float *z = job->streams.values + row * n * width;
    float *gates = job->gates + row * n * width, *mixed = r->mixed + row * width;
    k->sigmoid(gates, gates, n * width);
    k->multiply(mixed, gates, z, 1, width);
    for (size_t s = 1; s < n; s++) k->multiply_add(mixed, gates + s * width, z + s * width, width);
    k->scale(r->normed.values + row * width, mixed, 1 / (float)n, width);
    weir_residual_publish(job->read, row, thread);
}

static weir_status read_rows(weir_read_job *read, weir_error *err)
{
    const weir_step *step = read->step;
    const mixer *m = read->reading->own;
    weir_arena arena = step->scratch;
    mixer_job job = layout(m, step->ops, step->n_rows, &arena);
    job.read = read;
    const weir_input *streams = job.streams.inputs.rows;
    const weir_projection down[] = {
        {m->down, streams, job.low.values, m->rank},
        {m->inject, streams, m->inject ? job.injected : NULL, m->n_streams}};
    const weir_projection up = {m->up, job.low.inputs.rows, job.gates, job.streams.inputs.cols};
    weir_status st;
    weir_pool_run(step->ops->pool, normalise_row, &job, step->n_rows);
    if ((st = weir_project(step, step->n_rows, down, WEIR_COUNT(down), err))) return st;
    weir_pool_run(step->ops->pool, activate_row, &job, step->n_rows);
    if ((st = weir_project(step, step->n_rows, &up, 1, err))) return st;
    weir_pool_run(step->ops->pool, mix_row, &job, step->n_rows);
    return WEIR_OK;
}

static void write_row(const weir_read_job *job, const weir_reading *reading, uint32_t row,
                      uint32_t thread)
{
    (void)reading, (void)thread;
    const weir_residual *r = job->residual;
    const size_t width = r->blueprint->width;
    for (size_t s = 0; s < r->blueprint->n_streams; s++)
        job->step->ops->kernels->add_scaled(weir_residual_row(r, row) + s * width,
                                            r->out + row * width, 2 * weir_residual_kept(r, row)[s],
                                            width);
}

static bool can_preview(const weir_reading *reading, const weir_step *step)
{
    const mixer *m = reading->own;
    return step->tensors[m->down].resident && step->tensors[m->inject].resident &&
           step->tensors[m->up].resident;
}

weir_reading weir_add_gated_reading(weir_blueprint *bp, const char *scope, uint32_t rank, bool adds)
{
    static const weir_residual_ops ops = {plan, read_rows, write_row, can_preview};
    const uint64_t all = (uint64_t)bp->n_streams * bp->width;
    mixer m = {.n_streams = bp->n_streams, .rank = rank};
    bp->kept_width = (uint32_t)weir_round_up(bp->n_streams, 16); /* rows stay on cache lines */
    weir_blueprint_scope(bp, scope);
    m.norm = weir_add_norms(bp, "hc_norm.weight", bp->n_streams, bp->width);
    /* Every block's whole input passes these gates. */
    m.down = weir_add_matrix(bp, WEIR_ROLE_FINE, "input_mix_weight_down.weight", rank, all);
    if (adds)
        m.inject = weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, "block_inject_weight.weight",
                                   bp->n_streams, all);
    m.up = weir_add_matrix(bp, WEIR_ROLE_FINE, "input_mix_weight_up.weight", all, rank);
    /* A block's input has no norm of its own. This one serves lookahead, without a preview. */
    const weir_norm plain = {.width = bp->width, .epsilon = bp->epsilon};
    return (weir_reading){&ops, plain, weir_blueprint_keep(bp, &m, sizeof m)};
}

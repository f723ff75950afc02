#include "blocks/join.h"

#include <string.h>

#include "blocks/project.h"
#include "blocks/residual.h"

typedef struct {
    weir_block base;
    uint32_t n_streams;
    weir_norm embedding_norm, state_norm;
    weir_tensor_id matrix, state_matrix;
} join_block;

typedef struct {
    const join_block *block;
    const weir_step *step;
    weir_normed first; /* [row]: the embedding, and then the state unless that has its own matrix */
    weir_normed states; /* [row][stream] */
    float *projected;   /* of those */
} join_job;

static join_job layout(const join_block *b, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    const uint32_t width = b->base.width, n_apart = b->state_matrix ? n_rows * b->n_streams : 0;
    join_job job = {.block = b};
    job.first = weir_normed_layout(arena, ops, n_rows, b->state_matrix ? width : 2 * width);
    job.states = weir_normed_layout(arena, ops, n_apart, width);
    job.projected = weir_arena_f32(arena, n_apart, width);
    return job;
}

static void normalise_row(void *argument, uint32_t row, uint32_t thread)
{
    const join_job *job = argument;
    const join_block *b = job->block;
    const weir_step *step = job->step;
    const weir_segment *segment = step->segment_of[row];
    const size_t width = b->base.width, all = b->n_streams * width;
    float *first = job->first.values + (size_t)row * job->first.inputs.cols,
          *state = b->state_matrix ? job->states.values + row * all : first + width;
    weir_normalise(step, &b->embedding_norm, first, weir_residual_row(step->residual, row));
    weir_normalise_each(step, &b->state_norm, b->n_streams, state,
                        segment->states + (row - segment->first_row) * all);
    weir_inputs_set(step->ops, thread, &job->first.inputs, row, first);
    for (uint32_t s = 0; b->state_matrix && s < b->n_streams; s++)
        weir_inputs_set(step->ops, thread, &job->states.inputs, row * b->n_streams + s,
                        state + s * width);
}

static void replace_row(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const join_job *job = argument;
    const join_block *b = job->block;
    const size_t width = b->base.width, all = b->n_streams * width;
    float *x = weir_residual_row(job->step->residual, row);
    for (size_t s = 0; s < b->n_streams; s++)
        memcpy(x + s * width, job->step->out + row * width, width * sizeof *x);
    if (b->state_matrix) job->step->ops->kernels->add_scaled(x, job->projected + row * all, 1, all);
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const join_block *b = (const join_block *)block;
    weir_arena arena = step->scratch;
    join_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    weir_pool_run(step->ops->pool, normalise_row, &job, step->n_rows);
    const weir_projection first = {b->matrix, job.first.inputs.rows, step->out, block->width},
                          states = {b->state_matrix, job.states.inputs.rows, job.projected,
                                    block->width};
    weir_status st = weir_project(step, step->n_rows, &first, 1, err);
    if (!st && b->state_matrix)
        st = weir_project(step, step->n_rows * b->n_streams, &states, 1, err);
    if (!st) weir_pool_run(step->ops->pool, replace_row, &job, step->n_rows);
    return st;
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const join_block *)block, ops, n_rows, arena);
}

void weir_add_join(weir_blueprint *bp, const weir_join_names *names)
{
    static const weir_block_ops ops = {.plan = plan, .run = run};
    join_block *b = weir_add_block(bp, &ops, sizeof *b, weir_direct_reading(), "");
    if (!b) return;
    b->n_streams = bp->n_streams;
    b->embedding_norm = weir_add_norm(bp, names->embedding_norm, bp->width);
    b->state_norm = weir_add_norms(bp, names->state_norm, bp->n_streams, bp->width);
    b->matrix = weir_add_matrix(bp, WEIR_ROLE_FINE, names->matrix, bp->width,
                                (names->state_matrix ? 1ULL : 2ULL) * bp->width);
    if (names->state_matrix)
        b->state_matrix =
            weir_add_matrix(bp, WEIR_ROLE_FINE, names->state_matrix, bp->width, bp->width);
}

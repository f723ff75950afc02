#include "blocks/norm.h"

weir_norm weir_add_norms(weir_blueprint *bp, const char *name, uint32_t n, uint32_t width)
{
    if (!name) return (weir_norm){0};
    return (weir_norm){weir_add_vector(bp, name, (uint64_t)n * width, bp->gains_add_one ? 0 : 1),
                       width, bp->epsilon, bp->gains_add_one};
}

weir_norm weir_add_norm(weir_blueprint *bp, const char *name, uint32_t width)
{
    return weir_add_norms(bp, name, 1, width);
}

void weir_normalise_each(const weir_step *step, const weir_norm *norm, uint32_t n, float *out,
                         const float *x)
{
    const weir_kernels *k = step->ops->kernels;
    const size_t width = norm->width;
    for (size_t i = 0; i < n; i++, out += width, x += width) {
        const float *gains = norm->gains ? weir_step_vector(step, norm->gains) + i * width : NULL;
        if (gains && !norm->adds_one) {
            weir_rms_norm(k, out, x, gains, width, norm->epsilon);
            continue;
        }
        k->scale(out, x, weir_rms_scale(k, x, width, norm->epsilon), width);
        if (gains) k->multiply_add(out, out, gains, width);
    }
}

void weir_normalise(const weir_step *step, const weir_norm *norm, float *out, const float *x)
{
    weir_normalise_each(step, norm, 1, out, x);
}

weir_normed weir_normed_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_rows,
                               uint32_t width)
{
    weir_normed normed;
    normed.values = weir_arena_f32(arena, n_rows, width);
    normed.inputs = weir_inputs_layout(arena, ops, n_rows, width);
    return normed;
}

typedef struct {
    const weir_step *step;
    const weir_norm *norm;
    const weir_normed *normed;
} rows_job;

static void normalise_row(void *argument, uint32_t row, uint32_t thread)
{
    const rows_job *job = argument;
    const size_t at = (size_t)row * job->norm->width;
    weir_normalise(job->step, job->norm, job->normed->values + at, job->step->unnormed + at);
    weir_inputs_set(job->step->ops, thread, &job->normed->inputs, row, job->normed->values + at);
}

void weir_normalise_rows(const weir_step *step, const weir_norm *norm, const weir_normed *normed)
{
    weir_pool_run(step->ops->pool, normalise_row, &(rows_job){step, norm, normed}, step->n_rows);
}

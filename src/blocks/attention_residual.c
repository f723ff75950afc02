/* Attention residuals. The stream is saved and restarted every few layers; a row keeps the saved
 * vectors, and a block reads a softmax blend of them and the stream. */
#include <stdio.h>
#include <string.h>

#include "blocks/residual.h"

/* Scores the normalised vectors, but blends the raw ones. */
static void read_row(void *argument, uint32_t row, uint32_t thread)
{
    weir_read_job *job = argument;
    const weir_residual *r = job->residual;
    const weir_kernels *k = job->step->ops->kernels;
    const weir_mixing *own = job->reading->own;
    const size_t width = r->blueprint->width, n_saved = own->n_saved;
    const float *x = weir_residual_row(r, row), *saved = weir_residual_kept(r, row);
    float *query = weir_ops_scratch(job->step->ops, thread), *mixed = r->mixed + row * width;
    float weights[WEIR_MAX_LAYERS + 1];
    weir_residual_settle(job, row, thread);
    k->multiply(query, weir_step_vector(job->step, own->query),
                weir_step_vector(job->step, own->gains), 1, width);
    for (size_t i = 0; i <= n_saved; i++) {
        const float *v = i < n_saved ? saved + i * width : x;
        weights[i] = k->dot(query, v, width) * weir_rms_scale(k, v, width, r->blueprint->epsilon);
    }
    weir_softmax(k, weights, n_saved + 1);
    k->scale(mixed, x, weights[n_saved], width);
    for (size_t i = 0; i < n_saved; i++) k->add_scaled(mixed, saved + i * width, weights[i], width);
    weir_residual_normalise(job, row, thread);
}

static weir_status read_rows(weir_read_job *job, weir_error *err)
{
    (void)err;
    weir_pool_run(job->step->ops->pool, read_row, job, job->step->n_rows);
    return WEIR_OK;
}

static void write_row(const weir_read_job *job, const weir_reading *reading, uint32_t row,
                      uint32_t thread)
{
    (void)thread;
    const weir_residual *r = job->residual;
    const weir_mixing *own = reading->own;
    const size_t width = r->blueprint->width;
    float *x = weir_residual_row(r, row);
    if (own->saves) {
        memcpy(weir_residual_kept(r, row) + own->n_saved * width, x, width * sizeof *x);
        memset(x, 0, width * sizeof *x);
    }
    job->step->ops->kernels->add_scaled(x, r->out + row * width, 1, width);
}

const weir_residual_ops weir_mixed_residual = {.read = read_rows, .write = write_row};

weir_reading weir_add_mixed_reading(weir_blueprint *bp, const char *norm, const char *mix,
                                    bool saves)
{
    const weir_norm own_norm = weir_add_reading(bp, norm).norm;
    weir_mixing own = {.n_saved = bp->kept_width / bp->width, .saves = saves};
    char name[WEIR_NAME_BYTES];
    snprintf(name, sizeof name, "%s_norm.weight", mix);
    own.gains = weir_add_vector(bp, name, bp->width, 1);
    snprintf(name, sizeof name, "%s_proj.weight", mix);
    own.query = weir_add_vector(bp, name, bp->width, 0);
    if (saves) bp->kept_width += bp->width;
    return (weir_reading){&weir_mixed_residual, own_norm,
                          weir_blueprint_keep(bp, &own, sizeof own)};
}

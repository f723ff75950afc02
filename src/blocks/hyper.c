/* Manifold-constrained hyper-connections. */
#include "blocks/hyper.h"

#include <string.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "blocks/project.h"

enum { MAX_WEIGHTS = WEIR_MAX_STREAMS * (WEIR_MAX_STREAMS + 2) };

/* With n streams, a site's weights are [n] for reading, [n] for adding and [from][to] for mixing.
 * A row keeps those of the running block, and then the reading weights of the block before. */
typedef struct {
    weir_hyper_config config;
    uint32_t n_streams;
    uint32_t n_weights; /* that it computes: all, only the first n, or none */
    bool is_first;
    weir_tensor_id matrix, base, scale;
} site;

static uint32_t all_weights(uint32_t n_streams) { return n_streams * (n_streams + 2); }

typedef struct {
    weir_read_job *read;
    weir_input *streams; /* [row]; the matrix is as published, so it needs no other form */
    float *logits;       /* [row][n_weights], before the streams' norm */
} site_job;

static site_job layout(const site *s, uint32_t n_rows, weir_arena *arena)
{
    site_job job = {0};
    job.streams = weir_arena_take(arena, n_rows, sizeof *job.streams);
    job.logits = weir_arena_f32(arena, n_rows, s->n_weights);
    return job;
}

static void plan(const weir_reading *reading, const weir_ops *ops, uint32_t n_rows,
                 weir_arena *arena)
{
    (void)ops;
    layout(reading->own, n_rows, arena);
}

/* Divides each of n lines by its sum. */
static void normalise_lines(float *a, size_t n, size_t line_stride, size_t stride, float epsilon)
{
    for (size_t line = 0; line < n; line++, a += line_stride) {
        float sum = 0;
        for (size_t i = 0; i < n; i++) sum += a[i * stride];
        for (size_t i = 0; i < n; i++) a[i * stride] /= sum + epsilon;
    }
}

static void sinkhorn(const weir_kernels *k, float *a, size_t n, const weir_hyper_config *c)
{
    for (size_t i = 0; i < n; i++) weir_softmax(k, a + i * n, n);
    for (size_t i = 0; i < n * n; i++) a[i] += c->epsilon;
    for (uint32_t round = 0; round < c->n_rounds; round++) {
        if (round) normalise_lines(a, n, n, 1, c->epsilon);
        normalise_lines(a, n, 1, n, c->epsilon);
    }
}

static void weigh(const site_job *job, uint32_t row, float *w)
{
    const weir_step *step = job->read->step;
    const weir_blueprint *bp = job->read->residual->blueprint;
    const site *s = job->read->reading->own;
    const size_t n = s->n_streams;
    const float *base = weir_step_vector(step, s->base), *scale = weir_step_vector(step, s->scale),
                *logits = job->logits + (size_t)row * s->n_weights;
    const float unit =
        weir_rms_scale(step->ops->kernels, job->streams[row].values, n * bp->width, bp->epsilon);
    for (size_t i = 0; i < s->n_weights; i++) {
        w[i] = scale[WEIR_MIN(i / n, 2)] * (logits[i] * unit) + base[i];
        if (i >= 2 * n) continue;
        const float sigmoid = 1 / (1 + weir_expf(-w[i]));
        w[i] = i < n ? sigmoid + s->config.epsilon : 2 * sigmoid;
    }
    if (s->n_weights > n) sinkhorn(step->ops->kernels, w + 2 * n, n, &s->config);
}

static void settle_row(void *argument, uint32_t row, uint32_t thread)
{
    const site_job *job = argument;
    weir_residual_settle(job->read, row, thread);
    job->streams[row] = (weir_input){.values = weir_residual_row(job->read->residual, row)};
}

static void mix_row(void *argument, uint32_t row, uint32_t thread)
{
    const site_job *job = argument;
    const weir_residual *r = job->read->residual;
    const weir_kernels *k = job->read->step->ops->kernels;
    const site *s = job->read->reading->own;
    const size_t n = s->n_streams, width = r->blueprint->width;
    float *kept = weir_residual_kept(r, row), *mixed = r->mixed + row * width, w[MAX_WEIGHTS] = {0};
    if (s->n_weights) weigh(job, row, w);
    if (!job->read->is_preview) memcpy(kept, w, s->n_weights * sizeof *w);
    for (size_t i = 0; i < n; i++) {
        const float *x = weir_residual_row(r, row) + i * width;
        float weight = s->n_weights ? w[i] : 1 / (float)n;
        if (s->config.lags) weight = s->is_first ? (float)!i : kept[all_weights(s->n_streams) + i];
        (i ? k->add_scaled : k->scale)(mixed, x, weight, width);
    }
    weir_residual_normalise(job->read, row, thread);
}

static weir_status read_rows(weir_read_job *read, weir_error *err)
{
    const weir_step *step = read->step;
    const site *s = read->reading->own;
    weir_arena arena = step->scratch;
    site_job job = layout(s, step->n_rows, &arena);
    job.read = read;
    weir_pool_run(step->ops->pool, settle_row, &job, step->n_rows);
    const weir_projection weights = {s->matrix, job.streams, job.logits, s->n_weights};
    const weir_status st = weir_project(step, step->n_rows, &weights, s->n_weights > 0, err);
    if (!st) weir_pool_run(step->ops->pool, mix_row, &job, step->n_rows);
    return st;
}

static void write_row(const weir_read_job *job, const weir_reading *reading, uint32_t row,
                      uint32_t thread)
{
    const weir_residual *r = job->residual;
    const weir_kernels *k = job->step->ops->kernels;
    const site *s = reading->own;
    const size_t n = s->n_streams, width = r->blueprint->width;
    float *x = weir_residual_row(r, row), *w = weir_residual_kept(r, row);
    /* The site's matrix has as many columns, so they fit. */
    const float *old = memcpy(weir_ops_scratch(job->step->ops, thread), x, n * width * sizeof *x);
    for (size_t to = 0; to < n; to++, x += width) {
        k->scale(x, r->out + row * width, w[n + to], width);
        for (size_t from = 0; from < n; from++)
            k->add_scaled(x, old + from * width, w[(2 + from) * n + to], width);
    }
    memcpy(w + all_weights(s->n_streams), w, n * sizeof *w);
}

/* Weights that lag come from a block that has not run yet. */
static bool can_preview(const weir_reading *reading, const weir_step *step)
{
    const site *s = reading->own;
    return !s->config.lags && step->tensors[s->matrix].resident;
}

static weir_reading add_site(weir_blueprint *bp, const weir_hyper_config *c, const char *prefix,
                             uint32_t n_weights, const char *norm)
{
    static const weir_residual_ops ops = {plan, read_rows, write_row, can_preview};
    const uint32_t n = bp->n_streams;
    site s = {*c, n, n_weights, .is_first = !bp->kept_width};
    bp->kept_width = (uint32_t)weir_round_up(all_weights(n) + n, 16); /* rows stay on cache lines */
    weir_blueprint_scope(bp, prefix ? prefix : "");
    if (n_weights) {
        s.matrix =
            weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, "_fn", n_weights, (uint64_t)n * bp->width);
        s.base = weir_add_vector(bp, "_base", n_weights, 0);
        s.scale = weir_add_vector(bp, "_scale", n_weights > n ? 3 : 1, 1);
    }
    const weir_norm own_norm = weir_add_reading(bp, norm).norm;
    return (weir_reading){&ops, own_norm, weir_blueprint_keep(bp, &s, sizeof s)};
}

weir_reading weir_add_hyper_reading(weir_blueprint *bp, const weir_hyper_config *config,
                                    const char *prefix, const char *norm)
{
    return add_site(bp, config, prefix, all_weights(bp->n_streams), norm);
}

weir_reading weir_add_hyper_ending(weir_blueprint *bp, const weir_hyper_config *config,
                                   const char *prefix, const char *norm)
{
    return add_site(bp, config, prefix, prefix ? bp->n_streams : 0, norm);
}

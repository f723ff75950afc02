#include "blocks/compressor.h"

#include "base/numbers.h"
#include "blocks/project.h"

/* An unfinished entry is three vectors. Zeros are an empty one, since no other has a sum of 0. */
enum { TOP, SUM, BLEND, N_RUNNING };

static size_t values_width(const weir_compressor *c) { return (size_t)c->width << c->overlaps; }
static size_t row_width(const weir_compressor *c) { return 2 * values_width(c); }

/* With an overlap, the next entry comes first, as its values do. */
static size_t state_floats(const weir_compressor *c) { return N_RUNNING * values_width(c); }

weir_compressed weir_compressed_layout(weir_arena *arena, const weir_compressor *c,
                                       const weir_ops *ops, uint32_t n_rows)
{
    weir_compressed out;
    out.projected = weir_arena_f32(arena, n_rows, row_width(c));
    out.entries = weir_arena_f32(arena, n_rows, c->width);
    out.factors = weir_arena_f32(arena, ops->n_threads, 2ULL * c->width);
    return out;
}

typedef struct {
    const weir_compressor *compressor;
    const weir_step *step;
    weir_compressed out;
    bool rewinds; /* so the rows are the trace's, and no entries are wanted */
} compress_job;

static void layer_norm(const weir_compressor *c, const weir_step *step, float *x)
{
    float sum = 0;
    for (size_t i = 0; i < c->width; i++) sum += x[i];
    const float mean = sum / (float)c->width;
    for (size_t i = 0; i < c->width; i++) x[i] -= mean;
    weir_normalise(step, &c->norm, x, x);
    step->ops->kernels->add_scaled(x, weir_step_vector(step, c->norm_bias), 1, c->width);
}

static void finish_entry(const compress_job *job, float *entry)
{
    const weir_compressor *c = job->compressor;
    if (!c->norm_bias) weir_normalise(job->step, &c->norm, entry, entry);
}

static void prepare_row(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const compress_job *job = argument;
    const weir_compressor *c = job->compressor;
    const weir_step *step = job->step;
    const size_t n = values_width(c);
    float *values = job->out.projected + row * row_width(c), *gates = values + n,
          *entry = job->out.entries + (size_t)row * c->width;
    if (c->norm_bias) layer_norm(c, step, values);
    if (c->stride == 1) {
        memcpy(entry, values, c->width * sizeof *entry);
        finish_entry(job, entry);
        return;
    }
    memset(entry, 0, c->width * sizeof *entry);
    if (!c->gates) memset(gates, 0, n * sizeof *gates);
    if (!c->offsets) return;
    const size_t phase = weir_step_position(step, row) % c->stride;
    step->ops->kernels->add_scaled(gates, weir_step_vector(step, c->offsets) + phase * n, 1, n);
}

static void take_in(const weir_kernels *k, float *running, const float *values, const float *gates,
                    float *factors, size_t n)
{
    float *top = running + TOP * n, *sum = running + SUM * n, *blend = running + BLEND * n,
          *shrink = factors, *weight = factors + n;
    for (size_t i = 0; i < n; i++) {
        const float before = sum[i] == 0 ? gates[i] : top[i];
        top[i] = WEIR_MAX(before, gates[i]);
        shrink[i] = before - top[i];
        weight[i] = gates[i] - top[i];
    }
    k->exp(factors, factors, 0, 1, 2 * n);
    k->multiply(sum, sum, shrink, 1, n);
    k->add_scaled(sum, weight, 1, n);
    k->multiply(blend, blend, shrink, 1, n);
    k->multiply_add(blend, values, weight, n);
}

static void close_group(const compress_job *job, float *state, uint32_t row)
{
    const weir_compressor *c = job->compressor;
    const size_t n = c->width, bytes = N_RUNNING * n * sizeof *state;
    float *own = state + state_floats(c) - N_RUNNING * n;
    if (!job->rewinds) {
        float *entry = job->out.entries + row * n;
        for (size_t i = 0; i < n; i++) entry[i] = own[BLEND * n + i] / own[SUM * n + i];
        finish_entry(job, entry);
    }
    if (c->overlaps) memcpy(own, state, bytes);
    memset(state, 0, bytes);
}

static void blend_segment(void *argument, uint32_t task, uint32_t thread)
{
    const compress_job *job = argument;
    const weir_compressor *c = job->compressor;
    const weir_segment *s = &job->step->segments[task];
    const size_t n = c->width, state_bytes = state_floats(c) * sizeof(float);
    const float *rows =
        job->rewinds ? s->trace + c->trace : job->out.projected + s->first_row * row_width(c);
    float *state = (void *)(s->next_state + c->state);
    memcpy(state, s->state + c->state, state_bytes);
    for (uint32_t t = 0, m = 0; t < s->n_rows; t++) {
        const float *values = rows + t * row_width(c), *gates = values + values_width(c);
        for (size_t half = 0; half < values_width(c); half += n)
            take_in(job->step->ops->kernels, state + N_RUNNING * half, values + half, gates + half,
                    job->out.factors + 2 * n * thread, n);
        if (weir_completes_entry(s->position + t, c->stride))
            close_group(job, state, s->first_row + t);
        for (; m < s->n_marks && s->marks[m].n_rows == t + 1; m++)
            memcpy(s->marks[m].state + c->state, state, state_bytes);
    }
    if (s->trace && !job->rewinds)
        memcpy(s->trace + c->trace, rows, s->n_rows * row_width(c) * sizeof *rows);
}

weir_status weir_compress(const weir_compressor *c, const weir_step *step, const weir_input *inputs,
                          const weir_compressed *out, weir_error *err)
{
    const weir_projection in[] = {
        {c->values, inputs, out->projected, row_width(c)},
        {c->gates, inputs, c->gates ? out->projected + values_width(c) : NULL, row_width(c)}};
    const weir_status st = weir_project(step, step->n_rows, in, WEIR_COUNT(in), err);
    if (st) return st;
    compress_job job = {c, step, *out, false};
    weir_pool_run(step->ops->pool, prepare_row, &job, step->n_rows);
    if (c->stride > 1) weir_pool_run(step->ops->pool, blend_segment, &job, step->n_segments);
    return WEIR_OK;
}

void weir_compressor_rewind(const weir_compressor *c, const weir_step *step)
{
    if (c->stride <= 1) return;
    weir_arena arena = step->scratch;
    compress_job job = {c, step, weir_compressed_layout(&arena, c, step->ops, 0), true};
    weir_pool_run(step->ops->pool, blend_segment, &job, step->n_segments);
}

weir_compressor weir_compressor_declare(weir_blueprint *bp, const weir_compressor_config *config)
{
    weir_compressor c = {
        .width = config->width, .stride = config->stride, .overlaps = config->overlaps};
    const uint64_t rows = values_width(&c),
                   cols = config->input_width ? config->input_width : bp->width;
    /* Every head reads what these small matrices make. */
    weir_tensor_spec values = weir_blueprint_spec(bp, WEIR_ROLE_FINE, config->values, rows, cols);
    values.origins[0].first_row = config->n_rows_before;
    values.origins[0].rows += config->n_rows_before;
    c.values = weir_blueprint_add(bp, &values);
    if (config->gates) c.gates = weir_add_matrix(bp, WEIR_ROLE_FINE, config->gates, rows, cols);
    if (config->offsets)
        c.offsets = weir_add_matrix(bp, WEIR_ROLE_VECTOR, config->offsets, c.stride, rows);
    c.norm = weir_add_norm(bp, config->norm, c.width);
    if (config->epsilon) c.norm.epsilon = config->epsilon;
    if (config->norm_bias) c.norm_bias = weir_add_vector(bp, config->norm_bias, c.width, 0);
    if (c.stride == 1) return c;
    c.state = weir_add_state(bp, state_floats(&c));
    c.trace = weir_add_trace(bp, row_width(&c));
    return c;
}

/* An encoder's forward pass. Threads meet twice in a layer: attention is dealt out by text and
 * head, and all else by runs of rows, which stay in one core's cache from one attention to the
 * next. A row's result depends only on its own text. */
#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "embed/bert.h"
#include "ops/matmul.h"

typedef struct {
    const weir_bert *encoder;
    uint32_t n_rows, run_rows;
    uint32_t n_finished; /* layers, once the runs are done */
} pass;

/* Some rows of the batch, on one thread. */
typedef struct {
    const weir_bert *encoder;
    const weir_bert_scratch *scratch;
    uint32_t thread, n;
    weir_inputs inputs;
    float *x, *heads;
} run;

static weir_matrix matrix_of(const weir_tensor *t)
{
    return weir_matrix_at(t->storage.format, t->spec->rows, t->spec->cols, t->resident);
}

static const float *values_of(const weir_tensor *t) { return (const void *)t->resident; }

static const weir_tensor *layer_of(const weir_bert *e, size_t layer)
{
    return e->tensors + WEIR_BERT_FIRST_LAYER + layer * WEIR_BERT_LAYER_TENSORS;
}

static void set_inputs(run *r, const weir_tensor *matrix, const float *rows, size_t stride)
{
    r->inputs.cols = matrix->spec->cols;
    for (uint32_t i = 0; i < r->n; i++) {
        if (weir_format_is_tiled(matrix->storage.format))
            weir_inputs_set(&r->encoder->ops, r->thread, &r->inputs, i, rows + i * stride);
        else
            r->inputs.rows[i] = (weir_input){.values = rows + i * stride};
    }
}

static void multiply(const run *r, const weir_tensor *matrix, float *out, size_t stride)
{
    const weir_ops *ops = &r->encoder->ops;
    weir_matmul_here(ops, r->thread,
                     &(weir_matmul){matrix_of(matrix), r->inputs.rows, r->n, out, stride});
    for (uint32_t i = 0; i < r->n; i++)
        ops->kernels->add_scaled(out + i * stride, values_of(matrix + 1), 1, matrix->spec->rows);
}

static void layer_norm(const weir_bert *e, const weir_tensor *gains, float *x)
{
    const weir_kernels *k = e->ops.kernels;
    const uint32_t width = e->blueprint.width;
    k->add_scaled(x, e->ones, -k->dot(x, e->ones, width) / (float)width, width);
    weir_rms_norm(k, x, x, values_of(gains), width, e->blueprint.epsilon);
    k->add_scaled(x, values_of(gains + 1), 1, width);
}

/* x = norm(x + matrix * in). The norm follows the matrix's bias in the table. */
static void add_and_norm(run *r, const weir_tensor *matrix, const float *in, size_t stride)
{
    const size_t width = r->encoder->blueprint.width;
    set_inputs(r, matrix, in, stride);
    multiply(r, matrix, r->scratch->narrow, width);
    for (uint32_t i = 0; i < r->n; i++) {
        r->encoder->ops.kernels->add_scaled(r->x + i * width, r->scratch->narrow + i * width, 1,
                                            width);
        layer_norm(r->encoder, matrix + 2, r->x + i * width);
    }
}

/* The kernel's approximation by tanh costs a few millionths of the cosine. */
static void gelu(const weir_bert *e, float *x)
{
    if (!e->ops.exact) {
        e->ops.kernels->activate(x, x, e->ones, (weir_activation){.gelu = true}, e->hidden_width);
        return;
    }
    for (uint32_t i = 0; i < e->hidden_width; i++)
        x[i] = 0.5F * x[i] * (1 + weir_erff(x[i] * (float)M_SQRT1_2));
}

static void embed_row(const run *r, int32_t id, uint32_t position, float *x)
{
    const weir_bert *e = r->encoder;
    const weir_matrix words = matrix_of(&e->tensors[WEIR_BERT_WORDS]),
                      types = matrix_of(&e->tensors[WEIR_BERT_TYPES]),
                      positions = matrix_of(&e->tensors[WEIR_BERT_POSITIONS]);
    float *row = r->scratch->narrow;
    weir_plain_row(e->ops.kernels, e->ops.signs, &words, (uint32_t)id, row, x);
    weir_matrix_row(&types, 0, row);
    e->ops.kernels->add_scaled(x, row, 1, words.cols);
    weir_matrix_row(&positions, e->first_position + position, row);
    e->ops.kernels->add_scaled(x, row, 1, words.cols);
    layer_norm(e, &e->tensors[WEIR_BERT_NORM], x);
}

static void finish_layer(run *r, const weir_tensor *layer)
{
    const size_t width = r->encoder->blueprint.width, hidden_width = r->encoder->hidden_width;
    float *wide = r->scratch->wide;
    add_and_norm(r, layer + WEIR_BERT_OUT, r->heads, 3 * width);
    set_inputs(r, layer + WEIR_BERT_UP, r->x, width);
    multiply(r, layer + WEIR_BERT_UP, wide, hidden_width);
    for (uint32_t i = 0; i < r->n; i++) gelu(r->encoder, wide + i * hidden_width);
    add_and_norm(r, layer + WEIR_BERT_DOWN, wide, hidden_width);
}

static void run_task(void *job, uint32_t task, uint32_t thread)
{
    const pass *p = job;
    const weir_bert *e = p->encoder;
    const size_t width = e->blueprint.width, first = (size_t)task * p->run_rows;
    run r = {.encoder = e,
             .scratch = &e->scratch[thread],
             .thread = thread,
             .n = (uint32_t)WEIR_MIN(p->run_rows, p->n_rows - first),
             .inputs = e->scratch[thread].inputs,
             .x = e->x + first * width,
             .heads = e->heads + first * 3 * width};
    if (p->n_finished)
        finish_layer(&r, layer_of(e, p->n_finished - 1));
    else
        for (size_t i = 0; i < r.n; i++)
            embed_row(&r, e->ids[first + i], e->positions[first + i], r.x + i * width);
    if (p->n_finished == e->blueprint.n_layers) return;
    const weir_tensor *next = layer_of(e, p->n_finished);
    set_inputs(&r, next + WEIR_BERT_QUERY, r.x, width);
    multiply(&r, next + WEIR_BERT_QUERY, r.heads, 3 * width);
    multiply(&r, next + WEIR_BERT_KEY, r.heads + width, 3 * width);
    multiply(&r, next + WEIR_BERT_VALUE, r.heads + 2 * width, 3 * width);
}

/* Leaves the results in the place of the queries. */
static void attend_task(void *job, uint32_t task, uint32_t thread)
{
    const weir_bert *e = ((const pass *)job)->encoder;
    const weir_bert_scratch *s = &e->scratch[thread];
    const uint32_t *start = e->starts + task / e->n_heads, n = start[1] - start[0];
    const size_t width = e->blueprint.width, stride = 3 * width;
    float *queries = e->heads + *start * stride + task % e->n_heads * (width / e->n_heads);
    weir_patch_cache cache = s->cache;
    cache.n_patches = n;
    for (uint32_t at = 0; at < n; at += WEIR_MAX_RUN)
        weir_patch_cache_write(&cache, 0, at, WEIR_MIN(WEIR_MAX_RUN, n - at),
                               queries + at * stride + width, queries + at * stride + 2 * width,
                               stride);
    for (uint32_t at = 0; at < n; at += WEIR_MAX_RUN)
        weir_patch_attend(e->ops.kernels, &cache, 0, queries + at * stride, stride,
                          WEIR_MIN(WEIR_MAX_RUN, n - at), s->attention);
}

weir_status weir_bert_run(weir_bert *e, uint32_t n_texts, const weir_progress *progress,
                          uint64_t done, uint64_t total, weir_error *err)
{
    for (uint32_t text = 0; text < n_texts; text++)
        for (uint32_t row = e->starts[text]; row < e->starts[text + 1]; row++)
            e->positions[row] = row - e->starts[text];
    /* Every thread gets as many runs, and all are about as long. */
    pass p = {.encoder = e, .n_rows = e->starts[n_texts]};
    const uint64_t n_runs = weir_round_up(weir_ceil_div(p.n_rows, WEIR_MAX_RUN), e->ops.n_threads);
    p.run_rows = (uint32_t)weir_ceil_div(p.n_rows, n_runs);
    const weir_cpu_set own = e->is_confined ? weir_cpus_allowed() : e->cpus;
    if (e->is_confined) weir_cpus_confine(&e->cpus);
    weir_status st = WEIR_OK;
    for (; !st && p.n_finished <= e->blueprint.n_layers; p.n_finished++) {
        if (p.n_finished) weir_pool_run(e->ops.pool, attend_task, &p, n_texts * e->n_heads);
        weir_pool_run(e->ops.pool, run_task, &p, (uint32_t)weir_ceil_div(p.n_rows, p.run_rows));
        st = weir_report(progress, done, total, err);
    }
    if (e->is_confined) weir_cpus_confine(&own);
    return st;
}

#include "blocks/gqa.h"

#include "base/numbers.h"
#include "blocks/norm.h"
#include "blocks/project.h"
#include "blocks/queries.h"

typedef struct {
    const weir_gqa_block *block;
    const weir_step *step;
    float *queries;       /* [row][head][query_width] */
    float *keys, *values; /* [row][KV head][head_width] */
    float *result;        /* [row][head][head_width]; without gates, in the queries' place */
    weir_inputs out_inputs;
    weir_attender attender;
} gqa_job;

static size_t query_width(const weir_gqa_config *c) { return (size_t)c->head_width << c->gated; }

static weir_strip strip_of(const gqa_job *job, uint32_t row, uint32_t kv_head, bool values)
{
    return weir_step_strip(job->step, row, job->block->columns, 2ULL * kv_head + values,
                           job->block->config.head_width);
}

static void add_bias(const gqa_job *job, weir_tensor_id bias, float *rows, uint32_t row)
{
    if (!bias) return;
    const size_t width = job->step->tensors[bias].spec->cols;
    job->step->ops->kernels->add_scaled(rows + row * width, weir_step_vector(job->step, bias), 1,
                                        width);
}

/* Readies a row's queries, and caches its keys and values. */
static void prepare_row(void *argument, uint32_t row, uint32_t thread)
{
    const gqa_job *job = argument;
    const weir_gqa_block *b = job->block;
    const weir_gqa_config *c = &b->config;
    const size_t d = c->head_width, position = weir_step_position(job->step, row);
    add_bias(job, b->query_bias, job->queries, row);
    add_bias(job, b->key_bias, job->keys, row);
    add_bias(job, b->value_bias, job->values, row);
    weir_angles angles;
    weir_angles_init(&angles, &c->rope, position);
    for (size_t h = 0; h < c->n_heads; h++) {
        float *query = job->queries + ((size_t)row * c->n_heads + h) * query_width(c);
        if (c->norms_keys) weir_normalise(job->step, &b->query_norm, query, query);
        weir_angles_turn(&angles, query);
    }
    for (uint32_t h = 0; h < c->n_kv_heads; h++) {
        const size_t at = ((size_t)row * c->n_kv_heads + h) * d;
        float *key = job->keys + at, *value = job->values + at;
        if (c->keys_are_values) memcpy(value, key, d * sizeof *key);
        if (c->norms_values) weir_normalise(job->step, &b->value_norm, value, value);
        if (c->norms_keys) weir_normalise(job->step, &b->key_norm, key, key);
        weir_angles_turn(&angles, key);
        const weir_strip keys = strip_of(job, row, h, false), values = strip_of(job, row, h, true);
        weir_strip_write(job->step->ops, thread, &keys, position, key);
        weir_strip_write(job->step->ops, thread, &values, position, value);
    }
}

static uint32_t describe(void *argument, const weir_queries *q, weir_view *view)
{
    const gqa_job *job = argument;
    const weir_gqa_config *c = &job->block->config;
    const uint32_t kv_head = q->first_head / (c->n_heads / c->n_kv_heads);
    view->keys = strip_of(job, q->first_row, kv_head, false);
    view->values = strip_of(job, q->first_row, kv_head, true);
    view->window = c->window;
    weir_view_causally(job->step, q, job->block->choice, view);
    return 1;
}

static void copy_queries(void *argument, const weir_queries *q, float *queries, size_t stride,
                         uint32_t thread)
{
    (void)thread;
    const gqa_job *job = argument;
    const weir_gqa_config *c = &job->block->config;
    for (size_t r = 0; r < q->n_rows; r++) {
        const size_t place = (q->first_row + r) * c->n_heads + q->first_head;
        memcpy(queries + r * stride, job->queries + place * query_width(c),
               c->head_width * sizeof *queries);
    }
}

static void take_results(void *argument, const weir_queries *q, const float *results, size_t stride,
                         uint32_t thread)
{
    (void)thread;
    const gqa_job *job = argument;
    const weir_gqa_config *c = &job->block->config;
    const weir_kernels *k = job->step->ops->kernels;
    const size_t d = c->head_width;
    for (size_t r = 0; r < q->n_rows; r++) {
        const size_t place = (q->first_row + r) * c->n_heads + q->first_head;
        float *result = job->result + place * d;
        if (c->gated) {
            k->sigmoid(result, job->queries + place * query_width(c) + d, d);
            k->multiply(result, result, results + r * stride, 1, d);
        } else {
            memcpy(result, results + r * stride, d * sizeof *result);
        }
    }
}

static weir_attention_shape shape_of(const weir_gqa_block *b)
{
    const weir_gqa_config *c = &b->config;
    return (weir_attention_shape){c->head_width, 0, c->head_width, c->scale, b->choice.capacity};
}

static gqa_job layout(const weir_gqa_block *b, const weir_ops *ops, uint32_t n_rows,
                      weir_arena *arena)
{
    const weir_gqa_config *c = &b->config;
    const uint64_t n_queries = (uint64_t)n_rows * c->n_heads;
    gqa_job job = {.block = b};
    job.queries = weir_arena_f32(arena, n_queries, query_width(c));
    job.keys = weir_arena_f32(arena, (uint64_t)n_rows * c->n_kv_heads, c->head_width);
    job.values = weir_arena_f32(arena, (uint64_t)n_rows * c->n_kv_heads, c->head_width);
    job.result = c->gated ? weir_arena_f32(arena, n_queries, c->head_width) : job.queries;
    job.out_inputs = weir_inputs_layout(arena, ops, n_rows, c->n_heads * c->head_width);
    const weir_attending attending = {.shape = shape_of(b),
                                      .n_heads = c->n_heads,
                                      .group_heads = c->n_heads / c->n_kv_heads,
                                      .describe = describe,
                                      .prepare = copy_queries,
                                      .finish = take_results};
    job.attender = weir_attender_layout(arena, ops, n_rows, &attending);
    return job;
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const weir_gqa_block *b = (const weir_gqa_block *)block;
    const weir_gqa_config *c = &b->config;
    weir_arena arena = step->scratch;
    gqa_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    const size_t kv_width = (size_t)c->n_kv_heads * c->head_width;
    const weir_projection in[] = {
        {b->query, step->inputs, job.queries, c->n_heads * query_width(c)},
        {b->key, step->inputs, job.keys, kv_width},
        {b->value, step->inputs, c->keys_are_values ? NULL : job.values, kv_width}};
    weir_status st = weir_project(step, step->n_rows, in, WEIR_COUNT(in), err);
    if (!st) st = weir_indexer_run(&b->indexer, step, arena, step->inputs, step->inputs, err);
    if (st) return st;
    weir_pool_run(step->ops->pool, prepare_row, &job, step->n_rows);
    if (step->only_caches) return WEIR_OK;
    if (c->has_sinks) job.attender.sinks = weir_step_vector(step, b->sinks);
    weir_attend_all(step, &job.attender, &job);
    if ((st = weir_project_out(step, b->out, &job.out_inputs, job.result, err))) return st;
    for (uint32_t row = 0; row < step->n_rows; row++) add_bias(&job, b->out_bias, step->out, row);
    return WEIR_OK;
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    const weir_gqa_block *b = (const weir_gqa_block *)block;
    layout(b, ops, n_rows, arena);
    weir_indexer_plan(&b->indexer, ops, n_rows, arena);
}

static void rewind_indexer(const weir_block *block, const weir_step *step)
{
    weir_indexer_rewind(&((const weir_gqa_block *)block)->indexer, step);
}

const weir_block_ops weir_gqa_ops = {.plan = plan, .run = run, .rewind = rewind_indexer};

void weir_add_gqa(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_gqa_config *c)
{
    weir_gqa_block *b = weir_add_block(bp, &weir_gqa_ops, sizeof *b, reading, scope);
    if (!b) return;
    const uint64_t kv_width = (uint64_t)c->n_kv_heads * c->head_width;
    b->config = *c;
    b->query = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "q_proj.weight", c->n_heads * query_width(c),
                               bp->width);
    /* At 4 bits the values' small matrix alone does more harm than the other three together. */
    b->key = weir_add_matrix(bp, c->keys_are_values ? WEIR_ROLE_FINE : WEIR_ROLE_TRUNK,
                             "k_proj.weight", kv_width, bp->width);
    if (!c->keys_are_values)
        b->value = weir_add_matrix(bp, WEIR_ROLE_FINE, "v_proj.weight", kv_width, bp->width);
    if (c->norms_keys) {
        b->query_norm = weir_add_norm(bp, "q_norm.weight", c->head_width);
        b->key_norm = weir_add_norm(bp, "k_norm.weight", c->head_width);
    }
    weir_indexer_declare(&b->indexer, bp, &c->indexer);
    b->choice = b->indexer.choice;
    b->value_norm = (weir_norm){.width = c->head_width, .epsilon = bp->epsilon};
    b->out = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "o_proj.weight", bp->width,
                             (uint64_t)c->n_heads * c->head_width);
    if (c->biased) {
        b->query_bias = weir_add_vector(bp, "q_proj.bias", c->n_heads * query_width(c), 0);
        b->key_bias = weir_add_vector(bp, "k_proj.bias", kv_width, 0);
        b->value_bias = weir_add_vector(bp, "v_proj.bias", kv_width, 0);
        b->out_bias = weir_add_vector(bp, "o_proj.bias", bp->width, 0);
    }
    if (c->has_sinks) b->sinks = weir_add_vector(bp, "sinks", c->n_heads, 0);
    b->columns = weir_add_strips(bp, 2 * c->n_kv_heads, c->head_width, c->window);
    weir_add_scan(bp, (weir_scan){shape_of(b), c->n_heads, c->n_heads / c->n_kv_heads, 1,
                                  .most_entries = c->window ? c->window : b->choice.capacity});
}

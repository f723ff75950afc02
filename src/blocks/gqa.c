#include "blocks/gqa.h"

#include <math.h>

#include "base/numbers.h"
#include "blocks/project.h"
#include "blocks/queries.h"

typedef struct {
    weir_block base;
    weir_gqa_config config;
    weir_tensor_id query, key, value, out;
    uint64_t column; /* in the cache: for each KV head, its keys and then its values */
} gqa_block;

typedef struct {
    const gqa_block *block;
    const weir_step *step;
    float *queries;       /* [row][head][head_width]; becomes the heads' output */
    float *keys, *values; /* [row][KV head][head_width] */
    float *attended;      /* [thread][WEIR_MAX_QUERIES][head_width] */
    weir_inputs out_inputs;
} gqa_job;

static gqa_job layout(const gqa_block *b, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    const weir_gqa_config *c = &b->config;
    gqa_job job = {.block = b};
    job.queries = weir_arena_f32(arena, (uint64_t)n_rows * c->n_heads, c->head_width);
    job.keys = weir_arena_f32(arena, (uint64_t)n_rows * c->n_kv_heads, c->head_width);
    job.values = weir_arena_f32(arena, (uint64_t)n_rows * c->n_kv_heads, c->head_width);
    job.attended =
        weir_arena_f32(arena, (uint64_t)ops->n_threads * WEIR_MAX_QUERIES, c->head_width);
    job.out_inputs = weir_inputs_layout(arena, ops, n_rows, c->n_heads * c->head_width);
    return job;
}

static weir_strip strip_of(const gqa_job *job, uint32_t row, uint32_t kv_head, bool values)
{
    const uint32_t d = job->block->config.head_width;
    return weir_step_strip(job->step, row, job->block->column + (2ULL * kv_head + values) * d, d);
}

static void turn_heads(float *x, size_t n_heads, size_t half, const float *cosines,
                       const float *sines)
{
    for (size_t h = 0; h < n_heads; h++, x += 2 * half) {
        for (size_t i = 0; i < half; i++) {
            const float a = x[i], b = x[i + half];
            x[i] = a * cosines[i] - b * sines[i];
            x[i + half] = a * sines[i] + b * cosines[i];
        }
    }
}

static void cache_row(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const gqa_job *job = argument;
    const weir_gqa_config *c = &job->block->config;
    const size_t d = c->head_width, position = weir_step_position(job->step, row),
                 at = row * d * c->n_kv_heads;
    float cosines[WEIR_MAX_HEAD_WIDTH / 2], sines[WEIR_MAX_HEAD_WIDTH / 2];
    for (size_t i = 0; i < d / 2; i++) {
        const float angle = (float)position * c->frequencies[i]; /* in float32, as in training */
        cosines[i] = cosf(angle);
        sines[i] = sinf(angle);
    }
    turn_heads(job->queries + row * d * c->n_heads, c->n_heads, d / 2, cosines, sines);
    turn_heads(job->keys + at, c->n_kv_heads, d / 2, cosines, sines);
    for (uint32_t h = 0; h < c->n_kv_heads; h++) {
        const weir_strip keys = strip_of(job, row, h, false), values = strip_of(job, row, h, true);
        weir_strip_write(&keys, position, job->keys + at + h * d);
        weir_strip_write(&values, position, job->values + at + h * d);
    }
}

static void attend(void *argument, const weir_queries *q, uint32_t thread)
{
    const gqa_job *job = argument;
    const weir_gqa_config *c = &job->block->config;
    const uint32_t kv_head = q->first_head / (c->n_heads / c->n_kv_heads);
    const size_t d = c->head_width;
    weir_attention a = {.keys = strip_of(job, q->first_row, kv_head, false),
                        .values = strip_of(job, q->first_row, kv_head, true),
                        .value_cols = c->head_width,
                        .scale = c->scale,
                        .n_queries = q->n_heads * q->n_rows,
                        .out = job->attended + thread * d * WEIR_MAX_QUERIES};
    float *places[WEIR_MAX_QUERIES];
    const uint32_t n_queries = a.n_queries;
    for (uint32_t i = 0; i < n_queries; i++) {
        const uint32_t row = q->first_row + i % q->n_rows, head = q->first_head + i / q->n_rows;
        a.queries[i].values = places[i] = job->queries + ((size_t)row * c->n_heads + head) * d;
        a.lengths[i] = weir_step_position(job->step, row) + 1;
    }
    weir_attend(job->step->ops->kernels, &a);
    for (uint32_t i = 0; i < n_queries; i++) memcpy(places[i], a.out + i * d, d * sizeof(float));
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const gqa_block *b = (const gqa_block *)block;
    const weir_gqa_config *c = &b->config;
    weir_arena arena = step->scratch;
    gqa_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    const size_t kv_width = (size_t)c->n_kv_heads * c->head_width;
    const weir_projection in[] = {{b->query, step->inputs, job.queries, job.out_inputs.cols},
                                  {b->key, step->inputs, job.keys, kv_width},
                                  {b->value, step->inputs, job.values, kv_width}};
    const weir_status st = weir_project(step, step->n_rows, in, WEIR_COUNT(in), err);
    if (st) return st;
    weir_pool_run(step->ops->pool, cache_row, &job, step->n_rows);
    weir_for_queries(step, c->n_heads, c->n_heads / c->n_kv_heads, attend, &job);
    return weir_project_out(step, b->out, &job.out_inputs, job.queries, err);
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const gqa_block *)block, ops, n_rows, arena);
}

void weir_add_gqa(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_gqa_config *c)
{
    static const weir_block_ops ops = {.plan = plan, .run = run};
    gqa_block *b = weir_add_block(bp, &ops, sizeof *b, reading, scope);
    if (!b) return;
    const uint64_t width = (uint64_t)c->n_heads * c->head_width,
                   kv_width = (uint64_t)c->n_kv_heads * c->head_width;
    b->config = *c;
    b->query = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "q_proj.weight", width, bp->width);
    b->key = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "k_proj.weight", kv_width, bp->width);
    /* At 4 bits this small matrix alone does more harm than the other three together. */
    b->value = weir_add_matrix(bp, WEIR_ROLE_FINE, "v_proj.weight", kv_width, bp->width);
    b->out = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "o_proj.weight", bp->width, width);
    b->column = weir_add_cache(bp, 2 * kv_width);
}

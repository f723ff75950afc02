/* blocks/gqa.c on the device. */
#include "blocks/gqa.h"

#include "gpu/blocks/attention.h"

typedef struct {
    uint64_t queries, keys, values; /* as they are projected */
    weir_gpu_attention attention;
    weir_gpu_inputs results;
} gqa_job;

static uint32_t query_width(const weir_gqa_config *c) { return c->head_width << c->gated; }

static gqa_job layout(const weir_gqa_block *b, weir_gpu_step *g)
{
    const weir_gqa_config *c = &b->config;
    const uint32_t d = c->head_width;
    gqa_job job = {.attention = {{d, 0, d, .scale = c->scale},
                                 c->n_heads,
                                 c->n_heads / c->n_kv_heads,
                                 c->window,
                                 .keys = {b->columns, 0, 2},
                                 .values = {b->columns, 1, 2},
                                 .gate_stride = query_width(c),
                                 .sinks = b->sinks}};
    job.queries = weir_gpu_floats(&g->scratch, (uint64_t)g->n_rows * c->n_heads, query_width(c));
    job.keys = weir_gpu_floats(&g->scratch, (uint64_t)g->n_rows * c->n_kv_heads, d);
    job.values = c->keys_are_values
                     ? job.keys
                     : weir_gpu_floats(&g->scratch, (uint64_t)g->n_rows * c->n_kv_heads, d);
    job.results = weir_gpu_rows_layout(g, g->n_rows, c->n_heads * d);
    job.attention.queries = weir_gpu_queries_layout(g, c->n_heads, d);
    job.attention.results = job.results.values;
    job.attention.gate = c->gated ? weir_gpu_row(job.queries, 1, d) : 0;
    weir_gpu_partials_layout(g, &job.attention);
    return job;
}

static weir_status run(const weir_block *block, weir_gpu_step *g, weir_error *err)
{
    const weir_gqa_block *b = (const weir_gqa_block *)block;
    const weir_gqa_config *c = &b->config;
    const gqa_job job = layout(b, g);
    const uint32_t d = c->head_width, kv_width = c->n_kv_heads * d,
                   stride = c->n_heads * query_width(c);
    const weir_gpu_projection in[] = {
        {b->query, &g->normed, job.queries, stride, .bias = b->query_bias},
        {b->key, &g->normed, job.keys, kv_width, .bias = b->key_bias},
        {b->value, &g->normed, job.values, kv_width, .bias = b->value_bias}};
    weir_gpu_turn_by(g, &c->rope);
    const weir_status st = weir_gpu_project(g, in, WEIR_COUNT(in), err);
    if (st) return st;
    const weir_gpu_heads
        queries = {job.queries, c->n_heads,     d,
                   stride,      query_width(c), weir_gpu_norm_of(g, b->query_norm),
                   &c->rope},
        keys = {job.keys, c->n_kv_heads, d, kv_width, d, weir_gpu_norm_of(g, b->key_norm),
                &c->rope},
        values = {job.values, c->n_kv_heads,
                  d,          kv_width,
                  d,          c->norms_values ? weir_gpu_norm_of(g, b->value_norm) : WEIR_NO_NORM,
                  NULL};
    weir_gpu_ready_queries(g, &queries, job.attention.queries);
    weir_gpu_cache(g, &keys, job.attention.keys);
    weir_gpu_cache(g, &values, job.attention.values);
    weir_gpu_attend(g, &job.attention);
    weir_gpu_ready(g, &job.results, job.results.values, WEIR_NO_NORM, 0);
    const weir_gpu_projection out = {b->out, &job.results, g->outs, block->width,
                                     .bias = b->out_bias};
    return weir_gpu_project(g, &out, 1, err);
}

static void plan(const weir_block *block, weir_gpu_step *g)
{
    layout((const weir_gqa_block *)block, g);
}

static bool can_run(const weir_block *block, const weir_ops *ops)
{
    const weir_gqa_config *c = &((const weir_gqa_block *)block)->config;
    return !c->indexer.n_heads && weir_gpu_caches(ops, c->head_width);
}

static uint32_t cache_of(const weir_block *block)
{
    return ((const weir_gqa_block *)block)->columns.cache;
}

const weir_gpu_kind weir_gpu_gqa = {&weir_gqa_ops, can_run, plan, run, .cache_of = cache_of};

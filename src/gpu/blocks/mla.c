/* blocks/mla.c on the device. */
#include "blocks/mla.h"

#include "gpu/blocks/attention.h"

typedef struct {
    weir_gpu_inputs low_query;
    uint64_t queries;      /* [row][head][key_width + shared_width] */
    uint64_t latents;      /* [row][latent_width + shared_width] */
    uint64_t gate;         /* [row][head][value_width] */
    weir_gpu_inputs keyed; /* [row][head]: the queries' parts that meet the latents */
    weir_gpu_inputs
        absorbed; /* [row][head]: those in the latent's space; later the results there */
    weir_gpu_attention attention;
    weir_gpu_inputs results;
} mla_job;

static uint32_t query_width(const weir_mla_config *c) { return c->key_width + c->shared_width; }
static uint32_t cached_width(const weir_mla_config *c) { return c->latent_width + c->shared_width; }

static mla_job layout(const weir_mla_block *b, weir_gpu_step *g)
{
    const weir_mla_config *c = &b->config;
    const uint64_t n_queries = (uint64_t)g->n_rows * c->n_heads;
    const weir_gpu_strips latents = {.columns = b->latent_columns};
    mla_job job = {
        .attention = {{c->latent_width, c->shared_width, c->latent_width, .scale = c->scale},
                      c->n_heads,
                      c->n_heads,
                      .keys = latents,
                      .more_keys = {.columns = b->shared_columns},
                      .values = latents}};
    job.low_query = weir_gpu_rows_layout(g, g->n_rows, c->query_rank);
    job.queries = weir_gpu_floats(&g->scratch, n_queries, query_width(c));
    job.latents = weir_gpu_floats(&g->scratch, g->n_rows, cached_width(c));
    job.gate = c->gated ? weir_gpu_floats(&g->scratch, n_queries, c->value_width) : 0;
    job.keyed = weir_gpu_rows_layout(g, n_queries, c->key_width);
    job.absorbed = weir_gpu_rows_layout(g, n_queries, c->latent_width);
    job.results = weir_gpu_rows_layout(g, g->n_rows, c->n_heads * c->value_width);
    job.attention.queries = weir_gpu_queries_layout(g, c->n_heads, c->latent_width);
    job.attention.more_queries = weir_gpu_queries_layout(g, c->n_heads, c->shared_width);
    job.attention.results = job.absorbed.values;
    weir_gpu_partials_layout(g, &job.attention);
    return job;
}

static weir_status project_inputs(const weir_mla_block *b, weir_gpu_step *g, const mla_job *job,
                                  weir_error *err)
{
    const weir_mla_config *c = &b->config;
    const weir_gpu_projection query = {b->query, c->query_rank ? &job->low_query : &g->normed,
                                       job->queries, .out_stride = c->n_heads * query_width(c)};
    const weir_gpu_projection first[] = {
        {b->query_down, &g->normed, job->low_query.values, .out_stride = c->query_rank},
        {b->gate, &g->normed, job->gate, .out_stride = job->results.forms.cols},
        c->query_rank ? (weir_gpu_projection){0} : query,
        {b->latent, &g->normed, job->latents, .out_stride = cached_width(c)}};
    const weir_status st = weir_gpu_project(g, first, WEIR_COUNT(first), err);
    if (st || !c->query_rank) return st;
    const weir_gpu_norm norm = {weir_gpu_vector(g, b->query_norm), .epsilon = c->latent_epsilon};
    weir_gpu_ready(g, &job->low_query, job->low_query.values, norm, 0);
    return weir_gpu_project(g, &query, 1, err);
}

/* Makes the forms of each head's part of each row. */
static void ready_parts(const weir_gpu_step *g, const weir_gpu_inputs *parts, uint64_t from,
                        uint32_t n_heads, uint32_t head_stride)
{
    const weir_inputs_args args = {parts->forms,
                                   from,
                                   from == parts->values ? 0 : parts->values,
                                   .row_stride = n_heads * head_stride,
                                   .part_stride = head_stride,
                                   .norm = WEIR_NO_NORM};
    weir_launch launch = weir_row_launch(WEIR_SHADER_inputs, parts->forms.cols);
    launch.groups[0] = n_heads;
    launch.groups[1] = g->n_rows;
    weir_launch_with(g->queue, launch, args, 0);
}

/* Beside the last command. */
static void ready_shared_parts(const weir_mla_block *b, const weir_gpu_step *g, const mla_job *job)
{
    const weir_mla_config *c = &b->config;
    const weir_gpu_heads key = {weir_gpu_row(job->latents, 1, c->latent_width),
                                1,
                                c->shared_width,
                                cached_width(c),
                                0,
                                WEIR_NO_NORM,
                                &c->rope},
                         queries = {weir_gpu_row(job->queries, 1, c->key_width),
                                    c->n_heads,
                                    c->shared_width,
                                    c->n_heads * query_width(c),
                                    query_width(c),
                                    WEIR_NO_NORM,
                                    &c->rope};
    weir_gpu_cache(g, &key, job->attention.more_keys);
    weir_queue_beside(g->queue);
    weir_gpu_ready_queries(g, &queries, job->attention.more_queries);
}

static weir_status run(const weir_block *block, weir_gpu_step *g, weir_error *err)
{
    const weir_mla_block *b = (const weir_mla_block *)block;
    const weir_mla_config *c = &b->config;
    const mla_job job = layout(b, g);
    const uint32_t d = c->latent_width;
    const weir_gpu_norm norm = {weir_gpu_vector(g, b->latent_norm), .epsilon = c->latent_epsilon};
    const weir_gpu_heads latent = {job.latents, 1, d, cached_width(c), 0, norm, NULL},
                         queries = {job.absorbed.values, c->n_heads, d, c->n_heads * d, d,
                                    WEIR_NO_NORM,        NULL};
    const weir_gpu_projection absorb = {b->keys, &job.keyed, job.absorbed.values,
                                        .out_stride = c->n_heads * d},
                              expand = {b->values, &job.absorbed, job.results.values,
                                        .out_stride = job.results.forms.cols},
                              out = {b->out, &job.results, g->outs, .out_stride = block->width};
    weir_status st;
    weir_gpu_turn_by(g, &c->rope);
    if ((st = project_inputs(b, g, &job, err))) return st;
    ready_parts(g, &job.keyed, job.queries, c->n_heads, query_width(c));
    weir_gpu_cache(g, &latent, job.attention.keys);
    if (c->shared_width) ready_shared_parts(b, g, &job);
    if ((st = weir_gpu_project(g, &absorb, 1, err))) return st;
    weir_gpu_ready_queries(g, &queries, job.attention.queries);
    weir_gpu_attend(g, &job.attention);
    ready_parts(g, &job.absorbed, job.absorbed.values, c->n_heads, d);
    if ((st = weir_gpu_project(g, &expand, 1, err))) return st;
    weir_gpu_ready(g, &job.results, job.results.values, WEIR_NO_NORM, job.gate);
    return weir_gpu_project(g, &out, 1, err);
}

static void plan(const weir_block *block, weir_gpu_step *g)
{
    layout((const weir_mla_block *)block, g);
}

static bool can_run(const weir_block *block, const weir_ops *ops)
{
    const weir_mla_block *b = (const weir_mla_block *)block;
    return !b->choice.capacity && weir_gpu_caches(ops, b->config.latent_width) &&
           weir_gpu_caches(ops, b->config.shared_width);
}

static uint32_t cache_of(const weir_block *block)
{
    return ((const weir_mla_block *)block)->latent_columns.cache;
}

const weir_gpu_kind weir_gpu_mla = {&weir_mla_ops, can_run, plan, run, .cache_of = cache_of};

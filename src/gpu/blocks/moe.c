/* blocks/moe.c on the device. Its one round trip tells the host which experts to read. */
#include "blocks/moe.h"

#include "gpu/blocks/dispatch.h"

/* A router's rows, logits and routes on the device, and those routes on the host. */
typedef struct {
    weir_gpu_inputs rows;
    uint64_t logits, routes;
    weir_routes fetched;
} routing;

typedef struct {
    const weir_moe_block *block;
    weir_gpu_step *g;
    routing own, guess;
    weir_gpu_hidden shared;
    weir_gpu_inputs latent; /* [row][experts.width]: the experts' input, and later their sum */
    weir_gpu_dispatch dispatch;
} moe_job;

static routing routing_layout(weir_gpu_step *g, const weir_router *router, bool has_rows)
{
    routing r = {.rows = has_rows ? weir_gpu_rows_layout(g, g->n_rows, g->blueprint->width)
                                  : g->normed};
    r.logits = weir_gpu_floats(&g->scratch, g->n_rows, router->n_experts);
    r.fetched = weir_routes_layout(&g->host_scratch, router, g->n_rows);
    return r;
}

static void layout(moe_job *job, const weir_moe_block *b, weir_gpu_step *g)
{
    job->block = b;
    job->g = g;
    weir_gpu_dispatch_layout(&job->dispatch, g, &b->experts, &b->router);
    job->own = routing_layout(g, &b->router, b->router_has_norm);
    job->own.routes = job->dispatch.routes;
    if (b->next.router) {
        job->guess = routing_layout(g, b->next.router, true);
        job->guess.routes =
            weir_gpu_floats(&g->scratch, 2ULL * g->n_rows, b->next.router->n_active);
    }
    job->shared = weir_gpu_hidden_layout(g, g->n_rows, b->shared.hidden);
    job->latent = weir_gpu_rows_layout(g, g->n_rows, b->experts.width);
    job->dispatch.inputs = b->latent_down || b->input_norm.width ? &job->latent : &g->normed;
}

static bool can_route(const weir_router *router)
{
    return !router->table && router->n_experts <= WEIR_MAX_GPU_EXPERTS;
}

static weir_gpu_projection logits_of(const weir_router *router, const routing *r)
{
    return (weir_gpu_projection){router->weights, &r->rows, r->logits,
                                 .out_stride = router->n_experts};
}

static void route(const moe_job *job, const weir_router *router, const routing *r,
                  uint64_t directory)
{
    const weir_gpu_step *g = job->g;
    const weir_route_args args = {g->gpu->vectors.address,
                                  r->logits,
                                  r->routes,
                                  directory,
                                  job->dispatch.jobs,
                                  job->dispatch.sources,
                                  .n_pairs = g->n_rows * router->n_active,
                                  .n_experts = router->n_experts,
                                  .n_active = router->n_active,
                                  .n_groups = router->n_groups,
                                  .n_kept_groups = router->n_kept_groups,
                                  .scoring = router->scoring,
                                  .renormalises = router->renormalise,
                                  .logit_bias = weir_gpu_vector(g, router->logit_bias),
                                  .bias = weir_gpu_vector(g, router->bias),
                                  .expert_scales = weir_gpu_vector(g, router->expert_scales),
                                  .logit_scale = router->logit_scale ? router->logit_scale : 1,
                                  .scale = router->scale};
    const weir_launch launch = {WEIR_SHADER_route,
                                .constants = {router->n_experts <= 64 ? 64 : 512},
                                .groups = {g->n_rows}};
    weir_launch_with(g->queue, launch, args, 0);
}

/* All that needs no routed expert. With a guess, that too. */
static weir_status run_trunk_part(moe_job *job, uint64_t directory, bool guesses, weir_error *err)
{
    const weir_moe_block *b = job->block;
    weir_gpu_step *g = job->g;
    if (b->router_has_norm)
        weir_gpu_ready(g, &job->own.rows, g->unnormed, weir_gpu_norm_of(g, b->router.norm), 0);
    if (guesses)
        weir_gpu_ready(g, &job->guess.rows, g->unnormed, weir_gpu_norm_of(g, b->next.router->norm),
                       0);
    weir_gpu_projection shared[WEIR_EXPERT_MATRICES];
    weir_gpu_mlp_projections(g, &b->shared, &job->shared, shared);
    const weir_gpu_projection in[] = {
        logits_of(&b->router, &job->own),
        guesses ? logits_of(b->next.router, &job->guess) : (weir_gpu_projection){0},
        {b->latent_down, &g->normed, job->latent.values, .out_stride = b->experts.width},
        shared[WEIR_GATE],
        shared[WEIR_UP]};
    const weir_status st = weir_gpu_project(g, in, WEIR_COUNT(in), err);
    if (st) return st;

    route(job, &b->router, &job->own, directory);
    if (guesses) {
        weir_queue_beside(g->queue);
        route(job, b->next.router, &job->guess, 0);
    }
    if (job->dispatch.inputs == &job->latent) {
        weir_queue_beside(g->queue);
        weir_gpu_ready(g, &job->latent, b->latent_down ? job->latent.values : g->unnormed,
                       weir_gpu_norm_of(g, b->input_norm), 0);
    }
    if (!b->shared.hidden) return WEIR_OK;
    weir_queue_beside(g->queue);
    weir_gpu_activate(g->gpu, b->shared.activation, weir_gpu_hidden_args(&job->shared), g->n_rows,
                      1);
    return weir_gpu_project(g, &shared[WEIR_DOWN], 1, err);
}

static void fetch_routes(const weir_gpu_step *g, const weir_router *router, const routing *r)
{
    const uint64_t bytes = (uint64_t)g->n_rows * router->n_active * sizeof(uint32_t);
    weir_queue_fetch(g->queue, r->fetched.experts, r->routes, bytes);
    weir_queue_beside(g->queue);
    weir_queue_fetch(g->queue, r->fetched.weights, r->routes + bytes, bytes);
}

/* These numbers become indices on the host, so a device that has gone wrong must not choose them.
 */
static void vet_routes(const weir_gpu_step *g, const weir_router *router, const routing *r)
{
    for (size_t i = 0; !g->queue->loss && i < (size_t)g->n_rows * router->n_active; i++)
        for (size_t other = i - i % router->n_active; other <= i; other++)
            if (other < i ? r->fetched.experts[other] == r->fetched.experts[i]
                          : r->fetched.experts[i] >= router->n_experts)
                weir_queue_lose(g->queue, "gave impossible results");
}

static weir_status run_experts(moe_job *job, bool guesses, weir_error *err)
{
    const weir_moe_block *b = job->block;
    const weir_gpu_step *g = job->g;
    fetch_routes(g, &b->router, &job->own);
    if (guesses) fetch_routes(g, b->next.router, &job->guess);
    weir_gpu_dispatch_fetch(&job->dispatch);
    weir_queue_finish(g->queue);
    vet_routes(g, &b->router, &job->own);
    if (guesses) vet_routes(g, b->next.router, &job->guess);
    if (g->queue->loss) return weir_gpu_status(g->gpu, err);
    weir_show_routes(b, g->step, &job->own.fetched);

    weir_dispatch *host = &job->dispatch.host;
    weir_lookahead *lookahead = g->step->lookahead;
    weir_gpu_dispatch_begin(&job->dispatch, &job->own.fetched);
    if (lookahead) {
        weir_lookahead_score(lookahead, g->step, &b->router, &job->own.fetched, host->n_misses);
        weir_lookahead_read(lookahead, g->step);
        if (guesses) weir_lookahead_adopt(lookahead, g->step, &b->next, &job->guess.fetched);
    }
    const weir_status st = weir_apply_experts(host, WEIR_OK, err);
    if (!st) weir_gpu_dispatch_finish(&job->dispatch);
    return st;
}

static weir_status combine(moe_job *job, weir_error *err)
{
    const weir_moe_block *b = job->block;
    weir_gpu_step *g = job->g;
    const weir_gpu_dispatch *d = &job->dispatch;
    const weir_combine_args args = {job->latent.forms,
                                    g->outs,
                                    g->normed.values,
                                    d->pair_outputs,
                                    d->routes,
                                    .sums = b->latent_up ? job->latent.values : 0,

                                    .n_active = b->router.n_active,
                                    .n_pairs = d->n_pairs,
                                    .has_shared = b->shared.hidden,
                                    .shared_gate = weir_gpu_vector(g, b->shared_gate),
                                    .biases = weir_gpu_vector(g, b->experts.down_biases),
                                    .shared_norm = weir_gpu_norm_of(g, b->shared_norm),
                                    .sum_norm = weir_gpu_norm_of(g, b->sum_norm)};
    weir_launch launch = weir_row_launch(WEIR_SHADER_combine, b->experts.width);
    launch.groups[0] = g->n_rows;
    weir_launch_with(g->queue, launch, args, 0);
    const weir_gpu_projection up = {b->latent_up, &job->latent, g->outs, b->base.width,
                                    .adds = b->shared.hidden};
    return weir_gpu_project(g, &up, 1, err);
}

static bool is_observed(const weir_step *step)
{
    for (uint32_t s = 0; s < step->n_segments; s++)
        if (step->segments[s].observers.observer.routed) return true;
    return false;
}

static weir_status run(const weir_block *block, weir_gpu_step *g, weir_error *err)
{
    const weir_moe_block *b = (const weir_moe_block *)block;
    const weir_router *next = b->next.router;
    moe_job job;
    layout(&job, b, g);
    const uint64_t directory =
        is_observed(g->step) ? 0 : weir_gpu_dispatch_directory(&job.dispatch);
    const bool guesses = !directory && next && g->step->lookahead && can_route(next) &&
                         g->gpu->address_of[next->weights] &&
                         weir_gpu_multiplies(g->step->tensors[next->weights].storage.format, 0) &&
                         weir_lookahead_wants(g->step->lookahead, g->step, next);
    weir_status st = run_trunk_part(&job, directory, guesses, err);
    if (st) return st;
    if (directory) {
        /* The shared experts' down matrix has waited for the router. */
        if (b->shared.hidden) weir_queue_beside(g->queue);
        weir_gpu_apply_routed(&job.dispatch);
    } else if ((st = run_experts(&job, guesses, err))) {
        return st;
    }
    return combine(&job, err);
}

static void plan(const weir_block *block, weir_gpu_step *g)
{
    moe_job job;
    layout(&job, (const weir_moe_block *)block, g);
}

static bool can_run(const weir_block *block, const weir_ops *ops)
{
    (void)ops;
    const weir_moe_block *b = (const weir_moe_block *)block;
    const bool has_own_finish = b->shared_gate || b->shared_norm.width;
    return can_route(&b->router) && !(b->latent_up && has_own_finish) &&
           !b->experts.apart_biases[WEIR_GATE];
}

const weir_gpu_kind weir_gpu_moe = {&weir_moe_ops, can_run, plan, .run = run};

#include "blocks/moe.h"

#include <stdio.h>
#include <string.h>

#include "blocks/experts.h"
#include "blocks/lookahead.h"
#include "blocks/project.h"

typedef struct {
    weir_block base;
    weir_router router;
    weir_experts experts;
    weir_mlp shared;
    weir_tensor_id latent_down, latent_norm, latent_up;
    weir_target next; /* the next MoE block; zero in the last */
} moe_block;

typedef struct {
    const moe_block *block;
    const weir_step *step;
    weir_routes routes;
    weir_dispatch dispatch;
    weir_hidden shared;
    float *latent; /* [row][experts.width]: the experts' input, and later their sum */
    weir_inputs latent_inputs;
    float *widened; /* [row][width] */
    weir_guess_scratch guess;
} moe_job;

static moe_job layout(const moe_block *b, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    moe_job job = {.block = b};
    job.routes = weir_routes_layout(arena, &b->router, n_rows);
    job.dispatch = weir_dispatch_layout(arena, &b->experts, &b->router, ops, n_rows);
    if (b->shared.hidden) job.shared = weir_hidden_layout(arena, ops, n_rows, b->shared.hidden);
    if (b->latent_down) {
        job.latent = weir_arena_f32(arena, n_rows, b->experts.width);
        job.latent_inputs = weir_inputs_layout(arena, ops, n_rows, b->experts.width);
        job.widened = weir_arena_f32(arena, n_rows, b->base.width);
    }
    if (b->next.block) job.guess = weir_guess_layout(arena, &b->next, n_rows);
    return job;
}

static void show_routes(const moe_job *job)
{
    const uint32_t n_active = job->block->router.n_active;
    for (uint32_t row = 0; row < job->step->n_rows; row++) {
        const weir_observer *observer = &job->step->segment_of[row]->observer;
        const size_t at = (size_t)row * n_active;
        if (observer->routed)
            observer->routed(observer->user, job->block->base.layer,
                             weir_step_position(job->step, row), job->routes.experts + at,
                             job->routes.weights + at, n_active);
    }
}

/* All that needs no routed expert. Leaves the shared experts' result, or zeros, in the output. */
static weir_status run_trunk_part(moe_job *job, weir_error *err)
{
    const moe_block *b = job->block;
    const weir_step *step = job->step;
    if (b->latent_down) {
        const weir_projection down = {b->latent_down, step->inputs, job->latent, b->experts.width};
        const weir_status st = weir_project(step, step->n_rows, &down, 1, err);
        if (st) return st;
        weir_inputs_set_all(step->ops, &job->latent_inputs, job->latent, step->n_rows, NULL, 0);
    }
    weir_dispatch_bind(&job->dispatch, b->latent_down ? job->latent_inputs.rows : step->inputs);
    if (b->shared.hidden) return weir_mlp_apply(&b->shared, step, &job->shared, err);
    memset(step->out, 0, (size_t)step->n_rows * b->base.width * sizeof(float));
    return WEIR_OK;
}

static weir_status run_experts(moe_job *job, weir_error *err)
{
    const moe_block *b = job->block;
    const weir_step *step = job->step;
    weir_dispatch *dispatch = &job->dispatch;
    weir_lookahead *lookahead = step->lookahead;
    weir_dispatch_begin(dispatch, step, &job->routes);
    if (lookahead) {
        weir_lookahead_score(lookahead, step, &b->router, &job->routes, dispatch->n_misses);
        weir_lookahead_read(lookahead, step); /* drops the wrong guesses */
        if (b->next.block) weir_lookahead_guess(lookahead, step, &b->next, &job->guess);
    }
    weir_status st = run_trunk_part(job, err);
    while (!st && !weir_dispatch_done(dispatch)) {
        st = weir_dispatch_advance(dispatch, err);
        if (lookahead && dispatch->n_asked == dispatch->n_demands)
            weir_lookahead_read(lookahead, step);
    }
    weir_dispatch_end(dispatch);
    return st;
}

static void sum_row(void *argument, uint32_t row, uint32_t thread)
{
    const moe_job *job = argument;
    const moe_block *b = job->block;
    const size_t width = b->experts.width;
    if (!b->latent_down) {
        weir_dispatch_add(&job->dispatch, &job->routes, row, job->step->out + row * width);
        return;
    }
    float *sum = memset(job->latent + row * width, 0, width * sizeof(float));
    weir_dispatch_add(&job->dispatch, &job->routes, row, sum);
    if (b->latent_norm)
        weir_rms_norm(job->step->ops->kernels, sum, sum,
                      weir_step_vector(job->step, b->latent_norm), width, b->base.epsilon);
    weir_inputs_set(job->step->ops, thread, &job->latent_inputs, row, sum);
}

static void add_widened_row(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const moe_job *job = argument;
    const size_t width = job->block->base.width;
    job->step->ops->kernels->add_scaled(job->step->out + row * width, job->widened + row * width, 1,
                                        width);
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const moe_block *b = (const moe_block *)block;
    weir_arena arena = step->scratch;
    moe_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    weir_status st;
    if ((st = weir_route(&b->router, step, step->inputs, &job.routes, err))) return st;
    show_routes(&job);
    if ((st = run_experts(&job, err))) return st;
    weir_pool_run(step->ops->pool, sum_row, &job, step->n_rows);
    if (!b->latent_down) return WEIR_OK;
    const weir_projection up = {b->latent_up, job.latent_inputs.rows, job.widened, block->width};
    if ((st = weir_project(step, step->n_rows, &up, 1, err))) return st;
    weir_pool_run(step->ops->pool, add_widened_row, &job, step->n_rows);
    return WEIR_OK;
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const moe_block *)block, ops, n_rows, arena);
}

static const weir_block_ops moe_ops = {.plan = plan, .run = run};

static weir_tensor_id add_experts(weir_blueprint *bp, const weir_moe_config *c, uint32_t width)
{
    weir_tensor_spec spec = weir_blueprint_spec(bp, WEIR_ROLE_EXPERTS, "experts", c->hidden, width);
    spec.n_groups = c->router.n_experts;
    const bool fused = strcmp(c->expert_names[WEIR_GATE], c->expert_names[WEIR_UP]) == 0;
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        const uint32_t rows = weir_spec_rows(&spec, m) * (fused && m != WEIR_DOWN ? 2 : 1);
        weir_origin *origin = &spec.origins[m];
        *origin = weir_blueprint_spec(bp, WEIR_ROLE_EXPERTS, c->expert_names[m], rows,
                                      weir_spec_cols(&spec, m))
                      .origins[0];
        origin->first_row = fused && m == WEIR_UP ? c->hidden : 0;
        if (strchr(origin->name, '#')) continue;
        origin->group_stride = rows;
        origin->rows *= spec.n_groups;
    }
    return weir_blueprint_add(bp, &spec);
}

static void become_target(weir_blueprint *bp, const moe_block *b)
{
    moe_block *previous = NULL;
    for (weir_block *block = bp->blocks; block != &b->base; block = block->next)
        if (block->ops == &moe_ops) previous = (moe_block *)block;
    if (previous) previous->next = (weir_target){&b->base, &b->router, b->experts.tensor};
}

void weir_add_moe(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_moe_config *c)
{
    moe_block *b = weir_add_block(bp, &moe_ops, sizeof *b, reading, scope);
    if (!b) return;
    const uint32_t width = c->latent_width ? c->latent_width : bp->width;
    bp->n_experts = c->router.n_experts;
    bp->n_active = c->router.n_active;
    b->router = c->router;
    b->router.weights =
        weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, c->router_name, bp->n_experts, bp->width);
    if (c->bias_name) b->router.bias = weir_add_vector(bp, c->bias_name, bp->n_experts, 0);
    b->experts = (weir_experts){add_experts(bp, c, width), width, c->hidden, c->activation};
    if (c->latent_width)
        b->latent_down = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "routed_expert_down_proj.weight",
                                         width, bp->width);
    if (c->shared_hidden) {
        char shared_scope[sizeof bp->scope];
        snprintf(shared_scope, sizeof shared_scope, "%sshared_experts.", scope);
        weir_blueprint_scope(bp, shared_scope);
        b->shared = weir_mlp_declare(bp, c->shared_hidden, c->activation);
        weir_blueprint_scope(bp, scope);
    }
    if (c->latent_width) {
        if (c->latent_norm)
            b->latent_norm = weir_add_vector(bp, "routed_expert_norm.weight", width, 1);
        b->latent_up =
            weir_add_matrix(bp, WEIR_ROLE_TRUNK, "routed_expert_up_proj.weight", bp->width, width);
    }
    become_target(bp, b);
}

void weir_limit_active_experts(weir_blueprint *bp, uint32_t n_active)
{
    if (n_active >= bp->n_active) return;
    bp->n_active = n_active;
    for (weir_block *block = bp->blocks; block; block = block->next)
        if (block->ops == &moe_ops) ((moe_block *)block)->router.n_active = n_active;
}

#include "blocks/moe.h"

#include <stdio.h>
#include <string.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "blocks/project.h"
#include "blocks/sliced_experts.h"

typedef struct {
    const weir_moe_block *block;
    const weir_step *step;
    weir_routes routes;
    weir_normed router_rows;
    weir_dispatch dispatch;
    weir_arena sliced; /* in a cluster, instead: room for a weir_sliced_experts */
    weir_hidden shared;
    weir_normed own; /* [row][experts.width]: the experts' input, and later their sum */
    float *widened;  /* [row][width] */
    weir_guess_scratch guess;
} moe_job;

static moe_job layout(const weir_moe_block *b, const weir_ops *ops, uint32_t n_rows,
                      weir_arena *arena)
{
    moe_job job = {.block = b};
    job.routes = weir_routes_layout(arena, &b->router, n_rows);
    if (b->router_has_norm) job.router_rows = weir_normed_layout(arena, ops, n_rows, b->base.width);
    if (ops->peers) {
        weir_sliced_experts_layout(&job.sliced, &b->experts, &b->router, ops, WEIR_F32, n_rows);
        job.sliced = (weir_arena){weir_arena_take(arena, 1, job.sliced.used), 0, job.sliced.used};
    } else {
        job.dispatch = weir_dispatch_layout(arena, &b->experts, &b->router, ops, n_rows);
    }
    if (b->shared.hidden) job.shared = weir_hidden_layout(arena, ops, n_rows, b->shared.hidden);
    if (b->input_norm.width || b->latent_up || ops->peers)
        job.own = weir_normed_layout(arena, ops, n_rows, b->experts.width);
    if (b->latent_up) job.widened = weir_arena_f32(arena, n_rows, b->base.width);
    if (b->next.router) job.guess = weir_guess_layout(arena, ops, &b->next, n_rows);
    return job;
}

void weir_show_routes(const weir_moe_block *b, const weir_step *step, const weir_routes *routes)
{
    const uint32_t n_active = b->router.n_active;
    for (uint32_t row = 0; row < step->n_rows; row++) {
        const weir_observer *observer = &step->segment_of[row]->observers.observer;
        const size_t at = (size_t)row * n_active;
        if (observer->routed)
            observer->routed(observer->user, b->base.layer, weir_step_position(step, row),
                             routes->experts + at, routes->weights + at, n_active);
    }
}

/* What the routed experts multiply: [row]. */
static weir_status make_inputs(const moe_job *job, const weir_input **inputs, weir_error *err)
{
    const weir_moe_block *b = job->block;
    const weir_step *step = job->step;
    if (b->latent_down) {
        const weir_projection down = {b->latent_down, step->inputs, job->own.values,
                                      b->experts.width};
        const weir_status st = weir_project(step, step->n_rows, &down, 1, err);
        if (st) return st;
        weir_inputs_set_all(step->ops, &job->own.inputs, job->own.values, step->n_rows, NULL, 0);
    } else if (b->input_norm.width) {
        weir_normalise_rows(step, &b->input_norm, &job->own);
    }
    *inputs = b->latent_down || b->input_norm.width ? job->own.inputs.rows : step->inputs;
    return WEIR_OK;
}

static weir_status tap_routes(const moe_job *job, const weir_input_tap *tap, weir_error *err)
{
    weir_routed_rows rows = {.experts = &job->block->experts,
                             .choices = job->routes.experts,
                             .scores = job->routes.scores,
                             .score_stride = 2 * (size_t)job->block->router.n_experts,
                             .n_rows = job->step->n_rows,
                             .n_active = job->block->router.n_active};
    const weir_status st = make_inputs(job, &rows.inputs, err);
    return st ? st : tap->routes(tap->user, &rows, err);
}

/* Leaves the shared experts' result, or zeros, in the output. */
static weir_status run_shared(const moe_job *job, weir_error *err)
{
    const weir_moe_block *b = job->block;
    const weir_step *step = job->step;
    if (b->shared.hidden) return weir_mlp_apply(&b->shared, step, &job->shared, err);
    memset(step->out, 0, (size_t)step->n_rows * b->base.width * sizeof(float));
    return WEIR_OK;
}

static void look_ahead(const moe_job *job, uint32_t n_misses)
{
    const weir_moe_block *b = job->block;
    const weir_step *step = job->step;
    if (!step->lookahead) return;
    weir_lookahead_score(step->lookahead, step, &b->router, &job->routes, n_misses);
    weir_lookahead_read(step->lookahead, step); /* drops the wrong guesses */
    if (b->next.router) weir_lookahead_guess(step->lookahead, step, &b->next, &job->guess);
}

static weir_status run_experts(moe_job *job, weir_error *err)
{
    const weir_input *inputs;
    weir_dispatch_begin(&job->dispatch, job->step, &job->routes);
    look_ahead(job, job->dispatch.n_misses);
    weir_status st = make_inputs(job, &inputs, err);
    if (!st) {
        weir_dispatch_bind(&job->dispatch, inputs);
        st = run_shared(job, err);
    }
    return weir_apply_experts(&job->dispatch, st, err);
}

/* Leaves the routed experts' sums in `own`. The rows go in pieces that every rank has room for. The
 * shared experts run while the first is being read, unless the other ranks have a part in them. */
static weir_status lead_experts(const moe_job *job, weir_error *err)
{
    const weir_moe_block *b = job->block;
    const weir_step *step = job->step;
    const bool shares_trunk = step->exchange.capacity;
    const weir_input *inputs;
    weir_status st = make_inputs(job, &inputs, err);
    weir_step piece = *step;
    for (size_t first = 0; !st && first < step->n_rows; first += piece.n_rows) {
        const size_t pair = first * b->router.n_active;
        piece.n_rows = (uint32_t)WEIR_MIN(step->n_rows - first, step->ops->peers->max_rows);
        weir_arena arena = job->sliced;
        weir_sliced_experts sliced = weir_sliced_experts_layout(
            &arena, &b->experts, &b->router, step->ops,
            step->tensors[b->experts.tensor].storage.format, piece.n_rows);
        const weir_routes routes = {NULL, job->routes.experts + pair, job->routes.weights + pair};
        weir_sliced_begin(&sliced, &piece, &routes, inputs + first);
        if (!first) look_ahead(job, sliced.dispatch.n_misses);
        st = weir_sliced_send(&sliced, b->next.experts, err);
        if (!st && !first && !shares_trunk) st = run_shared(job, err);
        st = weir_sliced_finish(&sliced, job->own.values + first * b->experts.width, st, err);
    }
    return st || !shares_trunk ? st : run_shared(job, err);
}

static void finish_shared(const moe_job *job, uint32_t row, float *out)
{
    const weir_moe_block *b = job->block;
    const weir_step *step = job->step;
    const weir_kernels *k = step->ops->kernels;
    if (b->shared_norm.width) weir_normalise(step, &b->shared_norm, out, out);
    if (!b->shared_gate) return;
    const float logit =
        k->dot(weir_step_vector(step, b->shared_gate), step->inputs[row].values, b->base.width);
    k->scale(out, out, 1 / (1 + weir_expf(-logit)), b->base.width);
}

static void sum_row(void *argument, uint32_t row, uint32_t thread)
{
    const moe_job *job = argument;
    const weir_moe_block *b = job->block;
    const weir_step *step = job->step;
    const size_t width = b->experts.width;
    float *out = step->out + (size_t)row * b->base.width;
    finish_shared(job, row, out);
    float *sum =
        job->own.values ? job->own.values + row * width : weir_ops_scratch(step->ops, thread);
    if (!step->ops->peers) weir_dispatch_sum(&job->dispatch, &job->routes, row, sum);
    if (b->sum_norm.width) weir_normalise(step, &b->sum_norm, sum, sum);
    if (b->latent_up)
        weir_inputs_set(step->ops, thread, &job->own.inputs, row, sum);
    else
        step->ops->kernels->add_scaled(out, sum, 1, width);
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
    const weir_moe_block *b = (const weir_moe_block *)block;
    weir_arena arena = step->scratch;
    moe_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    if (b->router_has_norm) weir_normalise_rows(step, &b->router.norm, &job.router_rows);
    const weir_input *inputs = b->router_has_norm ? job.router_rows.inputs.rows : step->inputs;
    weir_status st;
    if ((st = weir_route(&b->router, step, inputs, &job.routes, err))) return st;
    weir_show_routes(b, step, &job.routes);
    if (step->input_tap && (st = tap_routes(&job, step->input_tap, err))) return st;
    if ((st = step->ops->peers ? lead_experts(&job, err) : run_experts(&job, err))) return st;
    weir_pool_run(step->ops->pool, sum_row, &job, step->n_rows);
    if (!b->latent_up) return WEIR_OK;
    const weir_projection up = {b->latent_up, job.own.inputs.rows, job.widened, block->width};
    if ((st = weir_project(step, step->n_rows, &up, 1, err))) return st;
    weir_pool_run(step->ops->pool, add_widened_row, &job, step->n_rows);
    return WEIR_OK;
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const weir_moe_block *)block, ops, n_rows, arena);
}

const weir_block_ops weir_moe_ops = {.plan = plan, .run = run};

static weir_origin expert_origin(weir_blueprint *bp, const weir_moe_names *names,
                                 const weir_tensor_spec *spec, uint32_t matrix)
{
    const bool fused = strcmp(names->experts[WEIR_GATE], names->experts[WEIR_UP]) == 0;
    const uint32_t own_rows = weir_spec_rows(spec, matrix), cols = weir_spec_cols(spec, matrix),
                   rows = own_rows * (fused && matrix != WEIR_DOWN ? 2 : 1);
    weir_origin origin =
        weir_blueprint_spec(bp, WEIR_ROLE_EXPERTS, names->experts[matrix], rows, cols).origins[0];
    origin.first_row = fused && matrix == WEIR_UP ? own_rows : 0;
    if (strchr(origin.name, '#')) return origin;
    origin.group_stride = rows;
    origin.rows *= spec->n_groups;
    return origin;
}

static weir_tensor_id add_experts(weir_blueprint *bp, const weir_moe_config *c, uint32_t width)
{
    weir_tensor_spec spec = weir_blueprint_spec(bp, WEIR_ROLE_EXPERTS, "experts", c->hidden, width);
    spec.n_groups = c->router.n_experts;
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++)
        spec.origins[m] = expert_origin(bp, &c->names, &spec, m);
    return weir_blueprint_add(bp, &spec);
}

static void add_router(weir_blueprint *bp, weir_moe_block *b, const weir_moe_config *c)
{
    const weir_moe_names *names = &c->names;
    weir_router *router = &b->router;
    *router = c->router;
    bp->n_experts = router->n_experts;
    bp->n_active = router->n_active;
    b->router_has_norm = names->router_norm;
    router->norm = names->router_norm ? weir_add_norm(bp, names->router_norm, bp->width)
                                      : b->base.reading.norm;
    router->weights =
        weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, names->router, bp->n_experts, bp->width);
    if (names->router_bias)
        router->bias = weir_add_vector(bp, names->router_bias, bp->n_experts, 0);
    if (names->logit_bias)
        router->logit_bias = weir_add_vector(bp, names->logit_bias, bp->n_experts, 0);
    if (names->router_table) {
        router->table_width = router->n_active;
        router->table = weir_add_integers(bp, names->router_table, bp->vocab_size, router->n_active,
                                          bp->gguf_layout ? 1 : 2);
    }
    if (names->expert_scales)
        router->expert_scales = weir_add_vector(bp, names->expert_scales, bp->n_experts, 1);
}

static void add_shared(weir_blueprint *bp, weir_moe_block *b, const char *scope,
                       const weir_moe_config *c)
{
    char shared_scope[sizeof bp->scope];
    snprintf(shared_scope, sizeof shared_scope, "%s%s", scope, c->names.shared_scope);
    weir_blueprint_scope(bp, shared_scope);
    b->shared = weir_mlp_declare(bp, c->names.shared[0] ? c->names.shared : NULL, c->shared_hidden,
                                 c->activation);
    weir_blueprint_scope(bp, scope);
    b->shared_norm = weir_add_norm(bp, c->names.shared_norm, bp->width);
    if (c->names.shared_gate)
        b->shared_gate = weir_add_vector(bp, c->names.shared_gate, bp->width, 0);
}

static void become_target(weir_blueprint *bp, const weir_moe_block *b)
{
    weir_moe_block *previous = NULL;
    for (weir_block *block = bp->blocks; block != &b->base; block = block->next)
        if (block->ops == &weir_moe_ops) previous = (weir_moe_block *)block;
    if (previous) previous->next = (weir_target){&b->router, b->experts.tensor, &b->base.reading};
}

void weir_add_moe(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_moe_config *c)
{
    weir_moe_block *b = weir_add_block(bp, &weir_moe_ops, sizeof *b, reading, scope);
    if (!b) return;
    const uint32_t width = c->latent_width ? c->latent_width : bp->width;
    add_router(bp, b, c);
    b->input_norm = weir_add_norm(bp, c->names.input_norm, bp->width);
    b->experts = (weir_experts){.tensor = add_experts(bp, c, width),
                                .width = width,
                                .hidden = c->hidden,
                                .activation = c->activation};
    if (c->names.paired_biases)
        b->experts.paired_biases = weir_add_matrix(bp, WEIR_ROLE_VECTOR, c->names.paired_biases,
                                                   bp->n_experts, 2ULL * c->hidden);
    for (int m = WEIR_GATE; m <= WEIR_UP && c->names.apart_biases[m]; m++)
        b->experts.apart_biases[m] = weir_add_matrix(bp, WEIR_ROLE_VECTOR, c->names.apart_biases[m],
                                                     bp->n_experts, c->hidden);
    if (c->names.down_biases)
        b->experts.down_biases =
            weir_add_matrix(bp, WEIR_ROLE_VECTOR, c->names.down_biases, bp->n_experts, width);
    if (c->latent_width)
        b->latent_down = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "routed_expert_down_proj.weight",
                                         width, bp->width);
    if (c->shared_hidden) add_shared(bp, b, scope, c);
    b->sum_norm = weir_add_norm(bp, c->names.sum_norm, width);
    if (c->latent_width)
        b->latent_up =
            weir_add_matrix(bp, WEIR_ROLE_TRUNK, "routed_expert_up_proj.weight", bp->width, width);
    become_target(bp, b);
}

void weir_limit_active_experts(weir_blueprint *bp, uint32_t n_active)
{
    if (n_active >= bp->n_active) return;
    bp->n_active = n_active;
    for (weir_block *block = bp->blocks; block; block = block->next)
        if (block->ops == &weir_moe_ops) ((weir_moe_block *)block)->router.n_active = n_active;
}

#include "blocks/router.h"

#include <math.h>
#include <string.h>

#include "blocks/project.h"

weir_routes weir_routes_layout(weir_arena *arena, const weir_router *router, uint32_t n_rows)
{
    weir_routes routes;
    routes.scores = weir_arena_f32(arena, n_rows, 2ULL * router->n_experts);
    routes.experts = weir_arena_take(arena, (uint64_t)n_rows * router->n_active, sizeof(uint32_t));
    routes.weights = weir_arena_f32(arena, n_rows, router->n_active);
    return routes;
}

/* The indices of the k largest of n >= k values, largest first; ties go to the lower index. */
static void select_best(const float *values, uint32_t n, uint32_t *best, uint32_t k)
{
    for (uint32_t i = 0; i < n; i++) {
        uint32_t place = i < k ? i : k;
        for (; place > 0 && values[i] > values[best[place - 1]]; place--)
            if (place < k) best[place] = best[place - 1];
        if (place < k) best[place] = i;
    }
}

/* A group scores the sum of its two best experts. */
static void rule_out_groups(const weir_router *router, float *merits)
{
    const uint32_t size = router->n_experts / router->n_groups;
    float totals[WEIR_MAX_ACTIVE] = {0};
    uint32_t order[WEIR_MAX_ACTIVE];
    for (uint32_t g = 0; g < router->n_groups; g++) {
        const float *group = merits + (size_t)g * size;
        uint32_t two[2] = {0};
        select_best(group, size, two, 2);
        totals[g] = group[two[0]] + group[two[1]];
    }
    select_best(totals, router->n_groups, order, router->n_groups);
    for (uint32_t g = router->n_kept_groups; g < router->n_groups; g++)
        for (uint32_t e = 0; e < size; e++) merits[order[g] * size + e] = -INFINITY;
}

typedef struct {
    const weir_router *router;
    const weir_step *step;
    const weir_routes *routes;
} route_job;

static void score(const weir_kernels *k, weir_expert_scoring scoring, float *logits, size_t n)
{
    switch (scoring) {
    case WEIR_SIGMOID: k->sigmoid(logits, logits, n); break;
    case WEIR_SOFTMAX: weir_softmax(k, logits, n); break;
    case WEIR_ROOT_SOFTPLUS:
        k->softplus(logits, logits, n);
        for (size_t i = 0; i < n; i++) logits[i] = sqrtf(logits[i]);
        break;
    }
}

/* An expert's score counts once for each time that the token's row of the table names it. */
static void keep_listed(const route_job *job, uint32_t row, float *scores, float *counts)
{
    const weir_router *router = job->router;
    const size_t first = (size_t)weir_step_token(job->step, row, 0) * router->table_width;
    memset(counts, 0, router->n_experts * sizeof *counts);
    for (size_t i = first; i < first + router->table_width; i++)
        counts[weir_step_integer(job->step, router->table, i) % router->n_experts]++;
    job->step->ops->kernels->multiply(scores, scores, counts, 1, router->n_experts);
}

static void route_row(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const route_job *job = argument;
    const weir_router *router = job->router;
    const weir_kernels *k = job->step->ops->kernels;
    const size_t n = router->n_experts, n_active = router->n_active;
    float *scores = job->routes->scores + 2 * n * row, *merits = scores + n;
    uint32_t *chosen = job->routes->experts + n_active * row;
    float *weights = job->routes->weights + n_active * row, sum = 0;

    if (router->logit_bias)
        k->add_scaled(scores, weir_step_vector(job->step, router->logit_bias), 1, n);
    if (router->logit_scale) k->scale(scores, scores, router->logit_scale, n);
    score(k, router->scoring, scores, n);
    if (router->table) keep_listed(job, row, scores, merits);
    memcpy(merits, scores, n * sizeof *merits);
    if (router->bias) k->add_scaled(merits, weir_step_vector(job->step, router->bias), 1, n);
    if (router->n_groups > router->n_kept_groups) rule_out_groups(router, merits);
    select_best(merits, router->n_experts, chosen, router->n_active);
    for (size_t i = 0; i < n_active; i++) sum += scores[chosen[i]];
    for (size_t i = 0; i < n_active; i++)
        weights[i] = scores[chosen[i]] / (router->renormalise ? sum + 1e-20F : 1) * router->scale;
    for (size_t i = 0; router->expert_scales && i < n_active; i++)
        weights[i] *= weir_step_vector(job->step, router->expert_scales)[chosen[i]];
    /* An expert whose score is NaN is never chosen, which would hide it. */
    if (!weir_all_finite(k, scores, n)) weights[0] = NAN;
}

weir_status weir_route(const weir_router *router, const weir_step *step, const weir_input *inputs,
                       const weir_routes *routes, weir_error *err)
{
    const weir_projection logits = {router->weights, inputs, routes->scores,
                                    2 * (size_t)router->n_experts};
    const weir_status st = weir_project(step, step->n_rows, &logits, 1, err);
    if (!st)
        weir_pool_run(step->ops->pool, route_row, &(route_job){router, step, routes}, step->n_rows);
    return st;
}

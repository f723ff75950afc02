#include "blocks/lookahead.h"

#include "base/numbers.h"

/* A wrong guess always delays the right reads; a right one helps only if the disk was idle. */
#define MAX_WASTE 0.33F
#define FORGETTING (1.0F / 32)

enum { QUIET_LAYERS = 16, PROBE_INTERVAL = 17 }; /* a prime, so that probes visit every layer */

void weir_lookahead_layout(weir_lookahead *lookahead, weir_arena *arena, uint32_t n_experts)
{
    lookahead->ranks = weir_arena_take(arena, n_experts, sizeof *lookahead->ranks);
    lookahead->guesses = weir_arena_take(arena, n_experts, sizeof *lookahead->guesses);
}

weir_guess_scratch weir_guess_layout(weir_arena *arena, const weir_ops *ops,
                                     const weir_target *target, uint32_t n_rows)
{
    weir_guess_scratch scratch;
    scratch.normed = weir_normed_layout(arena, ops, n_rows, target->router->norm.width);
    scratch.preview = weir_preview_layout(arena, target->reading, ops, n_rows);
    scratch.routes = weir_routes_layout(arena, target->router, n_rows);
    return scratch;
}

/* Such a batch uses most experts, so any guess is a good one and says nothing of single rows. */
static bool is_wide(const weir_step *step, const weir_router *router)
{
    return (uint64_t)step->n_rows * router->n_active >= router->n_experts;
}

void weir_lookahead_score(weir_lookahead *lookahead, const weir_step *step,
                          const weir_router *router, const weir_routes *routes, uint32_t n_misses)
{
    enum { USED = 0x80 };
    lookahead->n_quiet_layers =
        n_misses ? 0 : WEIR_MIN(lookahead->n_quiet_layers + 1, QUIET_LAYERS);
    if (lookahead->target == router && !is_wide(step, router)) {
        for (size_t i = 0; i < (size_t)step->n_rows * router->n_active; i++)
            lookahead->ranks[routes->experts[i]] |= USED;
        for (uint32_t e = 0; e < router->n_experts; e++) {
            const unsigned rank = lookahead->ranks[e] & ~USED;
            if (rank)
                lookahead->waste[rank - 1] += FORGETTING * ((float)!(lookahead->ranks[e] & USED) -
                                                            lookahead->waste[rank - 1]);
        }
    }
    lookahead->target = NULL;
    lookahead->n_guesses = 0;
}

bool weir_lookahead_wants(weir_lookahead *lookahead, const weir_step *step,
                          const weir_router *router)
{
    if (lookahead->n_quiet_layers == QUIET_LAYERS) return false;
    return is_wide(step, router) || lookahead->waste[0] <= MAX_WASTE ||
           ++lookahead->n_skipped % PROBE_INTERVAL == 0;
}

void weir_lookahead_guess(weir_lookahead *lookahead, const weir_step *step,
                          const weir_target *target, const weir_guess_scratch *scratch)
{
    const weir_router *router = target->router;
    /* A streamed router would have to be read twice, from a disk that the trunk keeps busy. */
    if (!step->tensors[router->weights].resident || !weir_lookahead_wants(lookahead, step, router))
        return;
    if (!weir_residual_preview(step, target->reading, scratch->preview, &scratch->normed))
        weir_normalise_rows(step, &router->norm, &scratch->normed);
    if (!weir_route(router, step, scratch->normed.inputs.rows, &scratch->routes, NULL))
        weir_lookahead_adopt(lookahead, step, target, &scratch->routes);
}

void weir_lookahead_adopt(weir_lookahead *lookahead, const weir_step *step,
                          const weir_target *target, const weir_routes *routes)
{
    const weir_router *router = target->router;
    const weir_cache_stats cache = weir_cache_get_stats(step->experts);
    const uint32_t max_guesses =
        WEIR_MAX(router->n_active, cache.n_slots / 8) + cache.n_slots - cache.n_filled;
    lookahead->target = router;
    memset(lookahead->ranks, 0, router->n_experts);
    for (uint32_t rank = 0; rank < router->n_active; rank++) {
        const bool pays = is_wide(step, router) || lookahead->waste[rank] <= MAX_WASTE;
        for (uint32_t row = 0; row < step->n_rows; row++) {
            const uint32_t expert = routes->experts[(size_t)row * router->n_active + rank],
                           record = step->tensors[target->experts].first_record + expert;
            if (lookahead->ranks[expert]) continue;
            lookahead->ranks[expert] = (uint8_t)(rank + 1);
            const bool is_held = lookahead->held && lookahead->held[record];
            if (pays && !is_held && lookahead->n_guesses < max_guesses)
                lookahead->guesses[lookahead->n_guesses++] = record;
        }
    }
}

void weir_lookahead_read(const weir_lookahead *lookahead, const weir_step *step)
{
    weir_cache_guess(step->experts, lookahead->guesses, lookahead->n_guesses);
}

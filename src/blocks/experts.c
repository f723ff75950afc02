#include "blocks/experts.h"

#include "base/numbers.h"
#include "blocks/lookahead.h"
#include "cluster/peers.h"

enum { WAVE_ROWS = 128 };

_Static_assert((int)WEIR_MAX_ACTIVE <= (int)WEIR_MAX_WAVE_EXPERTS, "a token's experts fit a wave");

weir_dispatch weir_dispatch_layout(weir_arena *arena, const weir_experts *experts,
                                   const weir_router *router, const weir_ops *ops, uint32_t n_rows)
{
    const uint64_t n_pairs = (uint64_t)n_rows * router->n_active;
    weir_dispatch d = {.experts = experts, .router = router};
    d.pair_of = weir_arena_take(arena, n_pairs, sizeof *d.pair_of);
    d.pair_inputs = weir_arena_take(arena, n_pairs, sizeof *d.pair_inputs);
    d.out_stride = weir_most_slice_rows(ops->peers ? ops->peers->slice.n_ranks : 1, experts->width);
    d.pair_outputs = weir_arena_f32(arena, n_pairs, d.out_stride);
    d.counts = weir_arena_take(arena, router->n_experts, sizeof *d.counts);
    d.next_pairs = weir_arena_take(arena, router->n_experts, sizeof *d.next_pairs);
    d.demands = weir_arena_take(arena, router->n_experts, sizeof *d.demands);
    d.slots = weir_arena_take(arena, router->n_experts, sizeof(weir_slot *));
    d.max_wave_rows = (uint32_t)WEIR_MAX(n_rows, WEIR_MIN(n_pairs, WAVE_ROWS));
    d.hidden = weir_hidden_layout(arena, ops, d.max_wave_rows, experts->hidden);
    if (experts->paired_biases)
        d.hidden.paired_biases = weir_arena_take(arena, d.max_wave_rows, sizeof(float *));
    if (experts->apart_biases[WEIR_GATE])
        d.hidden.apart_biases = weir_arena_take(arena, d.max_wave_rows, 2 * sizeof(float *));
    return d;
}

static uint32_t record_of(const weir_dispatch *d, uint32_t expert)
{
    return d->step->tensors[d->experts->tensor].first_record + expert;
}

static void ask_for_more(weir_dispatch *d)
{
    for (; d->n_asked < d->n_demands && d->n_pinned_misses < d->max_pinned_misses; d->n_asked++) {
        const weir_demand demand = d->demands[d->n_asked];
        weir_slot *slot =
            weir_cache_pin(d->step->experts, record_of(d, demand.expert), demand.n_pairs);
        if (!slot) return;
        d->n_pinned_misses += demand.missed;
        d->slots[d->n_pinned] = slot;
        d->demands[d->n_pinned++] = demand;
    }
}

/* Lists the experts in use. Those in the cache come first, so that no read evicts one of them.
 * But the ranks of a cluster need one order, whatever each has cached. */
static void list_demands(weir_dispatch *d)
{
    const weir_accelerator *a = d->accelerator;
    uint32_t n_pairs = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t e = 0; e < d->router->n_experts; e++) {
            weir_demand demand = {e, n_pairs, d->counts[e], false};
            if (!demand.n_pairs) continue;
            if (pass || !a || !a->claim(a->user, &demand)) {
                demand.missed = pass || !weir_cache_has(d->step->experts, record_of(d, e));
                if (demand.missed && !pass && !d->step->ops->peers) continue;
                d->demands[d->n_demands++] = demand;
                d->n_misses += demand.missed;
            }
            d->next_pairs[e] = n_pairs;
            n_pairs += d->counts[e];
            d->counts[e] = 0;
        }
    }
}

void weir_dispatch_begin(weir_dispatch *d, const weir_step *step, const weir_routes *routes)
{
    const size_t n_pairs = (size_t)step->n_rows * d->router->n_active;
    const weir_tensor *tensor = &step->tensors[d->experts->tensor];
    d->step = step;
    d->hidden_rows = weir_stored_rows(tensor->spec, &tensor->storage, WEIR_GATE);
    d->columns = weir_stored_rows(tensor->spec, &tensor->storage, WEIR_DOWN);
    memset(d->counts, 0, d->router->n_experts * sizeof *d->counts);
    for (size_t i = 0; i < n_pairs; i++) d->counts[routes->experts[i]]++;
    list_demands(d);
    for (size_t i = 0; i < n_pairs; i++) d->pair_of[i] = d->next_pairs[routes->experts[i]]++;

    /* Every miss in flight has evicted something, so a wide batch gets only a corner of the cache.
     */
    const weir_cache_stats cache = weir_cache_get_stats(step->experts);
    d->max_pinned_misses =
        WEIR_MAX(2 * d->router->n_active, cache.n_slots / 8) + cache.n_slots - cache.n_filled;
    ask_for_more(d);
}

void weir_dispatch_bind(weir_dispatch *d, const weir_input *inputs)
{
    const uint32_t n_active = d->router->n_active;
    for (size_t i = 0; i < (size_t)d->step->n_rows * n_active; i++)
        d->pair_inputs[d->pair_of[i]] = inputs[i / n_active];
}

static void join_wave(const weir_dispatch *d, weir_wave *w, uint32_t member, const uint8_t *record)
{
    const weir_tensor *tensor = &d->step->tensors[d->experts->tensor];
    const weir_expert expert = weir_tensor_expert(tensor, record);
    const weir_demand *demand = &d->demands[member];
    w->members[w->n_members++] = member;
    if (d->accelerator && d->accelerator->take(d->accelerator->user, demand, &expert)) return;
    const size_t hidden = d->experts->hidden;
    float *values = d->hidden.values + 2 * hidden * w->n_rows + d->hidden_rows.first;
    for (size_t m = WEIR_GATE; m <= WEIR_UP; m++)
        w->in[2 * (size_t)w->n_experts + m] =
            (weir_matmul){expert.matrices[m], d->pair_inputs + demand->first_pair, demand->n_pairs,
                          values + m * hidden, 2 * hidden};
    w->out[w->n_experts] = (weir_matmul){
        expert.matrices[WEIR_DOWN], d->hidden.inputs.rows + w->n_rows, demand->n_pairs,
        d->pair_outputs + demand->first_pair * d->out_stride, d->out_stride};
    for (uint32_t i = 0; d->experts->paired_biases && i < demand->n_pairs; i++)
        d->hidden.paired_biases[w->n_rows + i] =
            weir_step_vector(d->step, d->experts->paired_biases) + 2 * hidden * demand->expert;
    for (size_t i = 0; d->hidden.apart_biases && i < 2 * (size_t)demand->n_pairs; i++)
        d->hidden.apart_biases[2 * (size_t)w->n_rows + i] =
            weir_step_vector(d->step, d->experts->apart_biases[i % 2]) + hidden * demand->expert;
    for (uint32_t i = 0; i < demand->n_pairs; i++) d->hidden.gains[w->n_rows++] = expert.gains;
    w->n_experts++;
}

weir_status weir_wave_join(const weir_dispatch *d, weir_wave *w, uint32_t member, weir_error *err)
{
    const uint8_t *record;
    const weir_status st = weir_cache_data(d->step->experts, d->slots[member], &record, err);
    if (!st) join_wave(d, w, member, record);
    return st;
}

void weir_wave_release(weir_dispatch *d, const weir_wave *w)
{
    uint32_t n_kept = 0;
    if (d->accelerator) d->accelerator->before_unpinning(d->accelerator->user);
    for (uint32_t i = 0, next = 0; i < d->n_pinned; i++) {
        if (next < w->n_members && w->members[next] == i) {
            next++;
            weir_cache_unpin(d->step->experts, d->slots[i]);
            d->n_pinned_misses -= d->demands[i].missed;
            continue;
        }
        d->slots[n_kept] = d->slots[i];
        d->demands[n_kept++] = d->demands[i];
    }
    d->n_pinned = n_kept;
    ask_for_more(d);
}

/* Applies some of the experts that have landed, or waits a while for one. */
static weir_status advance(weir_dispatch *d, weir_error *err)
{
    const weir_step *step = d->step;
    weir_wave w;
    w.n_members = w.n_experts = w.n_rows = 0;
    for (uint32_t i = 0;
         i < d->n_pinned && w.n_members < WEIR_MAX_WAVE_EXPERTS && w.n_rows < WAVE_ROWS; i++) {
        if (w.n_rows + d->demands[i].n_pairs > d->max_wave_rows ||
            !weir_cache_landed(step->experts, d->slots[i]))
            continue;
        const weir_status st = weir_wave_join(d, &w, i, err);
        if (st) return st;
    }
    if (w.n_members) {
        weir_matmul_all(step->ops, w.in, 2 * (size_t)w.n_experts);
        weir_hidden_activate(step->ops, &d->hidden, w.n_rows, d->experts->activation);
        weir_matmul_all(step->ops, w.out, w.n_experts);
        weir_wave_release(d, &w);
    } else {
        weir_pool_rest(step->ops->pool);
        weir_cache_wait(step->experts, d->slots, d->n_pinned);
    }
    return weir_step_check(step, err);
}

void weir_dispatch_look_ahead(const weir_dispatch *d)
{
    if (d->step->lookahead && d->n_asked == d->n_demands)
        weir_lookahead_read(d->step->lookahead, d->step);
}

void weir_dispatch_end(weir_dispatch *d)
{
    if (d->accelerator) d->accelerator->before_unpinning(d->accelerator->user);
    while (d->n_pinned) weir_cache_unpin(d->step->experts, d->slots[--d->n_pinned]);
}

weir_status weir_apply_experts(weir_dispatch *d, weir_status st, weir_error *err)
{
    while (!st && !weir_dispatch_done(d)) {
        st = advance(d, err);
        weir_dispatch_look_ahead(d);
    }
    weir_dispatch_end(d);
    return st;
}

/* In router order, not arrival order: float addition is not associative, and logits must not depend
 * on the disk's timing. */
void weir_dispatch_sum(const weir_dispatch *d, const weir_routes *routes, uint32_t row, float *sum)
{
    const size_t n_active = d->router->n_active, width = d->experts->width, n = d->columns.count;
    const weir_kernels *k = d->step->ops->kernels;
    const weir_tensor_id biases = d->experts->down_biases;
    memset(sum, 0, n * sizeof *sum);
    for (size_t i = row * n_active; i < (row + 1) * n_active; i++) {
        k->add_scaled(sum, d->pair_outputs + d->pair_of[i] * d->out_stride, routes->weights[i], n);
        if (biases)
            k->add_scaled(sum,
                          weir_step_vector(d->step, biases) + routes->experts[i] * width +
                              d->columns.first,
                          routes->weights[i], n);
    }
}

#include "blocks/sliced_experts.h"

#include "base/numbers.h"
#include "blocks/lookahead.h"

weir_sliced_experts weir_sliced_experts_layout(weir_arena *arena, const weir_experts *experts,
                                               const weir_router *router, const weir_ops *ops,
                                               weir_format format, uint32_t n_rows)
{
    const uint64_t n_pairs = (uint64_t)n_rows * router->n_active;
    weir_sliced_experts s = {.command = weir_arena_take(arena, 1, sizeof *s.command)};
    const uint64_t start = arena->used - sizeof *s.command;
    s.routes.experts = weir_arena_take(arena, n_pairs, sizeof *s.routes.experts);
    s.routes.weights = weir_arena_f32(arena, n_rows, router->n_active);
    s.max_guesses = (uint32_t)WEIR_MIN(n_pairs, router->n_experts);
    s.guesses = weir_arena_take(arena, s.max_guesses, sizeof *s.guesses);
    s.sent = weir_sent_inputs_layout(arena, weir_sends_rounded(ops->exact, format), n_rows,
                                     experts->width);
    s.message_bytes = arena->used - start;
    if (weir_is_follower(ops->peers))
        s.inputs = weir_inputs_layout(arena, ops, n_rows, experts->width);
    s.dispatch = weir_dispatch_layout(arena, experts, router, ops, n_rows);
    const uint64_t n_floats = WEIR_MAX((uint64_t)s.dispatch.max_wave_rows * experts->hidden,
                                       (uint64_t)n_rows * experts->width);
    s.gathered = weir_arena_take(arena, 1, weir_parts_room(n_floats * sizeof(float)));
    return s;
}

void weir_sliced_begin(weir_sliced_experts *s, const weir_step *step, const weir_routes *routes,
                       const weir_input *inputs)
{
    const size_t n_pairs = (size_t)step->n_rows * s->dispatch.router->n_active;
    weir_dispatch_begin(&s->dispatch, step, routes);
    weir_dispatch_bind(&s->dispatch, inputs);
    memcpy(s->routes.experts, routes->experts, n_pairs * sizeof *routes->experts);
    memcpy(s->routes.weights, routes->weights, n_pairs * sizeof *routes->weights);
    weir_pack_inputs(&s->sent, inputs);
}

weir_status weir_sliced_send(weir_sliced_experts *s, weir_tensor_id guessed, weir_error *err)
{
    const weir_step *step = s->dispatch.step;
    const weir_lookahead *lookahead = step->lookahead;
    const uint32_t n = lookahead ? WEIR_MIN(lookahead->n_guesses, s->max_guesses) : 0;
    for (uint32_t i = 0; i < n; i++)
        s->guesses[i] = lookahead->guesses[i] - step->tensors[guessed].first_record;
    *s->command = (weir_command){(uint32_t)s->message_bytes,
                                 WEIR_COMMAND_EXPERTS,
                                 s->dispatch.experts->tensor,
                                 step->n_rows,
                                 {guessed, n}};
    return weir_peers_send(step->ops->peers, s->command, err);
}

/* A rank's rows of each expert's matrix that has `n_rows` in all. */
static weir_run rows_of(const weir_dispatch *d, uint32_t rank, uint32_t n_rows)
{
    return weir_rows_of_rank(d->step->ops->peers, rank,
                             d->step->tensors[d->experts->tensor].storage.format, n_rows);
}

/* Of the next wave. Every cache has slots for one token's experts, so that many are always pinned.
 */
static uint32_t count_members(const weir_dispatch *d, uint32_t *n_rows)
{
    const uint32_t most = WEIR_MIN(d->n_pinned, d->router->n_active);
    uint32_t n = 0;
    *n_rows = 0;
    while (n < most && *n_rows + d->demands[n].n_pairs <= d->max_wave_rows)
        *n_rows += d->demands[n++].n_pairs;
    return n;
}

/* Applies this rank's gate and up rows of the first `n_members`, in order, as they land. */
static weir_status apply_gates(weir_dispatch *d, weir_wave *w, uint32_t n_members, weir_error *err)
{
    const weir_step *step = d->step;
    weir_status st = WEIR_OK;
    while (!st && w->n_members < n_members) {
        const size_t n_done = w->n_members;
        while (!st && w->n_members < n_members &&
               weir_cache_landed(step->experts, d->slots[w->n_members]))
            st = weir_wave_join(d, w, w->n_members, err);
        if (st) break;
        if (w->n_members > n_done) {
            weir_matmul_all(step->ops, w->in + 2 * n_done, 2 * (w->n_members - n_done));
        } else {
            weir_pool_rest(step->ops->pool);
            weir_cache_wait(step->experts, d->slots + n_done, 1);
        }
        st = weir_step_check(step, err);
    }
    return st;
}

/* Between a rank's part, [row][its hidden values], and their places in the wave. Where gate and up
 * rows alternate, its rows of each of the two matrices give half as many values. */
static void move_hidden(const weir_dispatch *d, const weir_parts *parts, uint32_t rank,
                        uint32_t n_rows, bool to_part)
{
    const size_t hidden = d->experts->hidden, n_runs = d->experts->paired_biases ? 2 : 1;
    const weir_run rows = rows_of(d, rank, d->experts->hidden);
    const size_t n = rows.count / n_runs;
    float *part = weir_part_of(parts, rank);
    for (size_t i = 0; i < n_rows * n_runs; i++, part += n) {
        float *place = d->hidden.values + i / n_runs * 2 * hidden +
                       (i % n_runs * hidden + rows.first) / n_runs;
        memcpy(to_part ? part : place, to_part ? place : part, n * sizeof(float));
    }
}

static void round_hidden(void *argument, uint32_t row, uint32_t thread)
{
    const weir_dispatch *d = argument;
    weir_inputs_set(d->step->ops, thread, &d->hidden.inputs, row,
                    d->hidden.values + 2 * (size_t)row * d->experts->hidden);
}

static weir_status run_wave(weir_sliced_experts *s, weir_status st, weir_error *err)
{
    weir_dispatch *d = &s->dispatch;
    const weir_ops *ops = d->step->ops;
    const weir_row_slice own = ops->peers->slice;
    uint32_t n_rows;
    const uint32_t n_members = count_members(d, &n_rows);
    weir_parts parts = {.data = s->gathered};
    for (uint32_t rank = 0; rank < own.n_ranks; rank++)
        weir_parts_add(&parts, rows_of(d, rank, d->experts->hidden).count * sizeof(float) * n_rows);

    weir_wave w;
    w.n_members = w.n_experts = w.n_rows = 0;
    /* Whole rows are activated, as on one machine, and the others' values are dropped. */
    memset(d->hidden.values, 0, 2 * sizeof(float) * n_rows * d->experts->hidden);
    if (!st && !(st = apply_gates(d, &w, n_members, err))) {
        weir_hidden_combine(ops, &d->hidden, n_rows, d->experts->activation);
        move_hidden(d, &parts, own.rank, n_rows, true);
    }
    if ((st = weir_peers_gather(ops->peers, &parts, true, st, err))) return st;
    for (uint32_t rank = 0; rank < own.n_ranks; rank++)
        if (rank != own.rank) move_hidden(d, &parts, rank, n_rows, false);
    weir_pool_run(ops->pool, round_hidden, d, n_rows);
    weir_matmul_all(ops, w.out, w.n_experts);
    weir_wave_release(d, &w);
    return WEIR_OK;
}

typedef struct {
    const weir_sliced_experts *s;
    float *sums; /* [row][stride] */
    size_t stride;
} sum_job;

static void sum_row(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const sum_job *job = argument;
    weir_dispatch_sum(&job->s->dispatch, &job->s->routes, row, job->sums + row * job->stride);
}

/* The leader's columns come first in a row, so it sums them in place. */
static weir_status gather_sums(const weir_sliced_experts *s, float *sums, weir_error *err)
{
    const weir_dispatch *d = &s->dispatch;
    weir_peers *peers = d->step->ops->peers;
    const uint32_t n_rows = d->step->n_rows, width = d->experts->width;
    weir_parts parts = {.data = s->gathered};
    for (uint32_t rank = 0; rank < peers->slice.n_ranks; rank++)
        weir_parts_add(&parts, rank ? rows_of(d, rank, width).count * sizeof(float) * n_rows : 0);
    sum_job job = {s, sums, width};
    if (!sums) job = (sum_job){s, weir_part_of(&parts, peers->slice.rank), d->columns.count};
    weir_pool_run(d->step->ops->pool, sum_row, &job, n_rows);
    const weir_status st = weir_peers_gather(peers, &parts, false, WEIR_OK, err);
    for (uint32_t rank = 1; !st && sums && rank < parts.n_parts; rank++) {
        const weir_run columns = rows_of(d, rank, width);
        const float *from = weir_part_of(&parts, rank);
        for (size_t row = 0; row < n_rows; row++)
            memcpy(sums + row * width + columns.first, from + row * columns.count,
                   columns.count * sizeof(float));
    }
    return st;
}

weir_status weir_sliced_finish(weir_sliced_experts *s, float *sums, weir_status st, weir_error *err)
{
    weir_dispatch *d = &s->dispatch;
    do {
        weir_dispatch_look_ahead(d);
        st = run_wave(s, st, err);
    } while (!st && !weir_dispatch_done(d));
    weir_dispatch_look_ahead(d);
    weir_dispatch_end(d);
    return st ? st : gather_sums(s, sums, err);
}

weir_status weir_follow_experts(const weir_experts *experts, const weir_router *router,
                                const weir_step *step, weir_error *err)
{
    weir_arena arena = step->scratch;
    weir_sliced_experts s =
        weir_sliced_experts_layout(&arena, experts, router, step->ops,
                                   step->tensors[experts->tensor].storage.format, step->n_rows);
    weir_dispatch_begin(&s.dispatch, step, &s.routes);
    weir_cache_guess(step->experts, NULL, 0); /* drops the wrong guesses */
    weir_lookahead *lookahead = step->lookahead;
    lookahead->n_guesses = s.command->arguments[1];
    for (uint32_t i = 0; i < lookahead->n_guesses; i++)
        lookahead->guesses[i] = step->tensors[s.command->arguments[0]].first_record + s.guesses[i];
    weir_unpack_inputs(step->ops, &s.sent, &s.inputs);
    weir_dispatch_bind(&s.dispatch, s.inputs.rows);
    return weir_sliced_finish(&s, NULL, WEIR_OK, err);
}

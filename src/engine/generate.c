#include "engine/generate.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "engine/drafter.h"
#include "engine/prefix_keeper.h"
#include "os/clock.h"
#include "sample/sampler.h"

typedef struct {
    weir_context *context;
    const weir_generate_options *options;
    size_t n_prompt; /* positions */
    weir_sampler *sampler;
    weir_drafter drafter;
    bool speculates;
    uint64_t n_tokens;                    /* of the reply so far */
    int32_t fed[WEIR_MAX_TRACED_ROWS];    /* in this step: the last token, then a draft */
    int32_t picked[WEIR_MAX_TRACED_ROWS]; /* after each of those, as far as the draft was right */
    uint32_t n_picked;
} generation;

static bool is_among(int32_t id, const int32_t *ids, size_t n_ids)
{
    for (size_t i = 0; i < n_ids; i++)
        if (ids[i] == id) return true;
    return false;
}

static int ask_while_replying(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    const generation *g = user;
    return weir_report(&g->options->progress, g->n_prompt, g->n_prompt, NULL) != WEIR_OK;
}

/* Samples row by row as plain decoding would, so a draft changes neither tokens nor random numbers.
 */
static void pick(void *user, size_t position, const float *logits)
{
    (void)position;
    generation *g = user;
    if (g->n_picked && g->picked[g->n_picked - 1] != g->fed[g->n_picked]) return;
    g->picked[g->n_picked++] = weir_sampler_pick(g->sampler, logits);
}

/* Hands a token over. False if the reply ends with it. */
static bool emit(generation *g, int32_t id, weir_finish *finish)
{
    const weir_generate_options *o = g->options;
    const weir_blueprint *bp = &g->context->model->description.blueprint;
    if (is_among(id, o->stop_ids, o->n_stop_ids) || is_among(id, bp->stop_ids, bp->n_stop_ids))
        *finish = WEIR_FINISH_STOP;
    else if (o->on_token && o->on_token(o->user, id))
        *finish = WEIR_FINISH_CALLER;
    else if (++g->n_tokens == o->max_tokens)
        *finish = WEIR_FINISH_LENGTH;
    else
        return true;
    return false;
}

static weir_status feed_rows(generation *g, uint32_t n_rows, weir_error *err)
{
    const weir_turn turn = {.context = g->context,
                            .n_ids = n_rows,
                            .feeding = {g->fed, n_rows, pick, g, NULL},
                            .is_trial = n_rows > 1};
    const double start = weir_seconds();
    g->n_picked = 0;
    const weir_status st =
        weir_take_turns(&turn, 1, (weir_headway){{ask_while_replying, g}, 0, n_rows}, err);
    if (!st)
        weir_drafter_learn(&g->drafter, g->picked, g->n_picked, n_rows, weir_seconds() - start);
    return st;
}

/* Feeds `id` and any draft that seems worth it. Sets the rows fed. */
static weir_status step(generation *g, int32_t id, uint32_t *n_rows, weir_error *err)
{
    const weir_state *state = &g->context->state;
    const uint64_t n_wanted =
        g->options->max_tokens ? g->options->max_tokens - g->n_tokens : UINT32_MAX;
    g->fed[0] = id;
    *n_rows = 1;
    if (g->speculates)
        *n_rows +=
            weir_drafter_draft(&g->drafter, weir_state_ids(state), state->length, id, g->fed + 1,
                               (uint32_t)WEIR_MIN(n_wanted, WEIR_MAX_TRACED_ROWS) - 1);
    const weir_status st = feed_rows(g, *n_rows, err);
    if (*n_rows == 1 || (st != WEIR_E_CONTEXT_FULL && st != WEIR_E_BUDGET)) return st;
    g->speculates = false; /* there is no room for drafts, but there may be for the reply */
    return feed_rows(g, *n_rows = 1, err);
}

static weir_status reply(generation *g, const float *logits, weir_finish *finish, weir_error *err)
{
    int32_t id = weir_sampler_pick(g->sampler, logits);
    for (bool going = emit(g, id, finish); going;) {
        uint32_t n_rows, n_kept = 0;
        const weir_status st = step(g, id, &n_rows, err);
        if (st == WEIR_E_CONTEXT_FULL) *finish = WEIR_FINISH_CONTEXT_FULL;
        if (st) return st == WEIR_E_CONTEXT_FULL ? WEIR_OK : st;
        while (going && n_kept < g->n_picked) going = emit(g, id = g->picked[n_kept++], finish);
        if (n_rows > 1) weir_context_accept(g->context, n_kept, n_rows);
    }
    return WEIR_OK;
}

weir_status weir_context_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                                  const weir_generate_options *o, weir_finish *finish,
                                  weir_error *err)
{
    const uint32_t vocab_size = context->model->description.blueprint.vocab_size;
    if (!n_prompt)
        return weir_fail(err, WEIR_E_ARGUMENT, "the prompt is empty; give at least one token");
    generation g = {.context = context,
                    .options = o,
                    .drafter = weir_drafter_start(),
                    .speculates = !o->no_speculation};
    float *logits = malloc(vocab_size * sizeof *logits);
    weir_status st =
        logits ? weir_sampler_new(o->sampling, vocab_size, &g.sampler, err) : weir_fail_memory(err);
    const weir_feed_options feed = {.last_logits = logits,
                                    .progress = o->progress,
                                    .images = o->images,
                                    .n_images = o->n_images,
                                    .reuse = o->reuse};
    const size_t n_before = o->reuse ? 0 : context->state.length;
    weir_keeper keeper = {0};
    if (!st) st = weir_context_prefill(context, prompt, n_prompt, &feed, &keeper, err);
    g.n_prompt = context->state.length - n_before;
    if (!st) st = reply(&g, logits, finish, err);
    weir_context_rest(context);
    weir_keeper_finish(&keeper);
    weir_sampler_free(g.sampler);
    free(logits);
    return st;
}

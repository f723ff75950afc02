#include "generate/generate.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "generate/drafter.h"
#include "generate/picker.h"
#include "generate/snapshotter.h"
#include "os/clock.h"

enum { MAX_RUN = 256 }; /* rows in a step of tokens that a constraint dictates */

typedef struct {
    weir_context *context;
    const weir_generate_options *options;
    weir_finish *finish;
    weir_error *err;
    size_t n_prompt; /* positions */
    weir_picker picker;
    weir_drafter drafter;
    bool speculates;
    bool is_over;
    uint64_t n_tokens; /* of the reply so far */
    int32_t
        fed[MAX_RUN]; /* in this step: the tokens handed over since the last, or one and a draft */
    weir_pick picked[WEIR_MAX_TRACED_ROWS]; /* after the last, and as far as a draft was right */
    uint32_t n_picked;
    weir_status pick_status; /* of the pick after those */
    weir_error pick_error;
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

static bool ends_turn(const generation *g, int32_t id)
{
    const weir_generate_options *o = g->options;
    const weir_blueprint *bp = &g->context->model->description.blueprint;
    if (o->constraint) return weir_constraint_is_end(o->constraint, id);
    return is_among(id, o->stop_ids, o->n_stop_ids) || is_among(id, bp->stop_ids, bp->n_stop_ids);
}

/* Samples row by row as plain decoding would, so a draft changes neither tokens nor random numbers.
 */
static void pick(void *user, size_t position, const float *logits)
{
    (void)position;
    generation *g = user;
    weir_constraint *constraint = g->options->constraint;
    if (g->pick_status) return;
    if (g->n_picked) {
        const int32_t last = g->picked[g->n_picked - 1].token.id;
        if (last != g->fed[g->n_picked] || ends_turn(g, last)) return;
        if (constraint && (g->pick_status = weir_constraint_try(constraint, last, &g->pick_error)))
            return;
    }
    g->pick_status = weir_picker_pick(&g->picker, logits, &g->picked[g->n_picked], &g->pick_error);
    g->n_picked += !g->pick_status;
}

static void end(generation *g, weir_finish finish)
{
    *g->finish = finish;
    g->is_over = true;
}

/* Hands a token over, or ends the reply, or both. */
static weir_status emit(generation *g, const weir_pick *picked)
{
    const weir_generate_options *o = g->options;
    const int32_t id = picked->token.id;
    if (ends_turn(g, id)) {
        end(g, WEIR_FINISH_STOP);
        return WEIR_OK;
    }
    const weir_status st =
        o->constraint ? weir_constraint_push(o->constraint, id, g->err) : WEIR_OK;
    if (st) return st;
    if (o->on_logprobs) o->on_logprobs(o->user, &picked->token, picked->top, picked->n_top);
    if (o->on_token && o->on_token(o->user, id))
        end(g, WEIR_FINISH_CALLER);
    else if (++g->n_tokens == o->max_tokens)
        end(g, WEIR_FINISH_LENGTH);
    return WEIR_OK;
}

/* Hands over the tokens that need no logits, and adds them to the `n_rows` that wait to be fed. */
static weir_status emit_forced_run(generation *g, uint32_t *n_rows)
{
    const weir_model *m = g->context->model;
    const size_t room = m->layout.max_positions - g->context->state.length;
    const size_t most = WEIR_MIN(room, WEIR_MIN(m->layout.figures.max_batch, MAX_RUN));
    while (g->options->constraint && *n_rows < most) {
        weir_pick forced;
        weir_status st = weir_picker_forced(&g->picker, &forced, g->err);
        if (!st && forced.token.id == WEIR_FREE_CHOICE) {
            weir_constraint_prepare(g->options->constraint); /* now, since others wait on a step */
            break;
        }
        if (st || (st = emit(g, &forced)) || g->is_over) return st;
        g->fed[(*n_rows)++] = forced.token.id;
    }
    return WEIR_OK;
}

static weir_status feed_rows(generation *g, uint32_t n_rows, bool is_trial)
{
    const weir_chunk chunk = {.context = g->context,
                              .n_ids = n_rows,
                              .feeding = {g->fed, is_trial ? n_rows : !g->is_over, pick, g, NULL},
                              .is_trial = is_trial};
    g->n_picked = 0;
    const weir_status st =
        weir_run_chunks(&chunk, 1, (weir_job_progress){{ask_while_replying, g}, 0, n_rows}, g->err);
    if (g->options->constraint) weir_constraint_rewind(g->options->constraint);
    return st;
}

static weir_status feed_and_learn(generation *g, uint32_t n_rows)
{
    const double start = weir_seconds();
    const weir_status st = feed_rows(g, n_rows, n_rows > 1);
    if (st) return st;
    int32_t ids[WEIR_MAX_TRACED_ROWS];
    for (uint32_t i = 0; i < g->n_picked; i++) ids[i] = g->picked[i].token.id;
    weir_drafter_learn(&g->drafter, ids, g->n_picked, n_rows, weir_seconds() - start);
    return WEIR_OK;
}

/* Feeds one token and any draft that seems worth it. Sets the rows fed. */
static weir_status feed_with_draft(generation *g, uint32_t *n_rows)
{
    const weir_state *state = &g->context->state;
    const uint64_t n_wanted =
        g->options->max_tokens ? g->options->max_tokens - g->n_tokens : UINT32_MAX;
    *n_rows = 1;
    if (g->speculates)
        *n_rows +=
            weir_drafter_draft(&g->drafter, weir_state_ids(state), state->length, g->fed[0],
                               g->fed + 1, (uint32_t)WEIR_MIN(n_wanted, WEIR_MAX_TRACED_ROWS) - 1);
    const weir_status st = feed_and_learn(g, *n_rows);
    if (*n_rows == 1 || (st != WEIR_E_CONTEXT_FULL && st != WEIR_E_BUDGET)) return st;
    g->speculates = false; /* there is no room for drafts, but there may be for the reply */
    return feed_and_learn(g, *n_rows = 1);
}

/* Hands over what the last step picked. `n_tried` is its rows if it was a trial, and else 1. */
static weir_status emit_picked(generation *g, uint32_t n_tried)
{
    weir_status st = WEIR_OK;
    uint32_t n_kept = 0;
    while (!st && !g->is_over && n_kept < g->n_picked) st = emit(g, &g->picked[n_kept++]);
    if (n_tried > 1 && n_kept) weir_context_accept(g->context, n_kept, n_tried);
    if (st || g->is_over || !g->pick_status) return st;
    if (g->err) *g->err = g->pick_error;
    return g->pick_status;
}

static weir_status reply(generation *g, const float *logits)
{
    weir_picker_recall(&g->picker, weir_state_ids(&g->context->state), g->context->state.length);
    pick(g, 0, logits);
    weir_status st = emit_picked(g, 1);
    while (!st && !g->is_over) {
        uint32_t n_known = 1, n_tried = 1;
        g->fed[0] = g->picked[g->n_picked - 1].token.id;
        if ((st = emit_forced_run(g, &n_known))) return st;
        st =
            n_known > 1 || g->is_over ? feed_rows(g, n_known, false) : feed_with_draft(g, &n_tried);
        if (st == WEIR_E_CONTEXT_FULL && !g->is_over) end(g, WEIR_FINISH_CONTEXT_FULL);
        if (st) return st == WEIR_E_CONTEXT_FULL ? WEIR_OK : st;
        st = emit_picked(g, n_tried);
    }
    return st;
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
                    .finish = finish,
                    .err = err,
                    .drafter = weir_drafter_start(),
                    .speculates = !o->no_speculation};
    float *logits = malloc(vocab_size * sizeof *logits);
    weir_status st =
        logits ? weir_picker_init(&g.picker, o, vocab_size, err) : weir_fail_memory(err);
    const weir_feed_options feed = {.last_logits = logits,
                                    .progress = o->progress,
                                    .images = o->images,
                                    .n_images = o->n_images,
                                    .reuse = o->reuse};
    const size_t n_before = o->reuse ? 0 : context->state.length;
    weir_snapshotter snapshotter = {0};
    if (!st) st = weir_context_prefill(context, prompt, n_prompt, &feed, &snapshotter, err);
    g.n_prompt = context->state.length - n_before;
    if (!st) st = reply(&g, logits);
    weir_context_rest(context);
    weir_snapshotter_finish(&snapshotter);
    weir_picker_close(&g.picker);
    free(logits);
    return st;
}

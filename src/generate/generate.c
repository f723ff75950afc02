#include "generate/generate.h"

#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "os/clock.h"

enum { MAX_RUN = 256 }; /* rows in a step of tokens that needed no logits */

static size_t n_unfed(const weir_generation *g) { return g->length - g->context->state.length; }

static const int32_t *unfed_ids(const weir_generation *g)
{
    return (const int32_t *)(void *)(g->ids.data + g->ids.length) - n_unfed(g);
}

static bool is_among(int32_t id, const int32_t *ids, size_t n_ids)
{
    for (size_t i = 0; i < n_ids; i++)
        if (ids[i] == id) return true;
    return false;
}

static bool ends_turn(const weir_generation *g, int32_t id)
{
    const weir_generate_options *o = g->options;
    const weir_blueprint *bp = &g->model->description.blueprint;
    if (o->constraint && weir_constraint_is_end(o->constraint, id)) return true;
    if (o->constraint && !weir_constraint_is_idle(o->constraint)) return false;
    return is_among(id, o->stop_ids, o->n_stop_ids) || is_among(id, bp->stop_ids, bp->n_stop_ids);
}

/* ---- Steps ---- */

/* Takes a step's logits. It samples row by row as plain decoding would, until a draft is wrong. */
static void pick(weir_generation *g, size_t position, const float *logits)
{
    weir_constraint *constraint = g->options->constraint;
    if (g->pick_status) return;
    if (g->n_picked) {
        const int32_t last = g->picked[g->n_picked - 1].token.id;
        if (last != g->tried[g->n_picked] || ends_turn(g, last)) return;
        if (constraint && (g->pick_status = weir_constraint_try(constraint, last, &g->pick_error)))
            return;
    }
    g->pick_status =
        weir_picker_pick(&g->picker, logits, position, &g->picked[g->n_picked], &g->pick_error);
    g->n_picked += !g->pick_status;
}

/* This runs under the model's lock, so a step's last row is only copied, and sampled afterwards by
 * its own thread. A draft's earlier rows would each need a copy of their own. */
static void take_logits(void *user, size_t position, const float *logits)
{
    weir_generation *g = user;
    if (position == g->last_position)
        memcpy(g->logits, logits, g->picker.vocab_size * sizeof *logits);
    else
        pick(g, position, logits);
}

static int ask_while_replying(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    const weir_generation *g = user;
    return weir_report(&g->options->progress, g->n_started, g->n_started, NULL) != WEIR_OK;
}

/* With logits for several rows, it is a trial. */
static weir_status step(weir_generation *g, const int32_t *ids, uint32_t n_rows,
                        uint32_t n_logit_rows, weir_error *err)
{
    const weir_chunk chunk = {
        .context = g->context,
        .n_ids = n_rows,
        .feeding = {.ids = ids, .n_logit_rows = n_logit_rows, .on_logits = take_logits, .user = g},
        .is_trial = n_logit_rows > 1};
    g->last_position = g->context->state.length + n_rows - 1;
    const weir_status st =
        weir_run_chunks(&chunk, 1, (weir_job_progress){{ask_while_replying, g}, 0, n_rows}, err);
    if (!st && n_logit_rows) pick(g, g->last_position, g->logits);
    if (g->options->constraint) weir_constraint_rewind(g->options->constraint);
    if (!st && chunk.is_trial) g->n_tried = n_rows;
    return st;
}

/* Commits the rows of a trial whose picks were handed over, and forgets the other picks. */
static void settle(weir_generation *g)
{
    if (g->n_tried && g->n_taken) weir_context_accept(g->context, g->n_taken, g->n_tried);
    g->n_tried = g->n_picked = g->n_taken = 0;
    g->pick_status = WEIR_OK;
}

static uint32_t longest_run(const weir_generation *g)
{
    return WEIR_MIN(g->model->layout.held_rows, MAX_RUN);
}

/* Feeds all but the last `n_left` ids. */
static weir_status feed_run(weir_generation *g, size_t n_left, bool wants_logits, weir_error *err)
{
    weir_status st = WEIR_OK;
    while (!st && n_unfed(g) > n_left) {
        const uint32_t n_rows = (uint32_t)WEIR_MIN(n_unfed(g) - n_left, longest_run(g));
        st = step(g, unfed_ids(g), n_rows, wants_logits && n_rows == n_unfed(g), err);
    }
    return st;
}

/* Feeds the one token that is left, and any draft that seems worth it. */
static weir_status feed_with_draft(weir_generation *g, weir_error *err)
{
    const uint64_t n_wanted =
        g->options->max_tokens ? g->options->max_tokens - g->n_sampled : UINT32_MAX;
    uint32_t n_rows = 1;
    g->tried[0] = *unfed_ids(g);
    if (g->speculates)
        n_rows += weir_drafter_draft(
            &g->drafter, g->tried, (uint32_t)WEIR_MIN(n_wanted, WEIR_MAX_TRACED_ROWS) - 1,
            g->options->sampling->temperature > 0 ? g->picker.sampler : NULL,
            (weir_progress){ask_while_replying, g});
    const double start = weir_seconds();
    weir_status st = step(g, g->tried, n_rows, n_rows, err);
    if (n_rows > 1 && (st == WEIR_E_CONTEXT_FULL || st == WEIR_E_BUDGET)) {
        g->speculates = false; /* there is no room for drafts, but there may be for the reply */
        weir_drafter_detach(&g->drafter);
        return step(g, g->tried, 1, 1, err);
    }
    int32_t ids[WEIR_MAX_TRACED_ROWS];
    for (uint32_t i = 0; i < g->n_picked; i++) ids[i] = g->picked[i].token.id;
    if (!st && g->speculates)
        weir_drafter_learn(&g->drafter, ids, g->n_picked, weir_seconds() - start);
    return st;
}

/* Picks at least one token, or sets `pick_status`: one that the constraint dictates, which needs
 * no step, or else those of a step. */
static weir_status pick_more(weir_generation *g, weir_error *err)
{
    weir_constraint *constraint = g->options->constraint;
    settle(g);
    if (constraint && n_unfed(g) < longest_run(g) && g->length < g->model->layout.max_positions) {
        const weir_status st = weir_picker_forced(&g->picker, &g->picked[0], err);
        g->n_picked = !st && g->picked[0].token.id != WEIR_FREE_CHOICE;
        if (st || g->n_picked) return st;
        weir_constraint_prepare(constraint); /* now, since others wait on a draft's rows */
    }
    return n_unfed(g) > 1 ? feed_run(g, 0, true, err) : feed_with_draft(g, err);
}

/* ---- Tokens ---- */

/* The picker counts a token when it picks it, so after picks were dropped it counts afresh. */
static void recount(weir_generation *g)
{
    const weir_state *state = &g->context->state;
    const size_t n_before = g->length - g->n_replied;
    weir_picker_recall(&g->picker, weir_state_ids(state), n_before);
    weir_picker_count(&g->picker, weir_state_ids(state) + n_before, state->length - n_before);
    weir_picker_count(&g->picker, unfed_ids(g), n_unfed(g));
}

/* After a failure the ids are as they were, and have not moved. */
static weir_status append(weir_generation *g, int32_t id, weir_error *err)
{
    weir_constraint *constraint = g->options->constraint;
    const weir_status st = constraint ? weir_constraint_push(constraint, id, err) : WEIR_OK;
    if (st) return st;
    weir_buffer_append(&g->ids, &id, sizeof id);
    if (g->ids.failed) return weir_fail_memory(err);
    g->length++;
    g->n_replied++;
    return WEIR_OK;
}

static void finish_as(weir_generation *g, weir_finish finish)
{
    if (!g->is_over) g->finish = finish;
    g->is_over = true;
}

weir_status weir_generation_next(weir_generation *g, const weir_pick **pick, weir_error *err)
{
    weir_status st = WEIR_OK;
    *pick = NULL;
    if (g->options->max_tokens && g->n_sampled == g->options->max_tokens)
        finish_as(g, WEIR_FINISH_LENGTH);
    if (g->is_over) return WEIR_OK;
    if (g->n_taken == g->n_picked && !g->pick_status && (st = pick_more(g, err))) return st;
    if (g->n_taken == g->n_picked) {
        if (err) *err = g->pick_error;
        return g->pick_status;
    }
    const weir_pick *next = &g->picked[g->n_taken++];
    if (ends_turn(g, next->token.id)) {
        finish_as(g, WEIR_FINISH_STOP);
    } else if (!(st = append(g, next->token.id, err))) {
        g->n_sampled++;
        *pick = next;
    }
    return st;
}

weir_status weir_generation_insert(weir_generation *g, const int32_t *ids, size_t n_ids,
                                   weir_error *err)
{
    weir_status st = WEIR_OK;
    if (!n_ids) return st;
    if (g->context) { /* else starting it checks them */
        if ((st = weir_context_check(g->context, 0, ids, n_ids, err))) return st;
        settle(g);
    }
    for (size_t i = 0; !st && i < n_ids; i++) st = append(g, ids[i], err);
    if (!st && g->context) recount(g);
    return st;
}

weir_status weir_generation_end(weir_generation *g, weir_finish finish, weir_error *err)
{
    finish_as(g, finish);
    if (!g->context) return WEIR_OK;
    settle(g);
    /* The token that ends a turn is not among the ids. */
    const weir_status st = feed_run(g, g->finish != WEIR_FINISH_STOP, false, err);
    return st == WEIR_E_CONTEXT_FULL ? WEIR_OK : st;
}

/* ---- Life ---- */

weir_status weir_generation_init(weir_generation *g, weir_model *model, const int32_t *prompt,
                                 size_t n_prompt, const weir_generate_options *o, weir_error *err)
{
    const uint32_t vocab_size = model->description.blueprint.vocab_size;
    *g = (weir_generation){
        .model = model, .options = o, .n_prompt = n_prompt, .speculates = !o->no_speculation};
    weir_drafter_init(&g->drafter, model);
    if (!n_prompt)
        return weir_fail(err, WEIR_E_ARGUMENT, "the prompt is empty; give at least one token");
    weir_buffer_append(&g->ids, prompt, n_prompt * sizeof *prompt);
    return g->ids.failed ? weir_fail_memory(err) : weir_picker_check(o, vocab_size, err);
}

void weir_generation_close(weir_generation *g)
{
    weir_generation_suspend(g);
    weir_buffer_free(&g->ids);
}

/* The plan has room for one reply's logits and tables. Each further one takes its own. */
static weir_status take_memory(weir_generation *g, weir_error *err)
{
    weir_model *m = g->model;
    const uint32_t vocab_size = m->description.blueprint.vocab_size;
    const uint64_t bytes =
        vocab_size * sizeof *g->logits + weir_picker_bytes(g->options, vocab_size);
    weir_status st = WEIR_OK;
    g->is_planned_for = !atomic_exchange(&m->has_reply, true);
    if (!g->is_planned_for) {
        weir_lock(&m->scheduler);
        st = weir_ledger_reserve(&m->ledger, bytes, err);
        weir_unlock(&m->scheduler);
        if (st) return st;
        g->reserved_bytes = bytes;
    }
    if (!(g->logits = malloc(vocab_size * sizeof *g->logits))) return weir_fail_memory(err);
    return weir_picker_init(&g->picker, g->options, vocab_size, err);
}

static void give_memory_back(weir_generation *g)
{
    weir_picker_close(&g->picker);
    free(g->logits);
    weir_ledger_release(&g->model->ledger, g->reserved_bytes);
    if (g->is_planned_for) g->model->has_reply = false;
    g->picker = (weir_picker){0};
    g->logits = NULL;
    g->reserved_bytes = 0;
}

/* Of the context's ids and any that are still to be fed. */
static uint32_t checksum_ids(const weir_generation *g)
{
    const weir_state *state = &g->context->state;
    return weir_crc32c(weir_crc32c(0, weir_state_ids(state), state->length * sizeof(int32_t)),
                       unfed_ids(g), n_unfed(g) * sizeof(int32_t));
}

weir_status weir_generation_start(weir_generation *g, weir_context *context, weir_error *err)
{
    const weir_generate_options *o = g->options;
    const size_t n_before = o->reuse ? 0 : context->state.length;
    g->context = context;
    context->is_replying = true;
    g->snapshotter = (weir_snapshotter){0};
    if (g->speculates) weir_drafter_attach(&g->drafter, context);
    weir_scheduler_join(&g->model->scheduler);
    weir_status st = take_memory(g, err);
    const weir_feed_options feed = {.last_logits = g->logits,
                                    .progress = o->progress,
                                    .images = o->images,
                                    .n_images = o->n_images,
                                    .reuse = o->reuse};
    const size_t n_ids = g->ids.length / sizeof(int32_t);
    if (!st)
        st = weir_context_prefill(context, (const void *)g->ids.data, n_ids, n_ids - g->n_prompt,
                                  &feed, &g->snapshotter, err);
    g->length = context->state.length;
    g->n_started = g->length - n_before;
    if (st) return st;
    const weir_open_reply open = context->open_reply;
    if (!g->n_replied && open.length == g->length && open.checksum == checksum_ids(g))
        g->n_replied = open.n_replied;
    recount(g);
    pick(g, g->length - 1, g->logits);
    return WEIR_OK;
}

void weir_generation_suspend(weir_generation *g)
{
    if (!g->context) return;
    settle(g);
    weir_drafter_detach(&g->drafter);
    weir_context_rest(g->context);
    weir_snapshotter_finish(&g->snapshotter, g->is_over);
    weir_scheduler_leave(&g->model->scheduler);
    g->context->is_replying = false;
    give_memory_back(g);
    g->context = NULL;
}

weir_status weir_context_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                                  const weir_generate_options *o, weir_finish *finish,
                                  weir_error *err)
{
    weir_generation g;
    const weir_pick *pick;
    weir_status st = weir_generation_init(&g, context->model, prompt, n_prompt, o, err);
    if (!st) st = weir_generation_start(&g, context, err);
    const bool has_started = !st;
    while (!st && !(st = weir_generation_next(&g, &pick, err)) && pick) {
        if (o->on_logprobs) o->on_logprobs(o->user, &pick->token, pick->top, pick->n_top);
        if (o->on_token && o->on_token(o->user, pick->token.id)) break;
    }
    if (has_started && (!st || st == WEIR_E_CONTEXT_FULL))
        st = weir_generation_end(&g, st ? WEIR_FINISH_CONTEXT_FULL : WEIR_FINISH_CALLER, err);
    if (!st) *finish = g.finish;
    context->open_reply = (weir_open_reply){0};
    if (has_started && g.picker.counts && (st || g.finish != WEIR_FINISH_STOP))
        context->open_reply = (weir_open_reply){g.length, g.n_replied, checksum_ids(&g)};
    weir_generation_close(&g);
    return st;
}

#include "generate/snapshotter.h"

#include <time.h>

#include "base/numbers.h"
#include "engine/gpu.h"
#include "prefix/search.h"

enum { LEAST_INTERVAL = 512, GATHER_NANOSECONDS = 10000000 };

weir_status weir_rows_history(const weir_rows *rows, weir_buffer *tags, weir_history *history,
                              weir_error *err)
{
    for (size_t i = 0; i < rows->n_images; i++)
        weir_buffer_append(tags, &(weir_image_tag){rows->first_rows[i], rows->images[i]->digest},
                           sizeof(weir_image_tag));
    *history = weir_history_of(rows->ids, tags, rows->n_rows);
    return weir_buffer_status(tags, err);
}

/* A mark counts ids, in which an image is one. */
static size_t position_of(const weir_rows *rows, size_t n_ids)
{
    size_t position = n_ids;
    for (size_t i = 0; i < rows->n_images && rows->first_rows[i] < position; i++)
        position += rows->images[i]->n_positions - 1;
    return position;
}

/* Packed prompts are not continued later, and copies of their states would take the memory of as
 * many contexts, and push out the start that they share. */
static bool keeps_only_starts(const weir_prefixes *p)
{
    return p->model->scheduler.packs && !p->own.path && !p->kind.serves_prefixes;
}

/* Of too many marks, the first and the latest are kept. */
static void read_marks(weir_snapshotter *s, const weir_rows *rows, const weir_reuse *reuse)
{
    for (size_t i = 0; i < reuse->n_marks; i++) {
        if (i && reuse->n_marks - i >= WEIR_MAX_ANCHORS) continue;
        const size_t position = position_of(rows, reuse->marks[i]);
        /* A mark near the end is for the conversation's next turn. */
        const bool is_start =
            !i && position >= WEIR_LEAST_START && position + WEIR_LEAST_START <= rows->n_rows;
        if (keeps_only_starts(s->prefixes) && !is_start) continue;
        if (position && position <= rows->n_rows) s->anchors[s->n_anchors++] = position;
    }
}

static void favour_anchors(const weir_snapshotter *s)
{
    const weir_history history = weir_state_history(&s->context->state);
    for (uint32_t i = 0; i < s->n_anchors; i++)
        if (s->anchors[i] <= history.length)
            weir_prefixes_favour(s->prefixes, weir_history_first(history, s->anchors[i]));
}

static void announce(weir_snapshotter *s, size_t settled)
{
    weir_snapshot_outlook outlook = {.settled = s->settled = settled, .n_marks = s->n_captures};
    for (uint32_t i = 0; i < s->n_captures; i++)
        outlook.marks[i] = s->context->state.length + s->marks[i].n_rows;
    weir_in_flight_announce(&s->prefixes->in_flight, &s->prompt, &outlook);
}

static weir_status resume(weir_snapshotter *s, const weir_rows *rows, const weir_feed_options *o,
                          uint32_t batch, weir_error *err)
{
    weir_model *m = s->context->model;
    weir_state *state = &s->context->state;
    const weir_suspension_shape *step = &s->suspension.shape;
    /* An observer would miss the layers that are done. */
    const weir_status st =
        weir_prefixes_resume(s->prefixes, state, s->prompt.history, o->last_logits,
                             o->observer.routed || o->on_chosen ? 0 : batch, &s->suspension, err);
    if (st) return st;
    o->reuse->n_reused = state->length;
    if (!o->on_logits && !o->on_hidden)
        s->n_reused = &o->reuse->n_reused; /* those see all its rows */
    read_marks(s, rows, o->reuse);
    favour_anchors(s);

    if (step->n_rows) s->most_rows = step->n_rows;
    /* The work gives way to the prompt's pages. A failed reservation also drops the step's own. */
    const uint32_t n_rows = WEIR_MAX(step->n_rows, m->layout.held_rows);
    if (!step->n_blocks || weir_state_reserve(state, rows->n_rows - state->length, n_rows, NULL))
        weir_suspension_free(&s->suspension, &m->ledger);
    s->n_resumed = weir_rows_done(&m->description.blueprint, step->n_rows, step->n_blocks);
    s->prompt.n_done = state->length + s->n_resumed;
    announce(s, state->length);
    return WEIR_OK;
}

static weir_status wait_for_shared_start(weir_snapshotter *s, const weir_progress *progress,
                                         weir_error *err)
{
    weir_in_flight *all = &s->prefixes->in_flight;
    weir_scheduler *scheduler = &s->context->model->scheduler;
    weir_status st = WEIR_OK;
    for (size_t depth = 0; !st && weir_in_flight_has_leader(all, &s->prompt, depth);) {
        weir_lock(scheduler);
        st = weir_prefixes_depth(s->prefixes, &s->context->state, s->prompt.history, false, &depth,
                                 err);
        weir_unlock(scheduler);
        weir_scheduler_leave(scheduler); /* so that no step waits for this call */
        if (!st) st = weir_in_flight_wait(all, &s->prompt, depth, progress, err);
        weir_scheduler_join(scheduler);
    }
    return st;
}

weir_status weir_snapshotter_start(weir_snapshotter *s, weir_context *c, const weir_rows *rows,
                                   const weir_feed_options *o, uint32_t most_rows,
                                   size_t *first_row, weir_error *err)
{
    weir_history history;
    weir_status st = weir_rows_history(rows, &s->tags, &history, err);
    if (!st && o->reuse) {
        s->prefixes = o->reuse->prefixes;
        s->context = c;
        s->most_rows = UINT32_MAX;
        o->reuse->n_positions = rows->n_rows;
        weir_in_flight_begin(&s->prefixes->in_flight, &s->prompt, history);
        st = wait_for_shared_start(s, &o->progress, err);
        /* A recurrent state is kept only at forks that are known before the step. */
        if (c->model->scheduler.packs && !s->prefixes->kind.serves_prefixes)
            nanosleep(&(struct timespec){.tv_nsec = GATHER_NANOSECONDS}, NULL);
    }
    weir_lock(&c->model->scheduler);
    if (st && s->prefixes) weir_state_reset(&c->state); /* it holds no start of this prompt */
    if (!st && o->reuse) st = resume(s, rows, o, most_rows, err);
    *first_row = o->reuse ? c->state.length : 0;
    if (!st) st = weir_state_tag_images(&c->state, history, *first_row, err);
    if (!st && *first_row < rows->n_rows)
        st = weir_context_reserve(c, rows->n_rows - *first_row, err);
    weir_unlock(&c->model->scheduler);
    return st;
}

void weir_snapshotter_limit(weir_snapshotter *s, uint32_t most_rows)
{
    const weir_suspension_shape *step = &s->suspension.shape;
    if (step->n_rows <= most_rows) return;
    weir_model *m = s->context->model;
    const weir_blueprint *bp = &m->description.blueprint;
    s->most_rows = weir_suspension_cut(step, bp, most_rows);
    weir_lock(&m->scheduler);
    if (s->most_rows) {
        weir_suspension_narrow(&s->suspension, bp, s->most_rows);
    } else {
        weir_suspension_free(&s->suspension, &m->ledger);
        s->most_rows = most_rows;
    }
    weir_unlock(&m->scheduler);
    s->n_resumed = weir_rows_done(bp, step->n_rows, step->n_blocks);
}

/* Each snapshot has a whole recurrent state, so the default interval grows with the position: their
 * number then follows the logarithm of the prompt's length. */
static size_t next_interval(const weir_prefixes *p, size_t position)
{
    size_t interval = p->interval ? p->interval : LEAST_INTERVAL;
    while (!p->interval && interval * 8 <= position) interval *= 2;
    return weir_round_up(position + 1, interval);
}

static bool is_anchor(const weir_snapshotter *s, size_t position)
{
    for (uint32_t i = 0; i < s->n_anchors; i++)
        if (s->anchors[i] == position) return true;
    return false;
}

/* Asks the step for its state after `n_rows`. False if there is no room. */
static bool capture(weir_snapshotter *s, uint32_t n_rows)
{
    for (uint32_t i = 0; i < s->n_captures; i++)
        if (s->marks[i].n_rows == n_rows) return true;
    /* The blocks that a resumed step has done left their states only at its earlier marks. */
    const weir_suspension_shape *step = &s->suspension.shape;
    if (step->n_blocks && weir_suspension_cut(step, s->prefixes->kind.blueprint, n_rows) != n_rows)
        return false;
    weir_prefix_entry *entry =
        s->n_captures < WEIR_MAX_MARKS ? weir_prefix_entry_new(s->prefixes, s->n_captures) : NULL;
    if (!entry) return false;
    uint32_t at = s->n_captures++;
    for (; at && s->marks[at - 1].n_rows > n_rows; at--) {
        s->marks[at] = s->marks[at - 1];
        s->captures[at] = s->captures[at - 1];
    }
    s->marks[at] = (weir_mark){n_rows, entry->state.recurrent.base};
    s->captures[at] = entry;
    return true;
}

void weir_snapshotter_before_step(weir_snapshotter *s, weir_chunk *chunk)
{
    weir_prefixes *p = s->prefixes;
    if (!p) return;
    const size_t first = s->context->state.length;
    const bool end_serves_all = p->kind.serves_prefixes;
    s->keeps_end = false;
    chunk->n_ids = WEIR_MIN(chunk->n_ids, s->most_rows);
    chunk->suspension = &s->suspension;
    weir_lock(&p->model->scheduler);
    /* Captures cannot be evicted, so a window's pages come first. The step reports a failure. */
    weir_context_reserve(s->context, chunk->n_ids, NULL);
    for (uint32_t i = 0; i < s->n_anchors; i++) {
        if (s->anchors[i] <= first || s->anchors[i] > first + chunk->n_ids) continue;
        const uint32_t n_rows = (uint32_t)(s->anchors[i] - first);
        if (n_rows < chunk->n_ids && capture(s, n_rows)) continue;
        /* Without memory, the step stops here, and the folder gets the context itself. */
        if (!end_serves_all && p->own.path && !s->suspension.shape.n_blocks) chunk->n_ids = n_rows;
        s->keeps_end = true;
    }
    for (size_t at = first;
         !end_serves_all &&
         (at = weir_in_flight_next_fork(&p->in_flight, &s->prompt, at)) < first + chunk->n_ids;)
        capture(s, (uint32_t)(at - first));
    for (size_t at = first;
         !keeps_only_starts(p) && (at = next_interval(p, at)) <= first + chunk->n_ids;)
        if (end_serves_all || at == first + chunk->n_ids || !capture(s, (uint32_t)(at - first)))
            s->keeps_end = true;
    if (!end_serves_all) announce(s, first + chunk->n_ids - 1);
    weir_unlock(&p->model->scheduler);
    chunk->marks = s->marks;
    chunk->n_marks = s->n_captures;
}

static void keep_context(weir_snapshotter *s, const float *logits)
{
    const weir_state *state = &s->context->state;
    weir_context_catch_up(s->context);
    weir_prefixes_keep(s->prefixes, &(weir_snapshot_view){state, weir_state_history(state), logits,
                                                          is_anchor(s, state->length), NULL});
}

void weir_snapshotter_after_step(weir_snapshotter *s, const weir_chunk *chunk, weir_status outcome,
                                 bool is_last)
{
    weir_prefixes *p = s->prefixes;
    if (!p) return;
    const weir_state *state = &s->context->state;
    weir_lock(&p->model->scheduler);
    for (uint32_t i = 0; i < s->n_captures; i++) {
        weir_prefix_entry *entry = s->captures[i];
        const size_t length = state->length - chunk->n_ids + s->marks[i].n_rows;
        entry->is_anchor = is_anchor(s, length);
        if (outcome || s->marks[i].n_rows > chunk->n_ids ||
            weir_state_share(&entry->state, state, length, NULL))
            weir_prefix_entry_free(p, entry);
        else
            weir_prefixes_adopt(p, entry);
    }
    s->n_captures = 0;
    if (!outcome) {
        if (s->n_reused) *s->n_reused += s->n_resumed;
        /* Steps that were made small, for want of room to suspend one, grow back. */
        const bool was_small = !s->n_resumed && s->most_rows < p->model->layout.figures.max_batch;
        s->most_rows = was_small ? 2 * s->most_rows : UINT32_MAX;
        s->n_resumed = 0;
        weir_suspension_free(&s->suspension, &p->model->ledger);
    }
    if (!outcome && !is_last) {
        s->keeps_end |=
            weir_in_flight_next_fork(&p->in_flight, &s->prompt, s->settled) <= state->length;
        if (s->keeps_end) keep_context(s, NULL);
        if (s->keeps_end || !p->kind.serves_prefixes) announce(s, state->length);
        weir_prefixes_flush(p);
    }
    weir_unlock(&p->model->scheduler);
}

static void keep_prompt(weir_snapshotter *s, weir_status outcome, const float *logits)
{
    weir_model *m = s->context->model;
    weir_lock(&m->scheduler);
    /* In this order, so that if there is room for only one, the one with more work stays. */
    const size_t length = s->context->state.length;
    if (outcome || !keeps_only_starts(s->prefixes) ||
        weir_in_flight_next_fork(&s->prefixes->in_flight, &s->prompt, length - 1) == length)
        keep_context(s, outcome ? NULL : logits);
    if (outcome == WEIR_E_CANCELLED || outcome == WEIR_E_IO)
        weir_prefixes_keep_interrupted(s->prefixes, &s->context->state, &s->suspension);
    weir_suspension_free(&s->suspension, &m->ledger);
    weir_unlock(&m->scheduler);
}

void weir_snapshotter_end_prompt(weir_snapshotter *s, weir_status outcome, const float *logits)
{
    s->has_failed = outcome != WEIR_OK;
    if (s->prompt.computes) keep_prompt(s, outcome, logits);
    if (s->prefixes) weir_in_flight_end(&s->prefixes->in_flight, &s->prompt);
    weir_buffer_free(&s->tags);
}

void weir_snapshotter_finish(weir_snapshotter *s, bool is_over)
{
    if (!s->prompt.computes) return;
    weir_lock(&s->context->model->scheduler);
    const bool is_spent = is_over && s->context->model->scheduler.packs && !s->prefixes->own.path;
    if (!s->has_failed && !is_spent) keep_context(s, NULL);
    weir_prefixes_flush(s->prefixes);
    favour_anchors(s);
    weir_unlock(&s->context->model->scheduler);
}

#include "generate/snapshotter.h"

#include "base/numbers.h"
#include "prefix/search.h"

enum { LEAST_INTERVAL = 512 };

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

/* Of too many marks, the first and the latest are kept. */
static void read_marks(weir_snapshotter *s, const weir_rows *rows, const weir_reuse *reuse)
{
    for (size_t i = 0; i < reuse->n_marks; i++) {
        if (i && reuse->n_marks - i >= WEIR_MAX_ANCHORS) continue;
        const size_t position = position_of(rows, reuse->marks[i]);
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

weir_status weir_snapshotter_start(weir_snapshotter *s, weir_context *c, const weir_rows *rows,
                                   weir_reuse *reuse, float *logits, size_t *first_row,
                                   weir_error *err)
{
    weir_buffer tags = {0};
    weir_history history;
    weir_status st = weir_rows_history(rows, &tags, &history, err);
    *first_row = 0;
    weir_lock(&c->model->scheduler);
    if (!st && reuse) st = weir_prefixes_resume(reuse->prefixes, &c->state, history, logits, err);
    if (!st && reuse) {
        *s = (weir_snapshotter){.prefixes = reuse->prefixes, .context = c};
        *first_row = reuse->n_reused = c->state.length;
        reuse->n_positions = rows->n_rows;
        read_marks(s, rows, reuse);
        favour_anchors(s);
    }
    if (!st) st = weir_state_tag_images(&c->state, history, *first_row, err);
    weir_unlock(&c->model->scheduler);
    weir_buffer_free(&tags);
    return st;
}

/* A file holds all the positions before it, so the default interval grows with the position: the
 * bytes written then stay in proportion to the prompt. */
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
    weir_prefix_entry *entry = s->n_captures < WEIR_MAX_CAPTURES
                                   ? weir_prefix_entry_new(s->prefixes, s->n_captures)
                                   : NULL;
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
    weir_lock(&p->model->scheduler);
    /* Captures cannot be evicted, so a window's pages come first. The step reports a failure. */
    weir_context_reserve(s->context, chunk->n_ids, NULL);
    for (uint32_t i = 0; i < s->n_anchors; i++) {
        if (s->anchors[i] <= first || s->anchors[i] > first + chunk->n_ids) continue;
        const uint32_t n_rows = (uint32_t)(s->anchors[i] - first);
        if (n_rows < chunk->n_ids && capture(s, n_rows)) continue;
        /* Without memory, the step stops here, and the folder gets the context itself. */
        if (!end_serves_all && p->own.path) chunk->n_ids = n_rows;
        s->keeps_end = true;
    }
    for (size_t at = first; (at = next_interval(p, at)) <= first + chunk->n_ids;)
        if (end_serves_all || at == first + chunk->n_ids || !capture(s, (uint32_t)(at - first)))
            s->keeps_end = true;
    weir_unlock(&p->model->scheduler);
    chunk->marks = s->marks;
    chunk->n_marks = s->n_captures;
}

static void keep_context(weir_snapshotter *s, const float *logits)
{
    const weir_state *state = &s->context->state;
    weir_prefixes_keep(s->prefixes, &(weir_snapshot_view){state, weir_state_history(state), logits,
                                                          is_anchor(s, state->length)});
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
    if (!outcome && !is_last) {
        if (s->keeps_end) keep_context(s, NULL);
        weir_prefixes_flush(p);
    }
    weir_unlock(&p->model->scheduler);
}

void weir_snapshotter_keep(weir_snapshotter *s, const float *logits)
{
    if (!s->prefixes) return;
    weir_lock(&s->context->model->scheduler);
    keep_context(s, logits);
    weir_unlock(&s->context->model->scheduler);
}

void weir_snapshotter_finish(weir_snapshotter *s)
{
    if (!s->prefixes) return;
    weir_lock(&s->context->model->scheduler);
    keep_context(s, NULL);
    weir_prefixes_flush(s->prefixes);
    favour_anchors(s);
    weir_unlock(&s->context->model->scheduler);
}

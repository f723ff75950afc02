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
static void read_marks(weir_snapshotter *k, const weir_rows *rows, const weir_reuse *reuse)
{
    for (size_t i = 0; i < reuse->n_marks; i++) {
        if (i && reuse->n_marks - i >= WEIR_MAX_ANCHORS) continue;
        const size_t position = position_of(rows, reuse->marks[i]);
        if (position && position <= rows->n_rows) k->anchors[k->n_anchors++] = position;
    }
}

static void favour_anchors(const weir_snapshotter *k)
{
    const weir_history history = weir_state_history(&k->context->state);
    for (uint32_t i = 0; i < k->n_anchors; i++)
        if (k->anchors[i] <= history.length)
            weir_prefixes_favour(k->prefixes, weir_history_first(history, k->anchors[i]));
}

weir_status weir_snapshotter_start(weir_snapshotter *k, weir_context *c, const weir_rows *rows,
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
        *k = (weir_snapshotter){.prefixes = reuse->prefixes, .context = c};
        *first_row = reuse->n_reused = c->state.length;
        reuse->n_positions = rows->n_rows;
        read_marks(k, rows, reuse);
        favour_anchors(k);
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

static bool is_anchor(const weir_snapshotter *k, size_t position)
{
    for (uint32_t i = 0; i < k->n_anchors; i++)
        if (k->anchors[i] == position) return true;
    return false;
}

/* Asks the step for its state after `n_rows`. False if there is no room. */
static bool capture(weir_snapshotter *k, uint32_t n_rows)
{
    for (uint32_t i = 0; i < k->n_captures; i++)
        if (k->marks[i].n_rows == n_rows) return true;
    weir_prefix_entry *entry = k->n_captures < WEIR_MAX_CAPTURES
                                   ? weir_prefix_entry_new(k->prefixes, k->n_captures)
                                   : NULL;
    if (!entry) return false;
    uint32_t at = k->n_captures++;
    for (; at && k->marks[at - 1].n_rows > n_rows; at--) {
        k->marks[at] = k->marks[at - 1];
        k->captures[at] = k->captures[at - 1];
    }
    k->marks[at] = (weir_mark){n_rows, entry->state.recurrent.base};
    k->captures[at] = entry;
    return true;
}

void weir_snapshotter_before_step(weir_snapshotter *k, weir_chunk *chunk)
{
    weir_prefixes *p = k->prefixes;
    if (!p) return;
    const size_t first = k->context->state.length;
    const bool end_serves_all = p->kind.serves_prefixes;
    k->keeps_end = false;
    weir_lock(&p->model->scheduler);
    /* Captures cannot be evicted, so a window's pages come first. The step reports a failure. */
    weir_context_reserve(k->context, chunk->n_ids, NULL);
    for (uint32_t i = 0; i < k->n_anchors; i++) {
        if (k->anchors[i] <= first || k->anchors[i] > first + chunk->n_ids) continue;
        const uint32_t n_rows = (uint32_t)(k->anchors[i] - first);
        if (n_rows < chunk->n_ids && capture(k, n_rows)) continue;
        /* Without memory, the step stops here, and the folder gets the context itself. */
        if (!end_serves_all && p->own.path) chunk->n_ids = n_rows;
        k->keeps_end = true;
    }
    for (size_t at = first; (at = next_interval(p, at)) <= first + chunk->n_ids;)
        if (end_serves_all || at == first + chunk->n_ids || !capture(k, (uint32_t)(at - first)))
            k->keeps_end = true;
    weir_unlock(&p->model->scheduler);
    chunk->marks = k->marks;
    chunk->n_marks = k->n_captures;
}

static void keep_context(weir_snapshotter *k, const float *logits)
{
    const weir_state *state = &k->context->state;
    weir_prefixes_keep(k->prefixes, &(weir_snapshot_view){state, weir_state_history(state), logits,
                                                          is_anchor(k, state->length)});
}

void weir_snapshotter_after_step(weir_snapshotter *k, const weir_chunk *chunk, weir_status outcome,
                                 bool is_last)
{
    weir_prefixes *p = k->prefixes;
    if (!p) return;
    const weir_state *state = &k->context->state;
    weir_lock(&p->model->scheduler);
    for (uint32_t i = 0; i < k->n_captures; i++) {
        weir_prefix_entry *entry = k->captures[i];
        const size_t length = state->length - chunk->n_ids + k->marks[i].n_rows;
        entry->is_anchor = is_anchor(k, length);
        if (outcome || k->marks[i].n_rows > chunk->n_ids ||
            weir_state_share(&entry->state, state, length, NULL))
            weir_prefix_entry_free(p, entry);
        else
            weir_prefixes_adopt(p, entry);
    }
    k->n_captures = 0;
    if (!outcome && !is_last) {
        if (k->keeps_end) keep_context(k, NULL);
        weir_prefixes_flush(p);
    }
    weir_unlock(&p->model->scheduler);
}

void weir_snapshotter_keep(weir_snapshotter *k, const float *logits)
{
    if (!k->prefixes) return;
    weir_lock(&k->context->model->scheduler);
    keep_context(k, logits);
    weir_unlock(&k->context->model->scheduler);
}

void weir_snapshotter_finish(weir_snapshotter *k)
{
    if (!k->prefixes) return;
    weir_lock(&k->context->model->scheduler);
    keep_context(k, NULL);
    weir_prefixes_flush(k->prefixes);
    favour_anchors(k);
    weir_unlock(&k->context->model->scheduler);
}

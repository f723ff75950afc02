#include "generate/snapshotter.h"

#include "base/numbers.h"
#include "prefix/search.h"

enum { LEAST_INTERVAL = 512 };

weir_status weir_rows_trail(const weir_rows *rows, weir_buffer *tags, weir_trail *trail,
                            weir_error *err)
{
    for (size_t i = 0; i < rows->n_images; i++)
        weir_buffer_append(tags, &(weir_image_tag){rows->first_rows[i], rows->images[i]->digest},
                           sizeof(weir_image_tag));
    *trail = weir_trail_of(rows->ids, tags, rows->n_rows);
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
static void read_marks(weir_keeper *k, const weir_rows *rows, const weir_reuse *reuse)
{
    for (size_t i = 0; i < reuse->n_marks; i++) {
        if (i && reuse->n_marks - i >= WEIR_MAX_ANCHORS) continue;
        const size_t position = position_of(rows, reuse->marks[i]);
        if (position && position <= rows->n_rows) k->anchors[k->n_anchors++] = position;
    }
}

static void favour_anchors(const weir_keeper *k)
{
    const weir_trail trail = weir_state_trail(&k->context->state);
    for (uint32_t i = 0; i < k->n_anchors; i++)
        if (k->anchors[i] <= trail.length)
            weir_prefixes_favour(k->prefixes, weir_trail_first(trail, k->anchors[i]));
}

weir_status weir_keeper_start(weir_keeper *k, weir_context *c, const weir_rows *rows,
                              weir_reuse *reuse, float *logits, size_t *first_row, weir_error *err)
{
    weir_buffer tags = {0};
    weir_trail trail;
    weir_status st = weir_rows_trail(rows, &tags, &trail, err);
    *first_row = 0;
    weir_lock(&c->model->scheduler);
    if (!st && reuse) st = weir_prefixes_resume(reuse->prefixes, &c->state, trail, logits, err);
    if (!st && reuse) {
        *k = (weir_keeper){.prefixes = reuse->prefixes, .context = c};
        *first_row = reuse->n_reused = c->state.length;
        reuse->n_positions = rows->n_rows;
        read_marks(k, rows, reuse);
        favour_anchors(k);
    }
    if (!st) st = weir_state_tag_images(&c->state, trail, *first_row, err);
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

static bool is_anchor(const weir_keeper *k, size_t position)
{
    for (uint32_t i = 0; i < k->n_anchors; i++)
        if (k->anchors[i] == position) return true;
    return false;
}

/* Asks the step for its state after `n_rows`. False if there is no room. */
static bool capture(weir_keeper *k, uint32_t n_rows)
{
    for (uint32_t i = 0; i < k->n_captures; i++)
        if (k->marks[i].n_rows == n_rows) return true;
    weir_kept *kept =
        k->n_captures < WEIR_MAX_CAPTURES ? weir_kept_new(k->prefixes, k->n_captures) : NULL;
    if (!kept) return false;
    uint32_t at = k->n_captures++;
    for (; at && k->marks[at - 1].n_rows > n_rows; at--) {
        k->marks[at] = k->marks[at - 1];
        k->captures[at] = k->captures[at - 1];
    }
    k->marks[at] = (weir_mark){n_rows, kept->state.recurrent.base};
    k->captures[at] = kept;
    return true;
}

void weir_keeper_before_step(weir_keeper *k, weir_turn *turn)
{
    weir_prefixes *p = k->prefixes;
    if (!p) return;
    const size_t first = k->context->state.length;
    const bool end_serves_all = p->kind.serves_prefixes;
    k->keeps_end = false;
    weir_lock(&p->model->scheduler);
    /* Captures cannot be evicted, so a window's pages come first. The step reports a failure. */
    weir_context_reserve(k->context, turn->n_ids, NULL);
    for (uint32_t i = 0; i < k->n_anchors; i++) {
        if (k->anchors[i] <= first || k->anchors[i] > first + turn->n_ids) continue;
        const uint32_t n_rows = (uint32_t)(k->anchors[i] - first);
        if (n_rows < turn->n_ids && capture(k, n_rows)) continue;
        /* Without memory, the step stops here, and the folder gets the context itself. */
        if (!end_serves_all && p->own.path) turn->n_ids = n_rows;
        k->keeps_end = true;
    }
    for (size_t at = first; (at = next_interval(p, at)) <= first + turn->n_ids;)
        if (end_serves_all || at == first + turn->n_ids || !capture(k, (uint32_t)(at - first)))
            k->keeps_end = true;
    weir_unlock(&p->model->scheduler);
    turn->marks = k->marks;
    turn->n_marks = k->n_captures;
}

static void keep_context(weir_keeper *k, const float *logits)
{
    const weir_state *state = &k->context->state;
    weir_prefixes_keep(k->prefixes, &(weir_snapshot_view){state, weir_state_trail(state), logits,
                                                          is_anchor(k, state->length)});
}

void weir_keeper_after_step(weir_keeper *k, const weir_turn *turn, weir_status outcome,
                            bool is_last)
{
    weir_prefixes *p = k->prefixes;
    if (!p) return;
    const weir_state *state = &k->context->state;
    weir_lock(&p->model->scheduler);
    for (uint32_t i = 0; i < k->n_captures; i++) {
        weir_kept *kept = k->captures[i];
        const size_t length = state->length - turn->n_ids + k->marks[i].n_rows;
        kept->is_anchor = is_anchor(k, length);
        if (outcome || k->marks[i].n_rows > turn->n_ids ||
            weir_state_share(&kept->state, state, length, NULL))
            weir_kept_free(p, kept);
        else
            weir_prefixes_adopt(p, kept);
    }
    k->n_captures = 0;
    if (!outcome && !is_last) {
        if (k->keeps_end) keep_context(k, NULL);
        weir_prefixes_flush(p);
    }
    weir_unlock(&p->model->scheduler);
}

void weir_keeper_keep(weir_keeper *k, const float *logits)
{
    if (!k->prefixes) return;
    weir_lock(&k->context->model->scheduler);
    keep_context(k, logits);
    weir_unlock(&k->context->model->scheduler);
}

void weir_keeper_finish(weir_keeper *k)
{
    if (!k->prefixes) return;
    weir_lock(&k->context->model->scheduler);
    keep_context(k, NULL);
    weir_prefixes_flush(k->prefixes);
    favour_anchors(k);
    weir_unlock(&k->context->model->scheduler);
}

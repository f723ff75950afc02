#include "engine/feed.h"

#include "base/numbers.h"
#include "engine/prefix_keeper.h"

typedef struct {
    const weir_feed_options *options;
    size_t last_position, vocab_size;
} feed_sink;

static void pass_logits(void *user, size_t position, const float *logits)
{
    const feed_sink *sink = user;
    const weir_feed_options *o = sink->options;
    if (o->on_logits) o->on_logits(o->user, position, logits);
    if (o->last_logits && position == sink->last_position)
        memcpy(o->last_logits, logits, sink->vocab_size * sizeof *logits);
}

static weir_status feed_rows(weir_context *c, const weir_rows *rows, size_t done,
                             const weir_feed_options *o, weir_keeper *keeper, weir_error *err)
{
    const weir_model *m = c->model;
    const size_t total = rows->n_rows;
    const uint32_t batch = WEIR_MIN(o->batch ? o->batch : UINT32_MAX, m->layout.figures.max_batch);
    feed_sink sink = {o, c->state.length + total - done - 1, m->description.blueprint.vocab_size};
    weir_status st = WEIR_OK;
    while (!st && done < total) {
        weir_turn turn = {.context = c,
                          .n_ids = (uint32_t)WEIR_MIN(batch, total - done),
                          .observer = o->observer};
        weir_keeper_before_step(keeper, &turn);
        const bool is_last = done + turn.n_ids == total;
        turn.feeding =
            (weir_feeding){rows->ids + done, o->on_logits ? turn.n_ids : o->last_logits && is_last,
                           pass_logits, &sink, rows->embeddings ? rows->embeddings + done : NULL};
        st = weir_take_turns(&turn, 1, (weir_headway){o->progress, done, total}, err);
        weir_keeper_after_step(keeper, &turn, st, is_last);
        done += turn.n_ids;
    }
    return st;
}

weir_status weir_context_prefill(weir_context *c, const int32_t *ids, size_t n_ids,
                                 const weir_feed_options *o, weir_keeper *keeper, weir_error *err)
{
    weir_model *m = c->model;
    weir_rows rows;
    size_t first = 0;
    /* A prompt can take hours, so learn first whether all of it fits. */
    weir_status st = weir_rows_expand(&rows, m, ids, n_ids, o->images, o->n_images, err);
    if (!st) st = weir_context_check(c, o->reuse ? 0 : c->state.length, rows.ids, rows.n_rows, err);
    if (!st) st = weir_keeper_start(keeper, c, &rows, o->reuse, o->last_logits, &first, err);
    weir_lock(&m->scheduler);
    if (!st && first < rows.n_rows) st = weir_context_reserve(c, rows.n_rows - first, err);
    weir_unlock(&m->scheduler);

    if (!st)
        st = weir_rows_embed(&rows, first, (weir_headway){o->progress, first, rows.n_rows}, err);
    if (!st) st = feed_rows(c, &rows, first, o, keeper, err);
    if (!st) weir_keeper_keep(keeper, o->last_logits);
    if (!st) weir_report(&o->progress, rows.n_rows, rows.n_rows, NULL); /* too late to cancel */
    if (st) weir_context_rest(c);
    weir_rows_free(&rows);
    return st;
}

weir_status weir_context_feed(weir_context *c, const int32_t *ids, size_t n_ids,
                              const weir_feed_options *o, weir_error *err)
{
    weir_keeper keeper = {0};
    const weir_status st = weir_context_prefill(c, ids, n_ids, o, &keeper, err);
    weir_keeper_finish(&keeper);
    return st;
}

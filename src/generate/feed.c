#include "generate/feed.h"

#include "base/numbers.h"
#include "generate/snapshotter.h"

typedef struct {
    const weir_feed_options *options;
    weir_snapshotter *snapshotter;
    size_t last_position, vocab_size;
} feed_sink;

static int pass_progress(void *user, uint64_t done, uint64_t total)
{
    const feed_sink *sink = user;
    sink->snapshotter->prompt.n_done = done; /* for the calls that wait for this one */
    return weir_report(&sink->options->progress, done, total, NULL) != WEIR_OK;
}

static void pass_logits(void *user, size_t position, const float *logits)
{
    const feed_sink *sink = user;
    const weir_feed_options *o = sink->options;
    if (o->on_logits) o->on_logits(o->user, position, logits);
    if (o->last_logits && position == sink->last_position)
        memcpy(o->last_logits, logits, sink->vocab_size * sizeof *logits);
}

static void pass_hidden(void *user, size_t position, const float *state)
{
    const weir_feed_options *o = ((const feed_sink *)user)->options;
    o->on_hidden(o->user, position, state);
}

static weir_status feed_rows(weir_context *c, const weir_rows *rows, size_t done, uint32_t batch,
                             const weir_feed_options *o, weir_snapshotter *snapshotter,
                             weir_error *err)
{
    const weir_model *m = c->model;
    const size_t total = rows->n_rows, first = done;
    feed_sink sink = {o, snapshotter, c->state.length + total - done - 1,
                      m->description.blueprint.vocab_size};
    weir_status st = WEIR_OK;
    while (!st && done < total) {
        weir_chunk chunk = {.context = c,
                            .n_ids = (uint32_t)WEIR_MIN(batch, total - done),
                            .observers = {o->observer, o->on_chosen, o->user}};
        weir_snapshotter_before_step(snapshotter, &chunk);
        chunk.is_elastic = m->scheduler.packs && !o->on_logits && !o->on_hidden;
        chunk.is_continued = chunk.is_elastic && done > first;
        const size_t before = c->state.length;
        const bool is_last = done + chunk.n_ids == total;
        chunk.feeding =
            (weir_feeding){.ids = rows->ids + done,
                           .n_logit_rows = o->on_logits ? chunk.n_ids : o->last_logits && is_last,
                           .on_logits = pass_logits,
                           .user = &sink,
                           .embeddings = rows->embeddings ? rows->embeddings + done : NULL,
                           .on_hidden = o->on_hidden ? pass_hidden : NULL};
        st = weir_run_chunks(&chunk, 1, (weir_job_progress){{pass_progress, &sink}, done, total},
                             err);
        if (!st) chunk.n_ids = (uint32_t)(c->state.length - before);
        weir_snapshotter_after_step(snapshotter, &chunk, st, done + chunk.n_ids == total);
        done += chunk.n_ids;
    }
    return st;
}

weir_status weir_context_prefill(weir_context *c, const int32_t *ids, size_t n_ids,
                                 size_t n_replied, const weir_feed_options *o,
                                 weir_snapshotter *snapshotter, weir_error *err)
{
    weir_model *m = c->model;
    weir_rows rows;
    size_t first = 0;
    /* A prompt can take hours, so learn first whether all of it fits. */
    weir_status st = weir_rows_expand(&rows, m, ids, n_ids, n_replied, o->images, o->n_images, err);
    if (!st) st = weir_context_check(c, o->reuse ? 0 : c->state.length, rows.ids, rows.n_rows, err);
    /* The tower may need the memory that a larger step would borrow, and a step that borrows is not
     * shared. */
    const bool may_borrow = !rows.n_images && !m->scheduler.packs;
    uint32_t batch = WEIR_MIN(o->batch ? o->batch : UINT32_MAX,
                              may_borrow ? m->layout.figures.max_batch : m->layout.held_rows);
    if (!st) st = weir_snapshotter_start(snapshotter, c, &rows, o, batch, &first, err);
    if (!st) {
        batch = weir_context_borrow(c, rows.n_rows - first, batch,
                                    snapshotter->suspension.shape.n_rows);
        weir_snapshotter_limit(snapshotter, batch);
    }
    /* A resumed step has had its rows' images already. */
    const weir_job_progress so_far = {o->progress, first + snapshotter->n_resumed, rows.n_rows};
    if (!st) st = weir_rows_embed(&rows, first + snapshotter->suspension.shape.n_rows, so_far, err);
    if (!st) st = feed_rows(c, &rows, first, batch, o, snapshotter, err);
    weir_context_repay(c);
    weir_snapshotter_end_prompt(snapshotter, st, o->last_logits);
    if (!st) weir_report(&o->progress, rows.n_rows, rows.n_rows, NULL); /* too late to cancel */
    if (st) weir_context_rest(c);
    weir_rows_free(&rows);
    return st;
}

weir_status weir_context_feed(weir_context *c, const int32_t *ids, size_t n_ids,
                              const weir_feed_options *o, weir_error *err)
{
    weir_snapshotter snapshotter = {0};
    const weir_status st = weir_context_prefill(c, ids, n_ids, 0, o, &snapshotter, err);
    weir_snapshotter_finish(&snapshotter, true);
    return st;
}

typedef struct {
    float *logits;
    size_t vocab_size;
} batch_sink;

static void copy_logits(void *user, size_t position, const float *logits)
{
    (void)position;
    const batch_sink *sink = user;
    memcpy(sink->logits, logits, sink->vocab_size * sizeof *logits);
}

/* The next step's share of each entry. Returns how many chunks that makes. */
static uint32_t next_chunks(const weir_batch_entry *entries, const size_t *ends, size_t n_entries,
                            weir_chunk *chunks, batch_sink *sinks)
{
    const weir_model *m = entries[0].context->model;
    uint32_t n_chunks = 0, room = m->layout.held_rows;
    for (size_t i = 0; i < n_entries && room; i++) {
        const weir_batch_entry *entry = &entries[i];
        const size_t n_left = ends[i] - entry->context->state.length;
        const uint32_t n_ids = (uint32_t)WEIR_MIN(n_left, room);
        if (!n_ids) continue;
        sinks[n_chunks] = (batch_sink){entry->last_logits, m->description.blueprint.vocab_size};
        chunks[n_chunks] =
            (weir_chunk){.context = entry->context,
                         .n_ids = n_ids,
                         .feeding = {.ids = entry->ids + entry->n_ids - n_left,
                                     .n_logit_rows = entry->last_logits && n_ids == n_left,
                                     .on_logits = copy_logits,
                                     .user = &sinks[n_chunks]}};
        n_chunks++;
        room -= n_ids;
    }
    return n_chunks;
}

weir_status weir_contexts_feed(const weir_batch_entry *entries, size_t n_entries,
                               weir_progress progress, weir_error *err)
{
    size_t ends[WEIR_MAX_ENTRIES];
    weir_job_progress so_far = {.callback = progress};
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && i < n_entries; i++) {
        const weir_batch_entry *entry = &entries[i];
        const size_t length = entry->context->state.length;
        st = weir_context_check(entry->context, length, entry->ids, entry->n_ids, err);
        ends[i] = length + entry->n_ids;
        so_far.total += entry->n_ids;
    }
    while (!st && so_far.done < so_far.total) {
        weir_chunk chunks[WEIR_MAX_ENTRIES];
        batch_sink sinks[WEIR_MAX_ENTRIES];
        const uint32_t n_chunks = next_chunks(entries, ends, n_entries, chunks, sinks);
        st = weir_run_chunks(chunks, n_chunks, so_far, err);
        for (uint32_t i = 0; i < n_chunks; i++) so_far.done += chunks[i].n_ids;
    }
    if (!st) weir_report(&progress, so_far.total, so_far.total, NULL);
    for (size_t i = 0; st && i < n_entries; i++) weir_context_rest(entries[i].context);
    return st;
}

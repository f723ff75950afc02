#include "engine/context.h"

#include "base/numbers.h"
#include "engine/prefix_keeper.h"

weir_status weir_context_init(weir_context *c, weir_model *m, weir_error *err)
{
    const weir_blueprint *bp = &m->description.blueprint;
    *c = (weir_context){.model = m};
    pthread_mutex_lock(&m->lock);
    weir_status st = weir_state_init(&c->state, &m->ledger, bp, m->ops.exact, err);
    if (!st) st = weir_ledger_map(&m->ledger, bp->state_bytes, &c->next_recurrent, err);
    pthread_mutex_unlock(&m->lock);
    return st;
}

void weir_context_close(weir_context *c)
{
    pthread_mutex_lock(&c->model->lock);
    weir_state_free(&c->state);
    weir_ledger_unmap(&c->model->ledger, &c->next_recurrent);
    weir_ledger_unmap(&c->model->ledger, &c->trace);
    pthread_mutex_unlock(&c->model->lock);
}

void weir_context_rest(weir_context *c)
{
    pthread_mutex_lock(&c->model->lock);
    weir_state_unreserve(&c->state);
    weir_ledger_unmap(&c->model->ledger, &c->trace);
    pthread_mutex_unlock(&c->model->lock);
}

static weir_status check_ids(const weir_context *c, size_t first, const int32_t *ids, size_t n_ids,
                             weir_error *err)
{
    const uint32_t vocab_size = c->model->description.blueprint.vocab_size,
                   limit = c->model->layout.max_positions;
    for (size_t i = 0; i < n_ids; i++)
        if (ids[i] < 0 || (uint32_t)ids[i] >= vocab_size)
            return weir_fail(err, WEIR_E_ARGUMENT, "token id %d is outside the vocabulary of %u",
                             ids[i], vocab_size);
    if (n_ids > limit - first)
        return weir_fail(
            err, WEIR_E_CONTEXT_FULL,
            "the context is full: %zu tokens do not fit in %u positions; shorten the text%s",
            first + n_ids, limit,
            limit < c->model->description.blueprint.max_positions ? " or ask for a larger context"
                                                                  : "");
    return WEIR_OK;
}

static weir_status reserve(weir_context *c, size_t n_ids, weir_error *err)
{
    weir_status st = weir_state_reserve(&c->state, n_ids, err);
    if (st == WEIR_E_BUDGET && c->trace.base) { /* drafts must not cost the reply its room */
        weir_ledger_unmap(&c->model->ledger, &c->trace);
        st = weir_state_reserve(&c->state, n_ids, err);
    }
    if (st != WEIR_E_BUDGET) return st;
    return weir_fail(err, WEIR_E_CONTEXT_FULL,
                     "the context is full: the budget has no room for %zu positions; raise it or "
                     "shorten the text",
                     c->state.length + n_ids);
}

static weir_status prepare_turn(const weir_turn *turn, weir_error *err)
{
    weir_context *c = turn->context;
    const uint64_t trace_bytes =
        c->model->description.blueprint.trace_width * WEIR_MAX_TRACED_ROWS * sizeof(float);
    weir_status st = check_ids(c, c->state.length, turn->feeding.ids, turn->n_ids, err);
    if (!st) st = reserve(c, turn->n_ids, err);
    if (!st && turn->is_trial && trace_bytes && !c->trace.base)
        st = weir_ledger_map(&c->model->ledger, trace_bytes, &c->trace, err);
    if (!st)
        memcpy(weir_state_ids(&c->state) + c->state.length, turn->feeding.ids,
               turn->n_ids * sizeof(int32_t));
    return st;
}

static weir_segment segment_of(const weir_turn *turn, uint32_t first_row)
{
    const weir_context *c = turn->context;
    return (weir_segment){.first_row = first_row,
                          .n_rows = turn->n_ids,
                          .position = c->state.length,
                          .state = c->state.recurrent.base,
                          .next_state = c->next_recurrent.base,
                          .pages = weir_state_pages(&c->state),
                          .observer = turn->observer,
                          .marks = turn->marks,
                          .n_marks = turn->n_marks,
                          .trace = turn->is_trial ? (void *)c->trace.base : NULL};
}

static weir_step step_of(weir_model *m, const weir_segment *segments, uint32_t n_segments)
{
    return (weir_step){.ops = &m->ops,
                       .tensors = m->description.tensors,
                       .trunk = m->trunk,
                       .experts = m->experts,
                       .lookahead = m->looks_ahead ? &m->lookahead : NULL,
                       .n_segments = n_segments,
                       .segments = segments,
                       .scratch = m->scratch};
}

static void commit(weir_context *c, uint32_t n_rows)
{
    const weir_arena before = c->state.recurrent;
    c->state.recurrent = c->next_recurrent;
    c->next_recurrent = before;
    c->state.length += n_rows;
}

static weir_status run_step(weir_model *m, const weir_turn *turns, uint32_t n_turns,
                            weir_headway headway, weir_error *err)
{
    weir_segment segments[WEIR_MAX_TURNS];
    weir_feeding feedings[WEIR_MAX_TURNS] = {0};
    weir_step step = step_of(m, segments, n_turns);
    step.progress = headway.progress;
    step.done = headway.done;
    step.total = headway.total;
    weir_ledger_watch(&m->ledger);
    weir_status st;
    for (uint32_t i = 0; i < n_turns; i++) {
        if ((st = prepare_turn(&turns[i], err))) return st;
        segments[i] = segment_of(&turns[i], step.n_rows);
        feedings[i] = turns[i].feeding;
        step.n_rows += turns[i].n_ids;
    }
    if ((st = weir_forward(&m->description.blueprint, &step, feedings, err))) return st;
    for (uint32_t i = 0; i < n_turns; i++)
        if (!turns[i].is_trial) commit(turns[i].context, turns[i].n_ids);
    m->n_rows += step.n_rows;
    return WEIR_OK;
}

void weir_context_accept(weir_context *c, uint32_t n_kept, uint32_t n_tried)
{
    weir_model *m = c->model;
    pthread_mutex_lock(&m->lock);
    const weir_segment segment =
        segment_of(&(weir_turn){.context = c, .n_ids = n_kept, .is_trial = true}, 0);
    const weir_step step = step_of(m, &segment, 1);
    if (n_kept < n_tried) weir_rewind(&m->description.blueprint, &step);
    commit(c, n_kept);
    pthread_mutex_unlock(&m->lock);
}

weir_status weir_take_turns(const weir_turn *turns, uint32_t n_turns, weir_headway headway,
                            weir_error *err)
{
    weir_model *m = turns[0].context->model;
    /* The calling thread is one of the pool's, so it is confined too, for as long as it is ours. */
    weir_cpu_set own_cpus = {0};
    if (m->layout.confined) {
        own_cpus = weir_cpus_allowed();
        weir_cpus_confine(&m->layout.cpus);
    }
    pthread_mutex_lock(&m->lock);
    const weir_status st = run_step(m, turns, n_turns, headway, err);
    pthread_mutex_unlock(&m->lock);
    if (m->layout.confined) weir_cpus_confine(&own_cpus);
    return st;
}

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
    if (!st) st = check_ids(c, o->reuse ? 0 : c->state.length, rows.ids, rows.n_rows, err);
    if (!st) st = weir_keeper_start(keeper, c, &rows, o->reuse, o->last_logits, &first, err);
    pthread_mutex_lock(&m->lock);
    if (!st && first < rows.n_rows) st = reserve(c, rows.n_rows - first, err);
    pthread_mutex_unlock(&m->lock);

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

#include "engine/context.h"

#include "base/numbers.h"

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

static weir_status check_ids(const weir_context *c, const int32_t *ids, size_t n_ids,
                             weir_error *err)
{
    const uint32_t vocab_size = c->model->description.blueprint.vocab_size,
                   limit = c->model->layout.max_positions;
    for (size_t i = 0; i < n_ids; i++)
        if (ids[i] < 0 || (uint32_t)ids[i] >= vocab_size)
            return weir_fail(err, WEIR_E_ARGUMENT, "token id %d is outside the vocabulary of %u",
                             ids[i], vocab_size);
    if (n_ids > limit - c->state.length)
        return weir_fail(
            err, WEIR_E_CONTEXT_FULL,
            "the context is full: %zu tokens do not fit in %u positions; shorten the text%s",
            c->state.length + n_ids, limit,
            limit < c->model->description.blueprint.max_positions ? " or ask for a larger context"
                                                                  : "");
    return WEIR_OK;
}

static weir_status reserve(weir_context *c, size_t n_ids, weir_error *err)
{
    const weir_status st = weir_state_reserve(&c->state, n_ids, err);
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
    weir_status st = check_ids(c, turn->feeding.ids, turn->n_ids, err);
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

weir_status weir_context_feed(weir_context *c, const int32_t *ids, size_t n_ids,
                              const weir_feed_options *o, weir_error *err)
{
    weir_model *m = c->model;
    /* A prompt can take hours, so learn first whether all of it fits. */
    weir_status st = check_ids(c, ids, n_ids, err);
    pthread_mutex_lock(&m->lock);
    if (!st) st = reserve(c, n_ids, err);
    pthread_mutex_unlock(&m->lock);

    const uint32_t batch = WEIR_MIN(o->batch ? o->batch : UINT32_MAX, m->layout.figures.max_batch);
    feed_sink sink = {o, c->state.length + n_ids - 1, m->description.blueprint.vocab_size};
    for (size_t done = 0; !st && done < n_ids; done += batch) {
        const uint32_t n = (uint32_t)WEIR_MIN(batch, n_ids - done);
        const uint32_t n_logit_rows = o->on_logits ? n : o->last_logits && done + n == n_ids;
        const weir_turn turn = {.context = c,
                                .n_ids = n,
                                .feeding = {ids + done, n_logit_rows, pass_logits, &sink, NULL},
                                .observer = o->observer};
        st = weir_take_turns(&turn, 1, (weir_headway){o->progress, done, n_ids}, err);
    }
    if (!st) weir_report(&o->progress, n_ids, n_ids, NULL); /* too late to cancel */
    return st;
}

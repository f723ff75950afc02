#include "engine/step.h"

#include <assert.h>

#include "base/numbers.h"
#include "engine/gpu.h"
#include "engine/widen.h"

/* One call of weir_run_chunks. */
typedef struct {
    weir_job job; /* first, since the scheduler lists these */
    const weir_chunk *chunks;
    weir_chunk shortened; /* what the scheduler has left of an elastic one */
    weir_status status;
    weir_error *err;
    bool is_in_step;
    uint32_t first_segment; /* of the step that it is in */
    bool has_output;        /* so it cannot be run again */
} request;

static request *next_request(const request *r) { return (request *)(void *)r->job.next; }

/* A chunk within a step. */
typedef struct {
    request *request;
    const weir_chunk *chunk;
} admitted_chunk;

typedef struct {
    weir_model *model;
    request *requests;
    weir_step step;
    weir_segment segments[WEIR_MAX_CHUNKS];
    weir_feeding feedings[WEIR_MAX_CHUNKS];
    admitted_chunk admitted[WEIR_MAX_CHUNKS];
    weir_pass pass;
    uint32_t first_block;
    bool has_begun; /* its first block */
    uint32_t n_cancelled_rows;
    bool gives_way;
    uint32_t gap_rows; /* UINT32_MAX until it is known */
} shared_step;

static weir_status prepare_chunk(const weir_chunk *chunk, weir_gpu *gpu, weir_error *err)
{
    weir_context *c = chunk->context;
    if (c->model->not_finite)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s holds a number that is not finite" WEIR_DAMAGED_WEIGHTS,
                         c->model->not_finite->spec->origins[0].name);
    weir_status st = weir_context_check(c, c->state.length, chunk->feeding.ids, chunk->n_ids, err);
    if (!st) st = weir_context_reserve(c, chunk->n_ids, err);
    if (!st && chunk->is_trial) st = weir_context_need_trace(c, err);
    if (!st && c->model->description.gpu) st = weir_ready_twin(chunk, gpu, err);
    if (!st)
        memcpy(weir_state_ids(&c->state) + c->state.length, chunk->feeding.ids,
               chunk->n_ids * sizeof(int32_t));
    return st;
}

static weir_segment segment_of(const weir_chunk *chunk, uint32_t first_row)
{
    const weir_context *c = chunk->context;
    const weir_twin *twin = &c->state.twin;
    weir_segment segment = {.first_row = first_row,
                            .n_rows = chunk->n_ids,
                            .position = c->state.length,
                            .ids = weir_state_ids(&c->state),
                            .state = c->state.recurrent.base,
                            .next_state = c->next_recurrent.base,
                            .observers = chunk->observers,
                            .states = chunk->feeding.states,
                            .marks = chunk->marks,
                            .n_marks = chunk->n_marks,
                            .trace = chunk->is_trial || twin->lags ? (void *)c->trace.base : NULL,
                            .first_traced = twin->first_traced,
                            .twin = twin};
    for (uint32_t i = 0; i < WEIR_MAX_CACHES; i++)
        segment.pages[i] = weir_state_pages(&c->state, i);
    return segment;
}

static weir_step step_of(weir_model *m, const weir_segment *segments, uint32_t n_segments)
{
    assert(weir_holds_lock(&m->scheduler));
    return (weir_step){.ops = &m->ops,
                       .gpu = weir_model_gpu(m),
                       .tensors = m->description.tensors,
                       .token_classes = m->token_classes,
                       .trunk = m->trunk,
                       .rows = m->rows,
                       .experts = m->experts,
                       .lookahead = m->looks_ahead ? &m->lookahead : NULL,
                       .tally = &m->tally,
                       .n_segments = n_segments,
                       .segments = segments,
                       .scratch = m->scratch};
}

static void commit(weir_context *c, uint32_t n_rows)
{
    weir_twin *twin = &c->state.twin;
    if (twin->lags)
        twin->n_lagging += n_rows;
    else
        weir_context_swap_states(c);
    c->state.length += n_rows;
    twin->current ^= 1;
    twin->n_positions = c->state.length;
}

static void pass_logits(void *user, size_t position, const float *logits)
{
    const admitted_chunk *to = user;
    if (to->request->status) return;
    to->request->has_output = true;
    to->chunk->feeding.on_logits(to->chunk->feeding.user, position, logits);
}

static void pass_hidden(void *user, size_t position, const float *state)
{
    const admitted_chunk *to = user;
    if (to->request->status) return;
    to->request->has_output = true;
    to->chunk->feeding.on_hidden(to->chunk->feeding.user, position, state);
}

static void shorten(request *r)
{
    weir_chunk chunk = *r->chunks;
    chunk.n_ids = r->job.n_rows;
    chunk.feeding.n_logit_rows = 0;
    while (chunk.n_marks && chunk.marks[chunk.n_marks - 1].n_rows > chunk.n_ids) chunk.n_marks--;
    r->shortened = chunk;
    r->chunks = &r->shortened;
}

static void admit(shared_step *s, request *r)
{
    if (r->job.is_elastic && r->job.n_rows < r->chunks->n_ids) shorten(r);
    r->status = WEIR_OK;
    for (uint32_t i = 0; !r->status && i < r->job.n_chunks; i++)
        r->status = prepare_chunk(&r->chunks[i], s->step.gpu, r->err);
    r->is_in_step = !r->status;
    r->first_segment = s->step.n_segments;
    for (const weir_chunk *chunk = r->chunks; !r->status && chunk < r->chunks + r->job.n_chunks;
         chunk++) {
        const uint32_t i = s->step.n_segments++;
        s->admitted[i] = (admitted_chunk){r, chunk};
        s->segments[i] = segment_of(chunk, s->step.n_rows);
        s->feedings[i] = chunk->feeding;
        s->feedings[i].tap = chunk->context->tap;
        s->feedings[i].on_logits = pass_logits;
        if (chunk->feeding.on_hidden) s->feedings[i].on_hidden = pass_hidden;
        s->feedings[i].user = &s->admitted[i];
        if (s->first_block)
            s->feedings[i].stream = weir_suspension_restore(
                chunk->suspension, &s->model->description.blueprint, &s->segments[i]);
        s->step.n_rows += chunk->n_ids;
    }
}

/* The rows of a cancelled request are computed in vain, until starting again without them is
 * sooner done. A resumed step that has begun a block finishes it, so every retry gains something.
 */
static int ask_everyone(void *user, uint64_t done, uint64_t total)
{
    shared_step *s = user;
    for (request *r = s->requests; r; r = next_request(r)) {
        const weir_job_progress *own = &r->job.progress;
        if (r->status) continue;
        r->status = weir_report(&own->callback, own->done + r->job.n_rows * done / total,
                                own->total, r->err);
        if (r->status) s->n_cancelled_rows += r->job.n_rows;
        s->pass.wants_rows |= r->status && r->chunks->suspension;
    }
    const bool must_go_on = s->has_begun && s->first_block && s->pass.n_blocks == s->first_block;
    s->has_begun = true;
    return !must_go_on && s->n_cancelled_rows &&
           s->step.n_rows - s->n_cancelled_rows <= total - done;
}

static uint32_t rows_that_fit(const weir_model *m, uint64_t bytes)
{
    uint32_t n_rows = 0;
    for (uint32_t more = 256; more; more /= 2)
        if (weir_forward_scratch_bytes(&m->description.blueprint, &m->ops, n_rows + more) <= bytes)
            n_rows += more;
    return n_rows;
}

/* Other steps run in the scratch that this one's blocks use, which holds nothing between two. */
static void between_blocks(void *user)
{
    shared_step *s = user;
    weir_model *m = s->model;
    weir_ledger_watch(&m->ledger);
    if (!s->gives_way) return;
    if (s->requests->job.has_scratch) {
        if (s->gap_rows == UINT32_MAX) s->gap_rows = weir_model_gpu_rows(m, m->layout.held_rows);
        weir_scheduler_give_way(&m->scheduler, s->gap_rows);
        return;
    }
    const weir_arena whole = m->scratch;
    const uint64_t held = WEIR_MIN(weir_round_up(s->step.scratch.used, 4096), whole.capacity);
    m->scratch = (weir_arena){.base = whole.base + held, .capacity = whole.capacity - held};
    if (s->gap_rows == UINT32_MAX)
        s->gap_rows = weir_model_gpu_rows(m, rows_that_fit(m, m->scratch.capacity));
    weir_scheduler_give_way(&m->scheduler, s->gap_rows);
    m->scratch = whole;
}

static void note_start(request *r)
{
    const weir_chunk *chunk = r->chunks;
    r->job.first_block = chunk->suspension ? chunk->suspension->shape.n_blocks : 0;
    r->job.is_elastic = chunk->is_elastic && !r->job.first_block;
    r->job.is_continued = chunk->is_continued;
    r->job.n_rows_done = weir_rows_done(&chunk->context->model->description.blueprint,
                                        r->job.n_rows, r->job.first_block);
}

/* After a failure that may have been another's, a request tries again on its own. */
static void conclude(const shared_step *s, request *r, const weir_error *failure)
{
    if (!r->is_in_step) return;
    weir_suspension *suspension = r->chunks->suspension;
    const weir_status outcome = failure ? failure->status : r->status;
    if (suspension && s->pass.n_blocks > s->first_block && !s->pass.has_dropped_rows &&
        (outcome == WEIR_E_CANCELLED || outcome == WEIR_E_IO)) {
        weir_suspension_save(suspension, &s->model->ledger, &s->model->description.blueprint,
                             &s->pass, &s->segments[r->first_segment]);
        note_start(r);
    }
    if (r->status) return;
    if (!failure) {
        for (const weir_chunk *chunk = r->chunks; chunk < r->chunks + r->job.n_chunks; chunk++)
            if (!chunk->is_trial) commit(chunk->context, chunk->n_ids);
        /* What the first blocks left came from the suspension, to the host alone. */
        if (s->first_block) weir_twin_forget(&r->chunks->context->state.twin);
        s->model->n_rows += r->job.n_rows;
    } else if (r->job.n_rows < s->step.n_rows && !r->has_output) {
        r->job.again = true;
        r->job.alone |= failure->status != WEIR_E_CANCELLED;
    } else {
        r->status = failure->status;
        if (r->err) *r->err = *failure;
    }
}

static void run_step(weir_model *m, request *requests, weir_arena borrowed)
{
    shared_step s = {.model = m,
                     .requests = requests,
                     .first_block = requests->job.first_block,
                     .gives_way = weir_scheduler_runs_long(&m->scheduler),
                     .gap_rows = UINT32_MAX};
    s.step = step_of(m, s.segments, 0);
    if (requests->job.has_scratch) s.step.scratch = requests->chunks->context->scratch;
    if (borrowed.base) s.step.scratch = borrowed;
    s.pass = (weir_pass){.before_block = between_blocks, .user = &s, .n_blocks = s.first_block};
    for (request *r = requests; r; r = next_request(r)) admit(&s, r);
    if (!s.step.n_rows) return;
    s.step.progress = (weir_progress){ask_everyone, &s};
    s.step.total = s.step.n_rows;
    weir_error err;
    const weir_status st =
        weir_forward(&m->description.blueprint, &s.step, s.feedings, &s.pass, &err);
    const bool lost_work = !weir_model_gpu(m) && s.step.gpu && st;
    for (request *r = requests; r; r = next_request(r)) {
        if (lost_work && !r->has_output)
            r->job.again = r->is_in_step && !r->status;
        else
            conclude(&s, r, st ? &err : NULL);
    }
}

weir_status weir_run_chunks(const weir_chunk *chunks, uint32_t n_chunks, weir_job_progress progress,
                            weir_error *err)
{
    weir_model *m = chunks[0].context->model;
    request own = {
        .job = {.n_chunks = n_chunks, .progress = progress}, .chunks = chunks, .err = err};
    for (uint32_t i = 0; i < n_chunks; i++) {
        own.job.n_rows += chunks[i].n_ids;
        /* A second try would be seen. */
        own.job.alone |= chunks[i].observers.observer.routed || chunks[i].observers.on_chosen;
    }
    own.job.has_scratch = own.job.n_rows > m->layout.held_rows;
    note_start(&own);
    do {
        own.job.again = false;
        const weir_wait_outcome outcome = weir_scheduler_wait(&m->scheduler, &own.job);
        if (outcome == WEIR_WITHDRAWN) return weir_fail(err, WEIR_E_CANCELLED, "cancelled");
        if (outcome == WEIR_RUN_BY_OTHER) break;
        const weir_cpu_set own_cpus = weir_model_confine(m);
        weir_arena borrowed = weir_widen_step(m, &own.job);
        run_step(m, &own, borrowed);
        weir_ledger_unmap(&m->ledger, &borrowed);
        weir_scheduler_finish(&m->scheduler, &own.job);
        weir_model_unconfine(m, &own_cpus);
    } while (own.job.again);
    return own.status;
}

static void rewind_rows(weir_context *c, uint32_t first_traced, uint32_t n_rows, weir_gpu *gpu)
{
    weir_segment segment =
        segment_of(&(weir_chunk){.context = c, .n_ids = n_rows, .is_trial = true}, 0);
    segment.first_traced = first_traced;
    weir_step step = step_of(c->model, &segment, 1);
    step.gpu = gpu;
    weir_rewind(&c->model->description.blueprint, &step);
}

void weir_context_replay(weir_context *c, uint32_t first_traced, uint32_t n_rows)
{
    rewind_rows(c, first_traced, n_rows, NULL);
}

void weir_context_accept(weir_context *c, uint32_t n_kept, uint32_t n_tried)
{
    weir_model *m = c->model;
    weir_twin *twin = &c->state.twin;
    weir_lock(&m->scheduler);
    /* If the context has caught up since, its rows no longer follow on in the trace. */
    const bool has_caught_up = twin->lags && twin->first_traced != twin->n_lagging;
    twin->lags &= !has_caught_up;
    if (n_kept < n_tried || has_caught_up) {
        weir_gpu *gpu = weir_model_gpu(m);
        if (gpu) rewind_rows(c, twin->first_traced, n_kept, gpu);
        if (!twin->lags && !(gpu && weir_queue_finish(&gpu->queue)))
            weir_context_replay(c, twin->first_traced, n_kept);
    }
    commit(c, n_kept);
    weir_unlock(&m->scheduler);
}

#include "engine/gpu.h"

#include "gpu/experts.h"
#include "gpu/offload.h"
#include "gpu/regions.h"
#include "gpu/trunk.h"

weir_status weir_model_load_gpu(weir_model *m, const weir_progress *progress, weir_error *err)
{
    const weir_description *d = &m->description;
    const weir_gpu_plan *plan = &m->layout.gpu;
    weir_gpu *gpu = d->gpu;
    if (!gpu) return WEIR_OK;
    gpu->queue.pool = m->ops.pool;
    m->ops.offload = weir_gpu_offload;
    const weir_gpu_needs needs =
        weir_gpu_scratch_needs(&d->blueprint, &m->ops, m->layout.figures.max_batch);
    if (!weir_gpu_allocate(gpu, needs.device_bytes, false, &gpu->scratch))
        weir_queue_lose(&gpu->queue, "has too little memory free");
    const weir_status st =
        weir_gpu_load_trunk(gpu, m->trunk, d->tensors, plan->holds, d->n_tensors, progress, err);
    if (st) return st;
    weir_trunk_skip(m->trunk, d->n_tensors, plan->only_there);
    m->loaded_bytes = weir_store_read_bytes(d->store);
    if (m->experts && gpu->imports)
        weir_gpu_import_cache(gpu, m->experts, m->layout.cache.slot_bytes);
    if (!m->experts || gpu->imports) return WEIR_OK;
    if (!weir_gpu_experts_new(gpu, d->tensors, plan->is_theirs, d->n_tensors,
                              weir_cache_policy(m->experts)))
        return weir_fail_memory(err);
    m->lookahead.held = weir_gpu_held_experts(gpu);
    return WEIR_OK;
}

void weir_model_count_gpu(const weir_model *m, weir_stats *stats)
{
    const weir_gpu *gpu = m->description.gpu;
    if (!gpu) return;
    stats->gpu_submissions = gpu->queue.n_submissions;
    stats->gpu_round_trips = gpu->queue.n_round_trips;
    stats->gpu_sent_bytes = gpu->queue.sent_bytes;
    stats->gpu_fetched_bytes = gpu->queue.fetched_bytes;
    stats->gpu_state_bytes = gpu->state_bytes;
    stats->gpu_expert_bytes = gpu->expert_bytes;
    stats->gpu_lost = gpu->queue.loss != NULL;
}

weir_gpu *weir_model_gpu(weir_model *m)
{
    weir_gpu *gpu = m->description.gpu;
    weir_error cause;
    if (!gpu || gpu->is_retired) return NULL;
    if (!weir_gpu_status(gpu, &cause)) return gpu->n_blocks_run ? gpu : NULL;
    const bool had_trunk = gpu->n_blocks_run && m->layout.figures.gpu_trunk_bytes;
    weir_notice(
        &m->log, "%s, so the CPU goes on alone%s", cause.message,
        had_trunk ? "; it reads from disk what the GPU held, until the model is opened again" : "");
    weir_trunk_skip(m->trunk, m->description.n_tensors, NULL);
    m->lookahead.held = NULL;
    weir_gpu_retire(gpu);
    return NULL;
}

uint32_t weir_model_gpu_rows(const weir_model *m, uint32_t most)
{
    const weir_gpu *gpu = m->description.gpu;
    if (!gpu || gpu->is_retired) return most;
    while (most &&
           gpu->held_scratch +
                   weir_gpu_scratch_needs(&m->description.blueprint, &m->ops, most).device_bytes >
               gpu->scratch.bytes)
        most = most * 3 / 4;
    return most;
}

void weir_context_catch_up(weir_context *c)
{
    weir_twin *twin = &c->state.twin;
    if (!twin->n_lagging) return;
    weir_queue *queue = &c->model->description.gpu->queue;
    weir_queue_fetch(queue, c->next_recurrent.base, weir_twin_state(twin, false),
                     c->model->description.blueprint.state_bytes);
    if (!weir_queue_finish(queue)) weir_context_replay(c, 0, twin->n_lagging);
    weir_context_swap_states(c);
}

/* A step lags if the trace has room for it, and nothing else wants its state on the host. */
static bool can_lag(const weir_gpu *gpu, const weir_chunk *chunk)
{
    weir_context *c = chunk->context;
    if (!gpu->has_state || !gpu->has_all_state || chunk->suspension || chunk->n_marks) return false;
    if (c->state.twin.n_lagging + chunk->n_ids > WEIR_MAX_TRACED_ROWS) {
        if (!chunk->is_trial) return false;
        weir_context_catch_up(c);
    }
    return !weir_context_need_trace(c, NULL);
}

static weir_status ready_memory(weir_gpu *gpu, weir_context *c, uint32_t n_rows, weir_error *err)
{
    weir_state *state = &c->state;
    const uint64_t state_bytes = gpu->has_state ? c->model->description.blueprint.state_bytes : 0;
    weir_status st = weir_twin_ready_recurrent(gpu, state->ledger, &state->twin,
                                               state->recurrent.base, state_bytes, err);
    for (uint32_t i = 0; !st && i < WEIR_MAX_CACHES; i++) {
        const weir_paging paging = state->caches[i].paging;
        const weir_page_range range =
            weir_pages_through(paging, state->length, state->length + n_rows);
        const weir_page_run run = {weir_state_pages(state, i), range.first, range.end,
                                   paging.page_bytes};
        if (gpu->caches >> i & 1)
            st =
                weir_twin_ready_cache(gpu, state->ledger, &state->twin, i, run, state->length, err);
    }
    if (!st) state->twin.n_positions = state->length;
    if (st != WEIR_E_BUDGET) return st;
    return weir_fail(err, WEIR_E_CONTEXT_FULL,
                     "the context is full: the budget has no room for the GPU's copy of %zu "
                     "positions; raise it or shorten the text",
                     state->length + n_rows);
}

weir_status weir_ready_twin(const weir_chunk *chunk, weir_gpu *gpu, weir_error *err)
{
    weir_context *c = chunk->context;
    weir_twin *twin = &c->state.twin;
    if (!gpu) {
        weir_context_catch_up(c);
        weir_twin_free(c->model->description.gpu, c->state.ledger, twin);
        return WEIR_OK;
    }
    if (gpu->queue.loss) return WEIR_OK; /* the step will fail, and be run again without it */
    const weir_status st = ready_memory(gpu, c, chunk->n_ids, err);
    twin->lags = !st && can_lag(gpu, chunk);
    if (chunk->is_trial && !twin->lags) weir_context_catch_up(c); /* it needs the whole trace */
    twin->first_traced = twin->lags ? twin->n_lagging : 0;
    return st;
}

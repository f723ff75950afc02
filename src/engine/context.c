#include "engine/context.h"

#include <assert.h>

#include "base/numbers.h"
#include "engine/gpu.h"

weir_status weir_context_init(weir_context *c, weir_model *m, weir_error *err)
{
    const weir_blueprint *bp = &m->description.blueprint;
    *c = (weir_context){.model = m};
    weir_lock(&m->scheduler);
    weir_status st = weir_state_init(&c->state, &m->ledger, bp, &m->ops, err);
    if (!st) st = weir_ledger_map(&m->ledger, bp->state_bytes, &c->next_recurrent, err);
    weir_unlock(&m->scheduler);
    return st;
}

void weir_context_close(weir_context *c)
{
    weir_lock(&c->model->scheduler);
    weir_twin_free(c->model->description.gpu, &c->model->ledger, &c->state.twin);
    weir_state_free(&c->state);
    weir_ledger_unmap(&c->model->ledger, &c->next_recurrent);
    weir_ledger_unmap(&c->model->ledger, &c->trace);
    weir_unlock(&c->model->scheduler);
}

void weir_context_rest(weir_context *c)
{
    weir_lock(&c->model->scheduler);
    weir_state_unreserve(&c->state);
    if (!c->state.twin.n_lagging) weir_ledger_unmap(&c->model->ledger, &c->trace);
    weir_unlock(&c->model->scheduler);
}

weir_status weir_context_need_trace(weir_context *c, weir_error *err)
{
    const uint64_t bytes =
        c->model->description.blueprint.trace_width * WEIR_MAX_TRACED_ROWS * sizeof(float);
    return bytes && !c->trace.base ? weir_ledger_map(&c->model->ledger, bytes, &c->trace, err)
                                   : WEIR_OK;
}

void weir_context_swap_states(weir_context *c)
{
    const weir_arena before = c->state.recurrent;
    c->state.recurrent = c->next_recurrent;
    c->next_recurrent = before;
    c->state.twin.n_lagging = 0;
}

weir_status weir_context_check(const weir_context *c, size_t n_before, const int32_t *ids,
                               size_t n_ids, weir_error *err)
{
    const uint32_t vocab_size = c->model->description.blueprint.vocab_size,
                   limit = c->model->layout.max_positions;
    for (size_t i = 0; ids && i < n_ids; i++)
        if (ids[i] < 0 || (uint32_t)ids[i] >= vocab_size)
            return weir_fail(err, WEIR_E_ARGUMENT, "token id %d is outside the vocabulary of %u",
                             ids[i], vocab_size);
    if (n_ids > limit - n_before)
        return weir_fail(
            err, WEIR_E_CONTEXT_FULL,
            "the context is full: %zu tokens do not fit in %u positions; shorten the text%s",
            n_before + n_ids, limit,
            limit < c->model->description.blueprint.max_positions ? " or ask for a larger context"
                                                                  : "");
    return WEIR_OK;
}

weir_status weir_context_reserve(weir_context *c, size_t n_ids, weir_error *err)
{
    assert(weir_holds_lock(&c->model->scheduler));
    const uint32_t n_rows = WEIR_MAX(c->model->layout.held_rows, c->scratch_rows);
    weir_status st = weir_state_reserve(&c->state, n_ids, n_rows, err);
    if (st == WEIR_E_BUDGET && c->trace.base) { /* drafts must not cost the reply its room */
        weir_context_catch_up(c);
        weir_ledger_unmap(&c->model->ledger, &c->trace);
        st = weir_state_reserve(&c->state, n_ids, n_rows, err);
    }
    if (st != WEIR_E_BUDGET) return st;
    return weir_fail(err, WEIR_E_CONTEXT_FULL,
                     "the context is full: the budget has no room for %zu positions; raise it or "
                     "shorten the text",
                     c->state.length + n_ids);
}

uint32_t weir_context_borrow(weir_context *c, size_t n_ids, uint32_t most_rows,
                             uint32_t wished_rows)
{
    weir_model *m = c->model;
    const weir_blueprint *bp = &m->description.blueprint;
    const uint32_t held = m->layout.held_rows;
    most_rows = (uint32_t)WEIR_MIN(WEIR_MIN(most_rows, m->layout.figures.max_batch), n_ids);
    if (most_rows <= held) return most_rows;
    weir_lock(&m->scheduler);
    /* Equal steps, and as few as leave half of the room to others. */
    const uint64_t room = weir_ledger_room(&m->ledger);
    uint32_t n_rows;
    for (size_t n_steps = weir_ceil_div(n_ids, most_rows);; n_steps++) {
        n_rows = (uint32_t)weir_ceil_div(n_ids, n_steps);
        if (n_rows <= held || weir_forward_scratch_bytes(bp, &m->ops, n_rows) <=
                                  WEIR_MIN(room / 2, m->layout.lendable_bytes))
            break;
    }
    n_rows = WEIR_MAX(n_rows, m->layout.figures.gpu_blocks
                                  ? WEIR_MIN(wished_rows, m->layout.figures.max_batch)
                                  : wished_rows);
    c->scratch_rows = n_rows > held ? n_rows : 0;
    /* A window needs more pages for a larger step, and the next steps must find them too. */
    const uint64_t bytes = weir_forward_scratch_bytes(bp, &m->ops, n_rows),
                   for_window = weir_context_footprint(bp, &m->ops, n_rows, n_rows) -
                                weir_context_footprint(bp, &m->ops, n_rows, held);
    if (c->scratch_rows &&
        (bytes + for_window > room || weir_ledger_map(&m->ledger, bytes, &c->scratch, NULL)))
        c->scratch_rows = 0;
    weir_unlock(&m->scheduler);
    return WEIR_MAX(c->scratch_rows, held);
}

void weir_context_repay(weir_context *c)
{
    if (!c->scratch_rows) return;
    weir_lock(&c->model->scheduler);
    weir_ledger_unmap(&c->model->ledger, &c->scratch);
    c->scratch_rows = 0;
    weir_unlock(&c->model->scheduler);
}

#include "draft/follower.h"

#include "base/elementary.h"
#include "base/numbers.h"

weir_status weir_follower_init(weir_follower *f, weir_model *guest, weir_error *err)
{
    const weir_blueprint *bp = &guest->description.blueprint;
    *f = (weir_follower){.needs_copy = bp->state_bytes || bp->window};
    weir_status st = weir_context_init(&f->context, guest, err);
    weir_lock(&guest->scheduler);
    if (!st) st = weir_state_init(&f->copy, &guest->ledger, bp, &guest->ops, err);
    weir_unlock(&guest->scheduler);
    return st;
}

void weir_follower_close(weir_follower *f)
{
    weir_model *guest = f->context.model;
    if (!guest) return;
    weir_lock(&guest->scheduler);
    weir_state_free(&f->copy);
    weir_unlock(&guest->scheduler);
    weir_context_close(&f->context);
}

size_t weir_follower_common(const weir_follower *f, const int32_t *ids, size_t n_ids)
{
    return weir_history_common(weir_state_history(&f->context.state),
                               (weir_history){.ids = ids, .length = n_ids});
}

void weir_follower_keep(weir_follower *f)
{
    if (!f->needs_copy || f->copy.length == weir_follower_length(f)) return;
    weir_lock(&f->context.model->scheduler);
    weir_state_copy(&f->copy, &f->context.state, NULL);
    weir_unlock(&f->context.model->scheduler);
}

void weir_follower_cut(weir_follower *f, size_t length)
{
    weir_state *state = &f->context.state;
    if (length >= state->length) return;
    weir_lock(&f->context.model->scheduler);
    if (f->copy.length > length) weir_state_reset(&f->copy);
    if (f->needs_copy ? weir_state_copy(state, &f->copy, NULL)
                      : weir_state_share(state, state, length, NULL)) {
        weir_state_reset(state);
        weir_state_reset(&f->copy);
    }
    weir_unlock(&f->context.model->scheduler);
}

weir_status weir_follower_feed(weir_follower *f, weir_feeding feeding, size_t n_rows,
                               weir_progress progress, weir_error *err)
{
    const weir_model *guest = f->context.model;
    const weir_blueprint *bp = &guest->description.blueprint;
    weir_status st = WEIR_OK;
    while (!st && n_rows) {
        const uint32_t n = (uint32_t)WEIR_MIN(n_rows, guest->layout.held_rows);
        weir_chunk chunk = {.context = &f->context, .n_ids = n, .feeding = feeding};
        n_rows -= n;
        chunk.feeding.n_logit_rows =
            (uint32_t)WEIR_MIN(weir_saturating_sub(feeding.n_logit_rows, n_rows), n);
        st = weir_run_chunks(&chunk, 1, (weir_job_progress){progress, 0, n}, err);
        feeding.ids += n;
        if (feeding.states) feeding.states += (size_t)n * bp->n_streams * bp->width;
    }
    return st;
}

int32_t weir_likeliest(const weir_kernels *k, const float *logits, uint32_t n)
{
    const float top = k->max(logits, n);
    int32_t id = 0;
    while (logits[id] < top) id++;
    return id;
}

float weir_probability(const weir_kernels *k, const float *logits, uint32_t n, int32_t id)
{
    enum { RUN = 1024 };
    float powers[RUN], sum = 0;
    const float top = k->max(logits, n);
    for (uint32_t first = 0; first < n; first += RUN)
        sum += k->exp(powers, logits + first, top, 1, WEIR_MIN(n - first, RUN));
    return weir_expf(logits[id] - top) / sum;
}

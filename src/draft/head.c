#include "draft/head.h"

#include <stdlib.h>

#include "base/numbers.h"

static const weir_model *guest_of(const weir_draft_head *h) { return h->follower.context.model; }

static size_t state_floats(const weir_draft_head *h)
{
    const weir_blueprint *bp = &guest_of(h)->description.blueprint;
    return (size_t)bp->n_streams * bp->width;
}

static float *state_at(const weir_draft_head *h, size_t nth)
{
    return h->states + nth * state_floats(h);
}

static size_t first_pending(const weir_draft_head *h)
{
    return h->offset + weir_follower_length(&h->follower);
}

weir_status weir_draft_head_init(weir_draft_head *h, weir_model *guest, weir_error *err)
{
    *h = (weir_draft_head){0};
    const weir_status st = weir_follower_init(&h->follower, guest, err);
    if (st) return st;
    h->states = malloc((WEIR_PENDING_STATES + 2) * state_floats(h) * sizeof *h->states);
    return h->states ? WEIR_OK : weir_fail_memory(err);
}

void weir_draft_head_close(weir_draft_head *h)
{
    weir_follower_close(&h->follower);
    free(h->states);
}

/* Forgets all from `position` on, and whatever is not of this text. `ids` reach that position. */
static void align(weir_draft_head *h, const int32_t *ids, size_t position)
{
    weir_follower *f = &h->follower;
    const size_t first = first_pending(h);
    uint32_t n_kept = 0;
    if (!h->is_aligned || position < first)
        weir_follower_cut(f, position > h->offset ? weir_follower_common(f, ids + h->offset + 1,
                                                                         position - h->offset)
                                                  : 0);
    while (n_kept < h->n_pending && first + n_kept < position &&
           h->ids[n_kept] == ids[first + n_kept])
        n_kept++;
    h->n_pending = first == first_pending(h) && first + n_kept == position ? n_kept : 0;
    h->offset = position - h->n_pending - weir_follower_length(f);
    h->ids[h->n_pending] = ids[position];
    h->is_aligned = true;
}

static void show_logits(void *user, size_t row, const float *logits)
{
    const weir_draft_head *h = user;
    if (h->offset + row >= h->first_shown) h->on_logits(h->user, h->offset + row, logits);
}

/* Makes rows of the first `n` pending states, and leaves room for a draft. A head that is full
 * starts again. */
static weir_status take_in(weir_draft_head *h, uint32_t n, weir_progress progress, weir_error *err)
{
    weir_follower *f = &h->follower;
    const size_t end = first_pending(h) + n;
    if (!h->on_logits &&
        weir_follower_length(f) + n + WEIR_MAX_DRAFT > guest_of(h)->layout.max_positions)
        weir_follower_cut(f, 0);
    const weir_feeding feeding = {.ids = h->ids + 1,
                                  .n_logit_rows = h->on_logits ? n : 0,
                                  .on_logits = show_logits,
                                  .user = h,
                                  .states = h->states};
    const weir_status st = weir_follower_feed(f, feeding, n, progress, err);
    h->offset = end - weir_follower_length(f);
    h->n_pending -= n;
    memmove(h->ids, h->ids + n, (h->n_pending + 1) * sizeof *h->ids);
    memmove(h->states, state_at(h, n), h->n_pending * state_floats(h) * sizeof *h->states);
    return st;
}

/* The newest states stay pending, since they may be of a draft that turns out wrong. */
static void take_state(void *user, const int32_t *ids, size_t position, const float *state)
{
    weir_draft_head *h = user;
    if (h->status) return;
    align(h, ids, position);
    if (h->n_pending == WEIR_PENDING_STATES)
        h->status =
            take_in(h, WEIR_PENDING_STATES - WEIR_MAX_TRACED_ROWS, (weir_progress){0}, &h->error);
    memcpy(state_at(h, h->n_pending++), state, state_floats(h) * sizeof *state);
}

weir_tap weir_draft_head_listen(weir_draft_head *h)
{
    h->is_aligned = false;
    h->status = WEIR_OK;
    h->on_logits = NULL;
    return (weir_tap){take_state, h};
}

typedef struct {
    weir_draft_head *head;
    const weir_draft_request *request;
    weir_draft *draft;
    float *state; /* receives the head's own */
} chain;

static void keep_state(void *user, const int32_t *ids, size_t row, const float *state)
{
    (void)ids, (void)row;
    const chain *c = user;
    memcpy(c->state, state, state_floats(c->head) * sizeof *state);
}

static void extend(void *user, size_t row, const float *logits)
{
    const chain *c = user;
    const weir_draft_request *q = c->request;
    const weir_model *guest = guest_of(c->head);
    const uint32_t n = guest->description.blueprint.vocab_size;
    weir_draft *draft = c->draft;
    if (c->head->on_logits) show_logits(c->head, row, logits);
    const int32_t id = q->sample ? q->sample(q->user, logits, q->n_history + draft->length)
                                 : weir_likeliest(guest->ops.kernels, logits, n);
    draft->ids[draft->length] = id;
    draft->confidences[draft->length++] = weir_probability(guest->ops.kernels, logits, n, id);
}

/* The one pending state stays so, as its row is dropped with the others. */
static weir_status run_chain(weir_draft_head *h, const weir_draft_request *q, weir_draft *draft,
                             weir_error *err)
{
    weir_follower *f = &h->follower;
    const size_t length = weir_follower_length(f), first = first_pending(h);
    chain c = {h, q, draft, NULL};
    weir_feeding feeding = {
        .ids = &q->last, .n_logit_rows = 1, .on_logits = extend, .user = &c, .states = h->states};
    weir_status st;
    weir_follower_keep(f);
    f->context.tap = (weir_tap){keep_state, &c};
    do {
        c.state = state_at(h, WEIR_PENDING_STATES + draft->length % 2);
        if ((st = weir_follower_feed(f, feeding, 1, q->progress, err))) break;
        feeding.ids = &draft->ids[draft->length - 1];
        feeding.states = c.state;
    } while (draft->length < WEIR_MAX_DRAFT && q->wants_more(q->user, draft));
    f->context.tap = (weir_tap){0};
    weir_follower_cut(f, length);
    h->offset = first - weir_follower_length(f);
    return st;
}

weir_status weir_draft_head_draft(weir_draft_head *h, const weir_draft_request *q,
                                  weir_draft *draft, weir_error *err)
{
    draft->length = 0;
    if (h->status) {
        const weir_status st = weir_fail(err, h->status, "%s", h->error.message);
        h->status = WEIR_OK;
        return st;
    }
    const size_t first = first_pending(h);
    if (!h->is_aligned || q->n_history <= first || q->n_history > first + h->n_pending)
        return WEIR_OK;
    h->n_pending = (uint32_t)(q->n_history - first);
    const weir_status st = take_in(h, h->n_pending - 1, q->progress, err);
    return st ? st : run_chain(h, q, draft, err);
}

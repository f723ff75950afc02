#include "generate/draft_logits.h"

#include <stdlib.h>

#include "draft/drafters.h"
#include "generate/feed.h"

static bool wants_no_more(void *user, const weir_draft *draft)
{
    (void)user, (void)draft;
    return false;
}

/* `o` has `last_logits`. The last position's row is the start of a draft. */
static weir_status feed(weir_context *c, weir_draft_head *head, const int32_t *ids, size_t n_ids,
                        const weir_feed_options *o, weir_error *err)
{
    const weir_model *m = c->model;
    c->tap = weir_draft_head_listen(head);
    head->on_logits = o->on_draft_logits;
    head->user = o->user;
    head->first_shown = o->reuse ? 0 : c->state.length;
    const weir_status st = weir_context_feed(c, ids, n_ids, o, err);
    if (st || !n_ids) return st;
    const weir_draft_request request = {
        .history = weir_state_ids(&c->state),
        .n_history = c->state.length,
        .last = weir_likeliest(m->ops.kernels, o->last_logits, m->description.blueprint.vocab_size),
        .wants_more = wants_no_more};
    return weir_draft_head_draft(head, &request, &(weir_draft){0}, err);
}

weir_status weir_feed_with_draft_logits(weir_context *c, const int32_t *ids, size_t n_ids,
                                        const weir_feed_options *options, weir_error *err)
{
    const weir_description *d = &c->model->description;
    if (!c->model->guests[WEIR_DRAFT_HEAD])
        return weir_fail(err, WEIR_E_UNSUPPORTED, "%s has no draft head%s", d->folder->path,
                         d->blueprint.has_draft_head ? " in use; if its publisher's files have "
                                                       "one, convert them again or raise the budget"
                                                     : "");
    weir_drafters *drafters = weir_drafters_claim(c);
    if (!drafters)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "the draft head is serving another context; wait for that call to end");
    weir_feed_options o = *options;
    float *own = o.last_logits ? NULL : malloc(d->blueprint.vocab_size * sizeof *own);
    if (own) o.last_logits = own;
    const weir_status st =
        o.last_logits ? feed(c, &drafters->head, ids, n_ids, &o, err) : weir_fail_memory(err);
    free(own);
    weir_drafters_release(c);
    return st;
}

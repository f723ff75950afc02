#include "draft/drafters.h"

#include <stdlib.h>

weir_gate weir_gate_for(const weir_model *host)
{
    const weir_blueprint *bp = &host->description.blueprint;
    return weir_gate_start(bp->n_experts ? (float)bp->n_active / (float)bp->n_experts : 0);
}

weir_status weir_drafters_open(weir_model *host, weir_error *err)
{
    weir_model *head = host->guests[WEIR_DRAFT_HEAD], *model = host->guests[WEIR_DRAFT_MODEL];
    if (!head && !model) return WEIR_OK;
    weir_drafters *d = host->drafters = calloc(1, sizeof *d);
    if (!d) return weir_fail_memory(err);
    d->gate = weir_gate_for(host);
    d->gate.guests[WEIR_DRAFT_HEAD].is_usable = head;
    d->gate.guests[WEIR_DRAFT_MODEL].is_usable = model;
    const weir_status st = head ? weir_draft_head_init(&d->head, head, err) : WEIR_OK;
    return st || !model ? st : weir_draft_model_init(&d->model, model, host, err);
}

void weir_drafters_close(weir_model *host)
{
    if (!host->drafters) return;
    weir_draft_head_close(&host->drafters->head);
    weir_draft_model_close(&host->drafters->model);
    free(host->drafters);
    host->drafters = NULL;
}

weir_drafters *weir_drafters_claim(weir_context *context)
{
    weir_drafters *d = context->model->drafters;
    if (!d || atomic_exchange(&d->is_claimed, true)) return NULL;
    if (d->gate.guests[WEIR_DRAFT_HEAD].is_usable) context->tap = weir_draft_head_listen(&d->head);
    return d;
}

void weir_drafters_release(weir_context *context)
{
    context->tap = (weir_tap){0};
    context->model->drafters->is_claimed = false;
}

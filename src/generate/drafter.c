#include "generate/drafter.h"

#include "base/numbers.h"
#include "os/clock.h"

static weir_gate *gate_of(weir_drafter *d) { return d->guests ? &d->guests->gate : &d->own_gate; }

void weir_drafter_init(weir_drafter *d, const weir_model *model)
{
    *d = (weir_drafter){.repeats = weir_repeats_start(), .own_gate = weir_gate_for(model)};
}

void weir_drafter_attach(weir_drafter *d, weir_context *context)
{
    d->context = context;
    d->guests = weir_drafters_claim(context);
    d->attached_at = weir_seconds();
}

void weir_drafter_detach(weir_drafter *d)
{
    if (d->guests) weir_drafters_release(d->context);
    d->guests = NULL;
    d->context = NULL;
}

static bool wants_more(void *user, const weir_draft *draft)
{
    weir_drafter *d = user;
    return weir_gate_wants_more(gate_of(d), d->outcome.guest, draft, d->most);
}

static int32_t sample(void *user, const float *logits, size_t position)
{
    return weir_sampler_pick(((weir_drafter *)user)->sampler, logits, position);
}

/* A reply needs no guest, so one that fails is only dropped. */
static void ask_guest(weir_drafter *d, weir_draft_request *request)
{
    weir_outcome *o = &d->outcome;
    weir_guest_record *record = &d->guests->gate.guests[o->guest];
    const bool is_head = o->guest == WEIR_DRAFT_HEAD;
    const double start = weir_seconds();
    weir_error err;
    request->reading_seconds = record->credit_seconds;
    const weir_status st =
        is_head ? weir_draft_head_draft(&d->guests->head, request, &d->guest_draft, &err)
                : weir_draft_model_draft(&d->guests->model, request, &d->guest_draft, &err);
    o->reading_seconds = is_head ? 0 : d->guests->model.reading_seconds;
    o->drafting_seconds = weir_seconds() - start - o->reading_seconds;
    if (!st || st == WEIR_E_CANCELLED || st == WEIR_E_CONTEXT_FULL) return;
    weir_notice(&d->context->model->log, "going on without the draft %s: %s",
                is_head ? "head" : "model", err.message);
    record->is_usable = false;
    if (is_head) d->context->tap = (weir_tap){0};
}

uint32_t weir_drafter_draft(weir_drafter *d, int32_t *tried, uint32_t most, weir_sampler *sampler,
                            weir_progress progress)
{
    if (!d->guests) weir_drafter_attach(d, d->context); /* another reply may have ended */
    weir_gate *gate = gate_of(d);
    if (d->guests && d->attached_at > 0)
        weir_gate_begin_reply(gate, weir_seconds() - d->attached_at);
    const weir_state *state = &d->context->state;
    weir_draft_request request = {.history = weir_state_ids(state),
                                  .n_history = state->length,
                                  .last = tried[0],
                                  .progress = progress,
                                  .wants_more = wants_more,
                                  .sample = sampler ? sample : NULL,
                                  .user = d};
    d->attached_at = 0;
    d->sampler = sampler;
    d->most = most;

    weir_repeats_draft(&d->repeats, &request);
    const weir_draft *best = &d->repeats.draft;
    weir_verdict verdict = weir_gate_judge(gate, best, most);
    weir_outcome *o = &d->outcome;
    *o = (weir_outcome){.guest = most ? weir_gate_choose(gate, verdict.gain) : WEIR_NO_GUEST,
                        .draft = &d->guest_draft};
    if (d->guests && o->guest != WEIR_NO_GUEST) {
        ask_guest(d, &request);
        const weir_draft chances = weir_gate_calibrate(gate, o->guest, o->draft);
        const weir_verdict own = weir_gate_judge(gate, &chances, most);
        o->was_passed_over = own.surplus < verdict.surplus;
        if (!o->was_passed_over) verdict = own, best = o->draft;
    }
    memcpy(tried + 1, best->ids, verdict.length * sizeof *tried);
    return o->n_checked = verdict.length;
}

void weir_drafter_learn(weir_drafter *d, const int32_t *tokens, uint32_t n_tokens, double seconds)
{
    weir_outcome *o = &d->outcome;
    o->tokens = tokens;
    o->n_tokens = n_tokens;
    o->seconds = seconds;
    weir_repeats_learn(&d->repeats, tokens, n_tokens);
    weir_gate_learn(gate_of(d), o);
    d->context->model->n_drafted += o->n_checked;
    d->context->model->n_accepted += weir_saturating_sub(n_tokens, 1);
}

#include "draft/gate.h"

#include "base/numbers.h"

#define LEAST_RATE 1.15F /* tokens that a plain step's worth of checking must promise */
#define INCOME 0.01
#define HITS_MEMORY 0.98F
#define GAIN_MEMORY 0.95F

enum { FIRST_TRIALS = 12, LATER_TRIALS = 4, MOST_CREDIT_STEPS = 16 };

weir_gate weir_gate_start(float active_share)
{
    weir_gate gate = {0};
    for (uint32_t n = 1; n <= WEIR_MAX_DRAFT; n++) {
        /* Arithmetic grows with every row, however many experts they share. */
        gate.shares[n] = (gate.shares[n - 1] + 1) * (1 - WEIR_MIN(active_share, 0.25F));
        gate.share_costs[n] = 0.4F;
    }
    return gate;
}

static void earn(weir_gate *gate, double seconds)
{
    for (weir_guest_record *r = gate->guests; r < gate->guests + WEIR_N_GUESTS; r++) {
        r->credit_seconds += INCOME * seconds;
        if (gate->step_seconds > 0)
            r->credit_seconds = WEIR_MIN(r->credit_seconds, MOST_CREDIT_STEPS * gate->step_seconds);
    }
}

void weir_gate_begin_reply(weir_gate *gate, double prompt_seconds)
{
    for (weir_guest_record *r = gate->guests; r < gate->guests + WEIR_N_GUESTS; r++)
        r->credit_seconds = WEIR_MIN(r->credit_seconds, 0);
    gate->step_seconds = 0; /* it depends on the context's length */
    earn(gate, prompt_seconds);
}

/* ---- Drafts ---- */

static float gain_of(const weir_guest_record *r) { return r->cost > 0 ? r->n_tokens / r->cost : 0; }

/* The tokens that a plain step's time is worth, in the hands of the best guest but for one. */
static float best_gain(const weir_gate *gate, weir_guest_kind excepted)
{
    float gain = 1;
    for (weir_guest_kind i = 0; i < WEIR_N_GUESTS; i++)
        if (i != excepted && gate->guests[i].is_usable)
            gain = WEIR_MAX(gain, gain_of(&gate->guests[i]));
    return gain;
}

/* Tokens beyond the first `n_made` would each cost `token_cost` to draft. */
static weir_verdict judge(const weir_gate *gate, const weir_draft *draft, uint32_t most,
                          uint32_t n_made, float token_cost)
{
    weir_verdict best = {.gain = 1};
    const float rate = WEIR_MAX(best_gain(gate, WEIR_NO_GUEST), LEAST_RATE);
    float chance = 1, n_right = 0;
    for (uint32_t n = 1; gate->step_seconds > 0 && n <= WEIR_MIN(most, draft->length); n++) {
        chance *= draft->confidences[n - 1];
        n_right += chance;
        const float cost = gate->shares[n] * gate->share_costs[n] +
                           token_cost * (float)weir_saturating_sub(n, n_made),
                    surplus = n_right - rate * cost;
        if (surplus > best.surplus) best = (weir_verdict){n, (1 + n_right) / (1 + cost), surplus};
    }
    return best;
}

weir_verdict weir_gate_judge(const weir_gate *gate, const weir_draft *draft, uint32_t most)
{
    return judge(gate, draft, most, draft->length, 0);
}

static size_t bin_of(float confidence)
{
    return (size_t)WEIR_MIN(confidence * WEIR_CONFIDENCE_BINS, WEIR_CONFIDENCE_BINS - 1);
}

/* A guest starts as half as good as it claims, and a bin as good as the guest. */
static float chance_of(const weir_guest_record *r, float confidence)
{
    const weir_hits *bin = &r->bins[bin_of(confidence)];
    const float overall = (r->all.n_right + 1) / (r->all.n_promised + 2),
                chance = confidence * (bin->n_right + 4 * overall) / (bin->n_promised + 4);
    return WEIR_MIN(chance, 0.99F);
}

weir_draft weir_gate_calibrate(const weir_gate *gate, weir_guest_kind guest,
                               const weir_draft *draft)
{
    weir_draft chances = *draft;
    for (uint32_t i = 0; i < draft->length; i++)
        chances.confidences[i] = chance_of(&gate->guests[guest], draft->confidences[i]);
    return chances;
}

/* It hopes for confident tokens, since drafting can stop again as soon as one is not. */
bool weir_gate_wants_more(const weir_gate *gate, weir_guest_kind guest, const weir_draft *draft,
                          uint32_t most)
{
    const weir_guest_record *r = &gate->guests[guest];
    weir_draft hoped = weir_gate_calibrate(gate, guest, draft);
    while (hoped.length < WEIR_MAX_DRAFT) hoped.confidences[hoped.length++] = chance_of(r, 0.9F);
    const float token_cost = (float)(r->token_seconds / gate->step_seconds);
    return judge(gate, &hoped, most, draft->length, token_cost).length > draft->length;
}

/* ---- Guests ---- */

weir_guest_kind weir_gate_choose(weir_gate *gate, float repeats_gain)
{
    weir_guest_kind best = WEIR_NO_GUEST;
    float most_gain = 1;
    if (gate->step_seconds <= 0) return best;
    for (weir_guest_kind i = 0; i < WEIR_N_GUESTS; i++) {
        if (!gate->guests[i].is_usable || gain_of(&gate->guests[i]) <= most_gain) continue;
        best = i;
        most_gain = gain_of(&gate->guests[i]);
    }
    if (repeats_gain > WEIR_MAX(most_gain, LEAST_RATE)) return WEIR_NO_GUEST;
    for (weir_guest_kind i = 0; i < WEIR_N_GUESTS; i++) {
        weir_guest_record *r = &gate->guests[i];
        if (i == best || !r->is_usable) continue;
        if (!r->n_trials && r->credit_seconds > 0)
            r->n_trials = r->was_tried ? LATER_TRIALS : FIRST_TRIALS;
        if (r->n_trials) return i;
    }
    return best;
}

static void count(weir_hits *hits, bool right, float confidence)
{
    hits->n_right = HITS_MEMORY * hits->n_right + (float)right;
    hits->n_promised = HITS_MEMORY * hits->n_promised + confidence;
}

static void learn_guest(weir_gate *gate, const weir_outcome *o)
{
    weir_guest_record *r = &gate->guests[o->guest];
    const double step_seconds = gate->step_seconds;
    bool right = true;
    for (uint32_t i = 0; right && i < WEIR_MIN(o->n_tokens, o->draft->length); i++) {
        const float confidence = o->draft->confidences[i];
        right = o->tokens[i] == o->draft->ids[i];
        count(&r->all, right, confidence);
        count(&r->bins[bin_of(confidence)], right, confidence);
    }
    const double each = o->drafting_seconds / WEIR_MAX(o->draft->length, 1);
    r->token_seconds += (r->was_tried ? 0.2 : 1) * (each - r->token_seconds);
    r->was_tried = true;

    /* Reading the history is done once, so it is paid for but says nothing of later steps. */
    const bool was_checked = o->n_checked && !o->was_passed_over;
    const double n_tokens = was_checked ? o->n_tokens : 1,
                 seconds = (was_checked ? o->seconds : step_seconds) + o->drafting_seconds;
    r->n_tokens = GAIN_MEMORY * r->n_tokens + (float)n_tokens;
    r->cost = GAIN_MEMORY * r->cost + (float)(seconds / step_seconds);
    r->credit_seconds +=
        n_tokens * step_seconds / best_gain(gate, o->guest) - seconds - o->reading_seconds;
    /* A try ends early if the guest is mostly wrong. */
    const bool is_poor = chance_of(r, 0.9F) < 0.25F && r->credit_seconds < 0;
    r->n_trials = is_poor ? 0 : r->n_trials - (r->n_trials > 0);
}

void weir_gate_learn(weir_gate *gate, const weir_outcome *o)
{
    if (o->guest != WEIR_NO_GUEST) learn_guest(gate, o);
    if (!o->n_checked)
        gate->step_seconds +=
            (gate->step_seconds > 0 ? 0.15 : 1) * (o->seconds - gate->step_seconds);
    earn(gate, o->seconds);
    if (!o->n_checked) return;
    const float extra = (float)(o->seconds / gate->step_seconds - 1),
                cost = WEIR_MIN(WEIR_MAX(extra / gate->shares[o->n_checked], 0.02F), 3);
    for (uint32_t n = 1; n <= WEIR_MAX_DRAFT; n++) { /* sizes near it learn the most */
        const float distance = (float)(WEIR_MAX(n, o->n_checked) - WEIR_MIN(n, o->n_checked));
        gate->share_costs[n] += 0.25F / (1 + distance / 4) * (cost - gate->share_costs[n]);
    }
}

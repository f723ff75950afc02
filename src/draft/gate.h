/* Decides who drafts, and how much of a draft is checked, from what has been measured.
 *
 * Checking is not free: each extra row wants experts of its own. So the gate learns what a step of
 * each size costs, and checks a draft only as far as the expected tokens a second rise. A draft
 * that is not checked is still scored against the token that comes.
 *
 * Nor is a guest's drafting free. A guest that has lately paid for its time goes on. Any other is
 * tried only on credit, which it earns at a hundredth of the time that passes and from its gains.
 * The gate reads no clock; costs are in plain steps unless they are called seconds. */
#ifndef WEIR_DRAFT_GATE_H
#define WEIR_DRAFT_GATE_H

#include "draft/draft.h"
#include "plan/guests.h"

enum { WEIR_CONFIDENCE_BINS = 8 };

/* Of drafted tokens, lately: how many were right, and how many their confidences promised. */
typedef struct {
    float n_right, n_promised;
} weir_hits;

typedef struct {
    bool is_usable;
    weir_hits all, bins[WEIR_CONFIDENCE_BINS];
    float n_tokens, cost; /* of its recent steps, drafting included */
    double token_seconds; /* to draft one */
    double credit_seconds;
    uint32_t n_trials; /* steps that are left of its try */
    bool was_tried;
} weir_guest_record;

typedef struct {
    double step_seconds; /* of a plain step; 0 until there has been one */
    /* [drafted rows] the experts that they add if each row's are random, as a share of one row's,
     * and what each such share has been found to cost. */
    float shares[WEIR_MAX_DRAFT + 1], share_costs[WEIR_MAX_DRAFT + 1];
    weir_guest_record guests[WEIR_N_GUESTS];
} weir_gate;

/* `active_share` of a layer's experts serve each row; 0 in a dense model. */
weir_gate weir_gate_start(float active_share);
/* For a gate that is kept from one reply to the next. */
void weir_gate_begin_reply(weir_gate *gate, double prompt_seconds);

typedef struct {
    uint32_t length;
    float gain;    /* expected, over plain steps */
    float surplus; /* tokens beyond those that the time would give otherwise */
} weir_verdict;

/* How much of a draft to check, if its confidences are chances. */
weir_verdict weir_gate_judge(const weir_gate *gate, const weir_draft *draft, uint32_t most);
/* A guest's draft, with chances for its confidences. */
weir_draft weir_gate_calibrate(const weir_gate *gate, weir_guest_kind guest,
                               const weir_draft *draft);

/* The guest that is to draft although repeats promise that gain, or WEIR_NO_GUEST. */
weir_guest_kind weir_gate_choose(weir_gate *gate, float repeats_gain);
bool weir_gate_wants_more(const weir_gate *gate, weir_guest_kind guest, const weir_draft *draft,
                          uint32_t most);

typedef struct {
    const int32_t *tokens; /* that really came */
    uint32_t n_tokens, n_checked;
    double seconds;
    /* If a guest drafted: */
    weir_guest_kind guest;
    const weir_draft *draft;
    bool was_passed_over; /* for a repeat */
    double drafting_seconds, reading_seconds;
} weir_outcome;

void weir_gate_learn(weir_gate *gate, const weir_outcome *outcome);

#endif

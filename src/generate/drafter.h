/* Drafts for one reply: from repeats, and from the model's guests while it has them. */
#ifndef WEIR_GENERATE_DRAFTER_H
#define WEIR_GENERATE_DRAFTER_H

#include "draft/drafters.h"
#include "draft/repeats.h"
#include "generate/sampler.h"

typedef struct {
    weir_repeats repeats;
    weir_gate own_gate;
    /* While it is attached: */
    weir_context *context;
    weir_drafters *guests; /* NULL unless it has claimed them */
    double attached_at;    /* 0 once it has drafted */
    /* Of the draft in hand: */
    weir_sampler *sampler;
    uint32_t most;
    weir_draft guest_draft;
    weir_outcome outcome;
} weir_drafter;

void weir_drafter_init(weir_drafter *drafter, const weir_model *model);

/* Attach it before the prompt is fed, so that a draft head hears that. Detaching twice is harmless.
 */
void weir_drafter_attach(weir_drafter *drafter, weir_context *context);
void weir_drafter_detach(weir_drafter *drafter);

/* `tried` starts with the token that follows the context. Puts up to `most` more after it, and
 * returns how many. `sampler` is the reply's, or NULL if that takes the likeliest tokens. */
uint32_t weir_drafter_draft(weir_drafter *drafter, int32_t *tried, uint32_t most,
                            weir_sampler *sampler, weir_progress progress);

/* Tells it the tokens that really came, from a step that took `seconds`. */
void weir_drafter_learn(weir_drafter *drafter, const int32_t *tokens, uint32_t n_tokens,
                        double seconds);

#endif

/* From a row of logits to a token: the constraint, log-probabilities, biases and penalties, and
 * then the sampler. */
#ifndef WEIR_GENERATE_PICKER_H
#define WEIR_GENERATE_PICKER_H

#include "constraint/constraint.h"
#include "generate/sampler.h"

typedef struct {
    weir_logprob token; /* its id may be WEIR_FREE_CHOICE or WEIR_REPLY_OVER */
    uint32_t n_top;
    weir_logprob top[WEIR_MAX_TOP_LOGPROBS];
} weir_pick;

typedef struct {
    const weir_generate_options *options;
    uint32_t vocab_size;
    weir_sampler *sampler;
    float *logits; /* [vocab_size] a copy to change; NULL if nothing does */
    /* With penalties: */
    uint32_t *counts; /* [vocab_size] 0 if a token is not in the context, else 1 + its picks */
    int32_t *counted; /* [n_counted] the ids with a count */
    uint32_t n_counted;
} weir_picker;

/* Refuses settings that are out of range, by name. */
weir_status weir_picker_check(const weir_generate_options *options, uint32_t vocab_size,
                              weir_error *err);
uint64_t weir_picker_bytes(const weir_generate_options *options, uint32_t vocab_size);

/* For options that have passed that check. Close it in any case. */
weir_status weir_picker_init(weir_picker *p, const weir_generate_options *options,
                             uint32_t vocab_size, weir_error *err);
void weir_picker_close(weir_picker *p);

/* Starts the penalties afresh, from what the context holds before the reply. */
void weir_picker_recall(weir_picker *p, const int32_t *ids, size_t n_ids);
/* Adds tokens of the reply that it did not pick since. */
void weir_picker_count(weir_picker *p, const int32_t *ids, size_t n_ids);

/* Neither of these advances the constraint, and both count the token for the penalties. */

/* The token that the constraint dictates, or else WEIR_FREE_CHOICE. */
weir_status weir_picker_forced(weir_picker *p, weir_pick *pick, weir_error *err);
/* That token, or else one sampled from the logits of the row at `position`. */
weir_status weir_picker_pick(weir_picker *p, const float *logits, size_t position, weir_pick *pick,
                             weir_error *err);

#endif

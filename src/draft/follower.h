/* A guest's context, which follows the host's text, runs ahead of it, and goes back. */
#ifndef WEIR_DRAFT_FOLLOWER_H
#define WEIR_DRAFT_FOLLOWER_H

#include "engine/step.h"

typedef struct {
    weir_context context;
    /* Recurrent state and windows cannot be wound back, so such a guest returns to a copy. */
    bool needs_copy;
    weir_state copy;
} weir_follower;

/* Close it in any case. */
weir_status weir_follower_init(weir_follower *f, weir_model *guest, weir_error *err);
void weir_follower_close(weir_follower *f);

static inline size_t weir_follower_length(const weir_follower *f)
{
    return f->context.state.length;
}

/* How many of these ids it starts with. */
size_t weir_follower_common(const weir_follower *f, const int32_t *ids, size_t n_ids);

/* Makes its present length one that it can return to, if there is room. */
void weir_follower_keep(weir_follower *f);
/* Goes back to that length or, if it cannot, to a lesser one. */
void weir_follower_cut(weir_follower *f, size_t length);

/* Feeds `n_rows` in as many steps as it takes. Logits are of the last rows of all. */
weir_status weir_follower_feed(weir_follower *f, weir_feeding feeding, size_t n_rows,
                               weir_progress progress, weir_error *err);

/* The likeliest of the first n ids, and the probability of one among them. */
int32_t weir_likeliest(const weir_kernels *kernels, const float *logits, uint32_t n);
float weir_probability(const weir_kernels *kernels, const float *logits, uint32_t n, int32_t id);

#endif

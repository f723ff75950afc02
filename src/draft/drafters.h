/* A model's guests at work, and what has been learned of them. They serve one context at a time, so
 * their memory is planned exactly, and they remember its text from one reply to the next. */
#ifndef WEIR_DRAFT_DRAFTERS_H
#define WEIR_DRAFT_DRAFTERS_H

#include "draft/gate.h"
#include "draft/head.h"
#include "draft/model.h"

/* Whoever has claimed it owns all the other fields. */
struct weir_drafters {
    atomic_bool is_claimed;
    weir_gate gate;
    weir_draft_head head;
    weir_draft_model model;
};

/* Sets a loaded model's `drafters`, if it has guests. Close them in any case, before unloading. */
weir_status weir_drafters_open(weir_model *host, weir_error *err);
void weir_drafters_close(weir_model *host);

/* NULL if there are none, or another context has them. The draft head then listens to this one. */
weir_drafters *weir_drafters_claim(weir_context *context);
void weir_drafters_release(weir_context *context);

/* A gate for this model that has learned nothing, and knows of no guest. */
weir_gate weir_gate_for(const weir_model *host);

#endif

/* A sequence, with the memory that a step needs in order to extend it. */
#ifndef WEIR_ENGINE_CONTEXT_H
#define WEIR_ENGINE_CONTEXT_H

#include "engine/model.h"
#include "pass/forward.h"
#include "pass/state.h"

/* A reply that weir_generate left unfinished, so that the next call's penalties can go on with it.
 * The first and last fields are of the context's ids, with the last token sampled. */
typedef struct {
    size_t length, n_replied;
    uint32_t checksum;
} weir_open_reply;

struct weir_context {
    weir_model *model;
    weir_state state;
    weir_arena next_recurrent; /* what a step writes; swapped in when it commits */
    weir_arena trace;          /* for rewinding a trial, and for a twin that lags */
    weir_arena scratch;        /* borrowed, for steps of up to `scratch_rows` */
    uint32_t scratch_rows;
    weir_tap tap; /* of all its steps */
    weir_open_reply open_reply;
    bool is_replying; /* a generation is running on it */
};

struct weir_snapshot {
    weir_model *model;
    weir_state state;
};

/* Close it in any case. */
weir_status weir_context_init(weir_context *context, weir_model *model, weir_error *err);
void weir_context_close(weir_context *context);

/* Gives back the memory that only further steps would need. */
void weir_context_rest(weir_context *context);

/* With the model's lock: maps the trace, unless it is there or the model needs none; and makes the
 * next recurrent state the current one. */
weir_status weir_context_need_trace(weir_context *context, weir_error *err);
void weir_context_swap_states(weir_context *context);

/* Whether these ids could follow the first `n_before` positions. NULL: any so many. */
weir_status weir_context_check(const weir_context *context, size_t n_before, const int32_t *ids,
                               size_t n_ids, weir_error *err);

/* With the model's lock: takes the memory for that many more positions. */
weir_status weir_context_reserve(weir_context *context, size_t n_ids, weir_error *err);

/* For a prompt of `n_ids` more positions, which have their pages. Borrows memory for steps of up to
 * `most_rows`, if the plan's own is for fewer and there is room. Returns the rows that a step may
 * have; that is no less than `wished_rows`, if it can be helped. */
uint32_t weir_context_borrow(weir_context *context, size_t n_ids, uint32_t most_rows,
                             uint32_t wished_rows);
void weir_context_repay(weir_context *context);

#endif

/* A sequence, and the steps that extend it. */
#ifndef WEIR_ENGINE_CONTEXT_H
#define WEIR_ENGINE_CONTEXT_H

#include "engine/forward.h"
#include "engine/model.h"
#include "engine/state.h"

struct weir_context {
    weir_model *model;
    weir_state state;
    weir_arena next_recurrent; /* what a step writes; swapped in when it commits */
};

struct weir_snapshot {
    weir_model *model;
    weir_state state;
};

/* Close it in any case. */
weir_status weir_context_init(weir_context *context, weir_model *model, weir_error *err);
void weir_context_close(weir_context *context);

/* One context's part in a step. */
typedef struct {
    weir_context *context;
    uint32_t n_ids;
    weir_feeding feeding;
    weir_observer observer;
} weir_turn;

enum { WEIR_MAX_TURNS = 64 };

/* How far a long job has come when a step starts, in rows. */
typedef struct {
    weir_progress progress;
    uint64_t done, total;
} weir_headway;

/* Runs turns of different contexts of one model, of at most the plan's batch in all, as one step.
 * All of them commit, or none does. */
weir_status weir_take_turns(const weir_turn *turns, uint32_t n_turns, weir_headway headway,
                            weir_error *err);

/* weir_feed, where `options` has every field. */
weir_status weir_context_feed(weir_context *context, const int32_t *ids, size_t n_ids,
                              const weir_feed_options *options, weir_error *err);

#endif

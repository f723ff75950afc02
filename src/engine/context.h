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
    weir_arena trace;          /* for rewinding a trial; mapped at the first one */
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

/* One context's part in a step. */
typedef struct {
    weir_context *context;
    uint32_t n_ids;
    weir_feeding feeding;
    weir_observer observer;
    const weir_mark *marks; /* recurrent states to capture on the way, for snapshots */
    uint32_t n_marks;
    /* A trial has at most WEIR_MAX_TRACED_ROWS, and commits only through weir_context_accept. It
     * fails with WEIR_E_BUDGET if there is no room for its trace. */
    bool is_trial;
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

/* Commits the first `n_kept` of the `n_tried` rows of the context's last turn, a trial. */
void weir_context_accept(weir_context *context, uint32_t n_kept, uint32_t n_tried);

typedef struct weir_keeper weir_keeper;

/* weir_context_feed, but the caller finishes `keeper`, which starts zeroed, in any case. */
weir_status weir_context_prefill(weir_context *context, const int32_t *ids, size_t n_ids,
                                 const weir_feed_options *options, weir_keeper *keeper,
                                 weir_error *err);

/* weir_feed, where `options` and its reuse have every field. */
weir_status weir_context_feed(weir_context *context, const int32_t *ids, size_t n_ids,
                              const weir_feed_options *options, weir_error *err);

#endif

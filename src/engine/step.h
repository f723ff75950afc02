/* Steps: the chunks that callers bring at about the same time go through one forward pass. */
#ifndef WEIR_ENGINE_STEP_H
#define WEIR_ENGINE_STEP_H

#include "engine/context.h"
#include "pass/suspension.h"

/* One context's part in a step. */
typedef struct {
    weir_context *context;
    uint32_t n_ids;
    weir_feeding feeding;
    weir_observers observers;
    const weir_mark *marks; /* recurrent states to capture on the way, for snapshots */
    uint32_t n_marks;
    /* A trial has at most WEIR_MAX_TRACED_ROWS, and commits only through weir_context_accept. It
     * fails with WEIR_E_BUDGET if there is no room for its trace. */
    bool is_trial;
    /* A packed step may take only its first ids, and give no logits: see the context's length. It
     * must be its call's only chunk. */
    bool is_elastic, is_continued;
    /* If set, the chunk must be its call's only one. It goes on from the work that this holds, and
     * after a cancel or a failed read leaves its own there. */
    weir_suspension *suspension;
} weir_chunk;

/* Runs chunks of different contexts of one model, in one step: at most the plan's held rows in
 * all, or one chunk whose context has borrowed scratch. All of them commit, or none does. Other
 * callers' chunks may share the step, so the callbacks may run on one of their threads; neither
 * their failures nor their cancels are this caller's. */
weir_status weir_run_chunks(const weir_chunk *chunks, uint32_t n_chunks, weir_job_progress progress,
                            weir_error *err);

/* Commits the first `n_kept` of the `n_tried` rows of the context's last chunk, a trial. */
void weir_context_accept(weir_context *context, uint32_t n_kept, uint32_t n_tried);

/* With the model's lock: the CPU writes the next recurrent state, from rows of the trace. */
void weir_context_replay(weir_context *context, uint32_t first_traced, uint32_t n_rows);

#endif

/* The engine's forward pass over a corpus: one step, with a segment for each window. It makes no
 * logits, and keeps nothing that a later step would need. */
#ifndef WEIR_CALIBRATION_STEP_H
#define WEIR_CALIBRATION_STEP_H

#include "calibration/corpus.h"
#include "pass/forward.h"

typedef struct {
    const weir_blueprint *blueprint;
    weir_ops ops;
    uint32_t n_windows;
    uint8_t **pages[WEIR_MAX_CACHES]; /* [window][page] */
    weir_arena scratch;
    uint8_t *states;      /* [1 + n_windows][state_bytes] */
    uint64_t state_bytes; /* the most recurrent state that one block has */
} weir_corpus_step;

/* The arena must be zeros. `ops` is set up to its `max_cols`. */
weir_corpus_step weir_corpus_step_layout(weir_arena *arena, const weir_blueprint *bp, weir_ops ops,
                                         uint32_t n_windows, uint32_t n_rows);

/* The windows that are worth taking for a model, and whose step has a bounded size. */
weir_corpus_limits weir_corpus_limits_for(const weir_blueprint *bp);

/* `step` has the weights, the tap and the progress. `enter` is called before each block, and must
 * leave that block's tensors resident, but for those that the tap supplies. */
weir_status weir_corpus_step_run(const weir_corpus_step *s, const weir_corpus *corpus,
                                 weir_step step, void (*enter)(void *user, const weir_block *block),
                                 void *user, weir_error *err);

#endif

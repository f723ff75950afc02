/* Samples a reply, one token for each call.
 *
 * A generation is SUSPENDED, as it is at first, or RUNNING on a context. Its ids are the prompt and
 * every token handed over since. The context holds a prefix of them: tokens are fed only when the
 * next one needs logits, so those that a constraint dictates or a caller inserts make one batch.
 *
 * A token depends on nothing but the ids before it and the settings. So a generation may be
 * suspended at any point, also after a failure, and started again on any context of its model. */
#ifndef WEIR_GENERATE_GENERATE_H
#define WEIR_GENERATE_GENERATE_H

#include "generate/drafter.h"
#include "generate/picker.h"
#include "generate/snapshotter.h"

typedef struct {
    weir_model *model;
    const weir_generate_options *options;
    weir_buffer ids;    /* int32_t */
    size_t n_prompt;    /* of those */
    size_t n_replied;   /* the last tokens, which penalties take for the reply */
    uint64_t n_sampled; /* those that count towards max_tokens */
    bool is_over;
    weir_finish finish; /* once it is over */
    weir_drafter drafter;
    bool speculates;

    /* While it runs: */
    weir_context *context; /* else NULL */
    weir_snapshotter snapshotter;
    weir_picker picker;
    float *logits;        /* [vocab] after the prompt, or after the latest step */
    size_t last_position; /* of that step */
    bool is_planned_for;  /* those two; if not, they have reserved their memory */
    uint64_t reserved_bytes;
    size_t n_started; /* the positions that starting it gave the context */
    size_t length;    /* positions, once all the ids are fed */
    /* Of the last step, which is a trial if it has a draft: */
    int32_t tried[WEIR_MAX_TRACED_ROWS]; /* the last token, and the draft */
    uint32_t n_tried;                    /* 0 unless a trial has yet to commit */
    weir_pick
        picked[WEIR_MAX_TRACED_ROWS]; /* after that token, and as far as the draft was right */
    uint32_t n_picked, n_taken;
    weir_status pick_status; /* of the pick after those */
    weir_error pick_error;
} weir_generation;

/* It copies the prompt and borrows `options`, which with its sampling and reuse has every field.
 * It does not call `on_token` or `on_logprobs`. Close it in any case. */
weir_status weir_generation_init(weir_generation *g, weir_model *model, const int32_t *prompt,
                                 size_t n_prompt, const weir_generate_options *options,
                                 weir_error *err);
void weir_generation_close(weir_generation *g);

/* Feeds all the ids, as weir_feed would. It is RUNNING afterwards, even if that failed. */
weir_status weir_generation_start(weir_generation *g, weir_context *context, weir_error *err);
/* Keeps what the context holds in the prefix cache, and lets go of it. */
void weir_generation_suspend(weir_generation *g);

/* Lends the next token until the next call; NULL once it is over. Suspend it after a failure. */
weir_status weir_generation_next(weir_generation *g, const weir_pick **pick, weir_error *err);
/* Adds tokens to the reply that the model is not asked for. */
weir_status weir_generation_insert(weir_generation *g, const int32_t *ids, size_t n_ids,
                                   weir_error *err);
/* Ends it, unless it is over, and feeds all but the last token sampled. */
weir_status weir_generation_end(weir_generation *g, weir_finish finish, weir_error *err);

/* weir_generate, where `options`, its sampling and its reuse have every field. */
weir_status weir_context_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                                  const weir_generate_options *options, weir_finish *finish,
                                  weir_error *err);

#endif

/* Follows one prompt through a prefix cache: resumes it, then has its steps leave snapshots at the
 * caller's marks, at intervals and at the end. Without a cache it only notes the prompt's images.
 * These functions take the model's lock. */
#ifndef WEIR_GENERATE_SNAPSHOTTER_H
#define WEIR_GENERATE_SNAPSHOTTER_H

#include "engine/image_rows.h"
#include "generate/feed.h"
#include "prefix/cache.h"

enum { WEIR_MAX_ANCHORS = 8, WEIR_MAX_CAPTURES = 16 };

/* The trail of `rows`. Free `tags` in any case. */
weir_status weir_rows_trail(const weir_rows *rows, weir_buffer *tags, weir_trail *trail,
                            weir_error *err);

/* Zero-initialise it. */
struct weir_keeper {
    weir_prefixes *prefixes; /* NULL: keeps nothing */
    weir_context *context;
    size_t anchors[WEIR_MAX_ANCHORS]; /* positions */
    uint32_t n_anchors;

    /* Of the step under way: */
    weir_mark marks[WEIR_MAX_CAPTURES];
    weir_kept *captures[WEIR_MAX_CAPTURES];
    uint32_t n_captures;
    bool keeps_end;
};

/* Sets the first row to compute. `reuse` may be NULL; `logits` is as in weir_prefixes_resume. */
weir_status weir_keeper_start(weir_keeper *keeper, weir_context *context, const weir_rows *rows,
                              weir_reuse *reuse, float *logits, size_t *first_row, weir_error *err);

/* Gives the turn its marks. It may shorten the turn. */
void weir_keeper_before_step(weir_keeper *keeper, weir_turn *turn);
/* After the last step no files are written yet, so that the reply need not wait for them. */
void weir_keeper_after_step(weir_keeper *keeper, const weir_turn *turn, weir_status outcome,
                            bool is_last);

/* Keeps the context as it is. `logits` may be NULL. */
void weir_keeper_keep(weir_keeper *keeper, const float *logits);

/* Keeps the context, whatever became of the call, and writes the files. */
void weir_keeper_finish(weir_keeper *keeper);

#endif

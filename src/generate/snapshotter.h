/* Follows one prompt through a prefix cache: waits for any other prompt that is computing its
 * start, resumes it, then has its steps leave snapshots at the caller's marks, at intervals and at
 * the end, and keeps the work of a step that is interrupted. Without a cache it only notes the
 * prompt's images. These functions take the model's lock. */
#ifndef WEIR_GENERATE_SNAPSHOTTER_H
#define WEIR_GENERATE_SNAPSHOTTER_H

#include "engine/image_rows.h"
#include "generate/feed.h"
#include "prefix/cache.h"

enum { WEIR_MAX_ANCHORS = 8 };

/* The history of `rows`. Free `tags` in any case. */
weir_status weir_rows_history(const weir_rows *rows, weir_buffer *tags, weir_history *history,
                              weir_error *err);

/* Zero-initialise it. */
struct weir_snapshotter {
    weir_prefixes *prefixes; /* NULL: keeps nothing */
    weir_context *context;
    weir_prompt_in_flight prompt;
    weir_buffer tags;                 /* of its history */
    size_t settled;                   /* as it was last announced */
    size_t anchors[WEIR_MAX_ANCHORS]; /* positions */
    uint32_t n_anchors;
    size_t *n_reused;   /* the caller's, if a resumed step's work is to count there */
    uint32_t most_rows; /* of the next step */
    bool has_failed;

    /* Of the step under way: */
    weir_mark marks[WEIR_MAX_MARKS];
    weir_prefix_entry *captures[WEIR_MAX_MARKS];
    uint32_t n_captures;
    bool keeps_end;
    weir_suspension suspension;
    uint32_t n_resumed; /* rows that its work amounted to when it began */
};

/* Resumes as far as it can, and takes the memory for the rest. Sets the first row to compute. */
weir_status weir_snapshotter_start(weir_snapshotter *snapshotter, weir_context *context,
                                   const weir_rows *rows, const weir_feed_options *options,
                                   uint32_t most_rows, size_t *first_row, weir_error *err);
/* If a step may have fewer rows after all, keeps what it can of a resumed one. */
void weir_snapshotter_limit(weir_snapshotter *snapshotter, uint32_t most_rows);

/* Gives the chunk its marks and any work to go on from. It may shorten the chunk. */
void weir_snapshotter_before_step(weir_snapshotter *snapshotter, weir_chunk *chunk);
/* After the last step no files are written yet, so that the reply need not wait for them. */
void weir_snapshotter_after_step(weir_snapshotter *snapshotter, const weir_chunk *chunk,
                                 weir_status outcome, bool is_last);

/* Keeps what the prompt came to. It comes before the context gives back its spare pages, and the
 * rows must last until then. `logits` may be NULL. */
void weir_snapshotter_end_prompt(weir_snapshotter *snapshotter, weir_status outcome,
                                 const float *logits);

/* Keeps the context, whatever became of a reply, and writes the files. Unless it `is_over`, the
 * reply may go on from there. */
void weir_snapshotter_finish(weir_snapshotter *snapshotter, bool is_over);

#endif

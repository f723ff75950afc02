/* The vision tower and its projector: from a picture to one embedding for each position.
 *
 * Only the patches' vectors, and one block's keys, values and weights, are held whole. Each thread
 * takes a run of patches through all of a block's products, so nothing else grows with the image.
 * Results depend on neither the threads nor the runs. */
#ifndef WEIR_VISION_TOWER_H
#define WEIR_VISION_TOWER_H

#include "vision/attention.h"
#include "vision/picture.h"
#include "vision/weights.h"

typedef struct {
    const weir_picture *picture;
    weir_vision_weights *weights;
    weir_ops ops;           /* the layout gives it its own `max_cols`, signs and scratch */
    weir_progress progress; /* multiply-adds; asked on the calling thread, after each of its runs */
    void (*between_passes)(void *user); /* may be NULL; the pool is idle then. Gets progress.user */
    float *embeddings;                  /* [position][text width] */
    float *merged; /* [position][4 * width], or NULL: receives the projector's input */

    /* Laid out: */
    float *x;     /* [patch][width] */
    float *turns; /* [row or column][head_width / 4][cosine, sine] */
    weir_patch_cache cache;
    weir_arena scratches; /* the first thread's; the others' follow */
} weir_tower;

void weir_tower_layout(weir_tower *tower, weir_arena *arena);
weir_status weir_tower_run(const weir_tower *tower, weir_error *err);

#endif

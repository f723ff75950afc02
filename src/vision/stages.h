/* What one thread does to a run of rows in each of the tower's stages, whose weights are loaded. */
#ifndef WEIR_VISION_STAGES_H
#define WEIR_VISION_STAGES_H

#include "vision/tower.h"

/* One thread's scratch memory. */
typedef struct {
    uint32_t thread;
    float *a, *b; /* [WEIR_MAX_RUN][stride] */
    size_t stride;
    weir_inputs inputs;
    float *attention;
} weir_scratch;

weir_scratch weir_scratch_layout(weir_arena *arena, const weir_tower *tower, uint32_t thread);

/* Fills `turns`. */
void weir_make_turns(const weir_tower *tower);

/* The run lies within one span. */
typedef void weir_stage_work(const weir_tower *tower, const weir_scratch *scratch, uint32_t first,
                             uint32_t n);

/* Rows are patches. A block is two passes, since any query needs all the keys. */
weir_stage_work weir_embed_patches, weir_store_keys, weir_finish_block;
/* Rows are positions. */
weir_stage_work weir_merge_patches, weir_project_positions;

#endif

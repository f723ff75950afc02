/* Rotary positions: pairs of a head's channels turn by an angle that grows with the position. */
#ifndef WEIR_BLOCKS_ROPE_H
#define WEIR_BLOCKS_ROPE_H

#include "blocks/blueprint.h"

enum { WEIR_MAX_PAIRS = WEIR_MAX_HEAD_WIDTH / 2 };

typedef struct {
    uint32_t n_pairs; /* the other channels stay as they are */
    uint32_t span;    /* pair i is channels i and i + span; if that is 0, 2i and 2i + 1 */
    float magnitude;  /* scales the channels that turn */
    float frequencies[WEIR_MAX_PAIRS]; /* radians a position */
} weir_rope;

typedef struct {
    const weir_rope *rope;
    float cosines[WEIR_MAX_PAIRS], sines[WEIR_MAX_PAIRS];
} weir_angles;

void weir_angles_init(weir_angles *angles, const weir_rope *rope, size_t position);
void weir_angles_turn(const weir_angles *angles, float *head);

#endif

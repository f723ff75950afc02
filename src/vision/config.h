/* The sizes and settings of Kimi K3's vision. */
#ifndef WEIR_VISION_CONFIG_H
#define WEIR_VISION_CONFIG_H

#include <stdint.h>

enum {
    WEIR_COLOURS = 3,
    WEIR_MERGE = 2, /* patches along each side of the square that becomes one position */
    WEIR_MERGED = WEIR_MERGE * WEIR_MERGE,
};

typedef struct {
    uint32_t patch;       /* pixels along its side */
    uint32_t max_patches; /* soft: padding may pass it */
    uint32_t max_side;    /* patches */
    float mean[WEIR_COLOURS], deviation[WEIR_COLOURS];
    uint32_t square;   /* pixels along a square of the chessboard that shows through transparency */
    uint8_t shades[2]; /* of its top left square, and of the next */

    uint32_t n_blocks, width, n_heads, head_width, hidden_width;
    uint32_t table_rows, table_cols; /* of learned positions */
    uint32_t text_width;
    float projector_epsilon;
    int32_t placeholder_id;
} weir_vision_config;

static inline uint32_t weir_patch_values(const weir_vision_config *config)
{
    return WEIR_COLOURS * config->patch * config->patch;
}

#endif

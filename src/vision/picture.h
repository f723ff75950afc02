/* An image as the tower sees it: scaled, opaque, and cut into patches. */
#ifndef WEIR_VISION_PICTURE_H
#define WEIR_VISION_PICTURE_H

#include "vision/config.h"
#include "weir.h"

typedef struct {
    weir_image_size size;
    uint32_t rows, cols; /* patches, with those that pad it to whole positions */
    uint8_t *colours;    /* [height][width][3] */
} weir_picture;

typedef struct {
    uint32_t row, col;
} weir_place;

/* The shape that an image of this size gets. `max_positions` may be 0, for no cap. */
weir_picture weir_picture_plan(const weir_vision_config *config, weir_image_size size,
                               uint32_t max_positions);

static inline uint32_t weir_picture_patches(const weir_picture *p) { return p->rows * p->cols; }
static inline size_t weir_picture_bytes(const weir_picture *p)
{
    return (size_t)p->size.width * p->size.height * WEIR_COLOURS;
}

/* Sets the colours from pixels of the picture's size, laid over the chessboard. */
void weir_picture_paint(const weir_vision_config *config, const weir_picture *picture,
                        const weir_pixels *pixels);

/* Patches are numbered so that each position's four are adjacent, which makes merging them free. */
weir_place weir_patch_place(const weir_picture *picture, uint32_t patch);

/* A patch's normalised values, [colour][y][x]. */
void weir_patch_read(const weir_vision_config *config, const weir_picture *picture,
                     weir_place place, float *values);

#endif

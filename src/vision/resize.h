/* Shrinks 8-bit images with Pillow's antialiased bicubic filter, giving the same bytes: the model
 * was trained on those. */
#ifndef WEIR_VISION_RESIZE_H
#define WEIR_VISION_RESIZE_H

#include <stdbool.h>

#include "base/arena.h"
#include "os/pool.h"

typedef struct {
    uint32_t first, count; /* input samples */
} weir_window;

/* The filter along one axis. */
typedef struct {
    bool vertical;
    uint32_t max_taps;
    weir_window *windows; /* [output sample] */
    int32_t *taps;        /* [output sample][max_taps], in fixed point */
    weir_pixels from;
    weir_image_size size;
    uint8_t *to;
    bool is_first, is_last;
} weir_resize_pass;

typedef struct {
    weir_resize_pass passes[2];
    uint32_t n_passes;
    weir_pixels result; /* the source itself, if it has the size already */
} weir_resize;

/* `size` is no larger than the source, whose stride is set. */
void weir_resize_layout(weir_resize *resize, weir_arena *arena, const weir_pixels *source,
                        weir_image_size size);
void weir_resize_run(weir_resize *resize, weir_pool *pool);

#endif

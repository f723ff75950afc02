#include "vision/picture.h"

#include <math.h>
#include <stdbool.h>

#include "base/numbers.h"

static weir_picture of_size(const weir_vision_config *c, uint32_t width, uint32_t height)
{
    const weir_image_size size = {WEIR_MAX(width, 1), WEIR_MAX(height, 1)};
    return (weir_picture){
        .size = size,
        .rows = (uint32_t)weir_round_up(weir_ceil_div(size.height, c->patch), WEIR_MERGE),
        .cols = (uint32_t)weir_round_up(weir_ceil_div(size.width, c->patch), WEIR_MERGE)};
}

static weir_picture as_published(const weir_vision_config *c, weir_image_size size)
{
    const uint32_t across = WEIR_MAX(size.width / c->patch, 1),
                   down = WEIR_MAX(size.height / c->patch, 1);
    const double side = (double)c->max_side * c->patch;
    const double scale = fmin(fmin(1, sqrt(c->max_patches / ((double)across * down))),
                              side / WEIR_MAX(size.width, size.height));
    return of_size(c, (uint32_t)fmin(size.width * scale, side),
                   (uint32_t)fmin(size.height * scale, side));
}

weir_picture weir_picture_plan(const weir_vision_config *c, weir_image_size size,
                               uint32_t max_positions)
{
    weir_picture picture = as_published(c, size);
    /* The largest that fits the cap, with the same proportions. One pixel always does. */
    const uint64_t original = WEIR_MAX(size.width, size.height);
    uint64_t longer = WEIR_MAX(picture.size.width, picture.size.height);
    while (max_positions && weir_picture_patches(&picture) / WEIR_MERGED > max_positions) {
        longer--;
        picture = of_size(c, (uint32_t)(size.width * longer / original),
                          (uint32_t)(size.height * longer / original));
    }
    return picture;
}

void weir_picture_paint(const weir_vision_config *c, const weir_picture *picture,
                        const weir_pixels *pixels)
{
    const size_t width = pixels->width;
    for (uint32_t y = 0; y < pixels->height; y++) {
        const uint8_t *in = pixels->data + y * pixels->stride;
        uint8_t *out = picture->colours + y * width * WEIR_COLOURS;
        if (pixels->n_channels == WEIR_COLOURS) {
            memcpy(out, in, width * WEIR_COLOURS);
            continue;
        }
        for (uint32_t x = 0; x < width; x++, in += pixels->n_channels) {
            const float cover = (float)in[WEIR_COLOURS] / 255;
            const float behind = (1 - cover) * c->shades[(x / c->square + y / c->square) % 2];
            for (int i = 0; i < WEIR_COLOURS; i++) *out++ = (uint8_t)(cover * in[i] + behind);
        }
    }
}

weir_place weir_patch_place(const weir_picture *picture, uint32_t patch)
{
    const uint32_t position = patch / WEIR_MERGED, corner = patch % WEIR_MERGED,
                   across = picture->cols / WEIR_MERGE;
    return (weir_place){position / across * WEIR_MERGE + corner / WEIR_MERGE,
                        position % across * WEIR_MERGE + corner % WEIR_MERGE};
}

void weir_patch_read(const weir_vision_config *c, const weir_picture *picture, weir_place place,
                     float *values)
{
    const size_t top = (size_t)place.row * c->patch, left = (size_t)place.col * c->patch,
                 width = picture->size.width;
    for (size_t i = 0; i < WEIR_COLOURS; i++) {
        for (size_t y = top; y < top + c->patch; y++) {
            for (size_t x = left; x < left + c->patch; x++) {
                const bool inside = y < picture->size.height && x < width;
                const float byte =
                    inside ? picture->colours[(y * width + x) * WEIR_COLOURS + i] : 0;
                *values++ = (byte / 255 - c->mean[i]) / c->deviation[i];
            }
        }
    }
}

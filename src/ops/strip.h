/* One head's keys or values in the pages of a cache. A page is a run of such strips.
 *
 * In floats a strip is [64 positions][width]. In 8 bits each row is padded, rotated and rounded
 * with a scale of its own, and the 64 scales follow the rows. So a row depends on no other. */
#ifndef WEIR_OPS_STRIP_H
#define WEIR_OPS_STRIP_H

#include "ops/ops.h"

typedef struct {
    uint8_t *const *pages;
    weir_format format; /* WEIR_INT8, WEIR_F16 or WEIR_F32 */
    size_t offset;      /* the weir_strip_bytes of the strips before this one */
    uint32_t width;
} weir_strip;

/* Of a row, without its scale. */
static inline size_t weir_strip_row_bytes(weir_format format, uint32_t width)
{
    return format == WEIR_INT8 ? weir_padded_cols(width)
                               : width * (format == WEIR_F16 ? sizeof(uint16_t) : sizeof(float));
}

/* For each position. */
static inline size_t weir_strip_bytes(weir_format format, uint32_t width)
{
    return weir_strip_row_bytes(format, width) + (format == WEIR_INT8 ? sizeof(float) : 0);
}

static inline uint8_t *weir_strip_row(const weir_strip *strip, size_t position)
{
    return strip->pages[position / WEIR_PAGE_POSITIONS] + strip->offset * WEIR_PAGE_POSITIONS +
           position % WEIR_PAGE_POSITIONS * weir_strip_row_bytes(strip->format, strip->width);
}

/* Only in 8 bits. */
static inline float *weir_strip_scale(const weir_strip *strip, size_t position)
{
    const size_t place = position % WEIR_PAGE_POSITIONS;
    void *scales = weir_strip_row(strip, position - place) +
                   WEIR_PAGE_POSITIONS * (size_t)weir_padded_cols(strip->width);
    return (float *)scales + place;
}

void weir_strip_write(const weir_ops *ops, uint32_t thread, const weir_strip *strip,
                      size_t position, const float *values);

/* Between strips of one format and width. */
void weir_strip_copy(const weir_strip *to, size_t to_position, const weir_strip *from,
                     size_t from_position);

#endif

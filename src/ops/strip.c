#include "ops/strip.h"

#include <string.h>

void weir_strip_write(const weir_ops *ops, uint32_t thread, const weir_strip *strip,
                      size_t position, const float *values)
{
    void *row = weir_strip_row(strip, position);
    if (strip->format != WEIR_INT8) {
        weir_row_store(strip->format, values, strip->width, row);
        return;
    }
    float *rotated = weir_ops_scratch(ops, thread);
    weir_input rounded;
    weir_rotate_into(ops, rotated, values, strip->width);
    ops->kernels->round_input(rotated, weir_padded_cols(strip->width), false, row, &rounded);
    *weir_strip_scale(strip, position) = rounded.scale;
}

void weir_strip_copy(const weir_strip *to, size_t to_position, const weir_strip *from,
                     size_t from_position)
{
    memcpy(weir_strip_row(to, to_position), weir_strip_row(from, from_position),
           weir_strip_row_bytes(from->format, from->width));
    if (from->format == WEIR_INT8)
        *weir_strip_scale(to, to_position) = *weir_strip_scale(from, from_position);
}

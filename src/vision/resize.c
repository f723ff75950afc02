#include "vision/resize.h"

#include <math.h>

#include "base/numbers.h"

enum { FRACTION_BITS = 22, RADIUS = 2, ALPHA = 3 };

static uint32_t along(const weir_resize_pass *pass, uint32_t width, uint32_t height)
{
    return pass->vertical ? height : width;
}

static void add_pass(weir_resize *r, weir_arena *arena, bool vertical, weir_image_size goal)
{
    weir_resize_pass pass = {.vertical = vertical, .from = r->result, .is_first = !r->n_passes};
    const uint32_t n_in = along(&pass, pass.from.width, pass.from.height),
                   n_out = along(&pass, goal.width, goal.height);
    if (n_in == n_out) return;
    *(vertical ? &r->result.height : &r->result.width) = n_out;
    r->result.stride = (size_t)r->result.width * r->result.n_channels;
    r->result.data = pass.to = weir_arena_take(arena, r->result.height, r->result.stride);
    pass.size = (weir_image_size){r->result.width, r->result.height};
    pass.is_last = pass.size.width == goal.width && pass.size.height == goal.height;
    pass.max_taps = 2 * (uint32_t)weir_ceil_div((uint64_t)RADIUS * n_in, n_out) + 1;
    pass.windows = weir_arena_take(arena, n_out, sizeof *pass.windows);
    pass.taps = weir_arena_take(arena, n_out, pass.max_taps * sizeof *pass.taps);
    r->passes[r->n_passes++] = pass;
}

void weir_resize_layout(weir_resize *r, weir_arena *arena, const weir_pixels *source,
                        weir_image_size size)
{
    /* Each pass rounds to bytes, so their order shows. Pillow turns it round for a tall strip. */
    const bool is_strip = source->height > 100ULL * source->width;
    *r = (weir_resize){.result = *source};
    add_pass(r, arena, is_strip, size);
    add_pass(r, arena, !is_strip, size);
}

static double cubic(double t)
{
    t = fabs(t);
    if (t < 1) return (1.5 * t - 2.5) * t * t + 1;
    return t < RADIUS ? ((-0.5 * t + 2.5) * t - 4) * t + 2 : 0;
}

static void make_taps(const weir_resize_pass *pass)
{
    const uint32_t n_in = along(pass, pass->from.width, pass->from.height),
                   n_out = along(pass, pass->size.width, pass->size.height);
    const double ratio = (double)n_in / n_out, step = 1 / ratio;
    for (uint32_t i = 0; i < n_out; i++) {
        const double centre = (i + 0.5) * ratio;
        const uint32_t first = (uint32_t)fmax(0, centre - RADIUS * ratio + 0.5),
                       end = (uint32_t)fmin(n_in, centre + RADIUS * ratio + 0.5);
        double sum = 0;
        for (uint32_t j = first; j < end; j++) sum += cubic((j - centre + 0.5) * step);
        int32_t *taps = pass->taps + (size_t)i * pass->max_taps;
        for (uint32_t j = first; j < end; j++)
            *taps++ =
                (int32_t)lround(cubic((j - centre + 0.5) * step) / sum * (1 << FRACTION_BITS));
        pass->windows[i] = (weir_window){first, end - first};
    }
}

static int32_t times_alpha(int32_t colour, int32_t alpha)
{
    const int32_t t = colour * alpha + 128;
    return (t + (t >> 8)) >> 8;
}

static uint8_t to_byte(int32_t sum)
{
    sum += 1 << (FRACTION_BITS - 1);
    return sum < 0 ? 0 : (uint8_t)WEIR_MIN(sum >> FRACTION_BITS, 255);
}

/* Colour is filtered multiplied by alpha, so that what is invisible does not bleed. */
static void filter_pixel(const weir_resize_pass *pass, const uint8_t *in, size_t step,
                         const int32_t *taps, uint32_t n_taps, uint8_t *out)
{
    const bool has_alpha = pass->from.n_channels > ALPHA;
    int32_t red = 0, green = 0, blue = 0, alpha = 0;
    for (uint32_t t = 0; t < n_taps; t++) {
        const uint8_t *pixel = in + t * step;
        const int32_t a = has_alpha ? pixel[ALPHA] : 255;
        const bool as_is = a == 255 || !pass->is_first;
        red += taps[t] * (as_is ? pixel[0] : times_alpha(pixel[0], a));
        green += taps[t] * (as_is ? pixel[1] : times_alpha(pixel[1], a));
        blue += taps[t] * (as_is ? pixel[2] : times_alpha(pixel[2], a));
        alpha += taps[t] * a;
    }
    out[0] = to_byte(red);
    out[1] = to_byte(green);
    out[2] = to_byte(blue);
    if (!has_alpha) return;
    const uint8_t a = out[ALPHA] = to_byte(alpha);
    for (int c = 0; pass->is_last && a && a < 255 && c < ALPHA; c++)
        out[c] = (uint8_t)WEIR_MIN(255 * out[c] / a, 255);
}

static void filter_row(void *job, uint32_t y, uint32_t thread)
{
    (void)thread;
    const weir_resize_pass pass = *(const weir_resize_pass *)job;
    const size_t n_channels = pass.from.n_channels, stride = pass.from.stride;
    const size_t step = pass.vertical ? stride : n_channels;
    for (uint32_t x = 0; x < pass.size.width; x++) {
        const size_t i = along(&pass, x, y), across = pass.vertical ? x * n_channels : y * stride;
        filter_pixel(&pass, pass.from.data + across + pass.windows[i].first * step, step,
                     pass.taps + i * pass.max_taps, pass.windows[i].count,
                     pass.to + ((size_t)y * pass.size.width + x) * n_channels);
    }
}

void weir_resize_run(weir_resize *r, weir_pool *pool)
{
    for (weir_resize_pass *pass = r->passes; pass < r->passes + r->n_passes; pass++) {
        make_taps(pass);
        weir_pool_run(pool, filter_row, pass, pass->size.height);
    }
}

#include "images/codec.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

image_canvas canvas_over(const image_file *file, uint8_t *upright)
{
    /* By orientation: whether stored rows become columns, and which upright axes run backwards. */
    const uint32_t o = file->orientation;
    const bool transposed = o >= 5, leftwards = o == 2 || o == 3 || o == 6 || o == 7,
               upwards = o == 3 || o == 4 || o == 7 || o == 8;
    const ptrdiff_t pixel = file->n_channels, row = pixel * file->size.width;
    const ptrdiff_t along_x = leftwards ? -pixel : pixel, along_y = upwards ? -row : row;
    if (leftwards) upright += row - pixel;
    if (upwards) upright += row * (file->size.height - 1);
    return (image_canvas){upright, transposed ? along_y : along_x, transposed ? along_x : along_y,
                          file->n_channels};
}

void canvas_put(const image_canvas *canvas, uint32_t y, uint32_t x, uint32_t step,
                const uint8_t *pixels, uint32_t n)
{
    uint8_t *start = canvas->origin + y * canvas->down + x * canvas->across;
    const ptrdiff_t n_channels = canvas->n_channels, stride = step * canvas->across;
    if (stride == n_channels) {
        memcpy(start, pixels, (size_t)n * canvas->n_channels);
        return;
    }
    for (ptrdiff_t i = 0; i < n; i++, pixels += n_channels) {
        memcpy(start + i * stride, pixels, 3);
        if (n_channels == 4) start[i * stride + 3] = pixels[3];
    }
}

/* A number in the byte order that the TIFF header names; 0 past the end. */
static uint32_t tiff_number(const uint8_t *tiff, size_t length, uint64_t at, size_t bytes)
{
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= length; i++)
        value = value << 8 | tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

uint32_t exif_orientation(const uint8_t *exif, size_t length)
{
    enum { TIFF_MAGIC = 42, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, TYPE_LONG = 4 };
    static const char label[] = "Exif\0";
    if (length >= sizeof label && memcmp(exif, label, sizeof label) == 0) {
        exif += sizeof label;
        length -= sizeof label;
    }
    if (tiff_number(exif, length, 2, 2) != TIFF_MAGIC) return 0;
    const uint64_t directory = tiff_number(exif, length, 4, 4);
    for (uint64_t i = 0; i < tiff_number(exif, length, directory, 2); i++) {
        const uint64_t entry = directory + 2 + i * ENTRY_BYTES;
        if (tiff_number(exif, length, entry, 2) != ORIENTATION_TAG) continue;
        const bool is_long = tiff_number(exif, length, entry + 2, 2) == TYPE_LONG;
        const uint32_t value = tiff_number(exif, length, entry + 8, is_long ? 4 : 2);
        return value <= 8 ? value : 0;
    }
    return 0;
}

void image_error_set(const image_file *file, weir_error *err, weir_status status,
                     const char *format, ...)
{
    if (!err) return;
    char text[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    err->status = status;
    snprintf(err->message, sizeof err->message, "%.500s %s", file->name ? file->name : "the image",
             text);
    /* Names end up on terminals. */
    for (char *c = err->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = '?';
}

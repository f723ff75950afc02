/* What each format's decoder provides, and the helpers that they share. */
#ifndef WEIR_IMAGES_CODEC_H
#define WEIR_IMAGES_CODEC_H

#include <stdbool.h>

#include "images/image_file.h"

/* The upright pixels, addressed as the file stores them. */
typedef struct {
    uint8_t *origin;
    ptrdiff_t across, down; /* bytes to the next stored column and row */
    uint32_t n_channels;
} image_canvas;

struct image_codec {
    const char *format;
    const char *library; /* and its packages */
    /* Sets the fields that follow `codec`. Both are NULL in a build without the library. */
    weir_status (*read_header)(image_file *file, weir_error *err);
    weir_status (*decode)(const image_file *file, const image_canvas *canvas, weir_error *err);
};

extern const image_codec jpeg_codec, png_codec, webp_codec;

image_canvas canvas_over(const image_file *file, uint8_t *upright);

/* Puts `n` pixels into stored row `y`: at column `x`, and then every `step` columns. */
void canvas_put(const image_canvas *canvas, uint32_t y, uint32_t x, uint32_t step,
                const uint8_t *pixels, uint32_t n);

/* From EXIF data, with or without its "Exif" label; 0 if it holds no valid orientation. */
uint32_t exif_orientation(const uint8_t *exif, size_t length);

/* Sets `err`, which may be NULL, to the file's name and then the text. */
void image_error_set(const image_file *file, weir_error *err, weir_status status,
                     const char *format, ...) __attribute__((format(__printf__, 4, 5)));

/* These yield their status. Macros, so that analysers see the value. */
#define image_fail(file, err, status, ...)                                                         \
    (image_error_set(file, err, status, __VA_ARGS__), (status))
#define image_fail_memory(file, err)                                                               \
    image_fail(file, err, WEIR_E_MEMORY, "could not be decoded: out of memory")
#define image_fail_cut(file, err)                                                                  \
    image_fail(file, err, WEIR_E_CORRUPT, "is cut short after %zu bytes; copy or save it again",   \
               (file)->length)
#define image_fail_damaged(file, err, detail)                                                      \
    image_fail(file, err, WEIR_E_CORRUPT, "is a damaged %s file (%s); copy or save it again",      \
               (file)->codec->format, detail)

#endif

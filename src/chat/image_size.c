#include "chat/image_size.h"

#include <string.h>

#include "text/base64.h"

/* Bytes past the end read as zero, which is no valid size. */
static uint32_t number_at(weir_span file, size_t at, size_t bytes, bool big_endian)
{
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= file.length; i++)
        value = value << 8 | (unsigned char)file.text[at + (big_endian ? i : bytes - 1 - i)];
    return value;
}

static bool has(weir_span file, size_t at, const char *text)
{
    return at + strlen(text) <= file.length && memcmp(file.text + at, text, strlen(text)) == 0;
}

/* Walks the segments up to the frame header: any of C0 to CF but three tables' markers. */
static weir_image_size jpeg_size(weir_span file)
{
    for (size_t at = 2; number_at(file, at, 1, true) == 0xff;) {
        const uint32_t marker = number_at(file, at + 1, 1, true);
        if (marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc)
            return (weir_image_size){number_at(file, at + 7, 2, true),
                                     number_at(file, at + 5, 2, true)};
        at += marker == 0xff ? 1 : 2 + number_at(file, at + 2, 2, true);
    }
    return (weir_image_size){0};
}

static weir_image_size webp_size(weir_span file)
{
    enum { SIDE_BITS = 14, SIDE_MASK = (1 << SIDE_BITS) - 1 };
    if (has(file, 12, "VP8X") && file.length >= 30)
        return (weir_image_size){number_at(file, 24, 3, false) + 1,
                                 number_at(file, 27, 3, false) + 1};
    if (has(file, 12, "VP8L") && file.length >= 25) {
        const uint32_t sides = number_at(file, 21, 4, false);
        return (weir_image_size){(sides & SIDE_MASK) + 1, (sides >> SIDE_BITS & SIDE_MASK) + 1};
    }
    if (!has(file, 12, "VP8 ")) return (weir_image_size){0};
    return (weir_image_size){number_at(file, 26, 2, false) & SIDE_MASK,
                             number_at(file, 28, 2, false) & SIDE_MASK};
}

static weir_image_size file_size(weir_span file)
{
    if (has(file, 0, "\x89PNG\r\n\x1a\n") && has(file, 12, "IHDR"))
        return (weir_image_size){number_at(file, 16, 4, true), number_at(file, 20, 4, true)};
    if (has(file, 0, "\xff\xd8")) return jpeg_size(file);
    if (has(file, 0, "RIFF") && has(file, 8, "WEBP")) return webp_size(file);
    return (weir_image_size){0};
}

weir_status weir_image_size_from_url(weir_span url, weir_image_size *size, weir_error *err)
{
    weir_span media_type;
    if (!weir_span_take(&url, "data:") || !weir_span_cut(&url, ";base64,", &media_type))
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "images are not fetched; give each as a base64 data URL");
    weir_buffer file = {0};
    const bool decoded = weir_base64_append(url, &file);
    const weir_status st = weir_buffer_status(&file, err);
    *size = file_size(weir_span_of_buffer(&file));
    weir_buffer_free(&file);
    if (st) return st;
    if (!decoded) return weir_fail(err, WEIR_E_ARGUMENT, "an image's URL is not valid base64");
    if (size->width && size->height) return WEIR_OK;
    return weir_fail(err, WEIR_E_ARGUMENT,
                     "an image is cut short or is not a PNG, JPEG or WebP file; convert it to one");
}

/* Reads an image's size from its header, so that a prompt can be counted without a decoder. */
#ifndef WEIR_CHAT_IMAGE_SIZE_H
#define WEIR_CHAT_IMAGE_SIZE_H

#include "text/span.h"

/* `url` is a base64 data URL of a PNG, JPEG or WebP file, whatever type it claims. The size is as
 * stored, before any EXIF rotation. */
weir_status weir_image_size_from_url(weir_span url, weir_image_size *size, weir_error *err);

#endif

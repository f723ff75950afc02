/* JPEG, PNG and WebP files as people really have them, for any of the programs. The contents decide
 * the type, never the name. Sizes and pixels are upright: an EXIF orientation is applied. */
#ifndef WEIR_IMAGES_IMAGE_FILE_H
#define WEIR_IMAGES_IMAGE_FILE_H

#include "weir.h"

enum {
    IMAGE_MAX_SIDE = 65535,
    IMAGE_MAX_MEGAPIXELS = 256,
    IMAGE_MAX_FILE_MIB = 1024,
};

typedef struct image_codec image_codec;

typedef struct {
    char *name; /* for messages; of a file, its real path */
    uint8_t *bytes;
    size_t length;
    weir_image_size size;

    const image_codec *codec;
    weir_image_size stored_size;
    uint32_t orientation;   /* EXIF's, from 1 to 8 */
    uint32_t n_channels;    /* 3, or 4 with alpha */
    uint64_t working_bytes; /* that the codec needs beside the pixels */
} image_file;

/* These two read the header only, and need no model. Close the file in any case.
 * `path` may be as a terminal pastes it: quoted, with backslashes, from "~/", or a file: URL. */
weir_status image_file_open(image_file *file, const char *path, weir_error *err);
weir_status image_file_from_bytes(image_file *file, const char *name, const void *bytes,
                                  size_t length, weir_error *err);
void image_file_close(image_file *file);

/* The caller frees `pixels->data`, which is NULL after a failure. */
weir_status image_file_decode(const image_file *file, weir_pixels *pixels, weir_error *err);

/* The most that the file, its pixels and the codec take at once. */
uint64_t image_file_decoding_bytes(const image_file *file);
/* Decodes within the model's budget, and makes an image that no longer needs the file. */
weir_status image_file_attach(const image_file *file, weir_model *model,
                              const weir_image_options *options, weir_image **image,
                              weir_error *err);

/* The path that `typed` means, malloc'd; NULL without memory. If something has exactly that name,
 * it is meant. Otherwise spaces around it, quotes, backslashes, "~/" and file: URLs are read. */
char *typed_path(const char *typed);

#endif

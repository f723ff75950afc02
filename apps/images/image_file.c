#include "images/image_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "common/files.h"
#include "images/codec.h"

#define MAX_FILE_BYTES ((size_t)IMAGE_MAX_FILE_MIB << 20)
#define MAGICK(from) "magick in." from " out.png"

/* In a signature, '?' is any byte. The first that matches counts. */
static const struct {
    const char *signature;
    const image_codec *codec;
    const char *format, *converter; /* of what is not read */
} kinds[] = {
    {"\xff\xd8\xff", .codec = &jpeg_codec},
    {"\x89PNG", .codec = &png_codec},
    {"RIFF????WEBP", .codec = &webp_codec},
    {"????ftypavi", NULL, "an AVIF image", MAGICK("avif")},
    {"????ftyphe", NULL, "a HEIC image", "heif-convert in.heic out.jpg"},
    {"????ftypmif1", NULL, "a HEIC (HEIF) image", "heif-convert in.heic out.jpg"},
    {"????ftypmsf1", NULL, "a HEIC (HEIF) image", "heif-convert in.heic out.jpg"},
    {"????ftyp", NULL, "a video", "ffmpeg -i in.mp4 -frames:v 1 out.png"},
    {"GIF8", NULL, "a GIF image", MAGICK("gif")},
    {"BM", NULL, "a BMP image", MAGICK("bmp")},
    {"II*", NULL, "a TIFF or raw image", MAGICK("tiff")},
    {"MM?*", NULL, "a TIFF or raw image", MAGICK("tiff")},
    {"\xff\x0a", NULL, "a JPEG XL image", "djxl in.jxl out.png"},
    {"????JXL ", NULL, "a JPEG XL image", "djxl in.jxl out.png"},
    {"%PDF", NULL, "a PDF document", "pdftoppm -png in.pdf page"},
    {"<svg", NULL, "an SVG drawing", MAGICK("svg")},
};

static bool starts_with(const image_file *file, const char *signature)
{
    for (size_t i = 0; signature[i]; i++)
        if (i == file->length || (signature[i] != '?' && (uint8_t)signature[i] != file->bytes[i]))
            return false;
    return true;
}

static weir_status identify(image_file *file, weir_error *err)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (!starts_with(file, kinds[i].signature)) continue;
        if (!(file->codec = kinds[i].codec))
            return image_fail(file, err, WEIR_E_UNSUPPORTED,
                              "is %s, and weir reads JPEG, PNG and WebP; convert it, as in: %s",
                              kinds[i].format, kinds[i].converter);
        if (file->codec->read_header) return WEIR_OK;
        return image_fail(file, err, WEIR_E_UNSUPPORTED,
                          "is a %s image, and this weir was built without %s; install that and run "
                          "make again",
                          file->codec->format, file->codec->library);
    }
    if (!file->length)
        return image_fail(file, err, WEIR_E_CORRUPT, "is empty; copy or save it again");
    return image_fail(file, err, WEIR_E_UNSUPPORTED,
                      "is not a JPEG, PNG or WebP image; convert it to one");
}

static weir_status fail_too_long(const image_file *file, weir_error *err)
{
    return image_fail(file, err, WEIR_E_LIMIT,
                      "is past the limit of %d MiB for an image; shrink it", IMAGE_MAX_FILE_MIB);
}

static weir_status read_header(image_file *file, weir_error *err)
{
    weir_status status = identify(file, err);
    if (status || (status = file->codec->read_header(file, err))) return status;
    if (!file->orientation) file->orientation = 1;
    const uint32_t width = file->stored_size.width, height = file->stored_size.height;
    file->size = file->orientation >= 5 ? (weir_image_size){height, width} : file->stored_size;
    if (width <= IMAGE_MAX_SIDE && height <= IMAGE_MAX_SIDE &&
        (uint64_t)width * height <= IMAGE_MAX_MEGAPIXELS * UINT64_C(1000000))
        return WEIR_OK;
    return image_fail(file, err, WEIR_E_LIMIT,
                      "is %ux%u, past the limit of %d megapixels and %d pixels a side; shrink it",
                      file->size.width, file->size.height, IMAGE_MAX_MEGAPIXELS, IMAGE_MAX_SIDE);
}

/* It may be a pipe, of unknown length. What is no image is refused from its first bytes. */
static weir_status read_stream(image_file *file, FILE *stream, weir_error *err)
{
    for (size_t capacity = 64 << 10;; capacity *= 2) {
        if (capacity > MAX_FILE_BYTES) capacity = MAX_FILE_BYTES + 1;
        uint8_t *bytes = realloc(file->bytes, capacity);
        if (!bytes) return image_fail_memory(file, err);
        file->bytes = bytes;
        file->length += fread(bytes + file->length, 1, capacity - file->length, stream);
        if (ferror(stream))
            return image_fail(file, err, WEIR_E_IO, "cannot be read: %s", strerror(errno));
        const weir_status status = identify(file, err);
        if (status || file->length < capacity) return status;
        if (file->length + bytes_left(stream) > MAX_FILE_BYTES) return fail_too_long(file, err);
    }
}

weir_status image_file_open(image_file *file, const char *path, weir_error *err)
{
    *file = (image_file){.name = typed_path(path)};
    if (!file->name) return image_fail_memory(file, err);
    FILE *stream = fopen(file->name, "rb");
    if (!stream) {
        const int reason = errno;
        if (strncmp(file->name, "http://", 7) == 0 || strncmp(file->name, "https://", 8) == 0)
            return image_fail(file, err, WEIR_E_UNSUPPORTED,
                              "is a web address, and images are not fetched; save it as a file");
        const weir_status status = reason == ENOENT ? WEIR_E_NOT_FOUND : WEIR_E_IO;
        return image_fail(file, err, status, "cannot be opened: %s", strerror(reason));
    }
    const weir_status status = read_stream(file, stream, err);
    fclose(stream);
    return status ? status : read_header(file, err);
}

weir_status image_file_from_bytes(image_file *file, const char *name, const void *bytes,
                                  size_t length, weir_error *err)
{
    *file = (image_file){.name = strdup(name)};
    if (length > MAX_FILE_BYTES) return fail_too_long(file, err);
    if (!file->name || !(file->bytes = malloc(length + 1))) return image_fail_memory(file, err);
    if (length) memcpy(file->bytes, bytes, length);
    file->length = length;
    return read_header(file, err);
}

void image_file_close(image_file *file)
{
    free(file->name);
    free(file->bytes);
    *file = (image_file){0};
}

static size_t pixel_bytes(const image_file *file)
{
    return (size_t)file->size.width * file->size.height * file->n_channels;
}

uint64_t image_file_decoding_bytes(const image_file *file)
{
    return file->length + pixel_bytes(file) + file->working_bytes;
}

weir_status image_file_decode(const image_file *file, weir_pixels *pixels, weir_error *err)
{
    *pixels = (weir_pixels){.size = sizeof *pixels,
                            .n_channels = file->n_channels,
                            .width = file->size.width,
                            .height = file->size.height};
    uint8_t *data = calloc(pixel_bytes(file), 1);
    if (!data) return image_fail_memory(file, err);
    const image_canvas canvas = canvas_over(file, data);
    const weir_status status = file->codec->decode(file, &canvas, err);
    if (status)
        free(data);
    else
        pixels->data = data;
    return status;
}

/* The expert cache grows back at once, so what was freed must really have left the process. */
static void give_back(weir_reservation *reservation)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    weir_reservation_free(reservation);
}

weir_status image_file_attach(const image_file *file, weir_model *model,
                              const weir_image_options *options, weir_image **image,
                              weir_error *err)
{
    weir_reservation *for_pixels = NULL, *for_codec = NULL;
    weir_pixels pixels = {0};
    *image = NULL;
    const uint64_t kept = file->length + pixel_bytes(file);
    weir_status status = weir_reservation_new(model, kept, &for_pixels, err);
    if (!status) status = weir_reservation_new(model, file->working_bytes, &for_codec, err);
    if (status == WEIR_E_BUDGET)
        image_error_set(file, err, status,
                        "takes %llu MiB to decode, more than the budget has to spare; raise the "
                        "budget, or shrink the image",
                        (unsigned long long)(image_file_decoding_bytes(file) >> 20) + 1);
    if (!status) status = image_file_decode(file, &pixels, err);
    give_back(for_codec);
    if (!status) status = weir_image_new(model, &pixels, options, image, err);
    free((void *)pixels.data);
    give_back(for_pixels);
    return status;
}

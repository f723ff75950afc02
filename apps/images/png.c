/* PNG, through libpng: every colour type and depth, plain or interlaced. */
#include "images/codec.h"

#define FORMAT "PNG", "libpng (libpng-dev, or libpng-devel)"

#ifndef WEIR_HAVE_PNG
const image_codec png_codec = {FORMAT, NULL, NULL};
#else
#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { SIGNATURE_BYTES = 8, CHUNK_FRAME_BYTES = 12 /* length, name and checksum */ };

typedef struct {
    png_structp png;
    png_infop info;
    uint8_t *row;
    const image_file *file;
    size_t position;
    weir_status status;
    weir_error *err;
} decoder;

static void on_error(png_structp png, png_const_charp detail)
{
    decoder *d = png_get_error_ptr(png);
    if (!d->status) d->status = image_fail_damaged(d->file, d->err, detail);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp detail) { (void)png, (void)detail; }

static png_voidp allocate(png_structp png, png_alloc_size_t bytes)
{
    decoder *d = png_get_mem_ptr(png);
    void *memory = malloc(bytes);
    if (!memory) d->status = image_fail_memory(d->file, d->err);
    return memory;
}

static void read_bytes(png_structp png, png_bytep into, size_t n)
{
    decoder *d = png_get_io_ptr(png);
    if (n > d->file->length - d->position) {
        d->status = image_fail_cut(d->file, d->err);
        png_longjmp(png, 1);
    }
    memcpy(into, d->file->bytes + d->position, n);
    d->position += n;
}

/* The EXIF chunk may follow the pixels, where libpng would find it only by decoding them. */
static uint32_t find_orientation(const image_file *file)
{
    for (size_t at = SIGNATURE_BYTES; at + CHUNK_FRAME_BYTES <= file->length;) {
        const uint8_t *chunk = file->bytes + at;
        const size_t length = png_get_uint_32(chunk);
        if (length > file->length - at - CHUNK_FRAME_BYTES) break;
        if (memcmp(chunk + 4, "eXIf", 4) == 0) return exif_orientation(chunk + 8, length);
        at += CHUNK_FRAME_BYTES + length;
    }
    return 0;
}

static void read_facts(decoder *d, void *into)
{
    image_file *file = into;
    file->stored_size = (weir_image_size){png_get_image_width(d->png, d->info),
                                          png_get_image_height(d->png, d->info)};
    const bool has_alpha = (png_get_color_type(d->png, d->info) & PNG_COLOR_MASK_ALPHA) ||
                           png_get_valid(d->png, d->info, PNG_INFO_tRNS);
    file->n_channels = has_alpha ? 4 : 3;
    file->orientation = find_orientation(file);
    file->working_bytes = UINT64_C(32) * file->stored_size.width; /* a few rows */
}

/* Each of an interlaced file's passes is a small image, spread over the whole. */
static void read_passes(decoder *d, const image_canvas *canvas)
{
    const weir_image_size size = d->file->stored_size;
    for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; pass++) {
        const uint32_t n_cols = PNG_PASS_COLS(size.width, pass);
        for (uint32_t y = 0; n_cols && y < PNG_PASS_ROWS(size.height, pass); y++) {
            png_read_row(d->png, d->row, NULL);
            canvas_put(canvas, PNG_ROW_FROM_PASS_ROW(y, pass), PNG_PASS_START_COL(pass),
                       PNG_PASS_COL_OFFSET(pass), d->row, n_cols);
        }
    }
}

static void read_pixels(decoder *d, void *canvas)
{
    png_set_expand(d->png);
    png_set_strip_16(d->png);
    png_set_gray_to_rgb(d->png);
    png_read_update_info(d->png, d->info);
    d->row = png_malloc(d->png, png_get_rowbytes(d->png, d->info));
    if (png_get_interlace_type(d->png, d->info) == PNG_INTERLACE_ADAM7) {
        read_passes(d, canvas);
        return;
    }
    for (uint32_t y = 0; y < d->file->stored_size.height; y++) {
        png_read_row(d->png, d->row, NULL);
        canvas_put(canvas, y, 0, 1, d->row, d->file->stored_size.width);
    }
}

static void guard(decoder *d, void (*work)(decoder *d, void *into), void *into)
{
    if (setjmp(png_jmpbuf(d->png))) return;
    png_set_read_fn(d->png, d, read_bytes);
    /* Our own limit on size has the better message. Text and profiles are of no use here. */
    png_set_user_limits(d->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(d->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(d->png, d->info);
    work(d, into);
}

/* Reads the header and then does `work`. */
static weir_status run(const image_file *file, void (*work)(decoder *d, void *into), void *into,
                       weir_error *err)
{
    decoder d = {.file = file, .err = err};
    d.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &d, on_error, on_warning, &d, allocate,
                                     NULL);
    if ((d.info = png_create_info_struct(d.png)))
        guard(&d, work, into);
    else
        d.status = image_fail_memory(file, err);
    png_free(d.png, d.row);
    png_destroy_read_struct(&d.png, &d.info, NULL);
    return d.status;
}

static weir_status read_header(image_file *file, weir_error *err)
{
    return run(file, read_facts, file, err);
}

static weir_status decode(const image_file *file, const image_canvas *canvas, weir_error *err)
{
    return run(file, read_pixels, (void *)canvas, err);
}

const image_codec png_codec = {FORMAT, read_header, decode};
#endif

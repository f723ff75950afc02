/* JPEG, through libjpeg-turbo: baseline and progressive; grey, colour and CMYK. */
#include "images/codec.h"

#define FORMAT "JPEG", "libjpeg-turbo (libjpeg-dev, or libjpeg-turbo-devel)"

#ifndef WEIR_HAVE_JPEG
const image_codec jpeg_codec = {FORMAT, NULL, NULL};
#else
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>
/* Its list of codes depends on the settings above. */
#include <jerror.h>

/* Encoders write about ten. Each is a pass over the whole image, however few bytes it takes. */
enum { MAX_SCANS = 200, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, since callbacks are given only this */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    const image_file *file;
    weir_status status;
    weir_error *err;
} decoder;

static weir_status explain(decoder *d)
{
    char detail[JMSG_LENGTH_MAX];
    d->errors.format_message((j_common_ptr)&d->jpeg, detail);
    switch (d->errors.msg_code) {
    case JWRN_JPEG_EOF: return image_fail_cut(d->file, d->err);
    case JERR_OUT_OF_MEMORY: return image_fail_memory(d->file, d->err);
    case JERR_IMAGE_TOO_BIG:
        return image_fail(d->file, d->err, WEIR_E_LIMIT, "is past the limit (%s); shrink it",
                          detail);
    case JERR_BAD_PRECISION:
    case JERR_CONVERSION_NOTIMPL:
    case JERR_SOF_UNSUPPORTED:
        return image_fail(d->file, d->err, WEIR_E_UNSUPPORTED,
                          "is a rare kind of JPEG (%s); convert it to PNG", detail);
    default: return image_fail_damaged(d->file, d->err, detail);
    }
}

static void on_error(j_common_ptr common)
{
    decoder *d = (decoder *)common;
    d->status = explain(d);
    longjmp(d->escape, 1);
}

/* Where data is missing, the library warns and paints grey. A model should not be shown that.
 * Its other warnings are about blemishes that many cameras' files have. */
static void on_message(j_common_ptr common, int level)
{
    const int code = common->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(common);
}

static void on_progress(j_common_ptr common)
{
    decoder *d = (decoder *)common;
    if (d->jpeg.input_scan_number <= MAX_SCANS) return;
    d->status = image_fail(d->file, d->err, WEIR_E_LIMIT,
                           "is past the limit of %d progressive scans; save it again", MAX_SCANS);
    longjmp(d->escape, 1);
}

static void read_facts(decoder *d, void *into)
{
    image_file *file = into;
    file->stored_size = (weir_image_size){d->jpeg.image_width, d->jpeg.image_height};
    file->n_channels = 3;
    for (jpeg_saved_marker_ptr m = d->jpeg.marker_list; m && !file->orientation; m = m->next)
        file->orientation = exif_orientation(m->data, m->data_length);
    /* A few rows of blocks; with several scans, every coefficient. */
    file->working_bytes = UINT64_C(256) * d->jpeg.image_width;
    for (int c = 0; jpeg_has_multiple_scans(&d->jpeg) && c < d->jpeg.num_components; c++) {
        const jpeg_component_info *plane = &d->jpeg.comp_info[c];
        file->working_bytes += sizeof(JBLOCK) * (plane->width_in_blocks + MAX_SAMP_FACTOR) *
                               (plane->height_in_blocks + MAX_SAMP_FACTOR);
    }
}

/* In place. Files follow Photoshop in storing inks inverted, so 255 is bare paper. */
static void inks_to_rgb(uint8_t *row, size_t width)
{
    for (size_t x = 0; x < width; x++) {
        const unsigned paper = row[4 * x + 3];
        for (size_t c = 0; c < 3; c++)
            row[3 * x + c] = (uint8_t)((row[4 * x + c] * paper + 127) / 255);
    }
}

static void read_pixels(decoder *d, void *canvas)
{
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    const bool has_inks = jpeg->out_color_space == JCS_CMYK;
    if (!has_inks) jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY row =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    for (uint32_t y = 0; y < jpeg->output_height; y++) {
        jpeg_read_scanlines(jpeg, row, 1);
        if (has_inks) inks_to_rgb(*row, jpeg->output_width);
        canvas_put(canvas, y, 0, 1, *row, jpeg->output_width);
    }
}

/* Reads the header and then does `work`. The decoder is the caller's, so that a jump keeps it. */
static weir_status run(decoder *d, void (*work)(decoder *d, void *into), void *into)
{
    d->jpeg.err = jpeg_std_error(&d->errors);
    d->errors.error_exit = on_error;
    d->errors.emit_message = on_message;
    d->progress.progress_monitor = on_progress;
    if (!setjmp(d->escape)) {
        jpeg_create_decompress(&d->jpeg);
        d->jpeg.progress = &d->progress;
        jpeg_mem_src(&d->jpeg, d->file->bytes, d->file->length);
        jpeg_save_markers(&d->jpeg, EXIF_MARKER, UINT16_MAX);
        jpeg_read_header(&d->jpeg, TRUE);
        work(d, into);
    }
    jpeg_destroy_decompress(&d->jpeg);
    return d->status;
}

static weir_status read_header(image_file *file, weir_error *err)
{
    return run(&(decoder){.file = file, .err = err}, read_facts, file);
}

static weir_status decode(const image_file *file, const image_canvas *canvas, weir_error *err)
{
    return run(&(decoder){.file = file, .err = err}, read_pixels, (void *)canvas);
}

const image_codec jpeg_codec = {FORMAT, read_header, decode};
#endif

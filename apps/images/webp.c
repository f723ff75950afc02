/* WebP, through libwebp: lossy, lossless, and the first frame of an animation. */
#include "images/codec.h"

#define FORMAT "WebP", "libwebp (libwebp-dev, or libwebp-devel)"

#ifndef WEIR_HAVE_WEBP
const image_codec webp_codec = {FORMAT, NULL, NULL};
#else
#include <webp/decode.h>
#include <webp/demux.h>

/* The first frame's data lies in the file, so it outlives the parser. */
typedef struct {
    weir_image_size canvas;
    uint32_t orientation;
    WebPIterator frame;
} contents;

static bool is_cut(const image_file *file)
{
    const uint8_t *size = file->bytes + 4; /* of all that follows it */
    return (size[0] | size[1] << 8 | size[2] << 16 | (uint32_t)size[3] << 24) > file->length - 8;
}

static weir_status parse(const image_file *file, contents *c, weir_error *err)
{
    *c = (contents){0};
    if (is_cut(file)) return image_fail_cut(file, err);
    WebPDemuxer *parser = WebPDemux(&(WebPData){file->bytes, file->length});
    const bool has_frame = parser && WebPDemuxGetFrame(parser, 1, &c->frame);
    if (has_frame) {
        c->canvas = (weir_image_size){WebPDemuxGetI(parser, WEBP_FF_CANVAS_WIDTH),
                                      WebPDemuxGetI(parser, WEBP_FF_CANVAS_HEIGHT)};
        WebPChunkIterator exif;
        if (WebPDemuxGetChunk(parser, "EXIF", 1, &exif))
            c->orientation = exif_orientation(exif.chunk.bytes, exif.chunk.size);
        WebPDemuxReleaseChunkIterator(&exif);
        WebPDemuxReleaseIterator(&c->frame);
    }
    WebPDemuxDelete(parser);
    return has_frame ? WEIR_OK : image_fail_damaged(file, err, "its chunks are malformed");
}

static weir_status read_header(image_file *file, weir_error *err)
{
    contents c;
    const weir_status status = parse(file, &c, err);
    const uint64_t area = (uint64_t)c.frame.width * (uint64_t)c.frame.height;
    const bool fills_canvas = area == (uint64_t)c.canvas.width * c.canvas.height;
    file->stored_size = c.canvas;
    file->orientation = c.orientation;
    file->n_channels = c.frame.has_alpha || !fills_canvas ? 4 : 3;
    /* The frame; the lossless decoder's copy of it; a plane of alpha, and the tables of codes. */
    file->working_bytes = area * (file->n_channels + 4 + 2);
    return status;
}

static weir_status decode(const image_file *file, const image_canvas *canvas, weir_error *err)
{
    contents c;
    WebPDecoderConfig config;
    const weir_status status = parse(file, &c, err);
    if (status) return status;
    if (!WebPInitDecoderConfig(&config))
        return image_fail(file, err, WEIR_E_UNSUPPORTED,
                          "cannot be decoded: libwebp has changed; run make again");
    config.output.colorspace = file->n_channels == 4 ? MODE_RGBA : MODE_RGB;
    const VP8StatusCode code = WebPDecode(c.frame.fragment.bytes, c.frame.fragment.size, &config);
    if (code == VP8_STATUS_OUT_OF_MEMORY) return image_fail_memory(file, err);
    const WebPRGBABuffer *rows = &config.output.u.RGBA;
    const bool decoded = code == VP8_STATUS_OK && config.output.width == c.frame.width &&
                         config.output.height == c.frame.height;
    for (int y = 0; decoded && y < c.frame.height; y++)
        canvas_put(canvas, (uint32_t)(c.frame.y_offset + y), (uint32_t)c.frame.x_offset, 1,
                   rows->rgba + (ptrdiff_t)y * rows->stride, (uint32_t)c.frame.width);
    WebPFreeDecBuffer(&config.output);
    return decoded ? WEIR_OK : image_fail_damaged(file, err, "its pixels cannot be decoded");
}

const image_codec webp_codec = {FORMAT, read_header, decode};
#endif

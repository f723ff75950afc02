/* The files that the program parses: an image's header and EXIF data, a text in any encoding, and a
 * saved conversation. */
#include <unistd.h>

#include "chat/session.h"
#include "fuzz/harness.h"
#include "images/codec.h"

static void check_image(const uint8_t *data, size_t size)
{
    image_file file;
    weir_error err;
    REQUIRE(exif_orientation(data, size) <= 8);
    if (accepted(image_file_from_bytes(&file, "image", data, size, &err), &err) &&
        (uint64_t)file.size.width * file.size.height <= 4096) {
        weir_pixels pixels;
        if (accepted(image_file_decode(&file, &pixels, &err), &err))
            REQUIRE(pixels.width == file.size.width && pixels.height == file.size.height);
        free((void *)pixels.data);
    }
    image_file_close(&file);
}

static void check_text(const uint8_t *data, size_t size)
{
    byte_buffer text = {.data = calloc(size + 1, 1), .length = size};
    weir_error err;
    memcpy(text.data, data, size);
    if (accepted(normalise_text(&text, "text", &err), &err))
        for (size_t at = 0, width; at < text.length; at += width) {
            const uint32_t character = utf8_next(text.data + at, text.length - at, &width);
            REQUIRE(character != NOT_UTF8 && character != '\r');
        }
    free(text.data);
}

static void check_session(const uint8_t *data, size_t size)
{
    char path[] = "/tmp/weir-fuzz-XXXXXX";
    const int file = mkstemp(path);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size && !close(file));
    conversation talk = {0};
    weir_error err;
    if (accepted(session_read(path, &talk, &err), &err))
        REQUIRE(talk.reply_start <= talk.ids.count);
    conversation_free(&talk);
    unlink(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_image(data, size);
    check_text(data, size);
    if (memchr(data, '{', WEIR_MIN(size, 8))) check_session(data, size);
    return 0;
}

#include "chat/keys.h"

#include <string.h>

#include "common/console.h"
#include "common/files.h"
#include "common/messages.h"
#include "input.h"

enum { MAX_PENDING_BYTES = 1 << 30 };

/* False if no more came. */
static bool read_more(key_source *keys)
{
    char piece[4096];
    weir_error unwanted;
    if (keys->n_taken == keys->pending.length) keys->n_taken = keys->pending.length = 0;
    const size_t n = stdin_read(piece, sizeof piece);
    return n && !text_append(&keys->pending, piece, n, &unwanted);
}

int keys_next(key_source *keys)
{
    if (keys->n_taken == keys->pending.length && !read_more(keys)) return NO_KEY;
    return (unsigned char)keys->pending.data[keys->n_taken++];
}

static weir_status too_long(weir_error *err)
{
    return fail(err, WEIR_E_LIMIT, "standard input is too long: it must be under 1 GiB");
}

weir_status keys_detect_encoding(key_source *keys, weir_error *err)
{
    const byte_buffer *text = &keys->pending;
    if (bytes_left(stdin) >= MAX_PENDING_BYTES) return too_long(err);
    if (!read_more(keys) || text->length < 2) return WEIR_OK;
    if (text->data[0] && text->data[1] && memcmp(text->data, "\xff\xfe", 2) &&
        memcmp(text->data, "\xfe\xff", 2))
        return WEIR_OK;
    while (read_more(keys))
        if (text->length > MAX_PENDING_BYTES) return too_long(err);
    return normalise_text(&keys->pending, "standard input", err);
}

weir_status keys_read_line(key_source *keys, byte_buffer *line, weir_error *err)
{
    while (keys->n_taken < keys->pending.length || read_more(keys)) {
        const char *start = keys->pending.data + keys->n_taken;
        const size_t n_left = keys->pending.length - keys->n_taken;
        const char *end = memchr(start, '\n', n_left);
        const size_t length = end ? (size_t)(end - start) : n_left;
        keys->n_taken += length + (end != NULL);
        const weir_status status = line->length > MAX_PENDING_BYTES
                                       ? too_long(err)
                                       : text_append(line, start, length, err);
        if (status || end) return status;
    }
    return WEIR_OK;
}

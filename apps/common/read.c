#include "common/read.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/console.h"
#include "common/files.h"
#include "common/interrupt.h"
#include "common/messages.h"

#define PIECE_BYTES ((size_t)1 << 16)

typedef struct {
    size_t bytes; /* a file has fewer */
    const char *rule;
} size_limit;

static const size_limit any_input = {(size_t)1 << 30, "input must be under 1 GiB"};
/* In UTF-16 a line end takes four bytes, and becomes one. */
static const size_limit short_input = {(size_t)5 << 20, "a schema or a template is at most 1 MiB"};

const char *input_name(const char *path) { return strcmp(path, "-") ? path : "standard input"; }

static weir_status read_stream(FILE *stream, const char *name, size_limit limit, byte_buffer *bytes,
                               weir_error *err)
{
    const uint64_t known = bytes_left(stream);
    while (known < limit.bytes && bytes->length < limit.bytes) {
        const size_t piece = bytes->length ? PIECE_BYTES : known + 1;
        if (!bytes_reserve(bytes, piece))
            return fail(err, WEIR_E_MEMORY, "%s does not fit in memory; give a part of it", name);
        bytes->length += fread(bytes->data + bytes->length, 1, piece, stream);
        bytes->data[bytes->length] = '\0';
        if (ferror(stream)) return fail_errno(err, "read", name);
        if (feof(stream) && bytes->length < limit.bytes) return WEIR_OK;
    }
    return fail(err, WEIR_E_LIMIT, "%s is too long: %s", name, limit.rule);
}

/* The C library would not decode what is typed at Windows' console. */
static weir_status read_typed(byte_buffer *bytes, weir_error *err)
{
    char piece[4096];
    weir_status status = text_append(bytes, "", 0, err);
    for (size_t n; !status && (n = stdin_read(piece, sizeof piece));)
        status = text_append(bytes, piece, n, err);
    return interrupted() ? fail(err, WEIR_E_CANCELLED, "interrupted") : status;
}

static weir_status read_within(const char *path, size_limit limit, byte_buffer *bytes,
                               weir_error *err)
{
    *bytes = (byte_buffer){0};
    if (!strcmp(path, "-") && isatty(STDIN_FILENO)) return read_typed(bytes, err);
    if (!strcmp(path, "-")) return read_stream(stdin, input_name(path), limit, bytes, err);
    FILE *file = fopen(path, "rb");
    if (!file) return fail_errno(err, "open", path);
    const weir_status status = read_stream(file, path, limit, bytes, err);
    fclose(file);
    return status;
}

weir_status read_bytes(const char *path, byte_buffer *bytes, weir_error *err)
{
    return read_within(path, any_input, bytes, err);
}

weir_status read_short_text(const char *path, byte_buffer *text, weir_error *err)
{
    const weir_status status = read_within(path, short_input, text, err);
    return status ? status : normalise_text(text, input_name(path), err);
}

weir_status read_text(const char *path, byte_buffer *text, weir_error *err)
{
    const weir_status status = read_bytes(path, text, err);
    return status ? status : normalise_text(text, input_name(path), err);
}

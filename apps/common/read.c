#include "common/read.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/files.h"
#include "common/messages.h"

#define MAX_INPUT_BYTES ((size_t)1 << 30)
#define PIECE_BYTES ((size_t)1 << 16)

const char *input_name(const char *path) { return strcmp(path, "-") ? path : "standard input"; }

static weir_status read_stream(FILE *stream, const char *name, byte_buffer *bytes, weir_error *err)
{
    const uint64_t known = bytes_left(stream);
    while (known < MAX_INPUT_BYTES && bytes->length < MAX_INPUT_BYTES) {
        const size_t piece = bytes->length ? PIECE_BYTES : known + 1;
        if (!bytes_reserve(bytes, piece))
            return fail(err, WEIR_E_MEMORY, "%s does not fit in memory; give a part of it", name);
        bytes->length += fread(bytes->data + bytes->length, 1, piece, stream);
        bytes->data[bytes->length] = '\0';
        if (ferror(stream)) return fail_errno(err, "read", name);
        if (feof(stream) && bytes->length < MAX_INPUT_BYTES) return WEIR_OK;
    }
    return fail(err, WEIR_E_LIMIT, "%s is too long: input must be under 1 GiB", name);
}

weir_status read_bytes(const char *path, byte_buffer *bytes, weir_error *err)
{
    *bytes = (byte_buffer){0};
    if (!strcmp(path, "-")) return read_stream(stdin, input_name(path), bytes, err);
    FILE *file = fopen(path, "rb");
    if (!file) return fail_errno(err, "open", path);
    const weir_status status = read_stream(file, path, bytes, err);
    fclose(file);
    return status;
}

weir_status read_text(const char *path, byte_buffer *text, weir_error *err)
{
    const weir_status status = read_bytes(path, text, err);
    return status ? status : normalise_text(text, input_name(path), err);
}

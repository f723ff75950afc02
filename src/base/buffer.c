#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

bool weir_quota_take(weir_quota *quota, uint64_t bytes)
{
    if (!quota) return true;
    const bool fits = bytes <= quota->most - quota->held;
    if (fits) quota->held += bytes;
    quota->was_exceeded |= !fits;
    return fits;
}

void *weir_buffer_extend(weir_buffer *buffer, size_t bytes)
{
    if (bytes > SIZE_MAX / 4 - buffer->length) buffer->failed = true;
    if (buffer->failed) return NULL;
    const size_t needed = buffer->length + bytes + 1;
    if (!buffer->data || needed > buffer->capacity) {
        const size_t capacity = WEIR_MAX(needed, buffer->capacity + buffer->capacity / 2 + 64);
        const bool fits = weir_quota_take(buffer->quota, capacity);
        char *data = fits ? realloc(buffer->data, capacity) : NULL;
        if (fits && buffer->quota) buffer->quota->held -= data ? buffer->capacity : capacity;
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->length += bytes;
    buffer->data[buffer->length] = '\0';
    return buffer->data + buffer->length - bytes;
}

void *weir_buffer_zeros(weir_buffer *buffer, size_t bytes)
{
    void *room = weir_buffer_extend(buffer, bytes);
    return room ? memset(room, 0, bytes) : NULL;
}

void weir_buffer_append(weir_buffer *buffer, const void *data, size_t bytes)
{
    void *room = weir_buffer_extend(buffer, bytes);
    if (room && bytes) memcpy(room, data, bytes);
}

void weir_buffer_append_text(weir_buffer *buffer, const char *text)
{
    weir_buffer_append(buffer, text, strlen(text));
}

void weir_buffer_printf(weir_buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *room = weir_buffer_extend(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (!room) return;
    va_start(args, format);
    vsnprintf(room, (size_t)length + 1, format, args);
    va_end(args);
}

void weir_buffer_truncate(weir_buffer *buffer, size_t length)
{
    if (length >= buffer->length) return;
    buffer->length = length;
    buffer->data[length] = '\0';
}

weir_status weir_buffer_status(const weir_buffer *buffer, weir_error *err)
{
    return buffer->failed ? weir_fail_memory(err) : WEIR_OK;
}

void weir_buffer_free(weir_buffer *buffer)
{
    free(buffer->data);
    if (buffer->quota) buffer->quota->held -= buffer->capacity;
    *buffer = (weir_buffer){.quota = buffer->quota};
}

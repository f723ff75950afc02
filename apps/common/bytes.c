#include "common/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

bool bytes_reserve(byte_buffer *buffer, size_t more)
{
    if (buffer->length + more < buffer->capacity) return true;
    const size_t capacity = buffer->length + more + buffer->length / 2 + 64;
    char *grown = realloc(buffer->data, capacity);
    if (!grown) return false;
    grown[buffer->length] = '\0';
    buffer->data = grown;
    buffer->capacity = capacity;
    return true;
}

void bytes_free(byte_buffer *buffer)
{
    free(buffer->data);
    *buffer = (byte_buffer){0};
}

weir_status text_append(byte_buffer *text, const char *more, size_t length, weir_error *err)
{
    if (!bytes_reserve(text, length)) return fail_memory(err);
    if (length) memcpy(text->data + text->length, more, length);
    text->data[text->length += length] = '\0';
    return WEIR_OK;
}

void bytes_add(byte_buffer *buffer, const void *data, size_t length)
{
    weir_error ignored;
    if (length && !buffer->failed) buffer->failed = text_append(buffer, data, length, &ignored);
}

void bytes_printf(byte_buffer *buffer, const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    buffer->failed |= length < 0;
    if (length < 0) return;
    bytes_add(buffer, text, (size_t)length);
    free(text);
}

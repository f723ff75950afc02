/* A growing array of bytes. Zero-initialise it. A failed allocation sticks in `failed` and later
 * appends do nothing, so that a writer checks once at the end. */
#ifndef WEIR_BASE_BUFFER_H
#define WEIR_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

typedef struct {
    char *data; /* malloc'd; a NUL follows the last byte; NULL until the first append */
    size_t length;
    size_t capacity;
    bool failed;
} weir_buffer;

/* Adds `bytes` unset bytes and returns them, or NULL. */
void *weir_buffer_extend(weir_buffer *buffer, size_t bytes);
void weir_buffer_append(weir_buffer *buffer, const void *data, size_t bytes);
void weir_buffer_append_text(weir_buffer *buffer, const char *text);
void weir_buffer_printf(weir_buffer *buffer, const char *format, ...) WEIR_PRINTF(2);
void weir_buffer_truncate(weir_buffer *buffer, size_t length);
weir_status weir_buffer_status(const weir_buffer *buffer, weir_error *err);
void weir_buffer_free(weir_buffer *buffer);

#endif

/* A growing array of bytes. Zero-initialise it. A failed allocation sticks in `failed` and later
 * appends do nothing, so that a writer checks once at the end. */
#ifndef WEIR_BASE_BUFFER_H
#define WEIR_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

/* A limit on what several buffers hold together. One that grows counts twice while it may move. */
typedef struct {
    uint64_t most, held; /* bytes */
    bool was_exceeded;
} weir_quota;

/* Adds to `held`, unless that would pass `most`. NULL admits anything. */
bool weir_quota_take(weir_quota *quota, uint64_t bytes);

typedef struct {
    char *data; /* malloc'd; a NUL follows the last byte; NULL until the first append */
    size_t length;
    size_t capacity;
    bool failed;
    weir_quota *quota; /* may be NULL; past it, an allocation fails */
} weir_buffer;

/* Adds `bytes` unset bytes and returns them, or NULL. */
void *weir_buffer_extend(weir_buffer *buffer, size_t bytes);
/* The same, and clears them. */
void *weir_buffer_zeros(weir_buffer *buffer, size_t bytes);
void weir_buffer_append(weir_buffer *buffer, const void *data, size_t bytes);
void weir_buffer_append_text(weir_buffer *buffer, const char *text);
void weir_buffer_printf(weir_buffer *buffer, const char *format, ...) WEIR_PRINTF(2);
void weir_buffer_truncate(weir_buffer *buffer, size_t length);
weir_status weir_buffer_status(const weir_buffer *buffer, weir_error *err);
void weir_buffer_free(weir_buffer *buffer);

#endif

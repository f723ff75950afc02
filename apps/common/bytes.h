/* A growing buffer of bytes or text. Zero-initialise it. */
#ifndef WEIR_COMMON_BYTES_H
#define WEIR_COMMON_BYTES_H

#include <stdbool.h>

#include "common/macros.h"
#include "weir.h"

typedef struct {
    char *data; /* malloc'd, with a NUL after the last byte; NULL until something is added */
    size_t length;
    size_t capacity; /* the NUL included; 0 is always safe */
    bool failed;
} byte_buffer;

/* Makes room for `more` bytes and a NUL. */
bool bytes_reserve(byte_buffer *buffer, size_t more);
void bytes_free(byte_buffer *buffer);

/* A failed allocation sticks in `failed`, to be checked once. */
void bytes_add(byte_buffer *buffer, const void *data, size_t length);
void bytes_printf(byte_buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* This reports its own failure. Afterwards `data` is not NULL, even if `length` is 0. */
weir_status text_append(byte_buffer *text, const char *more, size_t length, weir_error *err);

#endif

/* Reads the whole of a user's file. */
#ifndef WEIR_COMMON_READ_H
#define WEIR_COMMON_READ_H

#include "common/encoding.h"

/* A `path` of "-" is standard input. Free the result whatever the status. */
const char *input_name(const char *path);
weir_status read_bytes(const char *path, byte_buffer *bytes, weir_error *err);
weir_status read_text(const char *path, byte_buffer *text, weir_error *err); /* normalised */
/* For a schema or a template, of which the library takes 1 MiB. */
weir_status read_short_text(const char *path, byte_buffer *text, weir_error *err);

#endif

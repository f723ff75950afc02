/* Standard input, byte by byte, in a way that Ctrl-C can end. */
#ifndef WEIR_CLI_CHAT_KEYS_H
#define WEIR_CLI_CHAT_KEYS_H

#include "common/encoding.h"

enum { NO_KEY = -1 };

/* Zero-initialise it, and free `pending.data`. */
typedef struct {
    byte_buffer pending;
    size_t n_taken;
} key_source;

/* NO_KEY at the end of the input, or after Ctrl-C. */
int keys_next(key_source *keys);

/* For a pipe or file: if it is in UTF-16, reads all of it and decodes it. */
weir_status keys_detect_encoding(key_source *keys, weir_error *err);

/* Appends a line, without its end. `data` stays NULL if there is none. */
weir_status keys_read_line(key_source *keys, byte_buffer *line, weir_error *err);

#endif

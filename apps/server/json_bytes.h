/* Between JSON values and byte buffers. */
#ifndef WEIR_SERVER_JSON_BYTES_H
#define WEIR_SERVER_JSON_BYTES_H

#include <jansson.h>

#include "common/bytes.h"

/* Takes over `value`. NULL counts as a failed allocation. */
void bytes_add_json(byte_buffer *buffer, json_t *value);

/* A new JSON string, or NULL. */
json_t *bytes_string(const byte_buffer *buffer);
/* The same for a message or a name. If it is not UTF-8, all but ASCII becomes '?'. */
json_t *lenient_string(const char *text);

#endif

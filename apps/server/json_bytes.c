#include "json_bytes.h"

#include <stdlib.h>
#include <string.h>

static int add_dumped(const char *text, size_t length, void *buffer)
{
    bytes_add(buffer, text, length);
    return 0;
}

void bytes_add_json(byte_buffer *buffer, json_t *value)
{
    if (!value || json_dump_callback(value, add_dumped, buffer, JSON_COMPACT | JSON_ENCODE_ANY))
        buffer->failed = true;
    json_decref(value);
}

json_t *bytes_string(const byte_buffer *buffer)
{
    return buffer->failed ? NULL : json_stringn(buffer->data ? buffer->data : "", buffer->length);
}

json_t *lenient_string(const char *text)
{
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);
    if (!ascii) return string;
    for (char *c = ascii; *c; c++)
        if (*c & 0x80) *c = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

#include "bytes.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void bytes_add(byte_run *run, const void *data, size_t length)
{
    if (run->failed || !length) return;
    if (length >= run->capacity - run->length) {
        const size_t capacity = run->length + length + run->length / 2 + 64;
        char *grown = realloc(run->data, capacity);
        if ((run->failed = !grown)) return;
        run->data = grown;
        run->capacity = capacity;
    }
    memcpy(run->data + run->length, data, length);
    run->data[run->length += length] = '\0';
}

void bytes_printf(byte_run *run, const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    run->failed |= length < 0;
    if (length < 0) return;
    bytes_add(run, text, (size_t)length);
    free(text);
}

static int add_dumped(const char *text, size_t length, void *run)
{
    bytes_add(run, text, length);
    return 0;
}

void bytes_add_json(byte_run *run, json_t *value)
{
    if (!value || json_dump_callback(value, add_dumped, run, JSON_COMPACT | JSON_ENCODE_ANY))
        run->failed = true;
    json_decref(value);
}

void bytes_free(byte_run *run)
{
    free(run->data);
    *run = (byte_run){0};
}

json_t *bytes_string(const byte_run *run)
{
    return run->failed ? NULL : json_stringn(run->data ? run->data : "", run->length);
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

#include "hub/headers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/decimal.h"

static const char *value_of(const char *line, const char *name)
{
    const size_t length = strlen(name);
    return strncasecmp(line, name, length) ? NULL : line + length + strspn(line + length, " \t");
}

static uint64_t size_at(const char *text)
{
    uint64_t size;
    return text && take_decimal(&text, INT64_MAX, &size) ? size : UNKNOWN_SIZE;
}

static void copy_etag(char *to, size_t capacity, const char *value)
{
    if (!strncmp(value, "W/", 2)) value += 2;
    value += *value == '"';
    snprintf(to, capacity, "%.*s", (int)strcspn(value, "\""), value);
}

/* Such as `"api";r=0;t=55`: no requests remain, for 55 seconds. */
static uint64_t reset_time(const char *value)
{
    uint64_t remaining = UNKNOWN_SIZE, seconds = UNKNOWN_SIZE;
    while ((value = strchr(value, ';'))) {
        value += 1 + strspn(value + 1, " ");
        if (value_of(value, "r=")) remaining = size_at(value + 2);
        if (value_of(value, "t=")) seconds = size_at(value + 2);
    }
    return remaining == 0 && seconds != UNKNOWN_SIZE ? seconds + 1 : 0;
}

void headers_take(http_headers *headers, const char *bytes, size_t length)
{
    char line[512] = "";
    memcpy(line, bytes, length < sizeof line ? length : sizeof line - 1);
    line[strcspn(line, "\r\n")] = '\0';
    const char *value, *rest;
    if (!strncmp(line, "HTTP/", 5) && (rest = strchr(line, ' '))) {
        *headers = (http_headers){.status = strtol(rest, NULL, 10),
                                  .content_length = UNKNOWN_SIZE,
                                  .linked_size = UNKNOWN_SIZE,
                                  .range_first = UNKNOWN_SIZE,
                                  .range_total = UNKNOWN_SIZE};
    } else if ((value = value_of(line, "Content-Length:"))) {
        headers->content_length = size_at(value);
    } else if ((value = value_of(line, "X-Linked-Size:"))) {
        headers->linked_size = size_at(value);
    } else if ((value = value_of(line, "Content-Range:")) && (rest = strchr(value, '/'))) {
        headers->range_first = size_at(value_of(value, "bytes"));
        headers->range_total = size_at(rest + 1);
    } else if ((value = value_of(line, "ETag:"))) {
        copy_etag(headers->etag, sizeof headers->etag, value);
    } else if ((value = value_of(line, "X-Linked-Etag:"))) {
        copy_etag(headers->linked_etag, sizeof headers->linked_etag, value);
    } else if ((value = value_of(line, "RateLimit:"))) {
        headers->reset_seconds = reset_time(value);
    } else if ((value = value_of(line, "X-Error-Code:"))) {
        snprintf(headers->code, sizeof headers->code, "%s", value);
    } else if ((value = value_of(line, "X-Error-Message:"))) {
        snprintf(headers->explanation, sizeof headers->explanation, "%s", value);
    }
}

/* What the headers of an HTTP answer say. */
#ifndef WEIR_HUB_HEADERS_H
#define WEIR_HUB_HEADERS_H

#include "common/files.h"

typedef struct {
    long status; /* 0 if no answer came */
    uint64_t content_length, linked_size;
    uint64_t range_first, range_total; /* of Content-Range */
    uint64_t reset_seconds;            /* until the hub's rate limit lifts; 0 if not stated */
    char etag[128], linked_etag[128];  /* without quotes */
    char code[32], explanation[256];   /* the hub's X-Error-Code and X-Error-Message */
} http_headers;

/* Takes one line, which need not end in a NUL. A status line starts afresh. */
void headers_take(http_headers *headers, const char *bytes, size_t length);

#endif

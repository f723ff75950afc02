/* One HTTP exchange, redirects included, over a pool of connections that threads share. The token
 * goes only to the hub's own scheme, host and port. */
#ifndef WEIR_CLI_HUB_HTTP_H
#define WEIR_CLI_HUB_HTTP_H

#include <stdbool.h>

#include "files.h"

typedef struct http_client http_client;

/* `token` may be NULL. Call http_close whatever the result. */
weir_status http_open(const char *hub_url, const char *token, http_client **client,
                      weir_error *err);
void http_close(http_client *client);

/* Ends the exchanges in flight, and all later ones, as Ctrl-C does. */
void http_stop(http_client *client);
bool http_stopped(const http_client *client);

/* Whether any server has answered yet. */
bool http_reached(const http_client *client);

typedef struct {
    long status; /* 0 if no answer came */
    uint64_t content_length, linked_size;
    uint64_t range_first, range_total; /* of Content-Range */
    char etag[128];
    char explanation[256]; /* the hub's X-Error-Message */
} http_headers;

typedef struct http_exchange {
    /* The request. A HEAD ends at a redirect that states the file's size. */
    const char *url;
    bool head;
    uint64_t offset, length; /* a range, unless `length` is 0 */
    /* Receives the body of a 2xx answer, after its headers; false ends the exchange. */
    bool (*on_body)(const struct http_exchange *exchange, const char *bytes, size_t length);
    void *user;

    /* The answer. */
    http_headers headers;
    char *location;      /* malloc'd: where the redirects led */
    double retry_after;  /* seconds; 0 if not stated */
    const char *failure; /* why the transfer broke, or NULL */
    bool hopeless;       /* trying again cannot mend that failure */
} http_exchange;

/* Fails only for lack of memory or after a stop; the rest is in the answer. Free `location`. */
weir_status http_perform(http_client *client, http_exchange *exchange, weir_error *err);

/* Percent-encodes a path, or with `keep_slashes` false one segment. Malloc'd, or NULL. */
char *http_escape(const char *text, bool keep_slashes);

#endif

/* One HTTP exchange, redirects included, over a pool of connections that threads share. The token
 * goes only to the hub's own scheme, host and port. */
#ifndef WEIR_HUB_HTTP_H
#define WEIR_HUB_HTTP_H

#include "hub/digest.h"
#include "hub/headers.h"
#include "hub/settings.h"

typedef struct http_client http_client;

/* Reads its settings from the environment. Call http_close whatever the result. */
weir_status http_open(http_client **client, weir_error *err);
void http_close(http_client *client);
const hub_settings *http_settings(const http_client *client);

/* While it is stopped, exchanges end at once, as they do after Ctrl-C. */
void http_set_stopped(http_client *client, bool stopped);
bool http_stopped(const http_client *client);

/* Whether any server has answered yet. */
bool http_reached(const http_client *client);
/* Whether the hub has answered the token with 401. It is then not sent again. */
bool http_token_refused(const http_client *client);
/* Seconds since it was opened, counting any that the machine slept. */
double http_age(const http_client *client);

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
    file_hash hash;      /* as the hub itself stated it on the way; a store's ETag is not one */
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

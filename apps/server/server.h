/* The HTTP server behind `weir serve`. docs/server.md describes its routes. */
#ifndef WEIR_SERVER_SERVER_H
#define WEIR_SERVER_SERVER_H

#include <stdbool.h>

#include "weir.h"

/* The server borrows every string. */
typedef struct {
    const char *host;
    uint16_t port;       /* 0: any that is free */
    const char *api_key; /* NULL: none is asked for */
    const char *model_id;
    const char *const *hosts, *const *origins; /* allowed, beside the server's own; "*" is any */
    uint32_t n_hosts, n_origins;

    uint32_t n_parallel, n_queued; /* the most requests that run, and that wait */
    uint64_t max_body_bytes;
    uint32_t idle_seconds;
    double keep_alive_seconds;

    uint32_t image_positions; /* as weir_image_options.max_positions */
    uint32_t effort;          /* a weir_effort, for requests that name none */
    bool no_speculation;
    bool parses_special; /* for raw prompts that do not say */

    weir_log log;
    bool is_quiet; /* no line for each request */
} server_options;

typedef struct server server;

/* Starts to listen. Until server_run, requests are told that the model is loading. */
weir_status server_open(const server_options *options, server **out, weir_error *err);
void server_close(server *s);

/* Such as "http://127.0.0.1:8000". */
const char *server_url(const server *s);

/* Serves until SIGTERM or SIGINT. When it returns, nothing uses the model any more. `on_ready` is
 * called once requests are being served. Without a tokenizer it only continues token ids. */
weir_status server_run(server *s, weir_model *model, const weir_tokenizer *tokenizer,
                       weir_prefixes *prefixes, void (*on_ready)(const server *s), weir_error *err);

#endif

/* The HTTP server behind `weir serve`. docs/server.md describes its routes. */
#ifndef WEIR_SERVER_SERVER_H
#define WEIR_SERVER_SERVER_H

#include <stdbool.h>

#include "weir.h"

enum { SERVER_MAX_MODELS = 64 };

typedef struct {
    const char *id, *path;
    weir_options options; /* but for the budget and the progress */
    weir_tokenizer_options tokenizer;
    weir_prefix_options prefixes;
    bool packs_steps; /* see weir_model_pack_steps */
} server_model;

/* The server borrows all that these point to. */
typedef struct {
    const server_model *models;
    uint32_t n_models;
    uint64_t budget_bytes;     /* of all together; 0: chosen from usable RAM */
    uint32_t unload_seconds;   /* of idleness; with 0, an only model stays loaded from the start */
    const char *client_tokens; /* the path of a .tiktoken file, or NULL */

    const char *host;
    uint16_t port;                             /* 0: any that is free */
    const char *api_key;                       /* NULL: none is asked for */
    const char *model_id;                      /* set for each model's service */
    const char *const *hosts, *const *origins; /* allowed, beside the server's own; "*" is any */
    uint32_t n_hosts, n_origins;

    uint32_t n_parallel, n_queued; /* the most requests that run, and that wait */
    uint64_t max_body_bytes;
    uint32_t idle_seconds;
    double keep_alive_seconds;
    double progress_seconds; /* between a request's lines in the log */

    uint32_t image_positions; /* as weir_image_options.max_positions */
    uint32_t effort;          /* a weir_effort, for requests that name none */
    bool no_speculation;
    bool parses_special; /* for raw prompts that do not say */

    weir_log log;
    bool is_quiet; /* no line for each request */
} server_options;

typedef struct server server;

/* Checks the models, and starts to listen. Until server_run, requests are told that the model is
 * loading. */
weir_status server_open(const server_options *options, server **out, weir_error *err);
void server_close(server *s);

/* Such as "http://127.0.0.1:8000". */
const char *server_url(const server *s);

/* Loads an only model that stays loaded. Any others load when they are asked for. */
weir_status server_load(server *s, weir_progress progress, weir_error *err);
/* Serves until SIGTERM or SIGINT. `on_ready` is called once requests are being served. */
weir_status server_run(server *s, void (*on_ready)(const server *s), weir_error *err);

#endif

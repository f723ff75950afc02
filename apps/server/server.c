/* Listens, starts libmicrohttpd, and stops on a signal. */
#include "server.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/interrupt.h"
#include "common/messages.h"
#include "common/read.h"
#include "common/sockets.h"
#include "deadline.h"
#include "kept.h"
#include "routes.h"
#include "threads.h"

enum { FAREWELL_SECONDS = 5 };

struct server {
    server_site site;
    struct MHD_Daemon *daemon;
    deadlines *deadlines;
    char *api_key;
    char url[INET6_ADDRSTRLEN + 32];
};

/* Sets the URL, and warns if other machines can reach it without a key. */
static void describe_socket(server *s, socket_handle listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } own;
    socklen_t size = sizeof own;
    char name[INET6_ADDRSTRLEN] = "";
    memset(&own, 0, sizeof own);
    getsockname(listener, &own.any, &size);
    const bool is_v6 = own.any.sa_family == AF_INET6;
    inet_ntop(own.any.sa_family, is_v6 ? (void *)&own.v6.sin6_addr : (void *)&own.v4.sin_addr, name,
              sizeof name);
    snprintf(s->url, sizeof s->url, is_v6 ? "http://[%s]:%u" : "http://%s:%u", name,
             (unsigned)ntohs(is_v6 ? own.v6.sin6_port : own.v4.sin_port));
    if (!s->site.options.api_key && strcmp(name, "::1") && strncmp(name, "127.", 4))
        server_note(&s->site.options,
                    "warning: anyone who can reach %s can use the model, as there is no API key; "
                    "set --api-key or WEIR_API_KEY",
                    s->url);
}

static weir_status open_listener(const server_options *options, socket_handle *listener,
                                 weir_error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    char port[8];
    snprintf(port, sizeof port, "%u", options->port);
    sockets_prepare();
    const int problem = getaddrinfo(options->host, port, &hints, &found);
    if (problem)
        return fail(err, WEIR_E_ARGUMENT, "--host %.255s: %s", options->host,
                    gai_strerror(problem));
    const struct addrinfo *chosen = found; /* every client tries localhost's IPv4 address */
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    const int cause = socket_listen(chosen, listener);
    freeaddrinfo(found);
    if (!cause) return WEIR_OK;
    return fail(err, WEIR_E_IO, "cannot listen on %.255s, port %s: %s; choose another %s",
                options->host, port, strerror(cause), cause == EADDRNOTAVAIL ? "--host" : "--port");
}

static weir_status start_daemon(server *s, socket_handle listener, weir_error *err)
{
    const server_options *options = &s->site.options;
    interrupt_hold(true);
    s->deadlines = deadlines_new(options->idle_seconds);
    if (s->deadlines)
        s->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
            NULL, routes_handle, &s->site, MHD_OPTION_LISTEN_SOCKET, listener,
            MHD_OPTION_NOTIFY_COMPLETED, routes_finish, &s->site, MHD_OPTION_NOTIFY_CONNECTION,
            deadlines_notify, s->deadlines, MHD_OPTION_CONNECTION_LIMIT,
            server_most_connections(options), MHD_OPTION_CONNECTION_TIMEOUT, options->idle_seconds,
            MHD_OPTION_THREAD_STACK_SIZE, (size_t)SERVICE_STACK_BYTES, MHD_OPTION_END);
    interrupt_hold(false);
    return s->daemon ? WEIR_OK : fail(err, WEIR_E_MEMORY, "libmicrohttpd did not start");
}

/* A key from a file often has a line end, and no header can carry that or the blanks around it. */
static weir_status trim_key(server *s, weir_error *err)
{
    const char *key = s->site.options.api_key;
    if (!key) return WEIR_OK;
    while (isspace((unsigned char)*key)) key++;
    size_t length = strlen(key);
    while (length && isspace((unsigned char)key[length - 1])) length--;
    if (!length || strcspn(key, "\r\n") < length)
        return fail(err, WEIR_E_ARGUMENT,
                    "the API key %s, so no client could send it; correct --api-key or "
                    "WEIR_API_KEY",
                    length ? "has several lines" : "is blank");
    s->site.options.api_key = s->api_key = strndup(key, length);
    return s->api_key ? WEIR_OK : fail_memory(err);
}

static weir_status read_client_tokens(server_site *site, weir_error *err)
{
    const char *path = site->options.client_tokens;
    if (!path) return WEIR_OK;
    byte_buffer file = {0};
    weir_status status = read_text(path, &file, err);
    if (!status) status = client_tokens_read(&site->client_tokens, path, &file, err);
    bytes_free(&file);
    return status;
}

weir_status server_open(const server_options *options, server **out, weir_error *err)
{
    server *s = *out = calloc(1, sizeof *s);
    if (!s) return fail_memory(err);
    json_object_seed(0); /* before there are threads */
    server_site *site = &s->site;
    site->options = *options;
    site->started_at = time(NULL);
    pthread_mutex_init(&site->lock, NULL);
    pthread_cond_init(&site->changed, NULL);
    socket_handle listener = 0;
    weir_status status = roster_init(&site->roster, options, err);
    if (!status && !(site->kept = kept_new(site))) status = fail_memory(err);
    if (!status) status = trim_key(s, err);
    if (!status) status = read_client_tokens(site, err);
    if (!status) status = open_listener(options, &listener, err);
    if (!status) describe_socket(s, listener);
    if (!status) status = start_daemon(s, listener, err);
    if (status) {
        server_close(s);
        *out = NULL;
    }
    return status;
}

void server_close(server *s)
{
    if (!s) return;
    if (s->daemon) MHD_stop_daemon(s->daemon);
    kept_free(s->site.kept);
    roster_destroy(&s->site.roster);
    deadlines_free(s->deadlines);
    client_tokens_free(&s->site.client_tokens);
    pthread_mutex_destroy(&s->site.lock);
    pthread_cond_destroy(&s->site.changed);
    free(s->api_key);
    free(s);
}

const char *server_url(const server *s) { return s->url; }

weir_status server_load(server *s, weir_progress progress, weir_error *err)
{
    return s->site.roster.is_pinned ? roster_pin(&s->site.roster, progress, err) : WEIR_OK;
}

/* Cancels all work, and gives the clients a moment to hear why. */
static void stop(server_site *site)
{
    pthread_mutex_lock(&site->lock);
    site->state = SERVICE_STOPPING;
    pthread_cond_broadcast(&site->changed);
    pthread_mutex_unlock(&site->lock);
    roster_close(&site->roster);
    const double deadline = seconds_now() + FAREWELL_SECONDS;
    while (site->n_tasks && seconds_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}

weir_status server_run(server *s, void (*on_ready)(const server *s), weir_error *err)
{
    server_site *site = &s->site;
    pthread_t watcher;
    interrupt_hold(true);
    return_freed_memory();
    const bool watches = !site->options.is_quiet && thread_start(&watcher, tasks_watch, site);
    const weir_status status = site->roster.is_pinned ? WEIR_OK : roster_start(&site->roster, err);
    if (!status) {
        site->state = SERVICE_READY;
        on_ready(s);
        interrupt_await(); /* which also ends the parsers of documents */
    }
    interrupt_hold(false); /* a second signal ends the program at once */
    stop(site);
    if (watches) pthread_join(watcher, NULL);
    return status;
}

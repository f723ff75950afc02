#include "respond.h"

#include "common/sockets.h"

enum { BLOCK_BYTES = 16 << 10, LINGER_SECONDS = 10, LINGER_QUIET_MS = 1000 };

/* While its model loads, a request's headers wait this many keep-alives, so that a fault in it can
 * still have its own status. */
enum { LOADING_SILENCES = 10 };

#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self'; "                                    \
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "                     \
    "frame-ancestors 'none'"

typedef struct {
    const char *name, *value; /* a NULL value leaves it out */
} header;

const char *responder_header(const responder *r, const char *name)
{
    return MHD_lookup_connection_value(r->connection, MHD_HEADER_KIND, name);
}

static void add_headers(struct MHD_Response *response, const header *headers, size_t n)
{
    for (size_t i = 0; response && i < n; i++)
        if (headers[i].value) MHD_add_response_header(response, headers[i].name, headers[i].value);
}

/* Takes over `response`, which may be NULL. */
static enum MHD_Result send_response(const responder *r, unsigned status, const char *type,
                                     struct MHD_Response *response)
{
    if (!response) return MHD_NO;
    const header headers[] = {
        {"Content-Type", type},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Access-Control-Allow-Origin", r->origin},
        {"Vary", r->origin ? "Origin" : NULL},
        {"WWW-Authenticate", status == 401 ? "Bearer" : NULL},
        {"Allow", status == 405 || status == 204 ? r->allow : NULL},
        {"Retry-After", status == 429 || status == 503 ? "5" : NULL},
    };
    add_headers(response, headers, COUNT_OF(headers));
    const enum MHD_Result result = MHD_queue_response(r->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result respond_with(const responder *r, unsigned status, const char *type,
                             byte_buffer *body)
{
    struct MHD_Response *response =
        body->failed
            ? NULL
            : MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_FREE);
    if (response) *body = (byte_buffer){0};
    bytes_free(body);
    return send_response(r, status, type, response);
}

enum MHD_Result respond_with_fault(const responder *r, const api_dialect *dialect,
                                   const api_fault *fault)
{
    byte_buffer body = {0};
    bytes_add_json(&body, dialect->error(fault));
    return respond_with(r, fault->status, JSON_TYPE, &body);
}

enum MHD_Result respond_with_file(const responder *r, const page_file *file)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(file->n_bytes, (void *)file->bytes, MHD_RESPMEM_PERSISTENT);
    const header headers[] = {{"Content-Security-Policy", PAGE_POLICY},
                              {"Referrer-Policy", "same-origin"}};
    add_headers(response, headers, COUNT_OF(headers));
    return send_response(r, 200, file->type, response);
}

enum MHD_Result respond_to_preflight(const responder *r)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    const header headers[] = {
        {"Access-Control-Allow-Methods", r->allow},
        {"Access-Control-Allow-Headers", responder_header(r, "Access-Control-Request-Headers")},
        {"Access-Control-Allow-Private-Network", "true"},
        {"Access-Control-Max-Age", "600"},
    };
    add_headers(response, headers, r->origin ? COUNT_OF(headers) : 0);
    return send_response(r, 204, NULL, response);
}

static socket_handle socket_of(const responder *r)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(r->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    return info ? info->connect_fd : MHD_INVALID_SOCKET;
}

/* libmicrohttpd would find out only at the next write. */
static bool has_gone(const responder *r) { return socket_has_ended(socket_of(r)); }

static ssize_t read_task(void *user, uint64_t position, char *into, size_t most)
{
    (void)position;
    const responder *r = user;
    ssize_t n;
    /* Time that the server spends here is not the client's idleness. */
    MHD_set_connection_option(r->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    while (!(n = task_take(r->task, into, most)))
        if (has_gone(r)) return MHD_CONTENT_READER_END_WITH_ERROR;
    MHD_set_connection_option(r->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              r->options->idle_seconds);
    return n == EXCHANGE_ENDED    ? MHD_CONTENT_READER_END_OF_STREAM
           : n == EXCHANGE_BROKEN ? MHD_CONTENT_READER_END_WITH_ERROR
                                  : n;
}

enum MHD_Result respond_with_task(responder *r, const api_dialect *dialect)
{
    byte_buffer whole = {0};
    const reply_form form =
        task_await(r->task, LOADING_SILENCES * r->options->keep_alive_seconds, &whole);
    if (form == REPLY_REFUSED) return respond_with_fault(r, dialect, task_fault(r->task));
    if (form == REPLY_WHOLE) return respond_with(r, 200, JSON_TYPE, &whole);
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_task, r, NULL);
    add_headers(response, &(header){"X-Accel-Buffering", "no"}, 1); /* for nginx */
    return send_response(r, 200, form == REPLY_STREAM ? "text/event-stream" : JSON_TYPE, response);
}

void responder_linger(const responder *r)
{
    char discarded[BLOCK_BYTES];
    const socket_handle connection = socket_of(r);
    const double deadline = seconds_now() + LINGER_SECONDS;
    while (seconds_now() < deadline && socket_is_ready_within(connection, LINGER_QUIET_MS) &&
           recv(connection, discarded, sizeof discarded, 0) > 0)
        continue;
}

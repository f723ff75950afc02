#include "routes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "body.h"
#include "deadline.h"
#include "guard.h"
#include "reports.h"
#include "respond.h"

enum {
    SLOWEST_BODY = 1 << 10, /* bytes a second, beyond the time that any request has to arrive */
};

typedef struct {
    const char *path;           /* a last '*' matches any rest */
    const api_dialect *dialect; /* of a POST route */
    bool only_counts;
    void (*report)(service *s, byte_buffer *out); /* of a GET route; NULL: the page */
    const char *type;
    bool needs_no_key;
} route;

static const route routes[] = {
    {"/v1/chat/completions", .dialect = &chat_dialect},
    {"/v1/completions", .dialect = &completions_dialect},
    {"/v1/responses", .dialect = &responses_dialect},
    {"/v1/responses/input_tokens", .dialect = &responses_dialect, .only_counts = true},
    {"/v1/messages", .dialect = &messages_dialect},
    {"/v1/messages/count_tokens", .dialect = &messages_dialect, .only_counts = true},
    {"/v1/models", .report = report_models, .type = JSON_TYPE},
    {"/v1/models/*", .report = report_model, .type = JSON_TYPE},
    {"/status", .report = report_status, .type = JSON_TYPE},
    {"/metrics", .report = report_metrics, .type = "text/plain; version=0.0.4; charset=utf-8"},
    {"/health", .report = report_health, .type = JSON_TYPE, .needs_no_key = true},
    {"/", .needs_no_key = true},
};

/* One HTTP request, from its headers to its end. */
typedef struct {
    responder responder;
    const route *route;
    const api_dialect *dialect; /* of its errors */
    api_fault fault;
    bool is_preflight, is_upload, is_refused_early, was_handled;
    byte_buffer body;
    uint64_t n_received;
    memory_charge charge;
} visit;

/* Base URLs are often given with one /v1 too few or too many, or with a last slash. */
static const char *without_version(const char *path)
{
    while (!strncmp(path, "/v1/", 4) || !strncmp(path, "//", 2)) path += path[1] == '/' ? 1 : 3;
    return path;
}

static const route *find_route(const char *path)
{
    path = without_version(path);
    for (const route *each = routes; each < routes + COUNT_OF(routes); each++) {
        const char *wanted = without_version(each->path);
        const size_t length = strcspn(wanted, "*");
        if (strncmp(path, wanted, length)) continue;
        if (wanted[length] || !path[length] || !strcmp(path + length, "/")) return each;
    }
    return NULL;
}

static void refuse_size(const service *s, visit *v)
{
    fault_set(&v->fault, 413, "request_too_large",
              "the body is larger than the limit of %" PRIu64 " bytes, which --max-body sets",
              s->options.max_body_bytes);
}

static void charge_visit(visit *v, uint64_t bytes)
{
    charge_set(&v->charge, REQUEST_BYTES + bytes, &v->fault);
}

static void begin_upload(service *s, visit *v)
{
    const char *length = responder_header(&v->responder, "Content-Length"),
               *encoding = responder_header(&v->responder, "Content-Encoding");
    if (length && strtoull(length, NULL, 10) > s->options.max_body_bytes) refuse_size(s, v);
    if (encoding && strcasecmp(encoding, "identity"))
        fault_set(&v->fault, 415, NULL, "Content-Encoding is not supported; send plain JSON");
    v->is_upload = true;
    v->charge.service = s;
    s->n_uploads++;
}

/* Everything that the headers decide. */
static void admit(service *s, visit *v, const char *path, const char *method)
{
    responder *r = &v->responder;
    const route *found = v->route = find_route(path);
    v->dialect = found && found->dialect                    ? found->dialect
                 : responder_header(r, "anthropic-version") ? &messages_dialect
                                                            : &chat_dialect;
    r->allow = found && found->dialect ? "POST" : "GET, HEAD";
    v->is_preflight = !strcmp(method, "OPTIONS");
    const char *host = responder_header(r, "Host"), *origin = responder_header(r, "Origin");
    guard_host(&s->options, host, &v->fault);
    if (guard_origin(&s->options, origin, host, &v->fault)) r->origin = origin;
    if (v->is_preflight) return;
    if (!found || !found->needs_no_key)
        guard_key(&s->options, responder_header(r, "Authorization"),
                  responder_header(r, "X-Api-Key"), &v->fault);
    if (!found) {
        fault_set(&v->fault, 404, "unknown_url",
                  "there is no such route; POST to /v1/chat/completions, /v1/completions, "
                  "/v1/responses or /v1/messages");
        return;
    }
    if (found->dialect ? strcmp(method, "POST") : strcmp(method, "GET") && strcmp(method, "HEAD"))
        fault_set(&v->fault, 405, NULL, "this route takes %s", r->allow);
    const service_state state = s->state;
    if (state == SERVICE_LOADING && (found->dialect || found->report))
        fault_set(&v->fault, 503, "model_loading", "the model is still loading");
    if (state == SERVICE_STOPPING) fault_stopping(&v->fault);
    if (found->dialect) begin_upload(s, v);
}

/* libmicrohttpd cannot answer in the middle of a body, so the rest of a bad one is dropped. */
static enum MHD_Result receive(service *s, visit *v, const char *data, size_t length)
{
    if ((v->n_received += length) > s->options.max_body_bytes) refuse_size(s, v);
    if (v->is_upload && REQUEST_BYTES + v->n_received > v->charge.bytes)
        charge_visit(v, 2 * v->n_received);
    if (v->fault.status)
        bytes_free(&v->body);
    else if (v->is_upload)
        bytes_add(&v->body, data, length);
    return v->n_received / 8 > s->options.max_body_bytes ? MHD_NO : MHD_YES;
}

static enum MHD_Result answer_post(visit *v)
{
    responder *r = &v->responder;
    byte_buffer out = {0};
    charge_visit(v, body_survey(&v->body, &v->fault));
    if (!v->fault.status && v->route->only_counts)
        bytes_add_json(&out, exchange_count(&v->charge, v->dialect, &v->body, &v->fault));
    else if (!v->fault.status)
        r->exchange = exchange_start(&v->charge, v->dialect, &v->body, &v->fault);
    if (v->fault.status) return respond_with_fault(r, v->dialect, &v->fault);
    return r->exchange ? respond_with_exchange(r, v->dialect)
                       : respond_with(r, 200, JSON_TYPE, &out);
}

static enum MHD_Result answer(service *s, visit *v)
{
    responder *r = &v->responder;
    v->was_handled = true;
    deadline_exchange(r->connection, INFINITY);
    if (v->fault.status) return respond_with_fault(r, v->dialect, &v->fault);
    if (v->is_preflight) return respond_to_preflight(r);
    if (v->is_upload) return answer_post(v);
    if (!v->route->report) return respond_with_page(r);
    byte_buffer out = {0};
    v->route->report(s, &out);
    return respond_with(r, 200, v->route->type, &out);
}

enum MHD_Result routes_handle(void *user, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *data_length, void **state)
{
    (void)version;
    service *s = user;
    visit *v = *state;
    if (!v) {
        if (!(*state = v = calloc(1, sizeof *v))) return MHD_NO;
        v->responder.connection = connection;
        admit(s, v, path, method);
        v->is_refused_early = v->fault.status && !strcmp(method, "POST");
        return v->is_refused_early ? answer(s, v) : MHD_YES;
    }
    /* Time that the server spends here is not the client's idleness. */
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    const double seconds_left = deadline_exchange(connection, INFINITY);
    const enum MHD_Result result = *data_length ? receive(s, v, data, *data_length) : answer(s, v);
    const double seconds_earned = v->is_upload ? (double)*data_length / SLOWEST_BODY : 0;
    if (!v->was_handled) deadline_exchange(connection, seconds_left + seconds_earned);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, s->options.idle_seconds);
    *data_length = 0;
    return result;
}

void routes_finish(void *user, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason)
{
    service *s = user;
    visit *v = *state;
    if (!v) return;
    byte_buffer summary = {0};
    const unsigned status = v->responder.exchange ? exchange_end(v->responder.exchange, &summary)
                            : v->fault.status     ? v->fault.status
                            : v->was_handled      ? 200
                                                  : 499;
    bytes_free(&v->body);
    charge_release(&v->charge);
    if (v->fault.status) bytes_printf(&summary, " | %s", v->fault.reason);
    /* A supervisor polls /health while the model loads. */
    const bool is_notable = v->is_upload || (v->fault.status && status != 503);
    if (is_notable && (!s->options.is_quiet || status == 500))
        service_note(s, "%u %s%s", status, v->route ? v->route->path : "(unknown route)",
                     summary.data ? summary.data : "");
    if (v->is_upload) {
        s->n_replies[status]++;
        s->n_uploads--;
    }
    if (v->is_refused_early && reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        responder_linger(&v->responder);
    deadline_exchange(connection, s->options.idle_seconds); /* for its next request */
    bytes_free(&summary);
    free(v);
    *state = NULL;
}

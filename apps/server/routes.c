#include "routes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "deadline.h"
#include "guard.h"
#include "kept.h"
#include "reports.h"
#include "respond.h"

enum {
    SLOWEST_BODY = 1 << 10, /* bytes a second, beyond the time that any request has to arrive */
};

typedef struct {
    const char *path;           /* a last '*' matches any rest */
    const char *methods;        /* as the header Allow lists them */
    const api_dialect *dialect; /* of a route that takes a POST */
    report_writer *report;      /* for a GET; NULL: a file of the page */
    const char *type;           /* NULL: JSON */
    task_kind kind;
    bool needs_no_key;
} route;

#define GET "GET, HEAD"

static const route routes[] = {
    {"/v1/chat/completions", "POST", .dialect = &chat_dialect},
    {"/v1/completions", "POST", .dialect = &completions_dialect},
    {"/v1/responses", "POST", .dialect = &responses_dialect},
    {"/v1/responses/input_tokens", "POST", .dialect = &responses_dialect, .kind = TASK_COUNT},
    {"/v1/messages", "POST", .dialect = &messages_dialect},
    {"/v1/messages/count_tokens", "POST", .dialect = &messages_dialect, .kind = TASK_COUNT},
    {"/v1/embeddings", "POST", .dialect = &chat_dialect, .kind = TASK_EMBED},
    {"/replies/*", "POST, DELETE, " GET, .dialect = &chat_dialect, .kind = TASK_KEPT_REPLY,
     .report = report_reply},
    {"/v1/models", GET, .report = report_models},
    {"/v1/models/*", GET, .report = report_model},
    {"/status", GET, .report = report_status},
    {"/metrics", GET, .report = report_metrics, .type = "text/plain; version=0.0.4; charset=utf-8"},
    {"/health", GET, .report = report_health, .needs_no_key = true},
    {"/page/*", GET, .needs_no_key = true},
    {"/", GET, .needs_no_key = true},
};

/* One HTTP request, from its headers to its end. */
typedef struct {
    responder responder;
    const route *route;
    const api_dialect *dialect; /* of its errors */
    api_fault fault;            /* unless it has a task */
    bool is_preflight, is_refused_early;
    bool was_handled;
    uint64_t n_received;
} visit;

static api_fault *fault_of(visit *v)
{
    return v->responder.task ? task_fault(v->responder.task) : &v->fault;
}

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

/* What the route's '*' stands for. */
static const char *rest_of(const route *found, const char *path)
{
    return without_version(path) + strcspn(without_version(found->path), "*");
}

static bool is_listed(const char *method, const char *methods)
{
    for (size_t length; *methods; methods += length + strspn(methods + length, ", ")) {
        length = strcspn(methods, ",");
        if (strlen(method) == length && !strncmp(method, methods, length)) return true;
    }
    return false;
}

static void refuse_size(const server_site *s, visit *v)
{
    fault_set(fault_of(v), 413, "request_too_large",
              "the body is larger than the limit of %" PRIu64 " bytes, which --max-body sets",
              s->options.max_body_bytes);
}

static void refuse_route(visit *v)
{
    fault_set(&v->fault, 404, "unknown_url",
              "there is no such route; POST to /v1/chat/completions, /v1/completions, "
              "/v1/responses, /v1/messages or /v1/embeddings");
}

static void begin_upload(server_site *s, visit *v)
{
    const char *length = responder_header(&v->responder, "Content-Length"),
               *encoding = responder_header(&v->responder, "Content-Encoding");
    if (length && strtoull(length, NULL, 10) > s->options.max_body_bytes) refuse_size(s, v);
    if (encoding && strcasecmp(encoding, "identity"))
        fault_set(&v->fault, 415, NULL, "Content-Encoding is not supported; send plain JSON");
    v->responder.task = task_new(s, v->route->kind, v->dialect, v->route->path, &v->fault);
    if (!v->responder.task) fault_memory(&v->fault);
}

/* Everything that the headers decide. */
static void admit(server_site *s, visit *v, const char *path, const char *method)
{
    responder *r = &v->responder;
    const route *found = v->route = find_route(path);
    v->dialect = found && found->dialect                    ? found->dialect
                 : responder_header(r, "anthropic-version") ? &messages_dialect
                                                            : &chat_dialect;
    r->allow = found ? found->methods : GET;
    v->is_preflight = !strcmp(method, "OPTIONS");
    const char *host = responder_header(r, "Host"), *origin = responder_header(r, "Origin");
    guard_host(&s->options, host, &v->fault);
    if (guard_origin(&s->options, origin, host, &v->fault)) r->origin = origin;
    if (v->is_preflight) return;
    if (!found || !found->needs_no_key)
        guard_key(&s->options, responder_header(r, "Authorization"),
                  responder_header(r, "X-Api-Key"), &v->fault);
    if (!found) {
        refuse_route(v);
        return;
    }
    if (!is_listed(method, found->methods))
        fault_set(&v->fault, 405, NULL, "this route takes %s", r->allow);
    const service_state state = s->state;
    if (state == SERVICE_LOADING && (found->dialect || found->report))
        fault_set(&v->fault, 503, "model_loading", "the model is still loading");
    if (state == SERVICE_STOPPING) fault_stopping(&v->fault);
    if (found->dialect && (!found->report || !strcmp(method, "POST"))) begin_upload(s, v);
}

/* libmicrohttpd cannot answer in the middle of a body, so the rest of a bad one is dropped. */
static enum MHD_Result receive(server_site *s, visit *v, const char *data, size_t length)
{
    if ((v->n_received += length) > s->options.max_body_bytes) refuse_size(s, v);
    if (v->responder.task) task_receive(v->responder.task, data, length);
    return v->n_received / 8 > s->options.max_body_bytes ? MHD_NO : MHD_YES;
}

static enum MHD_Result answer_with_file(visit *v, const char *name)
{
    for (const page_file *file = page_files; file->name; file++)
        if (!strcmp(file->name, name[strspn(name, "/")] ? name : "index.html"))
            return respond_with_file(&v->responder, file);
    refuse_route(v);
    return respond_with_fault(&v->responder, v->dialect, &v->fault);
}

static enum MHD_Result answer(server_site *s, visit *v, const char *path, const char *method)
{
    responder *r = &v->responder;
    v->was_handled = true;
    deadline_exchange(r->connection, INFINITY);
    if (fault_of(v)->status) return respond_with_fault(r, v->dialect, fault_of(v));
    if (v->is_preflight) return respond_to_preflight(r);
    if (r->task && v->route->kind != TASK_KEPT_REPLY) return respond_with_task(r, v->dialect);
    const char *rest = rest_of(v->route, path);
    if (!v->route->report) return answer_with_file(v, rest);
    byte_buffer out = {0};
    unsigned status = 200;
    if (r->task) {
        if (kept_start(s->kept, rest, r->task)) r->task = NULL;
        status = 202;
    } else if (!strcmp(method, "DELETE")) {
        kept_delete(s->kept, rest);
        status = 204;
    } else {
        v->route->report(s, rest, &out, &v->fault);
    }
    if (fault_of(v)->status) return respond_with_fault(r, v->dialect, fault_of(v));
    return respond_with(r, status, v->route->type ? v->route->type : JSON_TYPE, &out);
}

enum MHD_Result routes_handle(void *user, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *data_length, void **state)
{
    (void)version;
    server_site *s = user;
    visit *v = *state;
    if (!v) {
        if (!(*state = v = calloc(1, sizeof *v))) return MHD_NO;
        v->responder.connection = connection;
        v->responder.options = &s->options;
        admit(s, v, path, method);
        v->is_refused_early = fault_of(v)->status && !strcmp(method, "POST");
        return v->is_refused_early ? answer(s, v, path, method) : MHD_YES;
    }
    /* Time that the server spends here is not the client's idleness. */
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    const double seconds_left = deadline_exchange(connection, INFINITY);
    const enum MHD_Result result =
        *data_length ? receive(s, v, data, *data_length) : answer(s, v, path, method);
    const double seconds_earned = v->responder.task ? (double)*data_length / SLOWEST_BODY : 0;
    if (!v->was_handled) deadline_exchange(connection, seconds_left + seconds_earned);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, s->options.idle_seconds);
    *data_length = 0;
    return result;
}

void routes_finish(void *user, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason)
{
    server_site *s = user;
    visit *v = *state;
    if (!v) return;
    /* A supervisor polls /health while the model loads. */
    const bool is_notable = v->fault.status && v->fault.status != 503 && !s->options.is_quiet;
    if (v->responder.task)
        task_end(v->responder.task);
    else if (is_notable)
        server_note(&s->options, "%u %s | %s", v->fault.status,
                    v->route ? v->route->path : "(unknown route)", v->fault.reason);
    if (v->is_refused_early && reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        responder_linger(&v->responder);
    deadline_exchange(connection, s->options.idle_seconds); /* for its next request */
    free(v);
    *state = NULL;
}

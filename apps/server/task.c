#include <inttypes.h>
#include <stdlib.h>

#include "body.h"
#include "task_state.h"
#include "threads.h"

/* ---- Memory ---- */

/* Requests that each hold a part may be waiting for each other, so the wait has a limit. */
static void resize_intake(task *t, uint64_t bytes)
{
    server_site *site = t->site;
    const uint64_t capacity = site->roster.intake_bytes;
    const double deadline = seconds_now() + site->options.idle_seconds;
    if (bytes > capacity)
        fault_set(&t->fault, 413, "request_too_large",
                  "this request needs more than the %" PRIu64 " KiB that the server has for one; "
                  "send fewer or shorter inputs in a request%s",
                  capacity >> 10, bytes <= AMPLE_INTAKE ? ", or raise --budget" : "");
    pthread_mutex_lock(&site->lock);
    while (!t->fault.status && site->intake_bytes - t->intake_bytes + bytes > capacity) {
        wait_for_signal(&site->changed, &site->lock, LOOK_SECONDS);
        if (site->state == SERVICE_STOPPING) fault_stopping(&t->fault);
        if (seconds_now() > deadline)
            fault_set(&t->fault, 503, "out_of_memory",
                      "other requests hold the memory that this one needs; try again later");
    }
    if (!t->fault.status || bytes < t->intake_bytes) {
        site->intake_bytes = site->intake_bytes - t->intake_bytes + bytes;
        t->intake_bytes = bytes;
    }
    pthread_mutex_unlock(&site->lock);
}

static void hold_memory(task *t, uint64_t bytes)
{
    if (t->charge.service) {
        charge_set(&t->charge, REQUEST_BYTES + bytes, &t->fault);
        if (t->intake_bytes) resize_intake(t, 0);
    } else {
        resize_intake(t, REQUEST_BYTES + bytes);
    }
}

/* ---- Receiving ---- */

task *task_new(server_site *site, task_kind kind, const api_dialect *dialect, const char *route,
               const api_fault *fault)
{
    task *t = calloc(1, sizeof *t);
    if (!t) return NULL;
    *t = (task){.site = site, .kind = kind, .dialect = dialect, .route = route, .fault = *fault};
    if (!fault->status && !site->roster.intake_bytes)
        t->charge.service = &site->roster.entries->model.service;
    site->n_tasks++;
    return t;
}

api_fault *task_fault(task *t) { return &t->fault; }

void task_receive(task *t, const char *data, size_t length)
{
    t->n_received += length;
    if (!t->fault.status && REQUEST_BYTES + t->n_received > t->charge.bytes + t->intake_bytes)
        hold_memory(t, 2 * t->n_received);
    if (t->fault.status)
        bytes_free(&t->body);
    else
        bytes_add(&t->body, data, length);
}

/* The body cannot be parsed until its model's budget has room for that. */
static void ask_for_model(task *t)
{
    server_site *site = t->site;
    t->working_bytes = body_survey(&t->body, &t->fault);
    json_t *name = body_glance(&t->body, "model"), *stream = body_glance(&t->body, "stream");
    t->streams = json_is_true(stream) && t->kind != TASK_COUNT && t->kind != TASK_EMBED;
    if (t->streams && t->kind == TASK_KEPT_REPLY)
        fault_field(&t->fault, "stream", "must be left out here; GET shows the reply so far");
    roster_entry *entry =
        roster_find(&site->roster, json_string_length(name) ? json_string_value(name) : NULL,
                    t->kind == TASK_EMBED, &t->fault);
    json_decref(name);
    json_decref(stream);
    if (entry && entry->model.only_embeds && t->kind != TASK_EMBED)
        fault_field(&t->fault, "model", "%s only embeds; use /v1/embeddings, or another model",
                    json_string_value(entry->model.id));
    if (t->fault.status) return;
    roster_ask(&site->roster, &t->lease, entry);
    t->awaits_model = true;
    pthread_mutex_lock(&site->lock);
    task **link = &site->tasks;
    while (*link) link = &(*link)->next;
    *link = t;
    t->number = ++site->n_arrivals;
    t->arrived_at = t->logged_at = seconds_now();
    pthread_mutex_unlock(&site->lock);
}

/* ---- Working ---- */

static embedding_job *start_embedding(task *t, served_model *m)
{
    embedding_job *job = embedding_job_new(m, &t->site->client_tokens, &t->body, &t->fault);
    if (job) hold_memory(t, t->working_bytes + embedding_job_bytes(job));
    if (job && !t->fault.status) embedding_job_start(job, t->charge.has_loan, &t->fault);
    if (!t->fault.status) return job;
    embedding_job_end(job, NULL);
    return NULL;
}

static void start_work(task *t)
{
    served_model *m = &t->lease.entry->model;
    if (!m->only_embeds) t->charge.service = &m->service;
    hold_memory(t, t->working_bytes);
    if (t->fault.status) return;
    exchange *x = NULL;
    embedding_job *embedding = NULL;
    if (t->kind == TASK_EMBED)
        embedding = start_embedding(t, m);
    else if (t->kind != TASK_COUNT)
        x = exchange_start(&t->charge, t->dialect, &t->body, &t->fault);
    else
        bytes_add_json(&t->out, exchange_count(&t->charge, t->dialect, &t->body, &t->fault));
    pthread_mutex_lock(&t->site->lock);
    t->exchange = x;
    t->embedding = embedding;
    pthread_mutex_unlock(&t->site->lock);
}

/* Starts the work if the model is there within a moment. */
static void look_for_model(task *t)
{
    const lease_state state = roster_wait(&t->site->roster, &t->lease, LOOK_SECONDS);
    t->awaits_model = state == LEASE_WAITING;
    if (state == LEASE_FAILED) t->fault = t->lease.fault;
    if (state == LEASE_HELD) start_work(t);
}

static reply_form await_work(task *t, byte_buffer *whole)
{
    if (t->exchange) return exchange_await(t->exchange, &t->fault, whole);
    if (t->embedding) return embedding_job_await(t->embedding, &t->fault);
    if (t->fault.status) return REPLY_REFUSED;
    *whole = t->out;
    t->out = (byte_buffer){0};
    return REPLY_WHOLE;
}

reply_form task_await(task *t, double patience, byte_buffer *whole)
{
    const double deadline = seconds_now() + patience;
    if (!t->fault.status) ask_for_model(t);
    while (t->awaits_model) {
        look_for_model(t);
        if (t->awaits_model && seconds_now() > deadline)
            return t->streams ? REPLY_STREAM : REPLY_SLOW;
    }
    return await_work(t, whole);
}

/* The headers have gone, so a fault becomes the body or a stream's last event. */
static void write_fault(task *t)
{
    const api_request request = {.streams = t->streams};
    transcript late = {.dialect = t->dialect,
                       .request = &request,
                       .model = json_string_value(t->lease.entry->model.id)};
    transcript_begin(&late);
    transcript_end(&late, &t->fault);
    t->out = late.out;
    late.out = (byte_buffer){0};
    transcript_free(&late);
}

static void go_on_waiting(task *t)
{
    bytes_free(&t->out);
    t->n_sent = 0;
    look_for_model(t);
    if (t->awaits_model) {
        if (seconds_now() - t->active_at < t->site->options.keep_alive_seconds) return;
        bytes_printf(&t->out, t->streams ? ": waiting for the model\n\n" : "\n");
        t->active_at = seconds_now();
    } else if (t->exchange) {
        await_work(t, &t->out); /* it has written any fault itself */
    } else if (t->fault.status) {
        write_fault(t);
    }
}

ssize_t task_take(task *t, char *into, size_t most)
{
    if (t->awaits_model && t->n_sent == t->out.length) go_on_waiting(t);
    if (t->out.failed) return EXCHANGE_BROKEN;
    const size_t n = take_bytes(&t->out, &t->n_sent, into, most);
    if (n || t->awaits_model) return (ssize_t)n;
    if (t->exchange) return exchange_take(t->exchange, into, most);
    if (t->embedding) return embedding_job_take(t->embedding, into, most);
    return t->fault.status && !t->streams ? EXCHANGE_BROKEN : EXCHANGE_ENDED;
}

void task_end(task *t)
{
    server_site *site = t->site;
    pthread_mutex_lock(&site->lock);
    task **link = &site->tasks;
    while (*link && *link != t) link = &(*link)->next;
    if (*link) *link = t->next;
    pthread_mutex_unlock(&site->lock);

    byte_buffer summary = {0};
    if (t->number && site->roster.n_entries > 1)
        bytes_printf(&summary, " | %s", json_string_value(t->lease.entry->model.id));
    unsigned status = t->number && !t->awaits_model ? 200 : 499;
    if (t->exchange) {
        status = exchange_end(t->exchange, &summary);
    } else if (t->embedding) {
        status = embedding_job_end(t->embedding, &summary);
    } else if (t->fault.status) {
        status = t->fault.status;
        bytes_printf(&summary, " | %s", t->fault.reason);
    }
    if (t->logged_at > t->arrived_at) bytes_printf(&summary, " | request %" PRIu64, t->number);
    bytes_free(&t->body);
    bytes_free(&t->out);
    charge_release(&t->charge);
    resize_intake(t, 0);
    roster_release(&site->roster, &t->lease);
    if (!site->options.is_quiet || status == 500)
        server_note(&site->options, "%u %s%s", status, t->route, summary.data ? summary.data : "");
    bytes_free(&summary);
    free(t);
    site->n_replies[status]++;
    site->n_tasks--;
}

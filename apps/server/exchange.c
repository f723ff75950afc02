#include "exchange.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "body.h"
#include "common/system.h"
#include "request_files.h"
#include "threads.h"

/* Of a prompt's ids: the library's prompt, ours, the reply's and the context's, with room to grow.
 */
enum { ID_COPIES = 6 };

struct exchange {
    reply_job job;
    pthread_t thread;
    bool has_thread;

    /* The connection's own. */
    byte_buffer sending;
    size_t n_sent;
    json_int_t n_events_seen;
    double active_at; /* when the client last got something that it counts as activity */
};

static void read_request(memory_charge *charge, const api_dialect *dialect, byte_buffer *body,
                         api_request *r, request_prompt *prompt)
{
    r->body = body_parse(body, &r->fault);
    bytes_free(body);
    if (!r->fault.status) dialect->read(r);
    request_charge_files(r, charge);
    if (!r->fault.status) prompt_write(prompt, charge, r);
}

json_t *exchange_count(memory_charge *charge, const api_dialect *dialect, byte_buffer *body,
                       api_fault *fault)
{
    api_request r = {0};
    request_prompt prompt = {0};
    read_request(charge, dialect, body, &r, &prompt);
    *fault = r.fault;
    const char *object = dialect == &responses_dialect ? "response.input_tokens" : NULL;
    json_t *count = fault->status ? NULL
                                  : json_pack("{s:s*, s:I}", "object", object, "input_tokens",
                                              (json_int_t)prompt.n_positions);
    prompt_free(&prompt);
    request_free(&r);
    return count;
}

static void draw_id_and_seed(reply_job *job)
{
    char *id = job->transcript.id;
    struct {
        uint8_t id[sizeof job->transcript.id / 2];
        uint32_t seed;
    } drawn = {0};
    if (!draw_random(&drawn, sizeof drawn))
        fault_set(&job->request.fault, 500, NULL, "the system gave no random numbers");
    for (size_t i = 0; i < sizeof drawn.id; i++) snprintf(id + 2 * i, 3, "%02x", drawn.id[i]);
    if (!job->request.has_seed) job->request.seed = drawn.seed;
}

/* A request may wait for long, so it lets go of its prompt's text now that it has the ids. One with
 * images stays whole, since its prompt may have to be written again. */
static void keep_little(reply_job *job, memory_charge *charge)
{
    api_request *r = &job->request;
    if (r->chat) return;
    static const char *const prompt_keys[] = {"prompt", "messages", "input", "system"};
    for (size_t i = 0; i < COUNT_OF(prompt_keys); i++) json_object_del(r->body, prompt_keys[i]);
    if (r->raw) r->raw = json_null();
    byte_buffer rest = {0};
    bytes_add_json(&rest, json_pack("[O, O?]", r->body, r->tools));
    if (rest.failed) fault_memory(&r->fault);
    const uint64_t bytes =
        REQUEST_BYTES + body_survey(&rest, &(api_fault){0}) + ID_COPIES * job->prompt.ids.length;
    bytes_free(&rest);
    charge_set(charge, bytes < charge->bytes ? bytes : charge->bytes, &r->fault);
}

void exchange_prepare(reply_job *job, memory_charge *charge, const api_dialect *dialect,
                      byte_buffer *body)
{
    service *s = charge->service;
    api_request *r = &job->request;
    job->service = s;
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->changed, NULL);
    read_request(charge, dialect, body, r, &job->prompt);
    job->transcript = (transcript){.dialect = dialect,
                                   .request = r,
                                   .model = s->options.model_id,
                                   .created = time(NULL),
                                   .counts.n_prompt = job->prompt.n_positions};
    draw_id_and_seed(job);
    if (job->prompt.n_positions > s->shares.context_size)
        fault_overflow(&r->fault, job->prompt.n_positions, s->shares.context_size);
    if (!r->fault.status) keep_little(job, charge);
    if (!r->fault.status) job_constrain(job, charge);
    if (!r->fault.status) job_prepare(job);
    job->entry.is_borrower = charge->has_loan;
}

exchange *exchange_start(memory_charge *charge, const api_dialect *dialect, byte_buffer *body,
                         api_fault *fault)
{
    exchange *x = calloc(1, sizeof *x);
    if (!x) {
        bytes_free(body);
        fault_memory(fault);
        return NULL;
    }
    reply_job *job = &x->job;
    api_request *r = &job->request;
    exchange_prepare(job, charge, dialect, body);
    if (!r->fault.status)
        x->has_thread =
            service_enqueue(job->service, &job->entry, &x->thread, job_run, job, &r->fault);
    if (!x->has_thread) {
        job->fault = r->fault;
        job_end(job);
    }
    return x;
}

reply_form exchange_await(exchange *x, api_fault *fault, byte_buffer *whole)
{
    reply_job *job = &x->job;
    transcript *t = &job->transcript;
    const bool streams = job->request.streams;
    const double deadline = seconds_now() + HEADER_SECONDS;
    pthread_mutex_lock(&job->lock);
    while (!job->has_ended && !(streams && job->has_begun) && seconds_now() < deadline)
        wait_for_signal(&job->changed, &job->lock, LOOK_SECONDS);
    job_begin(job);
    reply_form form = streams ? REPLY_STREAM : job->has_ended ? REPLY_WHOLE : REPLY_SLOW;
    if (job->fault.status &&
        !(streams && job->fault.n_positions && t->dialect->overflows_in_stream)) {
        *fault = job->fault;
        form = REPLY_REFUSED;
    } else if (form == REPLY_WHOLE) {
        *whole = t->out;
        t->out = (byte_buffer){0};
    } else if (form == REPLY_SLOW) {
        transcript_keep_alive(t); /* some proxies hold the headers until a byte follows them */
    }
    pthread_mutex_unlock(&job->lock);
    x->active_at = seconds_now();
    return form;
}

/* Returns 0, or how the reply has ended. */
static ssize_t fetch_more(exchange *x)
{
    reply_job *job = &x->job;
    transcript *t = &job->transcript;
    bytes_free(&x->sending);
    x->n_sent = 0;
    pthread_mutex_lock(&job->lock);
    if (!t->out.length && !job->has_ended) wait_for_signal(&job->changed, &job->lock, LOOK_SECONDS);
    const double now = seconds_now();
    if (t->n_events != x->n_events_seen) x->active_at = now;
    if (!job->has_ended && now - x->active_at >= job->service->options.keep_alive_seconds) {
        transcript_keep_alive(t);
        x->active_at = now;
    }
    x->n_events_seen = t->n_events;
    ssize_t outcome = 0;
    if (t->out.failed) {
        outcome = EXCHANGE_BROKEN;
    } else if (t->out.length) {
        x->sending = t->out;
        t->out = (byte_buffer){0};
    } else if (job->has_ended) {
        /* The status said 200, so a client must not take a buffered error for the reply. */
        outcome = job->fault.status && !job->request.streams ? EXCHANGE_BROKEN : EXCHANGE_ENDED;
    }
    pthread_mutex_unlock(&job->lock);
    return outcome;
}

size_t take_bytes(const byte_buffer *from, size_t *n_sent, char *into, size_t most)
{
    const size_t n_left = from->length - *n_sent, n = n_left < most ? n_left : most;
    if (n) memcpy(into, from->data + *n_sent, n);
    *n_sent += n;
    return n;
}

ssize_t exchange_take(exchange *x, char *into, size_t most)
{
    const ssize_t outcome = x->n_sent == x->sending.length ? fetch_more(x) : 0;
    return outcome ? outcome : (ssize_t)take_bytes(&x->sending, &x->n_sent, into, most);
}

work_progress exchange_progress(exchange *x)
{
    reply_job *job = &x->job;
    const token_counts *n = &job->transcript.counts;
    work_progress p = {PHASE_QUEUED, 0, 0, 0};
    pthread_mutex_lock(&job->lock);
    if (job->first_token_at > 0)
        p = progress_of(PHASE_DECODE, 1, n->n_written,
                        job->max_tokens < UINT32_MAX ? job->max_tokens : 0,
                        seconds_now() - job->first_token_at);
    else if (job->begun_at > 0)
        p = progress_of(PHASE_PREFILL, n->n_cached, job->reported, n->n_prompt,
                        job->reported_at - job->begun_at);
    pthread_mutex_unlock(&job->lock);
    return p;
}

json_t *exchange_text(exchange *x)
{
    const transcript *t = &x->job.transcript;
    byte_buffer thought = {0}, content = {0};
    pthread_mutex_lock(&x->job.lock);
    for (size_t i = 0; i < t->n_items; i++) {
        const reply_item *item = &t->items[i];
        if (item->kind != ITEM_CALL)
            bytes_add(item->kind == ITEM_TEXT ? &content : &thought, item->text.data,
                      item->text.length);
    }
    pthread_mutex_unlock(&x->job.lock);
    json_t *text = json_pack("{s:o, s:o}", "reasoning_content", bytes_string(&thought), "content",
                             bytes_string(&content));
    bytes_free(&thought);
    bytes_free(&content);
    return text;
}

static void count_time(const reply_job *job, byte_buffer *summary)
{
    const token_counts *n = &job->transcript.counts;
    const double prefilled = job->first_token_at > 0 ? job->first_token_at : job->ended_at,
                 prefill = prefilled - job->begun_at, decode = job->ended_at - prefilled;
    job->service->prefill_microseconds += (uint64_t)(prefill * 1e6);
    job->service->decode_microseconds += (uint64_t)(decode * 1e6);
    bytes_printf(summary, " | prompt %zu tokens, %zu reused, %.2f s | reply %zu tokens, %.2f s",
                 n->n_prompt, n->n_cached, prefill, n->n_written, decode);
}

unsigned exchange_end(exchange *x, byte_buffer *summary)
{
    reply_job *job = &x->job;
    job->is_cancelled = true;
    if (x->has_thread) {
        queue_cancel(&job->service->queue, &job->entry);
        pthread_join(x->thread, NULL);
    }
    const unsigned status = job->fault.status ? job->fault.status : 200;
    if (job->begun_at > 0) count_time(job, summary);
    if (job->request.n_notes) bytes_printf(summary, " | %zu left out", job->request.n_notes);
    if (job->fault.status) bytes_printf(summary, " | %s", job->fault.reason);
    job_free(job);
    bytes_free(&x->sending);
    free(x);
    return status;
}

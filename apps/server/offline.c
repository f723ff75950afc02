/* A request is WAITING from when its prompt is known until there is room for its context, and then
 * ADMITTED until it ends. They are admitted in order. The room is an estimate: one that outgrows it
 * is preempted, as in the server.
 *
 * `lock` guards the list and the tally, and is taken before a job's. A request for vectors needs no
 * admission: it keeps all threads busy, so `embedding` lets one run at a time. */
#include "offline.h"

#include <stdlib.h>
#include <string.h>

#include "body.h"
#include "common/messages.h"
#include "embedding_job.h"

enum {
    USUAL_REPLY_TOKENS = 512, /* that a context has room for */
    LIKELY_REPLY_TOKENS = 100,
    ALL_ASKERS = 1 << 16, /* so that the queue refuses none */
    REPLY_BYTES = 64 << 10,
    SAMPLING_BYTES = 16, /* for each token of the vocabulary: logits, and the sampler's tables */
};

/* The first requests start together, unless none has come for this long. */
#define GATHER_SECONDS 0.25

typedef struct offline_request {
    struct offline_request *next;
    reply_job job;
    uint64_t held_bytes, running_bytes; /* all along, and beside those while it is admitted */
    bool is_admitted;
    pthread_cond_t admitted;
} offline_request;

struct offline {
    served_model model;
    pthread_mutex_t lock, embedding;
    offline_request *requests; /* oldest first */
    uint64_t room_bytes;       /* for requests and their contexts */
    bool has_begun;
    double arrived_at;
    offline_tally tally; /* its tokens done and reused are those of ended requests */
};

/* ---- Admission ---- */

static void admit_next(offline *o)
{
    uint32_t n = 0;
    uint64_t bytes = 0;
    for (const offline_request *r = o->requests; r; r = r->next) {
        n += r->is_admitted;
        bytes += r->held_bytes + (r->is_admitted ? r->running_bytes : 0);
    }
    bool is_full = !o->has_begun;
    for (offline_request *r = o->requests; r; r = r->next) {
        if (r->is_admitted) continue;
        is_full |= n && (n >= o->model.service.options.n_parallel ||
                         bytes + r->running_bytes > o->room_bytes);
        /* A running request may be waiting for the borrower's end; see queue.h. */
        if (is_full && !r->job.entry.is_borrower && o->model.service.state == SERVICE_READY)
            continue;
        n++, bytes += r->running_bytes;
        r->is_admitted = true;
        pthread_cond_signal(&r->admitted);
    }
    if (n > o->tally.most_running) o->tally.most_running = n;
}

static offline_request **link_to(offline *o, const offline_request *r)
{
    offline_request **link = &o->requests;
    while (*link != r) link = &(*link)->next;
    return link;
}

static void await_admission(offline *o, offline_request *r)
{
    const service *s = &o->model.service;
    const reply_job *job = &r->job;
    const uint64_t n_reply =
        job->max_tokens < USUAL_REPLY_TOKENS ? job->max_tokens : USUAL_REPLY_TOKENS;
    r->running_bytes = weir_context_bytes(s->model, (uint32_t)(job->prompt.n_positions + n_reply)) +
                       (uint64_t)s->info.vocab_size * SAMPLING_BYTES + REPLY_BYTES;
    pthread_cond_init(&r->admitted, NULL);
    pthread_mutex_lock(&o->lock);
    *link_to(o, NULL) = r;
    o->arrived_at = seconds_now();
    o->tally.prompt_tokens += job->prompt.n_positions;
    o->tally.likely_reply_tokens += n_reply < LIKELY_REPLY_TOKENS ? n_reply : LIKELY_REPLY_TOKENS;
    o->has_begun |= ++o->tally.n_prompts >= s->options.n_parallel;
    admit_next(o);
    while (!r->is_admitted) pthread_cond_wait(&r->admitted, &o->lock);
    pthread_mutex_unlock(&o->lock);
    pthread_cond_destroy(&r->admitted);
}

static void leave(offline *o, offline_request *r)
{
    const token_counts *n = &r->job.transcript.counts;
    pthread_mutex_lock(&o->lock);
    *link_to(o, r) = r->next;
    o->tally.n_replies++;
    o->tally.reply_tokens += n->n_written;
    o->tally.done_tokens += n->n_prompt + n->n_written;
    o->tally.reused_tokens += n->n_cached;
    admit_next(o);
    pthread_mutex_unlock(&o->lock);
}

/* ---- Asking ---- */

static const api_dialect *dialect_at(const char *path)
{
    static const struct {
        const char *path;
        const api_dialect *dialect;
    } paths[] = {{"/chat/completions", &chat_dialect},
                 {"/completions", &completions_dialect},
                 {"/responses", &responses_dialect},
                 {"/messages", &messages_dialect}};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (!strcmp(path, paths[i].path)) return paths[i].dialect;
    return NULL;
}

static json_t *run_request(offline *o, offline_request *r, api_fault *fault)
{
    reply_job *job = &r->job;
    await_admission(o, r);
    queue_join(&o->model.service.queue, &job->entry);
    job_run(job);
    leave(o, r);
    *fault = job->fault;
    const byte_buffer *out = &job->transcript.out;
    json_t *reply = fault->status ? NULL : json_loadb(out->data, out->length, JSON_ALLOW_NUL, NULL);
    if (!reply) fault_memory(fault);
    return reply;
}

static json_t *ask_for_reply(offline *o, const api_dialect *dialect, byte_buffer *body,
                             memory_charge *charge, api_fault *fault)
{
    offline_request r = {0};
    exchange_prepare(&r.job, charge, dialect, body);
    r.held_bytes = charge->bytes;
    *fault = r.job.request.fault;
    json_t *reply = fault->status ? NULL : run_request(o, &r, fault);
    job_free(&r.job);
    return reply;
}

/* `charge` is NULL for a model that only embeds. */
static json_t *ask_for_vectors(offline *o, byte_buffer *body, memory_charge *charge,
                               api_fault *fault)
{
    const client_tokens none = {0};
    embedding_job *job = embedding_job_new(&o->model, &none, body, fault);
    if (job && charge) charge_set(charge, charge->bytes + embedding_job_bytes(job), fault);
    if (!fault->status) embedding_job_start(job, charge && charge->has_loan, fault);
    byte_buffer out = {0};
    char piece[4096];
    for (ssize_t n; !fault->status && (n = embedding_job_take(job, piece, sizeof piece)) >= 0;)
        bytes_add(&out, piece, (size_t)n);
    if (!fault->status) embedding_job_await(job, fault);
    embedding_job_end(job, NULL);
    json_t *reply = fault->status || out.failed ? NULL : json_loadb(out.data, out.length, 0, NULL);
    bytes_free(&out);
    if (!reply) fault_memory(fault);

    const uint64_t n_tokens =
        (uint64_t)json_integer_value(field_of(field_of(reply, "usage"), "prompt_tokens"));
    pthread_mutex_lock(&o->lock);
    o->tally.n_prompts += reply != NULL;
    o->tally.n_replies += reply != NULL;
    o->tally.prompt_tokens += n_tokens;
    o->tally.done_tokens += n_tokens;
    if (!o->tally.most_running) o->tally.most_running = 1;
    pthread_mutex_unlock(&o->lock);
    return reply;
}

json_t *offline_ask(offline *o, const char *url, byte_buffer *body, api_fault *fault)
{
    const char *path = strncmp(url, "/v1/", 4) ? url : url + 3;
    const api_dialect *dialect = dialect_at(path);
    const bool embeds = !strcmp(path, "/embeddings"), only_embeds = o->model.only_embeds;
    if (!dialect && !embeds)
        fault_set(fault, 404, "unknown_url",
                  "the url \"%.80s\" is not served; use /v1/chat/completions, /v1/completions, "
                  "/v1/responses, /v1/messages or /v1/embeddings",
                  url);
    if (only_embeds && !embeds)
        fault_set(fault, 400, NULL, "this model only embeds; use /v1/embeddings, or another model");
    if (embeds) pthread_mutex_lock(&o->embedding);
    memory_charge charge = {.service = &o->model.service};
    const uint64_t bytes = REQUEST_BYTES + body_survey(body, fault);
    if (!only_embeds) charge_set(&charge, bytes, fault);
    json_t *reply = NULL;
    if (!fault->status)
        reply = embeds ? ask_for_vectors(o, body, only_embeds ? NULL : &charge, fault)
                       : ask_for_reply(o, dialect, body, &charge, fault);
    bytes_free(body);
    charge_release(&charge);
    if (embeds) pthread_mutex_unlock(&o->embedding);
    return reply;
}

offline_tally offline_count(offline *o)
{
    pthread_mutex_lock(&o->lock);
    if (!o->has_begun && o->requests && seconds_now() - o->arrived_at > GATHER_SECONDS) {
        o->has_begun = true;
        admit_next(o);
    }
    offline_tally tally = o->tally;
    for (offline_request *r = o->requests; r; r = r->next) {
        reply_job *job = &r->job;
        pthread_mutex_lock(&job->lock);
        const token_counts *n = &job->transcript.counts;
        tally.done_tokens += n->n_written ? n->n_prompt + n->n_written : job->reported;
        pthread_mutex_unlock(&job->lock);
    }
    pthread_mutex_unlock(&o->lock);
    tally.stats.size = sizeof tally.stats;
    if (o->model.service.model) weir_model_stats(o->model.service.model, &tally.stats);
    return tally;
}

/* ---- Life ---- */

/* A wide step uses most experts, so a cache is worth much only if it holds them all. Otherwise it
 * needs just enough to keep the drive busy. */
static uint64_t room_for_contexts(const service *s, bool keeps_cache)
{
    const uint64_t all = s->shares.share_bytes + s->shares.most_bytes, cache = s->plan.cache_bytes;
    const bool holds_all = cache >= s->info.expert_bytes && cache <= all / 4 * 3;
    const uint64_t kept = keeps_cache || holds_all || cache < all / 8 ? cache : all / 8,
                   for_starts = 2 * weir_context_bytes(s->model, 1);
    return all > kept + for_starts ? all - kept - for_starts : 0;
}

weir_status offline_open(const server_options *options, const server_model *setup,
                         weir_progress progress, offline **out, weir_error *err)
{
    offline *o = *out = calloc(1, sizeof *o);
    if (!o) return fail_memory(err);
    pthread_mutex_init(&o->lock, NULL);
    pthread_mutex_init(&o->embedding, NULL);
    server_options queueing = *options;
    queueing.n_queued = ALL_ASKERS;
    weir_status status = served_model_init(&o->model, setup, &queueing, true, err);
    o->model.setup.packs_steps = true;
    if (status || (status = served_model_load(&o->model, progress, err))) return status;
    service *s = &o->model.service;
    s->state = SERVICE_READY;
    if (o->model.only_embeds) return WEIR_OK;
    weir_reservation_resize(s->for_connections, 0, true, NULL);
    o->room_bytes = room_for_contexts(s, setup->options.cache_bytes);
    return WEIR_OK;
}

void offline_stop(offline *o)
{
    o->model.service.state = SERVICE_STOPPING;
    queue_close(&o->model.service.queue);
    pthread_mutex_lock(&o->lock);
    admit_next(o);
    pthread_mutex_unlock(&o->lock);
}

void offline_close(offline *o)
{
    if (!o) return;
    served_model_free(&o->model);
    pthread_mutex_destroy(&o->embedding);
    pthread_mutex_destroy(&o->lock);
    free(o);
}

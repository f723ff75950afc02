/* A request is WAITING from when its prompt is known until there is room for its context, and then
 * ADMITTED until it ends. They are admitted in order. The room is an estimate: one that outgrows it
 * is preempted, as in the server. `lock` guards the list and the tally, and is taken before a
 * job's.
 */
#include "offline.h"

#include <stdlib.h>
#include <string.h>

#include "body.h"
#include "common/messages.h"
#include "exchange.h"

enum {
    USUAL_REPLY_TOKENS = 512,
    SAMPLING_BYTES = 16, /* for each token of the vocabulary: logits, and the sampler's tables */
};

/* The first requests start together, unless none has come for this long. */
#define GATHER_SECONDS 0.25

typedef struct offline_request {
    struct offline_request *next;
    reply_job job;
    uint64_t bytes;
    bool is_admitted;
    pthread_cond_t admitted;
} offline_request;

struct offline {
    service service;
    pthread_mutex_t lock;
    offline_request *requests; /* oldest first */
    uint64_t room_bytes;       /* for contexts */
    bool has_begun;
    double arrived_at;
    offline_tally tally; /* its tokens done and reused are those of ended requests */
};

/* ---- Admission ---- */

static void admit_next(offline *o)
{
    uint32_t n = 0;
    uint64_t bytes = 0;
    for (const offline_request *r = o->requests; r; r = r->next)
        if (r->is_admitted) n++, bytes += r->bytes;
    bool is_full = !o->has_begun;
    for (offline_request *r = o->requests; r; r = r->next) {
        if (r->is_admitted) continue;
        is_full |= n && (n >= o->service.options.n_parallel || bytes + r->bytes > o->room_bytes);
        /* A running request may be waiting for the borrower's end; see queue.h. */
        if (is_full && !r->job.entry.is_borrower && o->service.state == SERVICE_READY) continue;
        n++, bytes += r->bytes;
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
    const service *s = &o->service;
    const reply_job *job = &r->job;
    const uint64_t n_reply =
        job->max_tokens < USUAL_REPLY_TOKENS ? job->max_tokens : USUAL_REPLY_TOKENS;
    r->bytes = weir_context_bytes(s->model, (uint32_t)(job->prompt.n_positions + n_reply)) +
               (uint64_t)s->info.vocab_size * SAMPLING_BYTES;
    pthread_cond_init(&r->admitted, NULL);
    pthread_mutex_lock(&o->lock);
    *link_to(o, NULL) = r;
    o->arrived_at = seconds_now();
    o->tally.prompt_tokens += job->prompt.n_positions;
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

static const api_dialect *dialect_at(const char *url)
{
    static const struct {
        const char *path;
        const api_dialect *dialect;
    } paths[] = {{"/chat/completions", &chat_dialect},
                 {"/completions", &completions_dialect},
                 {"/responses", &responses_dialect},
                 {"/messages", &messages_dialect}};
    if (!strncmp(url, "/v1/", 4)) url += 3;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (!strcmp(url, paths[i].path)) return paths[i].dialect;
    return NULL;
}

static json_t *run_request(offline *o, offline_request *r, api_fault *fault)
{
    reply_job *job = &r->job;
    await_admission(o, r);
    queue_join(&o->service.queue, &job->entry); /* it has no limit */
    job_run(job);
    leave(o, r);
    *fault = job->fault;
    const byte_buffer *out = &job->transcript.out;
    json_t *reply = fault->status ? NULL : json_loadb(out->data, out->length, JSON_ALLOW_NUL, NULL);
    if (!reply) fault_memory(fault);
    return reply;
}

json_t *offline_ask(offline *o, const char *url, byte_buffer *body, api_fault *fault)
{
    const api_dialect *dialect = dialect_at(url);
    memory_charge charge = {.service = &o->service};
    if (!dialect)
        fault_set(fault, 404, "unknown_url",
                  "the url \"%.80s\" is not served; use /v1/chat/completions, /v1/completions, "
                  "/v1/responses or /v1/messages",
                  url);
    charge_set(&charge, REQUEST_BYTES + body_survey(body, fault), fault);
    json_t *reply = NULL;
    if (!fault->status) {
        offline_request r = {0};
        exchange_prepare(&r.job, &charge, dialect, body);
        *fault = r.job.request.fault;
        if (!fault->status) reply = run_request(o, &r, fault);
        job_free(&r.job);
    }
    bytes_free(body);
    charge_release(&charge);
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
    return tally;
}

/* ---- Life ---- */

/* A wide step uses most experts, so a cache is worth much only if it holds them all. Otherwise it
 * needs just enough to keep the drive busy. */
static uint64_t room_for_contexts(const service *s, bool keeps_cache)
{
    const uint64_t all = s->shares.most_bytes, cache = s->plan.cache_bytes;
    const bool holds_all = cache >= s->info.expert_bytes && cache <= all / 4 * 3;
    const uint64_t kept = keeps_cache || holds_all || cache < all / 8 ? cache : all / 8,
                   for_starts = 2 * weir_context_bytes(s->model, 1);
    return all > kept + for_starts ? all - kept - for_starts : 0;
}

weir_status offline_open(const server_options *options, weir_model *model,
                         const weir_tokenizer *tokenizer, weir_prefixes *prefixes, bool keeps_cache,
                         offline **out, weir_error *err)
{
    offline *o = *out = calloc(1, sizeof *o);
    if (!o) return fail_memory(err);
    service *s = &o->service;
    s->options = *options;
    queue_init(&s->queue, options->n_parallel, UINT32_MAX - options->n_parallel);
    pthread_mutex_init(&s->charging, NULL);
    pthread_mutex_init(&o->lock, NULL);
    const weir_status status = service_start(s, model, tokenizer, prefixes, err);
    weir_reservation_free(s->for_connections);
    if (!status) o->room_bytes = room_for_contexts(s, keeps_cache);
    return status;
}

void offline_stop(offline *o)
{
    o->service.state = SERVICE_STOPPING;
    queue_close(&o->service.queue);
    pthread_mutex_lock(&o->lock);
    admit_next(o);
    pthread_mutex_unlock(&o->lock);
}

void offline_close(offline *o)
{
    if (!o) return;
    queue_destroy(&o->service.queue);
    pthread_mutex_destroy(&o->service.charging);
    pthread_mutex_destroy(&o->lock);
    free(o);
}

/* Until `has_ended`, the request belongs to the job's thread, and then to the connection's. */
#include "embedding_job.h"

#include <stdlib.h>

#include "body.h"
#include "embedding_body.h"
#include "threads.h"

enum { BYTES_PER_SPELLED_BYTE = 8, BYTES_PER_NUMBER = 32 /* as text, with room to grow */ };

struct embedding_job {
    served_model *model;
    const client_tokens *tokens;
    embedding_request work;
    queue_entry entry;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_cancelled;

    pthread_mutex_t lock; /* guards these */
    pthread_cond_t ended;
    bool has_ended;
    size_t n_done;
    double begun_at, reported_at;

    /* The connection's own. */
    byte_buffer out;
    size_t n_sent, n_parts_written;
    double active_at;
};

embedding_job *embedding_job_new(served_model *model, const client_tokens *tokens,
                                 byte_buffer *body, api_fault *fault)
{
    if (!model->embedder)
        fault_set(fault, 400, NULL, "this model has no tokenizer files, so it cannot embed text");
    embedding_job *job = fault->status ? NULL : calloc(1, sizeof *job);
    if (!job) {
        fault_memory(fault);
        return NULL;
    }
    job->model = model;
    job->tokens = tokens;
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->ended, NULL);
    api_request *r = &job->work.request;
    weir_embedder_info info = {.size = sizeof info};
    weir_embedder_get_info(model->embedder, &info);
    r->body = body_parse(body, &r->fault);
    bytes_free(body);
    if (!r->fault.status) embedding_read(&job->work, tokens, info.n_dimensions);
    *fault = r->fault;
    if (!fault->status) return job;
    embedding_job_end(job, NULL);
    return NULL;
}

uint64_t embedding_job_bytes(const embedding_job *job)
{
    const embedding_request *e = &job->work;
    return (e->n_inputs * sizeof(float) + BYTES_PER_NUMBER) * e->options.n_dimensions +
           e->spelled_bytes * BYTES_PER_SPELLED_BYTE;
}

static int take_progress(void *user, uint64_t done, uint64_t total)
{
    (void)total;
    embedding_job *job = user;
    pthread_mutex_lock(&job->lock);
    if (job->begun_at == 0) job->begun_at = seconds_now();
    if (done != job->n_done || job->reported_at == 0) job->reported_at = seconds_now();
    job->n_done = done;
    pthread_mutex_unlock(&job->lock);
    return job->is_cancelled || job->model->service.state != SERVICE_READY;
}

static void report_failure(embedding_job *job, const weir_error *err)
{
    api_fault *fault = &job->work.request.fault;
    if (err->status == WEIR_E_CANCELLED && job->is_cancelled)
        fault_set(fault, 499, NULL, "the client has gone");
    else if (err->status == WEIR_E_CANCELLED)
        fault_stopping(fault);
    else if (err->status == WEIR_E_IO || err->status == WEIR_E_CORRUPT)
        fault_set(fault, 500, NULL, "%s", err->message);
    else
        fault_of_input(fault, err);
}

static void *run(void *user)
{
    embedding_job *job = user;
    embedding_request *e = &job->work;
    service *s = &job->model->service;
    weir_error err;
    weir_status status;
    e->options.progress = (weir_progress){take_progress, job};
    do { /* a decoder shares its budget with replies */
        status = err.status = WEIR_E_CANCELLED;
        if (queue_wait(&s->queue, &job->entry) && !take_progress(job, 0, 0))
            status = weir_embed(job->model->embedder, e->inputs, e->n_inputs, &e->options,
                                e->vectors, &err);
    } while ((status == WEIR_E_BUDGET || status == WEIR_E_CONTEXT_FULL) &&
             queue_preempt(&s->queue, &job->entry));
    queue_leave(&s->queue, &job->entry);
    if (status) report_failure(job, &err);
    for (size_t i = 0; !status && i < e->n_inputs; i++) {
        s->n_prompt_tokens += e->inputs[i].n_tokens;
        if (e->refuses_long && e->inputs[i].is_truncated)
            fault_field(&e->request.fault, "input",
                        "%zu is longer than this model's %zu tokens; split it into passages", i,
                        e->inputs[i].n_tokens);
    }
    pthread_mutex_lock(&job->lock);
    job->has_ended = true;
    pthread_cond_broadcast(&job->ended);
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

void embedding_job_start(embedding_job *job, bool is_borrower, api_fault *fault)
{
    embedding_allocate(&job->work, job->tokens);
    *fault = job->work.request.fault;
    job->entry.is_borrower = is_borrower;
    job->active_at = seconds_now();
    if (!fault->status)
        job->has_thread =
            service_enqueue(&job->model->service, &job->entry, &job->thread, run, job, fault);
}

static bool ends_within(embedding_job *job, double seconds)
{
    pthread_mutex_lock(&job->lock);
    if (!job->has_ended) wait_for_signal(&job->ended, &job->lock, seconds);
    const bool has_ended = job->has_ended;
    pthread_mutex_unlock(&job->lock);
    return has_ended;
}

reply_form embedding_job_await(embedding_job *job, api_fault *fault)
{
    if (!ends_within(job, HEADER_SECONDS) || !job->work.request.fault.status) return REPLY_SLOW;
    *fault = job->work.request.fault;
    return REPLY_REFUSED;
}

/* Returns 0, or how the reply has ended. */
static ssize_t fetch_more(embedding_job *job, size_t wanted)
{
    const embedding_request *e = &job->work;
    const service *s = &job->model->service;
    job->out.length = job->n_sent = 0;
    if (!ends_within(job, LOOK_SECONDS)) {
        if (seconds_now() - job->active_at < s->options.keep_alive_seconds) return 0;
        bytes_add(&job->out, "\n", 1);
        job->active_at = seconds_now();
    } else if (e->request.fault.status) {
        if (job->n_parts_written++) return EXCHANGE_BROKEN;
        bytes_add_json(&job->out, fault_for_openai(&e->request.fault));
    } else {
        if (job->n_parts_written > e->n_inputs) return EXCHANGE_ENDED;
        while (job->n_parts_written <= e->n_inputs && job->out.length < wanted)
            embedding_write(e, job->n_parts_written++, s->options.model_id, &job->out);
    }
    return job->out.failed ? EXCHANGE_BROKEN : 0;
}

ssize_t embedding_job_take(embedding_job *job, char *into, size_t most)
{
    const ssize_t outcome = job->n_sent == job->out.length ? fetch_more(job, most) : 0;
    return outcome ? outcome : (ssize_t)take_bytes(&job->out, &job->n_sent, into, most);
}

work_progress embedding_job_progress(embedding_job *job)
{
    pthread_mutex_lock(&job->lock);
    const work_progress p =
        progress_of(job->begun_at > 0 ? PHASE_EMBEDDING : PHASE_QUEUED, 0, job->n_done,
                    job->work.n_inputs, job->reported_at - job->begun_at);
    pthread_mutex_unlock(&job->lock);
    return p;
}

static void sum_up(const embedding_job *job, byte_buffer *summary)
{
    const embedding_request *e = &job->work;
    size_t n_tokens = 0, n_truncated = 0;
    for (size_t i = 0; i < job->n_done; i++) {
        n_tokens += e->inputs[i].n_tokens;
        n_truncated += e->inputs[i].is_truncated;
    }
    bytes_printf(summary, " | %zu texts, %zu tokens, %.2f s", job->n_done, n_tokens,
                 job->reported_at - job->begun_at);
    if (n_truncated) bytes_printf(summary, " | %zu cut short", n_truncated);
    if (e->request.fault.status) bytes_printf(summary, " | %s", e->request.fault.reason);
}

unsigned embedding_job_end(embedding_job *job, byte_buffer *summary)
{
    if (!job) return 0;
    job->is_cancelled = true;
    if (job->has_thread) {
        queue_cancel(&job->model->service.queue, &job->entry);
        pthread_join(job->thread, NULL);
    }
    const unsigned status = job->work.request.fault.status;
    if (summary) sum_up(job, summary);
    embedding_free(&job->work);
    bytes_free(&job->out);
    pthread_mutex_destroy(&job->lock);
    pthread_cond_destroy(&job->ended);
    free(job);
    return status ? status : 200;
}

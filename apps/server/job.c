/* Requests share the budget. One that finds it spent gives its memory back, waits for less company
 * and starts again. Generation is deterministic, so the new attempt repeats the tokens of the old,
 * and the client is sent only what follows them. */
#include "job.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "dialect.h"
#include "logprobs.h"

enum {
    BYTES_PER_LOGPROB = 1024,
    MOST_KEPT_LOGPROBS = 1 << 16,
    MOST_UNSENT_BYTES = 16 << 20,
    REPORTS_PER_SECOND = 5,
};

/* ---- What the client sees ---- */

void job_begin(reply_job *job)
{
    if (job->has_begun) return;
    job->has_begun = true;
    transcript_begin(&job->transcript);
    pthread_cond_broadcast(&job->changed);
}

void job_end(reply_job *job)
{
    job_begin(job);
    transcript_end(&job->transcript, job->fault.status ? &job->fault : NULL);
    job->has_ended = true;
    job->ended_at = seconds_now();
    pthread_cond_broadcast(&job->changed);
}

/* With the lock held. */
static void pass_event(void *user, const weir_event *event)
{
    reply_job *job = user;
    if (!job->is_muted)
        transcript_add(&job->transcript, event,
                       event->type == WEIR_EVENT_CONTENT ? job->logprobs : NULL);
    if (!job->logprobs) return;
    json_decref(job->logprobs);
    job->transcript.out.failed |= !(job->logprobs = json_array());
}

static bool is_writing_text(reply_job *job)
{
    const reply_item *item = transcript_open_item(&job->transcript);
    return item && item->kind == ITEM_TEXT;
}

static void take_logprobs(void *user, const weir_logprob *sampled, const weir_logprob *top,
                          uint32_t n_top)
{
    reply_job *job = user;
    const weir_tokenizer *tokenizer = job->service->tokenizer;
    const bool is_markup = !job->request.raw && is_markup_token(tokenizer, sampled->id);
    json_t *entry = is_markup ? NULL : logprobs_entry(tokenizer, sampled, top, n_top);
    pthread_mutex_lock(&job->lock);
    if (!is_markup)
        job->transcript.out.failed |= json_array_append_new(job->logprobs, entry) != 0;
    else if (!is_writing_text(job))
        json_array_clear(job->logprobs); /* they spelled a tag's name */
    pthread_mutex_unlock(&job->lock);
}

/* ---- Generating ---- */

static int must_stop(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    const reply_job *job = user;
    return job->is_cancelled || job->service->state != SERVICE_READY;
}

static int take_progress(void *user, uint64_t done, uint64_t total)
{
    reply_job *job = user;
    const double now = seconds_now();
    pthread_mutex_lock(&job->lock);
    const bool is_first = job->begun_at == 0;
    if (is_first) {
        job->begun_at = now;
        job->transcript.counts.n_cached = done; /* exact once the call has returned */
        job_begin(job);
    }
    const bool is_due = done == total || (now - job->reported_at) * REPORTS_PER_SECOND >= 1;
    if (is_first || (job->first_token_at == 0 && done != job->reported && is_due)) {
        transcript_progress(&job->transcript, done, total);
        job->reported = done;
        job->reported_at = now;
        pthread_cond_broadcast(&job->changed);
    }
    pthread_mutex_unlock(&job->lock);
    return must_stop(job, done, total);
}

static bool is_thinking(const reply_job *job)
{
    size_t n_ids = 0;
    if (job->reply) weir_reply_closing_ids(job->reply, &n_ids);
    return n_ids > 0;
}

static bool has_thought_enough(const reply_job *job)
{
    const api_number budget = job->request.think_budget;
    return budget.given && (double)job->n_thought >= budget.value && is_thinking(job);
}

/* For a model without a tokenizer. */
static void pass_id(reply_job *job, int32_t id)
{
    char text[16];
    const int length = snprintf(text, sizeof text, "%s%d", job->n_written > 1 ? " " : "", id);
    pass_event(job,
               &(weir_event){.type = WEIR_EVENT_CONTENT, .text = text, .length = (size_t)length});
}

static void push_token(reply_job *job, int32_t id)
{
    bytes_add(&job->fed, &id, sizeof id);
    pthread_mutex_lock(&job->lock);
    if (!job->reply)
        pass_id(job, id);
    else if (!job->error.status)
        weir_reply_push(job->reply, id, &job->error);
    const byte_buffer *out = &job->transcript.out;
    if (out->failed || job->fed.failed) job->error = (weir_error){WEIR_E_MEMORY, "out of memory"};
    if (out->length > MOST_UNSENT_BYTES)
        job->error = (weir_error){WEIR_E_LIMIT, "the client has fallen 16 MiB behind its stream"};
    pthread_cond_broadcast(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

static int take_token(void *user, int32_t id)
{
    reply_job *job = user;
    token_counts *counts = &job->transcript.counts;
    job->n_thought += is_thinking(job);
    pthread_mutex_lock(&job->lock);
    job_begin(job);
    if (job->first_token_at == 0) job->first_token_at = seconds_now();
    job->is_muted = ++job->n_written <= counts->n_written;
    if (!job->is_muted) {
        counts->n_written = job->n_written;
        job->service->n_written_tokens++;
    }
    pthread_mutex_unlock(&job->lock);
    push_token(job, id);
    return job->error.status || (job->reply && weir_reply_ended(job->reply)) ||
           has_thought_enough(job);
}

static void close_thought(reply_job *job)
{
    size_t n_ids;
    const int32_t *ids = weir_reply_closing_ids(job->reply, &n_ids);
    for (size_t i = 0; i < n_ids && !job->error.status; i++) {
        if (job->constraint) weir_constraint_push(job->constraint, ids[i], &job->error);
        push_token(job, ids[i]);
    }
}

static float value_or(api_number number, float otherwise)
{
    return number.given ? (float)number.value : otherwise;
}

static weir_sampling sampling_of(const reply_job *job)
{
    const api_request *r = &job->request;
    weir_sampling s = {.size = sizeof s};
    weir_model_sampling(job->service->model, &s);
    s.temperature = value_or(r->temperature, s.temperature);
    /* To the library 0 means "all"; to a client, as few as possible. */
    if (r->top_p.given) s.top_p = r->top_p.value > FLT_MIN ? (float)r->top_p.value : FLT_MIN;
    if (r->top_k.given) s.top_k = (uint32_t)r->top_k.value;
    s.min_p = value_or(r->min_p, s.min_p);
    s.presence_penalty = value_or(r->presence_penalty, s.presence_penalty);
    s.frequency_penalty = value_or(r->frequency_penalty, s.frequency_penalty);
    s.repetition_penalty = value_or(r->repetition_penalty, s.repetition_penalty);
    s.biases = (const void *)job->prompt.biases.data;
    s.n_biases = (uint32_t)(job->prompt.biases.length / sizeof *s.biases);
    s.seed = r->seed;
    return s;
}

/* Feeds all that `fed` holds, and samples unless no tokens are left. */
static weir_status call_model(reply_job *job, weir_context *context, weir_finish *finish,
                              weir_error *err)
{
    const service *s = job->service;
    const request_prompt *p = &job->prompt;
    size_t n_marks = 0;
    weir_reuse reuse = {.size = sizeof reuse, .prefixes = s->prefixes};
    if (p->prompt) reuse.marks = weir_prompt_marks(p->prompt, &n_marks);
    reuse.n_marks = (uint32_t)n_marks;
    const weir_sampling sampling = sampling_of(job);
    const uint64_t n_left = job->max_tokens - job->n_written;
    weir_generate_options options = {
        .size = sizeof options,
        .max_tokens = n_left < UINT32_MAX ? (uint32_t)n_left : 0,
        .sampling = &sampling,
        .on_token = take_token,
        .user = job,
        .progress = {take_progress, job},
        .no_speculation = s->options.no_speculation,
        .images = p->n_images ? p->images : NULL,
        .n_images = p->n_images,
        .reuse = &reuse,
        .constraint = job->constraint,
        .on_logprobs = job->logprobs ? take_logprobs : NULL,
        .n_top_logprobs = job->logprobs ? job->request.n_top_logprobs : 0,
    };
    if (s->tokenizer) options.stop_ids = weir_tokenizer_stop_ids(s->tokenizer, &options.n_stop_ids);
    const weir_feed_options feed = {.size = sizeof feed,
                                    .progress = options.progress,
                                    .images = options.images,
                                    .n_images = options.n_images,
                                    .reuse = &reuse};

    byte_buffer copy = {0}; /* `fed` moves as the reply grows */
    bytes_add(&copy, job->fed.data, job->fed.length);
    const int32_t *ids = (const void *)copy.data;
    const size_t n_ids = copy.length / sizeof *ids;
    const bool is_first = !job->transcript.counts.n_written;
    weir_status status = WEIR_E_MEMORY;
    *finish = WEIR_FINISH_LENGTH;
    if (copy.failed || job->fed.failed)
        *err = (weir_error){status, "out of memory"};
    else
        status = n_left ? weir_generate(context, ids, n_ids, &options, finish, err)
                        : weir_feed(context, ids, n_ids, &feed, err);
    bytes_free(&copy);
    pthread_mutex_lock(&job->lock);
    if (is_first)
        job->transcript.counts.n_cached =
            reuse.n_reused < p->n_positions ? reuse.n_reused : p->n_positions;
    pthread_mutex_unlock(&job->lock);
    return status;
}

static weir_status write_reply(reply_job *job, weir_context *context, weir_finish *finish,
                               weir_error *err)
{
    weir_status status = WEIR_OK;
    do {
        if (has_thought_enough(job)) close_thought(job);
        if (!job->error.status) status = call_model(job, context, finish, err);
    } while (!status && !job->error.status && *finish == WEIR_FINISH_CALLER &&
             has_thought_enough(job));
    if (status == WEIR_E_CONTEXT_FULL && job->n_written) {
        *finish = WEIR_FINISH_CONTEXT_FULL;
        return WEIR_OK;
    }
    if (!status && job->error.status) *err = job->error;
    return status ? status : job->error.status;
}

/* ---- Attempts ---- */

static void disarm(reply_job *job)
{
    weir_reply_free(job->reply);
    weir_constraint_free(job->constraint);
    json_decref(job->logprobs);
    bytes_free(&job->fed);
    job->reply = NULL;
    job->constraint = NULL;
    job->logprobs = NULL;
    job->n_written = job->n_thought = 0;
}

static weir_status arm(reply_job *job, weir_error *err)
{
    const api_request *r = &job->request;
    const weir_tokenizer *tokenizer = job->service->tokenizer;
    const size_t n_stops = json_array_size(r->stops);
    const char **stops = calloc(n_stops + 1, sizeof *stops);
    bytes_add(&job->fed, job->prompt.ids.data, job->prompt.ids.length);
    if (!stops || (r->has_logprobs && !(job->logprobs = json_array()))) {
        free(stops);
        *err = (weir_error){WEIR_E_MEMORY, "out of memory"};
        return err->status;
    }
    for (size_t i = 0; i < n_stops; i++) stops[i] = json_string_value(json_array_get(r->stops, i));
    char prefix[48];
    snprintf(prefix, sizeof prefix, "%s%s", job->transcript.dialect->call_id_prefix,
             job->transcript.id);
    const weir_reply_options options = {.size = sizeof options,
                                        .n_stops = (uint32_t)n_stops,
                                        .stops = stops,
                                        .call_id_prefix = prefix,
                                        .on_event = pass_event,
                                        .user = job};
    const weir_prompt *prompt = job->prompt.prompt;
    const weir_status status =
        tokenizer ? weir_reply_new(tokenizer, prompt, &options, &job->reply, err) : WEIR_OK;
    free(stops);
    if (!job->reply) return status;
    const weir_constraint_options raw = {
        .size = sizeof raw, .strict = r->is_raw_schema_strict, .schema = r->raw_schema.data};
    return weir_constraint_new(tokenizer, prompt, &raw, &job->constraint, err);
}

void job_prepare(reply_job *job)
{
    api_request *r = &job->request;
    weir_error err;
    if (arm(job, &err)) {
        fault_of_input(&r->fault, &err);
        return;
    }
    job->max_tokens = r->max_tokens.given ? (uint64_t)r->max_tokens.value : UINT64_MAX;
    const uint64_t n_kept = MOST_KEPT_LOGPROBS / (r->n_top_logprobs + 1);
    if (transcript_keeps_logprobs(&job->transcript) && job->max_tokens > n_kept)
        job->max_tokens = n_kept;
    job->transcript.starts_thinking = is_thinking(job);
}

static uint64_t working_bytes(const reply_job *job)
{
    const service *s = job->service;
    const uint64_t n_tokens =
        job->max_tokens < s->most_positions ? job->max_tokens : s->most_positions;
    const uint64_t n_logprobs = transcript_keeps_logprobs(&job->transcript)
                                    ? n_tokens * (job->request.n_top_logprobs + 1)
                                    : 0;
    return (uint64_t)s->info.vocab_size * BYTES_PER_VOCABULARY + n_logprobs * BYTES_PER_LOGPROB;
}

/* Whether it ended for want of memory, as opposed to positions. */
static bool lacked_memory(const reply_job *job, weir_status status, weir_finish finish)
{
    const size_t n_positions =
        job->prompt.n_positions + (job->fed.length - job->prompt.ids.length) / sizeof(int32_t);
    const bool is_full =
        status == WEIR_E_CONTEXT_FULL || (!status && finish == WEIR_FINISH_CONTEXT_FULL);
    return status == WEIR_E_BUDGET || (is_full && n_positions <= job->service->most_positions);
}

static void report_failure(reply_job *job, const weir_error *err, bool is_of_images)
{
    const service *s = job->service;
    const size_t n = job->prompt.n_positions;
    if (err->status == WEIR_E_CANCELLED && job->is_cancelled)
        fault_set(&job->fault, 499, NULL, "the client has gone");
    else if (err->status == WEIR_E_CANCELLED)
        fault_stopping(&job->fault);
    else if (err->status == WEIR_E_CONTEXT_FULL)
        fault_overflow(&job->fault, n,
                       n > s->most_positions      ? s->most_positions
                       : n > s->plan.context_size ? s->plan.context_size
                                                  : n - 1);
    else if (is_of_images || err->status == WEIR_E_ARGUMENT)
        fault_of_input(&job->fault, err);
    else if (err->status == WEIR_E_BUDGET || err->status == WEIR_E_MEMORY)
        fault_set(&job->fault, 503, "out_of_memory", "%s", err->message);
    else
        fault_set(&job->fault, 500, NULL, "%s", err->message);
}

/* With the lock held. */
static weir_status sum_up(reply_job *job, weir_finish finish, weir_error *err)
{
    transcript *t = &job->transcript;
    weir_reply_result result = {.size = sizeof result,
                                .finish_reason = finish == WEIR_FINISH_STOP ? "stop" : "length"};
    job_begin(job);
    job->is_muted = job->n_written < t->counts.n_written;
    const weir_status status =
        job->reply ? weir_reply_finish(job->reply, finish, &result, err) : WEIR_OK;
    if (status) return status;
    if (!result.stop && json_array_size(job->logprobs) &&
        (job->request.raw || is_writing_text(job)))
        pass_event(job, &(weir_event){.type = WEIR_EVENT_CONTENT, .text = ""});
    const bool is_cut = !strcmp(result.finish_reason, "length");
    t->stop = result.stop;
    if (!job->is_muted)
        t->counts.n_thought =
            result.n_reasoning_tokens < job->n_written ? result.n_reasoning_tokens : job->n_written;
    t->ending = is_cut ? (finish == WEIR_FINISH_CONTEXT_FULL ? ENDED_CONTEXT : ENDED_LENGTH)
                : result.n_calls ? ENDED_CALLS
                : result.stop    ? ENDED_STOP
                                 : ENDED_TURN;
    return WEIR_OK;
}

typedef struct {
    weir_status status;
    weir_error error;
    weir_finish finish;
    bool is_of_images; /* the failure */
    memory_charge charge;
} job_attempt;

static void attempt(reply_job *job, job_attempt *a)
{
    service *s = job->service;
    weir_context *context = NULL;
    a->status = job->fed.length ? WEIR_OK : arm(job, &a->error);
    if (!a->status && !charge_take_patiently(s, &a->charge, working_bytes(job))) {
        a->error = (weir_error){WEIR_E_BUDGET, "the budget has no room for this reply; raise it, "
                                               "or ask for fewer logprobs or tokens"};
        a->status = a->error.status;
    }
    if (!a->status) a->status = weir_context_new(s->model, &context, &a->error);
    if (!a->status) {
        a->status = prompt_attach(&job->prompt, s, (weir_progress){must_stop, job}, &a->error);
        a->is_of_images = a->status;
    }
    pthread_mutex_lock(&job->lock);
    job->transcript.counts.n_prompt = job->prompt.n_positions;
    pthread_mutex_unlock(&job->lock);
    if (!a->status) a->status = write_reply(job, context, &a->finish, &a->error);
    weir_context_free(context);
    prompt_detach(&job->prompt);
}

void *job_run(void *user)
{
    reply_job *job = user;
    service *s = job->service;
    job_attempt a;
    for (;;) {
        a = (job_attempt){.status = WEIR_E_CANCELLED, .error.status = WEIR_E_CANCELLED};
        if (!gate_enter(&s->gate, &job->ticket)) break;
        attempt(job, &a);
        charge_release(s, &a.charge);
        if (!lacked_memory(job, a.status, a.finish) || !gate_step_back(&s->gate, &job->ticket))
            break;
        disarm(job);
    }
    /* Before the client hears of the end, so that its next request finds the place free. */
    gate_leave(&s->gate, &job->ticket);

    pthread_mutex_lock(&job->lock);
    if (a.status || sum_up(job, a.finish, &a.error)) report_failure(job, &a.error, a.is_of_images);
    if (job->first_token_at > 0 || !a.status) {
        s->n_prompt_tokens += job->transcript.counts.n_prompt;
        s->n_cached_tokens += job->transcript.counts.n_cached;
    }
    job_end(job);
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

void job_free(reply_job *job)
{
    disarm(job);
    transcript_free(&job->transcript);
    prompt_free(&job->prompt);
    request_free(&job->request);
    pthread_mutex_destroy(&job->lock);
    pthread_cond_destroy(&job->changed);
}

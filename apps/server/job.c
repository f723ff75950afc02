/* Requests share the budget. One that finds it spent is preempted: it gives its memory back, waits
 * until fewer run, and goes on with the same reply, from what the prefix cache has kept. */
#include "job.h"

#include <float.h>
#include <stdlib.h>

#include "common/messages.h"
#include "dialect.h"
#include "logprobs.h"

enum {
    BYTES_PER_LOGPROB = 1024,
    MOST_KEPT_LOGPROBS = 1 << 16,
    UNSENT_COPIES = 4, /* the buffer that fills and the one being sent, each with room to grow */
    RESERVATION_STEP = 32 << 10, /* a reply reserves at least this far ahead of what it holds */
    SLACK_BYTES = 4 << 10,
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

/* The rest of this section runs with the lock held. */

static void pass_event(reply_job *job, const weir_event *event)
{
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

static void pass_token(reply_job *job, const weir_event *event)
{
    const weir_tokenizer *tokenizer = job->service->tokenizer;
    if (job->first_token_at == 0) job->first_token_at = seconds_now();
    job->transcript.counts.n_written++;
    job->service->n_written_tokens++;
    if (!tokenizer) {
        char text[16];
        const int length = snprintf(text, sizeof text, "%s%d",
                                    job->result->n_sampled > 1 ? " " : "", event->token->id);
        pass_event(
            job, &(weir_event){.type = WEIR_EVENT_CONTENT, .text = text, .length = (size_t)length});
    } else if (job->logprobs &&
               (job->request.raw || !is_markup_token(tokenizer, event->token->id))) {
        json_t *entry = logprobs_entry(tokenizer, event->token, event->top, (uint32_t)event->n_top);
        job->transcript.out.failed |= json_array_append_new(job->logprobs, entry) != 0;
    } else if (job->logprobs && !is_writing_text(job)) {
        json_array_clear(job->logprobs); /* they spelled a tag's name */
    }
}

static void sum_up(reply_job *job)
{
    transcript *t = &job->transcript;
    const weir_turn_result *r = job->result;
    t->stop = r->reply ? r->reply->stop : NULL;
    if (!t->stop && json_array_size(job->logprobs) && (job->request.raw || is_writing_text(job)))
        pass_event(job, &(weir_event){.type = WEIR_EVENT_CONTENT, .text = ""});
    const size_t n_thought = r->reply ? r->reply->n_reasoning_tokens : 0;
    t->counts.n_thought = n_thought < r->n_sampled ? n_thought : r->n_sampled;
    if (r->finish != WEIR_FINISH_STOP && !t->stop)
        t->ending = r->finish == WEIR_FINISH_CONTEXT_FULL ? ENDED_CONTEXT : ENDED_LENGTH;
    else if (r->n_calls)
        t->ending = ENDED_CALLS;
    else
        t->ending = t->stop ? ENDED_STOP : ENDED_TURN;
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
    /* Asked first, so that a retry whose client has seen it begin does gain a block. */
    const int stops = must_stop(job, done, total);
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
    return stops;
}

/* Reserves memory for the next event. A reply that the budget cannot hold ends as a full context
 * would end it. */
static weir_status reserve_for_reply(reply_job *job, weir_error *err)
{
    const size_t n_tokens = job->result->n_sampled,
                 n_logprobs = transcript_keeps_logprobs(&job->transcript)
                                  ? n_tokens * (job->request.n_top_logprobs + 1)
                                  : 0;
    const uint64_t held = (uint64_t)job->n_text_bytes * REPLY_BYTES_PER_BYTE +
                          (uint64_t)n_tokens * REPLY_BYTES_PER_TOKEN +
                          (uint64_t)n_logprobs * BYTES_PER_LOGPROB +
                          (uint64_t)job->most_unsent * UNSENT_COPIES,
                   wanted = held + RESERVATION_STEP + RESERVATION_STEP;
    if (job->result->has_ended || held + RESERVATION_STEP <= job->reserved_bytes) return WEIR_OK;
    if (weir_reservation_resize(job->for_reply, wanted, true, NULL) &&
        weir_reservation_resize(job->for_reply, wanted, false, NULL))
        return fail(err, WEIR_E_CONTEXT_FULL, "the budget has no room for this reply");
    job->reserved_bytes = wanted;
    return WEIR_OK;
}

/* Passes events on until the reply ends or fails. */
static weir_status write_reply(reply_job *job, weir_error *err)
{
    weir_status status;
    const weir_event *event;
    transcript *t = &job->transcript;
    do {
        if ((status = reserve_for_reply(job, err))) break;
        status = weir_conversation_next(job->conversation, &event, err);
        pthread_mutex_lock(&job->lock);
        t->counts.n_prompt = job->prompt.n_positions;
        t->counts.n_cached = job->result->n_reused;
        if (!status) job_begin(job);
        if (event) (event->type == WEIR_EVENT_TOKEN ? pass_token : pass_event)(job, event);
        if (event) job->n_text_bytes += event->length;
        if (t->out.length > job->most_unsent) job->most_unsent = t->out.length;
        if (t->out.failed) *err = (weir_error){status = WEIR_E_MEMORY, "out of memory"};
        if (t->out.length > MOST_UNSENT_BYTES)
            *err = (weir_error){status = WEIR_E_LIMIT,
                                "the client has fallen 16 MiB behind its stream"};
        pthread_cond_broadcast(&job->changed);
        pthread_mutex_unlock(&job->lock);
    } while (event && !status);
    return status;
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

void job_constrain(reply_job *job, memory_charge *charge)
{
    const service *s = job->service;
    api_request *r = &job->request;
    if (!s->tokenizer) return;
    const uint64_t before = charge->bytes;
    weir_constraint_options options = {.size = sizeof options,
                                       .strict = r->is_raw_schema_strict,
                                       .schema = r->raw_schema.data,
                                       .max_bytes = 1};
    weir_error err;
    weir_status status;
    bool wants_more;
    do {
        weir_constraint_free(job->constraint);
        status =
            weir_constraint_new(s->tokenizer, job->prompt.prompt, &options, &job->constraint, &err);
        /* One that only just fits has less room to follow a reply than it would like. */
        const bool is_tight =
            job->constraint && charge->bytes < s->shares.most_bytes &&
            weir_constraint_bytes(job->constraint) + SLACK_BYTES > options.max_bytes;
        wants_more = status == WEIR_E_BUDGET || is_tight;
    } while (wants_more && charge_raise(charge, &options.max_bytes, &r->fault));
    if (status) fault_of_input(&r->fault, &err);
    charge_set(charge, before + weir_constraint_bytes(job->constraint), &r->fault);
}

static weir_status start_turn(reply_job *job, const char **stops, weir_error *err)
{
    const service *s = job->service;
    const api_request *r = &job->request;
    const request_prompt *p = &job->prompt;
    const weir_conversation_options parts = {.size = sizeof parts, .prefixes = s->prefixes};
    if (!job->conversation &&
        (weir_conversation_new(s->model, s->tokenizer, &parts, &job->conversation, err) ||
         weir_reservation_new(s->model, 0, &job->for_reply, err)))
        return err->status;

    char prefix[48];
    snprintf(prefix, sizeof prefix, "%s%s", job->transcript.dialect->call_id_prefix,
             job->transcript.id);
    const weir_sampling sampling = sampling_of(job);
    const weir_turn_options turn = {
        .size = sizeof turn,
        .max_tokens = job->max_tokens < UINT32_MAX ? (uint32_t)job->max_tokens : 0,
        .sampling = &sampling,
        .stops = stops,
        .n_stops = (uint32_t)json_array_size(r->stops),
        .has_think_budget = r->think_budget.given && r->think_budget.value < UINT32_MAX,
        .think_budget = r->think_budget.value < UINT32_MAX ? (uint32_t)r->think_budget.value : 0,
        .has_logprobs = r->has_logprobs,
        .n_top_logprobs = r->has_logprobs ? r->n_top_logprobs : 0,
        .no_speculation = s->options.no_speculation,
        .prompt_only = !job->max_tokens,
        .progress = {take_progress, job},
        .call_id_prefix = prefix,
        .ids = p->prompt ? NULL : (const void *)p->ids.data,
        .n_ids = p->ids.length / sizeof(int32_t),
        .images = p->n_images ? p->images : NULL,
        .n_images = p->n_images,
        .constraint = job->constraint,
    };
    return weir_conversation_start(job->conversation, p->prompt, &turn, err);
}

void job_prepare(reply_job *job)
{
    api_request *r = &job->request;
    job->max_tokens = r->max_tokens.given ? (uint64_t)r->max_tokens.value : UINT64_MAX;
    const uint64_t n_kept = MOST_KEPT_LOGPROBS / (r->n_top_logprobs + 1);
    if (transcript_keeps_logprobs(&job->transcript) && job->max_tokens > n_kept)
        job->max_tokens = n_kept;
    const size_t n_stops = json_array_size(r->stops);
    const char **stops = calloc(n_stops + 1, sizeof *stops);
    for (size_t i = 0; stops && i < n_stops; i++)
        stops[i] = json_string_value(json_array_get(r->stops, i));
    weir_error err;
    if (!stops || (r->has_logprobs && !job->logprobs && !(job->logprobs = json_array())))
        fault_memory(&r->fault);
    else if (start_turn(job, stops, &err))
        fault_of_input(&r->fault, &err);
    else
        job->result = weir_conversation_result(job->conversation);
    job->transcript.starts_thinking = job->result && job->result->is_thinking;
    free(stops);
}

/* ---- Running ---- */

/* Whether it failed for want of memory, as opposed to positions. */
static bool lacked_memory(const reply_job *job, weir_status status)
{
    const size_t n_positions =
        job->prompt.n_positions + job->result->n_ids - job->result->n_prompt_ids;
    return status == WEIR_E_BUDGET ||
           (status == WEIR_E_CONTEXT_FULL && n_positions <= job->service->shares.context_size);
}

static void report_failure(reply_job *job, const weir_error *err, bool is_of_images)
{
    if (err->status == WEIR_E_CANCELLED && job->is_cancelled)
        fault_set(&job->fault, 499, NULL, "the client has gone");
    else if (err->status == WEIR_E_CANCELLED)
        fault_stopping(&job->fault);
    else if (err->status == WEIR_E_CONTEXT_FULL) /* alone, and within the stated limit */
        fault_set(&job->fault, 413, "request_too_large",
                  "the budget cannot hold %zu tokens beside this request's images and schemas; "
                  "shorten it, or raise --budget",
                  job->prompt.n_positions);
    else if (is_of_images || err->status == WEIR_E_ARGUMENT || err->status == WEIR_E_BUDGET)
        fault_of_input(&job->fault, err);
    else if (err->status == WEIR_E_MEMORY)
        fault_memory(&job->fault);
    else
        fault_set(&job->fault, 500, NULL, "%s", err->message);
}

/* Runs until the reply ends or fails, and then holds no memory of the model's. */
static weir_status attempt(reply_job *job, bool *is_of_images, weir_error *err)
{
    weir_status status =
        prompt_attach(&job->prompt, job->service, (weir_progress){must_stop, job}, err);
    *is_of_images = status != WEIR_OK;
    if (!status) status = write_reply(job, err);
    weir_conversation_rest(job->conversation);
    prompt_detach(&job->prompt);
    return status;
}

/* After an image has failed for good. If it is of the history, the turn starts again without it. */
static bool start_without_image(reply_job *job, const weir_error *err)
{
    if (job->result->n_sampled ||
        !prompt_leave_out_image(&job->prompt, job->service, &job->request, err))
        return false;
    pthread_mutex_lock(&job->lock);
    job_prepare(job);
    pthread_mutex_unlock(&job->lock);
    return !job->request.fault.status;
}

void *job_run(void *user)
{
    reply_job *job = user;
    service *s = job->service;
    weir_error err;
    weir_status status;
    bool is_of_images = false, is_preempted, starts_again = false;
    do {
        status = err.status = WEIR_E_CANCELLED;
        if (starts_again || queue_wait(&s->queue, &job->entry))
            status = attempt(job, &is_of_images, &err);
        is_preempted = lacked_memory(job, status) && queue_preempt(&s->queue, &job->entry);
        starts_again = !is_preempted && is_of_images && start_without_image(job, &err);
    } while (is_preempted || starts_again);
    /* A full context ends a reply that has begun, as its length would. */
    if (status == WEIR_E_CONTEXT_FULL && job->result->n_sampled &&
        !(status = weir_conversation_stop(job->conversation, &err)))
        status = write_reply(job, &err);
    /* Before the client hears of the end, so that its next request finds the place free. */
    queue_leave(&s->queue, &job->entry);

    pthread_mutex_lock(&job->lock);
    if (status)
        report_failure(job, &err, is_of_images);
    else
        sum_up(job);
    if (job->first_token_at > 0 || !status) {
        s->n_prompt_tokens += job->transcript.counts.n_prompt;
        s->n_cached_tokens += job->transcript.counts.n_cached;
    }
    job_end(job);
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

void job_free(reply_job *job)
{
    weir_conversation_close(job->conversation);
    weir_constraint_free(job->constraint);
    json_decref(job->logprobs);
    transcript_free(&job->transcript);
    prompt_free(&job->prompt);
    request_free(&job->request);
    weir_reservation_free(job->for_reply);
    pthread_mutex_destroy(&job->lock);
    pthread_cond_destroy(&job->changed);
}

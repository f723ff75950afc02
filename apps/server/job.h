/* The generating half of an exchange. */
#ifndef WEIR_SERVER_JOB_H
#define WEIR_SERVER_JOB_H

#include "prompting.h"
#include "transcript.h"

typedef struct {
    service *service;
    api_request request;
    request_prompt prompt;
    queue_entry entry;
    atomic_bool is_cancelled;

    /* The job's own, once it runs. */
    weir_conversation *conversation;
    const weir_turn_result *result; /* the conversation's */
    weir_constraint *constraint;
    uint64_t max_tokens; /* UINT64_MAX: no cap */
    json_t *logprobs;    /* of the tokens that no event has covered yet */
    weir_reservation *for_reply;
    uint64_t reserved_bytes;
    size_t n_text_bytes, most_unsent; /* in its events so far; and in `transcript.out` at once */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    transcript transcript;
    api_fault fault;
    bool has_begun, has_ended;
    uint64_t reported;
    double begun_at, reported_at, first_token_at, ended_at;
} reply_job;

/* Compiles what the reply must obey, within the charge. A failure is left in the request's fault.
 */
void job_constrain(reply_job *job, memory_charge *charge);
/* Checks the request by beginning its turn, which computes nothing. A failure is left in the
 * request's fault. */
void job_prepare(reply_job *job);
/* A thread's function, for a job that has joined the queue. */
void *job_run(void *user);
void job_free(reply_job *job);

/* With the lock held: starts the transcript, unless it has been. */
void job_begin(reply_job *job);
/* With the lock held: ends it, with the job's fault if it has one. */
void job_end(reply_job *job);

#endif

/* What all connections share: the models, the requests under way, and the replies that are kept. */
#ifndef WEIR_SERVER_SITE_H
#define WEIR_SERVER_SITE_H

#include "client_tokens.h"
#include "roster.h"

enum { N_HTTP_STATUSES = 600 };

typedef struct task task;
typedef struct kept_replies kept_replies;

typedef struct {
    server_options options;
    _Atomic service_state state;
    json_int_t started_at; /* Unix time */
    model_roster roster;
    kept_replies *kept;
    client_tokens client_tokens;
    _Atomic uint64_t n_replies[N_HTTP_STATUSES];
    _Atomic uint32_t n_tasks;

    /* Guards the rest, and what others may see of a task. The roster's lock, or a job's, may be
     * taken under it. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    task *tasks; /* in order of arrival */
    uint64_t n_arrivals;
    uint64_t intake_bytes; /* held, of the roster's */
} server_site;

#endif

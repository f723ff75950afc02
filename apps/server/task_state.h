/* A task's fields, for task.c and task_report.c alone. */
#ifndef WEIR_SERVER_TASK_STATE_H
#define WEIR_SERVER_TASK_STATE_H

#include "embedding_job.h"
#include "task.h"

struct task {
    server_site *site;
    task_kind kind;
    const api_dialect *dialect;
    const char *route;
    model_lease lease;

    /* Set with the site's lock. */
    task *next;
    uint64_t number; /* 0 until it is listed */
    double arrived_at, logged_at;
    exchange *exchange;
    embedding_job *embedding;

    /* The driver's own. */
    api_fault fault;
    byte_buffer body;
    uint64_t n_received, working_bytes;
    uint64_t intake_bytes;
    memory_charge charge;
    bool streams, awaits_model;
    byte_buffer out; /* goes to the client before any bytes of the work */
    size_t n_sent;
    double active_at; /* when the client last got something */
};

#endif

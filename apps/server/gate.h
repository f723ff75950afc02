/* Lets requests run in the order of their arrival, a few at a time. */
#ifndef WEIR_SERVER_GATE_H
#define WEIR_SERVER_GATE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Zero-initialise it. The gate's lock guards every field. */
typedef struct gate_ticket {
    struct gate_ticket *next;
    uint32_t room; /* the most requests that may run while this one does, itself included */
    bool is_running, had_company, is_void;
} gate_ticket;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    gate_ticket *first;
    uint32_t n_parallel, n_queued; /* limits */
    uint32_t n_tickets, n_running;
    bool is_closed;
} request_gate;

void gate_init(request_gate *gate, uint32_t n_parallel, uint32_t n_queued);
void gate_destroy(request_gate *gate);

/* False if the queue is full. Otherwise call gate_leave in the end. */
bool gate_join(request_gate *gate, gate_ticket *ticket);
/* Waits for the ticket's turn. False if it is void, or the gate is closed. */
bool gate_enter(request_gate *gate, gate_ticket *ticket);
/* For a request that ran out of memory: it keeps its place, and will enter again in less company.
 * False if it has been alone all along, so that waiting cannot help. */
bool gate_step_back(request_gate *gate, gate_ticket *ticket);
void gate_leave(request_gate *gate, gate_ticket *ticket);

void gate_void(request_gate *gate, gate_ticket *ticket);
void gate_close(request_gate *gate);
void gate_count(request_gate *gate, uint32_t *n_running, uint32_t *n_waiting);

#endif

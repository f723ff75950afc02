/* What a request holds of the model's budget while it is read, waits and runs, apart from its
 * context and its reply. The library keeps the books (weir_model_divide); this decides who waits.
 *
 * A charge normally lies within the program's share, which no running request needs. If the share
 * is full it waits, in order of arrival, for the queue to drain. One that is larger than the share,
 * or that nothing in the queue will make room for, takes the loan (queue.h) until it fits. */
#ifndef WEIR_SERVER_CHARGE_H
#define WEIR_SERVER_CHARGE_H

#include "service.h"

enum { REQUEST_BYTES = 64 << 10 }; /* what any request takes: its state, and its threads' stacks */

/* Set `service` and zero the rest. Only the connection's thread changes it. */
typedef struct {
    service *service;
    weir_reservation *reservation;
    uint64_t bytes;
    bool has_loan;
} memory_charge;

/* Waits until the charge is this large. What can never fit is a fault at once. After a fault, this
 * does nothing. Once the request has joined the queue, the charge may only be released. */
void charge_set(memory_charge *charge, uint64_t bytes, api_fault *fault);
void charge_release(memory_charge *charge);

/* For work whose size shows only as it is done. After it has failed with WEIR_E_BUDGET within
 * `*allowance`, a part of the charge, this raises both. False after a fault. */
bool charge_raise(memory_charge *charge, uint64_t *allowance, api_fault *fault);

#endif

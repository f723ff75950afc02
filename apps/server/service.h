/* What all requests share: the model, the queue, the memory set aside for them, and the counters.
 */
#ifndef WEIR_SERVER_SERVICE_H
#define WEIR_SERVER_SERVICE_H

#include <stdatomic.h>

#include "common/clock.h"
#include "fault.h"
#include "queue.h"
#include "server.h"

enum {
    SERVICE_STACK_BYTES = 1 << 20,
    N_HTTP_STATUSES = 600,
    BYTES_PER_VOCABULARY = 24, /* that a reply takes: logits, and the sampler's tables */
};

typedef enum { SERVICE_LOADING, SERVICE_READY, SERVICE_STOPPING } service_state;

typedef struct {
    server_options options;
    _Atomic service_state state;
    request_queue queue;

    /* Set before the state becomes ready. */
    weir_model *model;
    const weir_tokenizer *tokenizer; /* may be NULL */
    weir_prefixes *prefixes;
    weir_info info;
    weir_plan plan;
    size_t most_positions;
    bool thinks, takes_images;
    json_int_t ready_at; /* Unix time */

    weir_reservation *set_aside;
    _Atomic uint64_t free_bytes; /* that a request can take without waiting for the model */
    _Atomic uint32_t n_uploads;  /* requests that have a body, from its first byte to their end */

    _Atomic uint64_t n_replies[N_HTTP_STATUSES];
    _Atomic uint64_t n_prompt_tokens, n_cached_tokens, n_written_tokens;
    _Atomic uint64_t prefill_microseconds, decode_microseconds;
} service;

weir_status service_start(service *s, weir_model *model, const weir_tokenizer *tokenizer,
                          weir_prefixes *prefixes, weir_error *err);
unsigned service_most_connections(const service *s);
void service_note(const service *s, const char *format, ...) PRINTF_LIKE(2);

/* A request's share of the budget. Zero-initialise it. */
typedef struct {
    uint64_t bytes;
    weir_reservation *reservation; /* NULL if the bytes are of those set aside */
} memory_charge;

/* Replaces what the charge holds. False if the budget has no room, and it then holds nothing. */
bool charge_take(service *s, memory_charge *charge, uint64_t bytes);
/* The same for a reply, which may as well wait: it leaves some set aside for new requests. */
bool charge_take_patiently(service *s, memory_charge *charge, uint64_t bytes);
void charge_release(service *s, memory_charge *charge);

#endif

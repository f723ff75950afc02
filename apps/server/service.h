/* What all requests share: the model, the queue, the division of the budget, and the counters. */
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
    /* What a reply holds: the copies of its text, on their way to the client, and its ids. */
    REPLY_BYTES_PER_BYTE = 12,
    REPLY_BYTES_PER_TOKEN = 16,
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
    weir_shares shares;
    bool thinks, takes_images;
    json_int_t ready_at; /* Unix time */

    weir_reservation *for_connections;
    pthread_mutex_t charging;   /* held by the first request in line for memory */
    _Atomic uint32_t n_uploads; /* requests that have a body, from its first byte to their end */

    _Atomic uint64_t n_replies[N_HTTP_STATUSES];
    _Atomic uint64_t n_prompt_tokens, n_cached_tokens, n_written_tokens;
    _Atomic uint64_t prefill_microseconds, decode_microseconds;
} service;

weir_status service_start(service *s, weir_model *model, const weir_tokenizer *tokenizer,
                          weir_prefixes *prefixes, weir_error *err);
unsigned service_most_connections(const service *s);
void service_note(const service *s, const char *format, ...) PRINTF_LIKE(2);

#endif

/* What the requests for one model share: the queue, the division of the budget, and the counters.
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

    weir_reservation *for_connections;
    pthread_mutex_t charging; /* held by the first request in line for memory */

    _Atomic uint64_t n_prompt_tokens, n_cached_tokens, n_written_tokens;
    _Atomic uint64_t prefill_microseconds, decode_microseconds;
} service;

weir_status service_start(service *s, weir_model *model, const weir_tokenizer *tokenizer,
                          weir_prefixes *prefixes, weir_error *err);
/* Joins the queue, and starts the thread that will wait there. False after a fault. */
bool service_enqueue(service *s, queue_entry *entry, pthread_t *thread, void *(*run)(void *user),
                     void *user, api_fault *fault);

unsigned server_most_connections(const server_options *options);
void server_note(const server_options *options, const char *format, ...) PRINTF_LIKE(2);
#define service_note(s, ...) server_note(&(s)->options, __VA_ARGS__)
/* Has memory that is freed leave the process, as the budget assumes. */
void return_freed_memory(void);

#endif

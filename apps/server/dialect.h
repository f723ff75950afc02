/* One API: how its requests are read and its replies written. */
#ifndef WEIR_SERVER_DIALECT_H
#define WEIR_SERVER_DIALECT_H

#include "transcript.h"

/* Starts the encrypted_content of a reasoning item. The thought follows as it is: the client has
 * seen it anyway. */
#define SEALED_THINKING "weir1:"

struct api_dialect {
    void (*read)(api_request *r);
    json_t *(*error)(const api_fault *fault);
    json_t *(*whole)(transcript *t); /* a buffered reply */
    const char *call_id_prefix;
    bool repeats_logprobs;    /* a stream's last event has them all again */
    bool overflows_in_stream; /* its clients see an overflow only in a stream's last event */

    /* A stream. `open`, `close` and `progress` may be NULL. */
    void (*begin)(transcript *t);
    void (*open)(transcript *t, const reply_item *item);
    /* `text` is a string; it and `logprobs`, which may be NULL, are borrowed. */
    void (*delta)(transcript *t, const reply_item *item, json_t *text, json_t *logprobs);
    void (*close)(transcript *t, const reply_item *item);
    void (*progress)(transcript *t, uint64_t done, uint64_t total);
    void (*keep_alive)(transcript *t);
    void (*end)(transcript *t);
    void (*fail)(transcript *t, const api_fault *fault);
};

extern const api_dialect chat_dialect, completions_dialect, responses_dialect, messages_dialect;

void read_chat_request(api_request *r);
void read_completion_request(api_request *r);
void read_responses_request(api_request *r);
void read_messages_request(api_request *r);

#endif

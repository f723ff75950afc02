/* Answers the server's requests without a server, for `weir batch`: as many at once as the budget
 * has room for. */
#ifndef WEIR_SERVER_OFFLINE_H
#define WEIR_SERVER_OFFLINE_H

#include "fault.h"
#include "server.h"

typedef struct offline offline;

/* Loads the model. Of the options, those of the network do not count. It borrows what both point
 * to. Close it whatever the result. */
weir_status offline_open(const server_options *options, const server_model *setup,
                         weir_progress progress, offline **out, weir_error *err);
/* Once no thread is asking. */
void offline_close(offline *o);

/* Waits for the reply to `body`, which it frees. Gives a new JSON object, or NULL after a fault.
 * Any number of threads may ask. */
json_t *offline_ask(offline *o, const char *url, byte_buffer *body, api_fault *fault);
/* Every request, from now on, soon fails with the code "server_stopping". */
void offline_stop(offline *o);

typedef struct {
    uint64_t n_prompts, prompt_tokens; /* of the requests that have been read */
    uint64_t likely_reply_tokens;      /* of those, at a guess */
    uint64_t n_replies, reply_tokens;  /* of those that have ended */
    uint64_t done_tokens;              /* of all prompts and replies, so far */
    uint64_t reused_tokens;
    uint32_t most_running;
    weir_stats stats; /* the model's; zeros for one that only embeds */
} offline_tally;
/* Call it often: it also starts the first requests, once no more are coming. */
offline_tally offline_count(offline *o);

#endif

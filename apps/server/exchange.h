/* One request for a reply. Its connection's thread prepares it and takes its bytes; a thread of its
 * own waits in the queue and generates, and never waits for the client. */
#ifndef WEIR_SERVER_EXCHANGE_H
#define WEIR_SERVER_EXCHANGE_H

#include <sys/types.h>

#include "dialect.h"
#include "job.h"
#include "work_progress.h"

/* How long a reply's headers wait for a failure. */
#define HEADER_SECONDS 0.5

typedef struct exchange exchange;

/* Each of these two frees `body`, which body_survey has seen and `charge` covers. They give NULL
 * after a fault. */
exchange *exchange_start(memory_charge *charge, const api_dialect *dialect, byte_buffer *body,
                         api_fault *fault);
/* The part of that which makes a zeroed job ready to join the queue, for a caller that runs it on
 * its own thread. A failure is left in the request's fault. */
void exchange_prepare(reply_job *job, memory_charge *charge, const api_dialect *dialect,
                      byte_buffer *body);
/* Only counts the prompt's positions. */
json_t *exchange_count(memory_charge *charge, const api_dialect *dialect, byte_buffer *body,
                       api_fault *fault);

typedef enum { REPLY_REFUSED, REPLY_WHOLE, REPLY_SLOW, REPLY_STREAM } reply_form;

/* Waits a moment, so that a quick failure can still have its own status. Sets `fault` for
 * REPLY_REFUSED, and `whole`, which the caller frees, for REPLY_WHOLE. */
reply_form exchange_await(exchange *x, api_fault *fault, byte_buffer *whole);

enum { EXCHANGE_ENDED = -1, EXCHANGE_BROKEN = -2 };

/* Takes more of the reply. It gives 0 bytes if none came within a twentieth of a second. */
ssize_t exchange_take(exchange *x, char *into, size_t most);

/* Copies up to `most` of the bytes after `*n_sent`, and counts them there. */
size_t take_bytes(const byte_buffer *from, size_t *n_sent, char *into, size_t most);

/* Any thread may call these two. The second is a new object with the thought and the content so
 * far, or NULL. */
work_progress exchange_progress(exchange *x);
json_t *exchange_text(exchange *x);

/* Cancels what still runs and waits for that. Returns the status by which to count the request,
 * and adds figures for the log to `summary`. */
unsigned exchange_end(exchange *x, byte_buffer *summary);

#endif

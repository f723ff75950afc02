/* One POST, from its first byte to its end: its memory, the wait for its model, and then its work.
 * It knows nothing of HTTP. One thread at a time drives it, and others only look at it.
 *
 * A request's memory is charged to its model (charge.h). Until that is known and loaded, and for a
 * model that only embeds, it comes from the intake: the part of the budget that no model has. */
#ifndef WEIR_SERVER_TASK_H
#define WEIR_SERVER_TASK_H

#include "exchange.h"
#include "site.h"

typedef enum { TASK_REPLY, TASK_COUNT, TASK_EMBED, TASK_KEPT_REPLY } task_kind;

/* NULL if memory ran out. `route` is for reports. With a fault, it takes no memory and no model. */
task *task_new(server_site *site, task_kind kind, const api_dialect *dialect, const char *route,
               const api_fault *fault);
/* Why it has failed before its work began. Its status is 0 if it has not. */
api_fault *task_fault(task *t);
/* Adds to the body. It may wait for memory. */
void task_receive(task *t, const char *data, size_t length);

/* Once the body is whole. As exchange_await, but it first waits up to `patience` for the model. */
reply_form task_await(task *t, double patience, byte_buffer *whole);
/* As exchange_take. */
ssize_t task_take(task *t, char *into, size_t most);
/* Cancels what still runs, writes its line in the log, and frees it. */
void task_end(task *t);

/* With the site's lock. A new object, or NULL. With `with_text` it has the reply so far. */
json_t *task_describe(task *t, bool with_text);
/* A new array of those, for every task whose body has come. */
json_t *tasks_describe(server_site *site);
/* A thread's function, given the site: until that stops, logs how far each long task has come. */
void *tasks_watch(void *user);

#endif

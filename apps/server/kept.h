/* Replies that outlive their connection, so that a page can be reloaded or closed while a slow
 * model writes. The client names each with a random id, and only that id reaches it. */
#ifndef WEIR_SERVER_KEPT_H
#define WEIR_SERVER_KEPT_H

#include "task.h"

/* NULL if memory ran out. */
kept_replies *kept_new(server_site *site);
/* Cancels those that run, and waits for them. */
void kept_free(kept_replies *all);

/* Takes over a task whose body has come. False, and a fault of the task, if it does not. */
bool kept_start(kept_replies *all, const char *id, task *t);
/* Adds the reply's progress and text so far, or once it has ended the whole response. */
void kept_report(kept_replies *all, const char *id, byte_buffer *out, api_fault *fault);
/* Stops the reply and forgets it. */
void kept_delete(kept_replies *all, const char *id);

#endif

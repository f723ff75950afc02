/* Steps look at the system's memory as they go. Between them, which for a chat or a server can be
 * days, this thread does, so that an idle model's cache gives way too. */
#ifndef WEIR_ENGINE_IDLE_H
#define WEIR_ENGINE_IDLE_H

#include "base/status.h"

typedef struct weir_idle_watch weir_idle_watch;

weir_status weir_idle_watch_new(weir_model *model, double period_seconds, weir_idle_watch **out,
                                weir_error *err);
void weir_idle_watch_free(weir_idle_watch *watch);

#endif

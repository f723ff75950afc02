/* Steps look at the system's memory as they go. Between them, which for a chat or a server can be
 * days, this thread does, so that an idle model's cache gives way too. */
#include "engine/model.h"

#include <stdlib.h>

#include "os/thread.h"
#include "os/wait.h"

struct weir_idle_watch {
    weir_model *model;
    double period_seconds;
    pthread_t thread;
    pthread_mutex_t mutex; /* guards `closing` */
    pthread_cond_t closed;
    bool closing;
};

static bool sleep_on(weir_idle_watch *w)
{
    const struct timespec deadline = weir_deadline(w->period_seconds);
    pthread_mutex_lock(&w->mutex);
    while (!w->closing && weir_wait_until(&w->closed, &w->mutex, deadline)) continue;
    const bool goes_on = !w->closing;
    pthread_mutex_unlock(&w->mutex);
    return goes_on;
}

static void *keep_watch(void *argument)
{
    weir_idle_watch *w = argument;
    weir_model *m = w->model;
    for (uint64_t n_rows = m->n_rows; sleep_on(w); n_rows = m->n_rows) {
        if (m->n_rows != n_rows) continue;
        weir_lock(&m->scheduler);
        weir_ledger_watch(&m->ledger);
        weir_unlock(&m->scheduler);
    }
    return NULL;
}

static void release(weir_idle_watch *w)
{
    pthread_cond_destroy(&w->closed);
    pthread_mutex_destroy(&w->mutex);
    free(w);
}

weir_status weir_idle_watch_new(weir_model *model, double period_seconds, weir_idle_watch **out,
                                weir_error *err)
{
    weir_idle_watch *w = malloc(sizeof *w);
    if (!w) return weir_fail_memory(err);
    *w = (weir_idle_watch){.model = model, .period_seconds = period_seconds};
    pthread_mutex_init(&w->mutex, NULL);
    pthread_cond_init(&w->closed, NULL);
    const weir_status st = weir_thread_start(&w->thread, keep_watch, w, err);
    if (st)
        release(w);
    else
        *out = w;
    return st;
}

void weir_idle_watch_free(weir_idle_watch *w)
{
    if (!w) return;
    pthread_mutex_lock(&w->mutex);
    w->closing = true;
    pthread_cond_signal(&w->closed);
    pthread_mutex_unlock(&w->mutex);
    pthread_join(w->thread, NULL);
    release(w);
}

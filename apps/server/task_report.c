/* Each request's progress and time left, for /status, a kept reply and the log. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/messages.h"
#include "task_state.h"
#include "threads.h"

static const struct {
    const char *name; /* in JSON */
    const char *activity, *unit;
} phases[] = {
    [PHASE_QUEUED] = {"queued", "waiting for its turn", ""},
    [PHASE_LOADING] = {"loading", "loading the model", "bytes"},
    [PHASE_PREFILL] = {"prefill", "reading the prompt", "tokens"},
    [PHASE_DECODE] = {"decode", "writing the reply", "tokens"},
    [PHASE_EMBEDDING] = {"embedding", "embedding", "texts"},
};

static work_progress progress_of_task(task *t)
{
    if (t->exchange) return exchange_progress(t->exchange);
    if (t->embedding) return embedding_job_progress(t->embedding);
    const roster_entry *e = t->lease.entry;
    work_progress p = {PHASE_QUEUED, 0, 0, 0};
    pthread_mutex_lock(&e->roster->lock);
    if (e->state == MODEL_LOADING)
        p = progress_of(PHASE_LOADING, 0, e->n_loaded, e->n_to_load, seconds_now() - e->changed_at);
    pthread_mutex_unlock(&e->roster->lock);
    return p;
}

static json_t *real_if(bool is_known, double value)
{
    return is_known ? json_real(round(value * 1024) / 1024) : json_null(); /* it prints short */
}

json_t *task_describe(task *t, bool with_text)
{
    if (!t->number) return json_pack("{s:s}", "state", phases[PHASE_QUEUED].name);
    const work_progress p = progress_of_task(t);
    json_t *described = json_pack(
        "{s:I, s:s, s:s, s:s, s:o, s:I, s:o, s:o, s:o}", "id", (json_int_t)t->number, "route",
        t->route, "model", json_string_value(t->lease.entry->model.id), "state",
        phases[p.phase].name, "seconds", real_if(true, seconds_now() - t->arrived_at), "done",
        (json_int_t)p.done, "total", p.total ? json_integer((json_int_t)p.total) : json_null(),
        "per_second", real_if(p.rate > 0, p.rate), "seconds_left",
        real_if(seconds_left(&p) >= 0, seconds_left(&p)));
    return with_text && t->exchange ? merged(described, exchange_text(t->exchange)) : described;
}

json_t *tasks_describe(server_site *site)
{
    json_t *all = json_array();
    pthread_mutex_lock(&site->lock);
    for (task *t = site->tasks; t; t = t->next) all = appended(all, task_describe(t, false));
    pthread_mutex_unlock(&site->lock);
    return all;
}

static void add_line(task *t, byte_buffer *lines)
{
    const work_progress p = progress_of_task(t);
    const char *at_most = p.phase == PHASE_DECODE ? "at most " : "";
    bytes_printf(lines, "request %" PRIu64 " %s | %s | %s", t->number, t->route,
                 json_string_value(t->lease.entry->model.id), phases[p.phase].activity);
    if (p.phase != PHASE_QUEUED) {
        bytes_printf(lines, ": %" PRIu64, p.done);
        if (p.total) bytes_printf(lines, " of %s%" PRIu64, at_most, p.total);
        bytes_printf(lines, " %s", phases[p.phase].unit);
    }
    if (p.rate > 0) bytes_printf(lines, ", %.3g a second", p.rate);
    if (seconds_left(&p) >= 0)
        bytes_printf(lines, ", %s%s left", at_most, format_duration(seconds_left(&p)).text);
    bytes_add(lines, "", 1);
}

void *tasks_watch(void *user)
{
    server_site *site = user;
    const double period = site->options.progress_seconds;
    pthread_mutex_lock(&site->lock);
    while (site->state != SERVICE_STOPPING) {
        const double now = seconds_now();
        double next = now + period;
        byte_buffer lines = {0};
        for (task *t = site->tasks; t; t = t->next) {
            if (now >= t->logged_at + period) {
                add_line(t, &lines);
                t->logged_at = now;
            }
            next = fmin(next, t->logged_at + period);
        }
        if (!lines.length) wait_for_signal(&site->changed, &site->lock, next - now);
        pthread_mutex_unlock(&site->lock); /* the log may be a pipe that is full */
        for (size_t at = 0; at < lines.length; at += strlen(lines.data + at) + 1)
            server_note(&site->options, "%s", lines.data + at);
        bytes_free(&lines);
        pthread_mutex_lock(&site->lock);
    }
    pthread_mutex_unlock(&site->lock);
    return NULL;
}

#include "reports.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "common/resident.h"
#include "kept.h"

typedef struct {
    const char *key;    /* in /status */
    const char *metric; /* follows "weir_" */
    bool is_counter;
    uint64_t value;
    const char *help;
} figure;

enum { N_MODEL_FIGURES = 10, N_SERVER_FIGURES = 3 };

typedef struct {
    uint64_t prefill_microseconds, decode_microseconds;
    figure items[N_MODEL_FIGURES + N_SERVER_FIGURES];
} figure_list;

/* With the roster's lock. */
static figure_list figures_of(roster_entry *e)
{
    service *s = &e->model.service;
    const weir_stats stats = roster_stats(e);
    uint32_t n_running, n_waiting;
    queue_count(&s->queue, &n_running, &n_waiting);
    for (const model_lease *lease = e->roster->waiting; lease; lease = lease->next)
        n_waiting += lease->entry == e;
    return (figure_list){
        s->prefill_microseconds,
        s->decode_microseconds,
        {
            {"running", "requests_running", false, n_running, "Requests being answered."},
            {"queued", "requests_queued", false, n_waiting, "Requests waiting for their turn."},
            {"prompt_tokens", "prompt_tokens_total", true, s->n_prompt_tokens,
             "Positions in the prompts that were answered."},
            {"cached_tokens", "cached_tokens_total", true, s->n_cached_tokens,
             "Those of them that came from the prefix cache."},
            {"completion_tokens", "completion_tokens_total", true, s->n_written_tokens,
             "Tokens written."},
            {"computed_tokens", "computed_tokens_total", true, stats.n_rows, "Positions computed."},
            {"cache_hits", "expert_cache_hits_total", true, stats.cache_hits,
             "Experts that needed no read."},
            {"cache_misses", "expert_cache_misses_total", true, stats.cache_misses,
             "Experts that were read."},
            {"cache_bytes", "expert_cache_bytes", false, stats.cache_bytes,
             "The expert cache's capacity."},
            {"read_bytes", "read_bytes_total", true, stats.read_bytes,
             "Weights read since the load."},
        }};
}

/* Summed over the models. The context is that of `usual`. */
static figure_list total_figures(model_roster *r, const roster_entry *usual)
{
    const uint64_t resident = resident_bytes();
    pthread_mutex_lock(&r->lock);
    figure_list all = figures_of(r->entries);
    for (uint32_t m = 1; m < r->n_entries; m++) {
        const figure_list more = figures_of(&r->entries[m]);
        for (size_t i = 0; i < N_MODEL_FIGURES; i++) all.items[i].value += more.items[i].value;
        all.prefill_microseconds += more.prefill_microseconds;
        all.decode_microseconds += more.decode_microseconds;
    }
    const figure own[N_SERVER_FIGURES] = {
        {"rss_bytes", "resident_bytes", false, resident, "The process's memory."},
        {"budget_bytes", "budget_bytes", false, r->budget_bytes, "The memory budget."},
        {"context_size", "context_size", false, usual->model.context_size,
         "The most positions of a prompt and its reply."},
    };
    pthread_mutex_unlock(&r->lock);
    for (size_t i = 0; i < N_SERVER_FIGURES; i++) all.items[N_MODEL_FIGURES + i] = own[i];
    return all;
}

/* The one that answers a request that names none. */
static roster_entry *usual_model(server_site *s)
{
    return roster_find(&s->roster, NULL, false, &(api_fault){0});
}

void report_health(server_site *s, const char *rest, byte_buffer *out, api_fault *fault)
{
    (void)s, (void)rest, (void)fault;
    bytes_add_json(out, json_pack("{s:s}", "status", "ok"));
}

/* With the roster's lock. Null unless the model is loaded, and has a GPU. */
static json_t *gpu_of(roster_entry *e)
{
    weir_plan plan = {.size = sizeof plan};
    if (e->state == MODEL_LOADED && !e->model.only_embeds)
        weir_model_plan(e->model.service.model, &plan);
    if (!*plan.gpu) return json_null();
    const weir_stats stats = roster_stats(e);
    return json_pack("{s:s, s:b, s:i, s:I, s:I, s:I}", "name", plan.gpu, "lost",
                     stats.gpu_lost != 0, "blocks", (int)plan.gpu_blocks, "trunk_bytes",
                     (json_int_t)(stats.gpu_lost ? 0 : plan.gpu_trunk_bytes), "state_bytes",
                     (json_int_t)stats.gpu_state_bytes, "expert_bytes",
                     (json_int_t)stats.gpu_expert_bytes);
}

/* With the roster's lock. */
static json_t *state_of(roster_entry *e)
{
    static const char *const states[] = {"unloaded", "loading", "loaded", "unloading"};
    const served_model *m = &e->model;
    const uint64_t budget =
        e->roster->intake_bytes ? m->setup.options.budget_bytes : e->roster->budget_bytes;
    return json_pack("{s:s, s:s, s:b, s:b, s:b, s:b, s:I, s:I, s:o}", "id",
                     json_string_value(m->id), "state", states[e->state], "only_embeds",
                     m->only_embeds, "takes_images", m->takes_images, "thinks", m->thinks,
                     "takes_turns", !m->has_own_room, "budget_bytes", (json_int_t)budget,
                     "context_size", (json_int_t)m->context_size, "gpu", gpu_of(e));
}

void report_status(server_site *s, const char *rest, byte_buffer *out, api_fault *fault)
{
    (void)rest, (void)fault;
    model_roster *r = &s->roster;
    roster_entry *usual = usual_model(s);
    const figure_list figures = total_figures(r, usual);
    json_t *models = json_array();
    pthread_mutex_lock(&r->lock);
    json_t *status =
        json_pack("{s:s, s:s, s:b, s:b, s:o}", "model", json_string_value(usual->model.id),
                  "version", weir_version(), "takes_images", usual->model.takes_images, "thinks",
                  usual->model.thinks, "gpu", gpu_of(usual));
    for (uint32_t i = 0; i < r->n_entries; i++) models = appended(models, state_of(&r->entries[i]));
    pthread_mutex_unlock(&r->lock);
    for (size_t i = 0; i < COUNT_OF(figures.items); i++)
        out->failed |= json_object_set_new(status, figures.items[i].key,
                                           json_integer((json_int_t)figures.items[i].value)) != 0;
    bytes_add_json(out, merged(status, json_pack("{s:o, s:o}", "models", models, "requests",
                                                 tasks_describe(s))));
}

void report_reply(server_site *s, const char *rest, byte_buffer *out, api_fault *fault)
{
    kept_report(s->kept, rest, out, fault);
}

static void describe_metric(byte_buffer *out, const char *name, bool is_counter, const char *help)
{
    bytes_printf(out, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", name, help, name,
                 is_counter ? "counter" : "gauge");
}

static void report_seconds(byte_buffer *out, const char *name, uint64_t microseconds,
                           const char *help)
{
    describe_metric(out, name, true, help);
    bytes_printf(out, "weir_%s %" PRIu64 ".%06" PRIu64 "\n", name, microseconds / 1000000,
                 microseconds % 1000000);
}

void report_metrics(server_site *s, const char *rest, byte_buffer *out, api_fault *fault)
{
    (void)rest, (void)fault;
    describe_metric(out, "requests_total", true, "POST requests by outcome; 499: the client left.");
    for (unsigned status = 0; status < N_HTTP_STATUSES; status++)
        if (s->n_replies[status] || status == 200)
            bytes_printf(out, "weir_requests_total{status=\"%u\"} %" PRIu64 "\n", status,
                         (uint64_t)s->n_replies[status]);
    const figure_list figures = total_figures(&s->roster, usual_model(s));
    for (size_t i = 0; i < COUNT_OF(figures.items); i++) {
        const figure *f = &figures.items[i];
        describe_metric(out, f->metric, f->is_counter, f->help);
        bytes_printf(out, "weir_%s %" PRIu64 "\n", f->metric, f->value);
    }
    report_seconds(out, "prefill_seconds_total", figures.prefill_microseconds,
                   "Time to the first token, less queueing, summed over requests.");
    report_seconds(out, "decode_seconds_total", figures.decode_microseconds,
                   "Time from the first token to the last, summed over requests.");
}

static json_t *model_of(server_site *s, const roster_entry *e)
{
    char date[32] = "";
    struct tm utc;
    if (gmtime_r(&(time_t){s->started_at}, &utc)) strftime(date, sizeof date, "%FT%TZ", &utc);
    const char *id = json_string_value(e->model.id);
    pthread_mutex_lock(&s->roster.lock);
    const json_int_t n_positions = e->model.context_size;
    pthread_mutex_unlock(&s->roster.lock);
    return json_pack("{s:s, s:s, s:I, s:s, s:I, s:s, s:s, s:s, s:s, s:I}", "id", id, "object",
                     "model", "created", s->started_at, "owned_by", "weir", "context_length",
                     n_positions, "type", "model", "display_name", id, "created_at", date,
                     "lifecycle", "active", "max_input_tokens", n_positions);
}

void report_model(server_site *s, const char *rest, byte_buffer *out, api_fault *fault)
{
    const roster_entry *e = roster_find(&s->roster, rest, false, fault);
    if (e) bytes_add_json(out, model_of(s, e));
}

void report_models(server_site *s, const char *rest, byte_buffer *out, api_fault *fault)
{
    (void)rest, (void)fault;
    const roster_entry *first = s->roster.entries, *last = first + s->roster.n_entries - 1;
    json_t *list = json_array();
    for (const roster_entry *e = first; e <= last; e++) list = appended(list, model_of(s, e));
    bytes_add_json(out, json_pack("{s:s, s:o, s:b, s:s, s:s}", "object", "list", "data", list,
                                  "has_more", false, "first_id", json_string_value(first->model.id),
                                  "last_id", json_string_value(last->model.id)));
}

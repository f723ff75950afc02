#include "reports.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach/mach.h>
#endif

/* 0 if the system does not tell. */
static uint64_t resident_bytes(void)
{
#ifdef __APPLE__
    mach_task_basic_info_data_t info;
    mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
    return task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)&info, &count)
               ? 0
               : info.resident_size;
#else
    char line[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return 0;
    const bool was_read = fgets(line, sizeof line, file);
    fclose(file);
    if (!was_read || !strtoull(line, &rest, 10)) return 0;
    return strtoull(rest, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
#endif
}

typedef struct {
    const char *key;    /* in /status */
    const char *metric; /* follows "weir_" */
    bool is_counter;
    uint64_t value;
    const char *help;
} figure;

typedef struct {
    figure items[13];
} figure_list;

static figure_list figures_of(service *s)
{
    weir_stats stats = {.size = sizeof stats};
    uint32_t n_running, n_waiting;
    weir_model_stats(s->model, &stats);
    queue_count(&s->queue, &n_running, &n_waiting);
    return (figure_list){{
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
        {"read_bytes", "read_bytes_total", true, stats.read_bytes, "Weights read since the load."},
        {"rss_bytes", "resident_bytes", false, resident_bytes(), "The process's memory."},
        {"budget_bytes", "budget_bytes", false, s->plan.budget_bytes, "The memory budget."},
        {"context_size", "context_size", false, s->shares.context_size,
         "The most positions of a prompt and its reply."},
    }};
}

void report_health(service *s, byte_buffer *out)
{
    (void)s;
    bytes_add_json(out, json_pack("{s:s}", "status", "ok"));
}

void report_status(service *s, byte_buffer *out)
{
    const figure_list figures = figures_of(s);
    json_t *status =
        json_pack("{s:s, s:s, s:b, s:b}", "model", s->options.model_id, "version", weir_version(),
                  "takes_images", s->takes_images, "thinks", s->thinks);
    for (size_t i = 0; i < COUNT_OF(figures.items); i++)
        out->failed |= json_object_set_new(status, figures.items[i].key,
                                           json_integer((json_int_t)figures.items[i].value)) != 0;
    bytes_add_json(out, status);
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

void report_metrics(service *s, byte_buffer *out)
{
    describe_metric(out, "requests_total", true, "POST requests by outcome; 499: the client left.");
    for (unsigned status = 0; status < N_HTTP_STATUSES; status++)
        if (s->n_replies[status] || status == 200)
            bytes_printf(out, "weir_requests_total{status=\"%u\"} %" PRIu64 "\n", status,
                         (uint64_t)s->n_replies[status]);
    const figure_list figures = figures_of(s);
    for (size_t i = 0; i < COUNT_OF(figures.items); i++) {
        const figure *f = &figures.items[i];
        describe_metric(out, f->metric, f->is_counter, f->help);
        bytes_printf(out, "weir_%s %" PRIu64 "\n", f->metric, f->value);
    }
    report_seconds(out, "prefill_seconds_total", s->prefill_microseconds,
                   "Time to the first token, less queueing, summed over requests.");
    report_seconds(out, "decode_seconds_total", s->decode_microseconds,
                   "Time from the first token to the last, summed over requests.");
}

static json_t *model_of(const service *s)
{
    char date[32] = "";
    struct tm utc;
    if (gmtime_r(&(time_t){s->ready_at}, &utc)) strftime(date, sizeof date, "%FT%TZ", &utc);
    const char *id = s->options.model_id;
    const json_int_t n_positions = (json_int_t)s->shares.context_size;
    return json_pack("{s:s, s:s, s:I, s:s, s:I, s:s, s:s, s:s, s:s, s:I}", "id", id, "object",
                     "model", "created", s->ready_at, "owned_by", "weir", "context_length",
                     n_positions, "type", "model", "display_name", id, "created_at", date,
                     "lifecycle", "active", "max_input_tokens", n_positions);
}

void report_model(service *s, byte_buffer *out) { bytes_add_json(out, model_of(s)); }

void report_models(service *s, byte_buffer *out)
{
    const char *id = s->options.model_id;
    bytes_add_json(out, json_pack("{s:s, s:[o], s:b, s:s, s:s}", "object", "list", "data",
                                  model_of(s), "has_more", false, "first_id", id, "last_id", id));
}

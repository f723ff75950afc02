#include "service.h"

#include <stdarg.h>

#include "threads.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

enum {
    BYTES_PER_TOKEN = 4, /* of ordinary text */
    SPARE_CONNECTIONS = 256,
    CONNECTION_BYTES = 48 << 10, /* libmicrohttpd's buffer, and the used part of a stack */
};

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

unsigned server_most_connections(const server_options *options)
{
    return options->n_parallel + options->n_queued + SPARE_CONNECTIONS;
}

/* The first constraint indexes the vocabulary. Requests that raced to it would each make an index.
 */
static void prepare_constraints(const weir_tokenizer *tokenizer)
{
    const weir_constraint_options options = {.size = sizeof options, .schema = "{}"};
    weir_constraint *constraint;
    if (!weir_constraint_new(tokenizer, NULL, &options, &constraint, NULL))
        weir_constraint_free(constraint);
}

void return_freed_memory(void)
{
#ifdef __GLIBC__
    /* Or each thread's arena keeps the most that it ever held. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}

static weir_status divide_budget(service *s, weir_error *err)
{
    return_freed_memory();
    weir_shares *shares = &s->shares;
    *shares = (weir_shares){.size = sizeof *shares};
    weir_status status = weir_model_divide(
        s->model, BYTES_PER_TOKEN * REPLY_BYTES_PER_BYTE + REPLY_BYTES_PER_TOKEN, shares, err);
    /* Connections with no request. Near the floor, most of them rely on the plan's slack. */
    const uint64_t bytes = least(shares->share_bytes / 3,
                                 (uint64_t)server_most_connections(&s->options) * CONNECTION_BYTES);
    shares->share_bytes -= bytes;
    if (!status) status = weir_reservation_new(s->model, 0, &s->for_connections, err);
    return status ? status : weir_reservation_resize(s->for_connections, bytes, true, err);
}

weir_status service_start(service *s, weir_model *model, const weir_tokenizer *tokenizer,
                          weir_prefixes *prefixes, weir_error *err)
{
    weir_tokenizer_info text = {.size = sizeof text};
    weir_capabilities can = {.size = sizeof can};
    weir_status status = tokenizer ? weir_tokenizer_describe(tokenizer, &text, err) : WEIR_OK;
    if (status || (status = weir_model_capabilities(model, &can, err))) return status;
    s->model = model;
    s->tokenizer = tokenizer;
    s->prefixes = prefixes;
    s->info.size = sizeof s->info;
    s->plan.size = sizeof s->plan;
    weir_model_info(model, &s->info);
    weir_model_plan(model, &s->plan);
    s->thinks = text.has_thinking;
    s->takes_images = text.has_images && can.takes_images;
    if (!text.chat_format)
        service_note(s, "this model has no %s, so only /v1/completions works",
                     tokenizer ? "known chat format" : "tokenizer files");
    if ((status = divide_budget(s, err))) return status;
    if (s->shares.context_size < can.max_positions && !s->options.is_quiet)
        service_note(s,
                     "the budget has room for a context of %u tokens; --ctx or --budget raises it",
                     s->shares.context_size);
    if (tokenizer) prepare_constraints(tokenizer);
    s->state = SERVICE_READY;
    return WEIR_OK;
}

bool service_enqueue(service *s, queue_entry *entry, pthread_t *thread, void *(*run)(void *user),
                     void *user, api_fault *fault)
{
    if (!queue_join(&s->queue, entry)) {
        fault_set(fault, 429, "rate_limit_exceeded",
                  "the queue is full: %u requests run and %u wait; try again later",
                  s->queue.n_parallel, s->queue.n_queued);
        return false;
    }
    if (thread_start(thread, run, user)) return true;
    queue_leave(&s->queue, entry);
    fault_memory(fault);
    return false;
}

void server_note(const server_options *options, const char *format, ...)
{
    char line[1400];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    options->log.write(options->log.user, line);
}

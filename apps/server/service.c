#include "service.h"

#include <stdarg.h>
#include <time.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

enum {
    MIB = 1 << 20,
    PROGRAM_BYTES = 2 * MIB, /* of what the plan allows for the program itself */
    MOST_SET_ASIDE = 32 * MIB,
    SPARE_CONNECTIONS = 256,
    CONNECTION_BYTES = 48 << 10, /* libmicrohttpd's buffer, and the used part of a stack */
};

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

unsigned service_most_connections(const service *s)
{
    return s->options.n_parallel + s->options.n_queued + SPARE_CONNECTIONS;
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

/* A reservation waits for the model, so ordinary requests draw on one that is made beforehand. */
static void set_memory_aside(service *s)
{
    const weir_plan *plan = &s->plan;
    const uint64_t spare =
        plan->budget_bytes > plan->resident_bytes ? plan->budget_bytes - plan->resident_bytes : 0;
    const uint64_t for_requests = least(spare / 16, MOST_SET_ASIDE),
                   for_connections =
                       least(spare / 4, (uint64_t)service_most_connections(s) * CONNECTION_BYTES);
    /* The plan has room for one reply too. */
    s->free_bytes = PROGRAM_BYTES + (uint64_t)s->info.vocab_size * BYTES_PER_VOCABULARY;
    if (spare &&
        !weir_reservation_new(s->model, for_requests + for_connections, &s->set_aside, NULL))
        s->free_bytes += for_requests;
#ifdef __GLIBC__
    /* Or each thread's arena keeps the most that it ever held. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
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
    s->most_positions = can.max_positions;
    s->thinks = text.has_thinking;
    s->takes_images = text.has_images && can.takes_images;
    s->ready_at = time(NULL);
    if (!text.chat_format)
        service_note(s, "this model has no %s, so only /v1/completions works",
                     tokenizer ? "known chat format" : "tokenizer files");
    set_memory_aside(s);
    if (tokenizer) prepare_constraints(tokenizer);
    s->state = SERVICE_READY;
    return WEIR_OK;
}

void service_note(const service *s, const char *format, ...)
{
    char line[1400];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    s->options.log.write(s->options.log.user, line);
}

static bool take(service *s, memory_charge *charge, uint64_t bytes, uint64_t bytes_to_leave)
{
    charge_release(s, charge);
    const uint64_t needed = bytes + bytes_to_leave;
    uint64_t before = s->free_bytes;
    while (before >= needed &&
           !atomic_compare_exchange_weak(&s->free_bytes, &before, before - bytes))
        continue;
    if (before < needed && weir_reservation_new(s->model, bytes, &charge->reservation, NULL))
        return false;
    charge->bytes = bytes;
    return true;
}

bool charge_take(service *s, memory_charge *charge, uint64_t bytes)
{
    return take(s, charge, bytes, 0);
}

bool charge_take_patiently(service *s, memory_charge *charge, uint64_t bytes)
{
    uint32_t n_running, n_waiting;
    queue_count(&s->queue, &n_running, &n_waiting);
    /* One that runs alone must not spend the room that the plan left for its context. */
    return take(s, charge, bytes, n_running > 1 ? PROGRAM_BYTES / 2 : 0);
}

void charge_release(service *s, memory_charge *charge)
{
#ifdef __GLIBC__
    if (charge->bytes >= 2 * MIB) malloc_trim(0); /* before the cache takes the memory back */
#endif
    if (charge->reservation)
        weir_reservation_free(charge->reservation);
    else
        s->free_bytes += charge->bytes;
    *charge = (memory_charge){0};
}

/* What parsing and rendering run on: memory, limits and failure.
 *
 * A failure jumps straight back to weir_jinja_try, as an exception would. That leaks nothing, since
 * the machine owns all memory. Values are immutable and live on a stack-like heap, which a loop
 * winds back after each pass that stored nothing in an older namespace. */
#ifndef WEIR_JINJA_MACHINE_H
#define WEIR_JINJA_MACHINE_H

#include <setjmp.h>
#include <time.h>

#include "text/span.h"

/* Of statements, expressions, calls and data together. It bounds the C stack. */
enum { JINJA_MAX_DEPTH = 1000 };

typedef struct jinja_chunk jinja_chunk;

typedef struct {
    jmp_buf escape;
    weir_status status;
    weir_error *err;
    uint32_t line; /* of the template */
    int depth;
    uint64_t steps, most_steps;

    weir_quota *quota;
    jinja_chunk *chunks;     /* the newest */
    uint64_t top;            /* the heap's position, in bytes */
    uint64_t oldest_written; /* the least position of a namespace that this pass has changed */

    /* The output, and after it the strings that are being built. */
    weir_buffer text, origins;
    uint64_t most_text;
    weir_buffer scratch; /* for one function at a time */
    struct tm now;
    char date_format[48]; /* the first */
} jinja;

weir_status weir_jinja_try(jinja *j, void (*body)(jinja *j, void *user), void *user);
_Noreturn void weir_jinja_stop(jinja *j, weir_status status, const char *format, ...)
    WEIR_PRINTF(3);
#define weir_jinja_fail(j, ...) weir_jinja_stop(j, WEIR_E_CORRUPT, __VA_ARGS__)
/* Stops if the buffer has run out of memory. */
void weir_jinja_check(jinja *j, const weir_buffer *buffer);
/* The scratch buffer, emptied. */
weir_buffer *weir_jinja_scratch(jinja *j);

/* Zeroed. */
void *weir_jinja_allocate(jinja *j, uint64_t count, size_t item_bytes);
/* Frees all that was allocated since the heap's top was `position`. */
void weir_jinja_release(jinja *j, uint64_t position);
void weir_jinja_free_chunks(jinja_chunk *chunks);

static inline void jinja_spend(jinja *j, uint64_t steps)
{
    if ((j->steps += steps) > j->most_steps)
        weir_jinja_stop(j, WEIR_E_LIMIT, "it takes more than %llu steps",
                        (unsigned long long)j->most_steps);
}

/* For copying, comparing or searching. */
static inline void jinja_spend_bytes(jinja *j, uint64_t bytes) { jinja_spend(j, 1 + bytes / 32); }

static inline void jinja_enter(jinja *j)
{
    jinja_spend(j, 1);
    if (++j->depth > JINJA_MAX_DEPTH)
        weir_jinja_stop(j, WEIR_E_LIMIT, "calls or data are nested over %d deep", JINJA_MAX_DEPTH);
}

static inline void jinja_leave(jinja *j) { j->depth--; }

#endif

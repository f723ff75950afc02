/* Jinja, as Hugging Face's transformers sets it up for chat templates: trim_blocks, lstrip_blocks,
 * loop controls, no escaping and no other files. Values behave and print as Python's do.
 *
 * Each byte of a string has an origin, which follows it through every operation into the output.
 * The template's own text has origin 0, and the clock's JINJA_ORIGIN_CLOCK; the caller gives the
 * others their meaning. */
#ifndef WEIR_JINJA_JINJA_H
#define WEIR_JINJA_JINJA_H

#include <time.h>

#include "jinja/value.h"

enum { WEIR_JINJA_MAX_BYTES = 1 << 20 }; /* of a template */

typedef struct weir_jinja_template weir_jinja_template; /* shared between threads */

/* Copies what it needs. Errors give the line. An unknown filter, test or function is an error only
 * when it is reached. */
weir_status weir_jinja_parse(weir_span source, weir_jinja_template **parsed, weir_error *err);
void weir_jinja_free(weir_jinja_template *parsed);

typedef struct {
    /* Makes a dict with the functions of value.h. They do not return if they fail, so it must own
     * no memory meanwhile. Strings are borrowed until the rendering ends. */
    jinja_value (*variables)(jinja *j, const void *user);
    const void *user;
    time_t now;
    uint64_t most_steps; /* a step is one node of the template, or about as much work on data */
    uint64_t most_text;  /* bytes of output, with the strings that are being built */
    weir_quota *quota;   /* for all the memory, the output's too; past it, WEIR_E_MEMORY */
} weir_jinja_job;

typedef struct {
    weir_buffer text, origins; /* of the same length */
    char date_format[48];      /* of the first strftime_now, if it fits */
    uint64_t n_steps;          /* even after a failure */
} weir_jinja_output;

/* Sets `out`, which is empty after a failure. A call of raise_exception is WEIR_E_UNSUPPORTED, any
 * other fault of the template WEIR_E_CORRUPT, and too many steps, levels or bytes WEIR_E_LIMIT. */
weir_status weir_jinja_render(const weir_jinja_template *parsed, const weir_jinja_job *job,
                              weir_jinja_output *out, weir_error *err);
void weir_jinja_output_free(weir_jinja_output *out);

/* Enough for a template that compares each of some thousands of messages with each other. */
static inline uint64_t weir_jinja_steps_for(uint64_t n_input_bytes)
{
    return (16 << 20) + 64 * n_input_bytes;
}

/* Reads "2025-01-31" or "2025-01-31T09:05:00". NULL stands for the start of today, in UTC. */
weir_status weir_jinja_read_date(const char *text, time_t *date, weir_error *err);
/* Appends what strftime_now would make of that moment. */
void weir_jinja_write_date(weir_buffer *out, const char *format, time_t date);

#endif

/* Why a request was not served, before a dialect puts it in its own shape. */
#ifndef WEIR_SERVER_FAULT_H
#define WEIR_SERVER_FAULT_H

#include "json_bytes.h"
#include "weir.h"

typedef struct {
    unsigned status;   /* HTTP's; 0: there is no fault */
    const char *code;  /* OpenAI's, or NULL */
    const char *param; /* the field at fault, or NULL */
    /* Of a context overflow; otherwise 0. */
    size_t n_positions, most_positions;
    char message[1100];
    char reason[256]; /* for the log: the message without anything that the client wrote */
} api_fault;

/* Each of these leaves an earlier fault as it is, so that a caller can check once, at the end.
 * A client's text must be quoted with a precision, as in %.40s, which keeps it out of `reason`. */
void fault_set(api_fault *fault, unsigned status, const char *code, const char *format, ...)
    PRINTF_LIKE(4);
/* The message is the field's name, a space and the rest. `param` must outlive the fault. */
void fault_field(api_fault *fault, const char *param, const char *format, ...) PRINTF_LIKE(3);
void fault_overflow(api_fault *fault, size_t n_positions, size_t most_positions);
void fault_memory(api_fault *fault);
void fault_stopping(api_fault *fault);
/* The library has refused what a client sent. */
void fault_of_input(api_fault *fault, const weir_error *err);

json_t *fault_for_openai(const api_fault *fault);
json_t *fault_for_anthropic(const api_fault *fault);

#endif

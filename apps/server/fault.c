#include "fault.h"

#include <stdarg.h>
#include <string.h>

/* Writes the same, but with the precision of each string made 0. */
static void write_reason(char *reason, size_t size, const char *format, va_list values)
{
    char muted[sizeof(api_fault){0}.message];
    snprintf(muted, sizeof muted, "%s", format);
    for (char *at = muted; (at = strstr(at, "%."));) {
        const size_t n_digits = strspn(at += 2, "0123456789");
        if (at[n_digits] == 's') memset(at, '0', n_digits);
    }
    vsnprintf(reason, size, muted, values);
}

static void record(api_fault *fault, const char *format, va_list values)
{
    const size_t start =
        fault->param ? (size_t)snprintf(fault->reason, sizeof fault->reason, "%s ", fault->param)
                     : 0;
    memcpy(fault->message, fault->reason, start);
    va_list again;
    va_copy(again, values);
    vsnprintf(fault->message + start, sizeof fault->message - start, format, values);
    write_reason(fault->reason + start, sizeof fault->reason - start, format, again);
    va_end(again);
}

void fault_set(api_fault *fault, unsigned status, const char *code, const char *format, ...)
{
    if (fault->status) return;
    *fault = (api_fault){.status = status, .code = code};
    va_list values;
    va_start(values, format);
    record(fault, format, values);
    va_end(values);
}

void fault_field(api_fault *fault, const char *param, const char *format, ...)
{
    if (fault->status) return;
    *fault = (api_fault){.status = 400, .param = param};
    va_list values;
    va_start(values, format);
    record(fault, format, values);
    va_end(values);
}

/* Agents look for the code, or for one of these two phrases, and then compact their history. */
void fault_overflow(api_fault *fault, size_t n_positions, size_t most_positions)
{
    if (fault->status) return;
    fault_set(fault, 400, "context_length_exceeded",
              "This model's maximum context length is %zu tokens, so the input of %zu tokens "
              "exceeds the context window. Shorten it, or raise the server's --ctx or --budget.",
              most_positions, n_positions);
    fault->n_positions = n_positions;
    fault->most_positions = most_positions;
}

void fault_memory(api_fault *fault) { fault_set(fault, 503, "out_of_memory", "out of memory"); }

void fault_stopping(api_fault *fault)
{
    fault_set(fault, 503, "server_stopping", "the server is shutting down; send the request again");
}

void fault_of_input(api_fault *fault, const weir_error *err)
{
    if (err->status == WEIR_E_MEMORY) fault_memory(fault);
    if (fault->status) return;
    fault_set(fault, 400, NULL, "%s", err->message);
    /* The library's message may quote the request anywhere. */
    const char *cause;
    switch (err->status) {
    case WEIR_E_UNSUPPORTED: cause = "needs what this model or server cannot do"; break;
    case WEIR_E_LIMIT: cause = "is past a limit"; break;
    case WEIR_E_BUDGET: cause = "takes more than --budget has to spare"; break;
    default: cause = "is not valid";
    }
    snprintf(fault->reason, sizeof fault->reason,
             "a message, tool, schema or image %s; the client was told which", cause);
}

json_t *fault_for_openai(const api_fault *fault)
{
    const char *type = fault->status >= 500   ? "server_error"
                       : fault->status == 429 ? "rate_limit_error"
                                              : "invalid_request_error";
    return json_pack("{s:{s:o, s:s, s:s?, s:s?}}", "error", "message",
                     lenient_string(fault->message), "type", type, "param", fault->param, "code",
                     fault->code);
}

static const char *anthropic_type(unsigned status)
{
    switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 503: return "overloaded_error";
    default: return status >= 500 ? "api_error" : "invalid_request_error";
    }
}

json_t *fault_for_anthropic(const api_fault *fault)
{
    json_t *message = fault->n_positions
                          ? json_sprintf("prompt is too long: %zu tokens > %zu maximum",
                                         fault->n_positions, fault->most_positions)
                          : lenient_string(fault->message);
    return json_pack("{s:s, s:{s:s, s:o}}", "type", "error", "error", "type",
                     anthropic_type(fault->status), "message", message);
}

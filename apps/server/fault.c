#include "fault.h"

#include <stdarg.h>

void fault_set(api_fault *fault, unsigned status, const char *code, const char *format, ...)
{
    if (fault->status) return;
    *fault = (api_fault){.status = status, .code = code};
    va_list values;
    va_start(values, format);
    vsnprintf(fault->message, sizeof fault->message, format, values);
    va_end(values);
}

void fault_field(api_fault *fault, const char *param, const char *format, ...)
{
    if (fault->status) return;
    char rest[sizeof fault->message];
    va_list values;
    va_start(values, format);
    vsnprintf(rest, sizeof rest, format, values);
    va_end(values);
    fault_set(fault, 400, NULL, "%s %s", param, rest);
    fault->param = param;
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
    fault_set(fault, 400, NULL, "%s", err->message);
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

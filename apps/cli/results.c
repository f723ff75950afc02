#include "results.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/encoding.h"
#include "common/messages.h"
#include "common/terminal.h"
#include "values.h"

const cli_flag result_flags[] = {
    {"--json", NULL, parse_switch, ARG(json), "print the result as JSON"},
    {0},
};

void print_json_string(const char *text, size_t length)
{
    putchar('"');
    for (size_t at = 0, width; at < length; at += width) {
        const uint32_t c = utf8_next(text + at, length - at, &width);
        if (c == NOT_UTF8)
            fputs(REPLACEMENT_CHARACTER, stdout);
        else if (c == '"' || c == '\\')
            printf("\\%c", (int)c);
        else if (c < 0x20 || (c >= 0x7f && c < 0xa0))
            printf("\\u%04x", (unsigned)c);
        else
            fwrite(text + at, 1, width, stdout);
    }
    putchar('"');
}

/* Prints what comes before a value; false if the value is not to be shown. */
static bool begin(results *out, const char *key, const char *label)
{
    if (!out->json && !label) return false;
    if (out->json)
        printf("%s\"%s\": ", out->started ? ", " : "{", key);
    else
        printf("%s%-32s", out->started ? "\n" : "", label);
    out->started = true;
    return true;
}

void result_text(results *out, const char *key, const char *label, const char *value)
{
    if (!begin(out, key, *value ? label : NULL)) return;
    if (out->json)
        print_json_string(value, strlen(value));
    else
        terminal_write_safely(stdout, value, strlen(value));
}

void result_truth(results *out, const char *key, const char *label, bool value)
{
    static const char *const words[2][2] = {{"no", "yes"}, {"false", "true"}};
    if (begin(out, key, label)) fputs(words[out->json][value], stdout);
}

void result_count(results *out, const char *key, const char *label, uint64_t value)
{
    if (begin(out, key, label)) printf("%" PRIu64, value);
}

void result_bytes(results *out, const char *key, const char *label, uint64_t value)
{
    if (out->json)
        result_count(out, key, label, value);
    else
        result_text(out, key, label, format_size((double)value).text);
}

void result_real(results *out, const char *key, const char *label, double value)
{
    if (!begin(out, key, label)) return;
    if (out->json && !isfinite(value))
        fputs("null", stdout);
    else
        printf("%.*g", out->json ? 10 : 5, value);
}

void result_span(results *out, const char *key, const char *text, size_t length)
{
    if (begin(out, key, NULL)) print_json_string(text, length);
}

void results_end(const results *out) { puts(out->json ? "}" : ""); }

void results_begin_list(results *out, const char *key)
{
    if (begin(out, key, NULL)) putchar('[');
    out->has_rows = false;
}

results results_begin_row(results *out)
{
    if (out->json && out->has_rows) fputs(", ", stdout);
    out->has_rows = true;
    return (results){.json = out->json};
}

void results_end_row(const results *row)
{
    if (row->json) putchar('}');
}

void results_end_list(const results *out)
{
    if (out->json) putchar(']');
}

#include "body.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    BYTES_PER_BYTE = 12,   /* the copies of a text, and its ids */
    BYTES_PER_VALUE = 320, /* in the client's tree, the translated one and the library's */
    BYTES_PER_RUN = 72,    /* the tokenizer's scratch, for a piece of two runs */
    MOST_GLANCED = 1024,
    ENCLOSING_LEVELS = 8, /* around a call's arguments, in any dialect */
};

/* The code unit of a \uXXXX escape, or 0. */
static unsigned escaped_unit(const char *c)
{
    if (c[0] != '\\' || c[1] != 'u') return 0;
    char digits[5] = {0};
    for (int i = 0; i < 4; i++)
        if (!isxdigit((unsigned char)(digits[i] = c[2 + i]))) return 0;
    return (unsigned)strtoul(digits, NULL, 16);
}

/* JavaScript cuts strings between the halves of a pair. Returns the length of the escape. */
static size_t mend_escape(char *c)
{
    static const char replacement[] = {'f', 'f', 'f', 'd'};
    const unsigned unit = escaped_unit(c);
    if (!unit) return c[1] ? 2 : 1;
    if (unit >> 10 == 0x36 && escaped_unit(c + 6) >> 10 == 0x37) return 12;
    if (unit >> 11 == 0x1b) memcpy(c + 2, replacement, sizeof replacement);
    return 6;
}

/* Tokenizers split text at least where this changes. 0: it may go with any neighbour. */
static int kind_of(unsigned char c)
{
    return c == '\\' || c >= 0x80 ? 0 : isalpha(c) ? 1 : isdigit(c) ? 2 : c == ' ' ? 3 : 4;
}

/* `c` follows the opening quote. Returns what follows the closing one. */
static char *survey_string(char *c, size_t *longest_run)
{
    const char *run = c;
    for (int before = 0; *c && *c != '"';) {
        const int kind = kind_of((unsigned char)*c);
        if (kind && before && kind != before) run = c;
        if (kind) before = kind;
        c += *c == '\\' ? mend_escape(c) : 1;
        if ((size_t)(c - run) > *longest_run) *longest_run = (size_t)(c - run);
    }
    return *c ? c + 1 : c;
}

/* Schemas give 2^64 - 1 as a maximum. It becomes a real, and loses no digit that a double has. */
static char *mend_number(char *c)
{
    char *end;
    const size_t length = strspn(c, "-+.eE0123456789");
    errno = 0;
    (void)!strtoll(c, &end, 10);
    if (errno == ERANGE && end == c + length) {
        end[-2] = 'e';
        end[-1] = '2';
    }
    return c + length;
}

static uint64_t survey(byte_buffer *text, ptrdiff_t depth, api_fault *fault)
{
    if (!text->length) return 0;
    if (!strncmp(text->data, "\xef\xbb\xbf", 3)) memset(text->data, ' ', 3);
    size_t n_values = 1, longest_run = 0;
    for (char *c = text->data; *c && depth <= BODY_MAX_DEPTH;) {
        n_values += *c == '[' || *c == '{' || *c == ',' || *c == ':';
        depth += (*c == '[' || *c == '{') - (*c == ']' || *c == '}');
        if (*c == '"')
            c = survey_string(c + 1, &longest_run);
        else
            c = *c == '-' || isdigit((unsigned char)*c) ? mend_number(c) : c + 1;
    }
    if (depth > BODY_MAX_DEPTH)
        fault_set(fault, 400, NULL, "the body nests deeper than the limit of %d levels",
                  BODY_MAX_DEPTH);
    if (n_values > BODY_MAX_VALUES)
        fault_set(fault, 413, "request_too_large",
                  "the body has more JSON keys and values than the limit of %d; send fewer "
                  "inputs in a request",
                  BODY_MAX_VALUES);
    return (uint64_t)text->length * BYTES_PER_BYTE + (uint64_t)n_values * BYTES_PER_VALUE +
           (uint64_t)longest_run * BYTES_PER_RUN;
}

uint64_t body_survey(byte_buffer *text, api_fault *fault) { return survey(text, 0, fault); }

json_t *body_glance(byte_buffer *text, const char *key)
{
    static const char blanks[] = " \t\r\n";
    const size_t key_length = strlen(key);
    const char *value = NULL;
    ptrdiff_t depth = 0;
    for (char *c = text->data; c && *c;) {
        depth += (*c == '[' || *c == '{') - (*c == ']' || *c == '}');
        if (*c++ != '"') continue;
        const bool matches = depth == 1 && !strncmp(c, key, key_length) && c[key_length] == '"';
        c = survey_string(c, &(size_t){0});
        c += strspn(c, blanks);
        if (matches && *c == ':') value = c + 1 + strspn(c + 1, blanks);
    }
    if (!value || (*value != '"' && *value != 't')) return NULL;
    return json_loadb(value, strnlen(value, MOST_GLANCED), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK,
                      NULL);
}

json_t *body_parse(const byte_buffer *text, api_fault *fault)
{
    if (text->failed) fault_memory(fault);
    if (fault->status) return NULL;
    json_error_t problem;
    json_t *body = json_loadb(text->data ? text->data : "", text->length,
                              JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (json_is_object(body)) return body;
    if (body)
        fault_set(fault, 400, NULL, "the body must be a JSON object");
    else
        fault_set(fault, 400, NULL, "the body is not JSON: %.160s, at byte %d", problem.text,
                  problem.position);
    json_decref(body);
    return NULL;
}

json_t *body_of_text(const char *text, size_t length)
{
    api_fault fault = {0};
    byte_buffer copy = {0};
    bytes_add(&copy, text, length);
    survey(&copy, ENCLOSING_LEVELS, &fault);
    json_t *object = body_parse(&copy, &fault);
    bytes_free(&copy);
    return object;
}

#include "base/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"

typedef struct value_chunk {
    struct value_chunk *next;
    size_t used, capacity;
    weir_json values[];
} value_chunk;

struct weir_json_document {
    weir_json root;
    value_chunk *chunks;
    char text[]; /* a copy of the input; strings are decoded in place */
};

typedef struct {
    weir_json_document *document;
    char *at;
    const char *end;     /* points at a NUL */
    weir_buffer pending; /* weir_json: the items of the containers still open */
    size_t n_values;
    const char *problem;
    weir_status status;
} parser;

static bool refuse(parser *p, weir_status status, const char *problem)
{
    p->status = status;
    p->problem = problem;
    return false;
}

static bool malformed(parser *p, const char *problem)
{
    return refuse(p, WEIR_E_CORRUPT, p->at >= p->end ? "the text ends too early" : problem);
}

static void skip_space(parser *p)
{
    while (*p->at == ' ' || *p->at == '\n' || *p->at == '\r' || *p->at == '\t') p->at++;
}

static bool take(parser *p, char c)
{
    if (*p->at != c) return false;
    p->at++;
    return true;
}

static bool take_digits(parser *p)
{
    const char *start = p->at;
    while (*p->at >= '0' && *p->at <= '9') p->at++;
    return p->at > start;
}

static bool read_hex4(const char *text, uint32_t *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++) {
        const int c = (unsigned char)text[i], lower = c | 0x20;
        const bool digit = c >= '0' && c <= '9';
        if (!digit && (lower < 'a' || lower > 'f')) return false;
        *unit = *unit << 4 | (uint32_t)(digit ? c - '0' : lower - 'a' + 10);
    }
    return true;
}

/* `at` is just past the backslash. */
static bool parse_escape(parser *p, char **out)
{
    static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
    const char *simple = *p->at ? strchr(written, *p->at) : NULL;
    uint32_t code, low;
    if (simple) {
        p->at++;
        *(*out)++ = meant[simple - written];
        return true;
    }
    if (*p->at != 'u' || !read_hex4(p->at + 1, &code)) return malformed(p, "a bad \\ escape");
    p->at += 5;
    if (p->at[0] == '\\' && p->at[1] == 'u' && read_hex4(p->at + 2, &low) &&
        weir_utf16_join(&code, low))
        p->at += 6;
    *out += weir_utf8_encode(code, *out);
    return true;
}

static bool parse_string(parser *p, const char **text, uint32_t *length)
{
    if (!take(p, '"')) return malformed(p, "expected a string in double quotes");
    char *out = p->at;
    *text = out;
    while (!take(p, '"')) {
        if ((unsigned char)*p->at < 0x20) return malformed(p, "a control character in a string");
        if (take(p, '\\')) {
            if (!parse_escape(p, &out)) return false;
            continue;
        }
        uint32_t code = 0;
        size_t n = 1;
        if (*p->at & 0x80) n = weir_utf8_decode(p->at, (size_t)(p->end - p->at), &code);
        if (code == WEIR_UTF8_INVALID || code == WEIR_UTF8_INCOMPLETE)
            return malformed(p, "bytes that are not UTF-8");
        while (n--) *out++ = *p->at++;
    }
    *out = '\0';
    *length = (uint32_t)(out - *text);
    return true;
}

static bool parse_number(parser *p, weir_json *value)
{
    value->type = WEIR_JSON_NUMBER;
    value->text = p->at;
    take(p, '-');
    if (!take(p, '0') && !take_digits(p)) return malformed(p, "expected a value");
    if (take(p, '.') && !take_digits(p)) return malformed(p, "expected digits after the point");
    if (take(p, 'e') || take(p, 'E')) {
        if (!take(p, '+')) take(p, '-');
        if (!take_digits(p)) return malformed(p, "expected an exponent");
    }
    value->length = (uint32_t)(p->at - value->text);
    return true;
}

static bool take_word(parser *p, const char *word, weir_json_type type, weir_json *value)
{
    if (strncmp(p->at, word, strlen(word)) != 0) return false;
    p->at += strlen(word);
    value->type = type;
    return true;
}

/* Moves the items that follow byte `first` of `pending` to their final place. */
static bool close_container(parser *p, size_t first, weir_json *value)
{
    const size_t n = (p->pending.length - first) / sizeof(weir_json);
    value->length = (uint32_t)n;
    if (!n) return true;
    value_chunk *chunk = p->document->chunks;
    if (!chunk || chunk->capacity - chunk->used < n) {
        const size_t capacity = WEIR_MAX(n, WEIR_MIN(p->n_values + 16, 4096));
        if (!(chunk = malloc(sizeof *chunk + capacity * sizeof(weir_json))))
            return refuse(p, WEIR_E_MEMORY, "out of memory");
        *chunk = (value_chunk){.next = p->document->chunks, .capacity = capacity};
        p->document->chunks = chunk;
    }
    value->items = memcpy(chunk->values + chunk->used, p->pending.data + first, n * sizeof *value);
    chunk->used += n;
    weir_buffer_truncate(&p->pending, first);
    return true;
}

static bool parse_value(parser *p, int depth, weir_json *value);

static bool parse_container(parser *p, int depth, weir_json *value)
{
    const bool object = *p->at++ == '{';
    const char closer = object ? '}' : ']';
    const size_t first = p->pending.length;
    if (depth >= WEIR_JSON_MAX_DEPTH) return refuse(p, WEIR_E_LIMIT, "nested over 200 deep");
    value->type = object ? WEIR_JSON_OBJECT : WEIR_JSON_ARRAY;
    skip_space(p);
    if (take(p, closer)) return true;
    do {
        weir_json item = {0};
        if (object) {
            skip_space(p);
            if (!parse_string(p, &item.key, &item.key_length)) return false;
            skip_space(p);
            if (!take(p, ':')) return malformed(p, "expected ':'");
        }
        if (!parse_value(p, depth + 1, &item)) return false;
        weir_buffer_append(&p->pending, &item, sizeof item);
        if (p->pending.failed) return refuse(p, WEIR_E_MEMORY, "out of memory");
    } while (take(p, ','));
    if (!take(p, closer))
        return malformed(p, object ? "expected ',' or '}'" : "expected ',' or ']'");
    return close_container(p, first, value);
}

static bool parse_value(parser *p, int depth, weir_json *value)
{
    p->n_values++;
    skip_space(p);
    const char *start = p->at;
    bool ok;
    if (*p->at == '{' || *p->at == '[') {
        ok = parse_container(p, depth, value);
    } else if (*p->at == '"') {
        value->type = WEIR_JSON_STRING;
        ok = parse_string(p, &value->text, &value->length);
    } else {
        ok = take_word(p, "null", WEIR_JSON_NULL, value) ||
             take_word(p, "true", WEIR_JSON_TRUE, value) ||
             take_word(p, "false", WEIR_JSON_FALSE, value) || parse_number(p, value);
    }
    if (!ok) return false;
    value->source_offset = (uint32_t)(start - p->document->text);
    value->source_length = (uint32_t)(p->at - start);
    skip_space(p);
    return true;
}

static weir_status explain(const parser *p, const char *text, weir_error *err)
{
    if (p->status == WEIR_E_MEMORY) return weir_fail_memory(err);
    size_t line = 1, column = 1;
    for (const char *c = text; c < text + (p->at - p->document->text); c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + 1;
    }
    return weir_fail(err, p->status, "bad JSON at line %zu, column %zu: %s", line, column,
                     p->problem);
}

/* Counted before parsing, since a value takes up to 16 times its text. One comes first, one after
 * each comma, and one at the start of each container that is not empty. */
static size_t count_values(const char *text, size_t length)
{
    size_t n_values = 1;
    bool opened = false;
    for (size_t i = 0; i < length && n_values <= WEIR_JSON_MAX_VALUES; i++) {
        const unsigned char c = (unsigned char)text[i];
        if (c <= ' ') continue;
        n_values += c == ',' || (opened && c != ']' && c != '}');
        opened = c == '[' || c == '{';
        if (c == '"')
            while (++i < length && text[i] != '"') i += text[i] == '\\';
    }
    return n_values;
}

/* A value may stand in `pending`, which grows by half, and in a chunk, which may stay half empty.
 */
uint64_t weir_json_peak_bytes(const char *text, size_t length)
{
    const uint64_t n_values = count_values(text, length);
    return length + (4 * n_values + WEIR_MIN(n_values, 4096) + 64) * sizeof(weir_json);
}

weir_status weir_json_parse(const char *text, size_t length, weir_json_document **document,
                            weir_error *err)
{
    *document = NULL;
    if (length > WEIR_JSON_MAX_BYTES)
        return weir_fail(err, WEIR_E_LIMIT, "JSON of %s is past the limit of 256 MiB",
                         weir_size(length).text);
    if (length > WEIR_JSON_MAX_VALUES && count_values(text, length) > WEIR_JSON_MAX_VALUES)
        return weir_fail(err, WEIR_E_LIMIT, "the JSON has more than 8,388,608 values");
    parser p = {.document = calloc(1, sizeof *p.document + length + 1)};
    if (!p.document) return weir_fail_memory(err);
    if (length) memcpy(p.document->text, text, length);
    p.at = p.document->text;
    p.end = p.at + length;
    const bool ok = parse_value(&p, 0, &p.document->root) &&
                    (p.at == p.end || malformed(&p, "more text follows the value"));
    weir_buffer_free(&p.pending);
    if (ok) {
        *document = p.document;
        return WEIR_OK;
    }
    const weir_status st = explain(&p, text, err);
    weir_json_free(p.document);
    return st;
}

weir_status weir_json_parse_file(const char *bytes, size_t length, weir_json_document **document,
                                 weir_error *err)
{
    weir_buffer recoded = {0};
    weir_utf8_from_file(&bytes, &length, &recoded);
    *document = NULL;
    weir_status st = weir_buffer_status(&recoded, err);
    if (!st) st = weir_json_parse(bytes, length, document, err);
    weir_buffer_free(&recoded);
    return st;
}

const weir_json *weir_json_root(const weir_json_document *document) { return &document->root; }

void weir_json_free(weir_json_document *document)
{
    if (!document) return;
    for (value_chunk *chunk = document->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(document);
}

bool weir_json_is(const weir_json *value, weir_json_type type)
{
    return value && value->type == type;
}

const weir_json *weir_json_get(const weir_json *object, const char *key)
{
    if (!weir_json_is(object, WEIR_JSON_OBJECT)) return NULL;
    const size_t length = strlen(key);
    for (size_t i = object->length; i-- > 0;) {
        const weir_json *member = &object->items[i];
        if (member->key_length == length && memcmp(member->key, key, length) == 0)
            return member->type == WEIR_JSON_NULL ? NULL : member;
    }
    return NULL;
}

const char *weir_json_string(const weir_json *value)
{
    return weir_json_is(value, WEIR_JSON_STRING) ? value->text : NULL;
}

bool weir_json_equals(const weir_json *value, const char *text)
{
    return weir_json_is(value, WEIR_JSON_STRING) && value->length == strlen(text) &&
           memcmp(value->text, text, value->length) == 0;
}

/* strtod's decimal point follows the locale, so it is given digits and an exponent only. */
bool weir_json_double(const weir_json *value, double *number)
{
    enum { MAX_DIGITS = 780 }; /* no double needs more to round correctly */
    if (!weir_json_is(value, WEIR_JSON_NUMBER)) return false;
    char plain[MAX_DIGITS + 32] = "0";
    size_t n = 1;
    long long exponent = 0;
    bool in_fraction = false;
    const bool negative = value->text[0] == '-';
    for (const char *c = value->text + negative; c < value->text + value->length; c++) {
        if (*c == 'e' || *c == 'E') {
            const long long written = strtoll(c + 1, NULL, 10);
            exponent += WEIR_MAX(WEIR_MIN(written, INT32_MAX), INT32_MIN);
            break;
        }
        if (*c == '.') {
            in_fraction = true;
            continue;
        }
        exponent += (n == MAX_DIGITS) - in_fraction;
        if (n < MAX_DIGITS && (n > 1 || *c != '0')) plain[n++] = *c;
    }
    snprintf(plain + n, sizeof plain - n, "e%lld", exponent);
    *number = negative ? -strtod(plain, NULL) : strtod(plain, NULL);
    return true;
}

bool weir_json_uint(const weir_json *value, uint64_t *number)
{
    double real;
    if (!weir_json_double(value, &real) || real < 0 || real > 0x1p53) return false;
    *number = (uint64_t)real;
    return (double)*number == real;
}

void weir_json_quote(weir_buffer *out, const char *text, size_t length)
{
    static const char meant[] = "\"\\\b\f\n\r\t", written[] = "\"\\bfnrt";
    weir_buffer_append(out, "\"", 1);
    for (size_t i = 0; i < length; i++) {
        const char *simple = text[i] ? strchr(meant, text[i]) : NULL;
        if (simple)
            weir_buffer_printf(out, "\\%c", written[simple - meant]);
        else if ((unsigned char)text[i] < 0x20)
            weir_buffer_printf(out, "\\u%04x", text[i]);
        else
            weir_buffer_append(out, text + i, 1);
    }
    weir_buffer_append(out, "\"", 1);
}

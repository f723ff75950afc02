#include "constraint/spelling.h"

#include "base/numbers.h"

bool weir_write_json_text(weir_buffer *out, const char *text, size_t length)
{
    const size_t start = out->length;
    weir_json_quote(out, text, length);
    if (out->failed) return true; /* that shows later */
    memmove(out->data + start, out->data + start + 1, out->length - start - 2);
    weir_buffer_truncate(out, out->length - 2);
    return true;
}

enum { NUMBERS = 1 << WEIR_VALUE_INTEGER | 1 << WEIR_VALUE_DECIMAL };
static const struct {
    unsigned types;
    const char *text;
} first_bytes[] = {{WEIR_ALL_TYPES, " \t\r\n"},
                   {NUMBERS, "-0123456789"},
                   {1 << WEIR_VALUE_STRING, "\""},
                   {1 << WEIR_VALUE_ARRAY, "["},
                   {1 << WEIR_VALUE_OBJECT, "{"}},
  words[] = {{1 << WEIR_VALUE_NULL, "null"},     {1 << WEIR_VALUE_NULL, "None"},
             {1 << WEIR_VALUE_BOOLEAN, "true"},  {1 << WEIR_VALUE_BOOLEAN, "True"},
             {1 << WEIR_VALUE_BOOLEAN, "false"}, {1 << WEIR_VALUE_BOOLEAN, "False"}};

void weir_write_resemblance(weir_buffer *out, unsigned types)
{
    weir_buffer_append_text(out, "^([");
    for (size_t i = 0; i < WEIR_COUNT(first_bytes); i++)
        for (const char *at = first_bytes[i].text; types & first_bytes[i].types && *at; at++)
            weir_buffer_printf(out, "\\x%02x", *at);
    weir_buffer_append_text(out, "]");
    for (size_t i = 0; i < WEIR_COUNT(words); i++)
        if (types & words[i].types) weir_buffer_printf(out, "|%s", words[i].text);
    weir_buffer_append_text(out, ")");
}

weir_likeness weir_resemblance(unsigned types, const char *text, size_t length)
{
    for (size_t i = 0; length && *text && i < WEIR_COUNT(first_bytes); i++)
        if (types & first_bytes[i].types && strchr(first_bytes[i].text, *text)) return WEIR_ALIKE;
    for (size_t i = 0; i < WEIR_COUNT(words); i++) {
        const size_t n = strlen(words[i].text);
        if (types & words[i].types && !memcmp(text, words[i].text, WEIR_MIN(length, n)))
            return length < n ? WEIR_TOO_SHORT_TO_TELL : WEIR_ALIKE;
    }
    return WEIR_UNLIKE;
}

const weir_containers weir_containers_json = {
    WEIR_JSON_BRACKETS,
    .key = {.banned = WEIR_CLASS_CONTROL | WEIR_CLASS_QUOTE, .escapes = WEIR_ESCAPES_SHORT},
    .write_key = weir_write_json_text,
    .inner = &weir_spelling_json,
};

const weir_spelling weir_spelling_json = {
    .before = {[WEIR_VALUE_STRING] = "\""},
    .after = {[WEIR_VALUE_STRING] = "\""},
    .string = {.banned = WEIR_CLASS_CONTROL | WEIR_CLASS_QUOTE, .escapes = WEIR_ESCAPES_JSON},
    .write_string = weir_write_json_text,
    .containers = &weir_containers_json,
};

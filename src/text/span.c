#include "text/span.h"

#include <string.h>

#include "base/utf8.h"
#include "text/unicode.h"

weir_span weir_span_of(const char *text)
{
    return text ? (weir_span){text, strlen(text)} : (weir_span){"", 0};
}

weir_span weir_span_of_buffer(const weir_buffer *buffer)
{
    return (weir_span){buffer->data ? buffer->data : "", buffer->length};
}

weir_span weir_span_of_json(const weir_json *value)
{
    const char *text = weir_json_string(value);
    return text ? (weir_span){text, value->length} : (weir_span){"", 0};
}

weir_span weir_span_of_key(const weir_json *member)
{
    return (weir_span){member->key, member->key_length};
}

bool weir_span_equal(weir_span a, weir_span b)
{
    return a.length == b.length && (!a.length || memcmp(a.text, b.text, a.length) == 0);
}

bool weir_span_is(weir_span span, const char *text)
{
    return weir_span_equal(span, weir_span_of(text));
}

bool weir_span_contains(weir_span span, const char *text)
{
    weir_span before;
    return weir_span_cut(&span, text, &before);
}

bool weir_span_starts(weir_span span, const char *text)
{
    return span.length <= strlen(text) && memcmp(span.text, text, span.length) == 0;
}

bool weir_span_take(weir_span *span, const char *prefix)
{
    const size_t length = strlen(prefix);
    if (span->length < length || memcmp(span->text, prefix, length) != 0) return false;
    *span = weir_span_skip(*span, length);
    return true;
}

bool weir_span_cut(weir_span *span, const char *separator, weir_span *before)
{
    const size_t length = strlen(separator);
    const char *found = span->length ? memmem(span->text, span->length, separator, length) : NULL;
    *before = (weir_span){span->text, found ? (size_t)(found - span->text) : span->length};
    if (span->length) *span = weir_span_skip(*span, before->length + (found ? length : 0));
    return found != NULL;
}

void weir_span_keep(weir_buffer *buffer, weir_span part)
{
    if (part.length && part.text != buffer->data) memmove(buffer->data, part.text, part.length);
    weir_buffer_truncate(buffer, part.length);
}

weir_span weir_span_trim_line_feeds(weir_span span)
{
    while (weir_span_take(&span, "\n")) continue;
    while (span.length && span.text[span.length - 1] == '\n') span.length--;
    return span;
}

bool weir_span_is_tag(weir_span span)
{
    if (span.length < 3) return false;
    const char first = span.text[0], last = span.text[span.length - 1];
    return (first == '<' && last == '>') || (first == '[' && last == ']');
}

weir_span weir_span_trim(weir_span span)
{
    weir_span kept = {"", 0};
    for (size_t at = 0; at < span.length;) {
        uint32_t code;
        const char *character = span.text + at;
        at += weir_utf8_decode(character, span.length - at, &code);
        if (weir_unicode_is_blank(code)) continue;
        if (!kept.length) kept.text = character;
        kept.length = (size_t)(span.text + at - kept.text);
    }
    return kept;
}

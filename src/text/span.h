/* Borrowed text with a length, since users' text may hold NULs. */
#ifndef WEIR_TEXT_SPAN_H
#define WEIR_TEXT_SPAN_H

#include "base/json.h"

/* The functions here never make `text` NULL. */
typedef struct {
    const char *text;
    size_t length;
} weir_span;

/* The arguments of a "%.*s" that quotes the start of a span in a message. */
#define WEIR_SPAN_QUOTED(span) (int)((span).length < 200 ? (span).length : 200), (span).text

weir_span weir_span_of(const char *text); /* empty for NULL */
weir_span weir_span_of_buffer(const weir_buffer *buffer);
weir_span weir_span_of_json(const weir_json *value); /* empty unless a string */
weir_span weir_span_of_key(const weir_json *member);

/* Without the first `bytes`, which it must have. */
static inline weir_span weir_span_skip(weir_span span, size_t bytes)
{
    return (weir_span){span.text + bytes, span.length - bytes};
}

bool weir_span_equal(weir_span a, weir_span b);
bool weir_span_is(weir_span span, const char *text);
bool weir_span_contains(weir_span span, const char *text);
bool weir_span_is_tag(weir_span span); /* such as <think> or [INST] */

/* Whether the span is the start of `text`, or all of it. */
bool weir_span_starts(weir_span span, const char *text);

/* If `*span` starts with `prefix`, moves past it. */
bool weir_span_take(weir_span *span, const char *prefix);

/* Moves `*span` past the first `separator` and gives what came before. If there is none, gives all
 * of it, leaves it empty and returns false. */
bool weir_span_cut(weir_span *span, const char *separator, weir_span *before);

/* Leaves in a buffer only `part` of it. */
void weir_span_keep(weir_buffer *buffer, weir_span part);

/* Without the blanks at either end. */
weir_span weir_span_trim(weir_span span);
weir_span weir_span_trim_line_feeds(weir_span span);

#endif

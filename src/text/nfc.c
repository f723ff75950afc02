/* Unicode normalisation form C.
 *
 * Decomposes, orders and composes one stretch at a time. A stretch ends before any character below
 * U+0300, since none of those combines with what precedes it. */
#include "text/unicode.h"

#include <stdlib.h>

#include "base/utf8.h"

enum { FIRST_MARK = 0x300 };

typedef struct {
    uint32_t code : 24;
    uint32_t combining : 8;
    uint32_t position; /* keeps the sort stable */
} character;

static void decompose(uint32_t code, weir_buffer *stretch)
{
    uint32_t first, second;
    if (weir_unicode_decompose(code, &first, &second)) {
        decompose(first, stretch);
        if (second) decompose(second, stretch);
        return;
    }
    const character c = {code, weir_unicode_combining_class(code),
                         (uint32_t)(stretch->length / sizeof c)};
    weir_buffer_append(stretch, &c, sizeof c);
}

static int compare_marks(const void *left, const void *right)
{
    const character *a = left, *b = right;
    if (a->combining != b->combining) return a->combining < b->combining ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void order_marks(character *c, size_t n)
{
    for (size_t start = 0, end; start < n; start = end + 1) {
        for (end = start; end < n && c[end].combining;) end++;
        if (end - start > 1) qsort(c + start, end - start, sizeof *c, compare_marks);
    }
}

/* Composes in place and returns how many characters are left. */
static size_t compose(character *c, size_t n)
{
    size_t kept = 0;
    character *starter = NULL;
    for (size_t i = 0; i < n; i++) {
        const bool reaches =
            starter && (starter == &c[kept - 1] || c[kept - 1].combining < c[i].combining);
        const uint32_t both = reaches ? weir_unicode_compose(starter->code, c[i].code) : 0;
        if (both) {
            starter->code = both;
            continue;
        }
        if (!c[i].combining) starter = &c[kept];
        c[kept++] = c[i];
    }
    return kept;
}

static void write_stretch(weir_buffer *stretch, weir_buffer *out)
{
    character *c = (void *)stretch->data;
    size_t n = stretch->length / sizeof *c;
    order_marks(c, n);
    n = compose(c, n);
    for (size_t i = 0; i < n; i++) {
        char bytes[4];
        weir_buffer_append(out, bytes, weir_utf8_encode(c[i].code, bytes));
    }
    weir_buffer_truncate(stretch, 0);
}

/* ASCII that is followed by more ASCII, which is already in normal form. */
static size_t settled_prefix(weir_span text)
{
    size_t n = 0;
    while (n + 1 < text.length && !((text.text[n] | text.text[n + 1]) & 0x80)) n++;
    return n;
}

void weir_nfc(weir_span text, weir_buffer *out)
{
    weir_buffer stretch = {.quota = out->quota};
    while (text.length) {
        uint32_t code;
        const size_t bytes = weir_utf8_decode(text.text, text.length, &code);
        const bool invalid = code >= WEIR_UTF8_INVALID;
        if (code < FIRST_MARK || invalid) write_stretch(&stretch, out);
        const size_t unchanged = invalid ? bytes : settled_prefix(text);
        if (unchanged)
            weir_buffer_append(out, text.text, unchanged);
        else
            decompose(code, &stretch);
        text = weir_span_skip(text, unchanged ? unchanged : bytes);
    }
    write_stretch(&stretch, out);
    out->failed |= stretch.failed;
    weir_buffer_free(&stretch);
}

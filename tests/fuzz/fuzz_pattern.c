/* A pattern and a text. Its table must take no more than its narrow language, nor that more than
 * its wide one, and the table has no dead ends. Parts: the pattern, and the text. */
#include "constraint/dfa.h"
#include "constraint/regex.h"
#include "fuzz/harness.h"

enum { MOST_BYTES = 128 };

static bool has_way_on(weir_dfa_cursor cursor, const weir_dfa_view *view)
{
    for (int byte = 0; byte < 256; byte++) {
        weir_dfa_cursor next = cursor;
        if (weir_dfa_take(&next, view, byte)) return true;
    }
    return weir_dfa_may_end(&cursor, view);
}

static bool table_takes(const weir_buffer *table, weir_span text)
{
    const weir_dfa_view view =
        weir_dfa_view_of((const void *)table->data, UINT32_MAX, WEIR_ESCAPES_NONE);
    weir_dfa_cursor cursor = {0};
    for (size_t i = 0; i < text.length; i++) {
        REQUIRE(has_way_on(cursor, &view));
        if (!weir_dfa_take(&cursor, &view, (unsigned char)text.text[i])) return false;
    }
    return weir_dfa_may_end(&cursor, &view);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span text = {(const char *)data, WEIR_MIN(size, MOST_BYTES)};
    const weir_span pattern = next_part(&text);
    if (!pattern.length) return 0;
    weir_quota quota = {.most = 96 << 10}; /* also keeps each run short */
    weir_buffer table = {.quota = &quota};
    weir_nfa n;
    weir_nfa_init(&n, &quota);
    const char *fault, *wide_fault;
    const weir_node narrow = weir_regex(&n, pattern.text, pattern.length, false, &fault),
                    wide = weir_regex(&n, pattern.text, pattern.length, true, &wide_fault);
    const bool in_narrow = weir_nfa_accepts(&n, narrow, text.text, text.length),
               in_wide = weir_nfa_accepts(&n, wide, text.text, text.length);
    REQUIRE(!weir_nfa_spend(&n, 0) || (fault == wide_fault && in_narrow <= in_wide));
    if (weir_dfa_build(&n, narrow, &table) && table_takes(&table, text)) REQUIRE(in_narrow);
    weir_buffer_free(&table);
    weir_nfa_free(&n);
    REQUIRE(!quota.held);
    return 0;
}

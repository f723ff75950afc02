#include "text/unicode.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "text/unicode_tables.h"

enum { CODE_BITS = 21, CODE_MASK = (1 << CODE_BITS) - 1 };

/* Hangul */
enum { LEAD = 0x1100, VOWEL = 0x1161, TAIL = 0x11a7, SYLLABLE = 0xac00 };
enum { N_LEADS = 19, N_VOWELS = 21, N_TAILS = 28 }; /* tail 0 is none */

static unsigned value_in_runs(const uint32_t *runs, size_t n, uint32_t code)
{
    while (n > 1) {
        const size_t half = n / 2;
        runs += runs[half] >> 8 <= code ? half : 0;
        n -= half;
    }
    return *runs & 0xff;
}

unsigned weir_unicode_classes(uint32_t code)
{
    if (code >= 'a' && code <= 'z') return WEIR_UNICODE_LOWER;
    if (code == ' ') return WEIR_UNICODE_SPACE;
    return value_in_runs(weir_class_runs, weir_n_class_runs, code);
}

weir_unicode_category weir_unicode_category_of(uint32_t code)
{
    return (weir_unicode_category)value_in_runs(weir_category_runs, weir_n_category_runs, code);
}

bool weir_unicode_is_blank(uint32_t code)
{
    return (code >= 0x1c && code <= 0x1f) || weir_unicode_classes(code) & WEIR_UNICODE_SPACE;
}

/* The last entry whose bits from `shift` up are at most `code`, or else the first. */
static uint64_t entry_up_to(const uint64_t *entries, size_t n, int shift, uint32_t code)
{
    while (n > 1) {
        const size_t half = n / 2;
        entries += entries[half] >> shift <= code ? half : 0;
        n -= half;
    }
    return *entries;
}

size_t weir_unicode_recase(uint32_t code, bool to_upper, uint32_t out[WEIR_UNICODE_MAX_CASED])
{
    enum { DOTTED_CAPITAL_I = 0x130 }; /* the only one that is longer in lower case */
    const uint64_t longer = entry_up_to(weir_longer_cases, weir_n_longer_cases, 48, code);
    size_t n = 0;
    if (longer >> 48 == code && to_upper != (code == DOTTED_CAPITAL_I)) {
        while (n < WEIR_UNICODE_MAX_CASED && (out[n] = longer >> 16 * n & 0xffff)) n++;
        return n;
    }
    const uint64_t run = to_upper ? entry_up_to(weir_upper_runs, weir_n_upper_runs, 42, code)
                                  : entry_up_to(weir_lower_runs, weir_n_lower_runs, 42, code);
    const uint32_t offset = code - (uint32_t)(run >> 42), stride = 1 + (run >> CODE_BITS & 1);
    *out = (run & CODE_MASK) + offset;
    return offset % stride == 0 && offset / stride < (run >> 22 & 0xfffff);
}

unsigned weir_unicode_combining_class(uint32_t code)
{
    return value_in_runs(weir_combining_runs, weir_n_combining_runs, code);
}

static int compare_character(const void *key, const void *entry)
{
    const uint64_t a = *(const uint32_t *)key, b = *(const uint64_t *)entry >> 2 * CODE_BITS;
    return (a > b) - (a < b);
}

bool weir_unicode_decompose(uint32_t code, uint32_t *first, uint32_t *second)
{
    const uint64_t *entry = bsearch(&code, weir_decompositions, weir_n_decompositions,
                                    sizeof *entry, compare_character);
    if (!entry) return false;
    *first = *entry >> CODE_BITS & CODE_MASK;
    *second = *entry & CODE_MASK;
    return true;
}

static uint32_t compose_hangul(uint32_t first, uint32_t second)
{
    if (first - LEAD < N_LEADS && second - VOWEL < N_VOWELS)
        return SYLLABLE + ((first - LEAD) * N_VOWELS + second - VOWEL) * N_TAILS;
    const uint32_t syllable = first - SYLLABLE;
    const bool open = syllable < N_LEADS * N_VOWELS * N_TAILS && syllable % N_TAILS == 0;
    return open && second > TAIL && second < TAIL + N_TAILS ? first + second - TAIL : 0;
}

static int compare_pair(const void *key, const void *index)
{
    const uint64_t mask = (UINT64_C(1) << 2 * CODE_BITS) - 1;
    const uint64_t a = *(const uint64_t *)key;
    const uint64_t b = weir_decompositions[*(const uint16_t *)index] & mask;
    return (a > b) - (a < b);
}

uint32_t weir_unicode_compose(uint32_t first, uint32_t second)
{
    const uint64_t pair = (uint64_t)first << CODE_BITS | second;
    const uint16_t *index =
        bsearch(&pair, weir_compositions, weir_n_compositions, sizeof *index, compare_pair);
    if (!index) return compose_hangul(first, second);
    return (uint32_t)(weir_decompositions[*index] >> 2 * CODE_BITS);
}

static void append_character(weir_buffer *out, uint32_t code)
{
    char bytes[4];
    weir_buffer_append(out, bytes, weir_utf8_encode(code, bytes));
}

static int compare_run(const void *key, const void *entry)
{
    const uint64_t code = *(const uint32_t *)key, run = *(const uint64_t *)entry, first = run >> 40;
    return code < first ? -1 : code >= first + (run >> 32 & 0xff);
}

void weir_unicode_fold(uint32_t code, weir_buffer *out)
{
    const uint32_t syllable = code - SYLLABLE;
    const uint64_t *run = bsearch(&code, weir_foldings, weir_n_foldings, sizeof *run, compare_run);
    uint32_t first, second;
    if (run) {
        const uint32_t length = *run >> 24 & 0xff, target = *run & 0xffffff;
        for (uint32_t i = 0; i < length; i++)
            append_character(out, length == 1 ? target + code - (uint32_t)(*run >> 40)
                                              : weir_folding_pool[target + i]);
    } else if (syllable < N_LEADS * N_VOWELS * N_TAILS) {
        append_character(out, LEAD + syllable / N_TAILS / N_VOWELS);
        append_character(out, VOWEL + syllable / N_TAILS % N_VOWELS);
        if (syllable % N_TAILS) append_character(out, TAIL + syllable % N_TAILS);
    } else if (weir_unicode_decompose(code, &first, &second)) {
        weir_unicode_fold(first, out);
        if (second) weir_unicode_fold(second, out);
    } else if (!(weir_unicode_classes(code) & WEIR_UNICODE_MARK)) {
        append_character(out, code);
    }
}

void weir_unicode_strip_accents(uint32_t code, weir_buffer *out)
{
    uint32_t first, second;
    if (code - SYLLABLE < N_LEADS * N_VOWELS * N_TAILS) {
        weir_unicode_fold(code, out);
    } else if (weir_unicode_decompose(code, &first, &second)) {
        weir_unicode_strip_accents(first, out);
        if (second) weir_unicode_strip_accents(second, out);
    } else if (weir_unicode_category_of(code) != WEIR_UNICODE_NONSPACING) {
        append_character(out, code);
    }
}

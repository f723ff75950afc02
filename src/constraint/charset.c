#include "constraint/charset.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "text/unicode.h"
#include "text/unicode_tables.h"

void weir_charset_add(weir_buffer *set, uint32_t first, uint32_t last)
{
    weir_buffer_append(set, &(weir_interval){first, last}, sizeof(weir_interval));
}

void weir_charset_absorb(weir_buffer *set, weir_buffer *other)
{
    weir_buffer_append(set, other->data, other->length);
    set->failed |= other->failed;
    weir_buffer_free(other);
}

static int by_first(const void *left, const void *right)
{
    const weir_interval *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

void weir_charset_normalise(weir_buffer *set)
{
    weir_interval *all = (void *)set->data;
    const size_t n = set->length / sizeof *all;
    if (!n) return;
    qsort(all, n, sizeof *all, by_first);
    size_t last = 0;
    for (size_t i = 1; i < n; i++)
        if (all[i].first <= all[last].last + 1)
            all[last].last = WEIR_MAX(all[last].last, all[i].last);
        else
            all[++last] = all[i];
    weir_buffer_truncate(set, (last + 1) * sizeof *all);
}

void weir_charset_invert(weir_buffer *set)
{
    weir_charset_normalise(set);
    weir_interval *all = (void *)set->data;
    size_t n_gaps = 0;
    uint32_t from = 0;
    for (size_t i = 0; i < set->length / sizeof *all; i++) {
        const weir_interval member = all[i];
        if (member.first > from) all[n_gaps++] = (weir_interval){from, member.first - 1};
        from = member.last + 1;
    }
    weir_buffer_truncate(set, n_gaps * sizeof *all);
    if (from <= WEIR_LAST_CODE) weir_charset_add(set, from, WEIR_LAST_CODE);
}

/* `pairs` is UTF-8: the first and the last character of each interval. */
static void add_pairs(weir_buffer *set, const char *pairs)
{
    for (const char *end = pairs + strlen(pairs); pairs < end;) {
        uint32_t first, last;
        pairs += weir_utf8_decode(pairs, (size_t)(end - pairs), &first);
        pairs += weir_utf8_decode(pairs, (size_t)(end - pairs), &last);
        weir_charset_add(set, first, last);
    }
}

static void add_classes(weir_buffer *set, unsigned classes)
{
    for (size_t i = 0; i < weir_n_class_runs; i++) {
        const uint32_t first = weir_class_runs[i] >> 8;
        if (!(weir_class_runs[i] & classes)) continue;
        while (i + 1 < weir_n_class_runs && weir_class_runs[i + 1] & classes) i++;
        weir_charset_add(set, first,
                         i + 1 < weir_n_class_runs ? (weir_class_runs[i + 1] >> 8) - 1
                                                   : WEIR_LAST_CODE);
    }
}

void weir_charset_add_shorthand(weir_buffer *set, char letter, bool is_unicode)
{
    if (letter == 's') {
        add_pairs(set, "\t\r  \u00a0\u00a0\u1680\u1680\u2000\u200a\u2028\u2029\u202f\u202f"
                       "\u205f\u205f\u3000\u3000");
        add_pairs(set, is_unicode ? "\x1c\x1f\xc2\x85\xc2\x85" : "\ufeff\ufeff");
        return;
    }
    add_pairs(set, letter == 'd' ? "09" : "09AZ__az");
    if (is_unicode) add_classes(set, WEIR_UNICODE_NUMBER);
    if (!is_unicode || letter == 'd') return;
    add_classes(set, WEIR_UNICODE_LETTER | WEIR_UNICODE_MARK);
    add_pairs(set, "\u200c\u200d\u203f\u2040\u2054\u2054\u24b6\u24e9\ufe33\ufe34\ufe4d\ufe4f"
                   "\uff3f\uff3f\U0001f130\U0001f189");
}

/* `names` has spaces between them. */
static bool is_among(const char *names, const char *name, size_t length)
{
    for (size_t n; (n = strcspn(names, " ")); names += n + (names[n] == ' '))
        if (n == length && !memcmp(names, name, n)) return true;
    return false;
}

void weir_charset_add_property(weir_buffer *set, const char *name, size_t length, bool is_wide)
{
    enum { LETTER = WEIR_UNICODE_LETTER, IN_WORDS = LETTER | WEIR_UNICODE_MARK };
    enum { IN_SCRIPTS = IN_WORDS | WEIR_UNICODE_NUMBER | WEIR_UNICODE_SIGN };
    static const struct {
        const char *names;
        unsigned subset, superset; /* classes; no superset: any character */
        const char *pairs;         /* more of the subset */
    } known[] = {
        {"L Letter", LETTER, LETTER, ""},
        {"Alphabetic Alpha", LETTER, IN_SCRIPTS, ""},
        {"Ll Lowercase_Letter", WEIR_UNICODE_LOWER, WEIR_UNICODE_LOWER, ""},
        {"Lu Uppercase_Letter", 0, WEIR_UNICODE_UPPER, "AZÀÖØÞĆĆČČĐĐİİŁŁŒŒŚŚŞŞŠŠŻŻŽŽΑΡΣΩЀЯ"},
        {"M Mark", WEIR_UNICODE_MARK, WEIR_UNICODE_MARK, ""},
        {"N Number", WEIR_UNICODE_NUMBER, WEIR_UNICODE_NUMBER, ""},
        {"Nd Decimal_Number", 0, WEIR_UNICODE_NUMBER, "09"},
        {"P Punctuation", 0, WEIR_UNICODE_SIGN, "!#%*,/:;?@[]__{{}}‐‧、〃〈】"},
        {"S Symbol", 0, WEIR_UNICODE_SIGN, "$$++<>^^``||~~¢¦€€"},
        {"Sc Currency_Symbol", 0, WEIR_UNICODE_SIGN, "$$¢¥₠₿"},
        {"Pd Dash_Punctuation", 0, WEIR_UNICODE_SIGN, "--‐―"},
        {"Z Zs Separator Space_Separator", 0, WEIR_UNICODE_SPACE, "  \u00a0\u00a0\u3000\u3000"},
        {"White_Space", WEIR_UNICODE_SPACE, WEIR_UNICODE_SPACE, ""},
        {"Han", WEIR_UNICODE_HAN, WEIR_UNICODE_HAN, ""},
        {"Latin", 0, IN_SCRIPTS, "AZazÀÖØöøɏḀỿ"},
        {"Greek", 0, IN_SCRIPTS, "ΆΆΈΊΌΌΎΡΣώ"},
        {"Cyrillic", 0, IN_SCRIPTS, "Ѐҁ"},
        {"Arabic", 0, IN_SCRIPTS, "\u0620\u063f\u0641\u064a"},
        {"Hebrew", 0, IN_SCRIPTS, "\u05d0\u05ea"},
        {"Devanagari", 0, IN_SCRIPTS, "\u0900\u0950"},
        {"Thai", 0, IN_SCRIPTS, "\u0e01\u0e3a\u0e40\u0e5b"},
        {"Hiragana", 0, IN_SCRIPTS, "ぁゖ"},
        {"Katakana", 0, IN_SCRIPTS, "ァヺ"},
        {"Hangul", 0, IN_SCRIPTS, "가힣"},
        {"Emoji Emoji_Presentation Extended_Pictographic", 0, 0,
         "🌀🌠🌷🍼🐀🐾😀🙏🚀🛅🤐🤯"},
    };
    for (size_t i = length; i-- > 0;)
        if (name[i] == '=') name += i + 1, length -= i + 1, i = 0; /* as in Script=Han */
    for (size_t i = 0; i < WEIR_COUNT(known); i++) {
        if (!is_among(known[i].names, name, length) || (is_wide && !known[i].superset)) continue;
        add_classes(set, is_wide ? known[i].superset : known[i].subset);
        add_pairs(set, known[i].pairs);
        return;
    }
    const bool has_controls = is_among("C Other Cc Control", name, length);
    if (is_wide && (has_controls || is_among("Cf Format Co Cs Cn", name, length))) {
        add_classes(set, IN_SCRIPTS);
        add_pairs(set, "  ");
        weir_charset_invert(set);
    } else if (is_wide) {
        weir_charset_add(set, 0, WEIR_LAST_CODE);
    } else if (has_controls) {
        weir_charset_add(set, 0, ' ' - 1);
    }
}

void weir_charset_fold_case(weir_buffer *set, bool is_wide)
{
    bool has_more_than_ascii = false;
    for (size_t at = 0, end = set->length; at < end; at += sizeof(weir_interval)) {
        weir_interval member;
        memcpy(&member, set->data + at, sizeof member);
        has_more_than_ascii |= member.last >= 0x80;
        for (uint32_t a = 'A'; a <= 'a'; a += 'a' - 'A') {
            const uint32_t first = WEIR_MAX(member.first, a), last = WEIR_MIN(member.last, a + 25);
            if (first <= last) weir_charset_add(set, first ^ 0x20, last ^ 0x20);
        }
    }
    if (!is_wide) return;
    add_pairs(set, "İıſſ\u212a\u212a"); /* these fold to i, s and k */
    if (has_more_than_ascii) weir_charset_add(set, 0x80, WEIR_LAST_CODE);
}

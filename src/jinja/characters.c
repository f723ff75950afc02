/* Strings by characters: stepping, searching, stripping and changing case. */
#include <string.h>

#include "base/utf8.h"
#include "jinja/value.h"
#include "text/unicode.h"

static bool continues(char byte) { return (byte & 0xc0) == 0x80; }

size_t weir_jinja_next(jinja_value s, size_t at, uint32_t *code)
{
    size_t end = at + 1;
    while (end < s.length && continues(s.text[end])) end++;
    if (code && weir_utf8_decode(s.text + at, end - at, code) != end - at)
        *code = WEIR_UTF8_INVALID;
    return end;
}

size_t weir_jinja_previous(jinja_value s, size_t at)
{
    while (--at && continues(s.text[at])) continue;
    return at;
}

size_t weir_jinja_offset(jinja *j, jinja_value s, uint64_t n)
{
    size_t at = 0;
    for (; n && at < s.length; n--) at = weir_jinja_next(s, at, NULL);
    jinja_spend(j, at / 8);
    return at;
}

size_t weir_jinja_search(jinja *j, jinja_value s, size_t at, jinja_value part)
{
    if (!part.length) return at;
    const char *found = memmem(s.text + at, s.length - at, part.text, part.length);
    jinja_spend(j, 1 + (part.length + (found ? (size_t)(found - s.text) : s.length) - at) / 16);
    return found ? (size_t)(found - s.text) : SIZE_MAX;
}

static bool is_among(jinja *j, jinja_value s, size_t at, jinja_value characters)
{
    uint32_t code;
    const size_t end = weir_jinja_next(s, at, &code);
    jinja_spend_bytes(j, end - at);
    if (!jinja_is_given(characters)) return weir_unicode_is_blank(code);
    return weir_jinja_search(j, characters, 0, jinja_substring(s, at, end)) != SIZE_MAX;
}

jinja_value weir_jinja_strip(jinja *j, jinja_value s, jinja_value characters, int sides)
{
    size_t from = 0, to = s.length;
    if (jinja_is_given(characters)) weir_jinja_text(j, characters);
    while (sides & JINJA_LEFT && from < to && is_among(j, s, from, characters))
        from = weir_jinja_next(s, from, NULL);
    while (sides & JINJA_RIGHT && from < to &&
           is_among(j, s, weir_jinja_previous(s, to), characters))
        to = weir_jinja_previous(s, to);
    return jinja_substring(s, from, to);
}

static bool is_cased(uint32_t code)
{
    return weir_unicode_classes(code) & (WEIR_UNICODE_UPPER | WEIR_UNICODE_LOWER);
}

static bool starts_word(uint32_t before, jinja_case to)
{
    if (to == JINJA_TITLE) return !is_cased(before);
    const bool opens = before && before < 0x80 && strchr("-({[<", (int)before);
    return to == JINJA_TITLE_WORDS && (opens || weir_unicode_is_blank(before));
}

jinja_value weir_jinja_recase(jinja *j, jinja_value s, jinja_case to)
{
    enum { CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
    const size_t start = j->text.length;
    uint32_t before = ' ', code, after = ' ', mapped[WEIR_UNICODE_MAX_CASED];
    for (size_t at = 0, end; at < s.length; at = end, before = code) {
        end = weir_jinja_next(s, at, &code);
        const bool raises =
            to == JINJA_UPPER || (to != JINJA_LOWER && !at) || starts_word(before, to);
        const size_t n = weir_unicode_recase(code, raises, mapped);
        if (code == CAPITAL_SIGMA && !raises && is_cased(before)) {
            if (end < s.length) weir_jinja_next(s, end, &after);
            if (end == s.length || !is_cased(after)) mapped[0] = FINAL_SIGMA;
        }
        if (!n) weir_jinja_print(j, jinja_substring(s, at, end));
        for (size_t i = 0; i < n; i++) {
            char bytes[4];
            uint32_t lower[WEIR_UNICODE_MAX_CASED]; /* a word that starts with ß starts with Ss */
            const bool is_titled = i && (to == JINJA_CAPITALIZED || to == JINJA_TITLE);
            if (is_titled && weir_unicode_recase(mapped[i], false, lower)) mapped[i] = *lower;
            weir_jinja_put(j, (weir_span){bytes, weir_utf8_encode(mapped[i], bytes)},
                           jinja_origin_at(s, at));
        }
    }
    jinja_value result = weir_jinja_take(j, start);
    result.is_markup = s.is_markup && to != JINJA_TITLE_WORDS;
    return result;
}

/* The methods of strings, lists and dicts. None changes its value, as in Jinja's sandbox. */
#include <string.h>

#include "base/numbers.h"
#include "jinja/builtins.h"
#include "text/unicode.h"

/* ---- Strings ---- */

static jinja_value strip(jinja *j, const jinja_call *call)
{
    return weir_jinja_strip(j, call->self, call->args[0], call->variant);
}

static jinja_value recase(jinja *j, const jinja_call *call)
{
    return weir_jinja_recase(j, call->self, (jinja_case)call->variant);
}

static bool has_affix(jinja *j, jinja_value s, jinja_value affix, int side)
{
    jinja_spend_bytes(j, weir_jinja_text(j, affix).length);
    return affix.length <= s.length &&
           !memcmp(s.text + (side == JINJA_LEFT ? 0 : s.length - affix.length), affix.text,
                   affix.length);
}

/* The string between the optional arguments `start` and `end`, which follow the first. */
static jinja_value window(jinja *j, const jinja_call *call)
{
    const jinja_value bounds[3] = {call->args[1], call->args[2]};
    return bounds[0].type || bounds[1].type ? weir_jinja_slice(j, call->self, bounds) : call->self;
}

static jinja_value has_any_affix(jinja *j, const jinja_call *call)
{
    const jinja_value s = window(j, call), affixes = call->args[0];
    if (affixes.type != JINJA_TUPLE) return jinja_bool(has_affix(j, s, affixes, call->variant));
    for (uint32_t i = 0; i < affixes.length; i++)
        if (has_affix(j, s, affixes.items[i], call->variant)) return jinja_bool(true);
    return jinja_bool(false);
}

static jinja_value remove_affix(jinja *j, const jinja_call *call)
{
    const jinja_value s = call->self, affix = call->args[0];
    if (!has_affix(j, s, affix, call->variant)) return s;
    return call->variant == JINJA_LEFT ? jinja_substring(s, affix.length, s.length)
                                       : jinja_substring(s, 0, s.length - affix.length);
}

/* The offset of the first or last `part`, or SIZE_MAX. */
static size_t search_from(jinja *j, jinja_value s, jinja_value part, int side)
{
    if (side == JINJA_LEFT) return weir_jinja_search(j, s, 0, part);
    for (size_t end = s.length; end + 1 > part.length; end--)
        if (has_affix(j, jinja_substring(s, 0, end), part, side)) return end - part.length;
    return SIZE_MAX;
}

enum { MUST_FIND = 4 };

static jinja_value find(jinja *j, const jinja_call *call)
{
    const jinja_value s = window(j, call), part = weir_jinja_text(j, call->args[0]);
    const size_t at = search_from(j, s, part, call->variant & JINJA_BOTH);
    if (at == SIZE_MAX && call->variant & MUST_FIND) weir_jinja_fail(j, "substring not found");
    if (at == SIZE_MAX) return jinja_int(-1);
    const size_t skipped = (size_t)(s.text - call->self.text);
    return jinja_int(weir_jinja_length(j, jinja_substring(call->self, 0, skipped + at)));
}

static jinja_value count_parts(jinja *j, const jinja_call *call)
{
    const jinja_value s = window(j, call), part = weir_jinja_text(j, call->args[0]);
    if (!part.length) return jinja_int(weir_jinja_length(j, s) + 1);
    int64_t n = 0;
    for (size_t at = 0; (at = weir_jinja_search(j, s, at, part)) != SIZE_MAX; at += part.length)
        n++;
    return jinja_int(n);
}

/* Where the first or last blank is, or SIZE_MAX. */
static size_t search_blank(jinja *j, jinja_value s, int side, size_t *length)
{
    for (size_t done = 0; done < s.length; done += *length) {
        const size_t at = side == JINJA_LEFT ? done : weir_jinja_previous(s, s.length - done);
        uint32_t code;
        *length = weir_jinja_next(s, at, &code) - at;
        jinja_spend_bytes(j, *length);
        if (weir_unicode_is_blank(code)) return at;
    }
    return SIZE_MAX;
}

static jinja_value check_separator(jinja *j, jinja_value separator)
{
    if (jinja_is_given(separator) && !weir_jinja_text(j, separator).length)
        weir_jinja_fail(j, "the separator is empty");
    return separator;
}

/* Takes a piece and a separator off one side of `*rest`. Absent if there is no separator. */
static jinja_value cut(jinja *j, jinja_value *rest, jinja_value separator, int side)
{
    size_t length = separator.length;
    const size_t at = jinja_is_given(separator) ? search_from(j, *rest, separator, side)
                                                : search_blank(j, *rest, side, &length);
    if (at == SIZE_MAX) return JINJA_NO_VALUE;
    const jinja_value before = jinja_substring(*rest, 0, at);
    const jinja_value after = jinja_substring(*rest, at + length, rest->length);
    *rest = side == JINJA_LEFT ? after : before;
    return side == JINJA_LEFT ? before : after;
}

/* Counts the pieces, and stores them if `pieces` is not NULL. */
static uint32_t cut_all(jinja *j, const jinja_call *call, jinja_value *pieces)
{
    const jinja_value separator = check_separator(j, call->args[0]);
    const int64_t most = call->args[1].type ? weir_jinja_whole(j, call->args[1]) : -1;
    jinja_value rest = call->self;
    for (uint32_t n = 0;; n++) {
        if (!jinja_is_given(separator)) {
            rest = weir_jinja_strip(j, rest, separator, call->variant);
            if (!rest.length) return n;
        }
        const jinja_value piece =
            n == most ? JINJA_NO_VALUE : cut(j, &rest, separator, call->variant);
        if (pieces) pieces[n] = piece.type ? piece : rest;
        if (!piece.type) return n + 1;
    }
}

static jinja_value split(jinja *j, const jinja_call *call)
{
    jinja_value pieces = weir_jinja_list(j, cut_all(j, call, NULL));
    pieces.length = cut_all(j, call, pieces.items);
    const jinja_value backwards[3] = {[2] = jinja_int(-1)};
    return call->variant == JINJA_LEFT ? pieces : weir_jinja_slice(j, pieces, backwards);
}

static jinja_value partition(jinja *j, const jinja_call *call)
{
    const bool from_left = call->variant == JINJA_LEFT;
    jinja_value rest = call->self, parts = weir_jinja_list(j, 3);
    const jinja_value piece =
        cut(j, &rest, check_separator(j, weir_jinja_text(j, call->args[0])), call->variant);
    const size_t at = from_left ? piece.length : rest.length, length = call->args[0].length;
    parts.items[from_left ? 0 : 2] = piece.type ? piece : rest;
    parts.items[1] = piece.type ? jinja_substring(call->self, at, at + length) : jinja_word("");
    parts.items[from_left ? 2 : 0] = piece.type ? rest : jinja_word("");
    parts.type = JINJA_TUPLE;
    parts.length = 3;
    return parts;
}

static bool ends_line(uint32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

jinja_value weir_jinja_split_lines(jinja *j, jinja_value s, bool keeps_ends)
{
    uint32_t code, n_ends = 0;
    jinja_spend(j, s.length / 2);
    for (size_t at = 0; at < s.length; n_ends += ends_line(code))
        at = weir_jinja_next(s, at, &code);
    jinja_value lines = weir_jinja_list(j, n_ends + 1);
    size_t start = 0;
    for (size_t at = 0, end; at < s.length; at = end) {
        end = weir_jinja_next(s, at, &code);
        if (!ends_line(code)) continue;
        end += code == '\r' && end < s.length && s.text[end] == '\n';
        jinja_push(&lines, jinja_substring(s, start, keeps_ends ? end : at));
        start = end;
    }
    if (start < s.length) jinja_push(&lines, jinja_substring(s, start, s.length));
    return lines;
}

static jinja_value split_lines(jinja *j, const jinja_call *call)
{
    return weir_jinja_split_lines(j, call->self, weir_jinja_is_true(call->args[0]));
}

/* What replaces a user's text is the user's too, so that a template that turns "<image>" into a
 * control token does not do so for whoever types it. */
jinja_value weir_jinja_replace(jinja *j, const jinja_call *call)
{
    const jinja_value s = call->self, old = weir_jinja_text(j, call->args[0]);
    const jinja_value with = weir_jinja_text(j, call->args[1]);
    int64_t left = jinja_is_given(call->args[2]) ? weir_jinja_whole(j, call->args[2]) : -1;
    const size_t start = j->text.length;
    size_t written = 0;
    for (size_t at = 0; left && (at = weir_jinja_search(j, s, at, old)) != SIZE_MAX;
         left -= left > 0) {
        uint8_t origin = 0;
        for (size_t i = 0; i < old.length; i++)
            origin = WEIR_MAX(origin, jinja_origin_at(s, at + i));
        weir_jinja_print(j, jinja_substring(s, written, at));
        weir_jinja_print(j, origin ? jinja_string(jinja_span(with), origin) : with);
        written = at + old.length;
        if (at == s.length) break;
        at = old.length ? written : weir_jinja_next(s, at, NULL);
    }
    weir_jinja_print(j, jinja_substring(s, written, s.length));
    return weir_jinja_take(j, start);
}

jinja_value weir_jinja_join(jinja *j, jinja_value items, jinja_value separator)
{
    const size_t start = j->text.length;
    for (uint32_t i = 0; i < items.length; i++) {
        jinja_spend(j, 1);
        if (i) weir_jinja_print(j, separator);
        weir_jinja_print(j, weir_jinja_item(items, i));
    }
    return weir_jinja_take(j, start);
}

static jinja_value join_strings(jinja *j, const jinja_call *call)
{
    const jinja_value items = weir_jinja_iterate(j, call->args[0]);
    for (uint32_t i = 0; i < items.length; i++) weir_jinja_text(j, weir_jinja_item(items, i));
    return weir_jinja_join(j, items, call->self);
}

/* The variant is the alignment, or '0'. */
static jinja_value pad(jinja *j, const jinja_call *call)
{
    jinja_value s = call->self, fill = call->args[1].type ? call->args[1] : jinja_word(" ");
    int64_t width = WEIR_MAX(weir_jinja_whole(j, call->args[0]), 0);
    const size_t start = j->text.length;
    if (weir_jinja_length(j, weir_jinja_text(j, fill)) != 1)
        weir_jinja_fail(j, "the fill must be one character");
    if (call->variant == '0') {
        const bool has_sign = s.length && (*s.text == '+' || *s.text == '-');
        weir_jinja_print(j, jinja_substring(s, 0, has_sign));
        s = jinja_substring(s, has_sign, s.length);
        width -= has_sign;
        fill = jinja_word("0");
    }
    /* Unlike a format's '^', center() gives an odd width's spare place to the left. */
    const int64_t spare = width - weir_jinja_length(j, s);
    if (call->variant == '^' && spare > 0 && spare & width & 1) {
        weir_jinja_print(j, fill);
        width--;
    }
    weir_jinja_put_padded(j, s, width, call->variant == '0' ? '>' : (char)call->variant, fill);
    return weir_jinja_take(j, start);
}

/* The variant is the classes that every character must be in one of. */
static jinja_value is_all(jinja *j, const jinja_call *call)
{
    const jinja_value s = call->self;
    for (size_t at = 0; at < s.length;) {
        uint32_t code;
        const size_t end = weir_jinja_next(s, at, &code);
        jinja_spend_bytes(j, end - at);
        at = end;
        const unsigned blank = weir_unicode_is_blank(code) ? WEIR_UNICODE_SPACE : 0;
        if (!((weir_unicode_classes(code) | blank) & (unsigned)call->variant))
            return jinja_bool(false);
    }
    return jinja_bool(s.length);
}

static jinja_value has_one_case(jinja *j, const jinja_call *call)
{
    unsigned classes = 0;
    uint32_t code;
    jinja_spend(j, call->self.length);
    for (size_t at = 0; at < call->self.length; classes |= weir_unicode_classes(code))
        at = weir_jinja_next(call->self, at, &code);
    return jinja_bool((int)(classes & (WEIR_UNICODE_UPPER | WEIR_UNICODE_LOWER)) == call->variant);
}

static const jinja_builtin string_methods[] = {
    {"capitalize", recase, JINJA_CAPITALIZED, NULL},
    {"center", pad, '^', "width ?fillchar"},
    {"count", count_parts, 0, "sub ?start end"},
    {"endswith", has_any_affix, JINJA_RIGHT, "suffix ?start end"},
    {"find", find, JINJA_LEFT, "sub ?start end"},
    {"format", weir_jinja_format, 0, "*"},
    {"index", find, JINJA_LEFT | MUST_FIND, "sub ?start end"},
    {"isalnum", is_all, WEIR_UNICODE_LETTER | WEIR_UNICODE_NUMBER, NULL},
    {"isalpha", is_all, WEIR_UNICODE_LETTER, NULL},
    {"isdigit", is_all, WEIR_UNICODE_NUMBER, NULL},
    {"islower", has_one_case, WEIR_UNICODE_LOWER, NULL},
    {"isnumeric", is_all, WEIR_UNICODE_NUMBER, NULL},
    {"isspace", is_all, WEIR_UNICODE_SPACE, NULL},
    {"isupper", has_one_case, WEIR_UNICODE_UPPER, NULL},
    {"join", join_strings, 0, "iterable"},
    {"ljust", pad, '<', "width ?fillchar"},
    {"lower", recase, JINJA_LOWER, NULL},
    {"lstrip", strip, JINJA_LEFT, "?chars"},
    {"partition", partition, JINJA_LEFT, "sep"},
    {"removeprefix", remove_affix, JINJA_LEFT, "prefix"},
    {"removesuffix", remove_affix, JINJA_RIGHT, "suffix"},
    {"replace", weir_jinja_replace, 0, "old new ?count"},
    {"rfind", find, JINJA_RIGHT, "sub ?start end"},
    {"rindex", find, JINJA_RIGHT | MUST_FIND, "sub ?start end"},
    {"rjust", pad, '>', "width ?fillchar"},
    {"rpartition", partition, JINJA_RIGHT, "sep"},
    {"rsplit", split, JINJA_RIGHT, "?sep maxsplit"},
    {"rstrip", strip, JINJA_RIGHT, "?chars"},
    {"split", split, JINJA_LEFT, "?sep maxsplit"},
    {"splitlines", split_lines, 0, "?keepends"},
    {"startswith", has_any_affix, JINJA_LEFT, "prefix ?start end"},
    {"strip", strip, JINJA_BOTH, "?chars"},
    {"title", recase, JINJA_TITLE, NULL},
    {"upper", recase, JINJA_UPPER, NULL},
    {"zfill", pad, '0', "width"},
    {0},
};

/* ---- Lists and dicts ---- */

static jinja_value find_equal(jinja *j, const jinja_call *call)
{
    int64_t n = 0;
    jinja_spend(j, call->self.length);
    for (uint32_t i = 0; i < call->self.length; i++) {
        n += weir_jinja_equal(j, weir_jinja_item(call->self, i), call->args[0]);
        if (n && call->variant == MUST_FIND) return jinja_int(i);
    }
    if (call->variant == MUST_FIND) weir_jinja_fail(j, "the value is not in the list");
    return jinja_int(n);
}

/* The variant is the view's type. A copy is the value itself, since neither can change. */
static jinja_value view(jinja *j, const jinja_call *call)
{
    (void)j;
    jinja_value v = call->self;
    if (call->variant) v.type = (uint8_t)call->variant;
    return v;
}

static jinja_value get(jinja *j, const jinja_call *call)
{
    weir_jinja_check_key(j, call->args[0]);
    const jinja_value *found = weir_jinja_find(j, call->self, call->args[0]);
    if (found) return *found;
    return call->args[1].type ? call->args[1] : JINJA_NONE_VALUE;
}

static const jinja_builtin list_methods[] = {
    {"copy", view, 0, NULL},
    {"count", find_equal, 0, "value"},
    {"index", find_equal, MUST_FIND, "value"},
    {0},
};

static const jinja_builtin dict_methods[] = {
    {"copy", view, 0, NULL},
    {"get", get, 0, "key ?default"},
    {"items", view, JINJA_ITEMS, NULL},
    {"keys", view, JINJA_KEYS, NULL},
    {"values", view, JINJA_VALUES, NULL},
    {0},
};

jinja_value weir_jinja_bind(jinja *j, const jinja_builtin *method, jinja_value self)
{
    jinja_value *kept = weir_jinja_allocate(j, 1, sizeof *kept);
    *kept = self;
    return (jinja_value){JINJA_FUNCTION, .builtin = method, .self = kept};
}

jinja_value weir_jinja_method(jinja *j, jinja_value self, weir_span name)
{
    const jinja_builtin *method = NULL;
    if (self.type == JINJA_STRING) method = weir_jinja_builtin(string_methods, name);
    if (self.type == JINJA_DICT) method = weir_jinja_builtin(dict_methods, name);
    if (jinja_is_array(self) || self.type == JINJA_RANGE)
        method = weir_jinja_builtin(list_methods, name);
    return method ? weir_jinja_bind(j, method, self) : JINJA_NO_VALUE;
}

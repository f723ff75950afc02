#include "jinja/lexer.h"

#include <string.h>

#include "base/utf8.h"
#include "text/unicode.h"

static weir_span strip(const jinja_lexer *l, weir_span text, int sides)
{
    return jinja_span(weir_jinja_strip(l->j, jinja_string(text, 0), JINJA_NO_VALUE, sides));
}

/* ---- Literals ---- */

static int digit_value(char c)
{
    const int lower = c | 0x20;
    return c >= '0' && c <= '9' ? c - '0' : lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : 99;
}

static bool has_digit(weir_span text, size_t at, int base)
{
    return at < text.length && digit_value(text.text[at]) < base;
}

/* Moves past digits, which may have single underscores between, and appends them. */
static void take_digits(weir_span *text, int base, weir_buffer *digits)
{
    while (has_digit(*text, 0, base)) {
        weir_buffer_append(digits, text->text, 1);
        *text = weir_span_skip(*text, has_digit(*text, 2, base) && text->text[1] == '_' ? 2 : 1);
    }
}

static void take_fraction_and_exponent(weir_span *text, weir_buffer *digits)
{
    if (has_digit(*text, 1, 10) && weir_span_take(text, ".")) {
        weir_buffer_append_text(digits, ".");
        take_digits(text, 10, digits);
    }
    if (!digits->length || text->length < 2 || (*text->text | 0x20) != 'e') return;
    const size_t n = text->text[1] == '+' || text->text[1] == '-' ? 2 : 1;
    if (!has_digit(*text, n, 10)) return;
    weir_buffer_append(digits, text->text, n);
    *text = weir_span_skip(*text, n);
    take_digits(text, 10, digits);
}

jinja_value weir_jinja_read_number(jinja *j, weir_span *text, int base)
{
    weir_buffer *digits = weir_jinja_scratch(j);
    const int prefix = text->length > 2 && *text->text == '0' ? text->text[1] | 0x20 : 0;
    const int announced = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 0;
    if (announced && (!base || base == announced)) *text = weir_span_skip(*text, 2);
    if (!base) base = announced ? announced : 10;
    take_digits(text, base, digits);
    const size_t n_whole = digits->length;
    if (base == 10) take_fraction_and_exponent(text, digits);
    weir_jinja_check(j, digits);
    jinja_spend(j, digits->length);
    if (!digits->length) return JINJA_NO_VALUE;
    jinja_value v = jinja_int(0);
    bool fits = n_whole == digits->length;
    for (size_t i = 0; fits && i < n_whole; i++)
        fits = !__builtin_mul_overflow(v.integer, base, &v.integer) &&
               !__builtin_add_overflow(v.integer, digit_value(digits->data[i]), &v.integer);
    if (fits) return v;
    if (base != 10) weir_jinja_stop(j, WEIR_E_LIMIT, "an integer needs more than 64 bits");
    v = jinja_float(0);
    weir_json_double(&(weir_json){.type = WEIR_JSON_NUMBER,
                                  .text = digits->data,
                                  .length = (uint32_t)digits->length},
                     &v.real);
    if (n_whole < digits->length) return v;
    v.length = (uint32_t)n_whole;
    v.digits = memcpy(weir_jinja_allocate(j, n_whole, 1), digits->data, n_whole);
    return v;
}

/* `*at` is just past the backslash. Gives the character, and Python keeps a backslash that starts
 * no escape. */
static uint32_t read_escape(const jinja_lexer *l, const char **at)
{
    static const char written[] = "\\'\"abfnrtv", meant[] = "\\'\"\a\b\f\n\r\t\v";
    const char kind = **at, *simple = kind ? strchr(written, kind) : NULL;
    const int n_hex = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
    if (!simple && !n_hex && digit_value(kind) >= 8) return '\\';
    *at += simple || n_hex;
    if (simple) return (uint32_t)meant[simple - written];
    const int base = n_hex ? 16 : 8;
    uint32_t code = 0;
    int n = 0;
    for (; n < (n_hex ? n_hex : 3) && digit_value(**at) < base; n++)
        code = code * (uint32_t)base + (uint32_t)digit_value(*(*at)++);
    if (n < n_hex || code > 0x10ffff) weir_jinja_fail(l->j, "a string has a bad \\%c escape", kind);
    return code;
}

static jinja_value lex_string(jinja_lexer *l)
{
    const weir_span rest = l->rest;
    size_t end = 1;
    while (end < rest.length && rest.text[end] != *rest.text) end += rest.text[end] == '\\' ? 2 : 1;
    if (end >= rest.length) weir_jinja_fail(l->j, "a string does not end");
    char *text = weir_jinja_allocate(l->j, end, 1); /* no escape is shorter than its character */
    size_t n = 0;
    for (const char *at = rest.text + 1; at < rest.text + end;) {
        const char c = *at++;
        if (c != '\\')
            text[n++] = c;
        else if (*at == '\n')
            at++;
        else
            n += weir_utf8_encode(read_escape(l, &at), text + n);
    }
    l->rest = weir_span_skip(rest, end + 1);
    return jinja_string((weir_span){text, n}, 0);
}

/* ---- Tags ---- */

/* Takes the end of a tag such as "-%}", and the white space that goes with it. */
static bool take_close(const jinja_lexer *l, weir_span *text, char closer)
{
    weir_span rest = *text;
    const bool strips = weir_span_take(&rest, "-");
    const bool keeps = closer == '}' || (!strips && weir_span_take(&rest, "+"));
    if (!weir_span_take(&rest, (const char[]){closer, '}', 0})) return false;
    if (strips) rest = strip(l, rest, JINJA_LEFT);
    if (!strips && !keeps) weir_span_take(&rest, "\n");
    *text = rest;
    return true;
}

/* What follows the opening of the tag that `text` starts with. */
static weir_span after_opening(weir_span text)
{
    return weir_span_skip(text, text.text[2] == '-' || text.text[2] == '+' ? 3 : 2);
}

/* Takes a statement that is this word alone. */
static bool take_bare_tag(const jinja_lexer *l, weir_span *text, const char *word)
{
    if (text->text[0] != '{' || text->text[1] != '%') return false;
    weir_span rest = strip(l, after_opening(*text), JINJA_LEFT);
    if (!weir_span_take(&rest, word)) return false;
    rest = strip(l, rest, JINJA_LEFT);
    const bool keeps_line_feed = *word == 'r' && *rest.text != '-'; /* after `raw` alone */
    if (!(keeps_line_feed ? weir_span_take(&rest, "%}") : take_close(l, &rest, '%'))) return false;
    *text = rest;
    return true;
}

/* Takes `n` bytes of text, and gives them without the white space that the next tag removes. */
static jinja_value take_text(jinja_lexer *l, size_t n)
{
    const weir_span text = {l->rest.text, n};
    l->rest = weir_span_skip(l->rest, n);
    const char *tag = l->rest.text;
    if (!l->rest.length || tag[2] == '+') return jinja_string(text, 0);
    const weir_span stripped = strip(l, text, JINJA_RIGHT);
    if (tag[2] == '-') return jinja_string(stripped, 0);
    const char *line = tag;
    while (line > stripped.text + stripped.length && line[-1] != '\n') line--;
    const bool is_indented = tag[1] != '{' && (line == l->source.text || line[-1] == '\n');
    return jinja_string((weir_span){text.text, is_indented ? (size_t)(line - text.text) : n}, 0);
}

static jinja_value lex_raw(jinja_lexer *l)
{
    for (size_t n = 0; n < l->rest.length; n++) {
        weir_span after = weir_span_skip(l->rest, n);
        if (!take_bare_tag(l, &after, "endraw")) continue;
        const jinja_value text = take_text(l, n);
        l->rest = after;
        return text;
    }
    weir_jinja_fail(l->j, "'raw' has no 'endraw'");
}

static void skip_comment(jinja_lexer *l)
{
    for (l->rest = after_opening(l->rest); !take_close(l, &l->rest, '#');) {
        if (!l->rest.length) weir_jinja_fail(l->j, "a comment does not end");
        l->rest = weir_span_skip(l->rest, 1);
    }
}

/* A comment is empty text. */
static jinja_token_kind lex_outside(jinja_lexer *l, jinja_value *value)
{
    const char *c = l->rest.text;
    size_t n = 0;
    while (n < l->rest.length && !(c[n] == '{' && c[n + 1] && strchr("{%#", c[n + 1]))) n++;
    if (n) {
        *value = take_text(l, n);
    } else if (c[1] == '#') {
        skip_comment(l);
    } else if (take_bare_tag(l, &l->rest, "raw")) {
        *value = lex_raw(l);
    } else {
        l->closer = c[1] == '{' ? '}' : '%';
        l->rest = after_opening(l->rest);
        return c[1] == '{' ? JINJA_TOKEN_PRINT : JINJA_TOKEN_STATEMENT;
    }
    return JINJA_TOKEN_TEXT;
}

static bool take_name(weir_span *text)
{
    const char *start = text->text;
    while (text->length) {
        uint32_t code;
        const size_t n = weir_utf8_decode(text->text, text->length, &code);
        if (code != '_' &&
            !(weir_unicode_classes(code) & (WEIR_UNICODE_LETTER | WEIR_UNICODE_NUMBER)))
            break;
        *text = weir_span_skip(*text, n);
    }
    return text->text > start;
}

static void lex_sign(jinja_lexer *l)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", ">=", "<=", NULL};
    const char c = *l->rest.text;
    for (const char *const *pair = pairs; *pair; pair++)
        if (weir_span_take(&l->rest, *pair)) return;
    if (!c || !strchr("+-/*%~[](){}><=.:|,;", c))
        weir_jinja_fail(l->j, "a tag holds the byte 0x%02x, which means nothing", (uint8_t)c);
    l->n_brackets += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
    l->rest = weir_span_skip(l->rest, 1);
}

static jinja_token_kind lex_inside(jinja_lexer *l, jinja_value *value)
{
    const char *c = l->rest.text;
    if (!l->n_brackets && take_close(l, &l->rest, l->closer)) {
        l->closer = 0;
        return JINJA_TOKEN_CLOSE;
    }
    if (*c == '"' || *c == '\'') {
        *value = lex_string(l);
    } else if (digit_value(*c) < 10) { /* in a.0.1, neither number has a fraction */
        weir_span number = {c, c[-1] == '.' ? strspn(c, "0123456789") : l->rest.length};
        if (!(*value = weir_jinja_read_number(l->j, &number, 0)).type)
            weir_jinja_fail(l->j, "a number has no digits");
        l->rest = weir_span_skip(l->rest, (size_t)(number.text - c));
    } else if (take_name(&l->rest)) {
        return JINJA_TOKEN_NAME;
    } else {
        lex_sign(l);
        return JINJA_TOKEN_SIGN;
    }
    return JINJA_TOKEN_LITERAL;
}

jinja_token weir_jinja_lex(jinja_lexer *l)
{
    if (l->closer) l->rest = strip(l, l->rest, JINJA_LEFT);
    if (!l->counted) l->counted = l->source.text;
    while (l->counted < l->rest.text) l->n_line_feeds += *l->counted++ == '\n';
    jinja_token token = {JINJA_TOKEN_END, l->n_line_feeds + 1, l->rest, jinja_word("")};
    l->j->line = token.line;
    if (l->rest.length) token.kind = (l->closer ? lex_inside : lex_outside)(l, &token.value);
    token.spelling.length -= l->rest.length;
    return token;
}

/* Values as text: Python's str(), repr() and json.dumps(). */
#include <math.h>
#include <stdio.h>

#include "base/decimal.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "jinja/value.h"
#include "text/unicode.h"

/* ---- Building strings ---- */

static void put_string(jinja *j, jinja_value s)
{
    if (j->text.length + s.length > j->most_text)
        weir_jinja_stop(j, WEIR_E_LIMIT, "it writes more than %s", weir_size(j->most_text).text);
    jinja_spend_bytes(j, s.length);
    weir_buffer_append(&j->text, s.text, s.length);
    uint8_t *origins = weir_buffer_extend(&j->origins, s.length);
    weir_jinja_check(j, &j->text);
    weir_jinja_check(j, &j->origins);
    if (s.origins)
        memcpy(origins, s.origins, s.length);
    else
        memset(origins, s.origin, s.length);
}

void weir_jinja_put(jinja *j, weir_span text, uint8_t origin)
{
    put_string(j, jinja_string(text, origin));
}

void weir_jinja_put_word(jinja *j, const char *text) { put_string(j, jinja_word(text)); }

void weir_jinja_put_repeated(jinja *j, jinja_value string, int64_t count)
{
    while (string.length && count-- > 0) put_string(j, string);
}

/* An empty string, with `capacity` bytes to grow into. */
static jinja_value new_string(jinja *j, uint64_t capacity)
{
    if (capacity > INT32_MAX) weir_jinja_stop(j, WEIR_E_LIMIT, "a string is too long");
    uint8_t *room = weir_jinja_allocate(j, 2 * capacity + 1, 1);
    memset(room + capacity, JINJA_ORIGIN_SPARE, capacity);
    room[2 * capacity] = JINJA_ORIGIN_END;
    return (jinja_value){JINJA_STRING, .text = (const char *)room, .origins = room + capacity};
}

/* `s` has the room, so it is on the heap. */
static void extend(jinja_value *s, jinja_value more)
{
    memcpy((char *)s->text + s->length, more.text, more.length);
    if (more.origins)
        memcpy(s->origins + s->length, more.origins, more.length);
    else
        memset(s->origins + s->length, more.origin, more.length);
    s->length += more.length;
}

jinja_value weir_jinja_take(jinja *j, size_t start)
{
    jinja_value built = jinja_string(weir_span_skip(weir_span_of_buffer(&j->text), start), 0);
    if (!built.length) return jinja_word("");
    built.origins = (uint8_t *)j->origins.data + start;
    jinja_value s = new_string(j, built.length);
    extend(&s, built);
    weir_buffer_truncate(&j->text, start);
    weir_buffer_truncate(&j->origins, start);
    return s;
}

/* Templates gather a whole prompt with `+`. That stays linear, since the sum grows into the spare
 * room after its left side, which no other value can see. */
jinja_value weir_jinja_concatenate(jinja *j, jinja_value a, jinja_value b)
{
    jinja_spend_bytes(j, b.length);
    uint32_t room = 0;
    while (a.origins && room < b.length && a.origins[a.length + room] == JINJA_ORIGIN_SPARE) room++;
    if (!a.origins || room < b.length) {
        const jinja_value start = a;
        a = new_string(j, ((uint64_t)a.length + b.length) * 3 / 2 + 16);
        extend(&a, start);
    }
    extend(&a, b);
    a.is_markup = false;
    return a;
}

jinja_value weir_jinja_to_string(jinja *j, jinja_value v)
{
    if (v.type == JINJA_STRING) return v;
    const size_t start = j->text.length;
    weir_jinja_print(j, v);
    return weir_jinja_take(j, start);
}

/* ---- Escapes ---- */

typedef enum { AS_HTML, AS_JSON, AS_ASCII_JSON, IN_SINGLE_QUOTES, IN_DOUBLE_QUOTES } quoting;

typedef struct {
    char text[16]; /* empty if the character stands for itself */
} escape;

static escape escape_html(uint32_t code)
{
    switch (code) {
    case '&': return (escape){"&amp;"};
    case '<': return (escape){"&lt;"};
    case '>': return (escape){"&gt;"};
    case '"': return (escape){"&#34;"};
    case '\'': return (escape){"&#39;"};
    default: return (escape){""};
    }
}

static escape escape_of(uint32_t code, quoting how)
{
    static const char meant[] = "\\\n\r\t\b\f", written[] = "\\nrtbf";
    if (how == AS_HTML) return escape_html(code);
    escape e = {""};
    const bool is_json = how == AS_JSON || how == AS_ASCII_JSON;
    if (code == (how == IN_SINGLE_QUOTES ? '\'' : '"')) return (escape){{'\\', (char)code}};
    if ((code >= ' ' && code < 0x7f && code != '\\') || code > 0x10ffff) return e;
    const char *simple = code < 0x7f ? memchr(meant, (int)code, is_json ? 6 : 4) : NULL;
    if (simple) return (escape){{'\\', written[simple - meant]}};
    if (!is_json && weir_unicode_classes(code) & ~(WEIR_UNICODE_SPACE | WEIR_UNICODE_HAN)) return e;
    if (!is_json)
        snprintf(e.text, sizeof e.text,
                 code < 0x100     ? "\\x%02x"
                 : code < 0x10000 ? "\\u%04x"
                                  : "\\U%08x",
                 code);
    else if (code >= 0x10000 && how == AS_ASCII_JSON)
        snprintf(e.text, sizeof e.text, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10),
                 0xdc00 + (code & 0x3ff));
    else if (code < ' ' || how == AS_ASCII_JSON)
        snprintf(e.text, sizeof e.text, "\\u%04x", code);
    return e;
}

static void put_escaped(jinja *j, jinja_value s, quoting how)
{
    const char *quote = how == AS_HTML ? "" : how == IN_SINGLE_QUOTES ? "'" : "\"";
    size_t written = 0;
    jinja_spend(j, s.length / 2);
    weir_jinja_put_word(j, quote);
    for (size_t at = 0, end; at < s.length; at = end) {
        uint32_t code;
        end = weir_jinja_next(s, at, &code);
        const escape e = escape_of(code, how);
        if (!e.text[0]) continue;
        put_string(j, jinja_substring(s, written, at));
        weir_jinja_put(j, weir_span_of(e.text), jinja_origin_at(s, at));
        written = end;
    }
    put_string(j, jinja_substring(s, written, s.length));
    weir_jinja_put_word(j, quote);
}

jinja_value weir_jinja_escape(jinja *j, jinja_value v)
{
    if (v.is_markup) return v;
    v = weir_jinja_to_string(j, v);
    const size_t start = j->text.length;
    put_escaped(j, v, AS_HTML);
    v = weir_jinja_take(j, start);
    v.is_markup = true;
    return v;
}

/* ---- str() and repr() ---- */

static void put_scalar(jinja *j, jinja_value v, bool is_json)
{
    static const char *const words[][6] = {
        {"None", "False", "True", "nan", "inf", "-inf"},
        {"null", "false", "true", "NaN", "Infinity", "-Infinity"}};
    weir_buffer *text = weir_jinja_scratch(j);
    if (v.type == JINJA_NONE || v.type == JINJA_BOOL) {
        weir_buffer_append_text(text, words[is_json][v.type == JINJA_BOOL ? 1 + v.integer : 0]);
    } else if (v.type == JINJA_INT) {
        jinja_spend(j, 4);
        weir_buffer_printf(text, "%lld", (long long)v.integer);
    } else if (v.digits) {
        weir_buffer_append(text, v.digits, v.length);
    } else if (!isfinite(v.real)) {
        weir_buffer_append_text(text, words[is_json][isnan(v.real) ? 3 : 4 + (v.real < 0)]);
    } else {
        weir_decimal_write(text, v.real);
        jinja_spend(j, 16 * text->length);
    }
    weir_jinja_check(j, text);
    weir_jinja_put(j, weir_span_of_buffer(text), v.origin);
}

static void put_items(jinja *j, jinja_value v, const char *open, const char *close)
{
    weir_jinja_put_word(j, open);
    for (uint32_t i = 0; i < v.length; i++) {
        if (i) weir_jinja_put_word(j, ", ");
        weir_jinja_print_repr(j, weir_jinja_item(v, i));
        if (v.type != JINJA_DICT) continue;
        weir_jinja_put_word(j, ": ");
        weir_jinja_print_repr(j, v.items[2 * i + 1]);
    }
    weir_jinja_put_word(j, close);
}

static void put_range(jinja *j, jinja_value range)
{
    jinja_value bounds[] = {weir_jinja_item(range, 0), weir_jinja_item(range, range.length),
                            jinja_int(range.step)};
    const jinja_value list = {JINJA_LIST, .length = range.step == 1 ? 2 : 3, .items = bounds};
    put_items(j, list, "range(", ")");
}

void weir_jinja_print_repr(jinja *j, jinja_value v)
{
    jinja_enter(j);
    switch (v.type) {
    case JINJA_UNDEFINED: weir_jinja_put_word(j, "Undefined"); break;
    case JINJA_NONE:
    case JINJA_BOOL:
    case JINJA_INT:
    case JINJA_FLOAT: put_scalar(j, v, false); break;
    case JINJA_STRING: {
        const bool doubled = memchr(v.text, '\'', v.length) && !memchr(v.text, '"', v.length);
        if (v.is_markup) weir_jinja_put_word(j, "Markup(");
        put_escaped(j, v, doubled ? IN_DOUBLE_QUOTES : IN_SINGLE_QUOTES);
        if (v.is_markup) weir_jinja_put_word(j, ")");
        break;
    }
    case JINJA_LIST: put_items(j, v, "[", "]"); break;
    case JINJA_TUPLE: put_items(j, v, "(", v.length == 1 ? ",)" : ")"); break;
    case JINJA_RANGE: put_range(j, v); break;
    case JINJA_DICT: put_items(j, v, "{", "}"); break;
    case JINJA_KEYS:
    case JINJA_VALUES:
    case JINJA_ITEMS:
        weir_jinja_put_word(j, weir_jinja_type_name(v));
        put_items(j, v, "([", "])");
        break;
    case JINJA_NAMESPACE: put_items(j, v.fields->dict, "<Namespace {", "}>"); break;
    default: /* Python would give an address */
        weir_jinja_put_word(j, "<");
        weir_jinja_put_word(j, weir_jinja_type_name(v));
        weir_jinja_put_word(j, ">");
    }
    jinja_leave(j);
}

void weir_jinja_print(jinja *j, jinja_value v)
{
    if (v.type == JINJA_STRING)
        put_string(j, v);
    else if (v.type > JINJA_UNDEFINED)
        weir_jinja_print_repr(j, v);
}

/* ---- JSON ---- */

static void put_json(jinja *j, jinja_value v, const jinja_json_style *style, int level);

static void new_line(jinja *j, const jinja_json_style *style, int level)
{
    if (style->indent.type == JINJA_ABSENT) return;
    weir_jinja_put_word(j, "\n");
    weir_jinja_put_repeated(j, style->indent, level);
}

static void put_json_key(jinja *j, jinja_value key, const jinja_json_style *style)
{
    if (key.type > JINJA_STRING) weir_jinja_misuse(j, key, "be a key in JSON");
    if (key.type != JINJA_STRING) weir_jinja_put_word(j, "\"");
    put_json(j, key, style, 0);
    if (key.type != JINJA_STRING) weir_jinja_put_word(j, "\"");
    put_string(j, style->colon);
}

static void put_json_container(jinja *j, jinja_value v, const jinja_json_style *style, int level)
{
    const bool is_object = v.type == JINJA_DICT;
    const jinja_value keys = v;
    if (is_object) v.type = JINJA_ITEMS;
    if (is_object && style->sorts_keys) v = weir_jinja_sort(j, v, keys, false);
    weir_jinja_put_word(j, is_object ? "{" : "[");
    for (uint32_t i = 0; i < v.length; i++) {
        const jinja_value item = weir_jinja_item(v, i);
        if (i) put_string(j, style->comma);
        new_line(j, style, level + 1);
        if (is_object) put_json_key(j, item.items[0], style);
        put_json(j, is_object ? item.items[1] : item, style, level + 1);
    }
    if (v.length) new_line(j, style, level);
    weir_jinja_put_word(j, is_object ? "}" : "]");
}

static void put_json(jinja *j, jinja_value v, const jinja_json_style *style, int level)
{
    jinja_enter(j);
    if (v.type == JINJA_NONE || jinja_is_number(v))
        put_scalar(j, v, true);
    else if (v.type == JINJA_STRING)
        put_escaped(j, v, style->is_ascii ? AS_ASCII_JSON : AS_JSON);
    else if (jinja_is_array(v) || v.type == JINJA_DICT)
        put_json_container(j, v, style, level);
    else
        weir_jinja_misuse(j, v, "be written as JSON");
    jinja_leave(j);
}

void weir_jinja_print_json(jinja *j, jinja_value v, const jinja_json_style *style)
{
    put_json(j, v, style, 0);
}

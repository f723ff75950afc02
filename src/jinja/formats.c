/* Python's three little languages: `%`, str.format and strftime. None follows the locale. */
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "jinja/builtins.h"
#include "jinja/jinja.h"

enum { MOST_WIDTH = 1 << 20, MOST_PRECISION = 400 };

typedef struct {
    jinja_value fill;
    char alignment;       /* '<', '>', '^', '=' for padding after the sign, or 0 */
    char sign;            /* before a number that is not negative, or 0 */
    char grouping;        /* between thousands, or 0 */
    char kind;            /* such as 'd', or 0 */
    int width, precision; /* -1: none */
} field;

/* Takes the next character if it is one of `choices`, and otherwise gives 0. */
static char take_any(weir_span *text, const char *choices)
{
    if (!text->length || !*text->text || !strchr(choices, *text->text)) return 0;
    *text = weir_span_skip(*text, 1);
    return text->text[-1];
}

static int take_count(weir_span *text)
{
    int count = -1;
    for (char digit; (digit = take_any(text, "0123456789"));)
        count = WEIR_MIN(WEIR_MAX(count, 0) * 10 + digit - '0', MOST_WIDTH);
    return count;
}

void weir_jinja_put_padded(jinja *j, jinja_value s, int64_t width, char alignment, jinja_value fill)
{
    const int64_t spare = width - weir_jinja_length(j, s);
    const int64_t left = alignment == '<' ? 0 : alignment == '^' ? spare / 2 : spare;
    weir_jinja_put_repeated(j, fill, left);
    weir_jinja_print(j, s);
    weir_jinja_put_repeated(j, fill, spare - left);
}

/* Without its sign. */
static jinja_value spell_number(jinja *j, jinja_value v, const field *f)
{
    weir_buffer *text = weir_jinja_scratch(j);
    const int precision = WEIR_MIN(f->precision, MOST_PRECISION);
    const unsigned long long whole = v.integer < 0 ? -(uint64_t)v.integer : (uint64_t)v.integer;
    const double real = fabs(jinja_real(v)) * (f->kind == '%' ? 100 : 1);
    if (strchr("xXo", f->kind)) weir_jinja_whole(j, v);
    if (!strchr("dixXo", f->kind))
        weir_buffer_printf(text,
                           f->kind == 'e'   ? "%.*e"
                           : f->kind == 'g' ? "%.*g"
                                            : "%.*f",
                           precision, real);
    else if (v.type == JINJA_FLOAT)
        weir_buffer_printf(text, "%.0f", trunc(real));
    else if (f->kind == 'x' || f->kind == 'X')
        weir_buffer_printf(text, f->kind == 'x' ? "%.*llx" : "%.*llX", precision, whole);
    else
        weir_buffer_printf(text, f->kind == 'o' ? "%.*llo" : "%.*llu", precision, whole);
    weir_jinja_check(j, text);
    const size_t start = j->text.length, n_whole = strspn(text->data, "0123456789");
    for (size_t i = 0; i < text->length; i++) {
        if (f->grouping && i && i < n_whole && (n_whole - i) % 3 == 0)
            weir_jinja_put(j, (weir_span){&f->grouping, 1}, 0);
        weir_jinja_put(j, (weir_span){text->data[i] == ',' ? "." : text->data + i, 1}, v.origin);
    }
    if (f->kind == '%') weir_jinja_put_word(j, "%");
    return weir_jinja_take(j, start);
}

static void put_field(jinja *j, jinja_value v, field f)
{
    if (!f.kind && jinja_is_whole(v) && (f.width >= 0 || f.sign || f.grouping)) f.kind = 'd';
    if (!f.kind && v.type == JINJA_FLOAT && f.precision >= 0) f.kind = 'g';
    if (!f.alignment) f.alignment = jinja_is_number(v) ? '>' : '<';
    if (!f.kind || f.kind == 's') {
        v = weir_jinja_to_string(j, v);
        v = jinja_substring(v, 0, weir_jinja_offset(j, v, (uint64_t)f.precision));
        weir_jinja_put_padded(j, v, f.width, f.alignment, f.fill);
        return;
    }
    if (!jinja_is_number(v)) weir_jinja_misuse(j, v, "be formatted as a number");
    const jinja_value sign =
        signbit(jinja_real(v)) ? jinja_word("-") : jinja_string((weir_span){&f.sign, !!f.sign}, 0);
    v = spell_number(j, v, &f);
    if (f.alignment == '=') {
        weir_jinja_print(j, sign);
        f.width -= (int)sign.length;
    } else {
        v = weir_jinja_concatenate(j, sign, v);
    }
    weir_jinja_put_padded(j, v, f.width, f.alignment, f.fill);
}

static jinja_value represent(jinja *j, jinja_value v)
{
    const size_t start = j->text.length;
    weir_jinja_print_repr(j, v);
    return weir_jinja_take(j, start);
}

static jinja_value named_value(jinja *j, jinja_value dict, weir_span name)
{
    const jinja_value *found =
        dict.type == JINJA_DICT ? weir_jinja_find(j, dict, jinja_string(name, 0)) : NULL;
    if (!found) weir_jinja_fail(j, "the format needs '%.*s'", WEIR_SPAN_QUOTED(name));
    return *found;
}

/* Writes the format from `*rest` up to the next of two signs, and takes that sign. A doubled one
 * stands for itself. Gives 0 at the end. */
static char put_until(jinja *j, jinja_value format, weir_span *rest, const char *signs)
{
    for (;;) {
        const size_t from = (size_t)(rest->text - format.text);
        size_t n = 0;
        while (n < rest->length && rest->text[n] != signs[0] && rest->text[n] != signs[1]) n++;
        *rest = weir_span_skip(*rest, n);
        const char sign[2] = {take_any(rest, signs)};
        const bool is_doubled = take_any(rest, sign);
        weir_jinja_print(j, jinja_substring(format, from, from + n + is_doubled));
        if (!is_doubled) return *sign;
    }
}

jinja_value weir_jinja_interpolate(jinja *j, jinja_value format, jinja_value values)
{
    const size_t start = j->text.length;
    const uint32_t n_values = values.type == JINJA_TUPLE ? values.length : 1;
    uint32_t n_used = 0;
    for (weir_span rest = jinja_span(format), name; put_until(j, format, &rest, "%%");) {
        const size_t left = rest.length;
        jinja_value v = values;
        if (weir_span_take(&rest, "(") && weir_span_cut(&rest, ")", &name))
            v = named_value(j, values, name);
        else if (n_used++ == n_values)
            weir_jinja_fail(j, "the format needs more values");
        else if (values.type == JINJA_TUPLE)
            v = values.items[n_used - 1];
        field f = {jinja_word(" "), .alignment = '>', .precision = -1};
        for (char flag; (flag = take_any(&rest, "-+ 0"));) {
            if (flag == '+' || (flag == ' ' && !f.sign)) f.sign = flag;
            if (flag == '-') f.alignment = '<';
            if (flag == '0' && f.alignment == '>') f.alignment = '=';
        }
        f.width = take_count(&rest);
        if (take_any(&rest, ".") && (f.precision = take_count(&rest)) < 0) f.precision = 0;
        if (!(f.kind = take_any(&rest, "srdixXofeg")))
            weir_jinja_fail(j, "the format has a conversion that is not supported");
        jinja_spend(j, left - rest.length);
        if (f.kind == 'r') {
            v = represent(j, v);
            f.kind = 's';
        }
        if (f.alignment == '=' && f.kind != 's') f.fill = jinja_word("0");
        put_field(j, v, f);
    }
    const bool is_mapping =
        values.type == JINJA_DICT || values.type == JINJA_LIST || values.type == JINJA_UNDEFINED;
    if (n_used < n_values && !is_mapping) weir_jinja_fail(j, "the format needs fewer values");
    return weir_jinja_take(j, start);
}

/* [[fill]alignment][sign][0][width][grouping][.precision][kind] */
static field read_specification(jinja *j, jinja_value whole)
{
    field f = {jinja_word(" "), .precision = -1};
    weir_span text = jinja_span(whole);
    const size_t first = whole.length ? weir_jinja_next(whole, 0, NULL) : 0;
    weir_span after_fill = weir_span_skip(text, first);
    if ((f.alignment = take_any(&after_fill, "<>^="))) {
        f.fill = jinja_substring(whole, 0, first);
        text = after_fill;
    } else {
        f.alignment = take_any(&text, "<>^=");
    }
    if (!take_any(&text, "-")) f.sign = take_any(&text, "+ ");
    if (take_any(&text, "0")) {
        if (f.fill.text != whole.text) f.fill = jinja_word("0");
        if (!f.alignment) f.alignment = '=';
    }
    f.width = take_count(&text);
    f.grouping = take_any(&text, ",_");
    if (take_any(&text, ".")) f.precision = take_count(&text);
    f.kind = take_any(&text, "sdxXofeg%");
    if (text.length) weir_jinja_fail(j, "the format has a conversion that is not supported");
    return f;
}

jinja_value weir_jinja_format(jinja *j, const jinja_call *call)
{
    const jinja_value format = call->self;
    const size_t start = j->text.length;
    int n_used = 0;
    weir_span rest = jinja_span(format), inside, head, name;
    for (char brace; (brace = put_until(j, format, &rest, "{}"));) {
        if (brace == '}' || !weir_span_cut(&rest, "}", &inside))
            weir_jinja_fail(j, "the format has a brace without its partner");
        jinja_spend(j, inside.length);
        weir_span_cut(&inside, ":", &head);
        weir_span_cut(&head, "!", &name);
        const int place = name.length ? take_count(&name) : n_used++;
        if (place >= 0 && (name.length || (uint32_t)place >= call->n_args))
            weir_jinja_fail(j, "the format needs more values");
        jinja_value v = place < 0 ? named_value(j, call->keywords, name) : call->args[place];
        if (head.length) v = weir_span_is(head, "r") ? represent(j, v) : weir_jinja_to_string(j, v);
        const size_t at = (size_t)(inside.text - format.text);
        put_field(j, v, read_specification(j, jinja_substring(format, at, at + inside.length)));
    }
    return weir_jinja_take(j, start);
}

/* ---- Dates ---- */

static void put_now(jinja *j, jinja_value format);

static void put_date_field(jinja *j, char kind, bool is_padded)
{
    static const char *const months[] = {"January",   "February", "March",    "April",
                                         "May",       "June",     "July",     "August",
                                         "September", "October",  "November", "December"};
    static const char *const days[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                       "Thursday", "Friday", "Saturday"};
    char text[32] = "";
    switch (kind) {
    case 'A': weir_jinja_put_word(j, days[j->now.tm_wday]); break;
    case 'a': weir_jinja_put(j, (weir_span){days[j->now.tm_wday], 3}, 0); break;
    case 'B': weir_jinja_put_word(j, months[j->now.tm_mon]); break;
    case 'b':
    case 'h': weir_jinja_put(j, (weir_span){months[j->now.tm_mon], 3}, 0); break;
    case 'p': weir_jinja_put_word(j, j->now.tm_hour < 12 ? "AM" : "PM"); break;
    case 'f': weir_jinja_put_word(j, "000000"); break;
    case 'c': put_now(j, jinja_word("%a %b %e %T %Y")); break;
    case 'r': put_now(j, jinja_word("%I:%M:%S %p")); break;
    case 'x': put_now(j, jinja_word("%D")); break;
    case 'X': put_now(j, jinja_word("%T")); break;
    case 'z':
    case 'Z': break; /* the time has no zone */
    default: strftime(text, sizeof text, (const char[]){'%', kind, 0}, &j->now);
    }
    const char *digits = text;
    while (!is_padded && (*digits == '0' || *digits == ' ') && digits[1]) digits++;
    weir_jinja_put_word(j, digits);
}

static void put_now(jinja *j, jinja_value format)
{
    for (weir_span rest = jinja_span(format); put_until(j, format, &rest, "%%");) {
        const bool is_padded = !take_any(&rest, "-");
        const char kind = take_any(&rest, "AaBbhpfcrxXzZCdDeFgGHIjmMnRStTuUVwWyY");
        jinja_spend(j, 4);
        if (kind)
            put_date_field(j, kind, is_padded);
        else
            weir_jinja_put_word(j, is_padded ? "%" : "%-");
    }
}

jinja_value weir_jinja_format_now(jinja *j, const jinja_call *call)
{
    const jinja_value format = weir_jinja_text(j, call->args[0]);
    const size_t start = j->text.length;
    if (!*j->date_format && format.length < sizeof j->date_format)
        memcpy(j->date_format, format.text, format.length);
    put_now(j, format);
    for (size_t i = start; i < j->origins.length; i++)
        if (!j->origins.data[i]) j->origins.data[i] = JINJA_ORIGIN_CLOCK;
    return weir_jinja_take(j, start);
}

static void put_date(jinja *j, void *format) { put_now(j, *(jinja_value *)format); }

void weir_jinja_write_date(weir_buffer *out, const char *format, time_t date)
{
    jinja j = {.most_steps = UINT64_MAX, .most_text = UINT64_MAX};
    jinja_value string = jinja_word(format);
    gmtime_r(&date, &j.now);
    out->failed |= weir_jinja_try(&j, put_date, &string) != WEIR_OK;
    weir_buffer_append(out, j.text.data, j.text.length);
    weir_buffer_free(&j.text);
    weir_buffer_free(&j.origins);
}

/* From 1 March of the year -400. */
static int count_days(int year, int month, int day)
{
    year += 400 - (month < 3);
    return 365 * year + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5 +
           day - 1;
}

weir_status weir_jinja_read_date(const char *text, time_t *date, weir_error *err)
{
    enum { DAY = 24 * 60 * 60 };
    if (!text) {
        *date = time(NULL) / DAY * DAY;
        return WEIR_OK;
    }
    int f[6] = {0}, n = 0;
    const char *shape = "0000-00-00T00:00:00", *c = text;
    for (; *c && (*shape == '0' ? *c >= '0' && *c <= '9' : *c == *shape); shape++, c++) {
        if (*shape == '0') f[n] = f[n] * 10 + *c - '0';
        n += *shape != '0';
    }
    if (*c || (*shape && *shape != 'T') || f[1] < 1 || f[1] > 12 || f[2] < 1 || f[2] > 31 ||
        f[3] > 23 || f[4] > 59 || f[5] > 60)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "the date \"%.40s\" is not of the form 2025-01-31 or 2025-01-31T09:05:00",
                         text);
    const time_t days = count_days(f[0], f[1], f[2]) - count_days(1970, 1, 1);
    *date = days * DAY + (f[3] * 60 + f[4]) * 60 + f[5];
    return WEIR_OK;
}

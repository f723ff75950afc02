/* Jinja's filters, without those for web pages, and with transformers' `tojson`. */
#include <math.h>

#include "base/numbers.h"
#include "jinja/builtins.h"
#include "text/unicode.h"

static jinja_value or_else(jinja_value argument, jinja_value otherwise)
{
    return argument.type == JINJA_ABSENT ? otherwise : argument;
}

static jinja_value call_method(jinja *j, jinja_value self, const char *name, jinja_value argument)
{
    const jinja_call call = {.self = self, .args = &argument, .n_args = 1};
    return weir_jinja_run(j, weir_jinja_method(j, self, weir_span_of(name)).builtin, &call);
}

/* ---- Text ---- */

static jinja_value to_string(jinja *j, const jinja_call *call)
{
    jinja_value s = weir_jinja_to_string(j, call->self);
    s.is_markup |= call->variant;
    return s;
}

static jinja_value escape(jinja *j, const jinja_call *call)
{
    jinja_value v = call->self;
    v.is_markup &= !call->variant;
    return weir_jinja_escape(j, v);
}

static jinja_value trim(jinja *j, const jinja_call *call)
{
    return weir_jinja_strip(j, weir_jinja_to_string(j, call->self), call->args[0], JINJA_BOTH);
}

static jinja_value recase(jinja *j, const jinja_call *call)
{
    return weir_jinja_recase(j, weir_jinja_to_string(j, call->self), (jinja_case)call->variant);
}

static jinja_value replace(jinja *j, const jinja_call *call)
{
    jinja_value args[] = {weir_jinja_to_string(j, call->args[0]),
                          weir_jinja_to_string(j, call->args[1]), call->args[2]};
    return weir_jinja_replace(j, &(jinja_call){weir_jinja_to_string(j, call->self), .args = args});
}

static jinja_value center(jinja *j, const jinja_call *call)
{
    return call_method(j, weir_jinja_to_string(j, call->self), "center",
                       or_else(call->args[0], jinja_int(80)));
}

static jinja_value format(jinja *j, const jinja_call *call)
{
    const jinja_value values = {JINJA_TUPLE, .length = call->n_args, .items = call->args};
    return weir_jinja_interpolate(j, weir_jinja_to_string(j, call->self),
                                  call->keywords.length ? call->keywords : values);
}

/* A string, or that many spaces. */
static jinja_value indentation(jinja *j, jinja_value width)
{
    if (width.type == JINJA_STRING) return width;
    return weir_jinja_operate(j, JINJA_MULTIPLY, jinja_word(" "), width);
}

static jinja_value indent(jinja *j, const jinja_call *call)
{
    const jinja_value margin = indentation(j, or_else(call->args[0], jinja_int(4)));
    const jinja_value s =
        weir_jinja_concatenate(j, weir_jinja_text(j, call->self), jinja_word("\n"));
    const jinja_value lines = weir_jinja_split_lines(j, s, false);
    const size_t start = j->text.length;
    for (uint32_t i = 0; i < lines.length; i++) {
        if (i) weir_jinja_put_word(j, "\n");
        if (i ? lines.items[i].length || weir_jinja_is_true(call->args[2])
              : weir_jinja_is_true(call->args[1]))
            weir_jinja_print(j, margin);
        weir_jinja_print(j, lines.items[i]);
    }
    jinja_value result = weir_jinja_take(j, start);
    result.is_markup = call->self.is_markup;
    return result;
}

static jinja_value truncate_text(jinja *j, const jinja_call *call)
{
    const jinja_value end = weir_jinja_text(j, or_else(call->args[2], jinja_word("...")));
    const int64_t length = weir_jinja_whole(j, or_else(call->args[0], jinja_int(255)));
    const int64_t leeway = jinja_is_given(call->args[3]) ? weir_jinja_whole(j, call->args[3]) : 5;
    if (length < weir_jinja_length(j, end) || leeway < 0)
        weir_jinja_fail(j, "truncate is given too small a length");
    if (weir_jinja_length(j, call->self) - leeway <= length) return call->self;
    jinja_value s = weir_jinja_text(j, call->self);
    size_t kept = weir_jinja_offset(j, s, (uint64_t)length - weir_jinja_length(j, end));
    size_t after_space = weir_jinja_is_true(call->args[1]) ? 0 : kept;
    while (after_space && s.text[after_space - 1] != ' ') after_space--;
    return weir_jinja_concatenate(j, jinja_substring(s, 0, after_space ? after_space - 1 : kept),
                                  end);
}

static jinja_value count_words(jinja *j, const jinja_call *call)
{
    const jinja_value s = weir_jinja_to_string(j, call->self);
    int64_t n = 0;
    bool was_in_word = false;
    jinja_spend(j, s.length);
    for (size_t at = 0; at < s.length;) {
        uint32_t code;
        at = weir_jinja_next(s, at, &code);
        const bool is_in_word =
            code == '_' || weir_unicode_classes(code) & (WEIR_UNICODE_LETTER | WEIR_UNICODE_NUMBER);
        n += is_in_word && !was_in_word;
        was_in_word = is_in_word;
    }
    return jinja_int(n);
}

static jinja_value to_json(jinja *j, const jinja_call *call)
{
    jinja_json_style style = {weir_jinja_is_true(call->args[0]), weir_jinja_is_true(call->args[3]),
                              .comma = jinja_word(", "), .colon = jinja_word(": ")};
    if (jinja_is_given(call->args[1])) {
        style.indent = indentation(j, call->args[1]);
        style.comma = jinja_word(",");
    }
    if (jinja_is_given(call->args[2])) {
        const jinja_value pair = weir_jinja_iterate(j, call->args[2]);
        if (pair.length != 2) weir_jinja_fail(j, "tojson takes two separators");
        style.comma = weir_jinja_text(j, weir_jinja_item(pair, 0));
        style.colon = weir_jinja_text(j, weir_jinja_item(pair, 1));
    }
    const size_t start = j->text.length;
    weir_jinja_print_json(j, call->self, &style);
    return weir_jinja_take(j, start);
}

/* ---- Numbers ---- */

/* A number as it is, or what a string spells in that base; else absent. */
static jinja_value read_number(jinja *j, jinja_value v, int64_t base)
{
    if (v.type == JINJA_UNDEFINED) weir_jinja_misuse(j, v, "become a number");
    if (v.type != JINJA_STRING) return jinja_is_number(v) ? v : JINJA_NO_VALUE;
    weir_span text = jinja_span(weir_jinja_strip(j, v, JINJA_NO_VALUE, JINJA_BOTH));
    const bool is_negative = weir_span_take(&text, "-");
    if (!is_negative) weir_span_take(&text, "+");
    const jinja_value number =
        weir_jinja_read_number(j, &text, base < 2 || base > 36 ? 10 : (int)base);
    if (!number.type || text.length) return JINJA_NO_VALUE;
    return is_negative ? weir_jinja_operate(j, JINJA_MULTIPLY, number, jinja_int(-1)) : number;
}

static jinja_value whole_part(jinja *j, jinja_value number)
{
    if (jinja_is_whole(number)) return jinja_int(number.integer);
    if (number.digits) return number;
    if (!(fabs(number.real) < 0x1p63))
        weir_jinja_stop(j, WEIR_E_LIMIT, "an integer needs more than 64 bits");
    return jinja_int((int64_t)number.real);
}

static jinja_value to_int(jinja *j, const jinja_call *call)
{
    const int64_t base = jinja_is_whole(call->args[1]) ? call->args[1].integer : 10;
    const jinja_value number = read_number(j, call->self, base);
    return number.type ? whole_part(j, number) : or_else(call->args[0], jinja_int(0));
}

static jinja_value to_float(jinja *j, const jinja_call *call)
{
    const jinja_value number = read_number(j, call->self, 10);
    return number.type ? jinja_float(jinja_real(number)) : or_else(call->args[0], jinja_float(0));
}

static jinja_value absolute(jinja *j, const jinja_call *call)
{
    if (!jinja_is_number(call->self)) weir_jinja_misuse(j, call->self, "have an absolute value");
    const jinja_value sign = jinja_int(signbit(jinja_real(call->self)) ? -1 : 1);
    return weir_jinja_operate(j, JINJA_MULTIPLY, call->self, sign);
}

static double power_of_ten(jinja *j, double exponent)
{
    return weir_jinja_operate(j, JINJA_POWER, jinja_float(10), jinja_float(exponent)).real;
}

static jinja_value round_number(jinja *j, const jinja_call *call)
{
    const jinja_value v = call->self, method = or_else(call->args[1], jinja_word("common"));
    const int64_t digits = weir_jinja_whole(j, or_else(call->args[0], jinja_int(0)));
    const weir_span how = jinja_span(weir_jinja_text(j, method));
    if (!jinja_is_number(v)) weir_jinja_misuse(j, v, "be rounded");
    const double scale = power_of_ten(j, (double)digits), scaled = jinja_real(v) * scale;
    if (weir_span_is(how, "ceil")) return jinja_float(ceil(scaled) / scale + 0.0);
    if (weir_span_is(how, "floor")) return jinja_float(floor(scaled) / scale + 0.0);
    if (!weir_span_is(how, "common")) weir_jinja_fail(j, "round by common, ceil or floor");
    if (jinja_is_whole(v) && digits >= 0) return jinja_int(v.integer);
    if (!(fabs(scaled) < 0x1p52)) return v;
    /* What looks like a tie may be none: the product's rounding error then decides. */
    const double error = fma(jinja_real(v), scale, -scaled);
    const bool leans = digits > 0 && error != 0 && scaled - floor(scaled) == 0.5;
    const double rounded = leans ? floor(scaled) + (error > 0) : nearbyint(scaled);
    const jinja_value result =
        jinja_float(digits < 0 ? rounded * power_of_ten(j, -(double)digits) : rounded / scale);
    return jinja_is_whole(v) ? whole_part(j, result) : result;
}

/* ---- Sequences ---- */

static jinja_value length(jinja *j, const jinja_call *call)
{
    if (call->self.type == JINJA_LOOP)
        return weir_jinja_loop_attribute(j, call->self, weir_span_of("length"));
    return jinja_int(weir_jinja_length(j, call->self));
}

static jinja_value to_list(jinja *j, const jinja_call *call)
{
    return call->self.type == JINJA_LIST ? call->self : weir_jinja_to_list(j, call->self);
}

static jinja_value fall_back(jinja *j, const jinja_call *call)
{
    (void)j;
    const bool lacks = weir_jinja_is_true(call->args[1]) ? !weir_jinja_is_true(call->self)
                                                         : call->self.type == JINJA_UNDEFINED;
    return lacks ? or_else(call->args[0], jinja_word("")) : call->self;
}

static jinja_value end_item(jinja *j, const jinja_call *call)
{
    const jinja_value v = call->self;
    const bool is_last = call->variant;
    if (v.type == JINJA_STRING) return weir_jinja_subscript(j, v, jinja_int(-is_last));
    if (v.type == JINJA_GENERATOR && is_last) weir_jinja_misuse(j, v, "be read backwards");
    const jinja_value items = weir_jinja_iterate(j, v);
    if (!items.length) return jinja_undefined(weir_span_of("an item of an empty sequence"));
    if (v.type == JINJA_GENERATOR) *v.n_read -= items.length - 1;
    return weir_jinja_item(items, is_last ? items.length - 1 : 0);
}

static jinja_value reverse(jinja *j, const jinja_call *call)
{
    const jinja_value v = call->self, backwards[3] = {[2] = jinja_int(-1)};
    if (v.type == JINJA_STRING) return weir_jinja_slice(j, v, backwards);
    const jinja_value list = weir_jinja_slice(j, to_list(j, call), backwards);
    return v.type == JINJA_GENERATOR ? list : weir_jinja_generator(j, list);
}

static jinja_value pairs_of(jinja *j, jinja_value dict)
{
    if (dict.type != JINJA_DICT) weir_jinja_misuse(j, dict, "give pairs, as a dict does");
    dict.type = JINJA_ITEMS;
    return dict;
}

static jinja_value items(jinja *j, const jinja_call *call)
{
    const jinja_value v = call->self;
    return weir_jinja_generator(
        j, weir_jinja_to_list(j, v.type == JINJA_UNDEFINED ? v : pairs_of(j, v)));
}

static jinja_value attribute(jinja *j, const jinja_call *call)
{
    const jinja_value name = weir_jinja_text(j, call->args[0]);
    const jinja_value found = weir_jinja_attribute(j, call->self, name);
    const bool is_item = call->self.type == JINJA_DICT && found.type != JINJA_FUNCTION;
    return is_item ? jinja_undefined(jinja_span(name)) : found;
}

/* Follows a path such as "function.name" or "parts.0". */
static jinja_value follow(jinja *j, jinja_value item, jinja_value path, jinja_value otherwise)
{
    if (!jinja_is_given(path)) return item;
    weir_span rest = path.type == JINJA_STRING ? jinja_span(path) : weir_span_of(""), name;
    for (bool has_more = true; has_more;) {
        has_more = weir_span_cut(&rest, ".", &name);
        jinja_spend_bytes(j, name.length);
        jinja_value key = path.type == JINJA_STRING ? jinja_string(name, 0) : path;
        if (name.length && *name.text >= '0' && *name.text <= '9')
            key = or_else(read_number(j, key, 10), key);
        item = weir_jinja_subscript(j, item, key);
        if (item.type == JINJA_UNDEFINED && jinja_is_given(otherwise)) item = otherwise;
    }
    return item;
}

/* A list of what the path leads to from each item. */
static jinja_value keys_of(jinja *j, jinja_value items, jinja_value path, bool ignores_case)
{
    jinja_value keys = weir_jinja_list(j, items.length);
    for (uint32_t i = 0; i < items.length; i++) {
        const jinja_value key = follow(j, weir_jinja_item(items, i), path, JINJA_NO_VALUE);
        jinja_push(&keys, ignores_case && key.type == JINJA_STRING
                              ? weir_jinja_recase(j, key, JINJA_LOWER)
                              : key);
    }
    return keys;
}

static jinja_value join(jinja *j, const jinja_call *call)
{
    const jinja_value all = weir_jinja_iterate(j, call->self);
    return weir_jinja_join(j, keys_of(j, all, call->args[1], false), call->args[0]);
}

static jinja_value sum(jinja *j, const jinja_call *call)
{
    const jinja_value terms = keys_of(j, weir_jinja_iterate(j, call->self), call->args[0], false);
    jinja_value total = or_else(call->args[1], jinja_int(0));
    for (uint32_t i = 0; i < terms.length; i++)
        total = weir_jinja_operate(j, JINJA_ADD, total, terms.items[i]);
    return total;
}

/* Each key is a list, of one value for each of the attributes, which have commas between. */
static jinja_value sort(jinja *j, const jinja_call *call)
{
    const jinja_value all = weir_jinja_iterate(j, call->self);
    const jinja_value paths = call->args[2].type == JINJA_STRING
                                  ? call_method(j, call->args[2], "split", jinja_word(","))
                                  : (jinja_value){JINJA_LIST, .length = 1, .items = &call->args[2]};
    jinja_value keys = weir_jinja_list(j, all.length);
    while (keys.length < all.length) jinja_push(&keys, weir_jinja_list(j, paths.length));
    for (uint32_t p = 0; p < paths.length; p++) {
        const jinja_value column =
            keys_of(j, all, paths.items[p], !weir_jinja_is_true(call->args[1]));
        for (uint32_t i = 0; i < all.length; i++) jinja_push(&keys.items[i], column.items[i]);
    }
    return weir_jinja_sort(j, all, keys, weir_jinja_is_true(call->args[0]));
}

static jinja_value sort_dict(jinja *j, const jinja_call *call)
{
    const jinja_value pairs = pairs_of(j, call->self),
                      by = or_else(call->args[1], jinja_word("key"));
    const bool by_value = weir_jinja_equal(j, by, jinja_word("value"));
    if (!by_value && !weir_jinja_equal(j, by, jinja_word("key")))
        weir_jinja_fail(j, "dictsort sorts by key or by value");
    const jinja_value keys =
        keys_of(j, pairs, jinja_int(by_value), !weir_jinja_is_true(call->args[0]));
    return weir_jinja_sort(j, pairs, keys, weir_jinja_is_true(call->args[2]));
}

static jinja_value unique(jinja *j, const jinja_call *call)
{
    const jinja_value all = weir_jinja_iterate(j, call->self);
    const jinja_value keys = keys_of(j, all, call->args[1], !weir_jinja_is_true(call->args[0]));
    jinja_value seen = weir_jinja_dict(j, all.length), kept = weir_jinja_list(j, all.length);
    for (uint32_t i = 0; i < all.length; i++) {
        weir_jinja_set(j, &seen, keys.items[i], JINJA_NONE_VALUE);
        if (seen.length > kept.length) jinja_push(&kept, weir_jinja_item(all, i));
    }
    return weir_jinja_generator(j, kept);
}

/* The variant is -1 for the least and 1 for the greatest. */
static jinja_value extreme(jinja *j, const jinja_call *call)
{
    const jinja_value all = weir_jinja_iterate(j, call->self);
    const jinja_value keys = keys_of(j, all, call->args[1], !weir_jinja_is_true(call->args[0]));
    if (!all.length) return jinja_undefined(weir_span_of("an item of an empty sequence"));
    uint32_t best = 0;
    for (uint32_t i = 1; i < all.length; i++)
        if (weir_jinja_compare(j, keys.items[i], keys.items[best]) == call->variant) best = i;
    return weir_jinja_item(all, best);
}

static jinja_value batch(jinja *j, const jinja_call *call)
{
    const jinja_value all = weir_jinja_to_list(j, call->self);
    const int64_t size = weir_jinja_whole(j, call->args[0]);
    if (size < 1) weir_jinja_fail(j, "a batch has at least one item");
    const uint64_t filled = jinja_is_given(call->args[1]) ? (uint64_t)size : 0;
    jinja_value batches = weir_jinja_list(j, weir_ceil_div(all.length, (uint64_t)size));
    for (uint32_t i = 0; i < all.length;) {
        const uint64_t n = WEIR_MIN((uint64_t)size, all.length - i);
        jinja_value one = weir_jinja_list(j, WEIR_MAX(n, filled));
        while (one.length < n) jinja_push(&one, all.items[i++]);
        while (one.length < filled) jinja_push(&one, call->args[1]);
        jinja_push(&batches, one);
    }
    return weir_jinja_generator(j, batches);
}

/* Applies the filter or test that argument `n` names, with the arguments after it. */
static jinja_value apply_named(jinja *j, const jinja_builtin *table, const jinja_call *call,
                               uint32_t n, jinja_value item)
{
    const weir_span name = jinja_span(weir_jinja_text(j, call->args[n]));
    const jinja_builtin *builtin = weir_jinja_builtin(table, name);
    if (!builtin) weir_jinja_fail(j, "there is no filter or test '%.*s'", WEIR_SPAN_QUOTED(name));
    jinja_spend(j, 4);
    const jinja_call inner = {item, call->args + n + 1, call->n_args - n - 1, 0, call->keywords};
    return weir_jinja_run(j, builtin, &inner);
}

/* `map` and `select` take anything false, such as none, for an empty list. */
static jinja_value items_if_any(jinja *j, jinja_value v)
{
    return weir_jinja_is_true(v) ? weir_jinja_iterate(j, v) : weir_jinja_list(j, 0);
}

static jinja_value map(jinja *j, const jinja_call *call)
{
    const jinja_value all = items_if_any(j, call->self);
    const jinja_value path = weir_jinja_keyword(j, call, "attribute");
    const jinja_value otherwise = weir_jinja_keyword(j, call, "default");
    jinja_value mapped = weir_jinja_list(j, all.length);
    for (uint32_t i = 0; i < all.length; i++) {
        const jinja_value item = weir_jinja_item(all, i);
        if (!call->n_args && !path.type) weir_jinja_fail(j, "map needs a filter or an attribute");
        jinja_push(&mapped, call->n_args ? apply_named(j, weir_jinja_filters, call, 0, item)
                                         : follow(j, item, path, otherwise));
    }
    return weir_jinja_generator(j, mapped);
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static jinja_value select_items(jinja *j, const jinja_call *call)
{
    const jinja_value all = items_if_any(j, call->self);
    const uint32_t n_paths = call->variant & BY_ATTRIBUTE ? 1 : 0;
    jinja_value kept = weir_jinja_list(j, all.length);
    for (uint32_t i = 0; i < all.length; i++) {
        if (call->n_args < n_paths) weir_jinja_fail(j, "the attribute's name is missing");
        const jinja_value item = weir_jinja_item(all, i);
        jinja_value verdict = n_paths ? follow(j, item, call->args[0], JINJA_NO_VALUE) : item;
        if (call->n_args > n_paths)
            verdict = apply_named(j, weir_jinja_tests, call, n_paths, verdict);
        if (weir_jinja_is_true(verdict) != (call->variant & REJECTS)) jinja_push(&kept, item);
    }
    return weir_jinja_generator(j, kept);
}

const jinja_builtin weir_jinja_filters[] = {
    {"abs", absolute, 0, NULL},
    {"attr", attribute, 0, "name"},
    {"batch", batch, 0, "linecount ?fill_with"},
    {"capitalize", recase, JINJA_CAPITALIZED, NULL},
    {"center", center, 0, "?width"},
    {"count", length, 0, NULL},
    {"d", fall_back, 0, "?default_value boolean"},
    {"default", fall_back, 0, "?default_value boolean"},
    {"dictsort", sort_dict, 0, "?case_sensitive by reverse"},
    {"e", escape, 0, NULL},
    {"escape", escape, 0, NULL},
    {"first", end_item, 0, NULL},
    {"float", to_float, 0, "?default"},
    {"forceescape", escape, 1, NULL},
    {"format", format, 0, "*"},
    {"indent", indent, 0, "?width first blank"},
    {"int", to_int, 0, "?default base"},
    {"items", items, 0, NULL},
    {"join", join, 0, "?d attribute"},
    {"last", end_item, 1, NULL},
    {"length", length, 0, NULL},
    {"list", to_list, 0, NULL},
    {"lower", recase, JINJA_LOWER, NULL},
    {"map", map, 0, "*"},
    {"max", extreme, 1, "?case_sensitive attribute"},
    {"min", extreme, -1, "?case_sensitive attribute"},
    {"reject", select_items, REJECTS, "*"},
    {"rejectattr", select_items, REJECTS | BY_ATTRIBUTE, "*"},
    {"replace", replace, 0, "old new ?count"},
    {"reverse", reverse, 0, NULL},
    {"round", round_number, 0, "?precision method"},
    {"safe", to_string, 1, NULL},
    {"select", select_items, 0, "*"},
    {"selectattr", select_items, BY_ATTRIBUTE, "*"},
    {"sort", sort, 0, "?reverse case_sensitive attribute"},
    {"string", to_string, 0, NULL},
    {"sum", sum, 0, "?attribute start"},
    {"title", recase, JINJA_TITLE_WORDS, NULL},
    {"tojson", to_json, 0, "?ensure_ascii indent separators sort_keys"},
    {"trim", trim, 0, "?chars"},
    {"truncate", truncate_text, 0, "?length killwords end leeway"},
    {"unique", unique, 0, "?case_sensitive attribute"},
    {"upper", recase, JINJA_UPPER, NULL},
    {"wordcount", count_words, 0, NULL},
    {0},
};

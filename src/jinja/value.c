/* Making, comparing and iterating values. */
#include "jinja/value.h"

#include <errno.h>
#include <stdlib.h>

#include "base/numbers.h"

enum { MOST_UNINDEXED = 8 }; /* pairs of a dict that is searched from end to end */

const char *weir_jinja_type_name(jinja_value v)
{
    static const char *const names[] = {
        "nothing",    "nothing",   "Undefined", "NoneType",    "bool",  "int",       "float",
        "str",        "list",      "tuple",     "range",       "dict",  "dict_keys", "dict_values",
        "dict_items", "generator", "Namespace", "LoopContext", "Macro", "function"};
    return names[v.type];
}

void weir_jinja_misuse(jinja *j, jinja_value v, const char *what)
{
    if (v.type == JINJA_UNDEFINED)
        weir_jinja_fail(j, "'%.*s' is undefined, so it cannot %s", WEIR_SPAN_QUOTED(jinja_span(v)),
                        what);
    weir_jinja_fail(j, "a value of type %s cannot %s", weir_jinja_type_name(v), what);
}

int64_t weir_jinja_whole(jinja *j, jinja_value v)
{
    if (!jinja_is_whole(v)) weir_jinja_misuse(j, v, "stand for an integer");
    return v.integer;
}

jinja_value weir_jinja_text(jinja *j, jinja_value v)
{
    if (v.type != JINJA_STRING) weir_jinja_misuse(j, v, "stand for a string");
    return v;
}

/* ---- Lists and dicts ---- */

jinja_value weir_jinja_list(jinja *j, uint64_t capacity)
{
    if (capacity > INT32_MAX) weir_jinja_stop(j, WEIR_E_LIMIT, "a list is too long");
    return (jinja_value){JINJA_LIST,
                         .items = weir_jinja_allocate(j, capacity + 1, sizeof(jinja_value))};
}

jinja_value weir_jinja_dict(jinja *j, uint64_t capacity)
{
    jinja_value dict = weir_jinja_list(j, 2 * capacity);
    dict.type = JINJA_DICT;
    if (capacity <= MOST_UNINDEXED) return dict;
    uint64_t n_slots = 32;
    while (n_slots < 2 * capacity) n_slots *= 2;
    dict.index = weir_jinja_allocate(j, 1 + n_slots, sizeof *dict.index);
    dict.index[0] = (uint32_t)(n_slots - 1);
    return dict;
}

static uint32_t hash(jinja *j, jinja_value key)
{
    uint64_t state = 0;
    if (key.type == JINJA_STRING) {
        jinja_spend(j, key.length / 8);
        for (uint32_t i = 0; i < key.length; i++) state = state * 1000003 + (uint8_t)key.text[i];
    } else if (jinja_is_number(key)) {
        const double real = jinja_real(key) + 0.0; /* 1, 1.0 and true are one key */
        memcpy(&state, &real, sizeof state);
    }
    return (uint32_t)weir_random(&state);
}

/* The slot that has the key, or the empty one where it belongs. */
static uint32_t *slot_for(jinja *j, jinja_value dict, jinja_value key)
{
    for (uint32_t at = hash(j, key);; at++) {
        uint32_t *slot = &dict.index[1 + (at & dict.index[0])];
        jinja_spend(j, 1);
        if (!*slot || weir_jinja_equal(j, dict.items[2 * *slot - 2], key)) return slot;
    }
}

jinja_value *weir_jinja_find(jinja *j, jinja_value dict, jinja_value key)
{
    if (dict.index) {
        const uint32_t pair = *slot_for(j, dict, key);
        return pair ? &dict.items[2 * pair - 1] : NULL;
    }
    for (jinja_value *pair = dict.items; pair < dict.items + 2 * dict.length; pair += 2)
        if ((key.type != JINJA_STRING || key.length == pair->length) &&
            weir_jinja_equal(j, *pair, key))
            return pair + 1;
    return NULL;
}

void weir_jinja_check_key(jinja *j, jinja_value key)
{
    if (key.type == JINJA_LIST || key.type == JINJA_DICT || key.type == JINJA_ITEMS)
        weir_jinja_misuse(j, key, "be a key");
    if (key.type != JINJA_TUPLE) return;
    jinja_enter(j);
    jinja_spend(j, key.length);
    for (uint32_t i = 0; i < key.length; i++) weir_jinja_check_key(j, key.items[i]);
    jinja_leave(j);
}

void weir_jinja_set(jinja *j, jinja_value *dict, jinja_value key, jinja_value value)
{
    weir_jinja_check_key(j, key);
    jinja_value *place = weir_jinja_find(j, *dict, key);
    if (!place) {
        if (dict->index) *slot_for(j, *dict, key) = dict->length + 1;
        place = &dict->items[2 * dict->length++ + 1];
        place[-1] = key;
    }
    *place = value;
}

jinja_value weir_jinja_copy_dict(jinja *j, jinja_value dict, uint64_t more)
{
    jinja_value copy = weir_jinja_dict(j, dict.length + more);
    for (size_t i = 0; i < dict.length; i++)
        weir_jinja_set(j, &copy, dict.items[2 * i], dict.items[2 * i + 1]);
    return copy;
}

static jinja_value number_from_json(const weir_json *json)
{
    jinja_value v = jinja_float(0);
    if (strspn(json->text, "-0123456789") >= json->length) {
        errno = 0;
        const long long integer = strtoll(json->text, NULL, 10);
        if (!errno) return jinja_int(integer);
        v.digits = json->text;
        v.length = json->length;
    }
    weir_json_double(json, &v.real);
    return v;
}

jinja_value weir_jinja_from_json(jinja *j, const weir_json *json, uint8_t origin)
{
    jinja_value v = JINJA_NONE_VALUE;
    switch ((weir_json_type)json->type) {
    case WEIR_JSON_NULL: break;
    case WEIR_JSON_FALSE:
    case WEIR_JSON_TRUE: v = jinja_bool(json->type == WEIR_JSON_TRUE); break;
    case WEIR_JSON_NUMBER: v = number_from_json(json); break;
    case WEIR_JSON_STRING: v = jinja_string(weir_span_of_json(json), origin); break;
    case WEIR_JSON_ARRAY:
        v = weir_jinja_list(j, json->length);
        for (uint32_t i = 0; i < json->length; i++)
            jinja_push(&v, weir_jinja_from_json(j, &json->items[i], origin));
        break;
    case WEIR_JSON_OBJECT:
        v = weir_jinja_dict(j, json->length);
        for (uint32_t i = 0; i < json->length; i++)
            weir_jinja_set(j, &v, jinja_string(weir_span_of_key(&json->items[i]), origin),
                           weir_jinja_from_json(j, &json->items[i], origin));
    }
    v.origin = origin;
    return v;
}

/* ---- Comparing ---- */

bool weir_jinja_is_true(jinja_value v)
{
    if (v.type <= JINJA_NONE) return false;
    if (jinja_is_number(v)) return jinja_real(v) != 0;
    return v.type >= JINJA_GENERATOR || v.length;
}

static int compare_numbers(jinja_value a, jinja_value b)
{
    if (jinja_is_whole(a) && jinja_is_whole(b))
        return (a.integer > b.integer) - (a.integer < b.integer);
    const double x = jinja_real(a), y = jinja_real(b);
    return x < y ? -1 : x > y ? 1 : x == y ? 0 : JINJA_UNORDERED;
}

static bool equal_contents(jinja *j, jinja_value a, jinja_value b)
{
    const bool by_key = a.type == JINJA_DICT || a.type == JINJA_KEYS || a.type == JINJA_ITEMS;
    bool equal = true;
    jinja_enter(j);
    for (uint32_t i = 0; equal && i < a.length; i++) {
        jinja_spend(j, 1);
        if (by_key) {
            const jinja_value *pair = &a.items[2 * i], *other = weir_jinja_find(j, b, *pair);
            equal = other && (a.type == JINJA_KEYS || weir_jinja_equal(j, pair[1], *other));
        } else {
            equal = weir_jinja_equal(j, weir_jinja_item(a, i), weir_jinja_item(b, i));
        }
    }
    jinja_leave(j);
    return equal;
}

bool weir_jinja_equal(jinja *j, jinja_value a, jinja_value b)
{
    if (jinja_is_number(a) && jinja_is_number(b)) return !compare_numbers(a, b);
    if (a.type != b.type) return false;
    if (a.type <= JINJA_NONE) return true;
    if (a.length != b.length) return false;
    if (a.type == JINJA_STRING) {
        jinja_spend(j, a.length / 32);
        return !memcmp(a.text, b.text, a.length);
    }
    if (a.type >= JINJA_GENERATOR) return a.items == b.items && a.index == b.index;
    return equal_contents(j, a, b);
}

int weir_jinja_compare(jinja *j, jinja_value a, jinja_value b)
{
    if (jinja_is_number(a) && jinja_is_number(b)) return compare_numbers(a, b);
    if (a.type != b.type || (a.type != JINJA_STRING && !jinja_is_array(a)))
        weir_jinja_fail(j, "%s and %s cannot be put in order", weir_jinja_type_name(a),
                        weir_jinja_type_name(b));
    const uint32_t n = WEIR_MIN(a.length, b.length);
    int order = 0;
    jinja_enter(j);
    jinja_spend(j, a.type == JINJA_STRING ? n / 32 : n);
    if (a.type == JINJA_STRING) {
        order = memcmp(a.text, b.text, n);
        order = (order > 0) - (order < 0);
    }
    for (uint32_t i = 0; a.type != JINJA_STRING && !order && i < n; i++)
        if (!weir_jinja_equal(j, a.items[i], b.items[i]))
            order = weir_jinja_compare(j, a.items[i], b.items[i]);
    jinja_leave(j);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

/* ---- Iterating ---- */

bool weir_jinja_is_iterable(jinja_value v)
{
    return v.type == JINJA_UNDEFINED || (v.type >= JINJA_STRING && v.type <= JINJA_GENERATOR);
}

uint32_t weir_jinja_length(jinja *j, jinja_value v)
{
    if (!weir_jinja_is_iterable(v) || v.type == JINJA_GENERATOR)
        weir_jinja_misuse(j, v, "be counted");
    if (v.type != JINJA_STRING) return v.type == JINJA_UNDEFINED ? 0 : v.length;
    jinja_spend(j, v.length / 16);
    uint32_t n = v.length > 0;
    for (uint32_t i = 1; i < v.length; i++) n += (v.text[i] & 0xc0) != 0x80;
    return n;
}

jinja_value weir_jinja_iterate(jinja *j, jinja_value v)
{
    if (!weir_jinja_is_iterable(v)) weir_jinja_misuse(j, v, "be iterated");
    if (v.type == JINJA_UNDEFINED) return (jinja_value){.type = JINJA_RANGE};
    if (v.type == JINJA_GENERATOR) {
        const uint32_t first = *v.n_read;
        *v.n_read = v.length;
        return (jinja_value){JINJA_LIST, .length = v.length - first, .items = v.items + first};
    }
    if (v.type != JINJA_STRING) return v;
    jinja_value characters = weir_jinja_list(j, weir_jinja_length(j, v));
    v.is_markup = false;
    for (size_t at = 0, end; at < v.length; at = end) {
        end = weir_jinja_next(v, at, NULL);
        jinja_push(&characters, jinja_substring(v, at, end));
    }
    return characters;
}

jinja_value weir_jinja_item(jinja_value sequence, uint32_t i)
{
    switch (sequence.type) {
    case JINJA_RANGE:
        return jinja_int((int64_t)((uint64_t)sequence.integer + i * (uint64_t)sequence.step));
    case JINJA_DICT:
    case JINJA_KEYS: return sequence.items[2 * i];
    case JINJA_VALUES: return sequence.items[2 * i + 1];
    case JINJA_ITEMS:
        return (jinja_value){JINJA_TUPLE, .length = 2, .items = &sequence.items[2 * i]};
    default: return sequence.items[i];
    }
}

jinja_value weir_jinja_to_list(jinja *j, jinja_value v)
{
    const jinja_value sequence = weir_jinja_iterate(j, v);
    jinja_value list = weir_jinja_list(j, sequence.length);
    for (uint32_t i = 0; i < sequence.length; i++) jinja_push(&list, weir_jinja_item(sequence, i));
    return list;
}

jinja_value weir_jinja_generator(jinja *j, jinja_value list)
{
    list.type = JINJA_GENERATOR;
    list.n_read = weir_jinja_allocate(j, 1, sizeof *list.n_read);
    return list;
}

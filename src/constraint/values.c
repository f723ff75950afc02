/* Compares the values in a schema: types, listed values, counts and bounds. */
#include "base/numbers.h"
#include "constraint/keywords.h"

/* ---- Types and values ---- */

weir_type weir_type_of(const weir_json *value)
{
    switch (value->type) {
    case WEIR_JSON_NULL: return WEIR_VALUE_NULL;
    case WEIR_JSON_NUMBER:
        return weir_number_is_whole(value) ? WEIR_VALUE_INTEGER : WEIR_VALUE_DECIMAL;
    case WEIR_JSON_STRING: return WEIR_VALUE_STRING;
    case WEIR_JSON_ARRAY: return WEIR_VALUE_ARRAY;
    case WEIR_JSON_OBJECT: return WEIR_VALUE_OBJECT;
    default: return WEIR_VALUE_BOOLEAN;
    }
}

static unsigned types_of_name(const weir_json *name)
{
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    for (unsigned type = 0; type < WEIR_N_TYPES; type++)
        if (weir_json_equals(name, names[type]))
            return 1U << type | (type == WEIR_VALUE_DECIMAL ? 1U << WEIR_VALUE_INTEGER : 0);
    return 0;
}

unsigned weir_types_named(const weir_json *type)
{
    if (!weir_json_is(type, WEIR_JSON_ARRAY)) return type ? types_of_name(type) : WEIR_ALL_TYPES;
    unsigned types = 0;
    for (uint32_t i = 0; i < type->length; i++) types |= types_of_name(&type->items[i]);
    return types;
}

bool weir_may_be_equal(const weir_json *a, const weir_json *b)
{
    if (a->type != b->type) return false;
    if (a->type == WEIR_JSON_NUMBER) return !weir_number_compare(a, b);
    return a->type != WEIR_JSON_STRING ||
           (a->length == b->length && !memcmp(a->text, b->text, a->length));
}

bool weir_same_key(const weir_json *a, const weir_json *b)
{
    return b && a->key_length == b->key_length && !memcmp(a->key, b->key, a->key_length);
}

const weir_json *weir_find_named(weir_schema *s, const weir_json *all, const char *key,
                                 size_t length)
{
    if (!all || all->type < WEIR_JSON_ARRAY ||
        !weir_schema_spend(s, 1 + all->length * (1 + length / 64) / 2))
        return NULL;
    const bool is_list = all->type == WEIR_JSON_ARRAY;
    for (uint32_t i = all->length; i-- > 0;) {
        const weir_json *item = &all->items[i];
        if ((is_list ? item->length : item->key_length) == length &&
            !memcmp(is_list ? item->text : item->key, key, length))
            return item;
    }
    return NULL;
}

bool weir_values_equal(weir_schema *s, const weir_json *a, const weir_json *b)
{
    if (a == b || !b) return a == b;
    const uint64_t effort =
        a->type == WEIR_JSON_NUMBER ? 32 + (uint64_t)a->length + b->length : 1 + a->length / 64;
    if (!weir_schema_spend(s, effort) || !weir_may_be_equal(a, b)) return false;
    if (a->type < WEIR_JSON_ARRAY) return true;
    for (uint32_t i = 0; i < a->length && a->length == b->length; i++) {
        const weir_json *item = &a->items[i];
        const weir_json *other =
            item->key ? weir_find_named(s, b, item->key, item->key_length) : &b->items[i];
        if (!weir_values_equal(s, item, other)) return false;
    }
    return a->length == b->length;
}

/* ---- Counts and bounds ---- */

uint32_t weir_count_of(const weir_json *number)
{
    double count;
    return weir_json_double(number, &count) && count < WEIR_UNLIMITED ? (uint32_t)count
                                                                      : WEIR_UNLIMITED;
}

void weir_narrow_counts(weir_rule *rule, const weir_json *least, const weir_json *most)
{
    if (least) rule->least = WEIR_MAX(rule->least, weir_count_of(least));
    if (most) rule->most = WEIR_MIN(rule->most, weir_count_of(most));
}

weir_bound weir_bound_of(const weir_keywords *k, int which)
{
    const bool is_upper = which & 1;
    const weir_json *open = is_upper ? k->exclusive_maximum : k->exclusive_minimum;
    if (which & 2) return (weir_bound){open, is_upper, true};
    return (weir_bound){is_upper ? k->maximum : k->minimum, is_upper,
                        weir_json_is(open, WEIR_JSON_TRUE)};
}

bool weir_meets_bounds(const weir_keywords *k, const weir_json *number)
{
    for (int which = 0; which < 4; which++) {
        const weir_bound b = weir_bound_of(k, which);
        if (!weir_json_is(b.number, WEIR_JSON_NUMBER)) continue;
        const int order = weir_number_compare(number, b.number);
        if ((b.is_upper ? -order : order) < b.exclusive) return false;
    }
    return true;
}

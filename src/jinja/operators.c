/* Operators, attributes, subscripts and slices. */
#include <math.h>

#include "base/numbers.h"
#include "jinja/builtins.h"

/* ---- Arithmetic ---- */

static int64_t whole_power(int64_t base, int64_t exponent, bool *overflows)
{
    int64_t power = 1;
    for (; exponent; exponent /= 2) {
        if (exponent & 1) *overflows |= __builtin_mul_overflow(power, base, &power);
        if (exponent > 1) *overflows |= __builtin_mul_overflow(base, base, &base);
    }
    return power;
}

/* Quotients round down, and a remainder has the divisor's sign. */
static jinja_value operate_on_wholes(jinja *j, jinja_operator op, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool overflows = false;
    if (op == JINJA_ADD) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (op == JINJA_SUBTRACT) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (op == JINJA_MULTIPLY || (op == JINJA_FLOOR_DIVIDE && b == -1)) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (op == JINJA_POWER) {
        result = whole_power(a, b, &overflows);
    } else if (b && b != -1) {
        const bool rounds = a % b && (a < 0) != (b < 0);
        result = op == JINJA_MODULO ? a % b + (rounds ? b : 0) : a / b - rounds;
    }
    if (overflows) weir_jinja_stop(j, WEIR_E_LIMIT, "an integer needs more than 64 bits");
    return jinja_int(result);
}

/* Without pow(), whose last bit differs between C libraries. */
static double real_power(jinja *j, double base, double exponent)
{
    if (exponent == 0.5 && base >= 0) return sqrt(base);
    if (exponent != floor(exponent) || fabs(exponent) > INT32_MAX)
        weir_jinja_fail(j, "an exponent must be 0.5 or a whole number of 32 bits");
    double power = 1;
    for (uint32_t rest = (uint32_t)fabs(exponent); rest; rest /= 2) {
        if (rest & 1) power *= base;
        base *= base;
    }
    return exponent < 0 ? 1 / power : power;
}

static double operate_on_reals(jinja *j, jinja_operator op, double a, double b)
{
    switch (op) {
    case JINJA_ADD: return a + b;
    case JINJA_SUBTRACT: return a - b;
    case JINJA_MULTIPLY: return a * b;
    case JINJA_DIVIDE: return a / b;
    case JINJA_POWER: return real_power(j, a, b);
    default: break;
    }
    double rest = fmod(a, b);
    rest = rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    return op == JINJA_MODULO ? rest : copysign(round((a - rest) / b), a / b);
}

static jinja_value operate_on_numbers(jinja *j, jinja_operator op, jinja_value a, jinja_value b)
{
    const bool divides = op == JINJA_DIVIDE || op == JINJA_FLOOR_DIVIDE || op == JINJA_MODULO;
    const bool inverts = op == JINJA_POWER && jinja_real(b) < 0;
    if ((divides && jinja_real(b) == 0) || (inverts && jinja_real(a) == 0))
        weir_jinja_fail(j, "division by zero");
    if (jinja_is_whole(a) && jinja_is_whole(b) && op != JINJA_DIVIDE && !inverts)
        return operate_on_wholes(j, op, a.integer, b.integer);
    return jinja_float(operate_on_reals(j, op, jinja_real(a), jinja_real(b)));
}

/* Grows into the spare room after `a`, as a string does. */
static jinja_value add_arrays(jinja *j, jinja_value a, jinja_value b)
{
    uint32_t room = 0;
    jinja_spend(j, b.length);
    while (room < b.length && a.items[a.length + room].type == JINJA_SPARE) room++;
    if (room < b.length) {
        const uint64_t capacity = ((uint64_t)a.length + b.length) * 3 / 2;
        jinja_value *items = weir_jinja_list(j, capacity).items;
        for (size_t i = a.length; i < capacity; i++) items[i].type = JINJA_SPARE;
        a.items = memcpy(items, a.items, a.length * sizeof *items);
    }
    for (uint32_t i = 0; i < b.length; i++) jinja_push(&a, b.items[i]);
    return a;
}

static jinja_value add_strings(jinja *j, jinja_value a, jinja_value b)
{
    if (!a.is_markup && !b.is_markup) return weir_jinja_concatenate(j, a, b);
    jinja_value sum = weir_jinja_concatenate(j, weir_jinja_escape(j, a), weir_jinja_escape(j, b));
    sum.is_markup = true;
    return sum;
}

static jinja_value repeat(jinja *j, jinja_value v, int64_t count)
{
    const size_t start = j->text.length;
    jinja_value result;
    if (v.type == JINJA_STRING) {
        weir_jinja_put_repeated(j, v, count);
        result = weir_jinja_take(j, start);
    } else {
        const uint64_t n = weir_saturating_mul(v.length, (uint64_t)WEIR_MAX(count, 0));
        result = weir_jinja_list(j, n);
        for (uint64_t i = 0; i < n; i++) jinja_push(&result, v.items[i % v.length]);
    }
    result.type = v.type;
    result.is_markup = v.is_markup;
    return result;
}

static bool contains(jinja *j, jinja_value whole, jinja_value part)
{
    if (whole.type == JINJA_STRING)
        return weir_jinja_search(j, whole, 0, weir_jinja_text(j, part)) != SIZE_MAX;
    if (whole.type == JINJA_DICT || whole.type == JINJA_KEYS) {
        weir_jinja_check_key(j, part);
        return weir_jinja_find(j, whole, part) != NULL;
    }
    const jinja_value items = weir_jinja_iterate(j, whole);
    for (uint32_t i = 0; i < items.length; i++) {
        jinja_spend(j, 1);
        if (!weir_jinja_equal(j, weir_jinja_item(items, i), part)) continue;
        if (whole.type == JINJA_GENERATOR) *whole.n_read -= items.length - 1 - i;
        return true;
    }
    return false;
}

static bool holds(jinja *j, jinja_operator op, jinja_value a, jinja_value b)
{
    if (op == JINJA_IN || op == JINJA_NOT_IN) return contains(j, b, a) == (op == JINJA_IN);
    if (op == JINJA_EQUAL || op == JINJA_UNEQUAL)
        return weir_jinja_equal(j, a, b) == (op == JINJA_EQUAL);
    const int order = weir_jinja_compare(j, a, b);
    if (!order) return op == JINJA_AT_MOST || op == JINJA_AT_LEAST;
    return order == (op == JINJA_LESS || op == JINJA_AT_MOST ? -1 : 1);
}

jinja_value weir_jinja_operate(jinja *j, jinja_operator op, jinja_value a, jinja_value b)
{
    static const char *const signs[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (op >= JINJA_EQUAL) return jinja_bool(holds(j, op, a, b));
    if (op == JINJA_JOIN)
        return weir_jinja_concatenate(j, weir_jinja_to_string(j, a), weir_jinja_to_string(j, b));
    if (jinja_is_number(a) && jinja_is_number(b)) return operate_on_numbers(j, op, a, b);
    if (op == JINJA_MULTIPLY && jinja_is_whole(a) && (b.type == JINJA_STRING || jinja_is_array(b)))
        return repeat(j, b, a.integer);
    if (a.type == JINJA_STRING || jinja_is_array(a)) {
        if (op == JINJA_MULTIPLY && jinja_is_whole(b)) return repeat(j, a, b.integer);
        if (op == JINJA_MODULO && a.type == JINJA_STRING) return weir_jinja_interpolate(j, a, b);
        if (op == JINJA_ADD && a.type == b.type)
            return a.type == JINJA_STRING ? add_strings(j, a, b) : add_arrays(j, a, b);
    }
    if (a.type == JINJA_UNDEFINED || b.type == JINJA_UNDEFINED)
        weir_jinja_misuse(j, a.type == JINJA_UNDEFINED ? a : b, "be an operand");
    weir_jinja_fail(j, "%s %s %s is not possible", weir_jinja_type_name(a), signs[op],
                    weir_jinja_type_name(b));
}

/* ---- Parts of a value ---- */

static jinja_value find_item(jinja *j, jinja_value v, jinja_value key)
{
    if (v.type == JINJA_DICT) {
        const jinja_value *found = weir_jinja_find(j, v, key);
        return found ? *found : JINJA_NO_VALUE;
    }
    if (!jinja_is_whole(key) || v.type < JINJA_STRING || v.type > JINJA_RANGE)
        return JINJA_NO_VALUE;
    const int64_t i = key.integer < 0 ? key.integer + weir_jinja_length(j, v) : key.integer;
    if (i < 0) return JINJA_NO_VALUE;
    if (v.type != JINJA_STRING)
        return i < v.length ? weir_jinja_item(v, (uint32_t)i) : JINJA_NO_VALUE;
    const size_t at = weir_jinja_offset(j, v, (uint64_t)i);
    if (at == v.length) return JINJA_NO_VALUE;
    const size_t end = weir_jinja_next(v, at, NULL);
    jinja_spend_bytes(j, end - at);
    return jinja_substring(v, at, end);
}

static jinja_value find_attribute(jinja *j, jinja_value v, jinja_value name)
{
    if (name.type != JINJA_STRING) return JINJA_NO_VALUE;
    if (v.type == JINJA_NAMESPACE) return find_item(j, v.fields->dict, name);
    if (v.type == JINJA_LOOP) return weir_jinja_loop_attribute(j, v, jinja_span(name));
    return weir_jinja_method(j, v, jinja_span(name));
}

static jinja_value find_part(jinja *j, jinja_value v, jinja_value key, bool prefers_item)
{
    if (v.type == JINJA_UNDEFINED) weir_jinja_misuse(j, v, "have attributes or items");
    jinja_value part = (prefers_item ? find_item : find_attribute)(j, v, key);
    if (part.type == JINJA_ABSENT) part = (prefers_item ? find_attribute : find_item)(j, v, key);
    if (part.type != JINJA_ABSENT) return part;
    return jinja_undefined(key.type == JINJA_STRING ? jinja_span(key) : weir_span_of("an item"));
}

jinja_value weir_jinja_attribute(jinja *j, jinja_value v, jinja_value name)
{
    return find_part(j, v, name, false);
}

jinja_value weir_jinja_subscript(jinja *j, jinja_value v, jinja_value key)
{
    return find_part(j, v, key, true);
}

/* From 0 to n going forwards, and from -1 to n - 1 going backwards. */
static int64_t clamp_bound(jinja *j, jinja_value bound, int64_t n, int64_t step, bool is_start)
{
    const int64_t least = step < 0 ? -1 : 0, most = n + least;
    if (!jinja_is_given(bound)) return is_start == (step > 0) ? least : most;
    const int64_t i = weir_jinja_whole(j, bound) + (bound.integer < 0 ? n : 0);
    return WEIR_MAX(least, WEIR_MIN(i, most));
}

jinja_value weir_jinja_slice(jinja *j, jinja_value v, const jinja_value bounds[3])
{
    if (v.type < JINJA_STRING || v.type > JINJA_RANGE) weir_jinja_misuse(j, v, "be sliced");
    int64_t step = jinja_is_given(bounds[2]) ? weir_jinja_whole(j, bounds[2]) : 1;
    step = WEIR_MAX(-INT32_MAX, WEIR_MIN(step, INT32_MAX));
    if (!step) weir_jinja_fail(j, "a slice's step is zero");
    const int64_t n = weir_jinja_length(j, v), start = clamp_bound(j, bounds[0], n, step, true);
    const int64_t stop = clamp_bound(j, bounds[1], n, step, false);
    const int64_t count = WEIR_MAX(0, (stop - start + step - (step > 0 ? 1 : -1)) / step);
    if (v.type == JINJA_RANGE)
        return (jinja_value){JINJA_RANGE, .length = (uint32_t)count,
                             .integer = weir_jinja_item(v, (uint32_t)WEIR_MAX(start, 0)).integer,
                             .step = (int64_t)((uint64_t)v.step * (uint64_t)step)};
    if (step == 1 && v.type == JINJA_STRING)
        return jinja_substring(v, weir_jinja_offset(j, v, (uint64_t)start),
                               weir_jinja_offset(j, v, (uint64_t)(start + count)));
    if (step == 1)
        return (jinja_value){v.type, .length = (uint32_t)count, .items = v.items + start};
    const jinja_value all = weir_jinja_iterate(j, v);
    jinja_value some = weir_jinja_list(j, (uint64_t)count);
    for (int64_t i = 0; i < count; i++) jinja_push(&some, all.items[start + i * step]);
    if (v.type == JINJA_STRING) some = weir_jinja_join(j, some, jinja_word(""));
    some.type = v.type;
    some.is_markup = v.is_markup;
    return some;
}

/* A merge sort of the places. */
jinja_value weir_jinja_sort(jinja *j, jinja_value items, jinja_value keys, bool descending)
{
    const size_t n = items.length;
    uint32_t *order = weir_jinja_allocate(j, 2 * n, sizeof *order), *merged = order + n;
    for (uint32_t i = 0; i < n; i++) order[i] = i;
    for (size_t width = 1; width < n; width *= 2) {
        jinja_spend(j, n);
        for (size_t at = 0; at < n;) {
            const size_t middle = WEIR_MIN(at + width, n), end = WEIR_MIN(middle + width, n);
            for (size_t left = at, right = middle; at < end; at++) {
                const bool takes_right =
                    left == middle ||
                    (right < end && weir_jinja_compare(j, weir_jinja_item(keys, order[right]),
                                                       weir_jinja_item(keys, order[left])) ==
                                        (descending ? 1 : -1));
                merged[at] = order[takes_right ? right++ : left++];
            }
        }
        memcpy(order, merged, n * sizeof *order);
    }
    jinja_value sorted = weir_jinja_list(j, n);
    for (size_t i = 0; i < n; i++) jinja_push(&sorted, weir_jinja_item(items, order[i]));
    return sorted;
}

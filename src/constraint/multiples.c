#include "constraint/multiples.h"

#include <math.h>

#include "base/numbers.h"

enum { PRECISION = 15, WIDTH = 18, USUAL_SCALE = 6, MOST_TRIES = 64 };
enum { START, SIGNED, WHOLE, FRACTION };

/* A step that leaves only 0. */
#define HUGE_STEP INT64_C(1000000000000000000)

static int64_t ten_to(int n) { return (int64_t)weir_ten_to(n); }

static int64_t times(int64_t a, int64_t b)
{
    return (int64_t)WEIR_MIN(weir_saturating_mul((uint64_t)a, (uint64_t)b), HUGE_STEP);
}

static int64_t common_multiple(int64_t a, int64_t b)
{
    int64_t divisor = a;
    for (int64_t rest = b, next; rest; divisor = rest, rest = next) next = divisor % rest;
    return times(a / divisor, b);
}

/* As Python's jsonschema tests it, and then as pydantic does. */
static bool divides(double divisor, double value)
{
    const double quotient = value / divisor;
    return quotient == floor(quotient) && fabs(value - quotient * divisor) <= 1e-9;
}

bool weir_is_multiple(const weir_json *value, const weir_json *step, bool is_wide)
{
    double x, divisor;
    if (!weir_json_double(value, &x) || !weir_json_double(step, &divisor) || fabs(x) >= 0x1p53)
        return is_wide;
    if (divisor == floor(divisor) && x == floor(x)) return fmod(x, divisor) == 0;
    return is_wide ? fabs(remainder(x / divisor, 1)) < 1e-6 : divides(divisor, x);
}

void weir_multiples_narrow(weir_multiples *m, const weir_json *number)
{
    double value = INFINITY;
    weir_json_double(number, &value);
    int scale = 0;
    while (scale < PRECISION &&
           round(value * (double)ten_to(scale)) / (double)ten_to(scale) != value)
        scale++;
    const double units = round(value * (double)ten_to(scale));
    const bool is_exact = units >= 1 && units < 0x1p53 && units / (double)ten_to(scale) == value;
    const bool is_second_divisor = scale && m->divisor != 0 && m->divisor != value;
    const int common = WEIR_MAX(scale, m->scale);
    const int64_t step =
        is_exact && !is_second_divisor ? times((int64_t)units, ten_to(common - scale)) : HUGE_STEP;
    m->step = m->step ? common_multiple(times(m->step, ten_to(common - m->scale)), step) : step;
    m->scale = (uint8_t)common;
    if (scale) m->divisor = value;
}

/* The least number of units that is no less than `d`, kept within one past `limit`. */
static int64_t round_up(weir_decimal d, int scale, int64_t limit)
{
    const int n_dropped = WIDTH - d.exponent - scale;
    if (!d.digits) return 0;
    uint64_t units = n_dropped > WIDTH ? 0 : d.digits / weir_ten_to(WEIR_MAX(n_dropped, 0));
    units += !d.negative && (n_dropped > WIDTH || d.digits % weir_ten_to(WEIR_MAX(n_dropped, 0)));
    const int64_t size = (int64_t)WEIR_MIN(units, (uint64_t)limit + !d.negative);
    return d.negative ? -size : size;
}

/* Whether a magnitude from `low` to `high` will do. Unless `unit` is 0, it must not divide that. */
static bool has_some(const weir_multiples *m, bool negative, int64_t low, int64_t high,
                     int64_t unit)
{
    low = WEIR_MAX(low, negative ? WEIR_MAX(-m->most, 1) : m->least);
    high = WEIR_MIN(high, negative ? -m->least : m->most);
    int64_t units = (low + m->step - 1) / m->step * m->step;
    for (int i = 0; i < MOST_TRIES && units <= high; i++, units += m->step)
        if ((!unit || units % unit) &&
            (m->divisor == 0 || divides(m->divisor, (double)units / (double)ten_to(m->scale))))
            return true;
    return false;
}

/* Whether some number starts with the numeral. */
static bool can_end(const weir_numeral *n, const weir_multiples *m)
{
    const int64_t digits = (int64_t)n->digits;
    const int64_t unit = ten_to(m->scale - (n->part == FRACTION ? n->n_in_part : 0));
    const bool must_go_on =
        m->is_canonical && (n->part != FRACTION || !n->n_in_part || digits % 10 == 0);
    const int64_t shunned = must_go_on ? unit : 0;
    for (int64_t size = unit; times(digits, size) < HUGE_STEP; size *= 10) {
        if (has_some(m, n->negative, digits * size, (digits + 1) * size - 1, shunned)) return true;
        if (n->part == FRACTION || !digits || size == HUGE_STEP) break;
    }
    return false;
}

static bool can_begin(const weir_multiples *m, bool negative)
{
    for (uint64_t digit = 0; digit <= 9; digit++)
        if (can_end(&(weir_numeral){.digits = digit, .part = WHOLE, .negative = negative}, m))
            return true;
    return false;
}

bool weir_multiples_bound(weir_multiples *m, const weir_range *range)
{
    if (!m->step) m->step = 1, m->scale = USUAL_SCALE;
    if (range->is_whole) {
        m->step = common_multiple(m->step, ten_to(m->scale));
        if (m->step < HUGE_STEP) m->step /= ten_to(m->scale);
        m->scale = m->is_canonical = 0;
    } else if (!m->scale) {
        m->step = times(m->step, 10);
        m->scale = 1;
    }
    weir_decimal negated_most = range->most;
    negated_most.negative = !negated_most.negative;
    const int most_digits = range->is_whole && m->divisor == 0 ? WIDTH : PRECISION;
    for (int n_digits = PRECISION; n_digits <= most_digits; n_digits += WIDTH - PRECISION) {
        m->least = round_up(range->least, m->scale, ten_to(n_digits) - 1);
        m->most = -round_up(negated_most, m->scale, ten_to(n_digits) - 1);
        if (can_begin(m, false) || can_begin(m, true)) return true;
    }
    return false;
}

bool weir_multiple_take(weir_numeral *n, const weir_multiples *m, int c)
{
    if (c == '-' && n->part == START) {
        *n = (weir_numeral){.part = SIGNED, .negative = true};
        return can_begin(m, true);
    }
    if (c == '.' && n->part == WHOLE && m->scale) {
        n->part = FRACTION;
        return can_end(n, m);
    }
    const bool is_full =
        n->part == FRACTION ? n->n_in_part == m->scale : n->part == WHOLE && !n->digits;
    if (c < '0' || c > '9' || is_full || n->digits >= HUGE_STEP / 10) return false;
    n->digits = 10 * n->digits + (uint64_t)(c - '0');
    n->n_in_part += n->part == FRACTION;
    n->part = WEIR_MAX(n->part, WHOLE);
    return can_end(n, m);
}

bool weir_multiple_may_end(const weir_numeral *n, const weir_multiples *m)
{
    if (m->scale ? !n->n_in_part : n->part != WHOLE) return false;
    const int64_t units = (int64_t)n->digits * ten_to(m->scale - n->n_in_part);
    return !(m->is_canonical && n->digits % 10 == 0) && has_some(m, n->negative, units, units, 0);
}

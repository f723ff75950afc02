#include "constraint/numeral.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

enum {
    WIDTH = 19,         /* of weir_decimal's digits */
    PRECISION = 15,     /* of a number that is not an integer */
    MAX_EXPONENT = 307, /* either way; a double has its full precision throughout */
    LONG_PART = 21,     /* digits after which a part goes on only if the range needs it */
    MAX_POWER_DIGITS = 3,
};
enum { START, SIGNED, WHOLE, FRACTION, POWER_START, POWER };

uint64_t weir_ten_to(int n)
{
    uint64_t power = 1;
    while (n-- > 0) power *= 10;
    return power;
}

/* ---- Decimals ---- */

static weir_decimal from_whole(uint64_t magnitude, bool negative)
{
    weir_decimal d = {magnitude, WIDTH - 1, negative && magnitude};
    for (; d.digits && d.digits < weir_ten_to(WIDTH - 1); d.exponent--) d.digits *= 10;
    return d;
}

static weir_decimal tiniest(bool negative)
{
    return (weir_decimal){weir_ten_to(WIDTH - 1), -MAX_EXPONENT, negative};
}

static int compare_magnitudes(weir_decimal a, weir_decimal b)
{
    if (a.digits && b.digits && a.exponent != b.exponent) return a.exponent - b.exponent;
    return (a.digits > b.digits) - (a.digits < b.digits);
}

static int compare(weir_decimal a, weir_decimal b)
{
    if (a.negative != b.negative) return a.negative ? -1 : 1;
    return a.negative ? compare_magnitudes(b, a) : compare_magnitudes(a, b);
}

static weir_decimal negated(weir_decimal d)
{
    d.negative = d.digits && !d.negative;
    return d;
}

/* Neither conversion has a decimal point for the locale to change. */
static double to_double(weir_decimal d)
{
    char text[40];
    snprintf(text, sizeof text, "%s%" PRIu64 "e%d", d.negative ? "-" : "", d.digits,
             d.exponent - (WIDTH - 1));
    return strtod(text, NULL);
}

static weir_decimal nearest(double value)
{
    char text[48];
    snprintf(text, sizeof text, "%.*e", PRECISION - 1, value);
    weir_decimal d = {.negative = value < 0};
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9') d.digits = d.digits * 10 + (uint64_t)(*at - '0');
    d.digits *= weir_ten_to(WIDTH - PRECISION);
    d.exponent = (int16_t)strtol(at + 1, NULL, 10);
    return d;
}

static weir_decimal next_above(weir_decimal d)
{
    const uint64_t unit = weir_ten_to(WIDTH - PRECISION), first = weir_ten_to(WIDTH - 1);
    if (!d.digits) return tiniest(false);
    d.digits = d.negative ? d.digits - unit : d.digits + unit;
    if (d.digits == 10 * first) return (weir_decimal){first, (int16_t)(d.exponent + 1), false};
    if (d.digits >= first) return d;
    if (d.exponent == -MAX_EXPONENT) return (weir_decimal){0};
    return (weir_decimal){10 * first - unit, (int16_t)(d.exponent - 1), true};
}

/* ---- JSON numbers ---- */

static double double_of(const weir_json *number)
{
    double value;
    if (weir_json_double(number, &value)) return value;
    return number->text[0] == '-' ? -INFINITY : INFINITY;
}

/* For a number that is written as an integer of up to WIDTH digits. */
static bool read_integer(const weir_json *number, uint64_t *magnitude, bool *negative)
{
    *negative = number->text[0] == '-';
    *magnitude = 0;
    if (number->length - *negative > WIDTH) return false;
    for (uint32_t i = *negative; i < number->length; i++) {
        if (number->text[i] < '0' || number->text[i] > '9') return false;
        *magnitude = *magnitude * 10 + (uint64_t)(number->text[i] - '0');
    }
    return true;
}

/* Takes the integer part. False if that has more than WIDTH digits. */
static bool truncate_number(const weir_json *number, uint64_t *magnitude, bool *negative)
{
    if (read_integer(number, magnitude, negative)) return true;
    const double size = fabs(double_of(number));
    *magnitude = size < 1e19 ? (uint64_t)size : 0;
    return size < 1e19;
}

int weir_number_compare(const weir_json *a, const weir_json *b)
{
    const double left = double_of(a), right = double_of(b);
    if (left != right) return left < right ? -1 : 1;
    uint64_t x, y; /* large integers can differ and have one double */
    bool x_negative, y_negative;
    if (!truncate_number(a, &x, &x_negative) || !truncate_number(b, &y, &y_negative)) return 0;
    return compare(from_whole(x, x_negative), from_whole(y, y_negative));
}

bool weir_number_is_whole(const weir_json *number)
{
    const double value = double_of(number);
    return isfinite(value) && value == floor(value);
}

/* ---- Ranges ---- */

weir_range weir_range_of_all(bool is_whole)
{
    const weir_decimal most =
        is_whole ? from_whole(weir_ten_to(WIDTH) - 1, false)
                 : (weir_decimal){weir_ten_to(WIDTH) - weir_ten_to(WIDTH - PRECISION), MAX_EXPONENT,
                                  false};
    return (weir_range){negated(most), most, is_whole};
}

/* Lies outside every range. */
static weir_decimal beyond(bool negative)
{
    return (weir_decimal){weir_ten_to(WIDTH - 1), MAX_EXPONENT + 1, negative};
}

/* These two give the least number that meets a lower bound, which `flip` negates first. */
static weir_decimal least_integer(const weir_json *bound, bool flip, bool exclusive)
{
    uint64_t magnitude;
    bool negative;
    if (!truncate_number(bound, &magnitude, &negative)) return beyond(negative != flip);
    const bool whole = weir_number_is_whole(bound);
    negative = negative != flip && (magnitude || !whole);
    if (negative) return from_whole(magnitude - (whole && exclusive), true);
    magnitude += !whole || exclusive;
    return magnitude < weir_ten_to(WIDTH) ? from_whole(magnitude, false) : beyond(false);
}

static weir_decimal least_decimal(const weir_json *bound, bool flip, bool exclusive)
{
    const double value = flip ? -double_of(bound) : double_of(bound);
    if (fabs(value) >= to_double(beyond(false))) return beyond(value < 0);
    if (value != 0 && fabs(value) < to_double(tiniest(false)))
        return value < 0 ? (weir_decimal){0} : tiniest(false);
    /* A validator may compare our double with a large integer that has none of its own. */
    uint64_t magnitude;
    bool negative;
    if (read_integer(bound, &magnitude, &negative)) exclusive |= (uint64_t)fabs(value) != magnitude;
    const weir_decimal d = nearest(value);
    return to_double(d) < value || (exclusive && to_double(d) == value) ? next_above(d) : d;
}

bool weir_range_narrow(weir_range *range, const weir_json *bound, bool is_upper, bool exclusive)
{
    const weir_decimal d = range->is_whole ? least_integer(bound, is_upper, exclusive)
                                           : least_decimal(bound, is_upper, exclusive);
    if (is_upper && compare(negated(d), range->most) < 0) range->most = negated(d);
    if (!is_upper && compare(d, range->least) > 0) range->least = d;
    return compare(range->least, range->most) <= 0;
}

/* ---- Numerals ---- */

/* The magnitudes that the range has with one sign. Zero is never negative. */
typedef struct {
    weir_decimal least, most;
} side;

static bool side_of(const weir_range *range, bool negative, side *s)
{
    if (negative)
        *s = (side){range->most.negative ? range->most : tiniest(false), range->least};
    else
        *s = (side){range->least.negative ? (weir_decimal){0} : range->least, range->most};
    return negative ? range->least.negative : !range->most.negative;
}

static int precision_of(const weir_range *range) { return range->is_whole ? WIDTH : PRECISION; }

static weir_decimal value_of(const weir_numeral *n, int exponent)
{
    return (weir_decimal){n->digits, (int16_t)exponent, false};
}

static bool holds(const side *s, weir_decimal d)
{
    return compare_magnitudes(s->least, d) <= 0 && compare_magnitudes(d, s->most) <= 0;
}

/* Whether the side has a number that starts with the digits so far, at that exponent. */
static bool reaches(const weir_numeral *n, const side *s, int exponent)
{
    const weir_decimal low = value_of(n, exponent);
    const weir_decimal high = {low.digits + (weir_ten_to(WIDTH - n->n_significant) - 1),
                               low.exponent, false};
    return compare_magnitudes(s->least, high) <= 0 && compare_magnitudes(low, s->most) <= 0;
}

/* Whether it has one that starts with "0." and that many zeros. */
static bool reaches_past_zeros(const side *s, int n_zeros)
{
    return !s->least.digits || s->least.exponent < -n_zeros;
}

static bool add_digit(weir_numeral *n, const weir_range *range, int digit)
{
    n->n_in_part++;
    if (!n->digits && !digit) return true;
    if (++n->n_significant > precision_of(range)) return !digit;
    n->digits += (uint64_t)digit * weir_ten_to(WIDTH - n->n_significant);
    return true;
}

static bool take_whole_digit(weir_numeral *n, const weir_range *range, const side *s, int digit)
{
    if (n->n_in_part && !n->digits) return false; /* nothing follows a leading zero */
    if (n->n_in_part >= LONG_PART && reaches(n, s, n->exponent)) return false;
    n->part = WHOLE;
    n->exponent = (int16_t)n->n_in_part;
    if (!add_digit(n, range, digit)) return false;
    if (!n->digits) return range->is_whole ? holds(s, value_of(n, 0)) : reaches_past_zeros(s, 0);
    const int exponent = s->least.digits ? WEIR_MAX(n->exponent, s->least.exponent) : n->exponent;
    return reaches(n, s, exponent) || reaches(n, s, exponent + 1);
}

static bool take_fraction_digit(weir_numeral *n, const side *s, const weir_range *range, int digit)
{
    if (n->n_in_part && n->n_significant >= PRECISION) return false;
    if (!n->digits) n->exponent = (int16_t)(-1 - n->n_in_part);
    if (!add_digit(n, range, digit)) return false;
    if (n->digits) return n->exponent >= -MAX_EXPONENT && reaches(n, s, n->exponent);
    const bool needs_more_zeros = s->most.digits && s->most.exponent < -n->n_in_part;
    return reaches_past_zeros(s, n->n_in_part) && (n->n_in_part < LONG_PART || needs_more_zeros);
}

/* The powers of that sign, as magnitudes, that put the digits within the side. */
static bool powers_of(const weir_numeral *n, const side *s, bool negative, int *least, int *most)
{
    if (!n->digits || !s->most.digits) return false;
    const int low =
        (s->least.digits ? s->least.exponent + (n->digits < s->least.digits) : -MAX_EXPONENT) -
        n->exponent;
    const int high = s->most.exponent - (n->digits > s->most.digits) - n->exponent;
    *least = WEIR_MAX(negative ? -high : low, 0);
    *most = negative ? -low : high;
    return *least <= *most;
}

static bool take_power_digit(weir_numeral *n, const side *s, int digit)
{
    int least, most;
    if (!powers_of(n, s, n->power_is_negative, &least, &most)) return false;
    n->part = POWER;
    n->power = (uint16_t)(n->power * 10 + digit);
    n->n_in_part++;
    for (int more = 0, scale = 1; n->n_in_part + more <= MAX_POWER_DIGITS; more++, scale *= 10)
        if (n->power * scale <= most && (n->power + 1) * scale > least) return true;
    return false;
}

static bool begin_part(weir_numeral *n, uint32_t part)
{
    n->part = part;
    n->n_in_part = 0;
    return true;
}

bool weir_numeral_take(weir_numeral *n, const weir_range *range, int c)
{
    const int digit = c - '0';
    const bool is_digit = digit >= 0 && digit <= 9;
    if (!is_digit && c != '-' && c != '+' && c != '.' && c != 'e' && c != 'E') return false;
    side s;
    int least, most;
    if (n->part == START) n->negative = c == '-';
    if (!side_of(range, n->negative, &s)) return false;
    if (is_digit && n->part <= WHOLE) return take_whole_digit(n, range, &s, digit);
    if (is_digit && n->part == FRACTION) return take_fraction_digit(n, &s, range, digit);
    if (is_digit) return take_power_digit(n, &s, digit);
    if (n->part == START) return c == '-' && begin_part(n, SIGNED);
    if (c == '-' || c == '+') {
        n->power_is_negative = c == '-';
        return n->part == POWER_START && powers_of(n, &s, c == '-', &least, &most) &&
               begin_part(n, POWER);
    }
    if (range->is_whole || !n->n_in_part || n->part > FRACTION) return false;
    if (c == '.')
        return n->part == WHOLE && (!n->digits || reaches(n, &s, n->exponent)) &&
               begin_part(n, FRACTION);
    return (powers_of(n, &s, false, &least, &most) || powers_of(n, &s, true, &least, &most)) &&
           begin_part(n, POWER_START);
}

bool weir_numeral_may_end(const weir_numeral *n, const weir_range *range)
{
    side s;
    if (!n->n_in_part || range->is_whole != (n->part == WHOLE)) return false;
    const int exponent = n->exponent + (n->power_is_negative ? -n->power : n->power);
    return side_of(range, n->negative, &s) && (!n->digits || exponent >= -MAX_EXPONENT) &&
           holds(&s, value_of(n, exponent));
}

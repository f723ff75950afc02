#include "base/decimal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* digits * 10^exponent */
typedef struct {
    unsigned long long digits;
    int exponent;
} decimal;

static bool reads_back(decimal d, double number)
{
    char text[48];
    snprintf(text, sizeof text, "%llue%d", d.digits, d.exponent);
    return strtod(text, NULL) == number;
}

/* Takes only the digits from printf, whose decimal point follows the locale. */
static decimal rounded(double number, int n_digits)
{
    char text[48];
    snprintf(text, sizeof text, "%.*e", n_digits - 1, number);
    decimal d = {0};
    const char *c = text;
    for (; *c != 'e'; c++)
        if (*c >= '0' && *c <= '9') d.digits = d.digits * 10 + (unsigned)(*c - '0');
    d.exponent = (int)strtol(c + 1, NULL, 10) - (n_digits - 1);
    return d;
}

static decimal shortest(double number)
{
    enum { ALWAYS_ENOUGH = 17 };
    for (int n_digits = 1; n_digits < ALWAYS_ENOUGH; n_digits++) {
        decimal d = rounded(number, n_digits);
        if (reads_back(d, number)) return d;
        d.digits++; /* a power of two is further from the double above than from the one below */
        if (reads_back(d, number)) return d;
    }
    return rounded(number, ALWAYS_ENOUGH);
}

void weir_decimal_write(weir_buffer *out, double number)
{
    static const char zeros[] = "0000000000000000";
    const decimal d = shortest(fabs(number));
    char digits[24];
    const int n = snprintf(digits, sizeof digits, "%llu", d.digits);
    const int point = n + d.exponent; /* digits before the decimal point */
    if (signbit(number)) weir_buffer_append_text(out, "-");
    if (point < -3 || point > 16)
        weir_buffer_printf(out, "%c%s%se%+03d", digits[0], n > 1 ? "." : "", digits + 1, point - 1);
    else if (point <= 0)
        weir_buffer_printf(out, "0.%.*s%s", -point, zeros, digits);
    else if (point >= n)
        weir_buffer_printf(out, "%s%.*s.0", digits, point - n, zeros);
    else
        weir_buffer_printf(out, "%.*s.%s", point, digits, digits + point);
}

#include "os/windows/libc.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#undef strerror
const char *weir_strerror(int code)
{
    switch (code) {
    case EBUSY:
    case EWOULDBLOCK: return "Another program is using it";
    case EADDRINUSE: return "Address already in use";
    case EADDRNOTAVAIL: return "Cannot assign requested address";
    default: return strerror(code); /* in a buffer of this thread's */
    }
}

/* MinGW's own round more than once. In a type over twice as wide the product is exact. An inexact
 * sum is moved to whichever neighbour is odd, so that narrowing it cannot meet a false tie. */
#define FUSED(narrow, wide, bits)                                                                  \
    const wide product = (wide)a * b;                                                              \
    union {                                                                                        \
        wide value;                                                                                \
        bits pattern;                                                                              \
    } sum = {product + c};                                                                         \
    const wide of_c = sum.value - product, lost = (product - (sum.value - of_c)) + (c - of_c);     \
    if ((lost > 0 || lost < 0) && !(sum.pattern & 1))                                              \
        sum.pattern += (lost > 0) == (sum.value > 0) ? 1 : -1;                                     \
    return (narrow)sum.value

double fma(double a, double b, double c) { FUSED(double, __float128, __int128); }
float fmaf(float a, float b, float c) { FUSED(float, double, int64_t); }

/* With a rolling hash, so that a template cannot make a search quadratic by repeating itself. */
void *memmem(const void *text, size_t length, const void *part, size_t part_length)
{
    const uint64_t base = 257, prime = UINT64_C(0xfffffffb);
    const unsigned char *bytes = text, *wanted = part;
    if (part_length > length) return NULL;
    uint64_t goal = 0, hash = 0, first_weight = 1;
    for (size_t i = 0; i < part_length; i++) {
        goal = (goal * base + wanted[i]) % prime;
        hash = (hash * base + bytes[i]) % prime;
        first_weight = first_weight * base % prime;
    }
    for (size_t at = 0;; at++) {
        if (hash == goal && !memcmp(bytes + at, part, part_length)) return (void *)(bytes + at);
        if (at + part_length == length) return NULL;
        hash = (hash * base + bytes[at + part_length] + (prime - first_weight) * bytes[at]) % prime;
    }
}

/* Windows' own takes only the years 1970 to 3000, and the calendar repeats every 400. */
struct tm *gmtime_r(const time_t *moment, struct tm *parts)
{
    const time_t cycle = INT64_C(146097) * 24 * 60 * 60;
    const time_t n_cycles = *moment / cycle - (*moment % cycle < 0);
    if (llabs(n_cycles) > INT_MAX / 401 || gmtime_s(parts, &(time_t){*moment - n_cycles * cycle}))
        return NULL;
    parts->tm_year += (int)n_cycles * 400;
    return parts;
}

static int days_in(int year) { return 365 + (year % 4 == 0 && (year % 100 || year % 400 == 0)); }

/* One of strftime's conversions. An ISO week belongs to the year of its Thursday. */
static void convert(char kind, const struct tm *t, char text[32])
{
    const int year = t->tm_year + 1900, weekday = (t->tm_wday + 6) % 7;
    int iso_year = year, thursday = t->tm_yday - weekday + 3;
    if (thursday < 0) thursday += days_in(--iso_year);
    if (thursday >= days_in(iso_year)) thursday -= days_in(iso_year++);
    switch (kind) {
    case 'C': snprintf(text, 32, "%02d", year / 100); break;
    case 'D': strftime(text, 32, "%m/%d/%y", t); break;
    case 'e': snprintf(text, 32, "%2d", t->tm_mday); break;
    case 'F': strftime(text, 32, "%Y-%m-%d", t); break;
    case 'g': snprintf(text, 32, "%02d", iso_year % 100); break;
    case 'G': snprintf(text, 32, "%d", iso_year); break;
    case 'n': snprintf(text, 32, "\n"); break;
    case 'R': strftime(text, 32, "%H:%M", t); break;
    case 't': snprintf(text, 32, "\t"); break;
    case 'T': strftime(text, 32, "%H:%M:%S", t); break;
    case 'u': snprintf(text, 32, "%d", weekday + 1); break;
    case 'V': snprintf(text, 32, "%02d", thursday / 7 + 1); break;
    case 'y': snprintf(text, 32, "%02d", year % 100); break;
    case 'Y': snprintf(text, 32, "%d", year); break;
    default:
#pragma push_macro("strftime")
#undef strftime
        text[strftime(text, 32, (const char[]){'%', kind, 0}, t)] = '\0';
#pragma pop_macro("strftime")
    }
}

/* Windows' own lacks what C99 added. */
size_t strftime(char *text, size_t capacity, const char *format, const struct tm *parts)
{
    size_t length = 0;
    for (const char *c = format; *c; c++) {
        char piece[32] = {*c};
        if (*c == '%' && c[1]) convert(*++c, parts, piece);
        const size_t n = strlen(piece);
        if (length + n >= capacity) return 0;
        memcpy(text + length, piece, n + 1);
        length += n;
    }
    return length;
}

/* MinGW's own takes some numbers just below a power of two for that power, though the doubles are
 * closer together there. */
double strtod(const char *text, char **end)
{
    int exponent;
    const double number = __mingw_strtod(text, end);
    return fabs(frexp(number, &exponent)) == 0.5 ? (double)__mingw_strtold(text, NULL) : number;
}

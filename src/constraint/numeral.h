/* Reads a JSON number a character at a time, and admits only what can still end within a range.
 *
 * An integer has at most 19 digits. Any other number has a fraction or an exponent, and at most 15
 * significant digits: such numbers compare as their doubles do, so a validator agrees with us. */
#ifndef WEIR_CONSTRAINT_NUMERAL_H
#define WEIR_CONSTRAINT_NUMERAL_H

#include "base/json.h"

uint64_t weir_ten_to(int n);

typedef struct {
    uint64_t digits;  /* 0, or exactly 19 of them */
    int16_t exponent; /* the power of ten of the first */
    bool negative;
} weir_decimal;

/* Inclusive, and both ends can be written. */
typedef struct {
    weir_decimal least, most;
    bool is_whole;
} weir_range;

weir_range weir_range_of_all(bool is_whole);
/* `bound` is a JSON number. False if nothing is left. */
bool weir_range_narrow(weir_range *range, const weir_json *bound, bool is_upper, bool exclusive);

/* Less than, equal to or greater than zero, as `a` is to `b`. */
int weir_number_compare(const weir_json *a, const weir_json *b);
bool weir_number_is_whole(const weir_json *number);

/* What has been read. Zero-initialise it. It has no padding. */
typedef struct {
    uint64_t digits;
    int16_t exponent;
    uint16_t n_significant;
    uint16_t n_in_part; /* digits of the whole part, the fraction or the power */
    uint16_t power;
    uint32_t part;
    uint16_t negative, power_is_negative;
} weir_numeral;

/* After false, the numeral is of no further use. */
bool weir_numeral_take(weir_numeral *numeral, const weir_range *range, int character);
bool weir_numeral_may_end(const weir_numeral *numeral, const weir_range *range);

#endif

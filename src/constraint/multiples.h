/* Reads a JSON number a character at a time, like numeral.h, but admits only multiples of a step.
 * They have no exponent and at most 15 digits; integers have 18 if nothing shorter fits.
 *
 * Many validators divide in floating point, and find that 0.07 is no multiple of 0.01. Only
 * numbers that pass there too are admitted. */
#ifndef WEIR_CONSTRAINT_MULTIPLES_H
#define WEIR_CONSTRAINT_MULTIPLES_H

#include "constraint/numeral.h"

typedef struct {
    int64_t least, most, step; /* in units of 10^-scale */
    double divisor;            /* a step that is not whole, or 0 */
    uint8_t scale;     /* the most decimals; 0 for integers, and else there is one at least */
    bool is_canonical; /* the last decimal is not 0 */
} weir_multiples;

/* Start with a step of 0, for any number. `number` is positive. */
void weir_multiples_narrow(weir_multiples *m, const weir_json *number);
/* Then this, once. False if nothing is left. */
bool weir_multiples_bound(weir_multiples *m, const weir_range *range);

/* Whether all validators find that one number is a multiple of another, or if `is_wide`, any. */
bool weir_is_multiple(const weir_json *value, const weir_json *step, bool is_wide);

bool weir_multiple_take(weir_numeral *numeral, const weir_multiples *m, int character);
bool weir_multiple_may_end(const weir_numeral *numeral, const weir_multiples *m);

#endif

/* Whole numbers in text, without the signs and blanks that strtoul lets pass. */
#ifndef WEIR_COMMON_DECIMAL_H
#define WEIR_COMMON_DECIMAL_H

#include <stdbool.h>
#include <stdint.h>

/* Reads decimal digits and moves `*text` past them. False if there are none, or above `most`. */
bool take_decimal(const char **text, uint64_t most, uint64_t *value);

#endif

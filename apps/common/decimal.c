#include "common/decimal.h"

bool take_decimal(const char **text, uint64_t most, uint64_t *value)
{
    const char *c = *text;
    uint64_t sum = 0;
    for (; *c >= '0' && *c <= '9'; c++) {
        const uint64_t digit = (uint64_t)(*c - '0');
        if (digit > most || sum > (most - digit) / 10) return false;
        sum = sum * 10 + digit;
    }
    if (c == *text) return false;
    *text = c;
    *value = sum;
    return true;
}

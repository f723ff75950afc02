#include "chat/base64.h"

#include <stdlib.h>
#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const uint8_t *bytes, size_t length)
{
    char *text = malloc((length + 2) / 3 * 4 + 1), *out = text;
    if (!text) return NULL;
    for (size_t at = 0; at < length; at += 3, out += 4) {
        const size_t n = length - at < 3 ? length - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < n; i++) group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        memset(out, '=', 4);
        for (size_t i = 0; i <= n; i++) out[i] = digits[group >> (18 - 6 * i) & 63];
    }
    *out = '\0';
    return text;
}

bool base64_decode(const char *text, uint8_t *bytes, size_t *length)
{
    uint32_t group = 0, n_bits = 0;
    *length = 0;
    for (const char *digit; *text && (digit = strchr(digits, *text)); text++) {
        group = group << 6 | (uint32_t)(digit - digits);
        if ((n_bits += 6) >= 8) bytes[(*length)++] = (uint8_t)(group >> (n_bits -= 8));
    }
    return !text[strspn(text, "=")];
}

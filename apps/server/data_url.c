#include "data_url.h"

#include <stdint.h>
#include <string.h>
#include <strings.h>

/* In either of RFC 4648's alphabets; -1 if it is no digit. */
static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

const char *data_url_decode(const char *url, size_t length, byte_buffer *out)
{
    static const char scheme[] = "data:", encoding[] = ";base64";
    if (length < strlen(scheme) || strncasecmp(url, scheme, strlen(scheme)))
        return "is not a data: URL; the server fetches no URLs and reads no files";
    const char *comma = memchr(url, ',', length);
    if (!comma || (size_t)(comma - url) < strlen(encoding) ||
        strncasecmp(comma - strlen(encoding), encoding, strlen(encoding)))
        return "must have the form data:image/png;base64,...";

    uint32_t bits = 0, n_bits = 0;
    bool is_padded = false;
    for (const char *c = comma + 1; c < url + length; c++) {
        is_padded |= *c == '=';
        if (*c && strchr("= \t\r\n", *c)) continue;
        const int value = digit_value(*c);
        if (value < 0 || is_padded) return "is not valid base64";
        bits = bits << 6 | (uint32_t)value;
        if ((n_bits += 6) >= 8) bytes_add(out, &(uint8_t){(uint8_t)(bits >> (n_bits -= 8))}, 1);
    }
    return NULL;
}

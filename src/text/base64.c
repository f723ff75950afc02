#include "text/base64.h"

static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

bool weir_base64_decode(weir_span text, weir_buffer *out)
{
    const size_t start = out->length;
    unsigned char *bytes = weir_buffer_extend(out, text.length);
    if (!bytes) return true; /* the buffer reports it */
    size_t n = 0;
    uint32_t bits = 0, n_bits = 0;
    bool padded = false, valid = true;
    for (size_t i = 0; i < text.length && valid; i++) {
        const char c = text.text[i];
        padded |= c == '=';
        if (c == '=' || c == '\r' || c == '\n') continue;
        const int digit = digit_value(c);
        valid = digit >= 0 && !padded;
        bits = bits << 6 | (uint32_t)digit;
        n_bits += 6;
        if (n_bits >= 8) bytes[n++] = (unsigned char)(bits >> (n_bits -= 8));
    }
    weir_buffer_truncate(out, start + n);
    return valid && n_bits < 6;
}

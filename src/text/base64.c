#include "text/base64.h"

static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

bool weir_base64_decode(weir_span text, unsigned char *bytes, size_t *n_bytes)
{
    uint32_t bits = 0, n_bits = 0;
    bool padded = false;
    *n_bytes = 0;
    for (size_t i = 0; i < text.length; i++) {
        const char c = text.text[i];
        padded |= c == '=';
        if (c == '=' || c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
        const int digit = digit_value(c);
        if (digit < 0 || padded) return false;
        bits = bits << 6 | (uint32_t)digit;
        if ((n_bits += 6) >= 8) bytes[(*n_bytes)++] = (unsigned char)(bits >> (n_bits -= 8));
    }
    return true;
}

bool weir_base64_append(weir_span text, weir_buffer *out)
{
    const size_t start = out->length;
    unsigned char *bytes = weir_buffer_extend(out, text.length);
    if (!bytes) return true;
    size_t n_bytes;
    const bool valid = weir_base64_decode(text, bytes, &n_bytes);
    weir_buffer_truncate(out, start + n_bytes);
    return valid;
}

void weir_base64_encode(weir_span bytes, weir_buffer *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.length; at += 3) {
        const size_t n = bytes.length - at < 3 ? bytes.length - at : 3;
        uint32_t bits = 0;
        for (size_t i = 0; i < n; i++)
            bits |= (uint32_t)(uint8_t)bytes.text[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            weir_buffer_append(out, i <= n ? &digits[bits >> (18 - 6 * i) & 63] : "=", 1);
    }
}

#include "base/utf8.h"

#include <string.h>

size_t weir_utf8_decode(const char *text, size_t length, uint32_t *code)
{
    const unsigned char *s = (const unsigned char *)text;
    if (s[0] < 0xc2 || s[0] > 0xf4) {
        *code = s[0] < 0x80 ? s[0] : WEIR_UTF8_INVALID;
        return 1;
    }
    const size_t n = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = s[0] == 0xe0 ? 0xa0 : s[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = s[0] == 0xed ? 0x9f : s[0] == 0xf4 ? 0x8f : 0xbf;
    *code = s[0] & (0x7fU >> n);
    for (size_t i = 1; i < n; i++, low = 0x80, high = 0xbf) {
        if (i == length || s[i] < low || s[i] > high) {
            *code = i == length ? WEIR_UTF8_INCOMPLETE : WEIR_UTF8_INVALID;
            return i;
        }
        *code = *code << 6 | (s[i] & 0x3fU);
    }
    return n;
}

size_t weir_utf8_encode(uint32_t code, char *out)
{
    if ((code >= 0xd800 && code < 0xe000) || code > 0x10ffff) code = WEIR_UTF8_REPLACEMENT;
    const size_t n = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = n - 1; i > 0; i--, code >>= 6) out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(n == 1 ? code : (0xff00U >> n & 0xff) | code);
    return n;
}

bool weir_utf16_join(uint32_t *code, uint32_t low)
{
    if (*code >> 10 != 0xd800 >> 10 || low >> 10 != 0xdc00 >> 10) return false;
    *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return true;
}

static uint32_t utf16_unit(const char *bytes, bool big_endian)
{
    return (uint32_t)(unsigned char)bytes[!big_endian] << 8 | (unsigned char)bytes[big_endian];
}

void weir_utf8_from_file(const char **bytes, size_t *length, weir_buffer *recoded)
{
    const char *in = *bytes;
    const size_t n = *length;
    if (n >= 3 && memcmp(in, "\xef\xbb\xbf", 3) == 0) {
        *bytes += 3;
        *length -= 3;
        return;
    }
    const bool big_endian = n >= 2 && in[0] == '\xfe';
    if (n < 2 || utf16_unit(in, big_endian) != 0xfeff) return;
    for (size_t i = 2; i < n; i += 2) {
        uint32_t code = i + 1 < n ? utf16_unit(in + i, big_endian) : WEIR_UTF8_REPLACEMENT;
        if (i + 3 < n && weir_utf16_join(&code, utf16_unit(in + i + 2, big_endian))) i += 2;
        char character[4];
        weir_buffer_append(recoded, character, weir_utf8_encode(code, character));
    }
    *bytes = recoded->data ? recoded->data : "";
    *length = recoded->length;
}

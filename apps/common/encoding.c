#include "common/encoding.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

typedef enum { BYTES, UTF16_LITTLE, UTF16_BIG } unit_kind;

uint32_t utf8_next(const char *text, size_t length, size_t *width)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000}; /* by width */
    const unsigned char *bytes = (const unsigned char *)text;
    *width = 1;
    if (bytes[0] < 0x80) return bytes[0];
    const size_t n = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || n > length) return NOT_UTF8;
    uint32_t c = bytes[0] & (0x7fu >> n);
    for (size_t i = 1; i < n; i++) {
        if (bytes[i] >> 6 != 2) return NOT_UTF8;
        c = c << 6 | (bytes[i] & 0x3f);
    }
    if (c < smallest[n] || c > 0x10ffff || c >> 11 == 0xd800 >> 11) return NOT_UTF8;
    *width = n;
    return c;
}

static char *put_utf8(char *out, uint32_t c)
{
    const int trailing = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    *out++ = (char)(trailing ? 0xff80u >> trailing | c >> 6 * trailing : c);
    for (int i = trailing - 1; i >= 0; i--) *out++ = (char)(0x80 | (c >> 6 * i & 0x3f));
    return out;
}

/* Without a mark, UTF-16 shows by its zero bytes: spaces and Latin letters put them on one side. */
static unit_kind guess_units(const byte_buffer *text)
{
    if (text->length < 2) return BYTES;
    if (!memcmp(text->data, "\xff\xfe", 2)) return UTF16_LITTLE;
    if (!memcmp(text->data, "\xfe\xff", 2)) return UTF16_BIG;
    if (text->length % 2) return BYTES;
    size_t zeros[2] = {0};
    for (size_t i = 0; i < text->length; i++) zeros[i % 2] += !text->data[i];
    const size_t margin = text->length / 16;
    if (zeros[1] > 4 * zeros[0] + margin) return UTF16_LITTLE;
    return zeros[0] > 4 * zeros[1] + margin ? UTF16_BIG : BYTES;
}

static uint32_t unit_at(const byte_buffer *text, size_t at, unit_kind kind)
{
    const unsigned char *pair = (const unsigned char *)text->data + at;
    return kind == UTF16_BIG ? pair[0] << 8 | pair[1] : pair[1] << 8 | pair[0];
}

static weir_status decode_utf16(byte_buffer *text, unit_kind kind, const char *name,
                                weir_error *err)
{
    char *decoded = malloc(text->length / 2 * 3 + 1), *out = decoded;
    if (!decoded) return fail_memory(err);
    size_t at = 0;
    for (; at + 2 <= text->length; at += 2) {
        uint32_t c = unit_at(text, at, kind);
        const uint32_t next = at + 4 <= text->length ? unit_at(text, at + 2, kind) : 0;
        if (c >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
            c = 0x10000 + ((c & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        } else if (!c || c >> 11 == 0xd800 >> 11) { /* UTF-32 reads as UTF-16 with NULs */
            break;
        }
        out = put_utf8(out, c);
    }
    *out = '\0';
    const bool whole = at == text->length;
    free(text->data);
    *text = (byte_buffer){.data = decoded, .length = (size_t)(out - decoded)};
    if (whole) return WEIR_OK;
    return fail(err, WEIR_E_CORRUPT, "%s is not valid UTF-16 at byte %zu; save it as UTF-8", name,
                at);
}

weir_status normalise_text(byte_buffer *text, const char *name, weir_error *err)
{
    const unit_kind kind = guess_units(text);
    const weir_status status = kind == BYTES ? WEIR_OK : decode_utf16(text, kind, name, err);
    if (status) return status;

    size_t kept = 0, line = 1;
    uint32_t previous = 0;
    for (size_t at = 0, width; at < text->length; at += width) {
        const uint32_t c = utf8_next(text->data + at, text->length - at, &width);
        if (c == NOT_UTF8)
            return fail(err, WEIR_E_CORRUPT,
                        "%s, line %zu: not UTF-8 or UTF-16 text; save it as UTF-8, or convert it "
                        "with a tool such as 'iconv -f WINDOWS-1252 -t UTF-8'",
                        name, line);
        if (c == '\r' || (c == '\n' && previous != '\r')) {
            text->data[kept++] = '\n';
            line++;
        } else if (c != '\n' && (c != 0xfeff || kept)) {
            memmove(text->data + kept, text->data + at, width);
            kept += width;
        }
        previous = c;
    }
    text->data[kept] = '\0';
    text->length = kept;
    return WEIR_OK;
}

#include "constraint/alphabet.h"

#include <string.h>

/* What a cursor expects. */
enum {
    CHARACTER,
    LAST_BYTE,
    TWO_BYTES,
    THREE_BYTES,
    AFTER_E0, /* these four rule out overlong forms, surrogates and what lies past U+10FFFF */
    AFTER_ED,
    AFTER_F0,
    AFTER_F4,
    ESCAPE,
    HEX_1,
    HEX_2,
    HEX_2_AFTER_D,
    HEX_3,
    HEX_4,
    HIGH_HEX_3, /* of a high surrogate, which a low one must follow */
    HIGH_HEX_4,
    LOW_BACKSLASH,
    LOW_U,
    LOW_HEX_1,
    LOW_HEX_2,
    NOTHING,
};

unsigned weir_class_of(int byte)
{
    const int letter = byte | 0x20;
    if (byte >= 0x80 || (letter >= 'a' && letter <= 'z') || (byte >= '0' && byte <= '9')) return 0;
    switch (byte) {
    case '_':
    case '-':
    case '.': return 0;
    case '"':
    case '\\': return WEIR_CLASS_QUOTE;
    case '<': return WEIR_CLASS_ANGLE;
    case ' ': return WEIR_CLASS_SPACE;
    default: return byte < ' ' ? WEIR_CLASS_CONTROL : WEIR_CLASS_SIGN;
    }
}

unsigned weir_repertoires_within(uint32_t first, uint32_t last)
{
    enum { LINE = 1, VISIBLE = 2 | LINE, LETTERS = 4 | VISIBLE, ALPHANUMERIC = 8 | VISIBLE };
    enum { HAN = 16 | LETTERS, ENGLISH = 32 | LETTERS | ALPHANUMERIC, SMALL = 64 | ENGLISH };
    static const struct {
        uint32_t first, last, repertoires;
    } runs[] = {
        {' ', ' ', LINE},          {'!', '!', VISIBLE},         {'#', ';', VISIBLE},
        {'0', '9', ALPHANUMERIC},  {'=', '[', VISIBLE},         {'A', 'Z', ENGLISH},
        {']', '~', VISIBLE},       {'a', 'z', SMALL},           {0xa1, 0x167f, VISIBLE},
        {0xdf, 0xf6, LETTERS},     {0xf8, 0x2af, LETTERS},      {0x400, 0x481, LETTERS},
        {0x620, 0x64a, LETTERS},   {0x1681, 0x1fff, VISIBLE},   {0x2010, 0x2027, VISIBLE},
        {0x2060, 0x2fff, VISIBLE}, {0x3001, 0xd7ff, VISIBLE},   {0x4e00, 0x9fff, HAN},
        {0xac00, 0xd7a3, LETTERS}, {0xff00, 0x10ffff, VISIBLE},
    };
    unsigned found = 0;
    for (size_t i = 0; i < sizeof runs / sizeof *runs && runs[i].first <= last; i++)
        if (first <= runs[i].last) found |= runs[i].repertoires;
    return found;
}

static int after_first_byte(const weir_alphabet *alphabet, int byte)
{
    if (byte == '\\' && alphabet->escapes) return ESCAPE;
    if (byte < 0x80) return weir_class_of(byte) & alphabet->banned ? NOTHING : CHARACTER;
    if (byte < 0xc2 || byte > 0xf4) return NOTHING;
    if (byte < 0xe0) return LAST_BYTE;
    if (byte < 0xf0) return byte == 0xe0 ? AFTER_E0 : byte == 0xed ? AFTER_ED : TWO_BYTES;
    return byte == 0xf0 ? AFTER_F0 : byte == 0xf4 ? AFTER_F4 : THREE_BYTES;
}

static int after_later_byte(int expecting, int byte)
{
    static const struct {
        uint8_t least, most, next;
    } rules[] = {
        [LAST_BYTE] = {0x80, 0xbf, CHARACTER},   [TWO_BYTES] = {0x80, 0xbf, LAST_BYTE},
        [THREE_BYTES] = {0x80, 0xbf, TWO_BYTES}, [AFTER_E0] = {0xa0, 0xbf, LAST_BYTE},
        [AFTER_ED] = {0x80, 0x9f, LAST_BYTE},    [AFTER_F0] = {0x90, 0xbf, TWO_BYTES},
        [AFTER_F4] = {0x80, 0x8f, TWO_BYTES},
    };
    if (byte < rules[expecting].least || byte > rules[expecting].most) return NOTHING;
    return rules[expecting].next;
}

int weir_hex_value(int byte)
{
    const int letter = byte | 0x20;
    if (byte >= '0' && byte <= '9') return byte - '0';
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

static int after_escaped_byte(const weir_alphabet *alphabet, int expecting, int byte)
{
    if (expecting == ESCAPE) {
        if (byte && strchr("\"\\bfnrt", byte)) return CHARACTER;
        if (alphabet->escapes != WEIR_ESCAPES_JSON) return NOTHING;
        return byte == '/' ? CHARACTER : byte == 'u' ? HEX_1 : NOTHING;
    }
    if (expecting == LOW_BACKSLASH) return byte == '\\' ? LOW_U : NOTHING;
    if (expecting == LOW_U) return byte == 'u' ? LOW_HEX_1 : NOTHING;
    const int digit = weir_hex_value(byte);
    if (digit < 0) return NOTHING;
    switch (expecting) {
    case HEX_1: return digit == 0xd ? HEX_2_AFTER_D : HEX_2;
    case HEX_2: return HEX_3;
    case HEX_2_AFTER_D: return digit < 8 ? HEX_3 : digit < 0xc ? HIGH_HEX_3 : NOTHING;
    case HEX_4: return CHARACTER;
    case LOW_HEX_1: return digit == 0xd ? LOW_HEX_2 : NOTHING;
    case LOW_HEX_2: return digit >= 0xc ? HEX_3 : NOTHING;
    default: return expecting + 1;
    }
}

bool weir_cursor_take(weir_cursor *cursor, const weir_alphabet *alphabet, int byte)
{
    if (alphabet->is_bytes) return true;
    const int expecting = cursor->expecting;
    const int next = !expecting           ? after_first_byte(alphabet, byte)
                     : expecting < ESCAPE ? after_later_byte(expecting, byte)
                                          : after_escaped_byte(alphabet, expecting, byte);
    cursor->n_characters += !expecting;
    cursor->expecting = (uint16_t)next;
    for (int i = 0; i < 2 && alphabet->closing_tags[i]; i++) {
        const char *tag = alphabet->closing_tags[i];
        uint8_t *n = &cursor->n_of_tag[i];
        *n = byte == tag[*n] ? *n + 1 : byte == '<';
        if (!tag[*n]) return false;
    }
    return next != NOTHING;
}

bool weir_cursor_is_open(const weir_cursor *cursor, bool whole_characters)
{
    return !cursor->n_of_tag[0] && !cursor->n_of_tag[1] &&
           cursor->expecting < (whole_characters ? LAST_BYTE : ESCAPE);
}

unsigned weir_alphabet_watches(const weir_alphabet *alphabet)
{
    if (alphabet->is_bytes) return 0;
    return alphabet->banned | WEIR_CLASS_BROKEN |
           (alphabet->closing_tags[0] ? WEIR_CLASS_ANGLE | WEIR_CLASS_CONTROL : 0);
}

#include "chat/syntax.h"

#include <string.h>

bool weir_has_none_of(const char *text, size_t length, const char *signs)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || strchr(signs, text[i])) return false;
    return true;
}

bool weir_write_bare_name(weir_buffer *out, const char *text, size_t length)
{
    if (!weir_has_none_of(text, length, " <>{")) return false;
    weir_buffer_append(out, text, length);
    return true;
}

#include "source/tensors.h"

#include <stdio.h>
#include <string.h>

static weir_origin separated(weir_origin origin)
{
    memcpy(origin.name, origin.separate_name, sizeof origin.name);
    origin.rows = origin.separate_rows;
    origin.first_row = origin.group_stride = 0;
    return origin;
}

static weir_origin shortened(weir_origin origin)
{
    char *part = strstr(origin.name, origin.optional_part);
    const char *rest = part ? part + strlen(origin.optional_part) : NULL;
    if (part) memmove(part, rest, strlen(rest) + 1);
    return origin;
}

weir_origin weir_origin_as_spelled(const weir_origin *origin,
                                   bool (*has_tensor)(const void *user, const char *name),
                                   const void *user)
{
    enum { SEPARATED = 1, SHORTENED = 2, N_SPELLINGS = 4 };
    const unsigned possible =
        (origin->separate_name[0] ? SEPARATED : 0) | (origin->optional_part ? SHORTENED : 0);
    for (unsigned spelling = 0; possible && spelling < N_SPELLINGS; spelling++) {
        if (spelling & ~possible) continue;
        weir_origin other = spelling & SEPARATED ? separated(*origin) : *origin;
        if (spelling & SHORTENED) other = shortened(other);
        char first[WEIR_NAME_BYTES];
        snprintf(first, sizeof first, "%s", other.name);
        char *mark = strchr(first, '#');
        if (mark) *mark = '0';
        if (has_tensor(user, first)) return other;
    }
    return *origin;
}

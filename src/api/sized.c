#include "api/sized.h"

#include "base/numbers.h"

static uint32_t size_of(const void *sized)
{
    uint32_t size;
    memcpy(&size, sized, sizeof size);
    return size;
}

weir_status weir_sized_check(const void *theirs, const char *type, weir_error *err)
{
    if (theirs && size_of(theirs) >= sizeof(uint32_t)) return WEIR_OK;
    return weir_fail(err, WEIR_E_ARGUMENT, "%s: set its size field to sizeof(%s)", type, type);
}

weir_status weir_sized_read(void *ours, size_t our_size, const void *theirs, const char *type,
                            weir_error *err)
{
    memset(ours, 0, our_size);
    if (!theirs) return WEIR_OK;
    const weir_status st = weir_sized_check(theirs, type, err);
    if (st) return st;
    const size_t size = size_of(theirs);
    for (size_t i = our_size; i < size; i++)
        if (((const unsigned char *)theirs)[i])
            return weir_fail(err, WEIR_E_UNSUPPORTED,
                             "%s sets a field that weir %s does not know; update the library", type,
                             WEIR_VERSION);
    memcpy(ours, theirs, WEIR_MIN(size, our_size));
    return WEIR_OK;
}

void weir_sized_write(void *theirs, const void *ours, size_t our_size)
{
    const uint32_t size = size_of(theirs);
    if (size < sizeof size) return;
    memset(theirs, 0, size);
    memcpy(theirs, ours, WEIR_MIN(size, our_size));
    memcpy(theirs, &size, sizeof size);
}

#include "support/system.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/unit.h"

#ifdef __linux__
const bool system_has_proc = true;
#else
const bool system_has_proc = false;
#endif

bool is_in_ram(const void *data)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char flags;
    assert_int_equal(mincore((char *)data - (uintptr_t)data % page, page, (void *)&flags), 0);
    return flags & 1;
}

void *allocate_unwatched(size_t bytes) { return aligned_alloc(64, weir_round_up(bytes, 64)); }

void *find_symbol(const char *library, const char *symbol)
{
    void *loaded = dlopen(library, RTLD_NOW);
    return loaded ? dlsym(loaded, symbol) : NULL;
}

#include "support/system.h"

#include <windows.h>

const bool system_has_proc = false;

/* The tests' folders go there, on the current drive. */
__attribute__((constructor)) static void make_tmp(void) { CreateDirectoryA("/tmp", NULL); }

bool is_in_ram(const void *data)
{
    MEMORY_BASIC_INFORMATION pages;
    return VirtualQuery(data, &pages, sizeof pages) && pages.State == MEM_COMMIT;
}

void *allocate_unwatched(size_t bytes) { return malloc(bytes); }

void *find_symbol(const char *library, const char *symbol)
{
    const HMODULE loaded = LoadLibraryA(library);
    return loaded ? (void *)GetProcAddress(loaded, symbol) : NULL;
}

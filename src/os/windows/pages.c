/* Windows promises no more memory than it has: pages are committed before they are used, and count
 * against the system's limit and a job's until they are released. */
#include "os/pages.h"

#include <windows.h>

#include "base/numbers.h"

enum { PAGE_BYTES = 4096 };

weir_status weir_arena_map(weir_arena *arena, weir_error *err)
{
    const uint64_t wanted = WEIR_MAX(arena->used, 1);
    const size_t bytes = weir_round_up(wanted, PAGE_BYTES);
    uint8_t *start = wanted < SIZE_MAX / 2
                         ? VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
                         : NULL;
    if (!start)
        return weir_fail(err, WEIR_E_MEMORY,
                         "the system refused %s of memory; lower the budget, or enlarge the paging "
                         "file",
                         weir_size(wanted).text);
    *arena = (weir_arena){.base = start, .capacity = bytes};
    return WEIR_OK;
}

/* A process can lock only as much as its least working set, which starts at some fifty pages. */
static bool resize_working_set(size_t more, size_t less)
{
    SIZE_T least, most;
    return GetProcessWorkingSetSize(GetCurrentProcess(), &least, &most) && least + more > less &&
           SetProcessWorkingSetSize(GetCurrentProcess(), least + more - less, most + more - less);
}

void weir_arena_unmap(weir_arena *arena)
{
    if (arena->base && VirtualUnlock(arena->base, arena->capacity))
        resize_working_set(0, arena->capacity);
    if (arena->base) VirtualFree(arena->base, 0, MEM_RELEASE);
    *arena = (weir_arena){0};
}

void weir_pages_release(void *start, size_t bytes)
{
    const size_t lead = weir_round_up((uintptr_t)start, PAGE_BYTES) - (uintptr_t)start;
    if (bytes < lead + PAGE_BYTES) return;
    VirtualFree((uint8_t *)start + lead, (bytes - lead) / PAGE_BYTES * PAGE_BYTES, MEM_DECOMMIT);
}

bool weir_pages_retake(void *start, size_t bytes)
{
    return VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE);
}

bool weir_pages_lock(void *start, size_t bytes)
{
    if (!resize_working_set(bytes, 0)) return false;
    const bool is_locked = VirtualLock(start, bytes);
    if (!is_locked) resize_working_set(0, bytes);
    return is_locked;
}

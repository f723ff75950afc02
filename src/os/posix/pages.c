#include "os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

weir_status weir_arena_map(weir_arena *arena, weir_error *err)
{
    const uint64_t wanted = WEIR_MAX(arena->used, 1);
    const bool huge = wanted >= WEIR_HUGE_PAGE_BYTES;
    const size_t bytes = weir_round_up(wanted, page_bytes());
    const size_t slack = huge ? WEIR_HUGE_PAGE_BYTES : 0;
    uint8_t *start = MAP_FAILED;
    if (wanted < SIZE_MAX / 2)
        start = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED)
        return weir_fail(err, WEIR_E_MEMORY, "the system refused %s of memory; lower the budget",
                         weir_size(wanted).text);
    if (huge) {
        const size_t lead = weir_round_up((uintptr_t)start, slack) - (uintptr_t)start;
        if (lead) munmap(start, lead);
        start += lead;
        munmap(start + bytes, slack - lead);
#ifdef MADV_HUGEPAGE
        madvise(start, bytes, MADV_HUGEPAGE);
#endif
    }
    *arena = (weir_arena){.base = start, .capacity = bytes};
    return WEIR_OK;
}

void weir_arena_unmap(weir_arena *arena)
{
    if (arena->base) munmap(arena->base, arena->capacity);
    *arena = (weir_arena){0};
}

void weir_pages_release(void *start, size_t bytes)
{
    const size_t page = page_bytes();
    const size_t lead = weir_round_up((uintptr_t)start, page) - (uintptr_t)start;
    if (bytes < lead + page) return;
    void *first = (uint8_t *)start + lead;
    const size_t whole = (bytes - lead) / page * page;
#ifdef __linux__
    madvise(first, whole, MADV_DONTNEED);
#else
    /* Elsewhere the advice is only a hint; mapping over the range frees it at once. */
    mmap(first, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
#endif
}

bool weir_pages_retake(void *start, size_t bytes)
{
    (void)start, (void)bytes;
    return true;
}

bool weir_pages_lock(void *start, size_t bytes) { return mlock(start, bytes) == 0; }

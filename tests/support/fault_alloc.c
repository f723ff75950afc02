#include "support/fault_alloc.h"

#include <errno.h>
#include <pthread.h>

#include "support/unit.h"

static fault_trigger trigger;
static atomic_size_t asked, mapped;

fault_trigger *fault_alloc_trigger(void)
{
#ifndef __linux__
    skip();
#endif
    return &trigger;
}

size_t fault_alloc_asked(void) { return asked; }
size_t fault_alloc_mapped(void) { return mapped; }

#ifdef __linux__
#include <sys/mman.h>

/* The linker's --wrap chooses these names. NOLINTBEGIN(bugprone-reserved-identifier) */
#define WRAPPED(type, name, ...)                                                                   \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

static bool refuses(size_t bytes)
{
    asked += bytes;
    if (!fault_fires(&trigger)) return false;
    errno = ENOMEM;
    return true;
}

WRAPPED(void *, malloc, size_t bytes) { return refuses(bytes) ? NULL : __real_malloc(bytes); }

WRAPPED(void *, calloc, size_t count, size_t bytes)
{
    return refuses(count * bytes) ? NULL : __real_calloc(count, bytes);
}

WRAPPED(void *, realloc, void *memory, size_t bytes)
{
    return refuses(bytes) ? NULL : __real_realloc(memory, bytes);
}

WRAPPED(void *, mmap, void *at, size_t bytes, int protection, int flags, int file, off_t offset)
{
    void *start =
        refuses(bytes) ? MAP_FAILED : __real_mmap(at, bytes, protection, flags, file, offset);
    if (start != MAP_FAILED) mapped += bytes;
    return start;
}

WRAPPED(int, munmap, void *start, size_t bytes)
{
    mapped -= bytes;
    return __real_munmap(start, bytes);
}

WRAPPED(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
        void *(*run)(void *), void *argument)
{
    return refuses(0) ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}
/* NOLINTEND(bugprone-reserved-identifier) */
#endif

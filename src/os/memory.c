#include "os/memory.h"

#include <unistd.h>

#include "base/numbers.h"
#include "os/sysfs.h"

#ifdef __APPLE__
#include <sys/sysctl.h>

weir_memory weir_memory_probe(const weir_io *io)
{
    (void)io;
    uint64_t physical = 0;
    uint32_t percent_free = 100;
    size_t bytes = sizeof physical;
    sysctlbyname("hw.memsize", &physical, &bytes, NULL, 0);
    bytes = sizeof percent_free;
    sysctlbyname("kern.memorystatus_level", &percent_free, &bytes, NULL, 0);
    return (weir_memory){physical, physical / 100 * percent_free};
}

#else

/* A group's usage includes the page cache, which the kernel drops before it swaps. */
static uint64_t cgroup_usage(const weir_io *io, const char *folder)
{
    uint64_t usage = 0, active = 0, inactive = 0;
    const bool v2 = weir_sysfs_number(io, folder, "memory.current", "", &usage);
    if (!v2) weir_sysfs_number(io, folder, "memory.usage_in_bytes", "", &usage);
    weir_sysfs_number(io, folder, "memory.stat", v2 ? "active_file " : "total_active_file ",
                      &active);
    weir_sysfs_number(io, folder, "memory.stat", v2 ? "inactive_file " : "total_inactive_file ",
                      &inactive);
    return usage - WEIR_MIN(usage, active + inactive);
}

static void apply_cgroup(const weir_io *io, const char *folder, void *user)
{
    static const char *const limit_files[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    weir_memory *memory = user;
    uint64_t limit = UINT64_MAX, one;
    for (size_t i = 0; i < WEIR_COUNT(limit_files); i++)
        if (weir_sysfs_number(io, folder, limit_files[i], "", &one)) limit = WEIR_MIN(limit, one);
    if (limit >> 62) return; /* v1 writes "no limit" as a number near 2^63 */
    const uint64_t usage = cgroup_usage(io, folder), room = limit - WEIR_MIN(limit, usage);
    memory->limit_bytes = WEIR_MIN(memory->limit_bytes, limit);
    memory->available_bytes = WEIR_MIN(memory->available_bytes, room);
}

weir_memory weir_memory_probe(const weir_io *io)
{
    weir_memory memory;
    uint64_t kib;
    memory.limit_bytes = weir_sysfs_number(io, "/proc", "meminfo", "MemTotal:", &kib)
                             ? kib * WEIR_KIB
                             : (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    memory.available_bytes = weir_sysfs_number(io, "/proc", "meminfo", "MemAvailable:", &kib)
                                 ? kib * WEIR_KIB
                                 : memory.limit_bytes;
    weir_cgroup_walk(io, "memory", apply_cgroup, &memory);
    return memory;
}

#endif

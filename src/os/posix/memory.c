#include "os/memory.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"
#include "os/posix/sysctl.h"
#include "os/posix/sysfs.h"

#ifdef __APPLE__

/* Available are the pages that can be had without compressing others: free ones, the file cache and
 * purgeable ones. kern.memorystatus_level would count every program's memory too, even our own. */
weir_memory weir_memory_probe(const weir_io *io)
{
    (void)io;
    const uint64_t physical = weir_sysctl_number("hw.memsize"),
                   n_pages = weir_sysctl_number("vm.page_free_count") +
                             weir_sysctl_number("vm.page_pageable_external_count") +
                             weir_sysctl_number("vm.page_purgeable_count");
    return (weir_memory){physical,
                         n_pages ? n_pages * weir_sysctl_number("vm.pagesize") : physical};
}

weir_strain weir_strain_probe(const weir_io *io)
{
    (void)io;
    /* 1 is normal, 2 a warning and 4 critical. */
    return (weir_strain){.warned = weir_sysctl_number("kern.memorystatus_vm_pressure_level") > 1};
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
    return weir_saturating_sub(usage, active + inactive);
}

static void apply_cgroup(const weir_io *io, const char *folder, void *user)
{
    static const char *const limit_files[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    weir_memory *memory = user;
    uint64_t limit = UINT64_MAX, one;
    for (size_t i = 0; i < WEIR_COUNT(limit_files); i++)
        if (weir_sysfs_number(io, folder, limit_files[i], "", &one)) limit = WEIR_MIN(limit, one);
    if (limit >> 62) return; /* v1 writes "no limit" as a number near 2^63 */
    const uint64_t room = weir_saturating_sub(limit, cgroup_usage(io, folder));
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

/* The first line is "some avg10=0.00 avg60=0.00 avg300=0.00 total=MICROSECONDS". */
static void read_stalls(const weir_io *io, const char *folder, const char *name, uint64_t *total)
{
    char text[128];
    if (*total != UINT64_MAX || !weir_sysfs_text(io, folder, name, text, sizeof text)) return;
    const char *field = strstr(text, "total=");
    if (field) *total = strtoull(field + strlen("total="), NULL, 10);
}

static void read_cgroup_stalls(const weir_io *io, const char *folder, void *total)
{
    read_stalls(io, folder, "memory.pressure", total);
}

/* The twelfth field. The second is the program's name, in brackets, and may hold anything. */
static uint64_t major_faults(const weir_io *io)
{
    char text[512];
    if (!weir_sysfs_text(io, "/proc/self", "stat", text, sizeof text)) return 0;
    const char *at = strrchr(text, ')');
    for (int field = 2; at && field < 12; field++) at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

weir_strain weir_strain_probe(const weir_io *io)
{
    uint64_t stalled = UINT64_MAX; /* of the nearest cgroup that tells, or of the whole system */
    weir_cgroup_walk(io, "memory", read_cgroup_stalls, &stalled);
    read_stalls(io, "/proc/pressure", "memory", &stalled);
    return (weir_strain){.stalled_us = stalled == UINT64_MAX ? 0 : stalled,
                         .major_faults = major_faults(io)};
}

#endif

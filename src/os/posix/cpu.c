#include "os/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "os/posix/sysctl.h"
#include "os/posix/sysfs.h"

#ifdef __APPLE__
/* An efficiency core adds little to a loop of microseconds, and the others wait for its last task.
 * So those are left to the threads that read. */
static uint32_t count_fast_cores(void)
{
    char kind[32] = "";
    size_t bytes = sizeof kind - 1;
    sysctlbyname("hw.perflevel1.name", kind, &bytes, NULL, 0);
    const bool has_slow_cores = !strcmp(kind, "Efficiency");
    return (uint32_t)weir_sysctl_number(has_slow_cores ? "hw.perflevel0.physicalcpu"
                                                       : "hw.physicalcpu");
}
#endif

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

uint32_t weir_cpu_features(void)
{
    enum { DOTPROD_BIT = 20, I8MM_BIT = 13 };
    return (getauxval(AT_HWCAP) >> DOTPROD_BIT & 1 ? WEIR_CPU_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) >> I8MM_BIT & 1 ? WEIR_CPU_I8MM : 0);
}
#elif defined(__aarch64__) && defined(__APPLE__)
uint32_t weir_cpu_features(void)
{
    return WEIR_CPU_DOTPROD | (weir_sysctl_number("hw.optional.arm.FEAT_I8MM") ? WEIR_CPU_I8MM : 0);
}
#elif !defined(__x86_64__)
uint32_t weir_cpu_features(void) { return 0; }
#endif

weir_cpu_set weir_cpus_allowed(void)
{
    weir_cpu_set set = {0};
#ifdef __linux__
    if (sched_getaffinity(0, sizeof set, (cpu_set_t *)&set) == 0) return set;
#endif
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    for (uint32_t cpu = 0; cpu < WEIR_MIN(online, WEIR_MAX_CPUS); cpu++)
        weir_cpu_set_add(&set, cpu);
    return set;
}

void weir_cpus_confine(const weir_cpu_set *set)
{
#ifdef __linux__
    sched_setaffinity(0, sizeof *set, (const cpu_set_t *)set);
#else
    (void)set;
#endif
}

static void apply_quota(const weir_io *io, const char *folder, void *user)
{
    uint32_t *n_cores = user;
    uint64_t quota = 0, period = 0;
    char text[64], *rest;
    if (weir_sysfs_text(io, folder, "cpu.max", text, sizeof text)) { /* "QUOTA PERIOD" */
        quota = strtoull(text, &rest, 10);
        period = strtoull(rest, NULL, 10);
    } else if (weir_sysfs_number(io, folder, "cpu.cfs_quota_us", "", &quota)) {
        weir_sysfs_number(io, folder, "cpu.cfs_period_us", "", &period);
    }
    if (quota && period) *n_cores = (uint32_t)WEIR_MIN(*n_cores, weir_ceil_div(quota, period));
}

uint32_t weir_count_cores(const weir_io *io, const weir_cpu_set *set)
{
    weir_cpu_set seen = {0}; /* cores, each known by its first CPU */
    uint32_t n_cores = 0;
    for (uint32_t cpu = 0; cpu < WEIR_MAX_CPUS; cpu++) {
        if (!weir_cpu_set_has(set, cpu)) continue;
        char folder[64];
        uint64_t first = cpu;
        snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%u/topology", cpu);
        weir_sysfs_number(io, folder, "thread_siblings_list", "", &first);
        n_cores += !weir_cpu_set_has(&seen, first % WEIR_MAX_CPUS);
        weir_cpu_set_add(&seen, first % WEIR_MAX_CPUS);
    }
#ifdef __APPLE__
    const uint32_t n_fast = count_fast_cores();
    if (n_fast) n_cores = WEIR_MIN(n_cores, n_fast);
#endif
    weir_cgroup_walk(io, "cpu", apply_quota, &n_cores);
    return WEIR_MAX(n_cores, 1);
}

/* Windows has CPUs in groups of up to 64. Here CPU n of group g has the number 64 g + n. */
#include "os/cpu.h"

#include <windows.h>

#include "base/numbers.h"

enum { N_GROUPS = WEIR_MAX_CPUS / 64, WHOLE_MACHINE_RATE = 10000 };

static uint64_t whole_group(WORD group)
{
    const DWORD n = GetActiveProcessorCount(group);
    return n < 64 ? (UINT64_C(1) << n) - 1 : UINT64_MAX;
}

/* A process has one group before Windows 11. Since then it has them all, and a thread that nobody
 * has confined tells only of the first. */
weir_cpu_set weir_cpus_allowed(void)
{
    weir_cpu_set set = {0};
    GROUP_AFFINITY own = {.Mask = 1};
    GetThreadGroupAffinity(GetCurrentThread(), &own);
    set.bits[own.Group % N_GROUPS] = own.Mask;
    _Alignas(DWORD) USHORT groups[N_GROUPS], n_groups = N_GROUPS;
    if (GetActiveProcessorGroupCount() > 1 && own.Mask == whole_group(own.Group) &&
        GetProcessGroupAffinity(GetCurrentProcess(), &n_groups, groups))
        for (USHORT i = 0; i < n_groups; i++)
            set.bits[groups[i] % N_GROUPS] = whole_group(groups[i]);
    return set;
}

/* A thread can be confined only within one group, so threads are dealt out among the set's. */
void weir_cpus_confine(const weir_cpu_set *set)
{
    WORD groups[N_GROUPS], n_groups = 0;
    for (WORD group = 0; group < N_GROUPS; group++)
        if (set->bits[group]) groups[n_groups++] = group;
    if (!n_groups) return;
    const WORD group = groups[GetCurrentThreadId() / 4 % n_groups];
    const GROUP_AFFINITY wanted = {.Mask = set->bits[group], .Group = group};
    SetThreadGroupAffinity(GetCurrentThread(), &wanted, NULL);
}

/* The CPUs' worth of time that this process's job may use. */
static uint32_t job_quota(void)
{
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate;
    if (!QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate,
                                   NULL) ||
        !(rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP))
        return UINT32_MAX;
    return (uint32_t)weir_ceil_div(
        (uint64_t)rate.CpuRate * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), WHOLE_MACHINE_RATE);
}

uint32_t weir_count_cores(const weir_io *io, const weir_cpu_set *set)
{
    (void)io;
    DWORD bytes = 0;
    GetLogicalProcessorInformationEx(RelationProcessorCore, NULL, &bytes);
    char *cores = malloc(bytes);
    if (!cores || !GetLogicalProcessorInformationEx(RelationProcessorCore, (void *)cores, &bytes))
        bytes = 0;
    uint32_t n_cores = 0;
    for (DWORD at = 0; at < bytes;) {
        const SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX *core = (void *)(cores + at);
        const GROUP_AFFINITY *cpus = core->Processor.GroupMask;
        n_cores += cpus->Group < N_GROUPS && (set->bits[cpus->Group] & cpus->Mask);
        at += core->Size;
    }
    free(cores);
    const uint32_t quota = job_quota();
    return WEIR_MAX(WEIR_MIN(n_cores, quota), 1);
}

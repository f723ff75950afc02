#include "os/memory.h"

#include <windows.h>

#include <psapi.h>

#include "base/numbers.h"

static void apply_limit(weir_memory *memory, uint64_t limit, uint64_t used)
{
    memory->limit_bytes = WEIR_MIN(memory->limit_bytes, limit);
    memory->available_bytes = WEIR_MIN(memory->available_bytes, weir_saturating_sub(limit, used));
}

/* A job, such as a container's, limits what is committed. What this process has committed and not
 * yet touched, such as the cache's empty slots, is still available to it. */
static void apply_job(weir_memory *memory)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job;
    PROCESS_MEMORY_COUNTERS own;
    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job,
                                   NULL) ||
        !GetProcessMemoryInfo(GetCurrentProcess(), &own, sizeof own))
        return;
    const DWORD limits = job.BasicLimitInformation.LimitFlags;
    if (limits & JOB_OBJECT_LIMIT_WORKINGSET)
        apply_limit(memory, job.BasicLimitInformation.MaximumWorkingSetSize, own.WorkingSetSize);
    if (limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY)
        apply_limit(memory, job.ProcessMemoryLimit, own.WorkingSetSize);
    if (!(limits & JOB_OBJECT_LIMIT_JOB_MEMORY)) return;
    JOBOBJECT_LIMIT_VIOLATION_INFORMATION all = {0};
    QueryInformationJobObject(NULL, JobObjectLimitViolationInformation, &all, sizeof all, NULL);
    const uint64_t of_others = weir_saturating_sub(all.JobMemory, own.PagefileUsage);
    apply_limit(memory, job.JobMemoryLimit, of_others + own.WorkingSetSize);
}

weir_memory weir_memory_probe(const weir_io *io)
{
    (void)io;
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    weir_memory memory = {status.ullTotalPhys, status.ullAvailPhys};
    apply_job(&memory);
    return memory;
}

weir_strain weir_strain_probe(const weir_io *io)
{
    (void)io;
    BOOL is_low = FALSE;
    const HANDLE signal = CreateMemoryResourceNotification(LowMemoryResourceNotification);
    if (!signal) return (weir_strain){0};
    QueryMemoryResourceNotification(signal, &is_low);
    CloseHandle(signal);
    return (weir_strain){.warned = is_low};
}

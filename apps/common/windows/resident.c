#include "common/resident.h"

#include <windows.h>

#include <psapi.h>

uint64_t resident_bytes(void)
{
    PROCESS_MEMORY_COUNTERS own;
    return GetProcessMemoryInfo(GetCurrentProcess(), &own, sizeof own) ? own.WorkingSetSize : 0;
}

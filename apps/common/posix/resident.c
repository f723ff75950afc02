#include "common/resident.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach/mach.h>
#endif

uint64_t resident_bytes(void)
{
#ifdef __APPLE__
    mach_task_basic_info_data_t info;
    mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
    return task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)&info, &count)
               ? 0
               : info.resident_size;
#else
    char line[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return 0;
    const bool was_read = fgets(line, sizeof line, file);
    fclose(file);
    if (!was_read || !strtoull(line, &rest, 10)) return 0;
    return strtoull(rest, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
#endif
}

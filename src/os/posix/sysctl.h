/* macOS's counterpart of /proc and /sys. */
#ifndef WEIR_OS_POSIX_SYSCTL_H
#define WEIR_OS_POSIX_SYSCTL_H

#ifdef __APPLE__
#include <stdint.h>
#include <sys/sysctl.h>

/* 0 if there is none of that name. One of 32 bits fills the low half: every Mac is little-endian.
 */
static inline uint64_t weir_sysctl_number(const char *name)
{
    uint64_t number = 0;
    size_t bytes = sizeof number;
    return sysctlbyname(name, &number, &bytes, NULL, 0) ? 0 : number;
}
#endif

#endif

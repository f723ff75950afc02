/* Linux's files under /proc and /sys, read through the I/O seam so that tests can mock them. */
#ifndef WEIR_OS_POSIX_SYSFS_H
#define WEIR_OS_POSIX_SYSFS_H

#include <stdbool.h>

#include "os/io.h"

/* Reads the start of folder/name as a string. False if it cannot be read. */
bool weir_sysfs_text(const weir_io *io, const char *folder, const char *name, char *text,
                     size_t capacity);

/* The number after `key` at the start of a line; with "" for a key, the file's first. False if
 * there is none, as for "max" and -1, which mean no limit. */
bool weir_sysfs_number(const weir_io *io, const char *folder, const char *name, const char *key,
                       uint64_t *number);

/* Visits the folder of this process's cgroup and of each one above it, in the v1 hierarchy of
 * `controller` and in the v2 one. A folder need not exist. */
void weir_cgroup_walk(const weir_io *io, const char *controller,
                      void (*visit)(const weir_io *io, const char *folder, void *user), void *user);

#endif

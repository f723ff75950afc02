/* A file that one process at a time reads and adds to. */
#ifndef WEIR_COMMON_APPEND_H
#define WEIR_COMMON_APPEND_H

#include <stdbool.h>
#include <stdio.h>

#include "weir.h"

/* Creates it if need be, for the user alone. It is locked until it is closed, and reading starts
 * at its beginning. */
weir_status append_open(const char *path, FILE **file, weir_error *err);
/* Drops all but the first bytes. */
weir_status append_truncate(FILE *file, const char *path, uint64_t bytes, weir_error *err);

#endif

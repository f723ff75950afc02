/* How much RAM this process may use. */
#ifndef WEIR_OS_MEMORY_H
#define WEIR_OS_MEMORY_H

#include <stdbool.h>

#include "os/io.h"

typedef struct {
    uint64_t limit_bytes;     /* physical RAM, or the tightest cgroup limit above this process */
    uint64_t available_bytes; /* what can be taken now without pushing anything to swap */
} weir_memory;

weir_memory weir_memory_probe(const weir_io *io);

#endif

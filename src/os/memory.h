/* How much RAM this process may use, and whether the system is short of it. */
#ifndef WEIR_OS_MEMORY_H
#define WEIR_OS_MEMORY_H

#include <stdbool.h>

#include "os/io.h"

typedef struct {
    uint64_t limit_bytes;     /* physical RAM, or the tightest limit of a cgroup or job */
    uint64_t available_bytes; /* what can be taken now without pushing anything to swap */
} weir_memory;

weir_memory weir_memory_probe(const weir_io *io);

/* Signs of a shortage. The counters only rise, and stay 0 where the system lacks them. */
typedef struct {
    uint64_t stalled_us;   /* Linux's PSI: time in which some task waited for memory */
    uint64_t major_faults; /* of this process */
    bool warned;           /* macOS or Windows says that memory is low */
} weir_strain;

weir_strain weir_strain_probe(const weir_io *io);

#endif

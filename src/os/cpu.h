/* What the CPUs can do, and how many are worth a thread. */
#ifndef WEIR_OS_CPU_H
#define WEIR_OS_CPU_H

#include <stdbool.h>

#include "os/io.h"

enum {
    WEIR_CPU_AVX2 = 1,     /* with FMA and F16C */
    WEIR_CPU_AVX_VNNI = 2, /* the 256-bit form */
    WEIR_CPU_AVX512 = 4,   /* F, BW, DQ, VL, VBMI and VNNI */
    WEIR_CPU_DOTPROD = 8,
    WEIR_CPU_I8MM = 16,
};

enum { WEIR_MAX_CPUS = 1024 };

uint32_t weir_cpu_features(void);

typedef struct {
    uint64_t bits[WEIR_MAX_CPUS / 64];
} weir_cpu_set;

static inline bool weir_cpu_set_has(const weir_cpu_set *set, uint32_t cpu)
{
    return set->bits[cpu / 64] >> cpu % 64 & 1;
}
static inline void weir_cpu_set_add(weir_cpu_set *set, uint32_t cpu)
{
    set->bits[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

/* The CPUs that the calling thread may run on. */
weir_cpu_set weir_cpus_allowed(void);

/* Confines the calling thread, where the system can. */
void weir_cpus_confine(const weir_cpu_set *set);

/* Physical cores among `set`, capped by any CPU quota: SMT siblings only slow these kernels. */
uint32_t weir_count_cores(const weir_io *io, const weir_cpu_set *set);

#endif

/* Random operands for the kernel tests. */
#ifndef WEIR_TESTS_KERNELS_CASES_H
#define WEIR_TESTS_KERNELS_CASES_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "kernels/kernels.h"
#include "support/system.h"

#include <cmocka.h>

/* Runs the statement for each table that this CPU has, as `k`, the scalar one included. */
#define EACH_LEVEL(k)                                                                              \
    for (size_t rank = 0; weir_kernels_at(rank); rank++)                                           \
        for (const weir_kernels *(k) = weir_kernels_at(rank); (k); (k) = NULL)

static inline float gaussian(uint64_t *seed)
{
    const double radius = sqrt(-2 * log(1 - weir_random_unit(seed)));
    return (float)(radius * cos(2 * M_PI * weir_random_unit(seed)));
}

static inline void *aligned(size_t bytes)
{
    void *memory = allocate_unwatched(bytes + !bytes);
    if (!memory) abort();
    return memset(memory, 0, bytes);
}

static inline void free_all(void *const *blocks, size_t n_blocks)
{
    for (size_t i = 0; i < n_blocks; i++) free(blocks[i]);
}

#define FREE(...) free_all((void *[]){__VA_ARGS__}, WEIR_COUNT(((void *[]){__VA_ARGS__})))

static inline float *gaussians(size_t n, float spread, uint64_t *seed)
{
    float *values = aligned(n * sizeof *values);
    for (size_t i = 0; i < n; i++) values[i] = spread * gaussian(seed);
    return values;
}

static inline void check_near(const weir_kernels *k, const char *what, const float *got,
                              const float *want, size_t n, float absolute, float relative)
{
    for (size_t i = 0; i < n; i++)
        if (!(fabsf(got[i] - want[i]) <= absolute + relative * fabsf(want[i])))
            fail_msg("%s, %s: value %zu of %zu is %.9g, not %.9g", k->name, what, i, n, got[i],
                     want[i]);
}

#endif

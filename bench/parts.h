/* What the benchmarks in C share. They stop at the first error. */
#ifndef WEIR_BENCH_PARTS_H
#define WEIR_BENCH_PARTS_H

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"
#include "os/file.h"

/* Declares the `err` that `call` is to fill. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        weir_error err;                                                                            \
        if (call) die(err.message);                                                                \
    } while (0)

static inline _Noreturn void die(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static inline void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count + 1, bytes);
    if (!memory) die("out of memory");
    return memory;
}

static inline int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints a table's cell: the median, then the least and the greatest. */
static inline void print_spread(double *values, size_t n)
{
    qsort(values, n, sizeof *values, compare_doubles);
    printf(" %.2f (%.2f-%.2f) |", values[n / 2], values[0], values[n - 1]);
}

#endif

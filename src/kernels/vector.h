/* Vectors of VECTOR_BYTES, in the compiler's portable notation. With the *_simd.h files this is the
 * one source of every instruction set's kernels: each set's file defines a few primitives from
 * intrinsics and includes them. */
#ifndef WEIR_KERNELS_VECTOR_H
#define WEIR_KERNELS_VECTOR_H

#include "base/numbers.h"
#include "kernels/kernels.h"

/* Inlining turns the constant arguments of a kernel's body into separate, unrolled kernels. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")
/* For a function that gets the registers to itself, or whose copies would only cost compiling. */
#define APART __attribute__((noinline)) static

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vword __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vbyte __attribute__((vector_size(VECTOR_BYTES)));

#define WIDTH ((size_t)VECTOR_BYTES / 4) /* floats in a vector */

INLINE vfloat splat(float value) { return value - (vfloat){0}; }

/* The first n floats, for n up to WIDTH; the other lanes load as zero. */
INLINE vfloat load_floats(const void *from, size_t n)
{
    vfloat v = {0};
    memcpy(&v, from, n * sizeof(float));
    return v;
}

INLINE void store_floats(float *to, vfloat v, size_t n) { memcpy(to, &v, n * sizeof(float)); }

INLINE vbyte load_bytes(const void *from)
{
    vbyte v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* Into the second-level cache, which can wait for more lines at once than the first. */
INLINE void prefetch_from_ram(const void *line) { __builtin_prefetch(line, 0, 2); }

/* `a` where the comparison `mask` holds, else `b`. */
INLINE vfloat choose(vint mask, vfloat a, vfloat b)
{
    return (vfloat)((mask & (vint)a) | (~mask & (vint)b));
}

/* Adding this to a float within +-2^22 rounds it to nearest even, into the sum's low bits. */
#define ROUND_TO_LOW_BITS 0x1.8p23F

/* Runs the statement for each vector of n floats, with `i` at its start and `m` floats in it. */
#define EACH_VECTOR(n, ...)                                                                        \
    do {                                                                                           \
        size_t i = 0;                                                                              \
        for (const size_t m = WIDTH; i + m <= (n); i += m) {                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        for (const size_t m = (n) % WIDTH; i < (n); i += m) {                                      \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

#endif

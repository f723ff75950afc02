/* Primitives that compilers make well enough from plain C when a vector is four floats. */
#ifndef WEIR_KERNELS_PORTABLE_128_H
#define WEIR_KERNELS_PORTABLE_128_H

#define VECTOR_BYTES 16
#include "kernels/vector.h"

INLINE void store_low_bytes(uint8_t *to, vint v)
{
    typedef uint8_t narrow __attribute__((vector_size(WIDTH)));
    const narrow bytes = __builtin_convertvector(v, narrow);
    memcpy(to, &bytes, sizeof bytes);
}

INLINE vfloat look_up_float(const float table[16], vint index)
{
    vfloat v = {0};
    UNROLLED for (size_t i = 0; i < WIDTH; i++) v[i] = table[index[i]];
    return v;
}

INLINE vfloat choose_less(vfloat a, vfloat b, vfloat then, vfloat otherwise)
{
    return choose(a < b, then, otherwise);
}
INLINE vint add_if_less(vint sums, vfloat a, vfloat b, int32_t amount)
{
    return sums + ((a < b) & amount);
}

#endif

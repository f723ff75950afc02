/* The rotation of the tiled formats: an orthogonal map, fixed by the width alone, that makes rows
 * near Gaussian. Applying it to the activations too leaves every dot product unchanged, and spreads
 * their outliers so thinly that one int8 scale serves a whole row.
 *
 * Let n be the padded width and p the largest power of two within it. The first p values are
 * multiplied by signs [0, p) and go through the normalised Walsh-Hadamard transform. If p < n, the
 * last p values then do the same with signs [p, 2p). The overlap mixes the whole row, which is why
 * no format needs block scales. */
#ifndef WEIR_QUANT_ROTATION_H
#define WEIR_QUANT_ROTATION_H

#include <stddef.h>
#include <stdint.h>

/* p above. */
static inline uint32_t weir_rotation_span(uint32_t padded_cols)
{
    return UINT32_C(1) << (31 - __builtin_clz(padded_cols));
}

/* How many signs serve every width up to `max_cols`. */
size_t weir_rotation_sign_count(uint32_t max_cols);

/* Fills in the signs, as +1 and -1. */
void weir_rotation_signs(float *signs, size_t count);

#endif

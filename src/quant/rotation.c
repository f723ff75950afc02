#include "quant/rotation.h"

#include "base/numbers.h"
#include "quant/format.h"

size_t weir_rotation_sign_count(uint32_t max_cols)
{
    return 2 * (size_t)weir_rotation_span(weir_padded_cols(max_cols));
}

void weir_rotation_signs(float *signs, size_t count)
{
    uint64_t state = 0, bits = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % 64 == 0) bits = weir_random(&state);
        signs[i] = bits >> i % 64 & 1 ? -1.0F : 1.0F;
    }
}

#include "quant/codebooks.h"

#include <math.h>

#include "base/numbers.h"

bool weir_vq_format(uint64_t n_stages, uint64_t index_bits, weir_format *format)
{
    for (*format = WEIR_VQ2; *format <= WEIR_VQ4P; ++*format)
        if (n_stages == weir_vq_stages(*format) && index_bits == (*format == WEIR_VQ4P ? 6 : 8))
            return true;
    return false;
}

bool weir_codebooks_init(weir_codebooks *books, weir_format format, uint32_t n_entries,
                         const uint8_t *halves, size_t stride)
{
    memset(books, 0, sizeof *books);
    for (size_t s = 0; s < weir_vq_stages(format); s++) {
        const weir_matrix book =
            weir_matrix_at(WEIR_F16, n_entries, WEIR_VQ_RUN, halves + s * stride);
        for (uint32_t e = 0; e < n_entries; e++) {
            weir_matrix_row(&book, e, books->values[s][e]);
            for (size_t j = 0; j < WEIR_VQ_RUN; j++)
                if (!isfinite(books->values[s][e][j])) return false;
        }
    }
    return true;
}

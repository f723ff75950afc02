#include "quant/codebooks.h"

#include <math.h>

#include "base/numbers.h"

bool weir_vq_format(uint64_t n_stages, uint64_t index_bits, weir_format *format)
{
    for (*format = 0; *format < WEIR_N_FORMATS; ++*format)
        if (weir_format_is_vq(*format) && n_stages == weir_vq_stages(*format) &&
            index_bits == (*format == WEIR_VQ4P ? 6 : 8))
            return true;
    return false;
}

/* The greatest magnitude that any choice of entries adds up to. */
static float greatest_sum(const weir_codebooks *books, size_t n_stages)
{
    float greatest = 0;
    for (size_t j = 0; j < WEIR_VQ_RUN; j++) {
        float above = 0, below = 0;
        for (size_t s = 0; s < n_stages; s++) {
            float high = 0, low = 0;
            for (size_t e = 0; e < WEIR_VQ_MAX_ENTRIES; e++) {
                high = WEIR_MAX(high, books->values[s][e][j]);
                low = WEIR_MIN(low, books->values[s][e][j]);
            }
            above += high;
            below -= low;
        }
        greatest = fmaxf(greatest, fmaxf(above, below));
    }
    return greatest;
}

static void round_entries(weir_codebooks *books, size_t n_stages)
{
    /* Each stage may round up by a half. */
    books->step = greatest_sum(books, n_stages) / (127 - (float)n_stages / 2);
    const float gain = books->step > 0 ? 1 / books->step : 0;
    for (size_t s = 0; s < n_stages; s++) {
        for (size_t e = 0; e < WEIR_VQ_MAX_ENTRIES; e++) {
            for (size_t j = 0; j < WEIR_VQ_RUN; j++) {
                const long level = lrintf(books->values[s][e][j] * gain) + (s ? 0 : WEIR_VQ_OFFSET);
                books->levels[s][e] += (uint64_t)level << 8 * weir_block_place(j);
                books->columns[s][weir_block_place(j)][e] = (uint8_t)level;
            }
        }
    }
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
    round_entries(books, weir_vq_stages(format));
    return true;
}

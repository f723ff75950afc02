/* The codebooks of WASTE's vector-quantised experts. Eight columns of a row are its scale times the
 * sum of one entry from each stage's book. All experts of a layer share a matrix's books. */
#ifndef WEIR_QUANT_CODEBOOKS_H
#define WEIR_QUANT_CODEBOOKS_H

#include "quant/format.h"

enum { WEIR_VQ_MAX_STAGES = 6, WEIR_VQ_MAX_ENTRIES = 256, WEIR_VQ_OFFSET = 128 };

/* One matrix's books, padded with zeros so that any index is safe. Best placed on a cache line. */
struct weir_codebooks {
    float values[WEIR_VQ_MAX_STAGES][WEIR_VQ_MAX_ENTRIES][WEIR_VQ_RUN];
    /* For int8 products, the entries rounded to multiples of `step`. The integer sum of one word
     * from each stage has a column's level plus WEIR_VQ_OFFSET in each byte, in weir_block_place's
     * order. The rounding errs by about 2% of a typical weight, where the codes err by 20%. */
    uint64_t levels[WEIR_VQ_MAX_STAGES][WEIR_VQ_MAX_ENTRIES];
    /* The same a column at a time, as bytes that add modulo 256. */
    uint8_t columns[WEIR_VQ_MAX_STAGES][WEIR_VQ_RUN][WEIR_VQ_MAX_ENTRIES];
    float step;
    uint8_t padding[60]; /* to a cache line, for arrays of these */
};

/* The format with that many stages and bits an index. False if there is none. */
bool weir_vq_format(uint64_t n_stages, uint64_t index_bits, weir_format *format);

static inline uint32_t weir_vq_stages(weir_format format)
{
    return format == WEIR_VQ4P ? 4 : weir_format_bits(format);
}

static inline uint32_t weir_vq_index(weir_format format, const uint8_t *code, uint32_t stage)
{
    if (format != WEIR_VQ4P) return code[stage];
    return ((uint32_t)code[2] << 16 | (uint32_t)code[1] << 8 | code[0]) >> 6 * stage & 63;
}

/* Stage s is float16 [n_entries][8] at `halves + s * stride` bytes; n_entries is at most 256. False
 * if a value is not finite. */
bool weir_codebooks_init(weir_codebooks *books, weir_format format, uint32_t n_entries,
                         const uint8_t *halves, size_t stride);

#endif

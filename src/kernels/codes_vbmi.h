/* Looks up VQ codes with AVX-512's byte permutations: one column of a book is four registers, and
 * a vector of indices is 32 rows of two runs. */
#include "quant/codebooks.h"

_Static_assert((int)WEIR_VQ_OFFSET == INT8_OFFSET,
               "the books' offset is what the dot product wants");

/* One byte of each code, in an order that store_steps() turns back into rows. */
INLINE vbyte code_byte(const uint8_t *codes, size_t code_bytes, size_t byte)
{
#define FOUR(n) (n), (n) + 1, (n) + 2, (n) + 3
#define SEGMENT(n) FOUR(n), FOUR((n) + 16), FOUR(n), FOUR((n) + 16)
    static const vbyte rows = {SEGMENT(0), SEGMENT(4), SEGMENT(8), SEGMENT(12)};
#undef FOUR
#undef SEGMENT
    /* No byte of the product carries. */
    const __m512i at = (__m512i)((vbyte)((vword)rows * (uint32_t)code_bytes) + (uint8_t)byte);
    const size_t rest = WEIR_PANEL_ROWS * code_bytes - VECTOR_BYTES;
    __m512i runs[2];
    UNROLLED for (size_t i = 0; i < 2; i++)
    {
        const uint8_t *run = codes + i * WEIR_VQ_ROWS * code_bytes;
        runs[i] = _mm512_permutex2var_epi8(
            _mm512_loadu_si512(run), at,
            _mm512_maskz_loadu_epi32((__mmask16)((1U << rest / 4) - 1), run + VECTOR_BYTES));
    }
    return (vbyte)_mm512_mask_blend_epi64(0xaa, runs[0], runs[1]);
}

/* Four columns of two runs become step 0 and step 2 of both vectors of rows. */
INLINE void store_steps(const vbyte columns[4], vbyte *const steps[2], size_t first)
{
    const __m512i a = (__m512i)columns[0], b = (__m512i)columns[1], c = (__m512i)columns[2],
                  d = (__m512i)columns[3];
    const __m512i ab[2] = {_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)};
    const __m512i cd[2] = {_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d)};
    UNROLLED for (size_t run = 0; run < 2; run++)
    {
        steps[0][first + 2 * run] = (vbyte)_mm512_unpacklo_epi16(ab[run], cd[run]);
        steps[1][first + 2 * run] = (vbyte)_mm512_unpackhi_epi16(ab[run], cd[run]);
    }
}

/* sums[pair of runs][column] += one stage's entries. */
INLINE void add_entries(const bool six_bits, const uint8_t (*book)[WEIR_VQ_MAX_ENTRIES],
                        const vbyte indices[2], vbyte sums[2][WEIR_VQ_RUN])
{
    UNROLLED for (size_t j = 0; j < WEIR_VQ_RUN; j++)
    {
        __m512i quarters[4];
        UNROLLED for (size_t q = 0; q < 4; q++) quarters[q] = _mm512_loadu_si512(book[j] + 64 * q);
        UNROLLED for (size_t pair = 0; pair < 2; pair++)
        {
            const __m512i index = (__m512i)indices[pair];
            const __mmask64 upper = _mm512_movepi8_mask(index);
            sums[pair][j] +=
                (vbyte)(six_bits
                            ? _mm512_permutexvar_epi8(index, quarters[0])
                            : _mm512_mask_blend_epi8(
                                  upper, _mm512_permutex2var_epi8(quarters[0], index, quarters[1]),
                                  _mm512_permutex2var_epi8(quarters[2], index, quarters[3])));
        }
    }
}

#define HAS_BLOCK_LOOK_UP
INLINE void look_up_block(weir_format format, const weir_codebooks *books, const uint8_t *codes,
                          vbyte *const steps[2])
{
    const size_t code_bytes = weir_format_bits(format),
                 pair_bytes = (size_t)2 * WEIR_VQ_ROWS * code_bytes;
    vbyte sums[2][WEIR_VQ_RUN] = {{{0}}}, indices[2];
    if (format == WEIR_VQ4P) {
        vbyte before[2] = {{0}};
        UNROLLED for (size_t s = 0; s < 4; s++)
        {
            UNROLLED for (size_t pair = 0; pair < 2; pair++)
            {
                const vbyte byte = s < 3 ? code_byte(codes + pair * pair_bytes, 3, s) : (vbyte){0};
                indices[pair] = s ? byte << 2 * s | before[pair] >> (8 - 2 * s) : byte;
                before[pair] = byte;
            }
            add_entries(true, books->columns[s], indices, sums);
        }
    } else {
        ROLLED for (size_t s = 0; s < code_bytes; s++)
        {
            UNROLLED for (size_t pair = 0; pair < 2; pair++) indices[pair] =
                code_byte(codes + pair * pair_bytes, code_bytes, s);
            add_entries(false, books->columns[s], indices, sums);
        }
    }
    UNROLLED for (size_t n = 0; n < 4; n++)
        store_steps(sums[n / 2] + n % 2 * 4, steps, n / 2 * 4 + n % 2);
}

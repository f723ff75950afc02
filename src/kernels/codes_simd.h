/* Stages VQ codes, as a part of kernels/stage_simd.h. Steps past a row's end keep what they held:
 * they meet zeros in the inputs.
 *
 * An instruction set that can hold a book in registers defines HAS_BLOCK_LOOK_UP and
 * look_up_block(), for whole blocks of codes of up to four bytes. */

INLINE uint64_t look_up_code(const weir_format format, const weir_codebooks *books,
                             const uint8_t *code)
{
    uint64_t sum = 0;
    UNROLLED for (uint32_t i = 0; i < weir_vq_stages(format); i++) sum +=
        books->levels[i][weir_vq_index(format, code, i)];
    __asm__("" : "+r"(sum)); /* or the compiler uses gathers, which are slower */
    return sum;
}

/* Finds each row's eight levels, and puts them where even_words() and odd_words() part them into
 * two steps. */
INLINE void look_up_runs(const weir_format format, stage *restrict s, const uint8_t *codes,
                         size_t n_runs, const uint8_t *ahead, const weir_codebooks *books)
{
    const size_t code_bytes = weir_format_bits(format);
    for (size_t run = 0; run < n_runs; run++) {
        prefetch_share(ahead, run, STAGE_ROWS * code_bytes);
        const uint8_t *code = codes + run * WEIR_VQ_ROWS * code_bytes;
        ROLLED for (size_t v = 0; v < STAGE_VECTORS; v++)
        {
            uint8_t *pair = (uint8_t *)&s->steps[run / 4][v][run % 4 * 2];
            UNROLLED for (size_t r = 0; r < WIDTH; r++, code += code_bytes)
            {
                const uint64_t levels = look_up_code(format, books, code);
                memcpy(pair + r / 2 % 2 * VECTOR_BYTES + r / 4 * 16 + r % 2 * 8, &levels, 8);
            }
        }
    }
}

APART void stage_codes(stage *restrict s, const weir_matrix *m, const uint8_t *codes, size_t n_runs,
                       const uint8_t *ahead)
{
#ifdef HAS_BLOCK_LOOK_UP
    if (n_runs % 4 == 0 && m->format != WEIR_VQ6) {
        const size_t code_bytes = weir_format_bits(m->format),
                     share = (size_t)4 * STAGE_ROWS * code_bytes;
        for (size_t b = 0; b < n_runs / 4; b++) {
            for (size_t i = 0; i < share; i += 64) prefetch_share(ahead + b * share + i, 0, 64);
            look_up_block(m->format, m->books, codes + b * 4 * WEIR_VQ_ROWS * code_bytes,
                          s->steps[b]);
        }
        return;
    }
#endif
    switch (m->format) {
    case WEIR_VQ2: look_up_runs(WEIR_VQ2, s, codes, n_runs, ahead, m->books); break;
    case WEIR_VQ3: look_up_runs(WEIR_VQ3, s, codes, n_runs, ahead, m->books); break;
    case WEIR_VQ4: look_up_runs(WEIR_VQ4, s, codes, n_runs, ahead, m->books); break;
    case WEIR_VQ6: look_up_runs(WEIR_VQ6, s, codes, n_runs, ahead, m->books); break;
    default: look_up_runs(WEIR_VQ4P, s, codes, n_runs, ahead, m->books);
    }
    for (size_t run = 0; run < n_runs; run++) {
        UNROLLED for (size_t v = 0; v < STAGE_VECTORS; v++)
        {
            vbyte *pair = &s->steps[run / 4][v][run % 4 * 2];
            const vword a = (vword)pair[0], b = (vword)pair[1];
            pair[0] = (vbyte)even_words(a, b) ^ (WEIR_VQ_OFFSET ^ INT8_OFFSET);
            pair[1] = (vbyte)odd_words(a, b) ^ (WEIR_VQ_OFFSET ^ INT8_OFFSET);
        }
    }
}

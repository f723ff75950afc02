/* Unpacks VQ codes, a panel of rows at a time. Steps past a row's end keep what they held: they
 * meet zeros in the inputs.
 *
 * An instruction set that can hold a book in registers defines HAS_BLOCK_LOOK_UP and
 * look_up_block(), for whole blocks of codes of up to four bytes. */

enum { PANEL_SLABS = WEIR_PANEL_ROWS / WIDTH };

INLINE uint64_t look_up_code(const weir_format format, const weir_codebooks *books,
                             const uint8_t *code)
{
    uint64_t sum = 0;
    UNROLLED for (uint32_t i = 0; i < weir_vq_stages(format); i++) sum +=
        books->levels[i][weir_vq_index(format, code, i)];
    __asm__("" : "+r"(sum)); /* or the compiler uses gathers, which are slower */
    return sum;
}

INLINE void look_up_runs(const weir_format format, slab *restrict s, const uint8_t *codes,
                         size_t n_runs, const uint8_t *ahead, const weir_codebooks *books)
{
    const size_t code_bytes = weir_format_bits(format);
    for (size_t run = 0; run < n_runs; run++) {
        prefetch_share(ahead, run, WEIR_PANEL_ROWS * code_bytes);
        const uint8_t *code = codes + run * WEIR_VQ_ROWS * code_bytes;
        ROLLED for (size_t v = 0; v < PANEL_SLABS; v++)
        {
            uint8_t *pair = (uint8_t *)&s[v].steps[run / 4][run % 4 * 2];
            UNROLLED for (size_t r = 0; r < WIDTH; r++, code += code_bytes)
            {
                const uint64_t levels = look_up_code(format, books, code);
                memcpy(pair + run_place(r), &levels, 8);
            }
        }
    }
}

static void look_up_codes(slab *restrict s, const weir_matrix *m, const uint8_t *codes,
                          size_t n_runs, const uint8_t *ahead)
{
#ifdef HAS_BLOCK_LOOK_UP
    if (n_runs % 4 == 0 && m->format != WEIR_VQ6) {
        const size_t code_bytes = weir_format_bits(m->format),
                     share = (size_t)4 * WEIR_PANEL_ROWS * code_bytes;
        for (size_t b = 0; b < n_runs / 4; b++) {
            for (size_t i = 0; i < share; i += 64) prefetch_share(ahead + b * share + i, 0, 64);
            look_up_block(m->format, m->books, codes + b * 4 * WEIR_VQ_ROWS * code_bytes,
                          (vbyte *[]){s[0].steps[b], s[1].steps[b]});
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
        UNROLLED for (size_t v = 0; v < PANEL_SLABS; v++)
        {
            vbyte *pair = &s[v].steps[run / 4][run % 4 * 2];
            part_runs(pair[0] ^ (WEIR_VQ_OFFSET ^ INT8_OFFSET),
                      pair[1] ^ (WEIR_VQ_OFFSET ^ INT8_OFFSET), pair);
        }
    }
}

/* A row's slabs must come in order, since its one scale is set with the first. */
APART void unpack_codes(slab *restrict s, const weir_matrix *m, size_t row, size_t col,
                        size_t n_cols)
{
    const size_t code_bytes = weir_format_bits(m->format), r = row % WEIR_VQ_ROWS;
    const size_t row_bytes = m->cols / WEIR_VQ_RUN * code_bytes,
                 done = col / WEIR_VQ_RUN * code_bytes;
    const uint8_t *codes = m->data + (row - r) * row_bytes;
    look_up_codes(s, m, codes + done * WEIR_VQ_ROWS + r * code_bytes, n_cols / WEIR_VQ_RUN,
                  codes + (WEIR_VQ_ROWS + r) * row_bytes + done * WEIR_PANEL_ROWS);
    if (col) return;
    uint16_t halves[WEIR_PANEL_ROWS] = {0};
    memcpy(halves, m->scales + row * sizeof *halves,
           WEIR_MIN(WEIR_PANEL_ROWS, m->rows - row) * sizeof *halves);
    for (size_t v = 0; v < PANEL_SLABS; v++)
        for (size_t b = 0; b < SLAB_BLOCKS; b++)
            s[v].scales[b][0] = widen_f16(halves + v * WIDTH) * m->books->step;
}

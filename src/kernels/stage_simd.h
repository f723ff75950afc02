/* Unpacks the grouped formats, 32 rows by 128 columns at a time, into the steps that a dot product
 * takes. Rows are transposed as words of four bytes while they are still packed.
 *
 * The including file defines, beside what kernels/int8_simd.h needs:
 *   SMALL_OFFSET               what is added to levels within +-12; INT8_OFFSET is for the others
 *   load_segments()            16 bytes from each of several evenly spaced places
 *   even_words(), odd_words()  in each 16 bytes: those words of `a`, and then those of `b`
 *   shuffle_bytes()            within each 16 bytes */
#include "quant/codebooks.h"

enum {
    STAGE_ROWS = WEIR_PANEL_ROWS,
    STAGE_COLS = WEIR_SCALE_GROUP,
    STAGE_VECTORS = STAGE_ROWS / WIDTH,
    STAGE_BLOCKS = STAGE_COLS / WEIR_BLOCK_COLS,
};

/* In a step, each row has one word: four columns, in weir_block_place's order. */
typedef struct {
    vbyte steps[STAGE_BLOCKS][STAGE_VECTORS][WEIR_BLOCK_STEPS];
    vfloat scales[STAGE_BLOCKS][STAGE_VECTORS];
} stage;

typedef struct {
    const uint8_t *first;
    size_t stride; /* bytes */
} stored_rows;

INLINE bool has_small_levels(weir_format format)
{
    return format == WEIR_MXFP4 || format == WEIR_Q4G || format == WEIR_Q3G;
}

/* The level of a nibble; in Q3G, of its low three bits. */
INLINE vtable make_level_table(weir_format format)
{
    static const int8_t doubled[16] = WEIR_MXFP4_LEVELS;
    uint8_t table[32];
    for (int i = 0; i < 32; i++)
        table[i] = (uint8_t)(SMALL_OFFSET + (format == WEIR_MXFP4 ? doubled[i % 16]
                                             : format == WEIR_Q4G ? i % 16 - 8
                                                                  : i % 8 - 4));
    return make_table(table);
}

/* Puts bytes in weir_block_place's order. */
INLINE vbyte evens_first(vbyte bytes)
{
    static const uint8_t order[16] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    return shuffle_bytes(bytes, order);
}

/* 16 bytes of each row in vector v, from byte `at`: words[w] has word w of every row. */
INLINE void load_words(stored_rows rows, size_t v, size_t at, const bool reorder, vword words[4])
{
    vword in[4];
    UNROLLED for (size_t r = 0; r < 4; r++)
    {
        const vbyte bytes =
            load_segments(rows.first + (v * WIDTH + r) * rows.stride + at, 4 * rows.stride);
        in[r] = (vword)(reorder ? evens_first(bytes) : bytes);
    }
    const vword even[2] = {even_words(in[0], in[1]), even_words(in[2], in[3])};
    const vword odd[2] = {odd_words(in[0], in[1]), odd_words(in[2], in[3])};
    words[0] = even_words(even[0], even[1]);
    words[1] = even_words(odd[0], odd[1]);
    words[2] = odd_words(even[0], even[1]);
    words[3] = odd_words(odd[0], odd[1]);
}

static void stage_nibbles(stage *restrict s, stored_rows rows, const vtable *levels)
{
    for (size_t v = 0; v < STAGE_VECTORS; v++) {
        UNROLLED for (size_t b = 0; b < STAGE_BLOCKS; b++)
        {
            vword words[4];
            load_words(rows, v, 16 * b, false, words);
            UNROLLED for (size_t w = 0; w < 4; w++)
            {
                s->steps[b][v][2 * w] = look_up(*levels, (vbyte)words[w]);
                s->steps[b][v][2 * w + 1] = look_up(*levels, high_nibbles((vbyte)words[w]));
            }
        }
    }
}

static void stage_triples(stage *restrict s, stored_rows rows, const vtable *levels)
{
    for (size_t v = 0; v < STAGE_VECTORS; v++) {
        vword words[3 * STAGE_BLOCKS];
        UNROLLED for (size_t i = 0; i < 3; i++) load_words(rows, v, 16 * i, false, words + 4 * i);
        for (size_t b = 0; b < STAGE_BLOCKS; b++) {
            const vword *w = words + 3 * b;
            const vword runs[4] = {w[0], w[0] >> 24 | w[1] << 8, w[1] >> 16 | w[2] << 16,
                                   w[2] >> 8};
            UNROLLED for (size_t i = 0; i < 4; i++)
            {
                /* Spreads 24 bits over four bytes, two fields to each. */
                const vword fours = (runs[i] & 0xfff) | (runs[i] << 4 & 0xfff0000);
                const vword twos = (fours & 0x3f003f) | (fours << 2 & 0x3f003f00);
                s->steps[b][v][2 * i] = look_up(*levels, (vbyte)twos);
                s->steps[b][v][2 * i + 1] = look_up(*levels, (vbyte)(twos >> 3));
            }
        }
    }
}

static void stage_bytes(stage *restrict s, stored_rows rows)
{
    for (size_t v = 0; v < STAGE_VECTORS; v++) {
        for (size_t quad = 0; quad < STAGE_COLS / 16; quad++) {
            vword words[4];
            load_words(rows, v, 16 * quad, true, words);
            UNROLLED for (size_t w = 0; w < 4; w++) s->steps[quad / 2][v][quad % 2 * 4 + w] =
                (vbyte)words[w] ^ INT8_OFFSET;
        }
    }
}

INLINE uint64_t look_up_code(const weir_format format, const weir_codebooks *books,
                             const uint8_t *code)
{
    uint64_t sum = 0;
    UNROLLED for (uint32_t i = 0; i < weir_vq_stages(format); i++) sum +=
        books->levels[i][weir_vq_index(format, code, i)];
    __asm__("" : "+r"(sum)); /* or the compiler uses gathers, which are slower */
    return sum;
}

/* Scalar loads find each row's eight levels, and vectors then part them into two steps. */
INLINE void stage_codes_of(const weir_format format, stage *restrict s, const uint8_t *codes,
                           size_t n_runs, const weir_codebooks *books)
{
    const size_t code_bytes = weir_format_bits(format);
    for (size_t run = 0; run < n_runs; run++) {
        for (size_t v = 0; v < STAGE_VECTORS; v++) {
            uint8_t *pair = (uint8_t *)&s->steps[run / 4][v][run % 4 * 2];
            const uint8_t *first = codes + (run * WEIR_VQ_ROWS + v * WIDTH) * code_bytes;
            UNROLLED for (size_t r = 0; r < WIDTH; r++)
            {
                const uint64_t levels = look_up_code(format, books, first + r * code_bytes);
                memcpy(pair + r / 2 % 2 * VECTOR_BYTES + r / 4 * 16 + r % 2 * 8, &levels, 8);
            }
        }
    }
}

static void stage_codes(stage *restrict s, const weir_matrix *m, const uint8_t *codes,
                        size_t n_runs)
{
    switch (m->format) {
    case WEIR_VQ2: stage_codes_of(WEIR_VQ2, s, codes, n_runs, m->books); break;
    case WEIR_VQ3: stage_codes_of(WEIR_VQ3, s, codes, n_runs, m->books); break;
    case WEIR_VQ4: stage_codes_of(WEIR_VQ4, s, codes, n_runs, m->books); break;
    case WEIR_VQ6: stage_codes_of(WEIR_VQ6, s, codes, n_runs, m->books); break;
    default: stage_codes_of(WEIR_VQ4P, s, codes, n_runs, m->books);
    }
    /* Steps past the row's end keep what they held: they meet zeros in the inputs. */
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

INLINE void stage_half_scales(stage *restrict s, const uint16_t *halves, float factor)
{
    UNROLLED for (size_t v = 0; v < STAGE_VECTORS; v++)
    {
        const vfloat scales = widen_f16(halves + v * WIDTH) * factor;
        UNROLLED for (size_t b = 0; b < STAGE_BLOCKS; b++) s->scales[b][v] = scales;
    }
}

/* A word holds a row's four exponents. The levels are doubled, so their scales are halved. */
INLINE void stage_exponents(stage *restrict s, const uint32_t *words)
{
    UNROLLED for (size_t v = 0; v < STAGE_VECTORS; v++)
    {
        const vword four = (vword)load_bytes(words + v * WIDTH);
        UNROLLED for (size_t b = 0; b < STAGE_BLOCKS; b++) s->scales[b][v] =
            (vfloat)((four >> 8 * b & 255) << 23) * 0.5F;
    }
}

/* Copies `bytes` of the first n_rows into rows of `room` bytes, and zeroes the rest. */
static stored_rows pad_rows(void *into, size_t room, stored_rows rows, size_t n_rows, size_t bytes)
{
    memset(into, 0, STAGE_ROWS * room);
    for (size_t r = 0; r < n_rows; r++)
        memcpy((uint8_t *)into + r * room, rows.first + r * rows.stride, bytes);
    return (stored_rows){into, room};
}

INLINE void gather_rows(void *into, const size_t bytes, stored_rows rows)
{
    UNROLLED for (size_t r = 0; r < STAGE_ROWS; r++)
        memcpy((uint8_t *)into + r * bytes, rows.first + r * rows.stride, bytes);
}

/* A matrix, and what staging any part of it needs. */
typedef struct {
    vtable levels;
    const weir_matrix *matrix;
    size_t row_bytes, scale_row_bytes; /* in VQ formats, a row's share */
} stager;

INLINE stager make_stager(const weir_matrix *m)
{
    const uint32_t unit = weir_format_row_unit(m->format);
    return (stager){make_level_table(m->format), m,
                    weir_value_bytes(m->format, unit, m->cols) / unit,
                    weir_scale_bytes(m->format, 1, m->cols)};
}

/* Rows are read side by side, which no hardware prefetcher follows. But they lie together, so each
 * group asks for its share of the rows that come next. */
INLINE void prefetch_share(const uint8_t *next_rows, size_t group, size_t group_bytes)
{
    const uint8_t *share = next_rows + group * STAGE_ROWS * group_bytes;
    for (size_t i = 0; i < STAGE_ROWS * group_bytes; i += 64) __builtin_prefetch(share + i, 0, 2);
}

/* Stages one group of the rows from `row` on. A row's groups must come in order. */
static void stage_group(stage *s, const stager *from, size_t row, size_t group)
{
    const weir_matrix *m = from->matrix;
    const size_t n_rows = WEIR_MIN(STAGE_ROWS, m->rows - row);
    const size_t n_cols = WEIR_MIN(STAGE_COLS, m->cols - group * STAGE_COLS);
    const size_t bits = weir_format_bits(m->format), group_bytes = STAGE_COLS / 8 * bits;
    const uint8_t *values = m->data + row * from->row_bytes;
    stored_rows scales = {m->scales + row * from->scale_row_bytes, from->scale_row_bytes};
    uint16_t halves[STAGE_ROWS];
    if (weir_format_is_vq(m->format)) {
        const size_t r = row % WEIR_VQ_ROWS;
        prefetch_share(values + WEIR_VQ_ROWS * from->row_bytes, group, group_bytes);
        stage_codes(s, m,
                    values - r * from->row_bytes + group * WEIR_VQ_ROWS * group_bytes + r * bits,
                    n_cols / WEIR_VQ_RUN);
        if (group) return;
        pad_rows(halves, sizeof *halves, scales, n_rows, sizeof *halves);
        stage_half_scales(s, halves, m->books->step);
        return;
    }

    const bool mxfp4 = m->format == WEIR_MXFP4;
    const size_t scale_bytes = mxfp4 ? STAGE_BLOCKS : sizeof *halves;
    prefetch_share(values + STAGE_ROWS * from->row_bytes, group, group_bytes);
    prefetch_share(scales.first + STAGE_ROWS * scales.stride, group, scale_bytes);
    stored_rows rows = {values + group * group_bytes, from->row_bytes};
    scales.first += group * scale_bytes;
    uint8_t padded[STAGE_ROWS][STAGE_COLS], padded_scales[STAGE_ROWS][STAGE_BLOCKS];
    const size_t n_stored = mxfp4 ? n_cols : STAGE_COLS;
    if (n_rows < STAGE_ROWS || n_stored < STAGE_COLS) {
        rows = pad_rows(padded, STAGE_COLS, rows, n_rows, n_stored / 8 * bits);
        scales = pad_rows(padded_scales, STAGE_BLOCKS, scales, n_rows,
                          scale_bytes * n_stored / STAGE_COLS);
    }
    uint32_t exponents[STAGE_ROWS];
    if (mxfp4)
        gather_rows(exponents, sizeof *exponents, scales);
    else
        gather_rows(halves, sizeof *halves, scales);

    if (bits == 8)
        stage_bytes(s, rows);
    else if (bits == 4)
        stage_nibbles(s, rows, &from->levels);
    else
        stage_triples(s, rows, &from->levels);

    if (mxfp4)
        stage_exponents(s, exponents);
    else
        stage_half_scales(s, halves, 1);
}

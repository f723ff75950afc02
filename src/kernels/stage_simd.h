/* Unpacks the grouped formats, 32 rows by 128 columns at a time, into the steps that a dot product
 * takes. Rows are transposed as words of four bytes while they are still packed.
 *
 * The including file defines, beside what kernels/int8_simd.h needs:
 *   SMALL_OFFSET                what is added to levels within +-12; INT8_OFFSET is for the others
 *   load_segments()             a segment is 16 bytes. From SEGMENTS evenly spaced places, the
 *                               first n segments of each: one vector of the first ones, one of the
 *                               second, and so on
 *   even_words(), odd_words()   in each 16 bytes: those words of `a`, and then those of `b`
 *   shuffle_bytes()             within each 16 bytes */
#include "quant/codebooks.h"

enum {
    SEGMENTS = VECTOR_BYTES / 16,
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
    return weir_format_scales_blocks(format) || format == WEIR_Q4G || format == WEIR_Q3G;
}

/* The level of a nibble; in Q3G, of its low three bits. */
INLINE vtable make_level_table(weir_format format)
{
    static const int8_t doubled[16] = WEIR_MXFP4_LEVELS;
    uint8_t table[32];
    for (int i = 0; i < 32; i++)
        table[i] = (uint8_t)(SMALL_OFFSET + (format == WEIR_MXFP4 ? doubled[i % 16]
                                             : format == WEIR_Q3G ? i % 8 - 4
                                                                  : i % 16 - 8));
    return make_table(table);
}

/* Puts bytes in weir_block_place's order. */
INLINE vbyte evens_first(vbyte bytes)
{
    static const uint8_t order[16] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    return shuffle_bytes(bytes, order);
}

/* n segments of each row in vector v, from segment `first`: words[w] has word w of every row. */
INLINE void load_words(stored_rows rows, size_t v, size_t first, const size_t n, const bool reorder,
                       vword *words)
{
    vbyte in[4][SEGMENTS];
    const uint8_t *row = rows.first + v * WIDTH * rows.stride + 16 * first;
    UNROLLED for (size_t r = 0; r < 4; r++, row += rows.stride)
    {
        __asm__(""
                : "+r"(row)); /* or the compiler keeps a pointer for every row, and spills them */
        load_segments(row, 4 * rows.stride, n, in[r]);
    }
    UNROLLED for (size_t i = 0; i < n; i++)
    {
        vword w[4];
        UNROLLED for (size_t r = 0; r < 4; r++) w[r] =
            (vword)(reorder ? evens_first(in[r][i]) : in[r][i]);
        const vword even[2] = {even_words(w[0], w[1]), even_words(w[2], w[3])};
        const vword odd[2] = {odd_words(w[0], w[1]), odd_words(w[2], w[3])};
        words[4 * i] = even_words(even[0], even[1]);
        words[4 * i + 1] = even_words(odd[0], odd[1]);
        words[4 * i + 2] = odd_words(even[0], even[1]);
        words[4 * i + 3] = odd_words(odd[0], odd[1]);
    }
}

/* Rows are read side by side, which no hardware prefetcher follows. But they lie together, so each
 * step of the work asks for its share of the rows that come next. */
INLINE void prefetch_share(const uint8_t *ahead, size_t share, const size_t bytes)
{
    UNROLLED for (size_t i = 0; i < bytes; i += 64)
        __builtin_prefetch(ahead + share * bytes + i, 0, 2);
}

APART void stage_nibbles(stage *restrict s, stored_rows rows, const uint8_t *ahead,
                         const vtable *table)
{
    const vtable levels = *table;
    for (size_t v = 0; v < STAGE_VECTORS; v++) {
        prefetch_share(ahead, v, WIDTH * STAGE_COLS / 2);
        UNROLLED for (size_t b = 0; b < STAGE_BLOCKS; b += SEGMENTS)
        {
            vword words[4 * SEGMENTS];
            load_words(rows, v, b, SEGMENTS, false, words);
            UNROLLED for (size_t w = 0; w < WEIR_COUNT(words); w++)
            {
                vbyte *pair = &s->steps[b + w / 4][v][w % 4 * 2];
                pair[0] = look_up(levels, (vbyte)words[w]);
                pair[1] = look_up(levels, high_nibbles((vbyte)words[w]));
            }
        }
    }
}

APART void stage_triples(stage *restrict s, stored_rows rows, const uint8_t *ahead,
                         const vtable *table)
{
    const vtable levels = *table;
    for (size_t v = 0; v < STAGE_VECTORS; v++) {
        prefetch_share(ahead, v, WIDTH * STAGE_COLS * 3 / 8);
        vword words[3 * STAGE_BLOCKS];
        UNROLLED for (size_t i = 0; i < 3; i += SEGMENTS)
            load_words(rows, v, i, WEIR_MIN(SEGMENTS, 3 - i), false, words + 4 * i);
        ROLLED for (size_t b = 0; b < STAGE_BLOCKS; b++)
        {
            const vword *w = words + 3 * b;
            const vword runs[4] = {w[0], w[0] >> 24 | w[1] << 8, w[1] >> 16 | w[2] << 16,
                                   w[2] >> 8};
            UNROLLED for (size_t i = 0; i < 4; i++)
            {
                /* Spreads 24 bits over four bytes, two fields to each. */
                const vword fours = (runs[i] & 0xfff) | (runs[i] << 4 & 0xfff0000);
                const vword twos = (fours & 0x3f003f) | (fours << 2 & 0x3f003f00);
                s->steps[b][v][2 * i] = look_up(levels, (vbyte)twos);
                s->steps[b][v][2 * i + 1] = look_up(levels, (vbyte)(twos >> 3));
            }
        }
    }
}

APART void stage_bytes(stage *restrict s, stored_rows rows, const uint8_t *ahead)
{
    for (size_t v = 0; v < STAGE_VECTORS; v++) {
        ROLLED for (size_t first = 0; first < STAGE_COLS / 16; first += SEGMENTS)
        {
            prefetch_share(ahead + v * WIDTH * STAGE_COLS, first / SEGMENTS, WIDTH * VECTOR_BYTES);
            vword words[4 * SEGMENTS];
            load_words(rows, v, first, SEGMENTS, true, words);
            UNROLLED for (size_t w = 0; w < WEIR_COUNT(words); w++)
                s->steps[(first + w / 4) / 2][v][(first + w / 4) % 2 * 4 + w % 4] =
                (vbyte)words[w] ^ INT8_OFFSET;
        }
    }
}

#include "kernels/codes_simd.h"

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

/* A word holds the bfloat16 scales of a row's blocks `first` and the next. */
INLINE void stage_scale_pairs(stage *restrict s, const uint32_t *words, size_t first)
{
    UNROLLED for (size_t v = 0; v < STAGE_VECTORS; v++)
    {
        const vword two = (vword)load_bytes(words + v * WIDTH);
        s->scales[first][v] = (vfloat)(two << 16);
        s->scales[first + 1][v] = (vfloat)(two & 0xffff0000);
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
    UNROLLED for (size_t r = 0; r < STAGE_ROWS; r++, rows.first += rows.stride)
    {
        uint32_t word = 0;
        memcpy(&word, rows.first, bytes);
        __asm__("" : "+r"(word), "+r"(rows.first)); /* or the compiler builds vectors, slowly */
        memcpy((uint8_t *)into + r * bytes, &word, bytes);
    }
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

/* Stages one group of the rows from `row` on. A row's groups must come in order. */
static void stage_group(stage *s, const stager *from, size_t row, size_t group)
{
    const weir_matrix *m = from->matrix;
    const size_t n_rows = WEIR_MIN(STAGE_ROWS, m->rows - row);
    const size_t n_cols = WEIR_MIN(STAGE_COLS, m->cols - group * STAGE_COLS);
    const size_t bits = weir_format_bits(m->format), group_bytes = STAGE_COLS / 8 * bits;
    const uint8_t *values = m->data + row * from->row_bytes;
    const size_t rows_ahead = WEIR_MAX(STAGE_ROWS, weir_format_row_unit(m->format));
    const uint8_t *ahead = values + rows_ahead * from->row_bytes + group * STAGE_ROWS * group_bytes;
    stored_rows scales = {m->scales + row * from->scale_row_bytes, from->scale_row_bytes};
    uint16_t halves[STAGE_ROWS];
    if (weir_format_is_vq(m->format)) {
        const size_t r = row % WEIR_VQ_ROWS;
        stage_codes(s, m,
                    values - r * from->row_bytes + group * WEIR_VQ_ROWS * group_bytes + r * bits,
                    n_cols / WEIR_VQ_RUN, ahead);
        if (group) return;
        pad_rows(halves, sizeof *halves, scales, n_rows, sizeof *halves);
        stage_half_scales(s, halves, m->books->step);
        return;
    }

    const bool mxfp4 = m->format == WEIR_MXFP4, int4 = m->format == WEIR_INT4;
    const size_t scale_bytes = mxfp4 ? STAGE_BLOCKS : sizeof *halves * (int4 ? STAGE_BLOCKS : 1);
    prefetch_share(scales.first + STAGE_ROWS * (scales.stride + group * scale_bytes), 0, 128);
    stored_rows rows = {values + group * group_bytes, from->row_bytes};
    scales.first += group * scale_bytes;
    uint8_t padded[STAGE_ROWS][STAGE_COLS], padded_scales[STAGE_ROWS][2 * STAGE_BLOCKS];
    const size_t n_stored = mxfp4 || int4 ? n_cols : STAGE_COLS;
    if (n_rows < STAGE_ROWS || n_stored < STAGE_COLS) {
        rows = pad_rows(padded, STAGE_COLS, rows, n_rows, n_stored / 8 * bits);
        scales = pad_rows(padded_scales, sizeof *padded_scales, scales, n_rows,
                          scale_bytes * n_stored / STAGE_COLS);
    }
    uint32_t words[2][STAGE_ROWS];
    if (mxfp4 || int4)
        gather_rows(words[0], sizeof(uint32_t), scales);
    else
        gather_rows(halves, sizeof *halves, scales);
    if (int4)
        gather_rows(words[1], sizeof(uint32_t),
                    (stored_rows){scales.first + sizeof(uint32_t), scales.stride});

    if (bits == 8)
        stage_bytes(s, rows, ahead);
    else if (bits == 4)
        stage_nibbles(s, rows, ahead, &from->levels);
    else
        stage_triples(s, rows, ahead, &from->levels);

    if (mxfp4)
        stage_exponents(s, words[0]);
    else if (int4)
        UNROLLED for (size_t i = 0; i < 2; i++) stage_scale_pairs(s, words[i], 2 * i);
    else
        stage_half_scales(s, halves, 1);
}

/* What the unpackers of the grouped formats share. Each turns a slab, which is one vector of rows
 * by up to 256 columns, into the steps that a dot product takes. Rows are transposed as words of
 * four bytes while they are still packed, so from there on a row is a lane, and a format's bits
 * are taken apart as plain C would do it for one row.
 *
 * The including file defines, beside what kernels/int8_simd.h needs:
 *   load_segments()             a segment is 16 bytes. From evenly spaced places, the first n
 *                               segments of each: one vector of the first ones, one of the second,
 *                               and so on
 *   even_words(), odd_words()   in each 16 bytes: those words of `a`, and then those of `b`
 *   shuffle_bytes()             within each 16 bytes
 *   widen_low_f16()             the float16 in the low half of each word */

enum { SLAB_COLS = 256, SLAB_BLOCKS = SLAB_COLS / WEIR_BLOCK_COLS };

/* In a step, each row has one word: four columns, in weir_block_place's order. A weight is its
 * byte, less the format's offset, times its scale, plus its base. Only formats that scale each
 * half of a block use the second scale and base, and only those with minimums have bases. */
typedef struct {
    vbyte steps[SLAB_BLOCKS][WEIR_BLOCK_STEPS];
    vfloat scales[SLAB_BLOCKS][2], bases[SLAB_BLOCKS][2];
} slab;

typedef struct {
    const uint8_t *first;
    size_t stride; /* bytes */
} stored_rows;

typedef struct {
    weir_format format;
    size_t n_blocks;
    stored_rows values, scales; /* any scales apart can be read as far as a whole slab's go */
    size_t bytes, scale_bytes;  /* of a row in a whole slab */
    const uint8_t *ahead, *scales_ahead; /* as many bytes as the slab takes, to ask RAM for */
} packed_slab;

/* Puts bytes in weir_block_place's order. */
INLINE vbyte evens_first(vbyte bytes)
{
    static const uint8_t order[16] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    return shuffle_bytes(bytes, order);
}

/* 16 bytes of each row, from byte `at`: segments[r] has those of rows r, r + 4 and so on. */
INLINE void load_rows(stored_rows rows, size_t at, vword segments[4])
{
    const uint8_t *row = rows.first + at;
    UNROLLED for (size_t r = 0; r < 4; r++)
    {
        vbyte first[VECTOR_BYTES / 16];
        __asm__("" : "+r"(row)); /* or the compiler keeps a pointer for every row, and spills */
        load_segments(row, 4 * rows.stride, 1, first);
        row += rows.stride;
        segments[r] = (vword)*first;
    }
}

/* Afterwards, w[i] has word i of every row. */
INLINE void transpose(vword w[4])
{
    const vword even[2] = {even_words(w[0], w[1]), even_words(w[2], w[3])};
    const vword odd[2] = {odd_words(w[0], w[1]), odd_words(w[2], w[3])};
    w[0] = even_words(even[0], even[1]);
    w[1] = even_words(odd[0], odd[1]);
    w[2] = odd_words(even[0], even[1]);
    w[3] = odd_words(odd[0], odd[1]);
}

INLINE void load_words(stored_rows rows, size_t at, vword words[4])
{
    load_rows(rows, at, words);
    transpose(words);
}

/* Word `nth` of the 16 bytes from `at`. */
INLINE vword load_word(stored_rows rows, size_t at, const size_t nth)
{
    vword words[4];
    load_words(rows, at, words);
    return words[nth];
}

/* Of each byte, `count` bits from bit `from`, moved to bit `to`. */
INLINE vword move_bits(vword words, const int from, const int count, const int to)
{
    const vword moved = from > to ? words >> (from - to) : words << (to - from);
    return moved & (((1U << count) - 1) << to) * 0x01010101;
}

/* Of each word, `count` bits from bit `from`. */
INLINE vword field_of(vword words, size_t from, const int count)
{
    return words >> from & ((1U << count) - 1);
}

INLINE vword byte_of(vword words, const size_t nth)
{
#define ALONE(n) (n), 128, 128, 128 /* each 128 gives a zero */
#define BYTE(n)                                                                                    \
    {                                                                                              \
        ALONE(n), ALONE((n) + 4), ALONE((n) + 8), ALONE((n) + 12)                                  \
    }
    static const uint8_t middle[2][16] = {BYTE(1), BYTE(2)};
#undef BYTE
#undef ALONE
    return nth % 3 ? (vword)shuffle_bytes((vbyte)words, middle[nth - 1])
                   : field_of(words, 8 * nth, 8);
}

INLINE vfloat to_floats(vword words) { return __builtin_convertvector((vint)words, vfloat); }

/* A word has a bit for each column of a block. Gives all ones for a step's columns that have theirs
 * set. */
INLINE vbyte spread_bits(vword bits, const size_t step)
{
#define FOUR(n) (n), (n), (n), (n)
#define BYTE(n)                                                                                    \
    {                                                                                              \
        FOUR(n), FOUR((n) + 4), FOUR((n) + 8), FOUR((n) + 12)                                      \
    }
    static const uint8_t nth_byte[4][16] = {BYTE(0), BYTE(1), BYTE(2), BYTE(3)};
#undef BYTE
#undef FOUR
    const vbyte places = (vbyte)((vword){0} + (0x40100401U << step % 2));
    return (vbyte)((shuffle_bytes((vbyte)bits, nth_byte[step / 2]) & places) == places);
}

/* Rows are read side by side, which no hardware prefetcher follows. But they lie together, so each
 * share of the work asks for its share of the rows that come next. */
INLINE void prefetch_share(const uint8_t *ahead, size_t share, const size_t bytes)
{
    __asm__ volatile(""); /* or the compiler moves all shares to the start, where they stall */
    UNROLLED for (size_t i = 0; i < bytes; i += 64) prefetch_from_ram(ahead + share * bytes + i);
}

/* Sixteen levels to look up, each plus `offset`. */
INLINE vtable offset_table(const int8_t levels[16], const int offset)
{
    uint8_t table[32];
    UNROLLED for (int i = 0; i < 32; i++) table[i] = (uint8_t)(levels[i % 16] + offset);
    return make_table(table);
}

enum { MXFP4_OFFSET = 12 };

INLINE vtable mxfp4_table(void)
{
    static const int8_t doubled[16] = WEIR_MXFP4_LEVELS;
    return offset_table(doubled, MXFP4_OFFSET);
}

/* Where a row's eight levels go in two steps' room, for part_runs() to make the steps of them. */
INLINE size_t run_place(size_t row)
{
    return row / 2 % 2 * VECTOR_BYTES + row / 4 * 16 + row % 2 * 8;
}

INLINE void part_runs(vbyte first, vbyte second, vbyte steps[2])
{
    steps[0] = (vbyte)even_words((vword)first, (vword)second);
    steps[1] = (vbyte)odd_words((vword)first, (vword)second);
}

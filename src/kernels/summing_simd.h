/* How a block of steps and a block of an input add to a row's sum. A lone input meets the steps in
 * the registers that they are unpacked in; more inputs meet them in a slab. The arithmetic is the
 * same, and so are the bits.
 *
 * The including file defines:
 *   repeat_segment()   16 bytes, in every segment
 *   dot_bytes()        sums += four products of each word's steps and inputs
 *   dot_pairs(), add_pairs(), join_pairs()   optional (HAS_DOT_PAIRS): the same as two sums of 16
 *                      bits in each word; adding such words; and making one sum of the two */

/* What summing needs to know of a format. */
typedef struct {
    size_t bits;    /* of a step's bytes. Eight are a level plus INT8_OFFSET */
    size_t n_parts; /* of a block, each with its own scale */
    bool has_bases;
    float offset; /* of a format without bases */
} summing;

INLINE summing summing_of(const weir_format format)
{
    static const struct {
        uint8_t bits, offset;
    } narrow[WEIR_N_FORMATS] = {
        [WEIR_MXFP4] = {5, MXFP4_OFFSET},
        [WEIR_MXFP4_GGML] = {5, MXFP4_OFFSET},
        [WEIR_INT4] = {4, 8},
        [WEIR_Q4G] = {4, 8},
        [WEIR_Q3G] = {3, 4},
        [WEIR_Q4_0] = {4, 8},
        [WEIR_Q4_1] = {4, 0},
        [WEIR_Q5_0] = {5, 16},
        [WEIR_Q5_1] = {5, 0},
        [WEIR_Q2_K] = {2, 0},
        [WEIR_Q3_K] = {3, 4},
        [WEIR_Q4_K] = {4, 0},
        [WEIR_Q5_K] = {5, 0},
        [WEIR_Q6_K] = {6, 32},
        [WEIR_IQ1_S] = {5, 9},
        [WEIR_IQ1_M] = {5, 9},
        [WEIR_IQ3_S] = {5, 15},
    };
    const size_t bits = narrow[format].bits;
    return (summing){bits ? bits : 8, weir_ggml_scales_halves(format) ? 2 : 1,
                     weir_ggml_has_mins(format),
                     (float)(bits ? narrow[format].offset : INT8_OFFSET)};
}

/* Adds the nth step of a part to a dot product whose `pairs` are in the making. */
INLINE void dot_step(const summing how, vint *dot, vword *pairs, vbyte step, const int8_t *x,
                     const size_t nth)
{
    const vquad quad = load_quad(x + nth / 4 * 16);
#ifdef HAS_DOT_PAIRS
    if (how.bits < 8) {
        /* So many steps fit 16 bits. */
        const size_t run = WEIR_MIN(WEIR_BLOCK_STEPS / how.n_parts, 128U >> how.bits);
        const vword two = dot_pairs(step, (vbyte)broadcast_step(quad, (int)(nth % 4)));
        *pairs = nth % run ? add_pairs(*pairs, two) : two;
        if ((nth + 1) % run == 0) *dot += (vint)join_pairs(*pairs);
        return;
    }
#endif
    (void)how, (void)pairs;
    /* dot_int8() takes stored bytes, and the compiler cancels the two offsets. */
    *dot = dot_int8(*dot, step ^ INT8_OFFSET, quad, (int)(nth % 4));
}

INLINE vfloat add_part(const summing how, vfloat sums, vint whole, const slab *s, size_t b,
                       const weir_input_block *x, size_t part)
{
    const vfloat sum = splat(how.n_parts == 1 ? x->sum : x->half_sums[part]);
    vfloat dot = to_floats((vword)whole);
    if (how.has_bases)
        return fuse(fuse(dot, s->scales[b][part], s->bases[b][part] * sum), splat(x->scale), sums);
    if (how.bits < 8 || INT8_OFFSET != 0) dot = fuse(sum, splat(-how.offset), dot); /* exact */
    return fuse(dot, s->scales[b][part] * x->scale, sums);
}

/* Where an unpacker's steps go. Its scales always go into the slab, and before the steps. */
typedef struct {
    weir_format format;
    slab *restrict s;
    bool lone;
    const weir_input_block *x; /* the lone input's, from the slab's first on */
    vfloat sums;
} sink;

/* If a format has a byte for each column, a lone input can meet the rows as they are stored. Then
 * it is the products that are transposed, and there are fewer of them. */
INLINE bool takes_rows(const sink *to)
{
    return to->lone &&
           (to->format == WEIR_Q8G || (weir_format_is_ggml(to->format) && to->format != WEIR_Q5_0 &&
                                       to->format != WEIR_Q5_1));
}

/* For 16 bytes that hold bits of one column each: half a block, in the order that `to` takes. */
INLINE void load_half(const sink *to, stored_rows rows, size_t at, vword half[4])
{
    load_rows(rows, at, half);
    if (takes_rows(to)) return;
    UNROLLED for (size_t r = 0; r < 4; r++) half[r] = (vword)evens_first((vbyte)half[r]);
    transpose(half);
}

/* The dot products of a part that is still in rows. */
INLINE vint dot_rows(const summing how, const vbyte *rows, const int8_t *levels)
{
    static const uint8_t in_order[16] = {0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15};
    vword sums[4] = {{0}};
    size_t n_added = 2 / how.n_parts;
    bool in_pairs = false;
    UNROLLED for (size_t i = 0; i < 4 * n_added; i++)
    {
        const vbyte x = shuffle_bytes(repeat_segment(levels + i / 4 * 16), in_order);
#ifdef HAS_DOT_PAIRS
        if ((in_pairs = how.bits < 8)) {
            sums[i % 4] =
                i < 4 ? dot_pairs(rows[i], x) : add_pairs(sums[i % 4], dot_pairs(rows[i], x));
            continue;
        }
#endif
        sums[i % 4] = (vword)dot_bytes((vint)sums[i % 4], rows[i], x);
    }
    UNROLLED for (size_t n = 2; n; n /= 2)
    {
        UNROLLED for (size_t i = 0; i < n; i++)
        {
            const vword even = even_words(sums[2 * i], sums[2 * i + 1]),
                        odd = odd_words(sums[2 * i], sums[2 * i + 1]);
            sums[i] = even + odd;
#ifdef HAS_DOT_PAIRS
            if (in_pairs) sums[i] = add_pairs(even, odd);
            if (in_pairs && (n == 1 || 4 * n_added > 128U >> how.bits))
                sums[i] = join_pairs(sums[i]);
#endif
        }
        in_pairs = in_pairs && 4 * n_added <= 128U >> how.bits;
    }
    return (vint)*sums;
}

/* The steps of a part of block b. For a lone input, gives their dot products. */
INLINE vint put_part(const sink *to, size_t b, size_t part, const vbyte *steps)
{
    const summing how = summing_of(to->format);
    if (takes_rows(to)) return dot_rows(how, steps, to->x[b].levels + 16 * part);
    vint dot = {0};
    vword pairs = {0};
    const size_t n_steps = WEIR_BLOCK_STEPS / how.n_parts;
    UNROLLED for (size_t i = 0; i < n_steps; i++)
    {
        if (to->lone)
            dot_step(how, &dot, &pairs, steps[i], to->x[b].levels + 16 * part, i);
        else
            to->s->steps[b][4 * part + i] = steps[i];
    }
    return dot;
}

/* Parts can be put in any order, but must be ended in theirs. */
INLINE void end_part(sink *to, size_t b, size_t part, vint dot)
{
    if (to->lone)
        to->sums = add_part(summing_of(to->format), to->sums, dot, to->s, b, to->x + b, part);
}

/* For formats whose blocks are one part. */
INLINE void put_block(sink *to, size_t b, const vbyte steps[WEIR_BLOCK_STEPS])
{
    end_part(to, b, 0, put_part(to, b, 0, steps));
}

/* From a function that puts one slab into a sink, defines unpack_NAME(), which fills a slab, and
 * sum_NAME(), which adds the products of a lone input and any number of blocks to `sums`. */
#define UNPACKER(name, format, put)                                                                \
    static void unpack_##name(slab *restrict s, const packed_slab *p)                              \
    {                                                                                              \
        put(&(sink){format, s, false, NULL, {0}}, p);                                              \
    }                                                                                              \
    static vfloat sum_##name(const packed_slab *from, const weir_input_block *x, vfloat sums)      \
    {                                                                                              \
        slab s;                                                                                    \
        sink to = {format, &s, true, x, sums};                                                     \
        packed_slab p = *from;                                                                     \
        for (size_t left = p.n_blocks; left; left -= p.n_blocks, to.x += SLAB_BLOCKS) {            \
            p.n_blocks = WEIR_MIN(SLAB_BLOCKS, left);                                              \
            put(&to, &p);                                                                          \
            p.values.first += p.bytes;                                                             \
            p.scales.first += p.scale_bytes;                                                       \
            p.ahead += WIDTH * p.bytes;                                                            \
            p.scales_ahead += WIDTH * p.scale_bytes;                                               \
        }                                                                                          \
        return to.sums;                                                                            \
    }

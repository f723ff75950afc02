/* How a block of steps and a block of an input add to a row's sum. A lone input meets the steps in
 * the registers that they are unpacked in; more inputs meet them in a slab. The arithmetic is the
 * same, and so are the bits.
 *
 * The including file may define HAS_DOT_PAIRS, with dot_pairs() and add_pairs(): a dot product in
 * two parts, of which the first leaves two sums of 16 bits in each word. */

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
INLINE void dot_step(const summing how, vint *dot, vint *pairs, vbyte step, const int8_t *x,
                     const size_t nth)
{
    const vquad quad = load_quad(x + nth / 4 * 16);
#ifdef HAS_DOT_PAIRS
    if (how.bits < 8) {
        /* So many steps fit 16 bits. */
        const size_t run = WEIR_MIN(WEIR_BLOCK_STEPS / how.n_parts, 128U >> how.bits);
        *pairs = dot_pairs(nth % run ? pairs : NULL, step, quad, (int)(nth % 4));
        if ((nth + 1) % run == 0) *dot += add_pairs(*pairs);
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

/* Blocks must come in order. */
INLINE void put_block(sink *to, size_t b, const vbyte steps[WEIR_BLOCK_STEPS])
{
    if (!to->lone) {
        UNROLLED for (size_t i = 0; i < WEIR_BLOCK_STEPS; i++) to->s->steps[b][i] = steps[i];
        return;
    }
    const summing how = summing_of(to->format);
    UNROLLED for (size_t part = 0; part < how.n_parts; part++)
    {
        vint dot = {0}, pairs = {0};
        UNROLLED for (size_t i = 0; i < WEIR_BLOCK_STEPS / how.n_parts; i++)
            dot_step(how, &dot, &pairs, steps[4 * part + i], to->x[b].levels + 16 * part, i);
        to->sums = add_part(how, to->sums, dot, to->s, b, to->x + b, part);
    }
}

/* From a function that puts one slab into a sink, defines unpack_NAME(), which fills a slab, and
 * sum_NAME(), which adds the products of a lone input and any number of blocks to `sums`. */
#define UNPACKER(name, format, put)                                                                \
    static void unpack_##name(slab *restrict s, const packed_slab *p)                            \
    {                                                                                              \
        put(&(sink){format, s, false, NULL, {0}}, p);                                              \
    }                                                                                              \
    static vfloat sum_##name(const packed_slab *from, const weir_input_block *x, vfloat sums)     \
    {                                                                                              \
        slab s;                                                                                   \
        sink to = {format, &s, true, x, sums};                                                     \
        packed_slab p = *from;                                                                    \
        for (size_t left = p.n_blocks; left; left -= p.n_blocks, to.x += SLAB_BLOCKS) {           \
            p.n_blocks = WEIR_MIN(SLAB_BLOCKS, left);                                             \
            put(&to, &p);                                                                          \
            p.values.first += p.bytes;                                                             \
            p.scales.first += p.scale_bytes;                                                       \
            p.ahead += WIDTH * p.bytes;                                                            \
            p.scales_ahead += WIDTH * p.scale_bytes;                                               \
        }                                                                                          \
        return to.sums;                                                                            \
    }

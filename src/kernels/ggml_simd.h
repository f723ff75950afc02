/* Unpacks GGUF's types, but for those with grids. quant/ggml.c lists each block's fields. Nothing
 * is read outside a block, so a field near its end is the last word of the 16 bytes that end there.
 */

INLINE vtable iq4_table(void)
{
    static const int8_t levels[16] = WEIR_IQ4_LEVELS;
    return offset_table(levels, INT8_OFFSET);
}

/* 16 bytes from `at`, whose low nibbles are a block's first half. */
INLINE void unpack_halves(const sink *to, vbyte steps[WEIR_BLOCK_STEPS], stored_rows rows,
                          size_t at, const vtable *levels)
{
    vword words[4];
    load_half(to, rows, at, words);
    UNROLLED for (size_t step = 0; step < WEIR_BLOCK_STEPS; step++)
    {
        const vbyte both = (vbyte)words[step % 4], low = step < 4 ? both : high_nibbles(both);
        steps[step] = levels ? look_up(*levels, low) : low & 15;
    }
}

/* 2^(exponent - 128), of which the two least are subnormal. */
INLINE vfloat half_power(vword exponents)
{
    return choose((vint)exponents < 2, (vfloat)((exponents + 1) << 21),
                  (vfloat)((exponents - 1) << 23));
}

/* The types whose blocks have 32 columns. */
INLINE void put_short(sink *to, const packed_slab *p)
{
    const weir_format format = to->format;
    const size_t bytes = weir_formats[format].block_bytes;
    const bool mxfp4 = format == WEIR_MXFP4_GGML, has_table = mxfp4 || format == WEIR_IQ4_NL;
    const vtable levels = mxfp4 ? mxfp4_table() : iq4_table();
    ROLLED for (size_t b = 0; b < p->n_blocks; b++)
    {
        prefetch_share(p->ahead, b, WIDTH * bytes);
        vword head[4];
        load_words(p->values, b * bytes, head);
        to->s->scales[b][0] = mxfp4 ? half_power(head[0] & 255) : widen_low_f16(head[0]);
        if (weir_ggml_has_mins(format)) to->s->bases[b][0] = widen_low_f16(head[0] >> 16);
        vbyte steps[WEIR_BLOCK_STEPS];
        if (format == WEIR_Q8_0)
            unpack_bytes(to, steps, p->values, b * bytes + 2);
        else
            unpack_halves(to, steps, p->values, (b + 1) * bytes - 16, has_table ? &levels : NULL);
        const vword fifths = format == WEIR_Q5_1 ? head[1] : head[0] >> 16 | head[1] << 16;
        if (weir_format_bits(format) == 5)
            UNROLLED for (size_t i = 0; i < WEIR_BLOCK_STEPS; i++) steps[i] |=
                spread_bits(fifths, i) & 16;
        put_block(to, b, steps);
    }
}

INLINE void put_iq4_xs(sink *to, const packed_slab *p)
{
    const vtable levels = iq4_table();
    vword head[4];
    load_words(p->values, 0, head);
    const vfloat d = widen_low_f16(head[0]);
    ROLLED for (size_t b = 0; b < SLAB_BLOCKS; b++, head[0] >>= 2, head[1] >>= 4)
    {
        prefetch_share(p->ahead, b, WIDTH * 136 / SLAB_BLOCKS);
        to->s->scales[b][0] = d * to_floats(((head[0] >> 12 & 48) | (head[1] & 15)) - 32);
        vbyte steps[WEIR_BLOCK_STEPS];
        unpack_halves(to, steps, p->values, 8 + 16 * b, &levels);
        put_block(to, b, steps);
    }
}

/* to[g] = d * byte g of the words, for the scales or the bases of n blocks or halves. */
INLINE void scale_bytes(vfloat (*to)[2], const size_t n, vfloat d, const vword *words)
{
    UNROLLED for (size_t g = 0; g < n; g++)
    {
        const vfloat scaled = d * to_floats(byte_of(words[g / 4], g % 4));
        to[g * SLAB_BLOCKS / n][g % (n / SLAB_BLOCKS)] = scaled;
    }
}

/* 32 bytes, which hold bits of the same columns of several blocks. */
INLINE void load_planes(const sink *to, stored_rows rows, size_t at, vword steps[WEIR_BLOCK_STEPS])
{
    UNROLLED for (size_t half = 0; half < 2; half++)
        load_half(to, rows, at + 16 * half, steps + 4 * half);
}

INLINE void unpack_q45_k_scales(slab *restrict s, stored_rows rows)
{
    vword head[4];
    load_words(rows, 0, head);
    const vword scales[2] = {move_bits(head[1], 0, 6, 0),
                             move_bits(head[1], 6, 2, 4) | move_bits(head[3], 0, 4, 0)};
    const vword mins[2] = {move_bits(head[2], 0, 6, 0),
                           move_bits(head[2], 6, 2, 4) | move_bits(head[3], 4, 4, 0)};
    scale_bytes(s->scales, 8, widen_low_f16(head[0]), scales);
    scale_bytes(s->bases, 8, -widen_low_f16(head[0] >> 16), mins);
}

INLINE void put_q45_k(sink *to, const packed_slab *p)
{
    const weir_format format = to->format;
    const size_t bytes = weir_formats[format].block_bytes;
    vword fifths[WEIR_BLOCK_STEPS] = {{0}}, words[WEIR_BLOCK_STEPS];
    unpack_q45_k_scales(to->s, p->values);
    if (format == WEIR_Q5_K) load_planes(to, p->values, 16, fifths);
    ROLLED for (size_t pair = 0; pair < 4; pair++)
    {
        prefetch_share(p->ahead, pair, WIDTH * bytes / 4);
        load_planes(to, p->values, bytes - 128 + 32 * pair, words);
        UNROLLED for (int odd = 0; odd < 2; odd++)
        {
            vbyte steps[WEIR_BLOCK_STEPS];
            UNROLLED for (size_t i = 0; i < WEIR_BLOCK_STEPS; i++) steps[i] =
                (vbyte)(move_bits(words[i], 4 * odd, 4, 0) | move_bits(fifths[i], odd, 1, 4));
            put_block(to, 2 * pair + odd, steps);
        }
        UNROLLED for (size_t i = 0; i < WEIR_BLOCK_STEPS; i++) fifths[i] >>= 2;
    }
}

INLINE void unpack_q2_k_scales(slab *restrict s, stored_rows rows)
{
    vword both[4], scales[4], mins[4];
    load_words(rows, 0, both);
    UNROLLED for (size_t w = 0; w < 4; w++)
    {
        scales[w] = move_bits(both[w], 0, 4, 0);
        mins[w] = move_bits(both[w], 4, 4, 0);
    }
    const vword factors = load_word(rows, 68, 3);
    scale_bytes(s->scales, 16, widen_low_f16(factors), scales);
    scale_bytes(s->bases, 16, -widen_low_f16(factors >> 16), mins);
}

INLINE void scale_signed_bytes(slab *s, vfloat d, const vword words[4])
{
    UNROLLED for (size_t g = 0; g < 16; g++) s->scales[g / 2][g % 2] =
        d * to_floats((vword)((vint)(words[g / 4] << (24 - g % 4 * 8)) >> 24));
}

INLINE void unpack_q3_k_scales(slab *restrict s, stored_rows rows)
{
    vword tail[4], scales[4];
    load_words(rows, 92, tail);
    UNROLLED for (int w = 0; w < 4; w++) scales[w] =
        (vword)((vbyte)(move_bits(tail[1 + w % 2], w / 2 * 4, 4, 0) |
                        move_bits(tail[3], 2 * w, 2, 4)) -
                32);
    scale_signed_bytes(s, widen_low_f16(load_word(rows, 94, 3) >> 16), scales);
}

INLINE void unpack_q6_k_scales(slab *restrict s, stored_rows rows)
{
    vword scales[4];
    load_words(rows, 192, scales);
    scale_signed_bytes(s, widen_low_f16(load_word(rows, 194, 3) >> 16), scales);
}

/* The K types with planes of two bits, which serve four blocks. */
INLINE void put_quads(sink *to, const packed_slab *p)
{
    const bool q3 = to->format == WEIR_Q3_K, q6 = to->format == WEIR_Q6_K;
    if (q6)
        unpack_q6_k_scales(to->s, p->values);
    else if (q3)
        unpack_q3_k_scales(to->s, p->values);
    else
        unpack_q2_k_scales(to->s, p->values);
    ROLLED for (size_t quad = 0; quad < 2; quad++)
    {
        vint dots[4][2];
        vword planes[4], rest[4] = {{0}};
        UNROLLED for (size_t n = 0; n < 8; n++)
        {
            const size_t half = n / 4;
            const int b = (int)(n % 2 * 2 + n / 2 % 2); /* in Q6_K, b and b + 2 share their bytes */
            prefetch_share(p->ahead, 8 * quad + n,
                           WIDTH * weir_formats[to->format].block_bytes / 16);
            if (b == 0)
                load_half(to, p->values, (q6 ? 128 : q3 ? 32 : 16) + 32 * quad + 16 * half, planes);
            if (q3 && b == 0) load_half(to, p->values, 16 * half, rest);
            if (q6 && b < 2) load_half(to, p->values, 32 * (2 * quad + b) + 16 * half, rest);
            vbyte steps[4];
            UNROLLED for (size_t i = 0; i < 4; i++) steps[i] =
                (vbyte)(move_bits(planes[i], 2 * b, 2, q6 ? 4 : 0) |
                        (q6 ? move_bits(rest[i], b / 2 * 4, 4, 0)
                            : move_bits(rest[i] >> 4 * quad, b, 1, 2)));
            dots[b][half] = put_part(to, 4 * quad + b, half, steps);
        }
        UNROLLED for (size_t n = 0; n < 8; n++)
            end_part(to, 4 * quad + n / 2, n % 2, dots[n / 2][n % 2]);
    }
}

UNPACKER(q8_0, WEIR_Q8_0, put_short)
UNPACKER(q4_0, WEIR_Q4_0, put_short)
UNPACKER(q4_1, WEIR_Q4_1, put_short)
UNPACKER(q5_0, WEIR_Q5_0, put_short)
UNPACKER(q5_1, WEIR_Q5_1, put_short)
UNPACKER(iq4_nl, WEIR_IQ4_NL, put_short)
UNPACKER(mxfp4_ggml, WEIR_MXFP4_GGML, put_short)
UNPACKER(iq4_xs, WEIR_IQ4_XS, put_iq4_xs)
UNPACKER(q4_k, WEIR_Q4_K, put_q45_k)
UNPACKER(q5_k, WEIR_Q5_K, put_q45_k)
UNPACKER(q2_k, WEIR_Q2_K, put_quads)
UNPACKER(q3_k, WEIR_Q3_K, put_quads)
UNPACKER(q6_k, WEIR_Q6_K, put_quads)

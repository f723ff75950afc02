/* Unpacks the formats that keep their scales apart from their values: MXFP4, INT4 and WASTE's
 * trunk. Neighbouring columns share a byte, so its two nibbles are two steps. */

/* Each row's word at byte `at`, where 16 bytes may be too many to read. */
INLINE vword gather_words(stored_rows rows, size_t at)
{
    uint32_t words[WIDTH];
    UNROLLED for (size_t r = 0; r < WIDTH; r++, rows.first += rows.stride)
        memcpy(words + r, rows.first + at, sizeof *words);
    return (vword)load_bytes(words);
}

INLINE void unpack_scales(const weir_format format, slab *restrict s, const packed_slab *p)
{
    prefetch_share(p->scales_ahead, 0, format == WEIR_INT4 ? WIDTH * 16 : WIDTH * 8);
    vword words[4];
    if (format == WEIR_INT4) {
        load_words(p->scales, 0, words);
        UNROLLED for (size_t b = 0; b < SLAB_BLOCKS; b++) s->scales[b][0] =
            (vfloat)(b % 2 ? words[b / 2] & 0xffff0000 : words[b / 2] << 16);
    } else if (format == WEIR_MXFP4) { /* the levels are doubled, so their scales are halved */
        UNROLLED for (size_t w = 0; w < 2; w++) words[w] = gather_words(p->scales, 4 * w);
        UNROLLED for (size_t b = 0; b < SLAB_BLOCKS; b++) s->scales[b][0] =
            (vfloat)(byte_of(words[b / 4], b % 4) << 23) * 0.5F;
    } else {
        const vword two = gather_words(p->scales, 0);
        UNROLLED for (size_t b = 0; b < SLAB_BLOCKS; b++) s->scales[b][0] =
            widen_low_f16(b < WEIR_SCALE_GROUP / WEIR_BLOCK_COLS ? two : two >> 16);
    }
}

/* A block of int8 levels from byte `at`. */
INLINE void unpack_bytes(const sink *to, vbyte steps[WEIR_BLOCK_STEPS], stored_rows rows, size_t at)
{
    UNROLLED for (size_t half = 0; half < 2; half++)
    {
        vword words[4];
        load_half(to, rows, at + 16 * half, words);
        UNROLLED for (size_t w = 0; w < 4; w++) steps[4 * half + w] = (vbyte)words[w] ^ INT8_OFFSET;
    }
}

INLINE void put_planar(sink *to, const packed_slab *p)
{
    const size_t bytes = WEIR_BLOCK_COLS / 8 * weir_format_bits(to->format);
    const vtable levels = mxfp4_table();
    unpack_scales(to->format, to->s, p);
    ROLLED for (size_t b = 0; b < p->n_blocks; b++)
    {
        prefetch_share(p->ahead, b, WIDTH * bytes);
        vbyte steps[WEIR_BLOCK_STEPS];
        if (to->format == WEIR_Q8G) {
            unpack_bytes(to, steps, p->values, b * bytes);
        } else {
            vword words[4];
            load_words(p->values, b * bytes, words);
            UNROLLED for (size_t i = 0; i < WEIR_BLOCK_STEPS; i++)
            {
                const vbyte both = (vbyte)words[i / 2], low = i % 2 ? high_nibbles(both) : both;
                steps[i] = to->format == WEIR_MXFP4 ? look_up(levels, low) : low & 15;
            }
        }
        put_block(to, b, steps);
    }
}

UNPACKER(mxfp4, WEIR_MXFP4, put_planar)
UNPACKER(int4, WEIR_INT4, put_planar)
UNPACKER(q4g, WEIR_Q4G, put_planar)
UNPACKER(q8g, WEIR_Q8G, put_planar)

/* Four blocks at a time, which the stored rows are padded to. */
static void unpack_q3g(slab *restrict s, const packed_slab *p)
{
    unpack_scales(WEIR_Q3G, s, p);
    ROLLED for (size_t first = 0; first < p->n_blocks; first += 4)
    {
        prefetch_share(p->ahead, first / 4, WIDTH * 48);
        vword words[12];
        ROLLED for (size_t i = 0; i < 3; i++)
            load_words(p->values, 12 * first + 16 * i, words + 4 * i);
        ROLLED for (size_t b = 0; b < 4; b++)
        {
            const vword *w = words + 3 * b;
            const vword runs[4] = {w[0], w[0] >> 24 | w[1] << 8, w[1] >> 16 | w[2] << 16,
                                   w[2] >> 8};
            UNROLLED for (size_t i = 0; i < 4; i++)
            {
                /* Spreads 24 bits over four bytes, two fields to each. */
                const vword fours = (runs[i] & 0xfff) | (runs[i] << 4 & 0xfff0000);
                const vword twos = (fours & 0x3f003f) | (fours << 2 & 0x3f003f00);
                s->steps[first + b][2 * i] = (vbyte)move_bits(twos, 0, 3, 0);
                s->steps[first + b][2 * i + 1] = (vbyte)move_bits(twos, 3, 3, 0);
            }
        }
    }
}

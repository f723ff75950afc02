/* Unpacks GGUF's IQ1 to IQ3 types, whose levels are points of a grid. Only finding the indices,
 * signs and scales differs among them; quant/ggml.c lists their fields. */

typedef struct {
    vword indices[WEIR_BLOCK_STEPS]; /* of points; four of them if a point is eight columns */
    vword signs;                     /* a bit for each column; in IQ1, whether it moves down */
} grid_block;

/* Seven bits in each byte; the eighth makes their count even. */
INLINE vword with_parity(vword sevens)
{
    vword odd = sevens ^ sevens >> 4;
    odd ^= odd >> 2;
    return sevens | move_bits(odd ^ odd >> 1, 0, 1, 7);
}

INLINE vword packed_signs(vword word)
{
    return with_parity((word & 0x7f) | (word << 1 & 0x7f00) | (word << 2 & 0x7f0000) |
                       (word << 3 & 0x7f000000));
}

/* From bit `at` of a run of words to the end of that word. */
INLINE vword bits_from(const vword *words, size_t at) { return words[at / 32] >> at % 32; }

/* Block b, from the words that follow `d`. Gives each half's scale in units, less one, halved. */
INLINE void find_points(weir_format format, const vword *w, size_t b, grid_block *g, vword odd[2])
{
#define EACH_POINT(n, index) UNROLLED for (size_t i = 0; i < (n); i++) g->indices[i] = (index)
#define BYTE(first) field_of(w[(first) + i / 4], i % 4 * 8, 8)
    vword top;
    switch (format) {
    case WEIR_IQ1_S:
        top = bits_from(w + 8, 16 * b);
        EACH_POINT(4, BYTE(b) | field_of(top, 3 * i, 3) << 8);
        g->signs = -field_of(top, 15, 1);
        odd[0] = odd[1] = field_of(top, 12, 3);
        return;
    case WEIR_IQ1_M:
        top = bits_from(w + 8, 16 * b);
        EACH_POINT(4, BYTE(b) | field_of(top, 4 * i, 3) << 8);
        top = (top >> 3 & 1) | (top << 1 & 0x100) | (top << 5 & 0x10000) | (top << 9 & 0x1000000);
        g->signs = (top << 8) - top;
        top = bits_from(w + 12, b / 2 * 16 + b % 2 * 6);
        odd[0] = top & 7;
        odd[1] = top >> 3 & 7;
        return;
    case WEIR_IQ2_XXS:
        EACH_POINT(4, BYTE(2 * b));
        g->signs = packed_signs(w[2 * b + 1]);
        odd[0] = odd[1] = w[2 * b + 1] >> 28;
        return;
    case WEIR_IQ3_XXS:
        EACH_POINT(8, BYTE(2 * b));
        g->signs = packed_signs(w[16 + b]);
        odd[0] = odd[1] = w[16 + b] >> 28;
        return;
    case WEIR_IQ3_S:
        top = bits_from(w + 16, 8 * b);
        EACH_POINT(8, BYTE(2 * b) | field_of(top, i, 1) << 8);
        g->signs = w[18 + b];
        odd[0] = odd[1] = field_of(w[26], 4 * b, 4);
        return;
    case WEIR_IQ2_XS:
        EACH_POINT(4, field_of(w[2 * b + i / 2], i % 2 * 16, 9));
        g->signs = with_parity((w[2 * b] >> 9 & 0x7f) | (w[2 * b] >> 17 & 0x7f00) |
                               (w[2 * b + 1] << 7 & 0x7f0000) | (w[2 * b + 1] >> 1 & 0x7f000000));
        top = bits_from(w + 16, 8 * b);
        break;
    default:
        top = bits_from(w + 16, 8 * b);
        EACH_POINT(4, BYTE(b) | field_of(top, 2 * i, 2) << 8);
        g->signs = w[8 + b];
        top = bits_from(w + 18, 8 * b);
    }
    odd[0] = top & 15;
    odd[1] = top >> 4 & 15;
#undef BYTE
#undef EACH_POINT
}

INLINE void look_up_points(const size_t point_cols, const int8_t *grid, const grid_block *blocks,
                           slab *restrict s)
{
    ROLLED for (size_t run = 0; run < SLAB_COLS / 8; run++)
    {
        const size_t n_points = 8 / point_cols;
        const uint8_t *indices = (const uint8_t *)&blocks[run / 4].indices[run % 4 * n_points];
        uint8_t *pair = (uint8_t *)&s->steps[run / 4][run % 4 * 2];
        UNROLLED for (size_t n = 0; n < n_points * WIDTH; n++)
        {
            uint32_t index;
            uint64_t point = 0;
            memcpy(&index, indices + n * sizeof index, sizeof index);
            memcpy(&point, grid + index * point_cols, point_cols);
            __asm__("" : "+r"(point)); /* or the compiler uses gathers, which are slower */
            memcpy(pair + run_place(n % WIDTH) + n / WIDTH * point_cols, &point, point_cols);
        }
    }
}

INLINE void sign_points(const bool iq1, uint8_t offset, const grid_block *blocks, slab *restrict s)
{
    ROLLED for (size_t b = 0; b < SLAB_BLOCKS; b++)
    {
        UNROLLED for (size_t step = 0; step < WEIR_BLOCK_STEPS; step += 2)
        {
            vbyte *pair = &s->steps[b][step], points[2];
            part_runs(evens_first(pair[0]), evens_first(pair[1]), points);
            UNROLLED for (size_t i = 0; i < 2; i++)
            {
                const vbyte minus = spread_bits(blocks[b].signs, step + i);
                pair[i] =
                    offset + (iq1 ? (points[i] << 3) + (minus | 1) : (points[i] ^ minus) - minus);
            }
        }
    }
}

static void unpack_grid(slab *restrict s, const packed_slab *p)
{
    static const struct {
        const int8_t *grid;
        float unit;
    } types[WEIR_N_FORMATS] = {
        [WEIR_IQ1_S] = {*weir_iq1_grid, 0.125F},       [WEIR_IQ1_M] = {*weir_iq1_grid, 0.125F},
        [WEIR_IQ2_XXS] = {*weir_iq2_xxs_grid, 0.125F}, [WEIR_IQ2_XS] = {*weir_iq2_xs_grid, 0.125F},
        [WEIR_IQ2_S] = {*weir_iq2_s_grid, 0.125F},     [WEIR_IQ3_XXS] = {*weir_iq3_xxs_grid, 0.25F},
        [WEIR_IQ3_S] = {*weir_iq3_s_grid, 1},
    };
    const weir_format format = p->format;
    const size_t start = format == WEIR_IQ1_M ? 0 : 2,
                 bytes = weir_formats[format].block_bytes - start;
    vword w[27];
    ROLLED for (size_t done = 0; done < bytes; done += 16)
    {
        const size_t at = WEIR_MIN(done, bytes - 16);
        prefetch_share(p->ahead, done / 16, WIDTH * 16);
        load_words(p->values, start + at, w + at / 4);
    }
    const vword half = start ? load_word(p->values, 0, 0)
                             : field_of(w[12], 12, 4) | (w[12] >> 24 & 0xf0) |
                                   (w[13] >> 4 & 0xf00) | (w[13] >> 16 & 0xf000);
    const vfloat d = widen_low_f16(half) * types[format].unit;
    grid_block blocks[SLAB_BLOCKS];
    ROLLED for (size_t b = 0; b < SLAB_BLOCKS; b++)
    {
        vword odd[2];
        find_points(format, w, b, &blocks[b], odd);
        UNROLLED for (size_t i = 0; i < 2; i++) s->scales[b][i] = d * to_floats(2 * odd[i] + 1);
    }
    if (weir_format_bits(format) == 3)
        look_up_points(4, types[format].grid, blocks, s);
    else
        look_up_points(8, types[format].grid, blocks, s);
    const uint8_t offset = (uint8_t)summing_of(format).offset;
    if (weir_format_bits(format) == 1)
        sign_points(true, offset, blocks, s);
    else
        sign_points(false, offset, blocks, s);
}

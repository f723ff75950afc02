/* Products of tiled weights and int8 inputs. A vector holds four columns of several rows, and an
 * input's four values are broadcast, so each row sums in its own lane and nothing is reduced.
 *
 * The including file defines:
 *   DECODE_INPUTS, PANEL_INPUTS   inputs that fit the registers while decoding, and while not
 *   MIN_PANEL_INPUTS              from which it pays to decode a panel once
 *   MAX_SPLIT_SUMS                up to which a product has too few sums to hide its latency
 *   PANEL_TILES                   tiles that a plain product takes at once
 *   LEVEL_OFFSET, INT8_OFFSET     what is added to weights for an instruction that wants unsigned
 *   vtable, make_table()          32 bytes to look up in
 *   look_up(), look_up_32()       by each byte's low nibble; and by that and a bit of another byte
 *   high_nibbles(), select_bits()
 *   vquad, load_quad()            an input's next 16 values, of which a step uses four
 *   dot_levels(), dot_int8()      sums += four products, for trellis levels and for stored bytes
 *   dot_levels_once()             optional: the same, for an input that no other vector shares
 *   dot_pairs() and its kin       instead of dot_levels(): see kernels/summing_simd.h */
#include "quant/trellis.h"

/* One of a quad's four steps, which come in order. `pairs` is of use only within the quad. */
INLINE void add_levels(vint *sum, vint *pairs, vbyte levels, vquad quad, const int step,
                       const bool is_once)
{
#ifdef HAS_DOT_PAIRS
    (void)is_once;
    const vword two = dot_pairs(levels, (vbyte)broadcast_step(quad, step));
    *pairs = (vint)(step ? add_pairs((vword)*pairs, two) : two);
    if (step < 3) return;
    *sum = (vint)((vword)*sum + join_pairs((vword)*pairs));
    __asm__("" : VECTOR_REGISTER(*sum)); /* or the compiler regroups the additions, and spills */
#elif defined(HAS_DOT_LEVELS_ONCE)
    (void)pairs;
    *sum =
        is_once ? dot_levels_once(*sum, levels, quad, step) : dot_levels(*sum, levels, quad, step);
#else
    (void)pairs, (void)is_once;
    *sum = dot_levels(*sum, levels, quad, step);
#endif
}

/* Not a stored format: an int8 tile that holds decoded levels, LEVEL_OFFSET included. */
#define DECODED WEIR_N_FORMATS

enum {
    PARTS = WEIR_LANES / VECTOR_BYTES, /* vectors in a step */
    MAX_VECTORS = PANEL_TILES * PARTS,
    MAX_INPUTS = 8,
    PREFETCH_BYTES = 6144, /* one core needs this much in flight to reach the bandwidth of RAM */
};

typedef struct {
    vtable from_this, from_last; /* four subsets, by a nibble of the path and by the one before */
    vtable levels[2];            /* by 4h + subset, and by h + 4 * subset */
} decoder;

/* It folds into constants, which matters when a task is only a few rows. */
INLINE decoder make_decoder(const weir_format format)
{
    const uint32_t bits = weir_format_bits(format);
    const int8_t *levels = weir_trellis(bits)->levels;
    uint8_t tables[4][32] = {{0}};
    UNROLLED for (unsigned i = 0; i < 32; i++)
    {
        const unsigned nibble = i % 16;
        UNROLLED for (unsigned s = 0; s < 4; s++)
        { /* the code is linear, so the two halves just XOR */
            tables[0][i] |= weir_trellis_subset(nibble << 4 >> (s + 1) & 15) << 2 * s;
            tables[1][i] |= weir_trellis_subset(nibble >> (s + 1)) << 2 * s;
        }
        const unsigned swapped = (i & 16) | (i & 3) << 2 | (i >> 2 & 3), mask = (2U << bits) - 1;
        tables[2][i] = (uint8_t)(levels[i & mask] + LEVEL_OFFSET);
        tables[3][i] = (uint8_t)(levels[swapped & mask] + LEVEL_OFFSET);
    }
    return (decoder){make_table(tables[0]),
                     make_table(tables[1]),
                     {make_table(tables[2]), make_table(tables[3])}};
}

/* Decodes steps 4 * quad to 4 * quad + 3 of one vector of lanes. `last` carries the path. */
INLINE void decode_quad(const weir_format format, const decoder *d, const uint8_t *block,
                        const int quad, vbyte *last, vbyte levels[4])
{
    const vbyte path = quad ? high_nibbles(load_bytes(block)) : load_bytes(block);
    const vbyte subsets = look_up(d->from_this, path) ^ look_up(d->from_last, *last);
    *last = path;
    vbyte h = load_bytes(block + (size_t)WEIR_LANES * (format == WEIR_TRELLIS2 ? 1 : 1 + quad));
    if (format == WEIR_TRELLIS2 && quad) h = (vbyte)((vword)h >> 1);
    const vbyte pairs[2] = {select_bits(0x33, subsets, h), select_bits(0x33, h, subsets)};
    UNROLLED for (int s = 0; s < 4; s++)
    {
        const vbyte index = s < 2 ? pairs[s] : high_nibbles(pairs[s - 2]);
        levels[s] = format == WEIR_TRELLIS4
                        ? look_up_32(d->levels[s % 2], index,
                                     load_bytes(block + (size_t)3 * WEIR_LANES), 4 * quad + s)
                        : look_up(d->levels[s % 2], index);
    }
}

INLINE bool is_trellis(const weir_format format)
{
    return format != WEIR_INT8 && format != DECODED;
}

INLINE size_t block_planes(const weir_format format)
{
    return is_trellis(format) ? weir_format_bits(format) : WEIR_BLOCK_STEPS;
}

INLINE void prefetch_block(const weir_format format, const uint8_t *block)
{
    UNROLLED for (size_t p = 0; p < block_planes(format); p++)
        prefetch_from_ram(block + p * WEIR_LANES);
}

/* What one pass over some tiles asks RAM for: from `next` on, `step` bytes with each block. */
typedef struct {
    const uint8_t *next;
    size_t step;
} read_ahead;

/* Scales one vector of rows' sums for one input and stores those that exist. */
INLINE void store_rows(const weir_format format, const weir_product *p, const int vector,
                       const int input, vint sums)
{
    const size_t first = (size_t)vector * WIDTH;
    const weir_input *in = &p->inputs[input];
    const uint32_t offset = format == WEIR_INT8 ? INT8_OFFSET : LEVEL_OFFSET;
    const vint exact = (vint)((vword)sums - offset * (uint32_t)in->sum);
    const uint8_t *tile = p->weights + (size_t)(vector / PARTS) * p->stride;
    const vfloat scales = (vfloat)load_bytes(tile + (size_t)(vector % PARTS) * VECTOR_BYTES);
    const vfloat y = __builtin_convertvector(exact, vfloat) * scales * in->scale;
    float *out = p->out + (size_t)input * p->out_stride;
    if (first + WIDTH <= p->rows)
        store_floats(out + first, y, WIDTH);
    else if (first < p->rows)
        store_floats(out + first, y, p->rows - first);
}

/* The first n_vectors vectors of rows times the first n_inputs inputs, all in registers. */
INLINE void multiply_block(const weir_format format, const int n_vectors, const int n_inputs,
                           const decoder *shared_decoder, const weir_product *p, read_ahead ahead)
{
    /* A dot product takes several cycles, so few sums are each split into several chains. */
    const int n_sums = n_vectors * n_inputs, n_chains = n_sums == 1                ? 4
                                                        : n_sums <= MAX_SPLIT_SUMS ? 2
                                                                                   : 1;
    const decoder d = *shared_decoder;
    vint sums[MAX_VECTORS][MAX_INPUTS][4], pairs[MAX_VECTORS][MAX_INPUTS];
    vbyte last[MAX_VECTORS];
    const int8_t *x[MAX_INPUTS];
    UNROLLED for (int v = 0; v < n_vectors; v++)
    {
        last[v] = (vbyte){0};
        UNROLLED for (int i = 0; i < n_inputs * n_chains; i++) sums[v][i / n_chains][i % n_chains] =
            (vint){0};
    }
    UNROLLED for (int i = 0; i < n_inputs; i++)
    {
        x[i] = p->inputs[i].rounded;
        /* The results go to scattered lines, which no hardware prefetcher foresees. */
        UNROLLED for (int t = 0; t < n_vectors / PARTS; t++)
            __builtin_prefetch(p->out + i * p->out_stride + (size_t)t * WEIR_TILE_ROWS, 1);
    }

    const size_t stride = p->stride, cols = weir_padded_cols(p->cols);
    const uint8_t *block = p->weights + WEIR_TILE_HEADER_BYTES;
#ifdef HAS_MATRIX_INSTRUCTION
    if (!is_trellis(format) && n_inputs > MATRIX_INPUTS / 2) {
        vint totals[PARTS][MATRIX_INPUTS];
        UNROLLED for (int i = n_inputs; i < MATRIX_INPUTS; i++) x[i] = x[0];
        multiply_matrices(block, cols, x, totals);
        UNROLLED for (int n = 0; n < n_sums; n++)
            store_rows(format, p, n % PARTS, n / PARTS, totals[n % PARTS][n / PARTS]);
        return;
    }
#endif
    for (size_t col = 0; col < cols; col += WEIR_BLOCK_COLS) {
        UNROLLED for (int t = 0; t < n_vectors / PARTS; t++) if (format != DECODED)
            prefetch_block(format, ahead.next + (size_t)t * stride);
        ahead.next += ahead.step;
        UNROLLED for (int quad = 0; quad < 2; quad++)
        {
#define VECTOR_AT(v) (block + (size_t)((v) / PARTS) * stride + (size_t)((v) % PARTS) * VECTOR_BYTES)
#define QUAD_OF(i) load_quad(x[i] + (size_t)16 * quad)
            if (is_trellis(format) && n_vectors > PARTS) {
                vbyte levels[MAX_VECTORS][4];
                UNROLLED for (int v = 0; v < n_vectors; v++)
                    decode_quad(format, &d, VECTOR_AT(v), quad, &last[v], levels[v]);
                UNROLLED for (int s = 0; s < 4; s++) UNROLLED for (int n = 0; n < n_sums; n++)
                {
                    const int i = n / n_vectors, v = n % n_vectors;
                    add_levels(&sums[v][i][s % n_chains], &pairs[v][i], levels[v][s], QUAD_OF(i), s,
                               false);
                }
                continue;
            }
            if (is_trellis(format)) {
                UNROLLED for (int v = 0; v < n_vectors; v++)
                {
                    vbyte levels[4];
                    decode_quad(format, &d, VECTOR_AT(v), quad, &last[v], levels);
                    UNROLLED for (int s = 0; s < 4; s++) UNROLLED for (int i = 0; i < n_inputs; i++)
                        add_levels(&sums[v][i][s % n_chains], &pairs[v][i], levels[s], QUAD_OF(i),
                                   s, true);
                }
                continue;
            }
            UNROLLED for (int s = 0; s < 4; s++)
            {
                vbyte w[MAX_VECTORS];
                UNROLLED for (int v = 0; v < n_vectors; v++) w[v] =
                    load_bytes(VECTOR_AT(v) + (size_t)(4 * quad + s) * WEIR_LANES);
                UNROLLED for (int n = 0; n < n_sums; n++)
                {
                    const int i = n / n_vectors, v = n % n_vectors;
                    vint *sum = &sums[v][i][s % n_chains];
                    if (format == DECODED)
                        add_levels(sum, &pairs[v][i], w[v], QUAD_OF(i), s, false);
                    else
                        *sum = dot_int8(*sum, w[v], QUAD_OF(i), s);
                }
            }
#undef VECTOR_AT
#undef QUAD_OF
        }
        block += block_planes(format) * WEIR_LANES;
        UNROLLED for (int i = 0; i < n_inputs; i++)
        {
            x[i] += WEIR_BLOCK_COLS;
            __asm__(""
                    : "+r"(x[i])); /* or the compiler keeps an index for every step, and spills */
        }
    }
    UNROLLED for (int n = 0; n < n_sums; n++)
    {
        const int i = n / n_vectors, v = n % n_vectors;
        vword total = (vword)sums[v][i][0];
        UNROLLED for (int c = 1; c < n_chains; c++) total += (vword)sums[v][i][c];
        store_rows(format, p, v, i, (vint)total);
    }
}

/* n_tiles tiles times all inputs, in groups of nearly equal size and at most `max_inputs`. The
 * caller knows that none falls below `min_inputs`. */
INLINE void multiply_tiles(const weir_format format, const int n_tiles, const uint32_t min_inputs,
                           const uint32_t max_inputs, const decoder *d, weir_product p)
{
    uint32_t n_groups = (p.n_inputs + max_inputs - 1) / max_inputs;
    read_ahead ahead = {p.weights + PREFETCH_BYTES, block_planes(format) * WEIR_LANES};
    /* Several passes share the fetching of the next tiles, or the first would wait for RAM and the
     * others leave it idle. */
    if (n_groups > 1)
        ahead =
            (read_ahead){p.weights + n_tiles * p.stride, (ahead.step + n_groups - 1) / n_groups};
    for (; n_groups; n_groups--) {
        const uint32_t n = (p.n_inputs + n_groups - 1) / n_groups;
#define CASE(count)                                                                                \
    if ((count) >= min_inputs && (count) <= max_inputs && n == (count))                            \
    multiply_block(format, n_tiles *PARTS, count, d, &p, ahead)
        CASE(1);
        CASE(2);
        CASE(3);
        CASE(4);
        CASE(5);
        CASE(6);
        CASE(7);
        CASE(8);
#undef CASE
        ahead.next += ahead.step * (weir_padded_cols(p.cols) / WEIR_BLOCK_COLS);
        p.inputs += n;
        p.n_inputs -= n;
        p.out += n * p.out_stride;
    }
}

/* The part of a product that starts at row `first`, a multiple of 16. */
INLINE weir_product rows_from(const weir_product *p, uint32_t first)
{
    weir_product part = *p;
    part.weights += first / WEIR_TILE_ROWS * p->stride;
    part.rows -= first;
    part.out += first;
    return part;
}

/* A last lone tile stands in for its missing neighbour, whose results are not stored. */
INLINE weir_product panel_from(const weir_product *p, uint32_t first)
{
    weir_product panel = rows_from(p, first);
    if (PANEL_TILES > 1 && panel.rows <= WEIR_TILE_ROWS) panel.stride = 0;
    return panel;
}

INLINE void multiply_plain(const weir_format format, const weir_product *p)
{
    const decoder unused = {0};
    for (uint32_t row = 0; row < p->rows; row += PANEL_TILES * WEIR_TILE_ROWS)
        multiply_tiles(format, PANEL_TILES, 1, PANEL_INPUTS, &unused, panel_from(p, row));
}

static void product_int8(const weir_product *p) { multiply_plain(WEIR_INT8, p); }
APART void product_decoded(const weir_product *p) { multiply_plain(DECODED, p); }

INLINE void decode_tile(const weir_format format, const decoder *d, const uint8_t *tile,
                        uint32_t cols, uint8_t *out)
{
    memcpy(out, tile, WEIR_TILE_HEADER_BYTES);
    const uint8_t *block = tile + WEIR_TILE_HEADER_BYTES;
    out += WEIR_TILE_HEADER_BYTES;
    vbyte last[PARTS] = {{0}};
    for (uint32_t col = 0; col < cols; col += WEIR_BLOCK_COLS) {
        prefetch_block(format, block + PREFETCH_BYTES);
        UNROLLED for (int n = 0; n < 2 * PARTS; n++)
        {
            const size_t quad = n / PARTS, part = n % PARTS;
            vbyte levels[4];
            decode_quad(format, d, block + part * VECTOR_BYTES, (int)quad, &last[part], levels);
            UNROLLED for (size_t s = 0; s < 4; s++) memcpy(
                out + (4 * quad + s) * WEIR_LANES + part * VECTOR_BYTES, &levels[s], VECTOR_BYTES);
        }
        block += block_planes(format) * WEIR_LANES;
        out += (size_t)WEIR_BLOCK_STEPS * WEIR_LANES;
    }
}

/* A few inputs are multiplied as the weights are decoded. For more, a panel is decoded once. */
INLINE void multiply_trellis(const weir_format format, const weir_product *p)
{
    const decoder d = make_decoder(format);
    if (p->n_inputs < MIN_PANEL_INPUTS) {
        /* Inputs that need several passes anyway take a panel at a time, which halves their loads.
         */
        const bool panels = PANEL_TILES > 1 && p->n_inputs > DECODE_INPUTS;
        for (uint32_t row = 0; !panels && row < p->rows; row += WEIR_TILE_ROWS)
            multiply_tiles(format, 1, 1, DECODE_INPUTS, &d, rows_from(p, row));
        for (uint32_t row = 0; panels && row < p->rows; row += PANEL_TILES * WEIR_TILE_ROWS)
            multiply_tiles(format, PANEL_TILES, DECODE_INPUTS / 2, DECODE_INPUTS, &d,
                           panel_from(p, row));
        return;
    }
    for (uint32_t row = 0; row < p->rows; row += PANEL_TILES * WEIR_TILE_ROWS) {
        weir_product panel = rows_from(p, row);
        const uint8_t *tiles = panel.weights;
        panel.rows = WEIR_MIN(panel.rows, PANEL_TILES * WEIR_TILE_ROWS);
        panel.weights = p->scratch;
        panel.stride = weir_tile_bytes(WEIR_INT8, p->cols);
        for (size_t t = 0; t * WEIR_TILE_ROWS < panel.rows; t++)
            decode_tile(format, &d, tiles + t * p->stride, p->cols,
                        (uint8_t *)p->scratch + t * panel.stride);
        product_decoded(&panel);
    }
}

static void product_trellis2(const weir_product *p) { multiply_trellis(WEIR_TRELLIS2, p); }
static void product_trellis3(const weir_product *p) { multiply_trellis(WEIR_TRELLIS3, p); }
static void product_trellis4(const weir_product *p) { multiply_trellis(WEIR_TRELLIS4, p); }

static uint32_t read_memory(const uint8_t *memory, size_t bytes)
{
    vbyte all = {0};
    for (size_t i = 0; i + 256 <= bytes; i += 256) {
        prefetch_block(WEIR_TRELLIS4, memory + i + PREFETCH_BYTES);
        UNROLLED for (size_t j = 0; j < 256; j += VECTOR_BYTES) all ^= load_bytes(memory + i + j);
    }
    uint32_t check = 0;
    for (size_t i = 0; i < WIDTH; i++) check ^= ((vword)all)[i];
    return check;
}

static uint64_t multiply_in_registers(uint32_t n_rounds)
{
#ifdef HAS_DOT_PAIRS
    enum { N_SUMS = 4 };
#else
    enum { N_SUMS = 12 };
#endif
    static const int8_t input[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    const vquad quad = load_quad(input);
    vint sums[N_SUMS] = {{0}}, pairs[N_SUMS];
    vbyte weights = {1};
    for (uint32_t round = 0; round < n_rounds / 4; round++) {
        UNROLLED for (int s = 0; s < 4; s++) UNROLLED for (int i = 0; i < N_SUMS; i++)
        {
            add_levels(&sums[i], &pairs[i], weights, quad, s, false);
            /* Hides the values, so that the compiler neither shares nor drops a product. */
            __asm__ volatile("" : VECTOR_REGISTER(weights));
            if (s == 3) __asm__ volatile("" : VECTOR_REGISTER(sums[i]));
        }
    }
    return (uint64_t)(n_rounds / 4) * 4 * N_SUMS * VECTOR_BYTES;
}

/* Attention over the 8-bit cache. A few keys, or a few columns of the values, are transposed into a
 * panel whose vectors hold four bytes of each. Four levels of a query or of its weights are then
 * broadcast, so each key or column sums in its own lane and nothing is reduced.
 *
 * The including file defines:
 *   PAGE_VECTORS, PAGE_INPUTS   the vectors and the queries whose sums fit the registers
 *   KEY_OFFSET, VALUE_OFFSET    what is added for an instruction that wants unsigned: 0 or 128
 *   dot_keys(), dot_values()    sums += eight products, from two steps of a panel
 *   interleave_rows()           32 columns of four rows, as [column][row] */

enum {
    PAGE_LANES = PAGE_VECTORS * WIDTH,
    KEY_STEP_BYTES = 4 * PAGE_LANES,
    VALUE_STEP_BYTES = 4 * 32,
    KEY_SEGMENTS = VECTOR_BYTES == 16 ? 1 : 2, /* of 16 columns, transposed at once */
};

/* The next page is fetched at an even pace, so that memory is busy while this one is multiplied. */
typedef struct {
    const int8_t *next;
    size_t pace; /* bytes for every two steps */
} fetcher;

INLINE fetcher fetcher_for(const weir_int8_page *page, uint32_t n_queries)
{
    return (fetcher){page->next, weir_ceil_div((size_t)2 * KEY_STEP_BYTES,
                                               weir_ceil_div(n_queries, PAGE_INPUTS))};
}

/* sums[input][vector] += panel . input */
INLINE void multiply_page_panel(const bool is_keys, const size_t n_inputs, const uint8_t *panel,
                                size_t n_steps, const int8_t *const *inputs, fetcher *f,
                                vint sums[PAGE_INPUTS][PAGE_VECTORS])
{
    const size_t step_bytes = is_keys ? KEY_STEP_BYTES : VALUE_STEP_BYTES;
    ROLLED for (size_t at = 0; at < 4 * n_steps; at += 8, panel += 2 * step_bytes)
    {
        UNROLLED for (size_t i = 0; i < (size_t)2 * KEY_STEP_BYTES; i += 64)
            prefetch_from_ram(f->next + i);
        f->next += f->pace;
        vbyte steps[PAGE_VECTORS][2];
        UNROLLED for (size_t i = 0; i < (size_t)2 * PAGE_VECTORS; i++) steps[i / 2][i % 2] =
            load_bytes(panel + i % 2 * step_bytes + i / 2 * VECTOR_BYTES);
        UNROLLED for (size_t n = 0; n < n_inputs; n++)
            UNROLLED for (size_t v = 0; v < PAGE_VECTORS; v++) sums[n][v] =
                is_keys ? dot_keys(sums[n][v], steps[v], inputs[n] + at)
                        : dot_values(sums[n][v], steps[v], inputs[n] + at);
    }
}

/* Runs the statement for groups of `n` inputs from `first` on, where `n` is a constant. */
#define EACH_GROUP(n_inputs, ...)                                                                  \
    do {                                                                                           \
        size_t first = 0;                                                                          \
        for (const size_t n = PAGE_INPUTS; first + n <= (n_inputs); first += n) __VA_ARGS__;       \
        for (const size_t n = 4; n < PAGE_INPUTS && first + n <= (n_inputs); first += n)           \
            __VA_ARGS__;                                                                           \
        for (const size_t n = 2; first + n <= (n_inputs); first += n) __VA_ARGS__;                 \
        for (const size_t n = 1; first < (n_inputs); first += n) __VA_ARGS__;                      \
    } while (0)

INLINE void transpose_keys(const uint8_t *keys, size_t cols, uint8_t *panel)
{
    for (size_t col = 0; col < cols; col += (size_t)16 * KEY_SEGMENTS) {
        UNROLLED for (size_t v = 0; v < PAGE_VECTORS; v++)
        {
            vbyte rows[4][4];
            UNROLLED for (size_t r = 0; r < 4; r++)
                load_segments(keys + (v * WIDTH + r) * cols + col, 4 * cols, KEY_SEGMENTS, rows[r]);
            UNROLLED for (size_t s = 0; s < KEY_SEGMENTS; s++)
            {
                const vword a = (vword)rows[0][s], b = (vword)rows[1][s], c = (vword)rows[2][s],
                            d = (vword)rows[3][s];
                const vword even[] = {even_words(a, b), even_words(c, d)},
                            odd[] = {odd_words(a, b), odd_words(c, d)};
                const vword steps[] = {even_words(even[0], even[1]), even_words(odd[0], odd[1]),
                                       odd_words(even[0], even[1]), odd_words(odd[0], odd[1])};
                UNROLLED for (size_t i = 0; i < 4; i++)
                {
                    const vbyte step = (vbyte)steps[i] ^ (uint8_t)KEY_OFFSET;
                    memcpy(panel + (col / 4 + 4 * s + i) * KEY_STEP_BYTES + v * VECTOR_BYTES, &step,
                           sizeof step);
                }
            }
        }
    }
}

INLINE void score_group(const weir_scoring *s, size_t key, size_t first, const size_t n_queries,
                        fetcher *f)
{
    const weir_int8_query *queries = s->queries + first;
    const int8_t *inputs[PAGE_INPUTS];
    vint sums[PAGE_INPUTS][PAGE_VECTORS];
    UNROLLED for (size_t n = 0; n < n_queries; n++)
    {
        inputs[n] = queries[n].levels;
        UNROLLED for (size_t v = 0; v < PAGE_VECTORS; v++) sums[n][v] =
            (vint)((vword){0} - KEY_OFFSET * (uint32_t)queries[n].sum); /* a NaN's sum wraps */
    }
    multiply_page_panel(true, n_queries, s->scratch, s->keys.cols / 4, inputs, f, sums);
    UNROLLED for (size_t n = 0; n < n_queries; n++)
    {
        const float scale = queries[n].scale;
        UNROLLED for (size_t v = 0; v < PAGE_VECTORS; v++)
            store_floats(s->scores[first + n] + key + v * WIDTH,
                         __builtin_convertvector(sums[n][v], vfloat) *
                             load_floats(s->keys.scales + key + v * WIDTH, WIDTH) * scale,
                         WIDTH);
    }
}

static void score_int8(const weir_scoring *scoring)
{
    const weir_scoring s = *scoring; /* which no store can change */
    fetcher f = fetcher_for(&s.keys, s.n_queries);
    for (size_t key = 0; key < s.n_keys; key += PAGE_LANES) {
        transpose_keys((const uint8_t *)s.keys.levels + key * s.keys.cols, s.keys.cols, s.scratch);
        EACH_GROUP(s.n_queries, score_group(&s, key, first, n, &f));
    }
}

INLINE vfloat max_everywhere(vfloat v)
{
    UNROLLED for (size_t span = 1; span < WIDTH; span *= 2) v = larger(v, swap_lanes(v, span));
    return v;
}

INLINE vfloat sum_everywhere(vfloat v)
{
    UNROLLED for (size_t span = 1; span < WIDTH; span *= 2) v += swap_lanes(v, span);
    return v;
}

/* 2^x for x <= 0, within 1 part in 9,000, which the weights' 8 bits hide. It stops falling at
 * 2^-40, so that nothing becomes denormal. */
INLINE vfloat rough_exp2(vfloat x)
{
    const float rounder = ROUND_TO_LOW_BITS + 127;
    x = larger(splat(-40), x);
    const vfloat shifted = x + rounder, r = x - (shifted - rounder);
    const vfloat series =
        fuse(fuse(splat(0.05500893F), r, splat(0.24221097F)), r, splat(0.69328293F));
    return fuse(series, r, splat(1)) * (vfloat)((vword)shifted << 23);
}

enum {
    SCORE_VECTORS = WEIR_PAGE_POSITIONS / WIDTH,
    WEIGHT_VECTORS = SCORE_VECTORS / 4,
    WEIGHED_QUERIES = 16,
};

INLINE vfloat if_seen(const bool is_whole, weir_seen seen, size_t v, vfloat x, float otherwise)
{
    const vint positions = lane_numbers() + (int32_t)(v * WIDTH);
    return is_whole ? x
                    : choose((positions >= (int32_t)seen.first) & (positions < (int32_t)seen.end),
                             x, splat(otherwise));
}

INLINE vfloat top_score(const bool is_whole, const weir_weighing *w, size_t q)
{
    vfloat tops[SCORE_VECTORS];
    UNROLLED for (size_t v = 0; v < SCORE_VECTORS; v++) tops[v] =
        if_seen(is_whole, w->seen[q], v,
                load_floats(w->scores + q * WEIR_PAGE_POSITIONS + v * WIDTH, WIDTH), -INFINITY);
    UNROLLED for (size_t n = SCORE_VECTORS / 2; n; n /= 2) UNROLLED for (size_t v = 0; v < n; v++)
        tops[v] = larger(tops[v], tops[v + n]);
    return max_everywhere(tops[0]);
}

/* One query's weights for a page, before they are rounded. */
typedef struct {
    vfloat weights[4][WEIGHT_VECTORS];
    vfloat top, sum, peak, gain;
} raw_weights;

INLINE void exponentiate(const bool is_whole, const weir_weighing *w, size_t q, raw_weights *raw)
{
    const weir_seen seen = w->seen[q];
    const vfloat top = raw->top;
    vfloat weights[4][WEIGHT_VECTORS], sum = {0}, peak = {0};
    UNROLLED for (size_t v = 0; v < SCORE_VECTORS; v++)
    {
        const vfloat e =
            rough_exp2(load_floats(w->scores + q * WEIR_PAGE_POSITIONS + v * WIDTH, WIDTH) - top);
        sum += if_seen(is_whole, seen, v, e, 0);
        raw->weights[v / WEIGHT_VECTORS][v % WEIGHT_VECTORS] =
            weights[v / WEIGHT_VECTORS][v % WEIGHT_VECTORS] =
                if_seen(is_whole, seen, v, e * load_floats(w->value_scales + v * WIDTH, WIDTH), 0);
    }
    UNROLLED for (size_t i = 0; i < (size_t)2 * WEIGHT_VECTORS; i++)
    {
        const vfloat pairs = weights[i % 2 * 2][i / 2] + weights[i % 2 * 2 + 1][i / 2];
        peak = larger(peak, pairs + swap_lanes(pairs, 1));
        sum = fuse(pairs, splat(0), sum); /* a value that is not finite must show */
    }
    raw->sum = sum;
    raw->peak = peak;
}

INLINE void round_weights(const raw_weights *raw, weir_page_weights *out)
{
    vword level_sums = {0};
    UNROLLED for (size_t i = 0; i < WEIGHT_VECTORS; i++)
    {
        vword four = {0};
        UNROLLED for (size_t j = 0; j < 4; j++)
        {
            /* The level is left in the low byte, under two bytes of zeros. */
            const vword level = (vword)fuse(raw->weights[j][i], raw->gain, splat(0x1p23F));
            four |= j ? level << 8 * j : level & 255;
            level_sums += level & 255;
        }
        memcpy(out->levels + i * VECTOR_BYTES, &four, sizeof four);
    }
    if (VALUE_OFFSET != 0)
        out->sum = (int32_t)sum_everywhere(__builtin_convertvector((vint)level_sums, vfloat))[0];
}

/* Puts the page's weights and those so far each over the larger of their tops. */
INLINE void join_page(const raw_weights *raw, weir_running_softmax *softmax, weir_page_weights *out)
{
    const vfloat before = splat(softmax->top), after = larger(before, raw->top);
    const vfloat factors = rough_exp2(choose(lane_numbers() == 0, raw->top, before) - after);
    out->shrink = factors[1];
    out->step = factors[0] * raw->peak[0] * (1.0F / WEIR_WEIGHT_GROUP_SUM);
    *softmax = (weir_running_softmax){after[0], softmax->sum * factors[1] +
                                                    sum_everywhere(raw->sum)[0] * factors[0]};
}

/* Each stage waits on the one before, so several queries go through it together. */
INLINE void weigh_queries(const bool is_whole, const weir_weighing *w, size_t first, size_t n)
{
    raw_weights raw[WEIGHED_QUERIES];
    ROLLED for (size_t i = 0; i < n; i++) raw[i].top = top_score(is_whole, w, first + i);
    ROLLED for (size_t i = 0; i < n; i++) exponentiate(is_whole, w, first + i, &raw[i]);
    ROLLED for (size_t i = 0; i < n; i++)
    {
        raw[i].peak = max_everywhere(larger(raw[i].peak, splat(1e-30F)));
        raw[i].gain = splat((float)WEIR_WEIGHT_GROUP_SUM / raw[i].peak[0]);
    }
    ROLLED for (size_t i = 0; i < n; i++)
    {
        round_weights(&raw[i], &w->weights[first + i]);
        join_page(&raw[i], &w->softmaxes[first + i], &w->weights[first + i]);
    }
}

static void weigh_int8(const weir_weighing *weighing)
{
    const weir_weighing w = *weighing;
    for (size_t q = 0, n; q < w.n_queries; q += WEIR_MAX(n, 1)) {
        const size_t most = WEIR_MIN(WEIGHED_QUERIES, w.n_queries - q);
        for (n = 0; n < most && w.seen[q + n].end - w.seen[q + n].first == WEIR_PAGE_POSITIONS;)
            n++;
        if (n)
            weigh_queries(true, &w, q, n);
        else if (w.seen[q].end > w.seen[q].first)
            weigh_queries(false, &w, q, 1);
        else
            w.weights[q] = (weir_page_weights){.shrink = 1};
    }
}

INLINE void blend_group(const weir_int8_blend *b, size_t col, size_t first, const size_t n_queries,
                        fetcher *f)
{
    const weir_page_weights *weights = b->weights + first;
    const int8_t *inputs[PAGE_INPUTS];
    vint sums[PAGE_INPUTS][PAGE_VECTORS];
    UNROLLED for (size_t n = 0; n < n_queries; n++)
    {
        inputs[n] = (const int8_t *)weights[n].levels;
        UNROLLED for (size_t v = 0; v < PAGE_VECTORS; v++) sums[n][v] =
            (vint){0} - (VALUE_OFFSET != 0 ? VALUE_OFFSET * weights[n].sum : 0);
    }
    multiply_page_panel(false, n_queries, (const uint8_t *)b->scratch + col % 32 * 4,
                        WEIR_PAGE_POSITIONS / 4, inputs, f, sums);
    UNROLLED for (size_t n = 0; n < n_queries; n++)
    {
        const vfloat shrink = splat(weights[n].shrink), step = splat(weights[n].step);
        float *out = b->sums + (first + n) * b->stride + col;
        UNROLLED for (size_t v = 0; v < PAGE_VECTORS; v++)
            store_floats(out + v * WIDTH,
                         fuse(__builtin_convertvector(sums[n][v], vfloat), step,
                              load_floats(out + v * WIDTH, WIDTH) * shrink),
                         WIDTH);
    }
}

INLINE void transpose_values(const uint8_t *values, size_t cols, uint8_t *panel)
{
    for (size_t step = 0; step < WEIR_PAGE_POSITIONS / 4; step++) {
        vbyte columns[VALUE_STEP_BYTES / VECTOR_BYTES];
        interleave_rows(values + step * cols, 16 * cols, columns);
        UNROLLED for (size_t v = 0; v < WEIR_COUNT(columns); v++)
        {
            const vbyte offset = columns[v] ^ (uint8_t)VALUE_OFFSET;
            memcpy(panel + step * VALUE_STEP_BYTES + v * VECTOR_BYTES, &offset, sizeof offset);
        }
    }
}

static void blend_int8(const weir_int8_blend *blend)
{
    const weir_int8_blend b = *blend;
    fetcher f = fetcher_for(&b.values, b.n_queries);
    for (size_t col = 0; col < b.values.cols; col += PAGE_LANES) {
        if (col % 32 == 0)
            transpose_values((const uint8_t *)b.values.levels + col, b.values.cols, b.scratch);
        EACH_GROUP(b.n_queries, blend_group(&b, col, first, n, &f));
    }
}

static void round_query(const float *x, size_t n, int8_t *levels, weir_int8_query *query)
{
    const float top = weir_largest_group_sum(x, n),
                gain = top > 1e-30F ? WEIR_QUERY_GROUP_SUM / top : 0;
    *query =
        (weir_int8_query){levels, top / WEIR_QUERY_GROUP_SUM, round_levels(x, n, gain, levels)};
}

#undef EACH_GROUP

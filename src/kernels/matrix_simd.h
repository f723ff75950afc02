/* Floating-point matrix kernels: published weights, attention and the delta rule.
 *
 * The including file defines:
 *   FLOAT_INPUTS      inputs that fit the registers beside four rows, at most 4
 *   fuse(a, b, c)     a * b + c
 *   widen_f16(), widen_bf16()   WIDTH stored values as floats
 *   widen_fp8()       the same, divided by 256: seven bits up, an e4m3 is a float16
 *   sum_four()        the lane sums of four vectors, each added in the same order */

/* The first n values, for n up to WIDTH. */
INLINE vfloat load_values(const weir_format format, const uint8_t *row, size_t first, size_t n)
{
    if (format == WEIR_F32) return load_floats(row + first * sizeof(float), n);
    uint16_t some[WIDTH] = {0};
    const size_t value_bytes = weir_format_bits(format) / 8;
    const void *from = row + first * value_bytes;
    if (n < WIDTH) from = memcpy(some, from, n * value_bytes);
    return format == WEIR_FP8   ? widen_fp8(from)
           : format == WEIR_F16 ? widen_f16(from)
                                : widen_bf16(from);
}

/* sums[input][row] += `m` columns from `col`, for m up to WIDTH. */
INLINE void add_columns(const weir_format format, const int n_inputs, const uint8_t *const rows[4],
                        const float *const *x, size_t col, size_t m, vfloat scale,
                        vfloat sums[4][4])
{
    vfloat values[4];
    UNROLLED for (int n = 0; n < n_inputs; n++)
    {
        values[n] = load_floats(x[n] + col, m);
        if (format == WEIR_FP8) values[n] *= scale;
    }
    UNROLLED for (int r = 0; r < 4; r++)
    {
        const vfloat w = load_values(format, rows[r], col, m);
        UNROLLED for (int n = 0; n < n_inputs; n++) sums[n][r] = fuse(w, values[n], sums[n][r]);
    }
}

typedef struct {
    const uint8_t *values;
    int shift; /* 2^shift columns share one */
} fp8_scales;

INLINE vfloat fp8_scale(const weir_format format, fp8_scales scales, size_t col)
{
    float scale = 0;
    if (format == WEIR_FP8)
        memcpy(&scale, scales.values + (col >> scales.shift) * sizeof scale, sizeof scale);
    return splat(scale * 256);
}

/* The end of a row that is no whole vector. It is rare, and one copy saves much compiling. */
APART void add_last_columns(weir_format format, int n_inputs, const uint8_t *const rows[4],
                            const float *const *x, size_t cols, fp8_scales scales,
                            vfloat sums[4][4])
{
    const size_t m = cols % WIDTH, col = cols - m;
    for (int n = 0; n < n_inputs; n++)
        add_columns(format, 1, rows, x + n, col, m, fp8_scale(format, scales, col), sums + n);
}

/* Up to four rows from `row` on, times n_inputs inputs from `input` on. */
INLINE void multiply_four_rows(const weir_format format, const int n_inputs, const weir_product *p,
                               fp8_scales scales, uint32_t row, uint32_t input)
{
    const uint32_t n_rows = WEIR_MIN(4, p->rows - row);
    const size_t cols = p->cols, value_bytes = weir_format_bits(format) / 8;
    const uint8_t *rows[4];
    const float *x[4];
    vfloat sums[4][4];
    UNROLLED for (uint32_t r = 0; r < 4; r++) rows[r] =
        p->weights + (row + WEIR_MIN(r, n_rows - 1)) * p->stride;
    UNROLLED for (int n = 0; n < n_inputs; n++)
    {
        x[n] = p->inputs[input + (uint32_t)n].values;
        UNROLLED for (int r = 0; r < 4; r++) sums[n][r] = (vfloat){0};
    }
    const size_t whole = cols - cols % WIDTH,
                 run = format == WEIR_FP8 ? (size_t)1 << scales.shift : whole;
    /* The first pass over the rows fetches the next four; later ones fetch the next inputs. */
    const uint32_t next_input =
        WEIR_MIN(input + FLOAT_INPUTS + row / 4 % FLOAT_INPUTS, p->n_inputs - 1);
    const uint8_t *next =
        input ? (const uint8_t *)p->inputs[next_input].values : rows[0] + 4 * p->stride;
    const size_t pace = input ? VECTOR_BYTES : VECTOR_BYTES * value_bytes;
    for (size_t first = 0; first < whole; first += run) {
        const vfloat scale = fp8_scale(format, scales, first);
        for (size_t col = first; col < WEIR_MIN(first + run, whole); col += WIDTH) {
            UNROLLED for (size_t i = 0; i < VECTOR_BYTES * value_bytes; i += 64)
                __builtin_prefetch(next + i);
            next += pace;
            add_columns(format, n_inputs, rows, x, col, WIDTH, scale, sums);
        }
    }
    if (whole < cols) {
        vfloat spilled[4][4];
        UNROLLED for (int k = 0; k < 4 * n_inputs; k++) spilled[k / 4][k % 4] = sums[k / 4][k % 4];
        add_last_columns(format, n_inputs, rows, x, cols, scales, spilled);
        UNROLLED for (int k = 0; k < 4 * n_inputs; k++) sums[k / 4][k % 4] = spilled[k / 4][k % 4];
    }
    UNROLLED for (int n = 0; n < n_inputs; n++)
    {
        float totals[4], *out = p->out + (input + (uint32_t)n) * p->out_stride + row;
        sum_four(sums[n], totals);
        if (n_rows == 4)
            memcpy(out, totals, sizeof totals);
        else
            memcpy(out, totals, n_rows * sizeof *totals);
    }
}

INLINE void multiply_floats(const weir_format format, const weir_product *p, fp8_scales scales)
{
    for (uint32_t input = 0; input < p->n_inputs; input += FLOAT_INPUTS) {
        const uint32_t n = WEIR_MIN(FLOAT_INPUTS, p->n_inputs - input);
        for (uint32_t row = 0; row < p->rows; row += 4) {
            if (n == 1) multiply_four_rows(format, 1, p, scales, row, input);
            if (n == 2) multiply_four_rows(format, 2, p, scales, row, input);
            if (n == 3) multiply_four_rows(format, 3, p, scales, row, input);
            if (n == 4) multiply_four_rows(format, 4, p, scales, row, input);
        }
    }
}

static void product_f32(const weir_product *p) { multiply_floats(WEIR_F32, p, (fp8_scales){0}); }
static void product_bf16(const weir_product *p) { multiply_floats(WEIR_BF16, p, (fp8_scales){0}); }
static void product_f16(const weir_product *p) { multiply_floats(WEIR_F16, p, (fp8_scales){0}); }
static void product_fp8(const weir_product *p, const uint8_t *scales, size_t side)
{
    multiply_floats(WEIR_FP8, p, (fp8_scales){scales, __builtin_ctzl(side)});
}

/* Runs the statement on strips of columns: `i` is the first, in `n_vectors` of `m` floats each. */
#define EACH_STRIP(cols, ...)                                                                      \
    do {                                                                                           \
        size_t done = 0;                                                                           \
        for (; done + 4 * WIDTH <= (cols); done += 4 * WIDTH) {                                    \
            const size_t first = done, n_vectors = 4, m = WIDTH;                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        EACH_VECTOR((cols)-done, {                                                                 \
            const size_t first = done + i, n_vectors = 1;                                          \
            __VA_ARGS__;                                                                           \
        });                                                                                        \
    } while (0)

INLINE void blend_strip(const weir_format format, const size_t n_outs, const weir_blend *b,
                        size_t first_out, size_t first, const size_t n_vectors, size_t m)
{
    vfloat sums[4][4];
    float *out = b->out + first_out * b->out_stride + first;
    const float *weights = b->weights + first_out * b->weight_stride;
    UNROLLED for (size_t o = 0; o < n_outs; o++) UNROLLED for (size_t v = 0; v < n_vectors; v++)
        sums[o][v] = load_floats(out + o * b->out_stride + v * WIDTH, m);
    for (size_t t = 0; t < b->n_rows; t++) {
        UNROLLED for (size_t v = 0; v < n_vectors; v++)
        {
            const vfloat x = load_values(format, b->rows + t * b->stride, first + v * WIDTH, m);
            UNROLLED for (size_t o = 0; o < n_outs; o++) sums[o][v] =
                fuse(splat(weights[o * b->weight_stride + t]), x, sums[o][v]);
        }
    }
    UNROLLED for (size_t o = 0; o < n_outs; o++) UNROLLED for (size_t v = 0; v < n_vectors; v++)
        store_floats(out + o * b->out_stride + v * WIDTH, sums[o][v], m);
}

INLINE void blend(const weir_format format, const weir_blend *b)
{
    EACH_STRIP(b->cols, {
        size_t o = 0;
        for (; FLOAT_INPUTS == 4 && o + 4 <= b->n_outs; o += 4)
            blend_strip(format, 4, b, o, first, n_vectors, m);
        for (; o + 2 <= b->n_outs; o += 2) blend_strip(format, 2, b, o, first, n_vectors, m);
        if (o < b->n_outs) blend_strip(format, 1, b, o, first, n_vectors, m);
    });
}

static void blend_f32(const weir_blend *b) { blend(WEIR_F32, b); }
static void blend_f16(const weir_blend *b) { blend(WEIR_F16, b); }

/* The state's columns are independent, so a strip of them is finished while it is in the cache. */
INLINE void delta_strip(const weir_delta_step *s, size_t first, const size_t n_vectors, size_t m)
{
    const size_t n_keys = s->n_keys, stride = s->n_values;
    const float *from = s->from + first, *key = s->key, *decay = s->decay, *query = s->query;
    float *to = s->to + first;
    vfloat change[4] = {{0}}, out[4] = {{0}};
    for (size_t k = 0; k < n_keys; k++) {
        const vfloat decayed_key = splat(key[k] * decay[k]);
        UNROLLED for (size_t v = 0; v < n_vectors; v++) change[v] =
            fuse(decayed_key, load_floats(from + k * stride + v * WIDTH, m), change[v]);
    }
    UNROLLED for (size_t v = 0; v < n_vectors; v++) change[v] =
        s->beta * (load_floats(s->value + first + v * WIDTH, m) - change[v]);
    for (size_t k = 0; k < n_keys; k++) {
        const vfloat a = splat(decay[k]), b = splat(key[k]), q = splat(query[k]);
        UNROLLED for (size_t v = 0; v < n_vectors; v++)
        {
            const size_t at = k * stride + v * WIDTH;
            const vfloat state = fuse(b, change[v], a * load_floats(from + at, m));
            store_floats(to + at, state, m);
            out[v] = fuse(q, state, out[v]);
        }
    }
    UNROLLED for (size_t v = 0; v < n_vectors; v++)
        store_floats(s->out + first + v * WIDTH, out[v], m);
}

static void delta_step(const weir_delta_step *s)
{
    EACH_STRIP(s->n_values, delta_strip(s, first, n_vectors, m));
}

static uint64_t fuse_in_registers(uint32_t n_rounds)
{
    enum { N_SUMS = 12 };
    vfloat sums[N_SUMS] = {{0}}, factor = splat(1.0F / 1024);
    for (uint32_t round = 0; round < n_rounds; round++) {
        UNROLLED for (int i = 0; i < N_SUMS; i++)
        {
            sums[i] = fuse(factor, factor, sums[i]);
            __asm__ volatile("" : VECTOR_REGISTER(sums[i]), VECTOR_REGISTER(factor));
        }
    }
    return (uint64_t)n_rounds * N_SUMS * WIDTH;
}

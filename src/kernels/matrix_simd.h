/* Floating-point matrix kernels: attention and the delta rule.
 *
 * The including file defines:
 *   FLOAT_INPUTS      inputs that fit the registers beside four rows, at most 4
 *   fuse(a, b, c)     a * b + c
 *   widen_f16(), widen_bf16()   WIDTH stored values as floats */

/* The first n values, for n up to WIDTH. */
INLINE vfloat load_values(const weir_format format, const uint8_t *row, size_t first, size_t n)
{
    if (format == WEIR_F32) return load_floats(row + first * sizeof(float), n);
    uint16_t some[WIDTH] = {0};
    const void *from = row + first * sizeof *some;
    if (n < WIDTH) from = memcpy(some, from, n * sizeof *some);
    return format == WEIR_F16 ? widen_f16(from) : widen_bf16(from);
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

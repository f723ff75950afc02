/* Products of f32, bf16, f16 and fp8 weights with float32 inputs. A vector holds neighbouring
 * columns of a row, and its lanes are added up at the end of a chunk.
 *
 * The including file defines, beside what kernels/matrix_simd.h needs:
 *   fp8_to_f16()   a vector of them, divided by 256: seven bits up, an e4m3 is a float16
 *   sum_four()     the lane sums of four vectors, each added in the same order */

/* A row's product is the sum, in order, of its chunks'. A few inputs' chunks stay in the
 * first-level cache while a panel of rows passes by. */
enum { CHUNK_COLS = WEIR_FLOAT_CHUNK };

typedef struct {
    const uint8_t *weights;
    size_t stride, rows, cols;
    const float *x[FLOAT_INPUTS];
    float *out;
    size_t out_stride;
    bool adds; /* to what is in `out` */
    /* What to prefetch: weights, `pace` bytes with each vector of columns; and the next inputs. */
    const uint8_t *ahead;
    size_t pace;
    const float *next_x[FLOAT_INPUTS];
} chunk;

/* sums[input][row] += `m` columns from `col`, for m up to WIDTH. */
INLINE void add_columns(const weir_format format, const int n_inputs, const uint8_t *const rows[4],
                        const float *const *x, size_t col, size_t m, vfloat sums[4][4])
{
    vfloat values[4];
    UNROLLED for (int n = 0; n < n_inputs; n++) values[n] = load_floats(x[n] + col, m);
    UNROLLED for (int r = 0; r < 4; r++)
    {
        const vfloat w = load_values(format, rows[r], col, m);
        UNROLLED for (int n = 0; n < n_inputs; n++) sums[n][r] = fuse(w, values[n], sums[n][r]);
    }
}

/* The end of a row that is no whole vector. It is rare, and one copy saves much compiling. */
APART void add_last_columns(weir_format format, int n_inputs, const uint8_t *const rows[4],
                            const float *const *x, size_t cols, vfloat sums[4][4])
{
    const size_t m = cols % WIDTH;
    for (int n = 0; n < n_inputs; n++) add_columns(format, 1, rows, x + n, cols - m, m, sums + n);
}

INLINE void store_totals(float *out, const vfloat sums[4], size_t n_rows, bool adds)
{
    float totals[4];
    sum_four(sums, totals);
    if (n_rows < 4) {
        ROLLED for (size_t r = 0; r < n_rows; r++) out[r] = adds ? out[r] + totals[r] : totals[r];
        return;
    }
    if (adds) UNROLLED for (size_t r = 0; r < 4; r++) totals[r] += out[r];
    memcpy(out, totals, sizeof totals);
}

/* Up to four rows from `row` on. */
INLINE void multiply_four_rows(const weir_format format, const int n_inputs, chunk *c, size_t row)
{
    const size_t n_rows = WEIR_MIN(4, c->rows - row), whole = c->cols - c->cols % WIDTH;
    const uint8_t *rows[4], *ahead = c->ahead;
    const float *x[4], *next_x = c->next_x[row / 4 % FLOAT_INPUTS];
    vfloat sums[4][4];
    UNROLLED for (size_t r = 0; r < 4; r++) rows[r] =
        c->weights + (row + WEIR_MIN(r, n_rows - 1)) * c->stride;
    UNROLLED for (int n = 0; n < n_inputs; n++)
    {
        x[n] = c->x[n];
        UNROLLED for (int r = 0; r < 4; r++) sums[n][r] = (vfloat){0};
    }
    for (size_t col = 0; col < whole; col += WIDTH, ahead += c->pace) {
        UNROLLED for (size_t i = 0; i < VECTOR_BYTES * weir_format_bits(format) / 8; i += 64)
            prefetch_from_ram(ahead + i);
        if (n_inputs > 1) __builtin_prefetch(next_x + col);
        add_columns(format, n_inputs, rows, x, col, WIDTH, sums);
    }
    c->ahead = ahead;
    if (whole < c->cols) {
        vfloat spilled[4][4];
        UNROLLED for (int k = 0; k < 4 * n_inputs; k++) spilled[k / 4][k % 4] = sums[k / 4][k % 4];
        add_last_columns(format, n_inputs, rows, c->x, c->cols, spilled);
        UNROLLED for (int k = 0; k < 4 * n_inputs; k++) sums[k / 4][k % 4] = spilled[k / 4][k % 4];
    }
    UNROLLED for (int n = 0; n < n_inputs; n++)
        store_totals(c->out + n * c->out_stride + row, sums[n], n_rows, c->adds);
}

INLINE void multiply_chunk(const weir_format format, chunk *c, size_t n_inputs)
{
    for (size_t row = 0; row < c->rows; row += 4) {
        if (n_inputs == 1) multiply_four_rows(format, 1, c, row);
        if (n_inputs == 2) multiply_four_rows(format, 2, c, row);
        if (n_inputs == 3) multiply_four_rows(format, 3, c, row);
        if (n_inputs == 4 && FLOAT_INPUTS == 4) multiply_four_rows(format, FLOAT_INPUTS, c, row);
    }
}

APART void multiply_f32(chunk *c, size_t n_inputs) { multiply_chunk(WEIR_F32, c, n_inputs); }
APART void multiply_bf16(chunk *c, size_t n_inputs) { multiply_chunk(WEIR_BF16, c, n_inputs); }
APART void multiply_f16(chunk *c, size_t n_inputs) { multiply_chunk(WEIR_F16, c, n_inputs); }

typedef struct {
    const uint8_t *values;
    int shift; /* 2^shift columns share one */
} fp8_scales;

INLINE float fp8_scale(fp8_scales scales, size_t col)
{
    float scale;
    memcpy(&scale, scales.values + (col >> scales.shift) * sizeof scale, sizeof scale);
    return scale * 256;
}

/* fp8 multiplies as float16, and its scales go into the inputs. */
typedef struct {
    vbyte halves[WEIR_FP8_PANEL_ROWS]
                [CHUNK_COLS / (2 * WIDTH) + 64 / VECTOR_BYTES]; /* odd cache lines */
    vfloat x[FLOAT_INPUTS][CHUNK_COLS / WIDTH];
} fp8_chunk;
_Static_assert(sizeof(fp8_chunk) <= WEIR_FP8_SCRATCH_BYTES, "it lies in the scratch");

static void widen_chunk(fp8_chunk *restrict to, chunk *c)
{
    const size_t n_whole = c->cols / (2 * WIDTH);
    for (size_t r = 0; r < c->rows; r++) {
        const uint8_t *row = c->weights + r * c->stride;
        _Pragma("GCC unroll 4") for (size_t i = 0; i < n_whole; i++) to->halves[r][i] =
            fp8_to_f16(row + i * 2 * WIDTH);
        if (c->cols % (2 * WIDTH) == 0) continue;
        uint8_t last[2 * WIDTH] = {0};
        to->halves[r][n_whole] =
            fp8_to_f16(memcpy(last, row + n_whole * sizeof last, c->cols % sizeof last));
    }
    c->weights = (const uint8_t *)to->halves;
    c->stride = sizeof *to->halves;
}

static void scale_inputs(fp8_chunk *restrict to, chunk *c, size_t n_inputs, fp8_scales scales,
                         size_t col)
{
    const size_t side = (size_t)1 << scales.shift;
    for (size_t n = 0; n < n_inputs; n++) {
        for (size_t first = 0; first < c->cols; first += side) {
            const float scale = fp8_scale(scales, col + first), *x = c->x[n] + first;
            vfloat *scaled = to->x[n] + first / WIDTH;
            if (first + side <= c->cols) {
                for (size_t i = 0; i < side; i += WEIR_BLOCK_COLS)
                    UNROLLED for (size_t j = 0; j < WEIR_BLOCK_COLS; j += WIDTH) *scaled++ =
                        load_floats(x + i + j, WIDTH) * scale;
            } else {
                EACH_VECTOR(c->cols - first, *scaled++ = load_floats(x + i, m) * scale);
            }
        }
        c->x[n] = (const float *)to->x[n];
    }
}

/* One chunk of a panel, from `row` and `col` on, times all the inputs. */
INLINE void multiply_inputs(weir_format format, const weir_product *p, chunk *c, size_t row,
                            size_t col, fp8_scales scales)
{
    size_t n_groups = weir_ceil_div(p->n_inputs, FLOAT_INPUTS);
    for (size_t first = 0, n; n_groups; first += n, n_groups--) {
        n = weir_ceil_div(p->n_inputs - first, n_groups);
        for (size_t i = 0; i < FLOAT_INPUTS; i++) {
            c->x[i] = p->inputs[WEIR_MIN(first + i, p->n_inputs - 1)].values + col;
            c->next_x[i] = p->inputs[WEIR_MIN(first + n + i, p->n_inputs - 1)].values + col;
        }
        c->out = p->out + first * p->out_stride + row;
        if (format == WEIR_FP8) scale_inputs(p->scratch, c, n, scales, col);
        if (format == WEIR_F32)
            multiply_f32(c, n);
        else if (format == WEIR_BF16)
            multiply_bf16(c, n);
        else
            multiply_f16(c, n);
    }
}

static void multiply_floats(weir_format format, const weir_product *p, fp8_scales scales)
{
    const size_t value_bytes = weir_format_bits(format) / 8,
                 n_groups = weir_ceil_div(p->n_inputs, FLOAT_INPUTS);
    /* With one pass over the rows, RAM sets the pace, and is best read nearly in order. */
    const size_t panel_rows = format == WEIR_FP8 ? WEIR_FP8_PANEL_ROWS
                              : n_groups > 1     ? WEIR_PANEL_ROWS
                                                 : 4;
    chunk c = {.out_stride = p->out_stride,
               .pace = weir_ceil_div(VECTOR_BYTES * value_bytes, WEIR_MAX(n_groups, 1))};
    for (size_t row = 0; row < p->rows; row += panel_rows) {
        c.rows = WEIR_MIN(panel_rows, p->rows - row);
        c.ahead = p->weights + (row + panel_rows) * p->stride;
        for (size_t col = 0; col < p->cols; col += CHUNK_COLS) {
            c.weights = p->weights + row * p->stride + col * value_bytes;
            c.stride = p->stride;
            c.cols = WEIR_MIN(CHUNK_COLS, p->cols - col);
            c.adds = col > 0;
            if (format == WEIR_FP8) widen_chunk(p->scratch, &c);
            multiply_inputs(format, p, &c, row, col, scales);
        }
    }
}

/* A lone input takes few rows and columns at a time, so that RAM never idles. The width is a
 * multiple of 32. */
enum { LONE_ROWS = 8 };

INLINE void add_lone_fp8(const weir_product *p, fp8_scales scales, const uint8_t *const *rows,
                         const uint8_t *ahead, size_t first, vfloat sums[LONE_ROWS])
{
    vbyte halves[WEIR_BLOCK_COLS / (2 * WIDTH)][LONE_ROWS];
    UNROLLED for (size_t k = 0; k < sizeof halves / VECTOR_BYTES; k++)
    {
        if (k * 2 * WIDTH % 64 == 0) prefetch_from_ram(ahead + first * LONE_ROWS + k * 2 * WIDTH);
        halves[k / LONE_ROWS][k % LONE_ROWS] =
            fp8_to_f16(rows[k % LONE_ROWS] + first + k / LONE_ROWS * 2 * WIDTH);
    }
    __asm__("" : "+m"(halves)); /* x86 widens from memory with half the work */
    UNROLLED for (size_t v = 0; v < WEIR_BLOCK_COLS / WIDTH; v++)
    {
        const vfloat x =
            load_floats(p->inputs->values + first + v * WIDTH, WIDTH) * fp8_scale(scales, first);
        UNROLLED for (size_t r = 0; r < LONE_ROWS; r++) sums[r] = fuse(
            widen_f16((const uint8_t *)&halves[v / 2][r] + v % 2 * VECTOR_BYTES / 2), x, sums[r]);
    }
}

APART void multiply_lone_fp8(const weir_product *p, fp8_scales scales, size_t row)
{
    const size_t n_rows = WEIR_MIN(LONE_ROWS, p->rows - row);
    const uint8_t *rows[LONE_ROWS], *ahead = p->weights + (row + LONE_ROWS) * p->stride;
    UNROLLED for (size_t r = 0; r < LONE_ROWS; r++) rows[r] =
        p->weights + (row + WEIR_MIN(r, n_rows - 1)) * p->stride;
    for (size_t first = 0; first < p->cols; first += CHUNK_COLS) {
        const size_t end = WEIR_MIN(first + CHUNK_COLS, p->cols);
        vfloat sums[LONE_ROWS] = {{0}};
        for (size_t col = first; col < end; col += WEIR_BLOCK_COLS)
            add_lone_fp8(p, scales, rows, ahead, col, sums);
        UNROLLED for (size_t r = 0; r < LONE_ROWS; r += 4) if (r < n_rows)
            store_totals(p->out + row + r, sums + r, n_rows - r, first > 0);
    }
}

static void product_f32(const weir_product *p) { multiply_floats(WEIR_F32, p, (fp8_scales){0}); }
static void product_bf16(const weir_product *p) { multiply_floats(WEIR_BF16, p, (fp8_scales){0}); }
static void product_f16(const weir_product *p) { multiply_floats(WEIR_F16, p, (fp8_scales){0}); }
static void product_fp8(const weir_product *p, const uint8_t *values, size_t side)
{
    const fp8_scales scales = {values, __builtin_ctzl(side)};
    if (p->n_inputs == 1 && p->cols % WEIR_BLOCK_COLS == 0)
        for (size_t row = 0; row < p->rows; row += LONE_ROWS) multiply_lone_fp8(p, scales, row);
    else
        multiply_floats(WEIR_FP8, p, scales);
}

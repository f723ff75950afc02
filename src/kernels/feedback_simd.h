/* The kernels of calibration. Here a vector holds neighbouring rows of one column.
 *
 * The including file defines fuse(), and includes kernels/encode_simd.h first. */

static void add_products(float *sum, const float *a, const float *b, size_t n)
{
    enum { ROWS = 4, VECTORS = VECTOR_BYTES == 32 ? 2 : 4 }; /* AVX2 has only 16 registers */
    for (size_t j = 0; j < WEIR_SIDE; j += VECTORS * WIDTH) {
        for (size_t i = 0; i < WEIR_SIDE; i += ROWS) {
            float *corner = sum + i * WEIR_SIDE + j;
            vfloat sums[ROWS][VECTORS];
            UNROLLED for (size_t r = 0; r < ROWS; r++) UNROLLED for (size_t v = 0; v < VECTORS; v++)
                sums[r][v] = load_floats(corner + r * WEIR_SIDE + v * WIDTH, WIDTH);
            for (size_t k = 0; k < n * WEIR_SIDE; k += WEIR_SIDE)
                UNROLLED for (size_t r = 0; r < ROWS; r++)
                    UNROLLED for (size_t v = 0; v < VECTORS; v++) sums[r][v] = fuse(
                        splat(a[k + i + r]), load_floats(b + k + j + v * WIDTH, WIDTH), sums[r][v]);
            UNROLLED for (size_t r = 0; r < ROWS; r++) UNROLLED for (size_t v = 0; v < VECTORS; v++)
                store_floats(corner + r * WEIR_SIDE + v * WIDTH, sums[r][v], WIDTH);
        }
    }
}

static void round_steps(const float *square, float gain, uint8_t *steps)
{
    for (size_t col = 0; col < WEIR_SIDE; col += WEIR_STEP_COLS, steps += WEIR_LANES) {
        for (size_t row = 0; row < WEIR_TILE_ROWS; row += WIDTH) {
            vword word = {0};
            UNROLLED for (size_t lane = 0; lane < WEIR_STEP_COLS; lane++)
            {
                const vfloat x = load_floats(square + (col + lane) * WEIR_SIDE + row, WIDTH) * gain;
                const vfloat held = -smaller(-smaller(x, splat(127)), splat(127));
                word |= ((vword)(held + ROUND_TO_LOW_BITS) & 255) << 8 * lane;
            }
            memcpy(steps + row * WEIR_STEP_COLS, &word, sizeof word);
        }
    }
}

INLINE vfloat level_at(const uint32_t bits, const float levels[16], vint index)
{
    if (bits < 4) return look_up_float(levels, index);
    const vint is_upper = -(index >> 4); /* these mirror the lower 16 */
    const vfloat lower = look_up_float(levels, (index ^ is_upper) & 15);
    return choose(is_upper, -lower, lower);
}

enum { SQUARE_STEPS = WEIR_SIDE / WEIR_STEP_COLS, SQUARE_BLOCKS = WEIR_SIDE / WEIR_BLOCK_COLS };

/* Adds what the earlier lanes have missed by to a lane's targets. */
INLINE void feed_lane(const float *factors, size_t lane, const vfloat misses[WEIR_SIDE],
                      vfloat steps[SQUARE_STEPS])
{
    for (size_t first = 0; first < SQUARE_STEPS; first += WEIR_BLOCK_STEPS) {
        const float *own = factors + (lane * SQUARE_STEPS + first) * WEIR_SIDE;
        vfloat sums[WEIR_BLOCK_STEPS];
        UNROLLED for (size_t t = 0; t < WEIR_BLOCK_STEPS; t++) sums[t] = steps[first + t];
        for (size_t k = 0; k < lane * SQUARE_STEPS; k++)
            UNROLLED for (size_t t = 0; t < WEIR_BLOCK_STEPS; t++) sums[t] =
                fuse(splat(own[t * WEIR_SIDE + k]), misses[k], sums[t]);
        UNROLLED for (size_t t = 0; t < WEIR_BLOCK_STEPS; t++) steps[first + t] = sums[t];
    }
}

/* One lane of a vector of rows. A row's four lanes make one word of each plane. */
INLINE void encode_lane(const uint32_t bits, const weir_square_coding *c, const float levels[16],
                        size_t row, size_t lane, vfloat misses[WEIR_SIDE],
                        vword words[SQUARE_BLOCKS][4])
{
    const size_t n_own = c->n_cols / WEIR_STEP_COLS, n = n_own + c->n_ahead / WEIR_STEP_COLS,
                 first = lane * WEIR_SIDE + row, stride = (size_t)WEIR_STEP_COLS * WEIR_SIDE;
    vfloat steps[2 * SQUARE_STEPS];
    vint choices[2 * SQUARE_STEPS], state;
    vfloat *missed = misses + lane * SQUARE_STEPS;
    for (size_t t = 0; t < SQUARE_STEPS; t++)
        steps[t] = missed[t] =
            t < n_own ? load_floats(c->targets + first + t * stride, WIDTH) : splat(0);
    feed_lane(c->lane_factors, lane, misses, steps);
    for (size_t t = n_own; t < n; t++)
        steps[t] = load_floats(c->ahead + first + (t - n_own) * stride, WIDTH);
    memcpy(&state, c->states + first, sizeof state);
    state = search(bits, (const float *)steps, WIDTH, n, splat(c->gain), state, choices);
    for (size_t t = n; t-- > n_own;) step_back(choices[t], &state);
    memcpy(c->states + first, &state, sizeof state);
    const float *prices = c->lane_factors + lane * SQUARE_STEPS * (WEIR_SIDE + 1);
    vfloat cost = load_floats(c->costs + row, WIDTH);
    for (size_t b = n_own / WEIR_BLOCK_STEPS; b-- > 0;) {
        vint planes[4] = {{0}};
        UNROLLED for (int s = WEIR_BLOCK_STEPS - 1; s >= 0; s--)
        {
            const size_t t = b * WEIR_BLOCK_STEPS + (size_t)s;
            const vint path_bit = state >> 2, index = step_back(choices[t], &state);
            float *error = c->errors + first + t * stride;
            pack_step(bits, s, path_bit, index, planes);
            const vfloat level = level_at(bits, levels, index);
            store_floats(error, load_floats(error, WIDTH) - level, WIDTH);
            missed[t] -= level;
            cost += (steps[t] - level) * (steps[t] - level) * prices[t * (WEIR_SIDE + 1)];
        }
        UNROLLED for (size_t p = 0; p < bits; p++) words[b][p] |= (vword)planes[p] << 8 * lane;
    }
    store_floats(c->costs + row, cost, WIDTH);
}

INLINE void encode_columns(const uint32_t bits, const weir_square_coding *c)
{
    float levels[16];
    for (size_t i = 0; i < WEIR_COUNT(levels); i++) levels[i] = weir_trellis(bits)->levels[i];
    for (size_t row = 0; row < (size_t)c->n_tiles * WEIR_TILE_ROWS; row += WIDTH) {
        vword words[SQUARE_BLOCKS][4] = {{{0}}};
        vfloat misses[WEIR_SIDE];
        ROLLED for (size_t lane = 0; lane < WEIR_STEP_COLS; lane++)
            encode_lane(bits, c, levels, row, lane, misses, words);
        uint8_t *planes = c->blocks + row / WEIR_TILE_ROWS * c->tile_bytes +
                          row % WEIR_TILE_ROWS * WEIR_STEP_COLS;
        for (size_t i = 0; i < (size_t)c->n_cols / WEIR_BLOCK_COLS * bits; i++)
            memcpy(planes + i * WEIR_LANES, &words[i / bits][i % bits], sizeof(vword));
    }
}

static void encode_square(const weir_square_coding *c)
{
    switch (c->format) {
    case WEIR_TRELLIS2: encode_columns(2, c); break;
    case WEIR_TRELLIS3: encode_columns(3, c); break;
    default: encode_columns(4, c);
    }
}

#include "calibration/feedback.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "quant/trellis.h"

enum {
    N_PANELS = WEIR_FEEDBACK_ROWS / WEIR_SIDE,
    PANEL_TILES = WEIR_SIDE / WEIR_TILE_ROWS,
    ATTEMPTED_COLS = 4096, /* in all the attempts at a row */
};

/* What each attempt multiplies a row's scale by. The trellis is not symmetric, so a change of sign
 * gives quite another path. */
static const float scale_changes[] = {1, -0.985F, 0.97F, -1.02F, 1.03F, -0.955F, 0.94F, -1.05F};

uint32_t weir_feedback_attempts(uint32_t cols)
{
    return (uint32_t)WEIR_MIN(WEIR_MAX(ATTEMPTED_COLS / cols, 1), WEIR_COUNT(scale_changes));
}

weir_feedback weir_feedback_layout(weir_arena *arena, uint32_t max_cols)
{
    const size_t cols = (size_t)weir_sides(max_cols) * WEIR_SIDE;
    weir_feedback work;
    work.errors = weir_arena_f32(arena, WEIR_FEEDBACK_ROWS, cols);
    work.targets = weir_arena_f32(arena, WEIR_FEEDBACK_ROWS, cols);
    work.tile = weir_arena_f32(arena, WEIR_TILE_ROWS, cols + WEIR_TILE_ROWS);
    work.far_errors =
        weir_arena_take(arena, 1, weir_matrix_bytes(WEIR_INT8, WEIR_FEEDBACK_ROWS, max_cols));
    work.far_sums = weir_arena_f32(arena, WEIR_SIDE, WEIR_FEEDBACK_ROWS);
    work.attempt = weir_arena_take(arena, 1,
                                   weir_matrix_bytes(WEIR_TRELLIS4, WEIR_FEEDBACK_ROWS,
                                                     WEIR_MIN(max_cols, ATTEMPTED_COLS / 2)));
    work.scratch = weir_arena_take(arena, 1, weir_product_scratch_bytes(max_cols));
    return work;
}

/* One encoding of up to WEIR_FEEDBACK_ROWS rows of a matrix. */
typedef struct {
    const weir_feedback *work;
    const weir_ops *ops;
    const weir_covariance *h;
    weir_format format;
    size_t n_tiles, n_panels, tile_bytes;
    uint8_t *tiles;
    float scale_change;
    int32_t states[N_PANELS][WEIR_STEP_COLS * WEIR_SIDE];
    float costs[WEIR_FEEDBACK_ROWS]; /* by the covariance, in units of the unchanged scale */
    float trial_errors[WEIR_SIDE];   /* see judge */
} band;

static size_t place_of(const band *b, size_t panel, size_t side)
{
    return (panel * b->h->n_sides + side) * WEIR_SQUARE;
}

/* Sets a tile's scales, and its rows' errors to the weights in those units. */
static bool load_tile(const band *b, size_t nth, const weir_matrix *rows, size_t first_row,
                      const float *inverse_gains)
{
    const weir_kernels *k = b->ops->kernels;
    const uint32_t padded = weir_padded_cols(rows->cols);
    const size_t stride = padded + WEIR_TILE_ROWS; /* odd cache lines */
    const float rms = weir_trellis(weir_format_bits(b->format))->rms;
    float scales[WEIR_TILE_ROWS] = {0};
    for (size_t r = 0; r < WEIR_TILE_ROWS; r++) {
        float *row = b->work->tile + r * stride;
        const size_t n_loaded = first_row + r < rows->rows ? rows->cols : 0;
        if (n_loaded) weir_matrix_row(rows, (uint32_t)(first_row + r), row);
        memset(row + n_loaded, 0, (padded - n_loaded) * sizeof *row);
        if (inverse_gains) k->multiply(row, row, inverse_gains, 1, rows->cols);
        weir_rotate(k, b->ops->signs, row, padded);
        scales[r] = sqrtf(k->dot(row, row, padded) / (float)padded) / rms * b->scale_change;
        if (!isfinite(scales[r])) return false;
        k->scale(row, row, scales[r] != 0 ? 1 / scales[r] : 0, padded);
    }
    memcpy(b->tiles + nth * b->tile_bytes, scales, sizeof scales);
    const size_t at = nth * WEIR_TILE_ROWS;
    float *errors = b->work->errors + place_of(b, at / WEIR_SIDE, 0) + at % WEIR_SIDE;
    for (size_t c = 0; c < padded; c++)
        for (size_t r = 0; r < WEIR_TILE_ROWS; r++)
            errors[c * WEIR_SIDE + r] = b->work->tile[r * stride + c];
    return true;
}

/* Adds the errors of square `from` to the targets of the squares from `first` to `last`. */
static void feed_back(const band *b, size_t from, size_t first, size_t last)
{
    for (size_t to = first; to <= last && to < b->h->n_sides; to++)
        for (size_t panel = 0; panel < b->n_panels; panel++)
            b->ops->kernels->add_products(b->work->targets + place_of(b, panel, to),
                                          weir_square_at(b->h, to, from),
                                          b->work->errors + place_of(b, panel, from), WEIR_SIDE);
}

/* The plain encoder's RMS error, as a share of the weights'. */
static float error_share(weir_format format)
{
    static const float shares[] = {0.296F, 0.154F, 0.079F};
    return shares[weir_format_bits(format) - 2];
}

/* The same in units of a row's scale. */
static float plain_error(weir_format format)
{
    return weir_trellis(weir_format_bits(format))->rms * error_share(format);
}

/* Sums each row's squared errors on the trials. The plain encoder's are known without encoding,
 * since it errs equally in all directions, and one of them is the unit here. One panel of each band
 * is sample enough. */
static void judge(band *b)
{
    const weir_kernels *k = b->ops->kernels;
    const float unit = plain_error(b->format) / b->scale_change;
    _Alignas(64) float outputs[WEIR_SQUARE] = {0};
    k->add_products(outputs, b->h->trials, b->work->errors, weir_padded_cols(b->h->cols));
    for (size_t i = 0; i < b->h->n_trials; i++)
        k->multiply_add(b->trial_errors, outputs + i * WEIR_SIDE, outputs + i * WEIR_SIDE,
                        WEIR_SIDE);
    k->scale(b->trial_errors, b->trial_errors, 1 / (unit * unit), WEIR_SIDE);
}

/* A sixteenth of the int8 range is the trellis's usual error. Feedback makes errors a few times
 * that, so hardly any is clipped, and the rounding adds a thousandth to their variance. */
static float error_unit(weir_format format) { return plain_error(format) * 16 / 127; }

/* Keeps the errors of a square that is done. */
static void round_errors(const band *b, size_t side)
{
    const float unit = error_unit(b->format);
    const size_t tile_bytes = weir_tile_bytes(WEIR_INT8, b->h->cols);
    for (size_t t = 0; t < b->n_tiles; t++) {
        uint8_t *tile = b->work->far_errors + t * tile_bytes;
        for (size_t r = 0; !side && r < WEIR_TILE_ROWS; r++)
            memcpy(tile + r * sizeof unit, &unit, sizeof unit);
        b->ops->kernels->round_steps(
            b->work->errors + place_of(b, t / PANEL_TILES, side) + t % PANEL_TILES * WEIR_TILE_ROWS,
            1 / unit, tile + weir_tile_bytes(WEIR_INT8, (uint32_t)side * WEIR_SIDE));
    }
}

/* Adds the errors of a square's weir_far_sides to its targets. */
static void feed_from_afar(const band *b, size_t side)
{
    const weir_kernels *k = b->ops->kernels;
    const weir_feedback *work = b->work;
    const size_t tile_bytes = weir_tile_bytes(WEIR_INT8, b->h->cols),
                 n_rows = b->n_tiles * WEIR_TILE_ROWS;
    k->product[WEIR_INT8](&(weir_product){work->far_errors, tile_bytes, (uint32_t)n_rows,
                                          (uint32_t)weir_far_sides(side) * WEIR_SIDE,
                                          b->h->far + side * WEIR_SIDE, WEIR_SIDE, work->far_sums,
                                          WEIR_FEEDBACK_ROWS, work->scratch});
    for (size_t first = 0; first < n_rows; first += WEIR_SIDE)
        for (size_t c = 0; c < WEIR_SIDE; c++)
            k->add_scaled(work->targets + place_of(b, first / WEIR_SIDE, side) + c * WEIR_SIDE,
                          work->far_sums + c * WEIR_FEEDBACK_ROWS + first, 1,
                          WEIR_MIN(WEIR_SIDE, n_rows - first));
}

/* A trellis path that is chosen without regard to what follows costs a seventh more error. So the
 * search runs on into the next square, as that would be if this one met its targets. */
static void encode_square(band *b, size_t panel, size_t side)
{
    const weir_kernels *k = b->ops->kernels;
    const size_t n_left = weir_padded_cols(b->h->cols) - side * WEIR_SIDE,
                 n_cols = WEIR_MIN(n_left, WEIR_SIDE), first_tile = panel * PANEL_TILES;
    const float *targets = b->work->targets + place_of(b, panel, side);
    float *errors = b->work->errors + place_of(b, panel, side);
    const float share = error_share(b->format);
    _Alignas(64) float ahead[WEIR_SQUARE], expected[WEIR_SQUARE];
    if (n_left > n_cols) {
        memcpy(ahead, targets + WEIR_SQUARE, sizeof ahead);
        k->add_scaled(memcpy(expected, errors, sizeof expected), targets, -1, WEIR_SQUARE);
        k->add_products(ahead, weir_square_at(b->h, side + 1, side), expected, WEIR_SIDE);
    }
    k->encode_square(&(weir_square_coding){
        .format = b->format,
        .n_cols = (uint32_t)n_cols,
        .n_ahead = (uint32_t)WEIR_MIN(n_left - n_cols, WEIR_SIDE),
        .targets = targets,
        .ahead = ahead,
        .gain = 1 + share * share / 2, /* or levels would fall short, on average */
        .lane_factors = b->h->lane_factors + side * WEIR_SQUARE,
        .states = b->states[panel],
        .errors = errors,
        .costs = b->costs + panel * WEIR_SIDE,
        .blocks = b->tiles + first_tile * b->tile_bytes +
                  weir_tile_bytes(b->format, (uint32_t)side * WEIR_SIDE),
        .tile_bytes = b->tile_bytes,
        .n_tiles = (uint32_t)WEIR_MIN(b->n_tiles - first_tile, PANEL_TILES)});
}

static bool encode_band(band *b, const weir_matrix *rows, size_t first_row,
                        const float *inverse_gains)
{
    const weir_feedback *work = b->work;
    const size_t bytes = place_of(b, b->n_panels, 0) * sizeof(float), n_sides = b->h->n_sides;
    if (b->n_tiles % PANEL_TILES || rows->cols % WEIR_SIDE) memset(work->errors, 0, bytes);
    for (size_t t = 0; t < b->n_tiles; t++)
        if (!load_tile(b, t, rows, first_row + t * WEIR_TILE_ROWS, inverse_gains)) return false;
    memcpy(work->targets, work->errors, bytes);
    for (size_t side = 0; side < n_sides; side++) {
        const bool is_last = side + 1 == n_sides;
        const size_t last = weir_far_sides(side + 1) + WEIR_GROUP_SIDES;
        if (!is_last && weir_far_sides(side + 1)) feed_from_afar(b, side + 1);
        for (size_t panel = 0; panel < b->n_panels; panel++) encode_square(b, panel, side);
        feed_back(b, side, side + 1, last);
        if (!is_last) round_errors(b, side);
    }
    b->ops->kernels->scale(b->costs, b->costs, b->scale_change * b->scale_change,
                           WEIR_FEEDBACK_ROWS);
    judge(b);
    return true;
}

/* A row has one word in each line of a tile: its scale, and then its four lanes of each plane. */
static void keep_better_rows(band *best, const band *b)
{
    for (size_t row = 0; row < b->n_tiles * WEIR_TILE_ROWS; row++) {
        if (!(b->costs[row] < best->costs[row])) continue;
        best->costs[row] = b->costs[row];
        if (row < WEIR_SIDE) best->trial_errors[row] = b->trial_errors[row];
        const size_t first =
            row / WEIR_TILE_ROWS * b->tile_bytes + row % WEIR_TILE_ROWS * WEIR_STEP_COLS;
        for (size_t at = first; at < first + b->tile_bytes; at += WEIR_LANES)
            memcpy(best->tiles + at, b->tiles + at, WEIR_STEP_COLS);
    }
}

bool weir_feedback_encode(const weir_feedback *work, const weir_ops *ops, const weir_covariance *h,
                          const weir_matrix *rows, const float *inverse_gains,
                          const weir_matrix *target)
{
    float error = 0, plain = 0; /* on the trials */
    for (size_t first = 0; first < rows->rows; first += WEIR_FEEDBACK_ROWS) {
        const size_t n_rows = WEIR_MIN(WEIR_FEEDBACK_ROWS, rows->rows - first),
                     tile_bytes = weir_tile_bytes(target->format, rows->cols);
        const band blank = {.work = work,
                            .ops = ops,
                            .h = h,
                            .format = target->format,
                            .n_tiles = weir_ceil_div(n_rows, WEIR_TILE_ROWS),
                            .n_panels = weir_ceil_div(n_rows, WEIR_SIDE),
                            .tile_bytes = tile_bytes,
                            .tiles = work->attempt};
        band best = blank;
        best.tiles = (uint8_t *)target->data + first / WEIR_TILE_ROWS * tile_bytes;
        best.scale_change = scale_changes[0];
        if (!encode_band(&best, rows, first, inverse_gains)) return false;
        for (size_t i = 1; i < weir_feedback_attempts(rows->cols); i++) {
            band other = blank;
            other.scale_change = scale_changes[i];
            if (encode_band(&other, rows, first, inverse_gains)) keep_better_rows(&best, &other);
        }
        for (size_t row = 0; row < WEIR_MIN(n_rows, WEIR_SIDE); row++) {
            error += best.trial_errors[row];
            plain += (float)h->n_trials;
        }
    }
    return error < plain - 2 * sqrtf(2 * plain); /* by two standard errors */
}

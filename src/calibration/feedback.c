#include "calibration/feedback.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "quant/trellis.h"

enum {
    N_PANELS = WEIR_FEEDBACK_ROWS / WEIR_SIDE,
    PANEL_TILES = WEIR_SIDE / WEIR_TILE_ROWS,
};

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
    work.scratch = weir_arena_take(arena, 1, weir_product_scratch_bytes(max_cols));
    return work;
}

/* Up to WEIR_FEEDBACK_ROWS rows of a matrix. */
typedef struct {
    const weir_feedback *work;
    const weir_ops *ops;
    const weir_covariance *h;
    weir_format format;
    size_t n_tiles, n_panels, tile_bytes;
    uint8_t *tiles;
    int32_t states[N_PANELS][WEIR_STEP_COLS * WEIR_SIDE];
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
        scales[r] = sqrtf(k->dot(row, row, padded) / (float)padded) / rms;
        if (!isfinite(scales[r])) return false;
        k->scale(row, row, scales[r] > 0 ? 1 / scales[r] : 0, padded);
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

/* Errors of outputs on the trials. The plain encoder's are known without encoding, since it errs
 * equally in all directions, and they are the unit here. */
typedef struct {
    float sum_of_squares, count;
} verdict;

/* One panel of each band is sample enough. */
static void judge(const band *b, verdict *v)
{
    const weir_kernels *k = b->ops->kernels;
    const size_t n_rows = WEIR_MIN(b->n_tiles * WEIR_TILE_ROWS, WEIR_SIDE);
    const float plain = plain_error(b->format);
    _Alignas(64) float outputs[WEIR_SQUARE] = {0};
    k->add_products(outputs, b->h->trials, b->work->errors, weir_padded_cols(b->h->cols));
    for (size_t i = 0; i < b->h->n_trials; i++)
        v->sum_of_squares +=
            k->dot(outputs + i * WEIR_SIDE, outputs + i * WEIR_SIDE, n_rows) / (plain * plain);
    v->count += (float)(n_rows * b->h->n_trials);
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
        .gain = 1 + share * share / 4, /* or levels would fall short, on average */
        .states = b->states[panel],
        .errors = errors,
        .blocks = b->tiles + first_tile * b->tile_bytes +
                  weir_tile_bytes(b->format, (uint32_t)side * WEIR_SIDE),
        .tile_bytes = b->tile_bytes,
        .n_tiles = (uint32_t)WEIR_MIN(b->n_tiles - first_tile, PANEL_TILES)});
}

bool weir_feedback_encode(const weir_feedback *work, const weir_ops *ops, const weir_covariance *h,
                          const weir_matrix *rows, const float *inverse_gains,
                          const weir_matrix *target)
{
    verdict v = {0};
    for (size_t first = 0; first < rows->rows; first += WEIR_FEEDBACK_ROWS) {
        const size_t n_rows = WEIR_MIN(WEIR_FEEDBACK_ROWS, rows->rows - first),
                     tile_bytes = weir_tile_bytes(target->format, rows->cols);
        band b = {.work = work,
                  .ops = ops,
                  .h = h,
                  .format = target->format,
                  .n_tiles = weir_ceil_div(n_rows, WEIR_TILE_ROWS),
                  .n_panels = weir_ceil_div(n_rows, WEIR_SIDE),
                  .tile_bytes = tile_bytes,
                  .tiles = (uint8_t *)target->data + first / WEIR_TILE_ROWS * tile_bytes};
        const size_t bytes = place_of(&b, b.n_panels, 0) * sizeof(float);
        if (n_rows % WEIR_SIDE || rows->cols % WEIR_SIDE) memset(work->errors, 0, bytes);
        for (size_t t = 0; t < b.n_tiles; t++)
            if (!load_tile(&b, t, rows, first + t * WEIR_TILE_ROWS, inverse_gains)) return false;
        memcpy(work->targets, work->errors, bytes);
        for (size_t side = 0; side < h->n_sides; side++) {
            const bool is_last = side + 1 == h->n_sides;
            const size_t last = weir_far_sides(side + 1) + WEIR_GROUP_SIDES;
            if (!is_last && weir_far_sides(side + 1)) feed_from_afar(&b, side + 1);
            for (size_t panel = 0; panel < b.n_panels; panel++) encode_square(&b, panel, side);
            feed_back(&b, side, side + 1, last);
            if (!is_last) round_errors(&b, side);
        }
        judge(&b, &v);
    }
    return v.sum_of_squares < v.count - sqrtf(2 * v.count); /* by a standard error */
}

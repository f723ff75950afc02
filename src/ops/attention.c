#include "ops/attention.h"

#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"

static size_t row_bytes(const weir_strip *strip)
{
    return weir_matrix_bytes(strip->format, 1, strip->width);
}

static uint8_t *strip_row(const weir_strip *strip, size_t position)
{
    return strip->pages[position / WEIR_PAGE_POSITIONS] +
           strip->column * WEIR_PAGE_POSITIONS * weir_format_bits(strip->format) / 8 +
           position % WEIR_PAGE_POSITIONS * row_bytes(strip);
}

void weir_strip_write(const weir_strip *strip, size_t position, const float *values)
{
    weir_row_store(strip->format, values, strip->width, strip_row(strip, position));
}

/* A softmax that is not yet normalised, over the pages so far. */
typedef struct {
    float top; /* the largest score */
    float sum; /* of exp(score - top) */
} running_softmax;

static size_t first_seen(const weir_attention *a, uint32_t query)
{
    return a->window ? weir_saturating_sub(a->lengths[query], a->window) : 0;
}

/* Turns the scores of the page at `start` into weights; what a query does not see gets exactly
 * none.
 */
static void weigh_page(const weir_kernels *k, const weir_attention *a, uint32_t query,
                       running_softmax *softmax, float *scores, size_t start, size_t n_rows)
{
    const size_t first = WEIR_MIN(n_rows, weir_saturating_sub(first_seen(a, query), start)),
                 end = WEIR_MIN(n_rows, weir_saturating_sub(a->lengths[query], start)),
                 n_seen = end - first;
    float *out = a->out + (size_t)query * a->value_cols;
    memset(scores, 0, first * sizeof *scores);
    memset(scores + end, 0, (n_rows - end) * sizeof *scores);
    if (!n_seen) return;
    scores += first;
    const float top = k->max(scores, n_seen);
    if (top > softmax->top) {
        const float shrink = weir_expf((softmax->top - top) * a->scale);
        k->scale(out, out, shrink, a->value_cols);
        *softmax = (running_softmax){top, softmax->sum * shrink};
    }
    softmax->sum += k->exp(scores, scores, softmax->top, a->scale, n_seen);
}

void weir_attend(const weir_kernels *k, const weir_attention *a)
{
    float scores[WEIR_MAX_QUERIES][WEIR_PAGE_POSITIONS];
    running_softmax softmaxes[WEIR_MAX_QUERIES] = {0};
    const size_t cols = a->value_cols;
    size_t first = SIZE_MAX, length = 0;
    for (uint32_t q = 0; q < a->n_queries; q++) {
        softmaxes[q] = a->sinks ? (running_softmax){a->sinks[q] / a->scale, 1}
                                : (running_softmax){-INFINITY, 0};
        first = WEIR_MIN(first, first_seen(a, q));
        length = WEIR_MAX(length, a->lengths[q]);
    }
    memset(a->out, 0, a->n_queries * cols * sizeof(float));

    for (size_t start = first - first % WEIR_PAGE_POSITIONS; start < length;
         start += WEIR_PAGE_POSITIONS) {
        const uint32_t n_rows = (uint32_t)WEIR_MIN(WEIR_PAGE_POSITIONS, length - start);
        const uint32_t run = a->chosen ? 1 : n_rows;
        for (size_t i = 0; i < n_rows; i += run)
            k->product[a->keys.format](
                &(weir_product){strip_row(&a->keys, a->chosen ? a->chosen[start + i] : start),
                                row_bytes(&a->keys), run, a->keys.width, a->queries, a->n_queries,
                                scores[0] + i, WEIR_PAGE_POSITIONS, NULL});
        for (uint32_t q = 0; q < a->n_queries; q++)
            weigh_page(k, a, q, &softmaxes[q], scores[q], start, n_rows);
        for (size_t i = 0; i < n_rows; i += run)
            (a->values.format == WEIR_F16 ? k->blend_f16 : k->blend_f32)(
                &(weir_blend){strip_row(&a->values, a->chosen ? a->chosen[start + i] : start),
                              row_bytes(&a->values), run, a->value_cols, scores[0] + i,
                              WEIR_PAGE_POSITIONS, a->out, a->n_queries});
    }
    for (uint32_t q = 0; q < a->n_queries; q++)
        k->scale(a->out + q * cols, a->out + q * cols, 1 / softmaxes[q].sum, cols);
}

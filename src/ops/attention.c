#include "ops/attention.h"

#include <math.h>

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

/* Turns a page's scores into weights; those past `n_seen` get exactly none. */
static void weigh_page(const weir_kernels *k, const weir_attention *a, running_softmax *softmax,
                       float *scores, size_t n_seen, size_t n_rows, float *out)
{
    memset(scores + n_seen, 0, (n_rows - n_seen) * sizeof *scores);
    if (!n_seen) return;
    const float top = k->max(scores, n_seen);
    if (top > softmax->top) {
        const float shrink = expf((softmax->top - top) * a->scale);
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
    size_t length = 0;
    for (uint32_t q = 0; q < a->n_queries; q++) {
        softmaxes[q] = (running_softmax){-INFINITY, 0};
        length = WEIR_MAX(length, a->lengths[q]);
    }
    memset(a->out, 0, a->n_queries * cols * sizeof(float));

    for (size_t start = 0; start < length; start += WEIR_PAGE_POSITIONS) {
        const uint32_t n_rows = (uint32_t)WEIR_MIN(WEIR_PAGE_POSITIONS, length - start);
        k->product[a->keys.format](&(weir_product){strip_row(&a->keys, start), row_bytes(&a->keys),
                                                   n_rows, a->keys.width, a->queries, a->n_queries,
                                                   scores[0], WEIR_PAGE_POSITIONS, NULL});
        for (uint32_t q = 0; q < a->n_queries; q++) {
            const size_t n_seen =
                a->lengths[q] > start ? WEIR_MIN(n_rows, a->lengths[q] - start) : 0;
            weigh_page(k, a, &softmaxes[q], scores[q], n_seen, n_rows, a->out + q * cols);
        }
        (a->values.format == WEIR_F16 ? k->blend_f16 : k->blend_f32)(
            &(weir_blend){strip_row(&a->values, start), row_bytes(&a->values), n_rows,
                          a->value_cols, scores[0], WEIR_PAGE_POSITIONS, a->out, a->n_queries});
    }
    for (uint32_t q = 0; q < a->n_queries; q++)
        k->scale(a->out + q * cols, a->out + q * cols, 1 / softmaxes[q].sum, cols);
}

/* The kernels in plain C, for any CPU. They define the right answer for the other tables. */
#include <math.h>

#include "base/elementary.h"
#include "kernels/portable_128.h"
#include "quant/ggml.h"

INLINE vfloat smaller(vfloat a, vfloat b) { return choose_less(a, b, a, b); }
INLINE vfloat fuse(vfloat a, vfloat b, vfloat c) { return a * b + c; }

#include "kernels/encode_simd.h"
#include "kernels/feedback_simd.h"

static void tiled_product(weir_format format, const weir_product *p)
{
    int8_t *levels = p->scratch;
    for (size_t row = 0; row < p->rows; row++) {
        const uint8_t *tile = p->weights + row / WEIR_TILE_ROWS * p->stride;
        const size_t r = row % WEIR_TILE_ROWS;
        if (r == 0) weir_tile_levels(format, tile, p->cols, levels);
        float scale;
        memcpy(&scale, tile + r * sizeof scale, sizeof scale);
        for (size_t i = 0; i < p->n_inputs; i++) {
            int32_t sum = 0;
            for (size_t c = 0; c < weir_padded_cols(p->cols); c++)
                sum += levels[c / WEIR_STEP_COLS * WEIR_LANES + r * WEIR_STEP_COLS +
                              c % WEIR_STEP_COLS] *
                       p->inputs[i].rounded[c];
            p->out[i * p->out_stride + row] = (float)sum * scale * p->inputs[i].scale;
        }
    }
}

static float value_at(weir_format format, const uint8_t *row, size_t col)
{
    if (format == WEIR_F32) return load_floats(row + col * sizeof(float), 1)[0];
    uint16_t half;
    memcpy(&half, row + col * sizeof half, sizeof half);
    return format == WEIR_F16 ? weir_f16_to_float(half) : weir_bf16_to_float(half);
}

static void float_product(weir_format format, const weir_product *p)
{
    for (size_t row = 0; row < p->rows; row++) {
        for (size_t i = 0; i < p->n_inputs; i++) {
            double sum = 0;
            for (size_t c = 0; c < p->cols; c++)
                sum += (double)value_at(format, p->weights + row * p->stride, c) *
                       p->inputs[i].values[c];
            p->out[i * p->out_stride + row] = (float)sum;
        }
    }
}

static void product_fp8(const weir_product *p, const uint8_t *scales, size_t side)
{
    for (size_t row = 0; row < p->rows; row++) {
        for (size_t i = 0; i < p->n_inputs; i++) {
            double sum = 0;
            for (size_t c = 0; c < p->cols; c++) {
                const uint32_t byte = p->weights[row * p->stride + c];
                const float value =
                    256 * weir_f16_to_float((uint16_t)((byte & 128) << 8 | (byte & 127) << 7));
                sum +=
                    (double)(value * value_at(WEIR_F32, scales, c / side)) * p->inputs[i].values[c];
            }
            p->out[i * p->out_stride + row] = (float)sum;
        }
    }
}

/* The columns from `col` on that share a scale: their levels, and how many there are. */
typedef struct {
    const int8_t *levels;
    size_t col, n;
    float scale, min;
    bool has_min;
} group;

static float add_group(float sum, const group *g, const weir_input_block *x)
{
    int32_t dot = 0, total = 0;
    for (size_t c = 0; c < g->n; c++) {
        const int8_t *level = &x->levels[weir_block_place(g->col % WEIR_BLOCK_COLS + c)];
        dot += g->levels[c] * *level;
        total += *level;
    }
    if (!g->has_min) return fmaf((float)dot, g->scale * x->scale, sum);
    return fmaf(fmaf((float)dot, g->scale, -g->min * (float)total), x->scale, sum);
}

static float add_group_floats(float sum, const group *g, const float *x)
{
    double dot = 0;
    for (size_t c = 0; c < g->n; c++)
        dot += (double)((float)g->levels[c] * g->scale - g->min) * x[c];
    return (float)(sum + dot);
}

/* A row's groups must be asked for in order. `block` holds their levels. */
static group next_group(const weir_matrix *m, uint32_t row, uint32_t col, weir_ggml_block *block)
{
    if (!weir_format_is_ggml(m->format))
        return (group){block->levels, col, WEIR_MIN(WEIR_BLOCK_COLS, m->cols - col),
                       .scale = weir_block_levels(m, row, col / WEIR_BLOCK_COLS, block->levels)};
    const uint32_t at = col % weir_formats[m->format].block_cols;
    if (!at)
        weir_ggml_unpack(m->format,
                         m->data + weir_value_bytes(m->format, row, m->cols) +
                             weir_value_bytes(m->format, 1, col),
                         block);
    return (group){block->levels + at,
                   col,
                   weir_ggml_scales_halves(m->format) ? WEIR_GGML_GROUP : WEIR_BLOCK_COLS,
                   block->scales[at / WEIR_GGML_GROUP],
                   block->mins[at / WEIR_GGML_GROUP],
                   weir_ggml_has_mins(m->format)};
}

static void grouped_product(const weir_matmul *p, bool floats)
{
    weir_ggml_block block = {0};
    for (uint32_t row = 0, col = 0; row < p->matrix.rows; row++, col = 0) {
        while (col < p->matrix.cols) {
            const group g = next_group(&p->matrix, row, col, &block);
            for (size_t i = 0; i < p->n_inputs; i++) {
                float *out = &p->out[i * p->out_stride + row];
                const float sum = col ? *out : 0;
                *out = floats ? add_group_floats(sum, &g, p->inputs[i].values + col)
                              : add_group(sum, &g, p->inputs[i].blocks + col / WEIR_BLOCK_COLS);
            }
            col += (uint32_t)g.n;
        }
    }
}

static void product_grouped(const weir_matmul *p) { grouped_product(p, false); }
static void product_grouped_floats(const weir_matmul *p) { grouped_product(p, true); }
static void product_f32(const weir_product *p) { float_product(WEIR_F32, p); }
static void product_bf16(const weir_product *p) { float_product(WEIR_BF16, p); }
static void product_f16(const weir_product *p) { float_product(WEIR_F16, p); }
static void product_trellis2(const weir_product *p) { tiled_product(WEIR_TRELLIS2, p); }
static void product_trellis3(const weir_product *p) { tiled_product(WEIR_TRELLIS3, p); }
static void product_trellis4(const weir_product *p) { tiled_product(WEIR_TRELLIS4, p); }
static void product_int8(const weir_product *p) { tiled_product(WEIR_INT8, p); }

static void blend(weir_format format, const weir_blend *b)
{
    for (size_t o = 0; o < b->n_outs; o++)
        for (size_t t = 0; t < b->n_rows; t++)
            for (size_t c = 0; c < b->cols; c++)
                b->out[o * b->out_stride + c] += b->weights[o * b->weight_stride + t] *
                                                 value_at(format, b->rows + t * b->stride, c);
}

static void blend_f32(const weir_blend *b) { blend(WEIR_F32, b); }
static void blend_f16(const weir_blend *b) { blend(WEIR_F16, b); }

static void round_query(const float *x, size_t n, int8_t *levels, weir_int8_query *query)
{
    const float top = weir_largest_group_sum(x, n),
                gain = top > 1e-30F ? WEIR_QUERY_GROUP_SUM / top : 0;
    *query = (weir_int8_query){levels, top / WEIR_QUERY_GROUP_SUM, 0};
    for (size_t i = 0; i < n; i++) {
        levels[i] = (int8_t)(isfinite(top) ? lrintf(x[i] * gain) : 0);
        query->sum += levels[i];
    }
}

static void score_int8(const weir_scoring *s)
{
    for (size_t q = 0; q < s->n_queries; q++) {
        for (size_t t = 0; t < s->n_keys; t++) {
            int32_t sum = 0;
            for (size_t c = 0; c < s->keys.cols; c++)
                sum += s->queries[q].levels[c] * s->keys.levels[t * s->keys.cols + c];
            s->scores[q][t] = (float)sum * s->keys.scales[t] * s->queries[q].scale;
        }
    }
}

static float power_of_two(float x) { return weir_expf(x * (float)WEIR_LN2); }

static void weigh_query(const float *scores, const float *value_scales, weir_seen seen,
                        weir_running_softmax *softmax, weir_page_weights *out)
{
    float top = -INFINITY, sum = 0, weights[WEIR_PAGE_POSITIONS] = {0};
    for (size_t t = seen.first; t < seen.end; t++) top = fmaxf(top, scores[t]);
    for (size_t t = seen.first; t < seen.end; t++) {
        sum += power_of_two(scores[t] - top);
        weights[weir_weight_place(t)] = power_of_two(scores[t] - top) * value_scales[t];
    }
    const float peak = weir_largest_group_sum(weights, WEIR_PAGE_POSITIONS),
                gain = peak > 1e-30F ? WEIR_WEIGHT_GROUP_SUM / peak : 0;
    for (size_t i = 0; isfinite(peak) && i < WEIR_PAGE_POSITIONS; i++)
        out->levels[i] = (uint8_t)lrintf(weights[i] * gain);
    const float after = fmaxf(softmax->top, top), factor = power_of_two(top - after);
    out->shrink = power_of_two(softmax->top - after);
    out->step = factor * peak / WEIR_WEIGHT_GROUP_SUM;
    *softmax = (weir_running_softmax){after, softmax->sum * out->shrink + sum * factor};
}

static void weigh_int8(const weir_weighing *w)
{
    for (size_t q = 0; q < w->n_queries; q++) {
        w->weights[q] = (weir_page_weights){.shrink = 1};
        if (w->seen[q].first < w->seen[q].end)
            weigh_query(w->scores + q * WEIR_PAGE_POSITIONS, w->value_scales, w->seen[q],
                        &w->softmaxes[q], &w->weights[q]);
    }
}

static void blend_int8(const weir_int8_blend *b)
{
    for (size_t q = 0; q < b->n_queries; q++) {
        const weir_page_weights *weights = &b->weights[q];
        float *out = b->sums + q * b->stride;
        for (size_t first = 0; first < b->values.cols; first += 32) {
            int32_t sums[32] = {0};
            for (size_t t = 0; t < WEIR_PAGE_POSITIONS; t++)
                for (size_t c = 0; c < 32; c++)
                    sums[c] += weights->levels[weir_weight_place(t)] *
                               b->values.levels[t * b->values.cols + first + c];
            for (size_t c = 0; c < 32; c++)
                out[first + c] = out[first + c] * weights->shrink + (float)sums[c] * weights->step;
        }
    }
}

static void hadamard(float *x, const float *signs, float scale, size_t n)
{
    for (size_t i = 0; i < n; i++) x[i] = x[i] * signs[i] * scale;
    for (size_t span = 1; span < n; span *= 2) {
        for (size_t i = 0; i < n; i++) {
            if (i & span) continue;
            const float a = x[i], b = x[i + span];
            x[i] = a + b;
            x[i + span] = a - b;
        }
    }
}

static void round_input(const float *x, size_t n, bool for_levels, int8_t *rounded,
                        weir_input *input)
{
    float top = for_levels ? weir_quad_top(x, n) : 0;
    for (size_t i = 0; i < n; i++)
        if (fabsf(x[i]) > top || isnan(x[i])) top = fabsf(x[i]);
    const float gain = top > 1e-30F ? 127 / top : 0;
    input->sum = 0;
    for (size_t i = 0; i < n; i++) {
        rounded[i] = (int8_t)(isfinite(top) ? lrintf(x[i] * gain) : 0);
        input->sum += rounded[i];
    }
    input->rounded = rounded;
    input->scale = top / 127;
}

static void round_blocks(const float *x, size_t n, weir_input_block *blocks)
{
    for (size_t first = 0; first < n; first += WEIR_BLOCK_COLS, blocks++) {
        int8_t levels[WEIR_BLOCK_COLS] = {0};
        weir_input block;
        round_input(x + first, WEIR_MIN(WEIR_BLOCK_COLS, n - first), false, levels, &block);
        *blocks = (weir_input_block){.scale = block.scale, .sum = (float)block.sum};
        for (size_t c = 0; c < WEIR_BLOCK_COLS; c++) {
            blocks->levels[weir_block_place(c)] = levels[c];
            blocks->half_sums[c / WEIR_GGML_GROUP] += (float)levels[c];
        }
    }
}

static float dot(const float *a, const float *b, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += (double)a[i] * b[i];
    return (float)sum;
}

static float max_row(const float *x, size_t n)
{
    float top = -INFINITY;
    for (size_t i = 0; i < n; i++) top = fmaxf(top, x[i]);
    return top;
}

static float logistic(float x) { return 1 / (1 + weir_expf(-x)); }
static float bounded(float x, float bound) { return bound ? bound * weir_tanhf(x / bound) : x; }

#define MAP(expression)                                                                            \
    for (size_t i = 0; i < n; i++) y[i] = (expression)

static void add_scaled(float *y, const float *x, float scale, size_t n)
{
    MAP(y[i] + scale * x[i]);
}
static void scale_row(float *y, const float *x, float scale, size_t n) { MAP(x[i] * scale); }
static void multiply(float *y, const float *x, const float *gain, float scale, size_t n)
{
    MAP(x[i] * scale * gain[i]);
}
static void multiply_add(float *y, const float *a, const float *b, size_t n)
{
    MAP(y[i] + a[i] * b[i]);
}
static void rectified_sum(float *y, const float *x, const float *weights, size_t n_terms, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        y[i] = 0;
        for (size_t t = 0; t < n_terms; t++) y[i] += weights[t] * WEIR_MAX(0, x[t * n + i]);
    }
}
static void sigmoid(float *y, const float *x, size_t n) { MAP(logistic(x[i])); }
static void softplus(float *y, const float *x, size_t n)
{
    MAP(fmaxf(x[i], 0) + weir_log1pf(weir_expf(-fabsf(x[i]))));
}
static void silu(float *y, const float *x, size_t n) { MAP(x[i] * logistic(x[i])); }
static void soft_cap(float *y, const float *x, float cap, size_t n) { MAP(bounded(x[i], cap)); }
static float gelu(float x) { return x * logistic(1.59576912F * (x + 0.044715F * x * x * x)); }
static float clamped_glu(float gate, float up, weir_activation a)
{
    gate = gate > a.limit ? a.limit : gate;
    up = up > a.limit ? a.limit : up;
    up = up < -a.limit ? -a.limit : up;
    return gate * logistic(gate * (a.slope ? a.slope : 1)) * (up + a.up_offset);
}

static void activate(float *y, const float *gate, const float *up, weir_activation a, size_t n)
{
    MAP(a.limit  ? clamped_glu(gate[i], up[i], a)
        : a.gelu ? gelu(gate[i]) * up[i]
                 : bounded(gate[i], a.gate_bound) * logistic(gate[i]) * bounded(up[i], a.up_bound));
}

static float exp_row(float *y, const float *x, float shift, float scale, size_t n)
{
    float sum = 0;
    for (size_t i = 0; i < n; i++) sum += y[i] = weir_expf((x[i] - shift) * scale);
    return sum;
}

static void delta_step(const weir_delta_step *s)
{
    for (size_t v = 0; v < s->n_values; v++) {
        float recalled = 0, out = 0;
        for (size_t k = 0; k < s->n_keys; k++) {
            const size_t at = k * s->n_values + v;
            s->to[at] = s->from[at] * s->decay[k];
            recalled += s->key[k] * s->to[at];
        }
        const float change = s->beta * (s->value[v] - recalled);
        for (size_t k = 0; k < s->n_keys; k++) {
            const size_t at = k * s->n_values + v;
            s->to[at] += s->key[k] * change;
            out += s->query[k] * s->to[at];
        }
        s->out[v] = out;
    }
}

static uint32_t read_memory(const uint8_t *memory, size_t bytes)
{
    uint32_t check = 0, word;
    for (size_t i = 0; i + sizeof word <= bytes; i += sizeof word) {
        memcpy(&word, memory + i, sizeof word);
        check ^= word;
    }
    return check;
}

static uint64_t multiply_in_registers(uint32_t n_rounds)
{
    uint32_t sum = 0, weight = 3;
    for (uint32_t round = 0; round < n_rounds; round++) {
        sum += weight * round;
        __asm__ volatile("" : "+r"(sum), "+r"(weight));
    }
    return n_rounds;
}

static uint64_t fuse_in_registers(uint32_t n_rounds)
{
    enum { N_SUMS = 8 };
    volatile float factor = 1.0F / 1024;
    float sums[N_SUMS] = {0};
    for (uint32_t round = 0; round < n_rounds; round++)
        for (int i = 0; i < N_SUMS; i++) sums[i] += factor * factor;
    for (int i = 0; i < N_SUMS; i++) factor = sums[i];
    return (uint64_t)n_rounds * N_SUMS;
}

#define TABLE weir_kernels_scalar
#define NAME "scalar"
#include "kernels/table.h"

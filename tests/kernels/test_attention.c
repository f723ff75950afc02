/* Attention in every cache format against its definition, and its integer kernels against the
 * scalar ones. */
#include "cases.h"
#include "ops/attention.h"

enum { PAGE = WEIR_PAGE_POSITIONS, MAX_WIDTH = 200 };

static const weir_kernels *const reference = &weir_kernels_scalar;

static uint32_t below(uint64_t *seed, size_t n) { return (uint32_t)(weir_random(seed) % n); }

/* ---- The kernels ---- */

typedef struct {
    uint32_t cols, n_queries;
    int8_t *levels, *query_levels;
    float scales[PAGE];
    weir_int8_page page;
    void *scratch;
} page_case;

/* Extreme levels are what would overflow a sum of 16 bits. */
static void fill_page(page_case *c, uint32_t n_queries, uint64_t *seed)
{
    *c = (page_case){32 * (1 + below(seed, 5)), .n_queries = n_queries};
    c->levels = aligned((size_t)PAGE * c->cols);
    for (size_t i = 0; i < (size_t)PAGE * c->cols; i++)
        c->levels[i] = (int8_t)(n_queries % 3 == 0   ? 127
                                : n_queries % 3 == 1 ? -127
                                                     : (int)below(seed, 255) - 127);
    for (size_t t = 0; t < PAGE; t++) c->scales[t] = n_queries % 2 ? 1 : fabsf(gaussian(seed));
    c->page = (weir_int8_page){c->levels, c->scales, c->cols, c->levels};
    c->query_levels = aligned((size_t)n_queries * c->cols);
    c->scratch = aligned(weir_page_scratch_bytes(c->cols));
}

static void score(const weir_kernels *k, const page_case *c, const float *queries, uint32_t n_keys,
                  weir_page_scores *scores)
{
    weir_int8_query rounded[WEIR_MAX_QUERIES];
    for (size_t q = 0; q < c->n_queries; q++)
        k->round_query(queries + q * c->cols, c->cols, c->query_levels + q * c->cols, &rounded[q]);
    k->score_int8(&(weir_scoring){c->page, n_keys, rounded, c->n_queries, scores, c->scratch});
}

static void scores_are_identical_in_every_table(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (uint32_t n = 1; n <= WEIR_MAX_QUERIES; n++) {
        page_case c;
        fill_page(&c, n, &seed);
        float *queries = gaussians((size_t)n * c.cols, 1, &seed);
        for (size_t i = 0; i < c.cols; i++) queries[i] = n % 2 ? 1 : -1;
        const uint32_t n_keys = n % 4 ? PAGE : 1 + below(&seed, PAGE);
        weir_page_scores want[WEIR_MAX_QUERIES], got[WEIR_MAX_QUERIES];
        score(reference, &c, queries, n_keys, want);
        EACH_LEVEL(k)
        {
            score(k, &c, queries, n_keys, got);
            for (size_t q = 0; q < n; q++) check_near(k, "scores", got[q], want[q], n_keys, 0, 0);
        }
        FREE(c.levels, c.query_levels, c.scratch, queries);
    }
}

static void check_weights(const weir_kernels *k, const page_case *c, weir_weighing w)
{
    weir_running_softmax softmaxes[2][WEIR_MAX_QUERIES];
    weir_page_weights weights[2][WEIR_MAX_QUERIES];
    const size_t n = (size_t)c->n_queries * c->cols;
    float *sums = aligned(2 * n * sizeof *sums);
    for (size_t i = 0; i < 2; i++) {
        for (size_t q = 0; q < c->n_queries; q++)
            softmaxes[i][q] = (weir_running_softmax){(float)q / 4, 3};
        w.softmaxes = softmaxes[i];
        w.weights = weights[i];
        (i ? k : reference)->weigh_int8(&w);
    }
    for (size_t q = 0; q < c->n_queries; q++) {
        assert_true(softmaxes[1][q].top == softmaxes[0][q].top);
        check_near(k, "sum", &softmaxes[1][q].sum, &softmaxes[0][q].sum, 1, 0, 3e-4F);
        check_near(k, "shrink", &weights[1][q].shrink, &weights[0][q].shrink, 1, 0, 2e-4F);
        check_near(k, "step", &weights[1][q].step, &weights[0][q].step, 1, 0, 3e-4F);
        for (size_t t = 0; t < PAGE; t++)
            assert_in_range(weights[1][q].levels[t] - weights[0][q].levels[t] + 1, 0, 2);
        weights[1][q].shrink = 0.5F; /* so that no product is rounded */
        weights[1][q].step = 2;
    }
    for (size_t i = 0; i < 2 * n; i++) sums[i] = (float)(i % n);
    for (size_t i = 0; i < 2; i++)
        (i ? k : reference)
            ->blend_int8(&(weir_int8_blend){c->page, weights[1], c->n_queries, sums + i * n,
                                            c->cols, c->scratch});
    check_near(k, "blend", sums + n, sums, n, 0, 0);
    free(sums);
}

static void weights_and_blends_match_and_ignore_what_is_unseen(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (uint32_t n = 1; n <= WEIR_MAX_QUERIES; n++) {
        page_case c;
        fill_page(&c, n, &seed);
        float *scores = gaussians((size_t)n * PAGE, (float)(n % 5), &seed);
        weir_seen seen[WEIR_MAX_QUERIES];
        for (size_t q = 0; q < n; q++) {
            const uint32_t first = q % 3 ? below(&seed, PAGE) : 0;
            seen[q] = (weir_seen){first, q % 3 ? first + below(&seed, PAGE - first) : PAGE};
            for (size_t t = 0; t < PAGE; t++)
                if (t < first || t >= seen[q].end) scores[q * PAGE + t] = NAN;
        }
        EACH_LEVEL(k) check_weights(k, &c, (weir_weighing){scores, c.scales, seen, .n_queries = n});
        FREE(c.levels, c.query_levels, c.scratch, scores);
    }
}

/* ---- Attention ---- */

typedef struct {
    weir_ops ops;
    weir_arena memory;
    weir_attention attention;
    uint32_t n_positions, row_width;
    float *rows;    /* [position][key | more of it | value] */
    float *queries; /* [query][key | more of it] */
    const float *sink;
    weir_attention_scratch scratch;
    weir_partials total;
} problem;

static void fill_cache(problem *p, bool keys_are_values, uint64_t *seed)
{
    const weir_attention_shape *shape = &p->attention.shape;
    const weir_format format = p->ops.kv_format;
    const uint32_t widths[] = {shape->key_width, shape->more_width, shape->value_width};
    const size_t n_pages = weir_ceil_div(p->n_positions, PAGE),
                 page_bytes = weir_gathered_bytes(&p->ops, shape);
    uint8_t **pages = weir_arena_take(&p->memory, n_pages, sizeof *pages);
    for (size_t i = 0; i < n_pages; i++) /* what was never written reads as NaN */
        pages[i] = memset(weir_arena_take(&p->memory, 1, page_bytes), 0xff, page_bytes);
    p->row_width = widths[0] + widths[1] + widths[2];
    p->rows = gaussians((size_t)p->n_positions * p->row_width, 1, seed);
    weir_view *view = p->attention.views;
    weir_strip *strips[] = {&view->keys, &view->more_keys, &view->values};
    for (size_t s = 0, offset = 0, col = 0; s < 3; col += widths[s++]) {
        *strips[s] = (weir_strip){pages, format, offset, widths[s]};
        offset += weir_strip_bytes(format, widths[s]);
        for (size_t t = 0; widths[s] && t < p->n_positions; t++) {
            float *row = p->rows + t * p->row_width;
            for (size_t c = 0; c < widths[s]; c++)
                row[col + c] = s == 2 && keys_are_values
                                   ? row[c]
                                   : weir_f16_to_float(weir_float_to_f16(row[col + c]));
            weir_strip_write(&p->ops, 0, strips[s], t, row + col);
        }
    }
    if (keys_are_values) view->values = view->keys;
}

static problem new_problem(weir_format format, uint32_t n_queries, uint32_t n_positions,
                           uint32_t max_width, uint64_t *seed)
{
    const bool keys_are_values = below(seed, 2);
    const uint32_t width = 8 + below(seed, max_width - 8), more = below(seed, 2) * width / 4;
    problem p = {.ops = {reference, .n_threads = 1, .kv_format = format, .max_cols = MAX_WIDTH},
                 .memory = {aligned(4 << 20), 0, 4 << 20},
                 .attention = {{width, more, keys_are_values ? width : 8 + width / 2,
                                2 / sqrtf((float)width), true},
                               1,
                               .n_queries = n_queries},
                 .n_positions = n_positions,
                 .queries = gaussians((size_t)n_queries * (width + more), 1, seed)};
    const weir_attention_shape *shape = &p.attention.shape;
    weir_ops_layout(&p.ops, &p.memory);
    fill_cache(&p, keys_are_values, seed);
    p.attention.queries = weir_query_rows_layout(&p.memory, shape, n_queries);
    p.total = weir_partials_layout(&p.memory, shape, n_queries + 1);
    p.scratch.share = weir_partials_layout(&p.memory, shape, n_queries);
    p.scratch.gathered = weir_arena_take(&p.memory, 1, weir_gathered_bytes(&p.ops, shape));
    for (size_t q = 0; q < n_queries; q++)
        p.attention.views[0].lengths[q] = q ? 1 + below(seed, n_positions) : n_positions;
    return p;
}

static void attend(const problem *p, uint32_t first, uint32_t n_queries, weir_partials total)
{
    weir_attention a = p->attention;
    const size_t width = a.shape.key_width + a.shape.more_width;
    a.n_queries = n_queries;
    for (size_t q = 0; q < n_queries; q++) {
        memcpy(a.queries.rows + q * a.queries.stride, p->queries + (first + q) * width,
               width * sizeof(float));
        for (size_t v = 0; v < a.n_views; v++)
            a.views[v].lengths[q] = a.views[v].lengths[first + q];
    }
    weir_queries_ready(&p->ops, 0, &a.shape, a.queries, n_queries);
    weir_attend(&p->ops, 0, &a, p->scratch, total);
    for (size_t q = 0; q < n_queries; q++)
        weir_partials_finish(&p->ops, &a.shape, weir_partials_from(total, q), p->sink);
}

/* Softmax attention as it is defined, in double precision. */
static void attend_plainly(const problem *p, size_t q, float *out)
{
    const weir_attention *a = &p->attention;
    const size_t width = a->shape.key_width + a->shape.more_width;
    double sums[MAX_WIDTH] = {0}, total = p->sink ? exp((double)*p->sink) : 0;
    for (const weir_view *view = a->views; view < a->views + a->n_views; view++) {
        const size_t end = view->lengths[q];
        for (size_t t = view->window ? weir_saturating_sub(end, view->window) : 0; t < end; t++) {
            const float *row = p->rows + (view->chosen ? view->chosen[t] : t) * p->row_width;
            const double weight =
                exp((double)a->shape.scale * reference->dot(p->queries + q * width, row, width));
            for (size_t c = 0; c < a->shape.value_width; c++) sums[c] += weight * row[width + c];
            total += weight;
        }
    }
    for (size_t c = 0; c < a->shape.value_width; c++) out[c] = (float)(sums[c] / total);
}

static void check_problem(problem *p)
{
    const uint32_t n_queries = p->attention.n_queries, width = p->attention.shape.value_width;
    const weir_partials alone = weir_partials_from(p->total, n_queries);
    float want[WEIR_MAX_QUERIES][MAX_WIDTH];
    for (uint32_t q = 0; q < n_queries; q++) attend_plainly(p, q, want[q]);
    EACH_LEVEL(k)
    {
        p->ops.kernels = k;
        attend(p, 0, n_queries, p->total);
        for (uint32_t q = 0; q < n_queries; q++) {
            const float *got = p->total.sums + q * p->total.stride;
            const float size = sqrtf(reference->dot(want[q], want[q], width) / (float)width);
            check_near(k, "attention", got, want[q], width,
                       p->ops.kv_format == WEIR_INT8 ? 0.2F * size : 1e-5F, 0);
            attend(p, q, 1, alone);
            check_near(k, "attention alone", alone.sums, got, width, 0, 0);
        }
    }
    FREE(p->memory.base, p->rows, p->queries);
}

static const weir_format formats[] = {WEIR_INT8, WEIR_F16, WEIR_INT8, WEIR_F32};

static void attention_matches_its_definition_in_any_company(void **state)
{
    (void)state;
    uint64_t seed = 6;
    for (uint32_t n = 1; n <= WEIR_MAX_QUERIES; n += 1 + n / 8) {
        problem p = new_problem(formats[n % 4], n, 1 + below(&seed, 600), MAX_WIDTH, &seed);
        p.attention.views[0].window = n % 3 ? 0 : 15 * n;
        p.sink = n % 5 ? NULL : &(float){4};
        check_problem(&p);
    }
}

static void shares_come_round_again_in_a_long_cache(void **state)
{
    (void)state;
    uint64_t seed = 7;
    for (uint32_t i = 0; i < 3; i++) {
        problem p =
            new_problem(formats[i], 2, WEIR_MAX_SHARES * WEIR_SPAN_POSITIONS + 700, 24, &seed);
        p.attention.views[0].window = i == 2 ? 1000 : 0;
        const uint32_t n_shares =
            weir_attention_shares(&p.attention, (uint8_t[WEIR_MAX_SHARES]){0});
        if (i < 2) assert_int_equal(n_shares, WEIR_MAX_SHARES);
        check_problem(&p);
    }
}

static void a_window_and_chosen_rows_share_one_softmax(void **state)
{
    (void)state;
    uint64_t seed = 8;
    for (uint32_t i = 0; i < 8; i++) {
        problem p = new_problem(formats[i % 4], 5, 700, 80, &seed);
        uint32_t chosen[700], n_chosen = 0;
        for (uint32_t t = 0; i != 6 && t < p.n_positions; t++)
            if (below(&seed, 2)) chosen[n_chosen++] = t;
        weir_view *views = p.attention.views;
        views[1] = views[0];
        views[0].window = 20;
        views[1].chosen = chosen;
        for (size_t q = 0; q < 5; q++) views[1].lengths[q] = n_chosen;
        p.attention.n_views = 2;
        check_problem(&p);
    }
}

static void a_cached_nan_reaches_only_the_queries_that_see_it(void **state)
{
    (void)state;
    uint64_t seed = 9;
    for (uint32_t i = 0; i < 8; i++) {
        problem p = new_problem(WEIR_INT8, 2, 400, 40, &seed);
        weir_view *view = p.attention.views;
        view->lengths[1] = 1 + below(&seed, 399);
        weir_strip_write(&p.ops, 0, i % 2 ? &view->keys : &view->values, view->lengths[1],
                         (float[MAX_WIDTH]){NAN});
        EACH_LEVEL(k)
        {
            p.ops.kernels = k;
            attend(&p, 0, 2, p.total);
            assert_true(isnan(p.total.sums[0]));
            assert_true(isfinite(p.total.sums[p.total.stride]));
        }
        FREE(p.memory.base, p.rows, p.queries);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scores_are_identical_in_every_table),
        cmocka_unit_test(weights_and_blends_match_and_ignore_what_is_unseen),
        cmocka_unit_test(attention_matches_its_definition_in_any_company),
        cmocka_unit_test(shares_come_round_again_in_a_long_cache),
        cmocka_unit_test(a_window_and_chosen_rows_share_one_softmax),
        cmocka_unit_test(a_cached_nan_reaches_only_the_queries_that_see_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

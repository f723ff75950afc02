/* The indexer's arithmetic: scores at every level against float64, and the choice against a sort.
 */
#include "cases.h"
#include "ops/index.h"
#include "support/unit.h"

enum { N_PAGES = 2, N_KEYS = N_PAGES * WEIR_PAGE_POSITIONS, COLUMNS_BEFORE = 36 };

typedef struct {
    weir_ops ops;
    uint32_t width, n_heads;
    weir_inputs inputs; /* the heads, and then a key */
    uint8_t *pages[N_PAGES];
    float *dots;
} bench;

static void lay_out(bench *b, weir_arena *arena)
{
    const size_t columns = COLUMNS_BEFORE + weir_index_columns(b->width);
    weir_ops_layout(&b->ops, arena);
    b->inputs = weir_inputs_layout(arena, &b->ops, b->n_heads + 1, b->width);
    b->dots = weir_arena_f32(arena, b->n_heads, WEIR_PAGE_POSITIONS);
    for (size_t i = 0; i < N_PAGES; i++)
        b->pages[i] = weir_arena_take(arena, WEIR_PAGE_POSITIONS * columns, b->ops.exact ? 4 : 1);
}

static double dot(const float *a, const float *b, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += (double)a[i] * b[i];
    return sum;
}

static void check_scores(const weir_kernels *k, bool exact, uint32_t width, uint32_t n_heads,
                         uint64_t seed)
{
    bench b = {.ops = {.kernels = k, .n_threads = 1, .exact = exact, .max_cols = width},
               .width = width,
               .n_heads = n_heads};
    weir_arena arena = {0};
    lay_out(&b, &arena);
    arena = (weir_arena){.base = aligned(arena.used), .capacity = arena.used};
    memset(arena.base, 0xff, arena.capacity); /* stale keys that are NaN */
    lay_out(&b, &arena);
    float *heads = gaussians((size_t)n_heads * width, 1, &seed),
          *weights = gaussians(n_heads, 1, &seed),
          *values = gaussians((size_t)N_KEYS * width, 1, &seed);
    for (uint32_t h = 0; h < n_heads; h++)
        weir_inputs_set(&b.ops, 0, &b.inputs, h, heads + (size_t)h * width);
    const weir_index_keys keys = {b.pages, COLUMNS_BEFORE, width};
    const weir_index_query query = {b.inputs.rows, weights, n_heads, 0, b.dots};
    float alone[N_KEYS], room[WEIR_PAGE_POSITIONS];
    for (size_t i = 0; i < N_KEYS; i++) {
        const float *key = values + i * width;
        weir_inputs_set(&b.ops, 0, &b.inputs, n_heads, key);
        weir_index_write(&b.ops, &keys, i, &b.inputs.rows[n_heads]);
        alone[i] = *weir_index_score(&b.ops, &keys, &query, i, 1, room);
        double want = 0, size = 0;
        for (const float *head = heads, *w = weights; w < weights + n_heads; w++, head += width) {
            want += *w * fmax(0, dot(head, key, width));
            size += fabsf(*w) * sqrt(dot(head, head, width) * dot(key, key, width));
        }
        check_near(k, "score", &alone[i], &(float){(float)want}, 1,
                   (float)(size * (exact ? 1e-6 : 0.01)), 0);
    }
    for (uint32_t first = 0; first < N_KEYS; first += 13) {
        const uint32_t n = WEIR_PAGE_POSITIONS - first % WEIR_PAGE_POSITIONS;
        assert_memory_equal(weir_index_score(&b.ops, &keys, &query, first, n, room), alone + first,
                            n * sizeof *alone);
    }
    FREE(arena.base, heads, weights, values);
}

static void a_score_depends_only_on_its_key(void **state)
{
    (void)state;
    static const uint32_t shapes[][2] = {{128, 9}, {7, 1}, {40, 5}};
    EACH_LEVEL(k)
    {
        for (size_t i = 0; i < 2 * WEIR_COUNT(shapes); i++)
            check_scores(k, i % 2, shapes[i / 2][0], shapes[i / 2][1], i + 1);
    }
}

enum { MAX_SCORES = 700, MAX_WANTED = 90 };

static bool is_among_best(const float *scores, uint32_t n, uint32_t entry, uint32_t n_wanted)
{
    uint32_t n_better = 0;
    for (uint32_t i = 0; i < n; i++)
        n_better += scores[i] > scores[entry] || (scores[i] == scores[entry] && i < entry);
    return n_better < n_wanted;
}

static void ties_go_to_the_lower_entry_however_the_scan_is_cut(void **state)
{
    (void)state;
    static const float few[] = {0, -0.0F, 1, -1, 1 + 0x1p-23F, -INFINITY, INFINITY};
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        const uint32_t n = 1 + random_below(&seed, MAX_SCORES),
                       n_wanted = 1 + random_below(&seed, MAX_WANTED);
        float scores[MAX_SCORES];
        for (uint32_t i = 0; i < n; i++) {
            const float kinds[] = {gaussian(&seed), few[random_below(&seed, 1 + round % 7)],
                                   (float)i, -(float)(i >> 3)};
            scores[i] = kinds[round % 4];
        }
        weir_arena arena = {.base = aligned(8 << 10), .capacity = 8 << 10};
        weir_best all = weir_best_layout(&arena, n_wanted),
                  part = weir_best_layout(&arena, n_wanted);
        for (uint32_t first = 0, count; first < n; first += count) {
            count = 1 + random_below(&seed, n - first);
            weir_best_clear(&part);
            weir_best_offer(&part, scores + first, first, count);
            weir_best_settle(&part);
            weir_best_merge(&all, &part);
        }
        weir_best_settle(&all);
        assert_int_equal(all.count, WEIR_MIN(n, n_wanted));
        for (uint32_t i = 0; i < all.count; i++) {
            assert_true(!i || all.items[i - 1].entry < all.items[i].entry);
            if (!is_among_best(scores, n, all.items[i].entry, n_wanted))
                fail_msg("round %d: entry %u", round, all.items[i].entry);
        }
        free(arena.base);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_score_depends_only_on_its_key),
        cmocka_unit_test(ties_go_to_the_lower_entry_however_the_scan_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

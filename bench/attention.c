/* Times one core's attention over 32,768 positions in each format of the cache, in CPU time.
 * Usage: attention [KERNELS] */
#include <time.h>

#include "ops/attention.h"
#include "os/pages.h"
#include "parts.h"

enum { N_POSITIONS = 32768, N_PAGES = N_POSITIONS / WEIR_PAGE_POSITIONS, N_PASSES = 9 };

static const struct {
    const char *name;
    weir_attention_shape shape;
    uint32_t n_queries;
} cases[] = {
    {"K3", {512, 64, 512, 0.07F, false}, WEIR_MAX_QUERIES},
    {"Qwen3.5, prefill", {256, 0, 256, 0.06F, false}, WEIR_MAX_QUERIES},
    {"Qwen3.5, decode", {256, 0, 256, 0.06F, false}, 8},
    {"Granite, prefill", {64, 0, 64, 0.125F, false}, WEIR_MAX_QUERIES},
    {"Granite, decode", {64, 0, 64, 0.125F, false}, 2},
};

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void draw(float *values, size_t n, uint64_t *seed)
{
    for (size_t i = 0; i < n; i++) values[i] = 4 * (float)weir_random_unit(seed) - 2;
}

/* A shape with more of each key is MLA's, whose keys are its values. */
static void time_case(weir_ops ops, weir_arena memory, weir_attention_shape shape,
                      uint32_t n_queries)
{
    weir_ops_layout(&ops, &memory);
    const weir_format format = ops.kv_format;
    const uint32_t second_width = shape.more_width ? shape.more_width : shape.value_width;
    const size_t offset = weir_strip_bytes(format, shape.key_width);
    uint8_t *pages[N_PAGES];
    for (size_t i = 0; i < N_PAGES; i++)
        pages[i] = weir_arena_take(&memory, WEIR_PAGE_POSITIONS,
                                   offset + weir_strip_bytes(format, second_width));
    const weir_strip first = {pages, format, 0, shape.key_width},
                     second = {pages, format, offset, second_width};
    uint64_t seed = 1;
    float noise[4096];
    draw(noise, WEIR_COUNT(noise), &seed);
    for (size_t t = 0; t < N_POSITIONS; t++) {
        weir_strip_write(&ops, 0, &first, t, noise + weir_random(&seed) % 3072);
        weir_strip_write(&ops, 0, &second, t, noise + weir_random(&seed) % 3072);
    }
    weir_attention a = {shape,
                        1,
                        n_queries,
                        {{first, second, .values = shape.more_width ? first : second}},
                        weir_query_rows_layout(&memory, &shape, n_queries)};
    for (size_t q = 0; q < n_queries; q++) a.views[0].lengths[q] = N_POSITIONS;
    draw(a.queries.rows, n_queries * a.queries.stride, &seed);
    weir_queries_ready(&ops, 0, &shape, a.queries, n_queries);
    const weir_attention_scratch scratch = {weir_partials_layout(&memory, &shape, n_queries), NULL};
    const weir_partials total = weir_partials_layout(&memory, &shape, n_queries);
    double rates[N_PASSES];
    for (int pass = 0; pass < N_PASSES; pass++) {
        const double start = cpu_seconds();
        weir_attend(&ops, 0, &a, scratch, total);
        rates[pass] =
            1e-9 * (double)weir_work_of(&a).multiply_adds * n_queries / (cpu_seconds() - start);
    }
    print_spread(rates, N_PASSES);
}

int main(int argc, char **argv)
{
    weir_ops ops = {.n_threads = 1, .max_cols = 512};
    MUST(weir_kernels_find(argc > 1 ? argv[1] : NULL, &ops.kernels, &err));
    weir_arena memory = {.used = 64 * WEIR_MIB};
    MUST(weir_arena_map(&memory, &err));
    puts("| Heads | 16 bits, G multiply-adds a second | 8 bits |\n| --- | --- | --- |");
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        printf("| %s |", cases[i].name);
        for (int is_rounded = 0; is_rounded < 2; is_rounded++) {
            ops.kv_format = is_rounded ? WEIR_INT8 : WEIR_F16;
            time_case(ops, memory, cases[i].shape, cases[i].n_queries);
        }
        puts("");
    }
    weir_arena_unmap(&memory);
    return 0;
}

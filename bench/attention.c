/* Times one core's attention at K3's latent widths as the context grows, against that core's
 * float32 rate. Usage: attention */
#include "os/pages.h"
#include "parts.h"
#include "plan/probe.h"

enum { WIDTH = 576, VALUE_COLS = 512, MAX_POSITIONS = 32768, N_PASSES = 9 };

int main(void)
{
    weir_ops ops = {.kernels = weir_kernels_at(0), .n_threads = 1};
    MUST(weir_pool_new(1, NULL, &ops.pool, &err));
    weir_arena memory = {.used = 64 * WEIR_MIB};
    MUST(weir_arena_map(&memory, &err));
    weir_probe_fill(&memory);
    uint8_t *pages[MAX_POSITIONS / WEIR_PAGE_POSITIONS];
    for (size_t i = 0; i < WEIR_COUNT(pages); i++)
        pages[i] = weir_arena_take(&memory, WEIR_PAGE_POSITIONS, WIDTH * sizeof(uint16_t));
    const weir_strip strip = {pages, WEIR_F16, 0, WIDTH};
    weir_attention a = {strip,
                        strip,
                        VALUE_COLS,
                        0.07F,
                        .n_queries = WEIR_MAX_QUERIES,
                        .out = weir_arena_f32(&memory, WEIR_MAX_QUERIES, VALUE_COLS)};
    for (size_t q = 0; q < a.n_queries; q++)
        a.queries[q].values = weir_arena_f32(&memory, 1, WIDTH);

    puts("| Positions | Share of the float32 rate |\n| --- | --- |");
    for (size_t length = 512; length <= MAX_POSITIONS; length *= 8) {
        const double peak = weir_probe_registers(&ops, ops.kernels->fuse_in_registers);
        double shares[N_PASSES];
        for (size_t q = 0; q < a.n_queries; q++) a.lengths[q] = length;
        for (int pass = 0; pass < N_PASSES; pass++) {
            const double start = weir_seconds();
            for (size_t done = 0; done < MAX_POSITIONS; done += length)
                weir_attend(ops.kernels, &a);
            shares[pass] = (double)MAX_POSITIONS * a.n_queries * (WIDTH + VALUE_COLS) /
                           (weir_seconds() - start) / peak;
        }
        printf("| %zu |", length);
        print_spread(shares, N_PASSES);
        puts("");
    }
    weir_arena_unmap(&memory);
    weir_pool_free(ops.pool);
    return 0;
}

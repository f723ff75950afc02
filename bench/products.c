/* Times one core's matrix products in every format, on weights that come from RAM.
 * Usage: products [KERNELS [FORMAT [COLUMNS]]] */
#include "ops/matmul.h"
#include "os/pages.h"
#include "parts.h"
#include "plan/probe.h"
#include "quant/codebooks.h"

enum { ROWS = 3072, MAX_INPUTS = 256, N_PASSES = 7 };

/* Random, as table look-ups would flatter anything else; but ordinary numbers in every format. */
static void fill_weights(const weir_arena *memory, bool any_byte)
{
    uint64_t seed = 1, *words = (void *)memory->base;
    for (size_t i = 0; i < memory->capacity / sizeof *words; i++)
        words[i] = any_byte ? weir_random(&seed)
                            : (weir_random(&seed) & 0x0303030303030303) | 0x3c3c3c3c3c3c3c3c;
}

static void time_format(const weir_ops *ops, weir_matmul product, const weir_arena *memory)
{
    static const uint32_t counts[] = {1, 2, 4, 16, MAX_INPUTS};
    const weir_matrix *m = &product.matrix;
    const size_t bytes = weir_round_up(weir_value_bytes(m->format, ROWS, m->cols), 64);
    size_t offset = 0;
    printf("| %s |", weir_format_name(m->format));
    for (size_t i = 0; i < WEIR_COUNT(counts); i++) {
        double rates[N_PASSES];
        product.n_inputs = counts[i];
        for (int pass = 0; pass < N_PASSES; pass++, offset += bytes) {
            if (offset + bytes > memory->capacity) offset = 0;
            product.matrix.data = memory->base + offset;
            const double start = weir_seconds();
            weir_matmul_here(ops, 0, &product);
            rates[pass] = 1e-9 * ROWS * m->cols * counts[i] / (weir_seconds() - start);
        }
        qsort(rates, N_PASSES, sizeof *rates, compare_doubles);
        printf(" %.0f |", rates[N_PASSES / 2]);
    }
    puts("");
}

int main(int argc, char **argv)
{
    const uint32_t cols = argc > 3 ? (uint32_t)strtoul(argv[3], NULL, 10) : 3584;
    if (!cols || cols > 16384 || cols % WEIR_BLOCK_COLS)
        die("COLUMNS is a multiple of 32, up to 16384");
    weir_ops ops = {.n_threads = 1, .grouped = true, .max_cols = cols};
    MUST(weir_kernels_find(argc > 1 ? argv[1] : NULL, &ops.kernels, &err));
    MUST(weir_pool_new(1, NULL, &ops.pool, &err));
    weir_arena weights = {.used = 256 * WEIR_MIB}, rest = {.used = 48 * WEIR_MIB};
    MUST(weir_arena_map(&weights, &err));
    MUST(weir_arena_map(&rest, &err));
    fill_weights(&rest, false);
    weir_ops_layout(&ops, &rest);
    const uint8_t *scales = weir_arena_take(&rest, ROWS, cols / WEIR_MXFP4_GROUP + 4);
    weir_codebooks *books = weir_arena_take(&rest, 1, sizeof *books);
    const weir_inputs inputs = weir_inputs_layout(&rest, &ops, MAX_INPUTS, cols);
    weir_inputs_set_all(&ops, &inputs, weir_arena_f32(&rest, MAX_INPUTS, cols), MAX_INPUTS, NULL,
                        0);
    float *out = weir_arena_f32(&rest, MAX_INPUTS, ROWS);

    printf("G multiply-adds a second with %s; in registers, %.0f in int8 and %.0f in float32.\n\n",
           ops.kernels->name, 1e-9 * weir_probe_registers(&ops, ops.kernels->multiply_in_registers),
           1e-9 * weir_probe_registers(&ops, ops.kernels->fuse_in_registers));
    puts("| Format | 1 input | 2 | 4 | 16 | 256 |\n| --- | --- | --- | --- | --- | --- |");
    for (weir_format format = 0; format < WEIR_N_FORMATS; format++) {
        if (argc > 2 && !strstr(argv[2], weir_format_name(format))) continue;
        fill_weights(&weights, weir_format_is_vq(format));
        if (weir_format_is_vq(format))
            weir_codebooks_init(books, format, WEIR_VQ_MAX_ENTRIES, scales, 0);
        const weir_matrix matrix = {.format = format, ROWS, cols, .scales = scales, .books = books};
        time_format(&ops, (weir_matmul){matrix, inputs.rows, 0, out, ROWS}, &weights);
    }
    weir_arena_unmap(&weights);
    weir_arena_unmap(&rest);
    weir_pool_free(ops.pool);
    return 0;
}

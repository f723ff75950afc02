/* What either side may compute has the same bits on both. */
#include "blocks/mlp.h"
#include "gpu/device.h"
#include "gpu/offload.h"
#include "os/pages.h"

enum { MOST_COLS = 33792, MOST_ROWS = 150, MOST_INPUTS = 140 };

typedef struct {
    weir_ops ops;
    weir_arena memory;
    uint64_t random;
    uint8_t *weights;
    float *values, *want, *got;
    weir_hidden hidden;
    weir_inputs inputs;
} table;

static void set_table(table *t)
{
    weir_ops_layout(&t->ops, &t->memory);
    t->weights = weir_arena_take(&t->memory, 1, weir_matrix_bytes(WEIR_INT8, MOST_ROWS, MOST_COLS));
    t->values = weir_arena_f32(&t->memory, MOST_INPUTS, MOST_COLS);
    t->want = weir_arena_f32(&t->memory, MOST_INPUTS, MOST_ROWS + 1);
    t->got = weir_arena_f32(&t->memory, MOST_INPUTS, MOST_ROWS + 1);
    t->hidden = weir_hidden_layout(&t->memory, &t->ops, 1, MOST_COLS);
    t->inputs = weir_inputs_layout(&t->memory, &t->ops, MOST_INPUTS, MOST_COLS);
}

static table open_table(void)
{
    table t = {
        .ops = {
            .kernels = weir_kernels_at(0), .n_threads = 1, .grouped = true, .max_cols = MOST_COLS}};
    const weir_gpu_driver *driver = test_driver();
    set_table(&t);
    assert_succeeds(weir_arena_map(&t.memory, &err));
    set_table(&t);
    assert_succeeds(weir_pool_new(1, NULL, &t.ops.pool, &err));
    assert_succeeds(weir_gpu_open(driver, "", 0, 33 * WEIR_MIB, &t.ops.gpu, &err));
    return t;
}

static void close_table(table *t)
{
    weir_gpu_close(t->ops.gpu);
    weir_pool_free(t->ops.pool);
    weir_arena_unmap(&t->memory);
}

/* Of very different sizes, as activations are. */
static void fill_values(table *t, float *values, size_t n)
{
    for (size_t i = 0; i < n; i++)
        values[i] = ldexpf((float)weir_random_unit(&t->random) - 0.5F,
                           (int)random_below(&t->random, 14) - 6);
}

static void check_product(table *t, weir_format format, uint32_t rows, uint32_t cols,
                          uint32_t n_inputs)
{
    const uint64_t bytes = weir_value_bytes(format, rows, cols);
    for (uint64_t i = 0; i < bytes; i++)
        t->weights[i] = (uint8_t)(129 + random_below(&t->random, 255));
    for (uint64_t i = 0; i < weir_scale_bytes(format, rows, cols); i++)
        t->weights[bytes + i] = (uint8_t)(112 + random_below(&t->random, 24));
    for (uint64_t at = 0; format != WEIR_MXFP4 && at < bytes; at += weir_tile_bytes(format, cols))
        fill_values(t, (void *)(t->weights + at), WEIR_TILE_ROWS);
    t->inputs.cols = cols;
    fill_values(t, t->values, (size_t)n_inputs * cols);
    weir_inputs_set_all(&t->ops, &t->inputs, t->values, n_inputs, NULL, 0);

    const size_t out_bytes = sizeof(float) * n_inputs * (rows + 1);
    weir_ops scalar = t->ops;
    scalar.kernels = &weir_kernels_scalar;
    weir_matmul product = {weir_matrix_at(format, rows, cols, t->weights), t->inputs.rows, n_inputs,
                           memset(t->want, 0xee, out_bytes), rows + 1};
    weir_matmul_here(&scalar, 0, &product);
    product.out = memset(t->got, 0xee, out_bytes);
    assert_true(weir_gpu_matmul(&t->ops, &product, 1));
    if (memcmp((void *)t->got, (void *)t->want, out_bytes))
        fail_msg("%s, %u by %u, %u inputs", weir_format_name(format), rows, cols, n_inputs);
}

static void check_shapes(table *t, weir_format format)
{
    static const uint32_t shapes[][3] = {{1, 32, 1},     {16, 64, 2},    {37, 224, 17},
                                         {130, 96, 16},  {20, 7168, 1},  {17, 3584, 5},
                                         {18, 3072, 20}, {150, 160, 140}};
    for (size_t i = 0; i < WEIR_COUNT(shapes); i++)
        check_product(t, format, shapes[i][0], shapes[i][1], shapes[i][2]);
    if (format != WEIR_MXFP4) check_product(t, format, 5, 77, 70);
}

static void tiled_products_have_the_bits_of_scalar_code(void **state)
{
    (void)state;
    table t = open_table();
    assert_true(t.ops.gpu->queue.facts.matrix_side || !getenv("WEIR_GPU_MATRICES"));
    for (uint32_t *side = &t.ops.gpu->queue.facts.matrix_side;; *side = 0) {
        for (weir_format format = 0; format < WEIR_N_FORMATS; format++)
            if (weir_format_is_tiled(format)) check_shapes(&t, format);
        if (!*side) break;
    }
    close_table(&t);
}

/* The check at opening chooses between the device's fma and an emulation, which is always right. */
static void mxfp4_products_have_the_bits_of_scalar_code(void **state)
{
    (void)state;
    table t = open_table();
    const weir_tensor tensor = {.storage.format = WEIR_MXFP4};
    assert_succeeds(weir_gpu_check(t.ops.gpu, t.ops.kernels, &tensor, 1, NULL, &err));
    check_shapes(&t, WEIR_MXFP4);
    t.ops.gpu->fuses = false;
    check_shapes(&t, WEIR_MXFP4);
    close_table(&t);
}

static void check_activation(table *t, weir_activation a, uint32_t cols)
{
    weir_gpu *gpu = t->ops.gpu;
    const uint32_t padded = weir_padded_cols(cols);
    weir_gpu_arena transit = {gpu->transit.address, 0};
    weir_gpu_hidden hidden = {weir_gpu_floats(&transit, 2, cols),
                              weir_gpu_inputs_layout(&transit, &t->ops, 1, cols)};
    hidden.activated.values = weir_gpu_floats(&transit, 1, cols);
    fill_values(t, t->hidden.values, 2 * (size_t)cols);
    weir_queue_send(&gpu->queue, hidden.values, t->hidden.values, 2 * sizeof(float) * cols);
    weir_gpu_activate(gpu, a, weir_gpu_hidden_args(&hidden), 1, 1);
    float *values = t->values, *plain = values + cols;
    uint8_t *rounded = t->weights, *blocks = rounded + WEIR_ROUNDED_BYTES(padded);
    weir_queue_fetch(&gpu->queue, values, hidden.activated.values, sizeof(float) * cols);
    weir_queue_fetch(&gpu->queue, rounded, hidden.activated.forms.rounded, padded + sizeof(float));
    weir_queue_fetch(&gpu->queue, blocks, hidden.activated.forms.blocks, padded + padded / 8);
    assert_true(weir_queue_finish(&gpu->queue));

    const float *gate = t->hidden.values, *up = gate + cols;
    weir_kernels_scalar.activate(plain, gate, up, a, cols);
    for (size_t i = 0; i < cols; i++)
        assert_true(fabsf(values[i] - plain[i]) <= 2e-6F * fabsf(plain[i]) + 1e-12F);
    for (size_t rank = 0; weir_kernels_at(rank); rank++) {
        weir_kernels_at(rank)->activate_portably(plain, gate, up, a, cols);
        assert_memory_equal(plain, values, sizeof(float) * cols);
    }
    t->inputs.cols = cols;
    weir_inputs_set(&t->ops, 0, &t->inputs, 0, values);
    const weir_input *want = t->inputs.rows;
    assert_memory_equal(rounded, want->rounded, padded);
    assert_memory_equal(rounded + padded, &want->scale, sizeof(float));
    for (size_t b = 0; b < padded / WEIR_BLOCK_COLS; b++) {
        assert_memory_equal(blocks + b * WEIR_BLOCK_COLS, want->blocks[b].levels, WEIR_BLOCK_COLS);
        assert_memory_equal(blocks + padded + b * sizeof(float), &want->blocks[b].scale,
                            sizeof(float));
    }
}

/* The long rows are K3's. Each width and each form is a shader of its own, to be compiled. */
static void activations_and_rounding_have_the_cpus_bits(void **state)
{
    (void)state;
    static const weir_activation kinds[] = {{0},
                                            {.gate_bound = 4, .up_bound = 25},
                                            {.gate_bound = 2},
                                            {.gelu = true},
                                            {.limit = 7, .slope = 1.702F, .up_offset = 1}};
    static const uint32_t widths[] = {1, 3072, 45, 128, 1056, 12288, 7168, 33792};
    table t = open_table();
    for (size_t i = 0; i < (getenv("WEIR_GPU_ALL") ? WEIR_COUNT(widths) : 6); i++)
        check_activation(&t, kinds[i % WEIR_COUNT(kinds)], widths[i]);
    close_table(&t);
}

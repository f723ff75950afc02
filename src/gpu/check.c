#include "gpu/check.h"

#include "blocks/mlp.h"
#include "gpu/offload.h"
#include "os/clock.h"
#include "os/pages.h"

/* Nothing divides evenly. */
enum { ROWS = 37, COLS = 224, INPUTS = 131 };
enum { TIMED_ROWS = 512, TIMED_COLS = 2048, TIMED_INPUTS = 256, TIMED_DEPTH = 16 };

typedef struct {
    weir_ops ops;
    weir_arena memory;
    uint64_t seed;
    uint8_t *weights;
    float *values, *results[2]; /* the CPU's, and the device's */
    weir_inputs inputs;
    weir_hidden hidden;
} bench;

static void lay_out(bench *b, bool is_timed)
{
    const uint32_t rows = is_timed ? TIMED_ROWS : ROWS, cols = is_timed ? TIMED_COLS : COLS,
                   n_inputs = is_timed ? TIMED_INPUTS : INPUTS;
    b->ops.max_cols = cols;
    weir_ops_layout(&b->ops, &b->memory);
    b->weights = weir_arena_take(&b->memory, 1, weir_matrix_bytes(WEIR_INT8, rows, cols));
    b->values = weir_arena_f32(&b->memory, n_inputs, cols);
    for (size_t i = 0; i < WEIR_COUNT(b->results); i++)
        b->results[i] = weir_arena_f32(&b->memory, n_inputs, rows);
    b->inputs = weir_inputs_layout(&b->memory, &b->ops, n_inputs, cols);
    b->hidden = weir_hidden_layout(&b->memory, &b->ops, 1, COLS);
}

static void fill(bench *b, float *values, size_t n)
{
    for (size_t i = 0; i < n; i++) values[i] = (float)(weir_random_unit(&b->seed) * 16 - 8);
}

/* Any bytes are valid codes. */
static weir_matmul random_product(bench *b, weir_format format, uint32_t rows, uint32_t cols,
                                  uint32_t n_inputs)
{
    const uint64_t bytes = weir_value_bytes(format, rows, cols);
    for (uint64_t i = 0; i < bytes; i++) {
        const uint8_t byte = (uint8_t)weir_random(&b->seed);
        b->weights[i] = format == WEIR_INT8 && byte == 0x80 ? 0 : byte;
    }
    for (uint64_t i = 0; i < weir_scale_bytes(format, rows, cols); i++)
        b->weights[bytes + i] = (uint8_t)(120 + weir_random(&b->seed) % 8);
    for (uint64_t at = 0; format != WEIR_MXFP4 && at < bytes; at += weir_tile_bytes(format, cols))
        fill(b, (void *)(b->weights + at), WEIR_TILE_ROWS);
    b->inputs.cols = cols;
    fill(b, b->values, (size_t)n_inputs * cols);
    weir_inputs_set_all(&b->ops, &b->inputs, b->values, n_inputs, NULL, 0);
    return (weir_matmul){weir_matrix_at(format, rows, cols, b->weights), b->inputs.rows, n_inputs,
                         b->results[0], rows};
}

static bool product_agrees(bench *b, weir_format format, uint32_t n_inputs)
{
    weir_matmul product = random_product(b, format, ROWS, COLS, n_inputs);
    weir_matmul_here(&b->ops, 0, &product);
    product.out = b->results[1];
    return weir_gpu_matmul(&b->ops, &product, 1) &&
           !memcmp((void *)b->results[0], (void *)b->results[1], sizeof(float) * ROWS * n_inputs);
}

static bool format_agrees(bench *b, weir_format format)
{
    weir_gpu *gpu = b->ops.gpu;
    if (product_agrees(b, format, 1) && product_agrees(b, format, INPUTS)) return true;
    if (format == WEIR_MXFP4)
        gpu->fuses = false;
    else
        gpu->queue.facts.matrix_side = 0;
    return product_agrees(b, format, 1) && product_agrees(b, format, INPUTS);
}

static bool activation_agrees(bench *b)
{
    weir_gpu *gpu = b->ops.gpu;
    const weir_activation activation = {.gate_bound = 4, .up_bound = 25};
    weir_gpu_arena transit = {gpu->transit.address, 0};
    weir_activate_args args = {.forms = weir_gpu_inputs_layout(&transit, &b->ops, 1, COLS).forms};
    args.hidden = weir_gpu_floats(&transit, 2, COLS);
    args.values = weir_gpu_floats(&transit, 1, COLS);
    fill(b, b->hidden.values, 2 * (size_t)COLS);
    weir_queue_send(&gpu->queue, args.hidden, b->hidden.values, sizeof(float) * 2 * COLS);
    weir_gpu_activate(gpu, activation, args, 1, 1);
    uint8_t values[COLS * sizeof(float)], rounded[COLS + sizeof(float)];
    weir_queue_fetch(&gpu->queue, values, args.values, sizeof values);
    weir_queue_fetch(&gpu->queue, rounded, args.forms.rounded, sizeof rounded);
    b->hidden.is_portable = true;
    weir_hidden_activate(&b->ops, &b->hidden, 1, activation);
    const weir_input *own = b->hidden.inputs.rows;
    return weir_queue_finish(&gpu->queue) && !memcmp(values, (void *)own->values, sizeof values) &&
           !memcmp(rounded, own->rounded, COLS) &&
           !memcmp(rounded + COLS, (void *)&own->scale, sizeof(float));
}

/* The first round readies both sides. The device repeats the product, on what the last one left in
 * its memory, since it needs more work than a core does to reach its pace. */
static double speed_in_cores(bench *b)
{
    weir_gpu *gpu = b->ops.gpu;
    const weir_matmul product =
        random_product(b, WEIR_TRELLIS4, TIMED_ROWS, TIMED_COLS, TIMED_INPUTS);
    weir_gpu_arena transit = {gpu->transit.address, 0};
    weir_product_args args = {.rows = TIMED_ROWS,
                              .n_inputs = TIMED_INPUTS,
                              .out_stride = TIMED_ROWS,
                              .out_step = TIMED_ROWS * TIMED_INPUTS};
    args.weights = weir_gpu_weights_layout(&transit, WEIR_TRELLIS4, TIMED_ROWS, TIMED_COLS).values;
    const weir_gpu_inputs inputs =
        weir_gpu_inputs_layout(&transit, &b->ops, TIMED_INPUTS, TIMED_COLS);
    weir_gpu_aim(&args, &b->ops, WEIR_TRELLIS4, &inputs, 0);
    args.outs = weir_gpu_floats(&transit, TIMED_DEPTH, args.out_step);
    double on_core = INFINITY, on_device = INFINITY;
    for (int round = 0; round < 4; round++) {
        const double start = weir_seconds();
        weir_matmul_here(&b->ops, 0, &product);
        const double middle = weir_seconds();
        weir_gpu_multiply(gpu, &b->ops, WEIR_TRELLIS4, args, TIMED_DEPTH);
        if (!weir_queue_finish(&gpu->queue)) return 0;
        on_core = fmin(on_core, middle - start);
        on_device = fmin(on_device, weir_seconds() - middle);
    }
    return on_core * TIMED_DEPTH / on_device;
}

weir_status weir_gpu_check(weir_gpu *gpu, const weir_kernels *kernels, const weir_tensor *tensors,
                           size_t n_tensors, double *speed, weir_error *err)
{
    bench b = {.ops = {.kernels = kernels, .n_threads = 1, .grouped = true, .gpu = gpu}};
    lay_out(&b, speed);
    weir_status st = weir_arena_map(&b.memory, err);
    if (!st && !(st = weir_pool_new(1, NULL, &b.ops.pool, err))) {
        lay_out(&b, speed);
        bool is_used[WEIR_N_FORMATS] = {[WEIR_INT8] = true}, agrees = activation_agrees(&b);
        for (size_t t = 0; t < n_tensors; t++) is_used[tensors[t].storage.format] = true;
        for (weir_format format = 0; agrees && format < WEIR_N_FORMATS; format++)
            if (is_used[format] && weir_is_integer_product(&b.ops, format))
                agrees = format_agrees(&b, format);
        if (!agrees) weir_queue_lose(&gpu->queue, "does not give the CPU's results");
        if (speed) *speed = speed_in_cores(&b);
    }
    weir_pool_free(b.ops.pool);
    weir_arena_unmap(&b.memory);
    return st;
}

/* On far more than its caches hold, if it has that to spare. */
double weir_gpu_memory_rate(weir_gpu *gpu)
{
    weir_device_memory own = {0};
    if (!gpu->queue.facts.shares_ram) weir_gpu_allocate(gpu, 2 * WEIR_GIB, true, &own);
    const weir_device_memory *memory = own.handle ? &own : &gpu->transit;
    const weir_sweep_args args = {memory->address};
    const weir_launch launch = {WEIR_SHADER_sweep,
                                .groups = {(uint32_t)(memory->bytes / WEIR_SWEPT_BYTES)}};
    double best = 0;
    for (int round = 0; round < 4; round++) {
        const double start = weir_seconds();
        for (int i = 0; i < 4; i++) weir_launch_with(&gpu->queue, launch, args, 0);
        if (weir_queue_finish(&gpu->queue))
            best = fmax(best, 4.0 * launch.groups[0] * WEIR_SWEPT_BYTES / (weir_seconds() - start));
    }
    weir_gpu_release(gpu, &own);
    return best;
}

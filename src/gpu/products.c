#include "gpu/products.h"

#include "gpu/regions.h"
#include "quant/rotation.h"
#include "quant/trellis.h"

enum {
    SHORT_ROW = 1024, /* floats that 32 threads multiply; a longer row gets 256 */
    FEW_INPUTS = 16,  /* beyond which weights are decoded into shared memory */
    PANEL_SIDE = 128,
};

bool weir_gpu_multiplies(weir_format format, uint32_t rows)
{
    return (weir_format_is_tiled(format) || weir_format_is_float(format) || format == WEIR_MXFP4) &&
           rows <= WEIR_TILE_ROWS * WEIR_MAX_GROUPS;
}

bool weir_is_integer_product(const weir_ops *ops, weir_format format)
{
    return !ops->exact && (weir_format_is_tiled(format) || format == WEIR_MXFP4);
}

float weir_rotation_scale(uint32_t cols)
{
    return 1 / sqrtf((float)weir_rotation_span(weir_padded_cols(WEIR_MAX(cols, 1))));
}

weir_gpu_inputs weir_gpu_inputs_layout(weir_gpu_arena *arena, const weir_ops *ops, uint64_t n_rows,
                                       uint32_t cols)
{
    const uint32_t padded = weir_padded_cols(cols);
    weir_gpu_forms forms = {ops->gpu->vectors.address, .cols = cols,
                            .rotation_scale = weir_rotation_scale(cols)};
    if (ops->exact) forms.rotated = weir_gpu_floats(arena, n_rows, padded);
    if (!ops->exact) forms.rounded = weir_gpu_take(arena, n_rows, WEIR_ROUNDED_BYTES(padded));
    if (!ops->exact && ops->grouped)
        forms.blocks = weir_gpu_take(arena, n_rows, WEIR_BLOCKS_BYTES(padded));
    return (weir_gpu_inputs){.forms = forms};
}

weir_launch weir_row_launch(weir_shader shader, uint32_t cols)
{
    const uint32_t padded = weir_padded_cols(cols);
    uint32_t n_threads = 64; /* each takes four values at a time */
    while (n_threads < 512 && 4 * n_threads < padded) n_threads *= 2;
    return (weir_launch){shader, .constants = {n_threads, cols, weir_rotation_span(padded) / 4}};
}

void weir_gpu_activate(weir_gpu *gpu, weir_activation a, weir_activate_args args, uint32_t n_rows,
                       uint32_t n_jobs)
{
    args.gate_bound = a.gate_bound;
    args.up_bound = a.up_bound;
    args.limit = a.limit;
    args.slope = a.slope ? a.slope : 1;
    args.up_offset = a.up_offset;
    weir_launch launch = weir_row_launch(WEIR_SHADER_activate, args.forms.cols);
    launch.constants[3] = (a.gate_bound ? WEIR_BOUNDS_GATE : 0) | (a.up_bound ? WEIR_BOUNDS_UP : 0);
    if (a.gelu) launch.constants[3] = WEIR_GELU;
    if (a.limit) launch.constants[3] = WEIR_CLAMPED;
    launch.groups[0] = n_rows;
    launch.groups[1] = n_jobs;
    weir_launch_with(&gpu->queue, launch, args, 0);
}

weir_gpu_weights weir_gpu_weights_layout(weir_gpu_arena *arena, weir_format format, uint32_t rows,
                                         uint32_t cols)
{
    const uint64_t start = weir_gpu_take(arena, 1, weir_matrix_bytes(format, rows, cols));
    return (weir_gpu_weights){start, start + weir_value_bytes(format, rows, cols)};
}

void weir_gpu_send_matrix(weir_gpu *gpu, weir_gpu_weights to, const weir_matrix *matrix)
{
    const weir_matrix m = weir_matrix_rows(matrix, 0, matrix->rows);
    weir_queue_send(&gpu->queue, to.values, m.data, weir_value_bytes(m.format, m.rows, m.cols));
    weir_queue_send(&gpu->queue, to.scales, m.scales, weir_scale_bytes(m.format, m.rows, m.cols));
}

weir_gpu_weights weir_gpu_find_matrix(weir_gpu *gpu, const weir_matrix *matrix)
{
    const weir_matrix m = weir_matrix_rows(matrix, 0, matrix->rows);
    const uint64_t scale_bytes = weir_scale_bytes(m.format, m.rows, m.cols),
                   values = weir_gpu_find(gpu, m.data, weir_value_bytes(m.format, m.rows, m.cols)),
                   scales = scale_bytes ? weir_gpu_find(gpu, m.scales, scale_bytes) : values;
    /* Shaders load 16 bytes at a time, and others' files align less. */
    return values && scales && values % 16 == 0 ? (weir_gpu_weights){values, scales}
                                                : (weir_gpu_weights){0};
}

void weir_gpu_aim(weir_product_args *args, const weir_ops *ops, weir_format format,
                  const weir_gpu_inputs *inputs, uint32_t first_row)
{
    const weir_gpu_forms *forms = &inputs->forms;
    const uint32_t padded = weir_padded_cols(forms->cols);
    const bool is_tiled = weir_format_is_tiled(format);
    if (weir_is_integer_product(ops, format)) {
        args->inputs = is_tiled ? forms->rounded : forms->blocks;
        args->input_bytes = is_tiled ? WEIR_ROUNDED_BYTES(padded) : WEIR_BLOCKS_BYTES(padded);
    } else {
        args->inputs = is_tiled ? forms->rotated : inputs->values;
        args->input_bytes = (is_tiled ? padded : forms->cols) * sizeof(float);
    }
    args->inputs += (uint64_t)first_row * args->input_bytes;
    args->cols = forms->cols;
}

static uint32_t coding_of(weir_format format)
{
    if (weir_format_is_tiled(format)) return WEIR_CODED_TILES;
    if (format == WEIR_MXFP4) return WEIR_CODED_MXFP4;
    return format == WEIR_BF16 ? WEIR_CODED_BF16 : WEIR_CODED_FLOATS;
}

static weir_launch launch_for(const weir_gpu *gpu, const weir_ops *ops, weir_format format,
                              const weir_product_args *args)
{
    const weir_device_facts *facts = &gpu->queue.facts;
    const uint32_t bits = weir_format_bits(format);
    uint32_t rows = PANEL_SIDE, inputs = args->n_inputs == 1 ? 1 : 4; /* of a workgroup */
    weir_launch launch;
    if (!weir_is_integer_product(ops, format)) {
        const uint32_t n_threads = args->cols <= SHORT_ROW ? 32 : 256;
        launch = (weir_launch){WEIR_SHADER_product_floats,
                               .constants = {coding_of(format), bits, n_threads, rows = inputs}};
    } else if (format == WEIR_MXFP4) {
        rows = 64;
        inputs = args->n_inputs == 1 ? 1 : 8;
        launch = (weir_launch){WEIR_SHADER_product_mxfp4, .constants = {inputs, gpu->fuses}};
    } else if (args->n_inputs <= FEW_INPUTS) {
        rows = WEIR_TILE_ROWS;
        launch = (weir_launch){WEIR_SHADER_product_few, .constants = {bits, inputs}};
    } else {
        inputs = PANEL_SIDE;
        launch = (weir_launch){WEIR_SHADER_product_many, .constants = {bits}};
        if (facts->matrix_side)
            launch = (weir_launch){WEIR_SHADER_product_matrix,
                                   .constants = {bits, 8 * facts->subgroup_size, facts->matrix_side,
                                                 facts->matrix_depth}};
    }
    launch.groups[0] = (uint32_t)WEIR_MIN(weir_ceil_div(args->rows, rows), WEIR_MAX_GROUPS);
    launch.groups[1] = (uint32_t)weir_ceil_div(args->n_inputs, inputs);
    return launch;
}

void weir_gpu_multiply(weir_gpu *gpu, const weir_ops *ops, weir_format format,
                       weir_product_args args, uint32_t depth)
{
    static const int8_t mxfp4_levels[32] = WEIR_MXFP4_LEVELS;
    const uint32_t bits = weir_format_bits(format), n_inputs = args.n_inputs;
    if (bits < 8)
        memcpy(args.levels, format == WEIR_MXFP4 ? mxfp4_levels : weir_trellis(bits)->levels,
               sizeof args.levels);
    const uint64_t each = (uint64_t)args.rows * args.cols * depth,
                   most =
                       args.jobs ? n_inputs : weir_round_up(WEIR_FRAME_WORK / each + 1, PANEL_SIDE);
    for (uint32_t first = 0; first < n_inputs; first += args.n_inputs) {
        args.n_inputs = (uint32_t)WEIR_MIN(n_inputs - first, most);
        weir_launch launch = launch_for(gpu, ops, format, &args);
        launch.groups[2] = depth;
        if (first) weir_queue_beside(&gpu->queue);
        weir_launch_with(&gpu->queue, launch, args, each * args.n_inputs);
        args.inputs += (uint64_t)args.n_inputs * args.input_bytes;
        args.outs = weir_gpu_row(args.outs, args.n_inputs, args.out_stride);
    }
}

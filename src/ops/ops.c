#include "ops/ops.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "quant/rotation.h"

void weir_ops_layout(weir_ops *ops, weir_arena *arena)
{
    const size_t n_signs = weir_rotation_sign_count(ops->max_cols);
    ops->signs = weir_arena_f32(arena, 1, n_signs);
    if (ops->signs) weir_rotation_signs(ops->signs, n_signs);
    /* A kernel's panel; that also holds the eight rows of floats that other uses need at most. */
    ops->scratch_stride =
        WEIR_MAX(weir_product_scratch_bytes(ops->max_cols), weir_page_scratch_bytes(ops->max_cols));
    ops->scratch = weir_arena_take(arena, ops->n_threads, ops->scratch_stride);
}

void weir_rotate_into(const weir_ops *ops, float *rotated, const float *values, uint32_t cols)
{
    const uint32_t padded = weir_padded_cols(cols);
    memcpy(rotated, values, cols * sizeof(float));
    memset(rotated + cols, 0, (padded - cols) * sizeof(float));
    weir_rotate(ops->kernels, ops->signs, rotated, padded);
}

weir_inputs weir_inputs_layout(weir_arena *arena, const weir_ops *ops, uint64_t n_rows,
                               uint32_t cols)
{
    weir_inputs inputs = {.cols = cols};
    /* An odd number of cache lines, so that neighbouring rows do not compete for cache sets. */
    inputs.row_bytes =
        weir_round_up(weir_padded_cols(cols) * (ops->exact ? sizeof(float) : 1), 64) | 64;
    inputs.rows = weir_arena_take(arena, n_rows, sizeof(weir_input));
    inputs.rotated = weir_arena_take(arena, n_rows, inputs.row_bytes);
    if (ops->grouped && !ops->exact) {
        inputs.row_blocks = weir_padded_cols(cols) / WEIR_BLOCK_COLS | 1;
        inputs.blocks = weir_arena_take(arena, n_rows, inputs.row_blocks * sizeof *inputs.blocks);
    }
    return inputs;
}

void weir_inputs_set(const weir_ops *ops, uint32_t thread, const weir_inputs *inputs, uint32_t row,
                     const float *values)
{
    const uint32_t cols = inputs->cols, padded = weir_padded_cols(cols);
    void *place = inputs->rotated + row * inputs->row_bytes;
    float *rotated = ops->exact ? place : weir_ops_scratch(ops, thread);
    weir_rotate_into(ops, rotated, values, cols);
    inputs->rows[row] = (weir_input){.values = values, .rotated = rotated};
    if (!ops->exact) ops->kernels->round_input(rotated, padded, true, place, &inputs->rows[row]);
    if (!inputs->blocks) return;
    weir_input_block *blocks = inputs->blocks + row * inputs->row_blocks;
    ops->kernels->round_blocks(values, cols, blocks);
    inputs->rows[row].blocks = blocks;
}

typedef struct {
    const weir_ops *ops;
    const weir_inputs *inputs;
    float *values;
    const float *gain;
    float epsilon;
} set_job;

static void set_task(void *argument, uint32_t row, uint32_t thread)
{
    const set_job *job = argument;
    const size_t cols = job->inputs->cols;
    float *values = job->values + row * cols;
    if (job->gain) weir_rms_norm(job->ops->kernels, values, values, job->gain, cols, job->epsilon);
    weir_inputs_set(job->ops, thread, job->inputs, row, values);
}

void weir_inputs_set_all(const weir_ops *ops, const weir_inputs *inputs, float *values,
                         uint32_t n_rows, const float *gain, float epsilon)
{
    weir_pool_run(ops->pool, set_task, &(set_job){ops, inputs, values, gain, epsilon}, n_rows);
}

float weir_rms_scale(const weir_kernels *kernels, const float *x, size_t n, float epsilon)
{
    return 1 / sqrtf(kernels->dot(x, x, n) / (float)n + epsilon);
}

void weir_rms_norm(const weir_kernels *kernels, float *out, const float *x, const float *gain,
                   size_t n, float epsilon)
{
    kernels->multiply(out, x, gain, weir_rms_scale(kernels, x, n, epsilon), n);
}

bool weir_all_finite(const weir_kernels *kernels, const float *x, size_t n)
{
    return isfinite(kernels->dot(x, x, n));
}

void weir_softmax(const weir_kernels *kernels, float *x, size_t n)
{
    const float sum = kernels->exp(x, x, kernels->max(x, n), 1, n);
    kernels->scale(x, x, 1 / sum, n);
}

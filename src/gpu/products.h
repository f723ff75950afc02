/* Matrices and rows of activations on the device, and their products. */
#ifndef WEIR_GPU_PRODUCTS_H
#define WEIR_GPU_PRODUCTS_H

#include "gpu/gpu.h"

/* Whether the device multiplies by such a matrix at all; and whether in integers, and so with the
 * CPU's bits. */
bool weir_gpu_multiplies(weir_format format, uint32_t rows);
bool weir_is_integer_product(const weir_ops *ops, weir_format format);

/* As a weir_inputs. */
typedef struct {
    uint64_t values; /* [row][forms.cols] */
    weir_gpu_forms forms;
} weir_gpu_inputs;

/* The caller sets `values`. */
weir_gpu_inputs weir_gpu_inputs_layout(weir_gpu_arena *arena, const weir_ops *ops, uint64_t n_rows,
                                       uint32_t cols);
float weir_rotation_scale(uint32_t cols);

/* Of a shader that gives a workgroup one row of this width. The caller sets the rest. */
weir_launch weir_row_launch(weir_shader shader, uint32_t cols);

/* Of `n_rows`, or of at most that many in each of `n_jobs`. `args` says where they are. */
void weir_gpu_activate(weir_gpu *gpu, weir_activation activation, weir_activate_args args,
                       uint32_t n_rows, uint32_t n_jobs);

typedef struct {
    uint64_t values, scales;
} weir_gpu_weights;

/* Room for a matrix. */
weir_gpu_weights weir_gpu_weights_layout(weir_gpu_arena *arena, weir_format format, uint32_t rows,
                                         uint32_t cols);
/* Sends it there. */
void weir_gpu_send_matrix(weir_gpu *gpu, weir_gpu_weights to, const weir_matrix *matrix);
/* Where the device can read it already; zeros if it cannot. */
weir_gpu_weights weir_gpu_find_matrix(weir_gpu *gpu, const weir_matrix *matrix);

/* Gives a product the form of its inputs that the format takes, from `first_row` on. */
void weir_gpu_aim(weir_product_args *args, const weir_ops *ops, weir_format format,
                  const weir_gpu_inputs *inputs, uint32_t first_row);

/* `depth` is the count of workgroups in z. With jobs, `n_inputs` is the most that one has. */
void weir_gpu_multiply(weir_gpu *gpu, const weir_ops *ops, weir_format format,
                       weir_product_args args, uint32_t depth);

#endif

/* Trials of a device that has just been opened, and of its speed. */
#ifndef WEIR_GPU_CHECK_H
#define WEIR_GPU_CHECK_H

#include "gpu/gpu.h"

/* Compares the device with the CPU on a product in each of these tensors' formats, and on an
 * activation. It does without matrix units or fma if those are at fault, and is otherwise lost if a
 * bit differs. If `speed` is not NULL, that becomes its rate on a wide product, in CPU cores. */
weir_status weir_gpu_check(weir_gpu *gpu, const weir_kernels *kernels, const weir_tensor *tensors,
                           size_t n_tensors, double *speed, weir_error *err);

/* Bytes a second that it reads from its own memory; 0 if it is lost. */
double weir_gpu_memory_rate(weir_gpu *gpu);

#endif

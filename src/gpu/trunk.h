/* Gives the device its part of the trunk, when a model opens. */
#ifndef WEIR_GPU_TRUNK_H
#define WEIR_GPU_TRUNK_H

#include "gpu/products.h"

/* Of the allocation that has all the vectors. */
uint64_t weir_gpu_vector_bytes(const weir_tensor *tensors, size_t n_tensors);

/* Sends the vectors and the matrices that `holds` marks, or imports those that are in RAM. If the
 * device refuses, it is lost; only a failure of the host's is an error. */
weir_status weir_gpu_load_trunk(weir_gpu *gpu, weir_trunk *trunk, const weir_tensor *tensors,
                                const bool *holds, size_t n_tensors, const weir_progress *progress,
                                weir_error *err);

#endif

/* Integer products for blocks that run on the CPU. Inputs go to the device and results come back,
 * with the bits that the CPU would have given them. */
#ifndef WEIR_GPU_OFFLOAD_H
#define WEIR_GPU_OFFLOAD_H

#include "gpu/products.h"

/* For weir_ops.offload. It declines products that the CPU does sooner. */
bool weir_gpu_offload(const weir_ops *ops, const weir_matmul *products, size_t n_products);

/* The same for any integer products. False if the device is lost. */
bool weir_gpu_matmul(const weir_ops *ops, const weir_matmul *products, size_t n_products);

#endif

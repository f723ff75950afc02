/* Matrices of any format times rows of activations. */
#ifndef WEIR_OPS_MATMUL_H
#define WEIR_OPS_MATMUL_H

#include "ops/ops.h"

enum { WEIR_MAX_MATMULS = 128 };

/* Several products as one parallel loop, so that threads wait for each other only once. */
void weir_matmul_all(const weir_ops *ops, const weir_matmul *products, size_t n_products);

/* One product on the calling thread. */
void weir_matmul_here(const weir_ops *ops, uint32_t thread, const weir_matmul *product);

#endif

/* The kernels for NEON with the dot-product extension. */
#include "kernels/arm_128.h"

#define TABLE weir_kernels_neon
#define NAME "neon-dotprod"
#include "kernels/table_simd.h"

/* Compiles every kernel from the primitives that the including file defines. */
#include "kernels/encode_simd.h"
#include "kernels/int8_simd.h"
#include "kernels/matrix_simd.h"
#include "kernels/rowwise_simd.h"

#include "kernels/floats_simd.h"
#include "kernels/grouped_simd.h"

#include "kernels/attention_simd.h"

#include "kernels/table.h"

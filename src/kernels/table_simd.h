/* Compiles every kernel from the primitives that the including file defines. */
#include "kernels/encode_simd.h"
#include "kernels/feedback_simd.h"
#include "kernels/int8_simd.h"
#include "kernels/matrix_simd.h"
#include "kernels/rowwise_simd.h"

#include "kernels/floats_simd.h"

/* Inlined, the many formats take minutes to instrument. They read the same bytes either way. */
#pragma push_macro("INLINE")
#pragma push_macro("UNROLLED")
#ifdef __SANITIZE_ADDRESS__
#undef UNROLLED
#undef INLINE
#define UNROLLED
#define INLINE __attribute__((noinline, unused)) static
#endif
#include "kernels/grouped_simd.h"
#pragma pop_macro("UNROLLED")
#pragma pop_macro("INLINE")

#include "kernels/attention_simd.h"

#include "kernels/table.h"

/* CRC-32 with PCLMULQDQ. */
#include <immintrin.h>

typedef __m128i vector;
#define FOLD_FUNCTION weir_crc32_fold_pclmul
#define MULTIPLY _mm_clmulepi64_si128
#include "base/crc32_carryless.h"

/* CRC-32 with AVX2 and VPCLMULQDQ. */
#include <immintrin.h>

typedef __m256i vector;
#define FOLD_FUNCTION weir_crc32_fold_vpclmul
#define MULTIPLY _mm256_clmulepi64_epi128
#include "base/crc32_carryless.h"

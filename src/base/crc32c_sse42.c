/* CRC-32C with SSE 4.2. */
#include <nmmintrin.h>

#define STREAMS_FUNCTION weir_crc32c_streams_sse42
#define CRC_WORD _mm_crc32_u64
#include "base/crc32c_streams.h"

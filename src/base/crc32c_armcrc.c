/* CRC-32C with Arm's CRC extension. */
#include <arm_acle.h>

#define STREAMS_FUNCTION weir_crc32c_streams_armcrc
#define CRC_WORD(crc, word) __crc32cd((uint32_t)(crc), word)
#include "base/crc32c_streams.h"

/* CRC-32 as zlib computes it, in hardware where the CPU has it. */
#ifndef WEIR_BASE_CRC32_H
#define WEIR_BASE_CRC32_H

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which is 0 at the start. */
uint32_t weir_crc32(uint32_t crc, const void *data, size_t bytes);

enum { WEIR_CRC32_CHUNK = 128 };

/* Each replaces a message, the chunk `folded` and then `n_chunks` more, by one chunk that leaves
 * the same remainder. */
typedef void weir_crc32_fold(uint8_t *folded, const uint8_t *chunks, size_t n_chunks);
weir_crc32_fold weir_crc32_fold_pclmul, weir_crc32_fold_vpclmul, weir_crc32_fold_armcrc;

#endif

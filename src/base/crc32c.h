/* CRC-32C (Castagnoli), in hardware where the CPU has it. */
#ifndef WEIR_BASE_CRC32C_H
#define WEIR_BASE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which is 0 at the start. */
uint32_t weir_crc32c(uint32_t crc, const void *data, size_t bytes);

/* The hardware instruction has a latency of three cycles, so it is run on several streams. */
enum { WEIR_CRC_STREAMS = 4 };

/* Advance the raw register state[s] over words [s * n_words, (s + 1) * n_words) of `data`. */
void weir_crc32c_streams_sse42(uint32_t *state, const uint8_t *data, size_t n_words);
void weir_crc32c_streams_armcrc(uint32_t *state, const uint8_t *data, size_t n_words);

#endif

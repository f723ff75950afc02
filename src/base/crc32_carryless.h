/* Folding by carry-less multiplication. The including file defines FOLD_FUNCTION, the type `vector`
 * of 64-bit halves, and MULTIPLY, which works on each 16 bytes of one. */
#include <string.h>

#include "base/crc32.h"

enum { N_VECTORS = WEIR_CRC32_CHUNK / sizeof(vector), PREFETCH_BYTES = 4096 };

void FOLD_FUNCTION(uint8_t *folded, const uint8_t *chunks, size_t n_chunks)
{
    /* x^(1024 + 32) and x^(1024 - 32) modulo the polynomial, reflected: they move the two halves
     * of 16 bytes on by one chunk. */
    static const uint64_t powers[4] = {0x1e88ef372, 0x14a7fe880, 0x1e88ef372, 0x14a7fe880};
    vector factors, sums[N_VECTORS];
    memcpy(&factors, powers, sizeof factors);
    memcpy(sums, folded, sizeof sums);
    for (; n_chunks; n_chunks--, chunks += WEIR_CRC32_CHUNK) {
        __builtin_prefetch(chunks + PREFETCH_BYTES);
        __builtin_prefetch(chunks + PREFETCH_BYTES + 64);
#pragma GCC unroll 8
        for (size_t i = 0; i < N_VECTORS; i++) {
            vector next;
            memcpy(&next, chunks + i * sizeof next, sizeof next);
            sums[i] = MULTIPLY(sums[i], factors, 0) ^ MULTIPLY(sums[i], factors, 0x11) ^ next;
        }
    }
    memcpy(folded, sums, sizeof sums);
}

/* BLAKE2b (RFC 7693) with a 256-bit digest: for keys that different contents must never share. */
#ifndef WEIR_BASE_BLAKE2B_H
#define WEIR_BASE_BLAKE2B_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t bytes[32];
} weir_digest;

typedef struct {
    uint64_t state[8];
    uint64_t length;    /* bytes so far */
    uint8_t block[128]; /* the last, held back since it is compressed differently */
} weir_hasher;

weir_hasher weir_hash_start(void);
void weir_hash_add(weir_hasher *hasher, const void *data, size_t bytes);
/* The digest of what was added so far. More may be added afterwards. */
weir_digest weir_hash_digest(const weir_hasher *hasher);

#endif

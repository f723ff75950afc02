/* Keeps one copy of each run of bytes in a buffer, so that equal things share an offset. */
#ifndef WEIR_CONSTRAINT_INTERNER_H
#define WEIR_CONSTRAINT_INTERNER_H

#include "base/buffer.h"

typedef struct {
    uint32_t offset, length; /* bytes, in the pool */
    uint32_t hash;           /* never 0, but in an empty slot */
    uint32_t value;          /* the caller's; 0 at first */
} weir_interned;

/* Zero-initialise it. It serves one pool, and shares that one's quota. */
typedef struct {
    weir_buffer slots; /* weir_interned, by hash with linear probing */
    uint32_t count;
} weir_interner;

/* Takes all of `pool` from `offset` on, and cuts that off if an earlier run equals it. The result
 * lasts until the next call. It is NULL if the pool has failed, as it does when memory runs out. */
weir_interned *weir_intern(weir_interner *table, weir_buffer *pool, size_t offset);
void weir_interner_free(weir_interner *table);

/* These add to a hash that starts at 0. */
static inline uint64_t weir_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash + word + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}
uint64_t weir_hash_bytes(uint64_t hash, const void *bytes, size_t length);

#endif

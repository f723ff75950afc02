/* The evidence that the bytes taken from a file are those that the hub's hash stands for.
 *
 * That hash covers the whole file, from first byte to last, but blocks arrive in any order, and
 * some more than once or in another run. So each block gets a fingerprint when it is first seen,
 * which every later copy must match, and the blocks go through the hash in order as they can. When
 * the last has, and the hash is the hub's, every copy that was ever used was right. */
#ifndef WEIR_HUB_AUDIT_H
#define WEIR_HUB_AUDIT_H

#include <jansson.h>

#include "hub/digest.h"
#include "weir.h"

#define BLOCK_BYTES ((size_t)4 << 20)
#define MAX_FILE_BYTES ((uint64_t)1 << 42)

typedef struct {
    uint8_t bytes[16]; /* the start of the block's SHA-256; zeros until it is seen */
} fingerprint;

typedef struct {
    file_hash expected;
    uint64_t size;
    size_t n_blocks;
    size_t n_hashed; /* reaches n_blocks only if the file is right, or has no hash */
    hasher running;
    fingerprint *fingerprints; /* [n_blocks] */
    json_t *fed;               /* names of the container's files that hold its bytes */
    bool is_changed;           /* since it was last printed */
} audit;

/* Call audit_free whatever the result. */
weir_status audit_init(audit *a, const file_hash *expected, uint64_t size, weir_error *err);
void audit_free(audit *a);

size_t audit_block_bytes(const audit *a, size_t block);
static inline bool audit_is_complete(const audit *a) { return a->n_hashed == a->n_blocks; }

fingerprint fingerprint_of(const void *bytes, size_t length);
/* False if the block has been seen with other bytes. */
bool audit_see(audit *a, size_t block, fingerprint seen);
/* `after` is `running` with block `n_hashed` added. False if it was the last, and the hash is
 * wrong. */
bool audit_advance(audit *a, const hasher *after);

weir_status audit_note_fed(audit *a, const char *file, weir_error *err);

/* NULL for lack of memory. */
json_t *audit_print(audit *a);
/* Into an audit fresh from audit_init. False if the record is not one of that file. */
bool audit_parse(audit *a, const json_t *record);

#endif

/* The hub's two hashes of a file: SHA-256 for a large one, and git's id for a small one. */
#ifndef WEIR_HUB_DIGEST_H
#define WEIR_HUB_DIGEST_H

#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdbool.h>
#include <stdint.h>

#define DIGEST_BYTES 32

typedef enum { HASH_NONE, HASH_GIT_BLOB, HASH_SHA256 } hash_kind;

typedef struct {
    hash_kind kind;
    uint8_t bytes[DIGEST_BYTES];
} file_hash;

typedef struct {
    char text[2 * DIGEST_BYTES + 1];
} hex_text;

hex_text to_hex(const uint8_t *bytes, size_t n);
/* False unless `text`, which may be NULL, is exactly `n` bytes in hexadecimal. */
bool from_hex(const char *text, uint8_t *bytes, size_t n);

/* The length tells the kind: HASH_NONE for anything but 40 or 64 digits. */
file_hash hash_parse(const char *text);
hex_text hash_text(const file_hash *hash);
bool hash_equal(const file_hash *a, const file_hash *b);

typedef struct {
    hash_kind kind;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    };
} hasher;

hasher hasher_begin(hash_kind kind, uint64_t file_size);
void hasher_add(hasher *h, const void *bytes, size_t length);
file_hash hasher_result(hasher h);
file_hash hash_of(hash_kind kind, const void *bytes, size_t length);

/* SHA-256 after a multiple of 64 bytes: its eight words, big-endian. */
hex_text hasher_state(const hasher *h);
bool hasher_restore(hasher *h, const char *state, uint64_t n_hashed);

#endif

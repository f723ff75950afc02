#include "hub/digest.h"

#include <inttypes.h>
#include <nettle/version.h>
#include <stdio.h>
#include <string.h>

#if NETTLE_VERSION_MAJOR >= 4
#define FINISH(function, context, size, out) function(context, out)
#else
#define FINISH(function, context, size, out) function(context, size, out)
#endif

static const char digits[] = "0123456789abcdef";

hex_text to_hex(const uint8_t *bytes, size_t n)
{
    hex_text hex = {0};
    for (size_t i = 0; i < 2 * n; i++) hex.text[i] = digits[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return hex;
}

bool from_hex(const char *text, uint8_t *bytes, size_t n)
{
    if (!text || strspn(text, "0123456789abcdefABCDEF") != 2 * n || text[2 * n]) return false;
    for (size_t i = 0; i < n; i++, text += 2)
        bytes[i] = (uint8_t)((strchr(digits, text[0] | 0x20) - digits) << 4 |
                             (strchr(digits, text[1] | 0x20) - digits));
    return true;
}

file_hash hash_parse(const char *text)
{
    file_hash hash = {0};
    if (from_hex(text, hash.bytes, SHA256_DIGEST_SIZE)) hash.kind = HASH_SHA256;
    if (from_hex(text, hash.bytes, SHA1_DIGEST_SIZE)) hash.kind = HASH_GIT_BLOB;
    return hash;
}

hex_text hash_text(const file_hash *hash)
{
    return to_hex(hash->bytes, hash->kind == HASH_SHA256 ? SHA256_DIGEST_SIZE : SHA1_DIGEST_SIZE);
}

bool hash_equal(const file_hash *a, const file_hash *b)
{
    return a->kind == b->kind && !memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

hasher hasher_begin(hash_kind kind, uint64_t file_size)
{
    hasher h = {.kind = kind};
    if (kind == HASH_SHA256) sha256_init(&h.sha256);
    if (kind != HASH_GIT_BLOB) return h;
    char header[32];
    sha1_init(&h.sha1);
    hasher_add(&h, header, (size_t)snprintf(header, sizeof header, "blob %" PRIu64, file_size) + 1);
    return h;
}

void hasher_add(hasher *h, const void *bytes, size_t length)
{
    if (length && h->kind == HASH_SHA256) sha256_update(&h->sha256, length, bytes);
    if (length && h->kind == HASH_GIT_BLOB) sha1_update(&h->sha1, length, bytes);
}

file_hash hasher_result(hasher h)
{
    file_hash hash = {.kind = h.kind};
    if (h.kind == HASH_SHA256) FINISH(sha256_digest, &h.sha256, SHA256_DIGEST_SIZE, hash.bytes);
    if (h.kind == HASH_GIT_BLOB) FINISH(sha1_digest, &h.sha1, SHA1_DIGEST_SIZE, hash.bytes);
    return hash;
}

file_hash hash_of(hash_kind kind, const void *bytes, size_t length)
{
    hasher h = hasher_begin(kind, length);
    hasher_add(&h, bytes, length);
    return hasher_result(h);
}

hex_text hasher_state(const hasher *h)
{
    uint8_t bytes[DIGEST_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(h->sha256.state[i / 4] >> (24 - i % 4 * 8));
    return to_hex(bytes, sizeof bytes);
}

bool hasher_restore(hasher *h, const char *state, uint64_t n_hashed)
{
    uint8_t bytes[DIGEST_BYTES];
    if (!from_hex(state, bytes, sizeof bytes)) return false;
    *h = hasher_begin(HASH_SHA256, 0);
    for (size_t i = 0; i < sizeof bytes; i++)
        h->sha256.state[i / 4] = h->sha256.state[i / 4] << 8 | bytes[i];
    h->sha256.count = n_hashed / SHA256_BLOCK_SIZE;
    return true;
}

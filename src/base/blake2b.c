#include "base/blake2b.h"

#include <stdbool.h>

#include "base/numbers.h"

enum { BLOCK_BYTES = 128, N_ROUNDS = 12 };

static const uint64_t initial[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

/* The order in which each round takes a block's words, a hexadecimal digit each, from the left. */
static const uint64_t orders[10] = {
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8,
    0x905724afe1bc683d, 0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a,
    0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0,
};

static uint64_t rotate_right(uint64_t x, unsigned n) { return x >> n | x << (64 - n); }

static void compress(weir_hasher *h, bool is_last)
{
    uint64_t words[16], v[16];
    memcpy(words, h->block, sizeof words);
    memcpy(v, h->state, sizeof h->state);
    memcpy(v + 8, initial, sizeof initial);
    v[12] ^= h->length;
    if (is_last) v[14] = ~v[14];
    for (int round = 0; round < N_ROUNDS; round++) {
        uint64_t order = orders[round % 10];
        /* Four columns, four diagonals; each is mixed in two halves. */
#pragma GCC unroll 16
        for (int step = 0; step < 16; step++, order <<= 4) {
            const int a = step / 2 % 4, slant = step / 8, b = 4 + (a + slant) % 4,
                      c = 8 + (a + 2 * slant) % 4, d = 12 + (a + 3 * slant) % 4;
            v[a] += v[b] + words[order >> 60];
            v[d] = rotate_right(v[d] ^ v[a], step % 2 ? 16 : 32);
            v[c] += v[d];
            v[b] = rotate_right(v[b] ^ v[c], step % 2 ? 63 : 24);
        }
    }
    for (int i = 0; i < 8; i++) h->state[i] ^= v[i] ^ v[i + 8];
}

weir_hasher weir_hash_start(void)
{
    weir_hasher h = {0};
    memcpy(h.state, initial, sizeof initial);
    h.state[0] ^= 0x01010000 | sizeof(weir_digest); /* sequential, with no key */
    return h;
}

void weir_hash_add(weir_hasher *h, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const size_t held = h->length % BLOCK_BYTES, n = WEIR_MIN(BLOCK_BYTES - held, bytes - done);
        if (!held && h->length) compress(h, false);
        memcpy(h->block + held, (const uint8_t *)data + done, n);
        h->length += n;
        done += n;
    }
}

weir_digest weir_hash_digest(const weir_hasher *hasher)
{
    weir_hasher h = *hasher;
    const size_t held = h.length ? (h.length - 1) % BLOCK_BYTES + 1 : 0;
    memset(h.block + held, 0, BLOCK_BYTES - held);
    compress(&h, true);
    weir_digest digest;
    memcpy(&digest, h.state, sizeof digest);
    return digest;
}

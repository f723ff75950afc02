#include "families/engram_config.h"

#include "base/numbers.h"

/* No file holds the factors. They are what numpy.random.default_rng(10007 * layer).integers draws,
 * so this is NumPy's seed sequence, its PCG64 and Lemire's bounded draw. */

__extension__ typedef unsigned __int128 uint128;

typedef struct {
    uint32_t state, step;
} scrambler;

static uint32_t scramble(scrambler *s, uint32_t value)
{
    value ^= s->state;
    s->state *= s->step;
    value *= s->state;
    return value ^ value >> 16;
}

static void spread_seed(uint32_t seed, uint64_t words[4])
{
    enum { POOL = 4 };
    scrambler in = {0x43b0d7e5, 0x931e8875}, out = {0x8b51f9dd, 0x58f38ded};
    uint32_t pool[POOL];
    for (size_t i = 0; i < POOL; i++) pool[i] = scramble(&in, i ? 0 : seed);
    for (size_t from = 0; from < POOL; from++) {
        for (size_t to = 0; to < POOL; to++) {
            if (to == from) continue;
            const uint32_t mixed = 0xca01f9ddU * pool[to] - 0x4973f715U * scramble(&in, pool[from]);
            pool[to] = mixed ^ mixed >> 16;
        }
    }
    for (size_t i = 0; i < 4; i++) {
        words[i] = scramble(&out, pool[2 * i % POOL]);
        words[i] |= (uint64_t)scramble(&out, pool[(2 * i + 1) % POOL]) << 32;
    }
}

static uint128 join(uint64_t high, uint64_t low) { return (uint128)high << 64 | low; }

void weir_engram_factors(uint32_t layer, uint32_t n_classes, uint64_t *factors, uint32_t n)
{
    uint64_t words[4];
    spread_seed(10007 * layer, words);
    const uint128 multiplier = join(0x2360ed051fc65da4, 0x4385df649fccf645),
                  increment = 2 * join(words[2], words[3]) + 1;
    uint128 state = (increment + join(words[0], words[1])) * multiplier + increment;
    const uint64_t bound = INT64_MAX / n_classes / 2; /* so that no product passes 63 bits */
    for (uint32_t i = 0; i < n;) {
        state = state * multiplier + increment;
        const uint64_t bits = (uint64_t)(state >> 64) ^ (uint64_t)state;
        const unsigned turn = (unsigned)(state >> 122);
        const uint128 scaled = (uint128)bound * (bits >> turn | bits << (-turn & 63));
        if ((uint64_t)scaled >= -bound % bound) factors[i++] = 2 * (uint64_t)(scaled >> 64) + 1;
    }
}

weir_ngram_config weir_family_engram(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    weir_ngram_config c = {0};
    const weir_json *layers = weir_json_get(config.object, "engram_layer_ids");
    if (!layers || (layers->type == WEIR_JSON_ARRAY && !layers->length)) return c;
    c.length = weir_config_count(config, "engram_max_ngram_size", WEIR_REQUIRED, WEIR_MAX_NGRAM);
    if (c.length < 2) weir_config_refuse(config, "engram_max_ngram_size", "it must be at least 2");
    c.n_heads = weir_config_count(config, "engram_n_heads", WEIR_REQUIRED,
                                  WEIR_MAX_TABLE_ROWS / WEIR_MAX(c.length - 1, 1));
    c.head_width = weir_config_count(config, "engram_head_dim", WEIR_REQUIRED, WEIR_MAX_HEAD_WIDTH);
    c.least_rows =
        weir_config_count(config, "engram_vocab_size", WEIR_REQUIRED, WEIR_MAX_HEAD_ROWS);
    c.padding = (int32_t)weir_config_count(config, "engram_pad_token_id", 0, bp->vocab_size - 1);
    bp->n_token_classes =
        weir_config_count(config, "engram_compressed_vocab_size", WEIR_REQUIRED, WEIR_MAX_VOCAB);
    return c;
}

void weir_family_add_engram(weir_config config, weir_ngram_config *ngram, uint32_t layer)
{
    weir_blueprint *bp = config.blueprint;
    if (!weir_config_lists(config, "engram_layer_ids", layer) || bp->status) return;
    uint64_t factors[WEIR_MAX_NGRAM];
    weir_engram_factors(layer, bp->n_token_classes, factors, ngram->length);
    weir_add_engram(bp, "engram.", ngram, factors);
    const weir_json *sizes = weir_json_get(config.object, "engram_num_embeddings");
    bool is_stated = !sizes || bp->status;
    for (uint32_t i = 0; !is_stated && sizes->type == WEIR_JSON_ARRAY && i < sizes->length; i++) {
        uint64_t n_rows;
        is_stated =
            weir_json_uint(&sizes->items[i], &n_rows) && n_rows == bp->last_block->table.n_rows;
    }
    if (!is_stated)
        weir_config_refuse(config, "engram_num_embeddings",
                           "a table's rows must be the sum of its heads' primes");
}

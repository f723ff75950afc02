#include "ops/index.h"

#include <string.h>

#include "base/numbers.h"

enum { TILE = WEIR_TILE_ROWS };

static size_t tile_bytes(const weir_ops *ops, uint32_t width)
{
    return (ops->exact ? sizeof(float) : 1) * TILE * weir_index_columns(width);
}

static uint8_t *tile_of(const weir_ops *ops, const weir_index_keys *keys, size_t entry)
{
    return keys->pages[entry / WEIR_PAGE_POSITIONS] +
           keys->column * WEIR_PAGE_POSITIONS * (ops->exact ? sizeof(float) : 1) +
           entry % WEIR_PAGE_POSITIONS / TILE * tile_bytes(ops, keys->width);
}

void weir_index_write(const weir_ops *ops, const weir_index_keys *keys, size_t entry,
                      const weir_input *key)
{
    uint8_t *tile = tile_of(ops, keys, entry);
    const size_t row = entry % TILE;
    if (ops->exact) {
        memcpy(tile + row * tile_bytes(ops, keys->width) / TILE, key->values,
               keys->width * sizeof(float));
        return;
    }
    memcpy(tile + row * sizeof key->scale, &key->scale, sizeof key->scale);
    uint8_t *lanes = tile + WEIR_TILE_HEADER_BYTES + row * WEIR_STEP_COLS;
    for (size_t col = 0; col < weir_padded_cols(keys->width); col += WEIR_STEP_COLS)
        memcpy(lanes + col * TILE, key->rounded + col, WEIR_STEP_COLS);
}

const float *weir_index_score(const weir_ops *ops, const weir_index_keys *keys,
                              const weir_index_query *query, size_t first, uint32_t n,
                              float scores[WEIR_PAGE_POSITIONS])
{
    /* Whole tiles. What they hold beyond the entries may be stale, and is scored in vain. */
    const uint32_t skipped = first % TILE, n_rows = (uint32_t)weir_round_up(skipped + n, TILE);
    ops->kernels->product[ops->exact ? WEIR_F32 : WEIR_INT8](
        &(weir_product){.weights = tile_of(ops, keys, first),
                        .stride = tile_bytes(ops, keys->width) / (ops->exact ? TILE : 1),
                        .rows = n_rows,
                        .cols = keys->width,
                        .inputs = query->heads,
                        .n_inputs = query->n_heads,
                        .out = query->dots,
                        .out_stride = n_rows,
                        .scratch = weir_ops_scratch(ops, query->thread)});
    ops->kernels->rectified_sum(scores, query->dots, query->weights, query->n_heads, n_rows);
    return scores + skipped;
}

/* ---- The best ---- */

/* Settling costs a few passes over the items, so it waits until as many again have come. */
static uint32_t capacity_for(uint32_t n_wanted) { return 2 * n_wanted + WEIR_PAGE_POSITIONS; }

weir_best weir_best_layout(weir_arena *arena, uint32_t n_wanted)
{
    return (weir_best){.items = weir_arena_take(arena, capacity_for(n_wanted), sizeof(weir_scored)),
                       .n_wanted = n_wanted};
}

static uint32_t rank_of(float score)
{
    uint32_t bits;
    score += 0; /* -0 ties with 0 */
    memcpy(&bits, &score, sizeof bits);
    const uint32_t rank = bits >> 31 ? ~bits : bits | 1U << 31;
    return rank + !rank;
}

/* Finds the rank of the last wanted item a byte at a time, and keeps the items in their order. */
void weir_best_settle(weir_best *best)
{
    if (best->count <= best->n_wanted) return;
    const weir_scored *end = best->items + best->count;
    uint32_t bar = 0, known = 0, n_ties = best->n_wanted; /* wanted of those that start as `bar` */
    for (int shift = 24; shift >= 0; shift -= 8) {
        uint32_t counts[256] = {0}, digit = 255;
        for (const weir_scored *item = best->items; item < end; item++)
            if ((item->rank & known) == bar) counts[item->rank >> shift & 255]++;
        for (; counts[digit] < n_ties; digit--) n_ties -= counts[digit];
        bar |= digit << shift;
        known |= 255U << shift;
    }
    uint32_t n_kept = 0;
    for (const weir_scored *item = best->items; item < end; item++) {
        const weir_scored own = *item;
        best->items[n_kept] = own;
        n_kept += own.rank > bar;
        if (own.rank == bar && n_ties) n_kept++, n_ties--;
    }
    best->count = n_kept;
    best->bar = bar;
}

static void offer(weir_best *best, weir_scored item)
{
    best->items[best->count] = item;
    best->count += item.rank > best->bar;
    if (best->count == capacity_for(best->n_wanted)) weir_best_settle(best);
}

void weir_best_offer(weir_best *best, const float *scores, size_t first, uint32_t n)
{
    weir_best own = *best; /* in registers */
    for (uint32_t i = 0; i < n; i++)
        offer(&own, (weir_scored){rank_of(scores[i]), (uint32_t)first + i});
    *best = own;
}

void weir_best_merge(weir_best *best, const weir_best *later)
{
    for (uint32_t i = 0; i < later->count; i++) offer(best, later->items[i]);
}

/* The arithmetic of a sparse indexer: a cache of keys, their scores, and the choice of the best.
 *
 * A key's score is the sum over heads of weight * max(0, query . key). A page of keys is a matrix
 * in the int8 tiled format, or in float32 in exact mode, so a score depends on nothing but its own
 * key and queries. Among equal scores the lower entry is better. That order is total, so the choice
 * is the same however the keys are shared out. */
#ifndef WEIR_OPS_INDEX_H
#define WEIR_OPS_INDEX_H

#include "ops/attention.h"
#include "ops/ops.h"

typedef struct {
    uint8_t *const *pages;
    size_t column; /* the weir_index_columns of the keys before these */
    uint32_t width;
} weir_index_keys;

/* What a key takes of an entry's values. Its scale counts too. */
static inline uint32_t weir_index_columns(uint32_t width)
{
    return (uint32_t)(weir_tile_bytes(WEIR_INT8, width) / WEIR_TILE_ROWS);
}

void weir_index_write(const weir_ops *ops, const weir_index_keys *keys, size_t entry,
                      const weir_input *key);

typedef struct {
    const weir_input *heads;
    const float *weights;
    uint32_t n_heads;
    uint32_t thread;
    float *dots; /* room for [n_heads][WEIR_PAGE_POSITIONS] */
} weir_index_query;

/* Scores `n` entries from `first` on, which lie in one page. Returns where in `scores` they are. */
const float *weir_index_score(const weir_ops *ops, const weir_index_keys *keys,
                              const weir_index_query *query, size_t first, uint32_t n,
                              float scores[WEIR_PAGE_POSITIONS]);

/* ---- The best of a run of scores, in time linear in the run and in bounded memory ---- */

typedef struct {
    uint32_t rank; /* ordered as the scores are; never 0 */
    uint32_t entry;
} weir_scored;

typedef struct {
    weir_scored *items; /* rising by entry */
    uint32_t count, n_wanted;
    uint32_t bar; /* that a later entry's rank must exceed */
} weir_best;

weir_best weir_best_layout(weir_arena *arena, uint32_t n_wanted);

static inline void weir_best_clear(weir_best *best) { best->count = best->bar = 0; }

/* In these two, the entries must come after all those that were offered before. */
void weir_best_offer(weir_best *best, const float *scores, size_t first, uint32_t n);
void weir_best_merge(weir_best *best, const weir_best *later);

/* Leaves at most `n_wanted` items. */
void weir_best_settle(weir_best *best);

#endif

/* The cache's policy: keep the records used most often, and among equals those used last.
 *
 * Counts outlive eviction and count rows, not steps. So a wide batch, which touches nearly every
 * expert once, teaches the cache instead of flushing it. Counts halve as time passes. */
#ifndef WEIR_STREAM_LFRU_H
#define WEIR_STREAM_LFRU_H

#include "base/numbers.h"

enum { WEIR_LFRU_MAX_COUNT = (1 << 22) - 1 }; /* leaves the top bits of a worth to the cache */

typedef struct {
    uint32_t *counts; /* [n_records], zero at first */
    uint32_t n_records;
    uint64_t half_life; /* uses between halvings; not 0 */
    uint64_t n_uses;    /* since the last halving */
} weir_lfru;

/* True if all the counts have changed. */
static inline bool weir_lfru_count(weir_lfru *lfru, uint32_t record, uint32_t n_uses)
{
    lfru->counts[record] =
        (uint32_t)WEIR_MIN((uint64_t)lfru->counts[record] + n_uses, WEIR_LFRU_MAX_COUNT);
    lfru->n_uses += n_uses;
    if (lfru->n_uses < lfru->half_life) return false;
    lfru->n_uses = 0;
    for (uint32_t r = 0; r < lfru->n_records; r++) lfru->counts[r] /= 2;
    return true;
}

/* The record with the least worth is evicted first. `last_use` is a tick of any rising clock. */
static inline uint64_t weir_lfru_worth(const weir_lfru *lfru, uint32_t record, uint64_t last_use)
{
    return (uint64_t)lfru->counts[record] << 40 | (last_use & ((UINT64_C(1) << 40) - 1));
}

/* The half-life for a model that has `n_experts` in all its layers. */
static inline uint64_t weir_lfru_half_life(uint64_t n_experts) { return 16 * n_experts + 1; }

#endif

/* A bounded cache of records, filled by its own reader threads. One thread at a time calls it.
 *
 * A pin asks for a record and keeps it until unpinned. A guess asks for one that will probably be
 * pinned soon; it is read only when no pinned record waits, and changes nothing but timing. */
#ifndef WEIR_STREAM_CACHE_H
#define WEIR_STREAM_CACHE_H

#include "base/arena.h"
#include "os/cpu.h"
#include "stream/lfru.h"
#include "stream/store.h"

typedef struct weir_cache weir_cache;
typedef struct weir_slot weir_slot;

enum { WEIR_MAX_READERS = 32 };

typedef struct {
    uint64_t slot_bytes; /* a multiple of the direct-I/O alignment */
    uint32_t n_slots;
    uint32_t n_readers;
    uint32_t n_guess_readers; /* a guess is read only while fewer reads than this are in flight */
    uint64_t half_life;       /* see stream/lfru.h */
} weir_cache_shape;

/* All the memory that such a cache can come to hold. */
uint64_t weir_cache_footprint(const weir_cache_shape *shape, uint32_t n_records);

weir_status weir_cache_new(weir_store *store, const weir_cache_shape *shape,
                           const weir_cpu_set *cpus, weir_cache **out, weir_error *err);
void weir_cache_free(weir_cache *cache); /* waits for reads in flight */

/* Before its first use: takes the RAM behind a slot now, rather than in the middle of a read. Any
 * thread may call it. */
void weir_cache_commit(weir_cache *cache, uint32_t slot);

/* Whether a record is in the cache or on its way. */
bool weir_cache_has(weir_cache *cache, uint32_t record);

/* Pins a record for `n_uses` rows, starting its read if need be. NULL if every slot is pinned. */
weir_slot *weir_cache_pin(weir_cache *cache, uint32_t record, uint32_t n_uses);
void weir_cache_unpin(weir_cache *cache, weir_slot *slot);

/* For records that a GPU holds: counts a hit without a pin; and empties a pinned record's slot once
 * that is unpinned. */
void weir_cache_count(weir_cache *cache, uint32_t record, uint32_t n_uses);
void weir_cache_give_up(weir_cache *cache, uint32_t record);

/* Whether a pinned record's read has ended, well or badly. */
bool weir_cache_landed(weir_cache *cache, const weir_slot *slot);
/* Waits until one of these has landed, or about a tenth of a second has passed. */
void weir_cache_wait(weir_cache *cache, weir_slot *const *slots, size_t n_slots);
/* The bytes of a record that has landed, or why there are none. */
weir_status weir_cache_data(weir_cache *cache, const weir_slot *slot, const uint8_t **data,
                            weir_error *err);

/* Replaces all earlier guesses with these, likeliest first, as far as slots allow. */
void weir_cache_guess(weir_cache *cache, const uint32_t *records, size_t n_records);

/* With nothing pinned: uses only this many of its slots, and gives the others' memory back. */
void weir_cache_resize(weir_cache *cache, uint32_t n_slots);

/* Tells `watcher`, now and before each change of size, where the slots are and the bytes in use. */
void weir_cache_watch(weir_cache *cache, void (*watcher)(void *user, weir_arena slots), void *user);

typedef struct {
    uint64_t hits, misses; /* pins for some rows; a record that a guess brought in is a miss */
    uint32_t n_slots, n_filled;
} weir_cache_stats;

weir_cache_stats weir_cache_get_stats(weir_cache *cache);

/* The policy's counts, to save, or to restore while the cache is empty. */
weir_lfru *weir_cache_policy(weir_cache *cache);

#endif

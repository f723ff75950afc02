/* The one owner of the memory that changes hands while a model runs.
 *
 * Each of `total_bytes` is TAKEN, by a context, a snapshot, an image or the program's reservations,
 * or else FREE. Free bytes serve the expert cache, which shrinks at once when some are taken, and
 * never below `min_slots`. What `reclaim` can unmap is taken only until another request needs it.
 *
 * The program's reservations draw on a pool of taken bytes, each of which is RESERVED or IDLE. Idle
 * bytes beyond `least_pool_bytes` count as room, and become free at the next request or watch. The
 * others are kept from the cache, and become free only for a request that has no other way.
 *
 * The model's lock guards every field but the atomic ones, and no expert may be pinned in a call.
 * The functions that say so need no lock, so that a reservation seldom waits for a step. They move
 * bytes only between reserved and idle. */
#ifndef WEIR_BUDGET_LEDGER_H
#define WEIR_BUDGET_LEDGER_H

#include <stdatomic.h>

#include "base/arena.h"
#include "budget/pressure.h"
#include "stream/cache.h"

typedef struct {
    weir_cache *cache; /* NULL for a dense model */
    uint64_t slot_bytes;
    uint32_t min_slots, max_slots;
    uint32_t held_slots; /* with RAM behind them */
    uint64_t total_bytes;
    uint64_t taken_bytes;
    weir_pressure pressure;
    /* If set, asked to unmap something before a request is refused. False once nothing is left. */
    bool (*reclaim)(void *user);
    void *reclaim_user;

    uint64_t pool_bytes, least_pool_bytes;
    _Atomic uint64_t idle_bytes;
    _Atomic uint64_t share_bytes; /* that reservations within the program's share may still take */
} weir_ledger;

/* What an allocation of this size counts as. */
uint64_t weir_ledger_cost(uint64_t bytes);

/* The most that can still be taken. */
uint64_t weir_ledger_room(const weir_ledger *ledger);

/* Zeroed memory, for which the cache makes way. WEIR_E_BUDGET if there is no room. */
weir_status weir_ledger_map(weir_ledger *ledger, uint64_t bytes, weir_arena *memory,
                            weir_error *err);
void weir_ledger_unmap(weir_ledger *ledger, weir_arena *memory);

/* These reserve bytes of the pool. The first needs no lock, and fails unless that many are idle. */
bool weir_ledger_try_reserve(weir_ledger *ledger, uint64_t bytes);
weir_status weir_ledger_reserve(weir_ledger *ledger, uint64_t bytes, weir_error *err);
/* Needs no lock. */
void weir_ledger_release(weir_ledger *ledger, uint64_t bytes);

/* Subtracts from one of the atomic fields, unless it is less. Needs no lock. */
bool weir_ledger_deduct(_Atomic uint64_t *field, uint64_t bytes);

/* Shrinks the cache while the system is short of memory, and grows it again afterwards. Call it
 * often, with no expert pinned: all but a few calls a second only read the clock. */
void weir_ledger_watch(weir_ledger *ledger);

#endif

/* Keeps the part of the budget that changes hands while a model runs. Contexts and snapshots take
 * what they need, and the expert cache has the rest. Guarded by the model's lock. */
#ifndef WEIR_BUDGET_LEDGER_H
#define WEIR_BUDGET_LEDGER_H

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
} weir_ledger;

/* What an allocation of this size counts as. */
uint64_t weir_ledger_cost(uint64_t bytes);

/* The most that can still be taken. */
uint64_t weir_ledger_room(const weir_ledger *ledger);

/* Zeroed memory, for which the cache makes way. WEIR_E_BUDGET if there is no room. */
weir_status weir_ledger_map(weir_ledger *ledger, uint64_t bytes, weir_arena *memory,
                            weir_error *err);
void weir_ledger_unmap(weir_ledger *ledger, weir_arena *memory);

/* Shrinks the cache while the system is short of memory, and grows it again afterwards. Call it
 * often, with no expert pinned: all but a few calls a second only read the clock. */
void weir_ledger_watch(weir_ledger *ledger);

#endif

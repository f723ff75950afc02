#include "budget/ledger.h"

#include "base/numbers.h"
#include "os/clock.h"
#include "os/pages.h"

uint64_t weir_ledger_cost(uint64_t bytes)
{
    if (bytes > UINT64_MAX - WEIR_PAGE_BYTES) return UINT64_MAX;
    return weir_round_up(WEIR_MAX(bytes, 1), WEIR_PAGE_BYTES);
}

uint64_t weir_ledger_room(const weir_ledger *ledger)
{
    return ledger->total_bytes - ledger->taken_bytes - ledger->min_slots * ledger->slot_bytes;
}

static uint64_t cache_allowance(const weir_ledger *ledger)
{
    return WEIR_MIN(ledger->total_bytes - ledger->taken_bytes,
                    ledger->max_slots * ledger->slot_bytes);
}

static void fit_cache(weir_ledger *ledger)
{
    if (!ledger->cache) return;
    const uint64_t ceiling = ledger->pressure.ceiling_bytes,
                   bytes = WEIR_MIN(cache_allowance(ledger), ceiling ? ceiling : UINT64_MAX);
    const uint32_t n_slots = (uint32_t)(bytes / ledger->slot_bytes);
    weir_cache_resize(ledger->cache, n_slots);
    ledger->held_slots = WEIR_MIN(ledger->held_slots, n_slots);
}

void weir_ledger_watch(weir_ledger *ledger)
{
    const double now = weir_seconds();
    if (!ledger->cache || now - ledger->pressure.looked_at < WEIR_LOOK_SECONDS) return;
    const uint32_t n_filled = weir_cache_get_stats(ledger->cache).n_filled;
    ledger->held_slots = WEIR_MAX(ledger->held_slots, n_filled);
    const weir_cache_extent extent = {.least = ledger->min_slots * ledger->slot_bytes,
                                      .held = ledger->held_slots * ledger->slot_bytes,
                                      .most = cache_allowance(ledger)};
    weir_pressure_look(&ledger->pressure, now, extent);
    fit_cache(ledger);
}

weir_status weir_ledger_map(weir_ledger *ledger, uint64_t bytes, weir_arena *memory,
                            weir_error *err)
{
    const uint64_t cost = weir_ledger_cost(bytes);
    /* Nothing is evicted for what could never fit. */
    const bool may_fit = cost <= weir_ledger_room(ledger) + ledger->taken_bytes;
    while (may_fit && cost > weir_ledger_room(ledger) && ledger->reclaim)
        if (!ledger->reclaim(ledger->reclaim_user)) break;
    const uint64_t room = weir_ledger_room(ledger);
    *memory = (weir_arena){0};
    if (cost > room)
        return weir_fail(err, WEIR_E_BUDGET,
                         "the budget is %s short; raise it, or free a context or a snapshot",
                         weir_size(cost - room).text);
    memory->used = cost;
    const weir_status st = weir_arena_map(memory, err);
    if (st) return st;
    ledger->taken_bytes += weir_ledger_cost(memory->capacity);
    fit_cache(ledger);
    return WEIR_OK;
}

void weir_ledger_unmap(weir_ledger *ledger, weir_arena *memory)
{
    if (!memory->base) return;
    ledger->taken_bytes -= weir_ledger_cost(memory->capacity);
    weir_arena_unmap(memory);
    fit_cache(ledger);
}

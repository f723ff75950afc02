#include "budget/ledger.h"

#include "base/numbers.h"
#include "os/clock.h"
#include "os/pages.h"

uint64_t weir_ledger_cost(uint64_t bytes)
{
    if (bytes > UINT64_MAX - WEIR_PAGE_BYTES) return UINT64_MAX;
    return weir_round_up(WEIR_MAX(bytes, 1), WEIR_PAGE_BYTES);
}

static uint64_t pool_surplus(const weir_ledger *ledger)
{
    const uint64_t idle = ledger->idle_bytes;
    return WEIR_MIN(idle, weir_saturating_sub(ledger->pool_bytes, ledger->least_pool_bytes));
}

static uint64_t free_room(const weir_ledger *ledger)
{
    return ledger->total_bytes - ledger->taken_bytes - ledger->min_slots * ledger->slot_bytes;
}

uint64_t weir_ledger_room(const weir_ledger *ledger)
{
    return free_room(ledger) + pool_surplus(ledger);
}

bool weir_ledger_deduct(_Atomic uint64_t *field, uint64_t bytes)
{
    uint64_t before = *field;
    while (before >= bytes && !atomic_compare_exchange_weak(field, &before, before - bytes))
        continue;
    return before >= bytes;
}

/* Takes up to `most` idle bytes. */
static uint64_t deduct_idle(weir_ledger *ledger, uint64_t most)
{
    uint64_t bytes;
    do {
        bytes = ledger->idle_bytes;
        bytes = WEIR_MIN(bytes, most);
    } while (!weir_ledger_try_reserve(ledger, bytes));
    return bytes;
}

static void trim_pool(weir_ledger *ledger, uint64_t most)
{
    const uint64_t bytes = deduct_idle(ledger, most);
    ledger->pool_bytes -= bytes;
    ledger->taken_bytes -= bytes;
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
    trim_pool(ledger, pool_surplus(ledger));
    const uint32_t n_filled = weir_cache_get_stats(ledger->cache).n_filled;
    ledger->held_slots = WEIR_MAX(ledger->held_slots, n_filled);
    const weir_cache_extent extent = {.least = ledger->min_slots * ledger->slot_bytes,
                                      .held = ledger->held_slots * ledger->slot_bytes,
                                      .most = cache_allowance(ledger)};
    weir_pressure_look(&ledger->pressure, now, extent);
    fit_cache(ledger);
}

static weir_status make_room(weir_ledger *ledger, uint64_t bytes, weir_error *err)
{
    trim_pool(ledger, pool_surplus(ledger));
    /* Nothing is evicted for what could never fit. */
    const bool may_fit = bytes <= free_room(ledger) + ledger->taken_bytes;
    while (may_fit && bytes > free_room(ledger) && ledger->reclaim)
        if (!ledger->reclaim(ledger->reclaim_user)) break;
    if (may_fit) trim_pool(ledger, weir_saturating_sub(bytes, free_room(ledger)));
    if (bytes <= free_room(ledger)) return WEIR_OK;
    return weir_fail(err, WEIR_E_BUDGET,
                     "the budget is %s short; raise it, or free a context or a snapshot",
                     weir_size(bytes - free_room(ledger)).text);
}

weir_status weir_ledger_map(weir_ledger *ledger, uint64_t bytes, weir_arena *memory,
                            weir_error *err)
{
    const uint64_t cost = weir_ledger_cost(bytes);
    *memory = (weir_arena){0};
    weir_status st = make_room(ledger, cost, err);
    if (st) return st;
    memory->used = cost;
    /* The cache gives way first, for a system that counts memory before it is touched. */
    ledger->taken_bytes += cost;
    fit_cache(ledger);
    st = weir_arena_map(memory, err);
    const uint64_t taken =
        st ? 0 : weir_ledger_cost(memory->capacity); /* more, with larger pages */
    ledger->taken_bytes = ledger->taken_bytes - cost + taken;
    if (taken != cost) fit_cache(ledger);
    return st;
}

void weir_ledger_unmap(weir_ledger *ledger, weir_arena *memory)
{
    if (!memory->base) return;
    ledger->taken_bytes -= weir_ledger_cost(memory->capacity);
    weir_arena_unmap(memory);
    fit_cache(ledger);
}

bool weir_ledger_try_reserve(weir_ledger *ledger, uint64_t bytes)
{
    return weir_ledger_deduct(&ledger->idle_bytes, bytes);
}

weir_status weir_ledger_reserve(weir_ledger *ledger, uint64_t bytes, weir_error *err)
{
    const uint64_t idle = deduct_idle(ledger, bytes);
    const weir_status st = make_room(ledger, bytes - idle, err);
    if (st) {
        weir_ledger_release(ledger, idle);
        return st;
    }
    ledger->pool_bytes += bytes - idle;
    ledger->taken_bytes += bytes - idle;
    fit_cache(ledger);
    return WEIR_OK;
}

void weir_ledger_release(weir_ledger *ledger, uint64_t bytes) { ledger->idle_bytes += bytes; }

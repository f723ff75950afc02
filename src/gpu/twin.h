/* A context's state on the device. The host always has enough to go on without it.
 *
 * New entries of the KV cache are written to both sides. Recurrent state is too large for that: a
 * token of K3 would send back 434 MB. So short steps **lag**. They leave the host's state as it
 * was, and add what moves it, which is 32 times smaller, to the context's trace. A step that the
 * trace has no room for writes its state through. If the device is lost, the CPU replays the trace.
 */
#ifndef WEIR_GPU_TWIN_H
#define WEIR_GPU_TWIN_H

#include "budget/ledger.h"
#include "gpu/gpu.h"

typedef struct {
    weir_device_memory memory;
    bool is_spilled;   /* the device had no room, and reads it from RAM */
    weir_arena charge; /* if it is in RAM: as much of the ledger's, which is never touched */
} weir_twin_part;

struct weir_twin {
    weir_twin_part recurrent; /* two states, which swap as the host's do */
    uint32_t current;
    weir_twin_part caches[WEIR_MAX_CACHES];
    weir_gpu_pages pages[WEIR_MAX_CACHES];
    /* What it has of the host's: */
    bool has_recurrent;
    size_t n_positions;
    uint32_t n_lagging; /* rows that the host's recurrent state is behind */
    /* Of the step that is running, or the trial that is yet to be accepted: */
    bool lags;
    uint32_t first_traced;
};

/* The host's state has been replaced. */
static inline void weir_twin_forget(weir_twin *twin)
{
    twin->has_recurrent = false;
    twin->n_positions = twin->n_lagging = 0;
}

/* It grows by a quarter at a time. */
static inline uint64_t weir_twin_pages(uint64_t n_needed) { return n_needed + n_needed / 4 + 1; }

/* These two bring it up to date for a step, and fail only for want of room in the budget. `pages`
 * is the host's list, of which the step uses those from `first` to `end`. */
weir_status weir_twin_ready_recurrent(weir_gpu *gpu, weir_ledger *ledger, weir_twin *twin,
                                      const uint8_t *state, uint64_t bytes, weir_error *err);
typedef struct {
    uint8_t *const *pages;
    size_t first, end;
    uint64_t page_bytes;
} weir_page_run;
weir_status weir_twin_ready_cache(weir_gpu *gpu, weir_ledger *ledger, weir_twin *twin,
                                  uint32_t cache, weir_page_run run, size_t length,
                                  weir_error *err);

static inline uint64_t weir_twin_state(const weir_twin *twin, bool next)
{
    return twin->recurrent.memory.address +
           (twin->current ^ next) * (twin->recurrent.memory.bytes / 2);
}

/* Leaves it empty, and usable. It must not be lagging, unless its context is done with. */
void weir_twin_free(weir_gpu *gpu, weir_ledger *ledger, weir_twin *twin);

#endif

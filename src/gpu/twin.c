#include "gpu/twin.h"

static void free_part(weir_gpu *gpu, weir_ledger *ledger, weir_twin_part *part)
{
    if (part->is_spilled) {
        weir_queue_release(&gpu->queue, &part->memory);
    } else {
        gpu->state_bytes -= part->memory.bytes;
        weir_gpu_release(gpu, &part->memory);
    }
    weir_ledger_unmap(ledger, &part->charge);
    *part = (weir_twin_part){0};
}

/* Attention must run on the device even so, or results would depend on its memory. */
static weir_status spill(weir_gpu *gpu, weir_ledger *ledger, uint64_t bytes, weir_twin_part *part,
                         weir_error *err)
{
    const weir_status st =
        part->charge.base ? WEIR_OK : weir_ledger_map(ledger, bytes, &part->charge, err);
    if (st) return st;
    part->is_spilled = true;
    if (!weir_queue_allocate(&gpu->queue, WEIR_ON_HOST, bytes, NULL, &part->memory))
        weir_queue_lose(&gpu->queue, "refused memory");
    else if (!gpu->has_spilled && !gpu->imports)
        weir_notice(&gpu->log, "the GPU has no room for a context, and reads it from RAM, which is "
                               "slower; --ctx sets room aside");
    gpu->has_spilled = true;
    return WEIR_OK;
}

static weir_status replace_part(weir_gpu *gpu, weir_ledger *ledger, uint64_t bytes,
                                weir_twin_part *part, weir_error *err)
{
    free_part(gpu, ledger, part);
    const weir_status st =
        gpu->imports ? weir_ledger_map(ledger, bytes, &part->charge, err) : WEIR_OK;
    if (st) return st;
    if (!weir_gpu_allocate(gpu, bytes, false, &part->memory))
        return spill(gpu, ledger, bytes, part, err);
    gpu->state_bytes += part->memory.bytes;
    return WEIR_OK;
}

weir_status weir_twin_ready_recurrent(weir_gpu *gpu, weir_ledger *ledger, weir_twin *twin,
                                      const uint8_t *state, uint64_t bytes, weir_error *err)
{
    if (!bytes || twin->has_recurrent) return WEIR_OK;
    weir_status st;
    if (!twin->recurrent.memory.handle &&
        (st = replace_part(gpu, ledger, 2 * weir_round_up(bytes, 256), &twin->recurrent, err)))
        return st;
    weir_queue_send(&gpu->queue, weir_twin_state(twin, false), state, bytes);
    twin->has_recurrent = true;
    return WEIR_OK;
}

weir_status weir_twin_ready_cache(weir_gpu *gpu, weir_ledger *ledger, weir_twin *twin,
                                  uint32_t cache, weir_page_run run, size_t length, weir_error *err)
{
    weir_gpu_pages *own = &twin->pages[cache];
    size_t n_held = twin->n_positions;
    if (run.end - run.first > own->n_pages) {
        const uint64_t n_pages = weir_twin_pages(run.end - run.first);
        *own = (weir_gpu_pages){0};
        const weir_status st =
            replace_part(gpu, ledger, n_pages * run.page_bytes, &twin->caches[cache], err);
        if (st) return st;
        *own = (weir_gpu_pages){twin->caches[cache].memory.address, (uint32_t)run.page_bytes,
                                (uint32_t)n_pages};
        n_held = 0;
    }
    for (size_t page = WEIR_MAX(run.first, n_held / WEIR_PAGE_POSITIONS);
         n_held < length && page * WEIR_PAGE_POSITIONS < length; page++)
        weir_queue_send(&gpu->queue, own->first + page % own->n_pages * run.page_bytes,
                        run.pages[page], run.page_bytes);
    return WEIR_OK;
}

void weir_twin_free(weir_gpu *gpu, weir_ledger *ledger, weir_twin *twin)
{
    if (!gpu) return;
    free_part(gpu, ledger, &twin->recurrent);
    for (size_t c = 0; c < WEIR_MAX_CACHES; c++) free_part(gpu, ledger, &twin->caches[c]);
    *twin = (weir_twin){0};
}

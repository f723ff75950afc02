#include "gpu/regions.h"

#include <stdlib.h>

/* A device allows a few thousand allocations, and the last span is imported again whenever the
 * cache's size changes. */
enum { MAX_SPANS = 1024, LEAST_SPAN_BYTES = 128 << 20 };

typedef struct {
    const uint8_t *start;
    uint64_t bytes;
    uint64_t address;          /* of `start`; 0 if the import was refused */
    weir_device_memory import; /* has no handle for a copy */
} region;

struct weir_gpu_regions {
    weir_buffer fixed; /* region */
    weir_cache *cache;
    weir_arena slots;    /* the cache's; `used` is what it has now */
    uint64_t span_bytes; /* whole slots */
    region spans[MAX_SPANS];
};

bool weir_gpu_regions_new(weir_gpu *gpu)
{
    return (gpu->regions = calloc(1, sizeof *gpu->regions));
}

void weir_gpu_regions_free(weir_gpu *gpu)
{
    weir_gpu_regions *all = gpu->regions;
    if (!all) return;
    if (all->cache) weir_cache_watch(all->cache, NULL, NULL);
    region *fixed = (void *)all->fixed.data;
    for (size_t i = 0; i < all->fixed.length / sizeof *fixed; i++)
        weir_queue_release(&gpu->queue, &fixed[i].import);
    for (size_t i = 0; i < MAX_SPANS; i++) weir_queue_release(&gpu->queue, &all->spans[i].import);
    weir_buffer_free(&all->fixed);
    free(all);
    gpu->regions = NULL;
}

static region import(weir_gpu *gpu, weir_arena mapping, const uint8_t *start, uint64_t bytes)
{
    region r = {start, .bytes = bytes};
    const uint64_t unit = gpu->queue.facts.import_alignment;
    if (!unit) return r;
    const uint64_t lead = (uintptr_t)start % unit, whole = weir_round_up(lead + bytes, unit),
                   offset = (uint64_t)(start - mapping.base);
    if (lead <= offset && offset - lead + whole <= mapping.capacity &&
        weir_queue_allocate(&gpu->queue, WEIR_IMPORTED, whole, mapping.base + offset - lead,
                            &r.import))
        r.address = r.import.address + lead;
    return r;
}

static void keep(weir_gpu *gpu, region r)
{
    weir_buffer_append(&gpu->regions->fixed, &r, sizeof r);
    if (gpu->regions->fixed.failed) weir_queue_release(&gpu->queue, &r.import);
}

void weir_gpu_note_copy(weir_gpu *gpu, const uint8_t *start, uint64_t bytes, uint64_t address)
{
    keep(gpu, (region){start, bytes, .address = address});
}

void weir_gpu_import(weir_gpu *gpu, weir_arena mapping, const uint8_t *start, uint64_t bytes)
{
    keep(gpu, import(gpu, mapping, start, bytes));
}

static uint64_t bytes_of_span(const weir_gpu_regions *all, size_t nth)
{
    return WEIR_MIN(all->span_bytes, weir_saturating_sub(all->slots.used, nth * all->span_bytes));
}

/* Drops the spans whose size changes. Pages that go back to the system would stay the device's, and
 * no longer be the cache's. */
static void before_resize(void *user, weir_arena slots)
{
    weir_gpu *gpu = user;
    weir_gpu_regions *all = gpu->regions;
    all->slots = slots;
    for (region *r = all->spans; r < all->spans + MAX_SPANS; r++) {
        if (!r->start || r->bytes == bytes_of_span(all, (size_t)(r - all->spans))) continue;
        weir_queue_release(&gpu->queue, &r->import);
        *r = (region){0};
    }
}

void weir_gpu_import_cache(weir_gpu *gpu, weir_cache *cache, uint64_t slot_bytes)
{
    weir_gpu_regions *all = gpu->regions;
    all->cache = cache;
    weir_cache_watch(cache, before_resize, gpu);
    all->span_bytes = weir_round_up(
        WEIR_MAX(LEAST_SPAN_BYTES, weir_ceil_div(all->slots.capacity, MAX_SPANS)), slot_bytes);
}

static bool holds(const region *r, uintptr_t start, uint64_t bytes)
{
    return start >= (uintptr_t)r->start && start + bytes <= (uintptr_t)r->start + r->bytes;
}

static uint64_t address_in(const region *r, uintptr_t start)
{
    return r->address ? r->address + (start - (uintptr_t)r->start) : 0;
}

static uint64_t find_in_cache(weir_gpu *gpu, uintptr_t start, uint64_t bytes)
{
    weir_gpu_regions *all = gpu->regions;
    const uint64_t nth = (start - (uintptr_t)all->slots.base) / all->span_bytes;
    region *r = &all->spans[nth];
    if (!r->start)
        *r = import(gpu, all->slots, all->slots.base + nth * all->span_bytes,
                    bytes_of_span(all, nth));
    return holds(r, start, bytes) ? address_in(r, start) : 0;
}

uint64_t weir_gpu_find(weir_gpu *gpu, const void *start, uint64_t bytes)
{
    const weir_gpu_regions *all = gpu->regions;
    const uintptr_t at = (uintptr_t)start;
    if (!all || !start) return 0;
    if (holds(&(region){all->slots.base, .bytes = all->slots.used}, at, bytes))
        return find_in_cache(gpu, at, bytes);
    const region *fixed = (const void *)all->fixed.data;
    for (size_t i = 0; i < all->fixed.length / sizeof *fixed; i++)
        if (holds(&fixed[i], at, bytes)) return address_in(&fixed[i], at);
    return 0;
}

#include "gpu/gpu.h"

#include <stdlib.h>

#include "gpu/experts.h"
#include "gpu/regions.h"

weir_status weir_gpu_open(const weir_gpu_driver *driver, const char *name, uint64_t most_bytes,
                          uint64_t transit_bytes, weir_gpu **out, weir_error *err)
{
    weir_gpu *gpu = *out = calloc(1, sizeof *gpu);
    if (!gpu) return weir_fail_memory(err);
    const weir_status st = weir_queue_open(&gpu->queue, driver, name, err);
    if (st) {
        weir_gpu_close(gpu);
        *out = NULL;
        return st;
    }
    /* The rest is for the driver's own needs, and for the desktop's. */
    const weir_device_facts *facts = &gpu->queue.facts;
    const uint64_t usable = facts->free_bytes - WEIR_MIN(facts->free_bytes / 8, 512 * WEIR_MIB);
    gpu->imports = facts->shares_ram && !most_bytes;
    gpu->limit_bytes = most_bytes ? WEIR_MIN(most_bytes, usable) : usable;
    if (gpu->imports) gpu->limit_bytes = UINT64_MAX; /* the budget is its limit */
    gpu->fuses = true;
    if (!weir_gpu_allocate(gpu, transit_bytes, false, &gpu->transit))
        weir_queue_lose(&gpu->queue, "has too little memory free");
    return WEIR_OK;
}

void weir_gpu_retire(weir_gpu *gpu)
{
    weir_gpu_experts_free(gpu);
    weir_gpu_regions_free(gpu);
    weir_device_memory *slabs = (void *)gpu->slabs.data;
    for (size_t i = 0; i < gpu->slabs.length / sizeof *slabs; i++) weir_gpu_release(gpu, &slabs[i]);
    weir_buffer_free(&gpu->slabs);
    weir_gpu_release(gpu, &gpu->transit);
    weir_gpu_release(gpu, &gpu->vectors);
    weir_gpu_release(gpu, &gpu->scratch);
    gpu->is_retired = true;
}

void weir_gpu_close(weir_gpu *gpu)
{
    if (!gpu) return;
    weir_gpu_retire(gpu);
    weir_queue_close(&gpu->queue);
    free(gpu->runs);
    free(gpu->vector_of);
    free(gpu->address_of);
    free(gpu);
}

bool weir_gpu_allocate(weir_gpu *gpu, uint64_t bytes, bool is_for_experts,
                       weir_device_memory *memory)
{
    *memory = (weir_device_memory){0};
    if (bytes > gpu->queue.facts.most_bytes) return false;
    while (bytes > weir_saturating_sub(gpu->limit_bytes, gpu->used_bytes) ||
           !weir_queue_allocate(&gpu->queue, WEIR_ON_DEVICE, bytes, NULL, memory))
        if (is_for_experts || !weir_gpu_experts_shrink(gpu)) return false;
    gpu->used_bytes += memory->bytes;
    return true;
}

void weir_gpu_release(weir_gpu *gpu, weir_device_memory *memory)
{
    gpu->used_bytes -= memory->bytes;
    weir_queue_release(&gpu->queue, memory);
}

weir_status weir_gpu_status(const weir_gpu *gpu, weir_error *err)
{
    const char *loss = gpu->queue.loss;
    return loss ? weir_fail(err, WEIR_E_IO, "the GPU (%s) %s", gpu->queue.facts.name, loss)
                : WEIR_OK;
}

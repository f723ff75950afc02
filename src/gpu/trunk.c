#include "gpu/trunk.h"

#include <stdlib.h>

#include "gpu/regions.h"

#define SLAB_BYTES (256 * WEIR_MIB)

static uint64_t payload(const weir_tensor *t) { return weir_tensor_payload(t->spec, &t->storage); }

static bool is_matrix(const weir_tensor *t)
{
    return t->spec->role != WEIR_ROLE_VECTOR && t->spec->role != WEIR_ROLE_EXPERTS &&
           !weir_spec_is_looked_up(t->spec);
}

/* With a device, it also sends them. */
static uint64_t lay_out_vectors(weir_gpu *gpu, const weir_tensor *tensors, size_t n_tensors)
{
    weir_gpu_arena arena = {0};
    weir_gpu_floats(&arena, 1, 1); /* no vector is at 0 */
    for (const weir_tensor *t = tensors; t < tensors + n_tensors; t++) {
        if (t->spec->role != WEIR_ROLE_VECTOR) continue;
        const uint64_t at = weir_gpu_take(&arena, 1, payload(t));
        if (!gpu) continue;
        gpu->vector_of[t - tensors] = (uint32_t)(at / sizeof(float));
        weir_queue_send(&gpu->queue, gpu->vectors.address + at, t->resident, payload(t));
    }
    return arena.used;
}

uint64_t weir_gpu_vector_bytes(const weir_tensor *tensors, size_t n_tensors)
{
    return lay_out_vectors(NULL, tensors, n_tensors);
}

static weir_status send_tensor(weir_gpu *gpu, weir_trunk *trunk, const weir_tensor *t, uint64_t to,
                               weir_error *err)
{
    const weir_format format = t->storage.format;
    const uint32_t cols = t->spec->cols;
    for (uint32_t r = 0; r < t->storage.n_records; r++) {
        weir_pinned pinned;
        const weir_status st = weir_trunk_pin(trunk, t, r, &pinned, err);
        if (st) return st;
        const uint64_t first = (uint64_t)r * t->storage.record_rows,
                       scales = to + weir_value_bytes(format, t->spec->rows, cols);
        const weir_gpu_weights place = {to + weir_value_bytes(format, first, cols),
                                        scales + weir_scale_bytes(format, first, cols)};
        if (t->spec->n_groups > 1)
            weir_queue_send(&gpu->queue, to, pinned.data, payload(t));
        else
            weir_gpu_send_matrix(gpu, place, &pinned.matrix);
        weir_trunk_unpin(trunk, &pinned);
    }
    return WEIR_OK;
}

/* Lays out the chosen matrices from `first` on that make one slab, and returns where they end. */
static size_t fill_slab(weir_gpu_arena *slab, const weir_tensor *tensors, const bool *holds,
                        size_t first, size_t n_tensors, uint64_t *addresses)
{
    size_t t = first;
    for (; t < n_tensors && slab->used < SLAB_BYTES; t++)
        if (holds[t] && is_matrix(&tensors[t]))
            addresses[t] = weir_gpu_take(slab, 1, payload(&tensors[t]));
    return t;
}

static void allocate_matrices(weir_gpu *gpu, const weir_tensor *tensors, const bool *holds,
                              size_t n_tensors)
{
    for (size_t first = 0; first < n_tensors && !gpu->queue.loss;) {
        weir_gpu_arena slab = {0};
        weir_device_memory memory;
        fill_slab(&slab, tensors, holds, first, n_tensors, gpu->address_of);
        if (!slab.used) return;
        if (weir_gpu_allocate(gpu, slab.used, false, &memory))
            weir_buffer_append(&gpu->slabs, &memory, sizeof memory);
        if (gpu->slabs.failed) weir_gpu_release(gpu, &memory);
        if (!memory.handle) weir_queue_lose(&gpu->queue, "refused memory");
        slab = (weir_gpu_arena){memory.address, 0};
        first = fill_slab(&slab, tensors, holds, first, n_tensors, gpu->address_of);
    }
}

/* Resident tensors lie in their order, in one mapping. */
static void import_matrices(weir_gpu *gpu, weir_trunk *trunk, const weir_tensor *tensors,
                            size_t n_tensors)
{
    const uint8_t *start = NULL, *end = NULL;
    for (const weir_tensor *t = tensors; t < tensors + n_tensors; t++) {
        if (!t->resident || !is_matrix(t)) continue;
        if (start && (uint64_t)(t->resident - start) + payload(t) > SLAB_BYTES) {
            weir_gpu_import(gpu, weir_trunk_memory(trunk), start, (uint64_t)(end - start));
            start = NULL;
        }
        if (!start) start = t->resident;
        end = t->resident + payload(t);
    }
    if (start) weir_gpu_import(gpu, weir_trunk_memory(trunk), start, (uint64_t)(end - start));
    for (const weir_tensor *t = tensors; t < tensors + n_tensors; t++)
        if (is_matrix(t))
            gpu->address_of[t - tensors] = weir_gpu_find(gpu, t->resident, payload(t));
}

weir_status weir_gpu_load_trunk(weir_gpu *gpu, weir_trunk *trunk, const weir_tensor *tensors,
                                const bool *holds, size_t n_tensors, const weir_progress *progress,
                                weir_error *err)
{
    gpu->vector_of = calloc(n_tensors, sizeof *gpu->vector_of);
    gpu->address_of = calloc(n_tensors, sizeof *gpu->address_of);
    if (!gpu->vector_of || !gpu->address_of || !weir_gpu_regions_new(gpu))
        return weir_fail_memory(err);
    if (!weir_gpu_allocate(gpu, weir_gpu_vector_bytes(tensors, n_tensors), false, &gpu->vectors))
        weir_queue_lose(&gpu->queue, "refused memory");
    lay_out_vectors(gpu, tensors, n_tensors);
    if (gpu->imports) {
        import_matrices(gpu, trunk, tensors, n_tensors);
        return WEIR_OK;
    }

    allocate_matrices(gpu, tensors, holds, n_tensors);
    uint64_t done = 0, total = 0;
    for (size_t t = 0; t < n_tensors; t++) total += gpu->address_of[t] ? payload(&tensors[t]) : 0;
    weir_status st = WEIR_OK;
    for (const weir_tensor *t = tensors; !st && !gpu->queue.loss && t < tensors + n_tensors; t++) {
        const uint64_t address = gpu->address_of[t - tensors];
        if (!address) continue;
        if (t->resident) weir_gpu_note_copy(gpu, t->resident, payload(t), address);
        if (!(st = send_tensor(gpu, trunk, t, address, err)))
            st = weir_report(progress, done += payload(t), total, err);
    }
    return st;
}

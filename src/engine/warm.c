/* Fills a new expert cache with what earlier runs used most, so that a conversation that is resumed
 * after a restart need not wait for the disk. A GPU takes the first of those, or all the experts if
 * it has room for them. */
#include "engine/model.h"

#include <stdlib.h>

#include "gpu/experts.h"

static int most_used_first(const void *a, const void *b)
{
    const uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x < y) - (x > y);
}

static void offer_to_gpu(weir_model *m, const weir_slot *slot, uint32_t record)
{
    const weir_description *d = &m->description;
    const weir_tensor *t = d->tensors;
    const uint8_t *data;
    if (!d->gpu || weir_cache_data(m->experts, slot, &data, NULL)) return;
    while (t->spec->role != WEIR_ROLE_EXPERTS || record - t->first_record >= t->storage.n_records)
        t++;
    const weir_expert expert = weir_tensor_expert(t, data);
    if (weir_gpu_expert_admit(d->gpu, t, record - t->first_record, &expert, &(weir_gpu_job){0}))
        weir_cache_give_up(m->experts, record);
}

weir_status weir_warm_cache(weir_model *m, const weir_progress *progress, weir_error *err)
{
    weir_buffer list = {0}; /* for each expert that has been used, its count above its record */
    const weir_description *d = &m->description;
    const weir_gpu_plan *gpu = &m->layout.gpu;
    const uint32_t *counts = weir_cache_policy(m->experts)->counts;
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        if (t->spec->role != WEIR_ROLE_EXPERTS) continue;
        for (uint32_t r = t->first_record; r < t->first_record + t->storage.n_records; r++)
            if (counts[r] || (gpu->holds_all_experts && gpu->is_theirs[t - d->tensors]))
                weir_buffer_append(&list, &(uint64_t){(uint64_t)counts[r] << 32 | r},
                                   sizeof(uint64_t));
    }
    weir_status st = weir_buffer_status(&list, err);
    uint64_t *used = (void *)list.data;
    const size_t n_used = st ? 0 : list.length / sizeof *used,
                 n = WEIR_MIN(n_used, m->layout.safe_slots + gpu->n_experts);
    if (n_used) qsort(used, n_used, sizeof *used, most_used_first);

    const uint64_t slot_bytes = m->layout.cache.slot_bytes;
    const size_t window = WEIR_MAX(WEIR_MIN(m->layout.cache.n_readers, m->layout.cache.n_slots), 1);
    weir_slot *slots[WEIR_MAX_READERS];
    for (size_t n_asked = 0, n_done = 0; n_done < (st ? n_asked : n); n_done++) {
        for (; !st && n_asked < WEIR_MIN(n, n_done + window); n_asked++)
            slots[n_asked % window] = weir_cache_pin(m->experts, (uint32_t)used[n_asked], 0);
        weir_slot *slot = slots[n_done % window];
        while (!weir_cache_landed(m->experts, slot)) weir_cache_wait(m->experts, &slot, 1);
        offer_to_gpu(m, slot, (uint32_t)used[n_done]);
        weir_cache_unpin(m->experts, slot);
        if (!st) st = weir_report(progress, (n_done + 1) * slot_bytes, n * slot_bytes, err);
    }
    weir_buffer_free(&list);
    m->loaded_bytes = weir_store_read_bytes(m->description.store);
    return st;
}

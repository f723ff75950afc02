#include "gpu/experts.h"

#include <stdlib.h>

#include "gpu/regions.h"

enum { MAX_SLABS = 256, CANDIDATES = 32 };

typedef struct {
    uint32_t record;
    uint64_t turn; /* in which it was last used */
} slot;

struct weir_gpu_experts {
    const weir_tensor *tensors;
    const bool *takes;
    size_t n_tensors;
    const weir_lfru *policy;
    uint64_t slot_bytes;
    uint32_t n_experts, slab_slots;
    weir_device_memory slabs[MAX_SLABS];
    uint32_t n_slabs, n_slots;
    uint32_t n_filled;   /* the first slots */
    uint64_t refused_at; /* the device's used bytes when a slab was last refused, or UINT64_MAX */
    uint32_t *slot_of;   /* [record] 1 + its slot, or 0 */
    slot *slots;
    uint32_t hand;
    uint64_t turn;
    weir_device_memory directory; /* [record] jobs */
    bool is_listed;               /* there */
};

weir_gpu_job weir_gpu_expert_layout(weir_gpu_arena *arena, const weir_tensor *t)
{
    weir_gpu_job job = {0};
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        const weir_gpu_weights w = weir_gpu_weights_layout(
            arena, t->storage.format, weir_spec_rows(t->spec, m), weir_spec_cols(t->spec, m));
        job.weights[m] = w.values;
        job.scales[m] = w.scales;
    }
    if (weir_format_is_tiled(t->storage.format))
        job.gains = weir_gpu_floats(arena, 1, t->spec->rows);
    return job;
}

static uint64_t gain_bytes(const weir_expert *expert)
{
    return expert->gains ? expert->matrices[WEIR_GATE].rows * sizeof(float) : 0;
}

void weir_gpu_send_expert(weir_gpu *gpu, const weir_gpu_job *to, const weir_expert *expert)
{
    weir_queue_send(&gpu->queue, to->gains, expert->gains, gain_bytes(expert));
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        if (m || expert->gains) weir_queue_beside(&gpu->queue);
        weir_gpu_send_matrix(gpu, (weir_gpu_weights){to->weights[m], to->scales[m]},
                             &expert->matrices[m]);
    }
}

bool weir_gpu_find_expert(weir_gpu *gpu, const weir_expert *expert, weir_gpu_job *job)
{
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        const weir_gpu_weights w = weir_gpu_find_matrix(gpu, &expert->matrices[m]);
        if (!w.values) return false;
        job->weights[m] = w.values;
        job->scales[m] = w.scales;
    }
    job->gains = weir_gpu_find(gpu, expert->gains, gain_bytes(expert));
    return job->gains || !expert->gains;
}

uint64_t weir_gpu_slot_bytes(const weir_tensor *tensors, const bool *takes, size_t n_tensors,
                             uint32_t *n_experts)
{
    uint64_t bytes = *n_experts = 0;
    for (size_t t = 0; t < n_tensors; t++) {
        if (!takes[t] || tensors[t].spec->role != WEIR_ROLE_EXPERTS) continue;
        weir_gpu_arena one = {0};
        weir_gpu_expert_layout(&one, &tensors[t]);
        bytes = WEIR_MAX(bytes, one.used);
        *n_experts += tensors[t].storage.n_records;
    }
    return bytes;
}

bool weir_gpu_experts_new(weir_gpu *gpu, const weir_tensor *tensors, const bool *takes,
                          size_t n_tensors, const weir_lfru *policy)
{
    weir_gpu_experts *e = gpu->experts = calloc(1, sizeof *e);
    if (!e) return false;
    *e = (weir_gpu_experts){tensors, takes, n_tensors, policy, .refused_at = UINT64_MAX};
    e->slot_bytes = weir_gpu_slot_bytes(tensors, takes, n_tensors, &e->n_experts);
    if (e->n_experts)
        e->slab_slots = (uint32_t)(gpu->limit_bytes / (MAX_SLABS / 2) / e->slot_bytes + 1);
    e->slot_of = calloc(policy->n_records, sizeof *e->slot_of);
    e->slots = calloc(e->n_experts + 1, sizeof *e->slots);
    return e->slot_of && e->slots;
}

bool weir_gpu_experts_shrink(weir_gpu *gpu)
{
    weir_gpu_experts *e = gpu->experts;
    if (!e || !e->n_slabs) return false;
    weir_gpu_release(gpu, &e->slabs[--e->n_slabs]);
    e->n_slots = e->n_slabs * e->slab_slots;
    while (e->n_filled > e->n_slots) e->slot_of[e->slots[--e->n_filled].record] = 0;
    e->is_listed = false;
    gpu->expert_bytes = e->n_filled * e->slot_bytes;
    return true;
}

void weir_gpu_experts_free(weir_gpu *gpu)
{
    weir_gpu_experts *e = gpu->experts;
    if (!e) return;
    while (weir_gpu_experts_shrink(gpu)) continue;
    weir_gpu_release(gpu, &e->directory);
    free(e->slot_of);
    free(e->slots);
    free(e);
    gpu->experts = NULL;
}

const uint32_t *weir_gpu_held_experts(const weir_gpu *gpu)
{
    return gpu->experts ? gpu->experts->slot_of : NULL;
}

void weir_gpu_experts_turn(weir_gpu *gpu)
{
    if (gpu->experts) gpu->experts->turn++;
}

static weir_gpu_job use_slot(weir_gpu_experts *e, const weir_tensor *tensor, uint32_t index)
{
    e->slots[index].turn = e->turn;
    weir_gpu_arena room = {e->slabs[index / e->slab_slots].address,
                           index % e->slab_slots * e->slot_bytes};
    return weir_gpu_expert_layout(&room, tensor);
}

bool weir_gpu_expert_held(weir_gpu *gpu, const weir_tensor *tensor, uint32_t expert,
                          weir_gpu_job *job)
{
    weir_gpu_experts *e = gpu->experts;
    const uint32_t place = e ? e->slot_of[tensor->first_record + expert] : 0;
    if (place) *job = use_slot(e, tensor, place - 1);
    return place;
}

/* A refusal stands until something is freed. */
static void grow(weir_gpu *gpu)
{
    weir_gpu_experts *e = gpu->experts;
    const uint32_t n = WEIR_MIN(e->slab_slots, e->n_experts - e->n_slots);
    if (e->n_slabs == MAX_SLABS || gpu->used_bytes >= e->refused_at) return;
    const bool has_more = weir_gpu_allocate(gpu, n * e->slot_bytes, true, &e->slabs[e->n_slabs]);
    e->refused_at = has_more ? UINT64_MAX : gpu->used_bytes;
    e->n_slabs += has_more;
    e->n_slots += has_more ? n : 0;
}

/* The least used of the next few, if a record is used half as much again: sending one takes as long
 * as applying it several times from RAM. UINT32_MAX if there is none. */
static uint32_t choose_victim(weir_gpu_experts *e, uint32_t record)
{
    const uint32_t *counts = e->policy->counts;
    uint32_t victim = UINT32_MAX, least = weir_saturating_sub(counts[record], 4) * 2 / 3;
    for (uint32_t i = 0; i < WEIR_MIN(CANDIDATES, e->n_filled); i++) {
        e->hand = (e->hand + 1) % e->n_filled;
        const slot *s = &e->slots[e->hand];
        if (s->turn == e->turn || counts[s->record] >= least) continue;
        least = counts[s->record];
        victim = e->hand;
    }
    return victim;
}

bool weir_gpu_expert_admit(weir_gpu *gpu, const weir_tensor *tensor, uint32_t expert,
                           const weir_expert *weights, weir_gpu_job *job)
{
    weir_gpu_experts *e = gpu->experts;
    if (!e || !e->takes[tensor - e->tensors]) return false;
    const uint32_t record = tensor->first_record + expert;
    if (e->n_filled == e->n_slots) grow(gpu);
    const uint32_t index = e->n_filled < e->n_slots ? e->n_filled : choose_victim(e, record);
    if (index == UINT32_MAX) return false;
    if (index == e->n_filled)
        gpu->expert_bytes = ++e->n_filled * e->slot_bytes;
    else
        e->slot_of[e->slots[index].record] = 0;
    e->slots[index].record = record;
    e->slot_of[record] = index + 1;
    *job = use_slot(e, tensor, index);
    weir_gpu_send_expert(gpu, job, weights);
    return true;
}

static void list_experts(weir_gpu *gpu, const weir_tensor *t)
{
    weir_gpu_job job = {0};
    const uint64_t to = gpu->experts->directory.address + t->first_record * sizeof job;
    uint8_t *jobs = weir_queue_outgoing(&gpu->queue, to, t->storage.n_records * sizeof job);
    for (uint32_t expert = 0; jobs && expert < t->storage.n_records; expert++) {
        weir_gpu_expert_held(gpu, t, expert, &job);
        job.expert = expert;
        memcpy(jobs + expert * sizeof job, &job, sizeof job);
    }
}

uint64_t weir_gpu_expert_directory(weir_gpu *gpu, const weir_tensor *tensor)
{
    weir_gpu_experts *e = gpu->experts;
    if (!e || e->n_filled < e->n_experts) return 0;
    if (!e->directory.handle &&
        !weir_gpu_allocate(gpu, e->policy->n_records * sizeof(weir_gpu_job), true, &e->directory))
        return 0;
    for (size_t t = 0; !e->is_listed && t < e->n_tensors; t++)
        if (e->takes[t] && e->tensors[t].spec->role == WEIR_ROLE_EXPERTS)
            list_experts(gpu, &e->tensors[t]);
    e->is_listed = true;
    return e->directory.address + tensor->first_record * sizeof(weir_gpu_job);
}

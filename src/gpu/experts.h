/* The experts that the device holds. They have whatever memory is left, in slabs that give way to
 * other needs. Which ones stay follows the counts of the cache in RAM. */
#ifndef WEIR_GPU_EXPERTS_H
#define WEIR_GPU_EXPERTS_H

#include "gpu/products.h"

/* Room for one of a tensor's experts. Only the job's addresses are set. */
weir_gpu_job weir_gpu_expert_layout(weir_gpu_arena *arena, const weir_tensor *tensor);
void weir_gpu_send_expert(weir_gpu *gpu, const weir_gpu_job *to, const weir_expert *expert);
/* False unless the device can read all of it where it lies. */
bool weir_gpu_find_expert(weir_gpu *gpu, const weir_expert *expert, weir_gpu_job *job);

/* Of the largest among the experts that `takes` marks, which it also counts. */
uint64_t weir_gpu_slot_bytes(const weir_tensor *tensors, const bool *takes, size_t n_tensors,
                             uint32_t *n_experts);

/* `takes[tensor]` marks the experts that may be held; all three arrays must outlive the device.
 * False without memory. */
bool weir_gpu_experts_new(weir_gpu *gpu, const weir_tensor *tensors, const bool *takes,
                          size_t n_tensors, const weir_lfru *policy);
void weir_gpu_experts_free(weir_gpu *gpu);

/* Frees a slab. False if there is none. */
bool weir_gpu_experts_shrink(weir_gpu *gpu);

/* [record], not 0 for those that it holds; NULL if it never holds any. */
const uint32_t *weir_gpu_held_experts(const weir_gpu *gpu);

/* Starts a layer: the experts that the next two give stay until this is called again. */
void weir_gpu_experts_turn(weir_gpu *gpu);
bool weir_gpu_expert_held(weir_gpu *gpu, const weir_tensor *tensor, uint32_t expert,
                          weir_gpu_job *job);
/* Sends an expert and keeps it, if there is room or one that is clearly less used can go. */
bool weir_gpu_expert_admit(weir_gpu *gpu, const weir_tensor *tensor, uint32_t expert,
                           const weir_expert *weights, weir_gpu_job *job);

/* Once it holds every expert of the model: a job for each of this tensor's. Otherwise 0. */
uint64_t weir_gpu_expert_directory(weir_gpu *gpu, const weir_tensor *tensor);

#endif

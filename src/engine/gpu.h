/* A model's use of its GPU: loading it, keeping contexts' twins in step, and going on without it.
 * All but the first two need the model's lock. */
#ifndef WEIR_ENGINE_GPU_H
#define WEIR_ENGINE_GPU_H

#include "engine/step.h"

/* Once the trunk is open. If the device fails it is lost, which is no error. */
weir_status weir_model_load_gpu(weir_model *model, const weir_progress *progress, weir_error *err);

/* Adds the GPU's counters. */
void weir_model_count_gpu(const weir_model *model, weir_stats *stats);

/* The GPU that runs blocks, or NULL. On finding it lost, this hands its work to the CPU. */
weir_gpu *weir_model_gpu(weir_model *model);

/* The most rows of a step that can run while others hold their part of its scratch. */
uint32_t weir_model_gpu_rows(const weir_model *model, uint32_t most);

/* Readies a chunk's twin for a step on `gpu`, once its context has its pages. For a step on the CPU
 * that is NULL, and the twin goes. */
weir_status weir_ready_twin(const weir_chunk *chunk, weir_gpu *gpu, weir_error *err);

/* Brings the context's own recurrent state up to its length. Call it before reading that. */
void weir_context_catch_up(weir_context *context);

#endif

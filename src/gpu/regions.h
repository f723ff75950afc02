/* Ranges of RAM that the device can read without their being sent: those that it has imported, and
 * those of which it keeps a copy. An import that is refused costs only speed. */
#ifndef WEIR_GPU_REGIONS_H
#define WEIR_GPU_REGIONS_H

#include "gpu/gpu.h"

/* False without memory. */
bool weir_gpu_regions_new(weir_gpu *gpu);
void weir_gpu_regions_free(weir_gpu *gpu);

/* These two are for bytes that never change. An import lies within `mapping`. */
void weir_gpu_note_copy(weir_gpu *gpu, const uint8_t *start, uint64_t bytes, uint64_t address);
void weir_gpu_import(weir_gpu *gpu, weir_arena mapping, const uint8_t *start, uint64_t bytes);

/* Imports the cache's slots when they are first needed, and lets go of them before it shrinks. The
 * device must finish with a slot before that is unpinned. */
void weir_gpu_import_cache(weir_gpu *gpu, weir_cache *cache, uint64_t slot_bytes);

/* The range's address, or 0. */
uint64_t weir_gpu_find(weir_gpu *gpu, const void *start, uint64_t bytes);

#endif

/* A bump allocator that can also just count. One layout function, run on a counting arena and then
 * on a real one, both plans and allocates, so the two cannot disagree. */
#ifndef WEIR_BASE_ARENA_H
#define WEIR_BASE_ARENA_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *base;     /* page-aligned; NULL counts only */
    uint64_t used;     /* sticks at UINT64_MAX on overflow */
    uint64_t capacity; /* of `base` */
} weir_arena;

/* `count` items of `item_bytes`, unset, on a cache line. NULL when counting. */
void *weir_arena_take(weir_arena *arena, uint64_t count, uint64_t item_bytes);

/* Makes the next allocation start on a multiple of `alignment`. */
void weir_arena_align(weir_arena *arena, uint64_t alignment);

float *weir_arena_f32(weir_arena *arena, uint64_t rows, uint64_t cols);

#endif

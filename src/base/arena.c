#include "base/arena.h"

#include <assert.h>

#include "base/numbers.h"

enum { CACHE_LINE = 64 };

void weir_arena_align(weir_arena *arena, uint64_t alignment)
{
    arena->used =
        weir_saturating_add(arena->used, (alignment - arena->used % alignment) % alignment);
}

void *weir_arena_take(weir_arena *arena, uint64_t count, uint64_t item_bytes)
{
    weir_arena_align(arena, CACHE_LINE);
    const uint64_t start = arena->used;
    arena->used = weir_saturating_add(start, weir_saturating_mul(count, item_bytes));
    if (!arena->base) return NULL;
    assert(arena->used <= arena->capacity);
    return arena->base + start;
}

float *weir_arena_f32(weir_arena *arena, uint64_t rows, uint64_t cols)
{
    return weir_arena_take(arena, weir_saturating_mul(rows, cols), sizeof(float));
}

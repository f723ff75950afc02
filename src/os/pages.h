/* Large allocations, straight from the system. They start as zeros and cost RAM once touched. */
#ifndef WEIR_OS_PAGES_H
#define WEIR_OS_PAGES_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/status.h"

enum {
    WEIR_PAGE_BYTES = 16384,        /* the largest ordinary page among the targets */
    WEIR_HUGE_PAGE_BYTES = 2 << 20, /* anything at least this large asks for huge pages */
};

/* Gives an arena that has been counted the memory it counted, and empties it. */
weir_status weir_arena_map(weir_arena *arena, weir_error *err);
void weir_arena_unmap(weir_arena *arena);

/* Returns the RAM behind the whole pages of a range. Its contents are lost, and it must be
 * retaken before it is used again, which the system may refuse. */
void weir_pages_release(void *start, size_t bytes);
bool weir_pages_retake(void *start, size_t bytes);

/* Keeps a range out of swap, if the system allows that much. */
bool weir_pages_lock(void *start, size_t bytes);

#endif

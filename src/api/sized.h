/* Copies the public structs that can grow, whose first field is the caller's sizeof. */
#ifndef WEIR_API_SIZED_H
#define WEIR_API_SIZED_H

#include "base/status.h"

/* Fills `ours` from `theirs`, which may be NULL. Fields that the caller lacks become zero; fields
 * that we lack must be zero. `type` names the struct in messages. */
weir_status weir_sized_read(void *ours, size_t our_size, const void *theirs, const char *type,
                            weir_error *err);

/* Refuses a struct to be filled whose size has not been set. */
weir_status weir_sized_check(const void *theirs, const char *type, weir_error *err);

/* Fills as much of `theirs` as its size says, and zeroes any fields that we lack. */
void weir_sized_write(void *theirs, const void *ours, size_t our_size);

#endif

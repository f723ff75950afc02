/* What the tests ask of the system. */
#ifndef WEIR_TESTS_SYSTEM_H
#define WEIR_TESTS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the library reads /proc and /sys, which a test can then mock. */
extern const bool system_has_proc;

/* Whether the system gives the page that holds `data` any memory. */
bool is_in_ram(const void *data);

/* As malloc, but out of fault_alloc's reach. */
void *allocate_unwatched(size_t bytes);

/* NULL if the library does not load, or lacks the symbol. It stays loaded. */
void *find_symbol(const char *library, const char *symbol);

#endif

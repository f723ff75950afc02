/* Stands between the test program and malloc, calloc, realloc, mmap and pthread_create. */
#ifndef WEIR_TESTS_FAULT_ALLOC_H
#define WEIR_TESTS_FAULT_ALLOC_H

#include <stddef.h>

#include "support/fault.h"

/* Skips the running test where the linker cannot wrap those functions. */
fault_trigger *fault_alloc_trigger(void);

/* Bytes asked for so far, freed or not. */
size_t fault_alloc_asked(void);

/* Bytes mapped and not yet unmapped. The leak sanitizer does not see these. */
size_t fault_alloc_mapped(void);

#endif

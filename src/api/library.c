/* The public functions that belong to no object. */
#include <stdlib.h>

#include "kernels/kernels.h"

const char *weir_version(void) { return WEIR_VERSION; }

const char *weir_best_kernels(void) { return weir_kernels_at(0)->name; }

void weir_free(void *memory) { free(memory); }

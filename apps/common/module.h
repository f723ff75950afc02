/* Loads the GPU's module, which then stays. */
#ifndef WEIR_COMMON_MODULE_H
#define WEIR_COMMON_MODULE_H

#include "weir.h"

/* Returns NULL, or why there is no driver. Call it before any thread starts. */
const char *load_gpu_module(const weir_gpu_driver **driver);

#endif

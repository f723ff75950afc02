/* --gpu, and what commands show of a GPU. */
#ifndef WEIR_CLI_GPU_H
#define WEIR_CLI_GPU_H

#include "results.h"

value_parser parse_gpu; /* gpu_choice. It loads the module */

/* Nothing, for a plan without a GPU. */
void show_gpu_plan(results *out, const weir_plan *plan);

#endif

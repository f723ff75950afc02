/* Shares out a GPU's memory. It goes first to a step's scratch and one context's state, without
 * which nothing runs there; then to the trunk, which every token uses whole; and last to experts.
 */
#ifndef WEIR_PLAN_GPU_PLAN_H
#define WEIR_PLAN_GPU_PLAN_H

#include "plan/description.h"

/* Opens the device that the options ask for, and checks it. It is left NULL, with a notice, if it
 * fails or would gain nothing. */
weir_status weir_description_open_gpu(weir_description *description, const weir_options *options,
                                      weir_error *err);

typedef struct {
    /* [tensor], or NULL without a GPU: */
    bool *is_theirs;    /* only blocks on the device use it */
    bool *holds;        /* the device keeps a copy */
    bool *only_there;   /* both, so RAM need not */
    uint32_t most_rows; /* of a step */
    bool lends_nothing; /* its scratch is RAM, and for no more rows than the model's own */
    uint32_t n_experts; /* that it has room for */
    bool holds_all_experts;
    uint64_t host_bytes; /* of RAM that it takes, but for scratch and state */
} weir_gpu_plan;

/* Also sets the figures for a GPU, from their `context_size`. False without memory; free it in any
 * case. */
bool weir_gpu_plan_init(weir_gpu_plan *plan, const weir_description *description,
                        const weir_ops *ops, uint32_t least_rows, weir_plan *figures);
void weir_gpu_plan_free(weir_gpu_plan *plan);

#endif

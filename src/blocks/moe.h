/* A mixture-of-experts block: routed experts, which may work in a narrower latent space, and shared
 * ones, which run while the routed ones are being read. */
#ifndef WEIR_BLOCKS_MOE_H
#define WEIR_BLOCKS_MOE_H

#include "blocks/router.h"

typedef struct {
    weir_router router; /* but for its tensors */
    uint32_t hidden;
    uint64_t shared_hidden; /* 0: no shared experts */
    uint32_t latent_width;  /* 0: experts work at the model's width */
    bool latent_norm;
    weir_activation activation;

    /* Published names. A '#' stands for an expert's number; without one, a tensor holds all experts
     * in turn, and if gate and up have the same name, each expert's gate rows and then its up rows.
     */
    const char *router_name, *bias_name; /* the bias's may be NULL */
    const char *expert_names[WEIR_EXPERT_MATRICES];
} weir_moe_config;

void weir_add_moe(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_moe_config *config);

/* Lossy: makes every MoE block choose at most `n_active` experts. */
void weir_limit_active_experts(weir_blueprint *bp, uint32_t n_active);

#endif

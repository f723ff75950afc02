/* A mixture-of-experts block: routed experts, which may work in a narrower latent space, and shared
 * ones, which run while the routed ones are being read. */
#ifndef WEIR_BLOCKS_MOE_H
#define WEIR_BLOCKS_MOE_H

#include "blocks/experts.h"
#include "blocks/lookahead.h"

/* Published names, within the block's scope. NULL does without that tensor. */
typedef struct {
    const char *router, *router_bias, *logit_bias, *router_norm, *expert_scales;
    const char *router_table; /* of each token's experts */
    /* A '#' stands for an expert's number; without one, a tensor holds all experts in turn, and if
     * gate and up have the same name, each expert's gate rows and then its up rows. */
    const char *experts[WEIR_EXPERT_MATRICES];
    const char
        *input_norm; /* the routed experts', in place of the block's; not with a latent space */
    const char *sum_norm; /* of the routed experts' weighted sum */
    const char *paired_biases, *apart_biases[2], *down_biases; /* as in a weir_experts */
    const char *shared_scope;
    const char *shared[WEIR_EXPERT_MATRICES]; /* if they are not transformers' */
    const char *shared_norm, *shared_gate; /* of the shared experts' result; a sigmoid's weights */
} weir_moe_names;

typedef struct {
    weir_router router; /* but for its tensors */
    uint32_t hidden;
    uint64_t shared_hidden; /* 0: no shared experts */
    uint32_t latent_width;  /* 0: experts work at the model's width */
    weir_activation activation;
    weir_moe_names names;
} weir_moe_config;

/* The names that transformers gives experts. */
#define WEIR_SEPARATE_EXPERTS                                                                      \
    {                                                                                              \
        "experts.#.gate_proj.weight", "experts.#.up_proj.weight", "experts.#.down_proj.weight"     \
    }
#define WEIR_FUSED_EXPERTS                                                                         \
    {                                                                                              \
        "experts.gate_up_proj", "experts.gate_up_proj", "experts.down_proj"                        \
    }

typedef struct {
    weir_block base;
    weir_router router;
    bool router_has_norm; /* otherwise its norm is the block's */
    weir_experts experts;
    weir_mlp shared;
    weir_norm input_norm, sum_norm, shared_norm;
    weir_tensor_id latent_down, latent_up, shared_gate;
    weir_target next; /* the next MoE block; zero in the last */
} weir_moe_block;

extern const weir_block_ops weir_moe_ops;

/* NULL for a block of another kind. */
static inline const weir_moe_block *weir_as_moe(const weir_block *block)
{
    return block->ops == &weir_moe_ops ? (const weir_moe_block *)block : NULL;
}

/* Tells the segments' observers. */
void weir_show_routes(const weir_moe_block *block, const weir_step *step,
                      const weir_routes *routes);

void weir_add_moe(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_moe_config *config);

/* Lossy: makes every MoE block choose at most `n_active` experts. */
void weir_limit_active_experts(weir_blueprint *bp, uint32_t n_active);

#endif

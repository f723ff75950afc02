/* IBM's GraniteMoE: Llama's attention, softmax routing over fused experts, and four multipliers. */
#include "blocks/moe.h"
#include "blocks/residual.h"
#include "families/family.h"

void weir_family_granitemoe(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    weir_family_begin(config, "", weir_config_flag(config, "tie_word_embeddings", false));
    weir_config_choice(config, "hidden_act", "silu");
    bp->embedding_scale = weir_config_real(config, "embedding_multiplier", 1);
    bp->residual_scale = weir_config_real(config, "residual_multiplier", 1);
    bp->logit_scale = 1 / weir_config_positive(config, "logits_scaling", 1);
    weir_gqa_config gqa = weir_family_gqa(config);
    gqa.scale = weir_config_positive(config, "attention_multiplier", 1);

    weir_moe_config moe = {
        .router = {.softmax = true, .renormalise = true, .scale = 1},
        .router_name = "router.layer.weight",
        .expert_names = {"input_linear.weight", "input_linear.weight", "output_linear.weight"},
    };
    moe.hidden = weir_config_count(config, "intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    weir_family_count_experts(config, "num_local_experts", "num_experts_per_tok", &moe.router);

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, "", layer);
        weir_add_gqa(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", &gqa);
        weir_add_moe(bp, weir_add_reading(bp, "post_attention_layernorm.weight"),
                     "block_sparse_moe.", &moe);
    }
    weir_blueprint_enter(bp, WEIR_LAYER_OUTER, "%s", "");
    weir_family_end(bp, weir_add_reading(bp, "model.norm.weight"));
}

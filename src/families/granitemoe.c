/* IBM's GraniteMoE: Llama's attention, softmax routing over fused experts, and four multipliers. */
#include "blocks/residual.h"
#include "families/family.h"
#include "families/parts.h"

void weir_family_granitemoe(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    const weir_frame frame = {.tied = weir_config_flag(config, "tie_word_embeddings", false)};
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    bp->embedding_scale = weir_config_real(config, "embedding_multiplier", 1);
    bp->residual_scale = weir_config_real(config, "residual_multiplier", 1);
    bp->logit_scale = 1 / weir_config_positive(config, "logits_scaling", 1);
    weir_gqa_config gqa = weir_family_gqa(config);
    gqa.scale = weir_config_positive(config, "attention_multiplier", 1);

    weir_moe_config moe = {
        .router = weir_family_softmax_router(config, "num_local_experts", "num_experts_per_tok"),
        .names = {
            .router = "router.layer.weight",
            .experts = {"input_linear.weight", "input_linear.weight", "output_linear.weight"}}};
    moe.hidden = weir_family_dense_hidden(config);

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        weir_add_gqa(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", &gqa);
        weir_add_moe(bp, weir_add_reading(bp, "post_attention_layernorm.weight"),
                     "block_sparse_moe.", &moe);
    }
    weir_family_end(bp, frame, NULL);
}

/* Dense Llama-style models. */
#include "blocks/mlp.h"
#include "blocks/residual.h"
#include "families/family.h"

void weir_family_llama(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    weir_family_begin(config, "", weir_config_flag(config, "tie_word_embeddings", false));
    weir_config_choice(config, "hidden_act", "silu");
    const weir_gqa_config gqa = weir_family_gqa(config);
    const uint32_t hidden =
        weir_config_count(config, "intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, "", layer);
        weir_add_gqa(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", &gqa);
        weir_add_mlp(bp, weir_add_reading(bp, "post_attention_layernorm.weight"), "mlp.", hidden,
                     (weir_activation){0});
    }
    weir_blueprint_enter(bp, WEIR_LAYER_OUTER, "%s", "");
    weir_family_end(bp, weir_add_reading(bp, "model.norm.weight"));
}

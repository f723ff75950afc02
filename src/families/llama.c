/* Dense Llama-style models. */
#include "blocks/mlp.h"
#include "blocks/residual.h"
#include "families/family.h"
#include "families/parts.h"

void weir_family_llama(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    const weir_frame frame = {.tied = weir_config_flag(config, "tie_word_embeddings", false)};
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    const weir_gqa_config gqa = weir_family_gqa(config);
    const uint32_t hidden = weir_family_dense_hidden(config);

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        weir_add_gqa(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", &gqa);
        weir_add_mlp(bp, weir_add_reading(bp, "post_attention_layernorm.weight"), "mlp.", hidden,
                     (weir_activation){0});
    }
    weir_family_end(bp, frame, NULL);
}

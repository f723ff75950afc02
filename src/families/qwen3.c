/* Alibaba's Qwen3: Llama with a norm on each query and key head, dense or with experts. */
#include "blocks/mlp.h"
#include "blocks/residual.h"
#include "families/family.h"
#include "families/parts.h"

static weir_moe_config read_moe(weir_config config)
{
    weir_config_forbid(config, "mlp_only_layers");
    weir_config_count(config, "decoder_sparse_step", 1, 1);
    /* transformers saves the count under the second name. */
    const char *all_key =
        weir_config_has(config, "num_local_experts") ? "num_local_experts" : "num_experts";
    weir_moe_config moe = {.router =
                               weir_family_softmax_router(config, all_key, "num_experts_per_tok"),
                           .names = {.router = "gate.weight", .experts = WEIR_SEPARATE_EXPERTS}};
    moe.router.renormalise = weir_config_flag(config, "norm_topk_prob", false);
    moe.hidden = weir_config_count(config, "moe_intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    return moe;
}

static void build(weir_config config, bool has_experts)
{
    weir_blueprint *bp = config.blueprint;
    const weir_frame frame = {.tied = weir_config_flag(config, "tie_word_embeddings", false),
                              .has_windows = true};
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    weir_config_forbid(config, "use_sliding_window");
    weir_config_forbid(config, "per_layer_config");
    weir_gqa_config gqa = weir_family_heads(config, has_experts ? 0 : 128);
    gqa.norms_keys = true;
    gqa.rope = weir_family_rope(config, weir_family_rope_settings(config),
                                (weir_rope_rules){"default", 10000, 0}, gqa.head_width);
    const weir_moe_config moe = has_experts ? read_moe(config) : (weir_moe_config){0};

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        weir_family_is_full_layer(config, layer, "", 1); /* refuses any other type */
        weir_add_gqa(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", &gqa);
        const weir_reading reading = weir_add_reading(bp, "post_attention_layernorm.weight");
        if (has_experts)
            weir_add_moe(bp, reading, "mlp.", &moe);
        else
            weir_add_mlp(bp, reading, "mlp.", weir_family_dense_hidden(config),
                         (weir_activation){0});
    }
    weir_family_end(bp, frame, NULL);
    bp->sampling.temperature = 0.6F;
    bp->sampling.top_p = 0.95F;
    bp->sampling.top_k = 20;
}

void weir_family_qwen3(weir_config config) { build(config, false); }
void weir_family_qwen3_moe(weir_config config) { build(config, true); }

/* OpenAI's gpt-oss: attention with sinks over a short window or over everything, and experts with a
 * clamped activation. Every projection has a bias. */
#include "blocks/residual.h"
#include "families/family.h"
#include "families/parts.h"

/* hidden_act says silu, which is not what the publisher's code runs. */
static weir_moe_config read_moe(weir_config config)
{
    weir_moe_config moe = {
        .router = weir_family_softmax_router(config, "num_local_experts", "num_experts_per_tok"),
        .activation = {.limit = weir_config_positive(config, "swiglu_limit", 7),
                       .slope = 1.702F,
                       .up_offset = 1},
        .names = {.router = "router.weight",
                  .logit_bias = "router.bias",
                  .experts = {"experts.gate_up_proj_blocks", "experts.gate_up_proj_blocks",
                              "experts.down_proj_blocks"},
                  .paired_biases = "experts.gate_up_proj_bias",
                  .down_biases = "experts.down_proj_bias"}};
    if (config.blueprint->gguf_layout) {
        moe.names.paired_biases = NULL;
        moe.names.apart_biases[WEIR_GATE] = "experts.gate_proj_bias";
        moe.names.apart_biases[WEIR_UP] = "experts.up_proj_bias";
    }
    moe.hidden = weir_family_dense_hidden(config);
    return moe;
}

void weir_family_gpt_oss(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    const weir_frame frame = {.tied = weir_config_flag(config, "tie_word_embeddings", false),
                              .has_windows = true,
                              .reads = "attention_bias swiglu_limit"};
    weir_family_begin(config, frame);
    bp->epsilon = weir_config_positive(config, "rms_norm_eps", 1e-5F);
    weir_config_forbid(config, "per_layer_config");
    weir_gqa_config gqa = weir_family_heads(config, 64);
    gqa.biased = weir_config_flag(config, "attention_bias", true);
    gqa.has_sinks = true;
    gqa.rope = weir_family_rope(config, weir_family_rope_settings(config),
                                (weir_rope_rules){"default yarn", 150000, 0}, gqa.head_width);
    const uint32_t window = weir_config_count(config, "sliding_window", 128, INT32_MAX);
    const weir_moe_config moe = read_moe(config);

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        gqa.window = weir_family_is_full_layer(config, layer, "sliding_attention", 2) ? 0 : window;
        weir_add_gqa(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", &gqa);
        weir_add_moe(bp, weir_add_reading(bp, "post_attention_layernorm.weight"), "mlp.", &moe);
    }
    weir_family_end(bp, frame, NULL);
    bp->sampling.temperature = 1;
}

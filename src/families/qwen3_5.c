/* Alibaba's Qwen3.5 and Qwen3.6, text only: Gated DeltaNet and gated attention, with experts and a
 * gated shared one, or with a dense network. */
#include "families/qwen3_5.h"

#include "blocks/join.h"
#include "blocks/mlp.h"
#include "blocks/residual.h"
#include "families/family.h"

weir_delta_config weir_qwen_delta(weir_config config)
{
    weir_delta_config delta = {.silu_gate = true, .tiles_keys = config.blueprint->gguf_layout};
    delta.n_heads = weir_config_count(config, "linear_num_value_heads", 32, WEIR_MAX_HEADS);
    delta.n_key_heads = weir_config_count(config, "linear_num_key_heads", 16, WEIR_MAX_HEADS);
    if (delta.n_heads % delta.n_key_heads)
        weir_config_refuse(config, "linear_num_key_heads", "it must divide linear_num_value_heads");
    delta.key_width = weir_config_count(config, "linear_key_head_dim", 128, WEIR_MAX_HEAD_WIDTH);
    delta.value_width =
        weir_config_count(config, "linear_value_head_dim", 128, WEIR_MAX_HEAD_WIDTH);
    delta.n_taps = weir_config_count(config, "linear_conv_kernel_dim", 4, WEIR_MAX_TAPS);
    return delta;
}

/* Text has the same position on all three axes of the rotation, so the mrope keys change nothing.
 */
weir_gqa_config weir_qwen_attention(weir_config config)
{
    weir_config_require(config, "attn_output_gate");
    weir_gqa_config gqa = weir_family_heads(config, 256);
    gqa.norms_keys = gqa.gated = true;
    gqa.rope =
        weir_family_rope(config, weir_family_rope_settings(config),
                         (weir_rope_rules){"default linear yarn", 10000, 0.25F}, gqa.head_width);
    return gqa;
}

weir_moe_config weir_qwen_moe(weir_config config)
{
    weir_config_require(config, "norm_topk_prob");
    weir_config_forbid(config, "mlp_only_layers");
    weir_config_count(config, "decoder_sparse_step", 1, 1);
    weir_moe_config moe = {
        .router = weir_family_softmax_router(config, "num_experts", "num_experts_per_tok"),
        .names = {.router = "gate.weight",
                  .experts = WEIR_FUSED_EXPERTS,
                  .shared_scope = "shared_expert.",
                  .shared_gate = "shared_expert_gate.weight"}};
    moe.hidden = weir_config_count(config, "moe_intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    moe.shared_hidden =
        weir_config_count(config, "shared_expert_intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    return moe;
}

/* `moe` is NULL in a dense model. */
static void add_feed_forward(weir_config config, const weir_moe_config *moe)
{
    weir_blueprint *bp = config.blueprint;
    const weir_reading reading = weir_add_reading(bp, "post_attention_layernorm.weight");
    if (moe)
        weir_add_moe(bp, reading, "mlp.", moe);
    else
        weir_add_mlp(bp, reading, "mlp.", weir_family_dense_hidden(config), (weir_activation){0});
}

static void add_draft_head(weir_config config, weir_frame frame, const weir_gqa_config *gqa,
                           const weir_moe_config *moe)
{
    weir_blueprint *bp = config.blueprint;
    weir_blueprint_enter(bp, bp->n_layers, "mtp.");
    weir_add_join(bp, &(weir_join_names){"pre_fc_norm_embedding.weight",
                                         "pre_fc_norm_hidden.weight", "fc.weight", NULL});
    weir_blueprint_enter(bp, bp->n_layers, "mtp.layers.0.");
    weir_add_gqa(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", gqa);
    add_feed_forward(config, moe);
    weir_blueprint_enter(bp, bp->n_layers, "mtp.");
    weir_family_add_head(bp, frame, weir_add_reading(bp, "norm.weight"));
}

static void build(weir_config whole, bool has_experts)
{
    weir_blueprint *bp = whole.blueprint;
    weir_frame frame = {.naming = WEIR_NESTED};
    const weir_config config =
        weir_family_text(whole, has_experts ? "qwen3_5_moe_text" : "qwen3_5_text", &frame.tied);
    bp->gains_add_one = !bp->gguf_layout;
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    weir_config_choice(config, "output_gate_type", "swish silu");
    const weir_delta_config delta = weir_qwen_delta(config);
    const weir_gqa_config gqa = weir_qwen_attention(config);
    const weir_moe_config moe = has_experts ? weir_qwen_moe(config) : (weir_moe_config){0};
    const uint32_t period = weir_config_count(config, "full_attention_interval", 4, INT32_MAX);
    if (weir_family_builds_draft_head(config, "mtp_num_hidden_layers")) {
        add_draft_head(config, frame, &gqa, has_experts ? &moe : NULL);
        return;
    }

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        const weir_reading reading = weir_add_reading(bp, "input_layernorm.weight");
        if (weir_family_is_full_layer(config, layer, "linear_attention", period))
            weir_add_gqa(bp, reading, "self_attn.", &gqa);
        else
            weir_add_gdn(bp, reading, "linear_attn.", delta);
        add_feed_forward(config, has_experts ? &moe : NULL);
    }
    weir_family_end(bp, frame, NULL);
    bp->sampling.temperature = 1;
    bp->sampling.top_p = 0.95F;
    bp->sampling.top_k = 20;
}

void weir_family_qwen3_5(weir_config config) { build(config, false); }
void weir_family_qwen3_5_moe(weir_config config) { build(config, true); }

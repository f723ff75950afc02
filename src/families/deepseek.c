/* DeepSeek-V3, and Moonshot's Kimi K2, which has its design: latent attention with rotary positions
 * and YaRN, and experts chosen from the best groups. */
#include <string.h>

#include "blocks/mlp.h"
#include "blocks/residual.h"
#include "families/family.h"
#include "families/parts.h"

static weir_mla_config read_mla(weir_config config)
{
    weir_config_forbid(config, "mla_use_nope");
    weir_mla_config mla = weir_family_mla(config);
    if (mla.shared_width % 2) weir_config_refuse(config, "qk_rope_head_dim", "it must be even");
    const weir_config settings = weir_family_rope_settings(config);
    mla.rope = weir_family_rope(config, settings, (weir_rope_rules){"default yarn", 10000, 0},
                                mla.shared_width);
    if (weir_config_flag(config, "rope_interleave", true)) mla.rope.span = 0;

    /* One gain is for the channels that turn, and the other for whole scores. */
    const float own = weir_family_yarn_gain(config, settings,
                                            weir_config_real(settings, "mscale", 1)),
                all = weir_family_yarn_gain(config, settings,
                                            weir_config_real(settings, "mscale_all_dim", 0));
    if (!weir_config_has(settings, "attention_factor")) mla.rope.magnitude = own / all;
    mla.scale *= all * all;
    return mla;
}

static weir_moe_config read_moe(weir_config config)
{
    static const char *const experts[] = WEIR_SEPARATE_EXPERTS;
    weir_moe_config moe = weir_family_grouped_moe(
        config, (weir_grouped_keys){"n_routed_experts", "num_experts_per_tok", "n_group",
                                    "n_shared_experts", "scoring_func", "norm_topk_prob"});
    memcpy(moe.names.experts, experts, sizeof experts);
    return moe;
}

static void build(weir_config whole, weir_naming naming, float temperature, float top_p)
{
    weir_blueprint *bp = whole.blueprint;
    weir_frame frame = {.naming = naming};
    const weir_config config = weir_family_text(whole, "kimi_k2 deepseek_v3", &frame.tied);
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    const weir_mla_config mla = read_mla(config);

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        weir_add_mla(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", &mla);
        const weir_reading reading = weir_add_reading(bp, "post_attention_layernorm.weight");
        if (weir_family_is_moe_layer(config, layer)) {
            const weir_moe_config moe = read_moe(config);
            weir_add_moe(bp, reading, "mlp.", &moe);
        } else {
            weir_add_mlp(bp, reading, "mlp.", weir_family_dense_hidden(config),
                         (weir_activation){0});
        }
    }
    weir_family_end(bp, frame, NULL);
    bp->sampling.temperature = temperature;
    bp->sampling.top_p = top_p;
}

void weir_family_deepseek_v3(weir_config config) { build(config, WEIR_PLAIN, 0.6F, 0.95F); }
void weir_family_kimi_k2(weir_config config) { build(config, WEIR_PLAIN, 0.6F, 0); }
void weir_family_kimi_k25(weir_config config) { build(config, WEIR_WRAPPED, 1, 0.95F); }

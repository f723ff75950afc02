/* DeepSeek-V3, and Moonshot's Kimi K2, which has its design: latent attention with rotary positions
 * and YaRN, and experts chosen from the best groups. DeepSeek-V3.2 and Z.ai's GLM-5 add a sparse
 * indexer, whose choice several of GLM's layers share. */
#include "base/numbers.h"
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

static weir_indexer_config read_indexer(weir_config config, const weir_mla_config *mla,
                                        bool interleaves)
{
    if (mla->rope.span) weir_config_refuse(config, "rope_interleave", "weir implements only true");
    weir_config_forbid(config, "index_topk_pattern");
    weir_indexer_config indexer = weir_family_indexer(config, "index_n_heads", mla->query_rank);
    if (indexer.head_width < mla->shared_width)
        weir_config_refuse(config, "index_head_dim", "it must be at least qk_rope_head_dim");
    indexer.keys.epsilon = 1e-6F;
    indexer.rope = mla->rope;
    if (!weir_config_flag(config, "indexer_rope_interleave", interleaves))
        indexer.rope.span = mla->rope.n_pairs;
    return indexer;
}

static bool reuses_choice(weir_config config, uint32_t layer)
{
    if (weir_config_has(config, "indexer_types")) {
        const bool reuses = weir_config_layer_choice(config, "indexer_types", layer, "full shared");
        if (reuses && !layer) weir_config_refuse(config, "indexer_types", "the first must be full");
        return reuses;
    }
    const uint32_t period = weir_config_count(config, "index_topk_freq", 1, WEIR_MAX_LAYERS),
                   offset = weir_config_count(config, "index_skip_topk_offset", 2, WEIR_MAX_LAYERS);
    return weir_saturating_sub(layer + 1, offset) % period;
}

static bool is_moe_layer(weir_config config, uint32_t layer)
{
    return weir_config_has(config, "mlp_layer_types")
               ? weir_config_layer_choice(config, "mlp_layer_types", layer, "dense sparse")
               : weir_family_is_moe_layer(config, layer);
}

static void add_layer(weir_config config, const weir_mla_config *mla, bool has_experts)
{
    weir_blueprint *bp = config.blueprint;
    weir_add_mla(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", mla);
    const weir_reading reading = weir_add_reading(bp, "post_attention_layernorm.weight");
    if (has_experts) {
        const weir_moe_config moe = weir_family_deepseek_moe(config);
        weir_add_moe(bp, reading, "mlp.", &moe);
    } else {
        weir_add_mlp(bp, reading, "mlp.", weir_family_dense_hidden(config), (weir_activation){0});
    }
}

typedef struct {
    weir_naming naming;
    float temperature, top_p;
    bool is_sparse;
    bool interleaves_index; /* unless the config says */
} variant;

static void build(weir_config whole, variant v)
{
    weir_blueprint *bp = whole.blueprint;
    weir_frame frame = {.naming = v.naming, .reads = v.is_sparse ? "index_topk" : NULL};
    const weir_config config = weir_family_text(whole, "kimi_k2 deepseek_v3", &frame.tied);
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    weir_mla_config mla = read_mla(config);
    const weir_indexer_config none = {0}, indexer = v.is_sparse ? read_indexer(config, &mla,
                                                                               v.interleaves_index)
                                                                : none;
    if (weir_family_builds_draft_head(config, "num_nextn_predict_layers")) {
        mla.indexer = indexer;
        const weir_moe_config moe = weir_family_deepseek_moe(config);
        weir_family_add_deepseek_head(bp, frame, &mla, &moe);
        return;
    }

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        mla.reuses_choice = v.is_sparse && reuses_choice(config, layer);
        mla.indexer = mla.reuses_choice ? none : indexer;
        add_layer(config, &mla, is_moe_layer(config, layer));
    }
    weir_family_end(bp, frame, NULL);
    bp->sampling.temperature = v.temperature;
    bp->sampling.top_p = v.top_p;
}

void weir_family_deepseek_v3(weir_config config)
{
    build(config, (variant){.temperature = 0.6F, .top_p = 0.95F});
}
void weir_family_kimi_k2(weir_config config) { build(config, (variant){.temperature = 0.6F}); }
void weir_family_kimi_k25(weir_config config)
{
    build(config, (variant){.naming = WEIR_WRAPPED, .temperature = 1, .top_p = 0.95F});
}

void weir_family_deepseek_v32(weir_config config)
{
    build(config, (variant){.temperature = 1, .top_p = 0.95F, .is_sparse = true});
}

void weir_family_glm_moe_dsa(weir_config config)
{
    build(
        config,
        (variant){.temperature = 1, .top_p = 0.95F, .is_sparse = true, .interleaves_index = true});
}

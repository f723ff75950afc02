/* Z.ai's GLM-5.3-Flash, text only: Kimi Delta Attention, latent attention over the pools of
 * positions that an indexer chooses, clamped networks, and manifold-constrained hyper-connections.
 */
#include "blocks/hyper.h"
#include "blocks/mlp.h"
#include "families/family.h"
#include "families/parts.h"

static weir_kda_config read_kda(weir_config config)
{
    weir_config_require(weir_config_child(config, "linear_attn_config"), "safe_gate");
    weir_kda_config kda = weir_family_kda(config);
    if (!kda.decay_bound) kda.decay_bound = -5;
    return kda;
}

static weir_mla_config read_mla(weir_config config)
{
    weir_config_require(config, "index_kpool_compress");
    weir_config_require(config, "index_kpool_always_select_tail");
    weir_config_forbid(config, "qk_rope_head_dim");
    weir_config_forbid(config, "index_topk_pattern");
    weir_config_count(config, "index_topk_freq", 1, 1);
    weir_mla_config mla = weir_family_mla(config);
    mla.latent_epsilon = config.blueprint->epsilon;
    if (!mla.query_rank) weir_config_refuse(config, "q_lora_rank", "the indexer needs one");

    weir_indexer_config *indexer = &mla.indexer;
    *indexer = weir_family_indexer(config, "index_n_heads", mla.query_rank);
    weir_family_pool_indexer(config, "index_kpool", "index_topk", indexer);
    indexer->keys.gates = "index_kpool_compress_gate";
    indexer->keys.offsets = "index_kpool_compress_ape";
    indexer->keys.epsilon = 1e-6F;
    return mla;
}

void weir_family_glm5_next(weir_config whole)
{
    weir_blueprint *bp = whole.blueprint;
    weir_frame frame = {.naming = WEIR_NESTED, .reads = "index_topk swiglu_limit"};
    const weir_config config = weir_family_text(whole, "glm5_next_text", &frame.tied);
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    weir_config_require(config, "mhc");
    const weir_hyper_config streams = weir_family_hyper(config);
    const weir_kda_config kda = read_kda(config);
    const weir_mla_config mla = read_mla(config);
    weir_moe_config moe = weir_family_deepseek_moe(config);
    moe.activation.limit = weir_config_positive(config, "swiglu_limit", 10);
    if (weir_family_builds_draft_head(config, "num_nextn_predict_layers")) {
        weir_family_add_deepseek_head(bp, frame, &mla, &moe);
        return;
    }

    for (uint32_t layer = 0; !bp->status && layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        if (weir_config_has(config, "indexer_types"))
            weir_config_layer_choice(config, "indexer_types", layer, "full");
        weir_reading reading =
            weir_add_hyper_reading(bp, &streams, "hc_attn", "input_layernorm.weight");
        if (weir_config_layer_choice(
                config, "layer_types", layer,
                "linear_attention deepseek_sparse_attention indexed_attention full_attention"))
            weir_add_mla(bp, reading, "self_attn.", &mla);
        else
            weir_add_kda(bp, reading, "self_attn.", &kda);
        reading = weir_add_hyper_reading(bp, &streams, "hc_ffn", "post_attention_layernorm.weight");
        if (weir_config_layer_choice(config, "mlp_layer_types", layer, "dense sparse"))
            weir_add_moe(bp, reading, "mlp.", &moe);
        else
            weir_add_mlp(bp, reading, "mlp.", weir_family_dense_hidden(config), moe.activation);
    }
    weir_family_leave_layers(bp, frame);
    weir_family_add_head(bp, frame, weir_add_hyper_ending(bp, &streams, NULL, "norm.weight"));
    bp->sampling.temperature = 1;
    bp->sampling.top_p = 0.95F;
}

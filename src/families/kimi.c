/* Moonshot's Kimi-Linear, and Kimi K3, whose text model is the same with more parts switched on.
 * K3.1 adds a sparse indexer to each layer of latent attention. */
#include <string.h>

#include "blocks/mlp.h"
#include "blocks/residual.h"
#include "families/family.h"
#include "families/parts.h"

static weir_activation read_activation(weir_config config)
{
    if (weir_config_choice(config, "hidden_act", "silu situ") == 0) return (weir_activation){0};
    return (weir_activation){.gate_bound = weir_config_positive(config, "activation_situ_beta", 1),
                             .up_bound =
                                 weir_config_positive(config, "activation_situ_linear_beta", 0)};
}

static weir_mla_config read_mla(weir_config config)
{
    if (!weir_config_flag(config, "mla_use_nope", false))
        weir_config_refuse(config, "mla_use_nope",
                           "weir implements only true for this architecture");
    return weir_family_mla(config);
}

static weir_indexer_config read_indexer(weir_config config, const bool *is_kda, uint32_t query_rank)
{
    const weir_config dsa = weir_config_child(config, "dsa_config");
    if (!dsa.object) weir_config_refuse(config, "dsa_config", "it is required");
    bool is_indexed[WEIR_MAX_LAYERS] = {false};
    weir_config_layers(dsa, "dsa_layers", is_indexed);
    for (uint32_t layer = 0; layer < config.blueprint->n_layers; layer++)
        if (is_indexed[layer] == is_kda[layer])
            weir_config_refuse(dsa, "dsa_layers", "it must list just the layers of full attention");
    weir_config_forbid(dsa, "index_rope_dim");
    weir_config_forbid(dsa, "indexer_use_fp8");
    weir_config_choice(dsa, "index_k_norm_type", "layernorm");
    weir_config_count(dsa, "index_topk_freq", 1, 1);
    return weir_family_indexer(dsa, "index_num_heads", query_rank);
}

static weir_moe_config read_moe(weir_config config, weir_activation activation)
{
    static const char *const experts[] = {"experts.#.w1.weight", "experts.#.w3.weight",
                                          "experts.#.w2.weight"};
    weir_moe_config moe = weir_family_grouped_moe(
        config,
        (weir_grouped_keys){"num_experts", "num_experts_per_token", "num_expert_group",
                            "num_shared_experts", "moe_router_activation_func", "moe_renormalize"});
    memcpy(moe.names.experts, experts, sizeof experts);
    moe.activation = activation;
    moe.latent_width = weir_config_count(config, "routed_expert_hidden_size", 0, WEIR_MAX_COLS);
    if (weir_config_flag(config, "latent_moe_use_norm", false) && moe.latent_width)
        moe.names.sum_norm = "routed_expert_norm.weight";
    return moe;
}

static weir_reading add_reading(weir_blueprint *bp, uint32_t block_layers, const char *norm,
                                const char *mix, bool saves)
{
    return block_layers ? weir_add_mixed_reading(bp, norm, mix, saves) : weir_add_reading(bp, norm);
}

static void build(weir_config config, weir_naming naming, bool tied, bool is_sparse)
{
    weir_blueprint *bp = config.blueprint;
    const weir_frame frame = {.naming = naming,
                              .tied = weir_config_flag(config, "tie_word_embeddings", tied)};
    weir_family_begin(config, frame);
    const weir_kda_config kda = weir_family_kda(config);
    bool is_kda[WEIR_MAX_LAYERS] = {false};
    weir_config_layers(weir_config_child(config, "linear_attn_config"), "kda_layers", is_kda);
    weir_mla_config mla = read_mla(config);
    if (is_sparse)
        mla.indexer = read_indexer(config, is_kda, mla.query_rank);
    else
        weir_config_forbid(config, "dsa_config");
    const weir_activation activation = read_activation(config);
    const uint32_t block_layers =
        weir_config_count(config, "attn_res_block_size", 0, WEIR_MAX_LAYERS);

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        weir_reading reading =
            add_reading(bp, block_layers, "input_layernorm.weight", "self_attention_res",
                        block_layers && layer % block_layers == 0);
        if (is_kda[layer])
            weir_add_kda(bp, reading, "self_attn.", &kda);
        else
            weir_add_mla(bp, reading, "self_attn.", &mla);
        reading =
            add_reading(bp, block_layers, "post_attention_layernorm.weight", "mlp_res", false);
        if (weir_config_has(config, "num_experts") && weir_family_is_moe_layer(config, layer)) {
            const weir_moe_config moe = read_moe(config, activation);
            weir_add_moe(bp, reading, "block_sparse_moe.", &moe);
        } else {
            weir_add_mlp(bp, reading, "mlp.", weir_family_dense_hidden(config), activation);
        }
    }
    weir_family_end(bp, frame, block_layers ? "output_attn_res" : NULL);
    bp->sampling.temperature = 1;
    bp->sampling.top_p = 0.95F;
}

void weir_family_kimi_linear(weir_config config) { build(config, WEIR_PLAIN, false, false); }

static void build_wrapped(weir_config config, bool is_sparse)
{
    static const char *const vision[] = {"vision_tower.", "mm_projector.", NULL};
    const weir_config text = weir_config_child(config, "text_config");
    if (!text.object) weir_config_refuse(config, "text_config", "it is required");
    weir_config_choice(text, "model_type", "kimi_linear kimi_k3");
    config.blueprint->carried_prefixes = vision;
    build(text, WEIR_WRAPPED, weir_config_flag(config, "tie_word_embeddings", false), is_sparse);
}

void weir_family_kimi_k3(weir_config config) { build_wrapped(config, false); }
void weir_family_kimi_k31(weir_config config) { build_wrapped(config, true); }

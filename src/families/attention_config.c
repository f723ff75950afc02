/* The config keys of attention in its several kinds, and of the sparse indexer. */
#include <math.h>

#include "families/parts.h"

void weir_family_resize_heads(weir_config config, const char *kv_heads_key, const char *width_key,
                              weir_gqa_config *gqa)
{
    if (kv_heads_key)
        gqa->n_kv_heads = weir_config_count(config, kv_heads_key, gqa->n_kv_heads, gqa->n_heads);
    if (kv_heads_key && gqa->n_heads % gqa->n_kv_heads)
        weir_config_refuse(config, kv_heads_key, "it must divide num_attention_heads");
    gqa->head_width = weir_config_count(config, width_key, gqa->head_width, WEIR_MAX_HEAD_WIDTH);
    if (gqa->head_width && gqa->head_width % 2 == 0 && gqa->head_width <= WEIR_MAX_HEAD_WIDTH)
        return;
    weir_config_refuse(config, width_key, "a head's width must be even and at most 1024");
    gqa->head_width = 2;
}

weir_gqa_config weir_family_heads(weir_config config, uint32_t head_width)
{
    const uint32_t n_heads =
        weir_config_count(config, "num_attention_heads", WEIR_REQUIRED, WEIR_MAX_HEADS);
    weir_gqa_config gqa = {.n_heads = n_heads,
                           .n_kv_heads = n_heads,
                           .head_width =
                               head_width ? head_width : config.blueprint->width / n_heads};
    weir_family_resize_heads(config, "num_key_value_heads", "head_dim", &gqa);
    gqa.scale = 1 / sqrtf((float)gqa.head_width);
    return gqa;
}

weir_gqa_config weir_family_gqa(weir_config config)
{
    weir_gqa_config gqa = weir_family_heads(config, 0);
    gqa.rope =
        weir_family_rope(config, weir_family_rope_settings(config),
                         (weir_rope_rules){"default linear llama3", 10000, 0}, gqa.head_width);
    if (config.blueprint->gguf_layout) gqa.rope.span = 0;
    return gqa;
}

weir_mla_config weir_family_mla(weir_config config)
{
    weir_mla_config mla = {.latent_epsilon = 1e-6F}; /* whatever rms_norm_eps is */
    mla.n_heads = weir_config_count(config, "num_attention_heads", WEIR_REQUIRED, WEIR_MAX_HEADS);
    mla.query_rank = weir_config_count(config, "q_lora_rank", 0, WEIR_MAX_COLS);
    mla.latent_width = weir_config_count(config, "kv_lora_rank", WEIR_REQUIRED, WEIR_MAX_COLS);
    mla.key_width =
        weir_config_count(config, "qk_nope_head_dim", WEIR_REQUIRED, WEIR_MAX_HEAD_WIDTH);
    mla.shared_width = weir_config_count(config, "qk_rope_head_dim", 0, WEIR_MAX_HEAD_WIDTH);
    mla.value_width = weir_config_count(config, "v_head_dim", WEIR_REQUIRED, WEIR_MAX_HEAD_WIDTH);
    mla.scale = 1 / sqrtf((float)(mla.key_width + mla.shared_width));
    mla.gated = weir_config_flag(config, "mla_use_output_gate", false);
    return mla;
}

weir_indexer_config weir_family_indexer(weir_config config, const char *heads_key,
                                        uint32_t query_rank)
{
    weir_indexer_config indexer = {.stride = 1,
                                   .lists_positions = true,
                                   .keys = {.stride = 1,
                                            .values = "wk.weight",
                                            .norm = "k_norm.weight",
                                            .norm_bias = "k_norm.bias"},
                                   .queries = "wq_b.weight",
                                   .query_rank = query_rank,
                                   .weights = "weights_proj.weight"};
    indexer.n_heads = weir_config_count(config, heads_key, WEIR_REQUIRED, WEIR_MAX_HEADS);
    indexer.head_width =
        weir_config_count(config, "index_head_dim", WEIR_REQUIRED, WEIR_MAX_HEAD_WIDTH);
    indexer.n_chosen = weir_config_count(config, "index_topk", WEIR_REQUIRED, WEIR_MAX_CHOSEN);
    return indexer;
}

void weir_family_pool_indexer(weir_config config, const char *stride_key, const char *total_key,
                              weir_indexer_config *indexer)
{
    const uint32_t stride = weir_config_count(config, stride_key, WEIR_REQUIRED, WEIR_MAX_STRIDE),
                   total = weir_config_count(config, total_key, WEIR_REQUIRED, WEIR_MAX_CHOSEN);
    if (total % stride) weir_config_refuse(config, total_key, "it must be a whole number of pools");
    indexer->stride = indexer->keys.stride = stride;
    indexer->n_chosen = total / stride;
}

weir_kda_config weir_family_kda(weir_config config)
{
    const weir_config linear = weir_config_child(config, "linear_attn_config");
    if (!linear.object) weir_config_refuse(config, "linear_attn_config", "it is required");
    weir_kda_config kda = {.full_rank_gate = weir_config_flag(linear, "use_full_rank_gate", false)};
    kda.n_heads = weir_config_count(linear, "num_heads", WEIR_REQUIRED, WEIR_MAX_HEADS);
    kda.head_width = weir_config_count(linear, "head_dim", WEIR_REQUIRED, WEIR_MAX_HEAD_WIDTH);
    kda.n_taps = weir_config_count(linear, "short_conv_kernel_size", WEIR_REQUIRED, WEIR_MAX_TAPS);
    kda.decay_bound = weir_config_real(linear, "gate_lower_bound", 0);
    if (weir_config_has(linear, "gate_lower_bound") && kda.decay_bound >= 0)
        weir_config_refuse(linear, "gate_lower_bound", "it must be below 0");
    return kda;
}

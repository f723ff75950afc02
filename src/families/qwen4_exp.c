/* Alibaba's Qwen3.8-Flash-Next, text only: Qwen3.5's blocks on gated residual streams, with an
 * indexer before attention and a table of n-grams. */
#include "blocks/hyper.h"
#include "blocks/join.h"
#include "blocks/ngram.h"
#include "families/family.h"
#include "families/qwen3_5.h"

enum { MAX_TABLES = 8 };

typedef struct {
    uint32_t rank; /* of the streams' gates */
    weir_delta_config delta;
    weir_gqa_config gqa;
    weir_moe_config moe;
} layer_config;

static weir_gqa_config read_attention(weir_config config)
{
    weir_gqa_config gqa = weir_qwen_attention(config);
    weir_indexer_config *indexer = &gqa.indexer;
    *indexer = (weir_indexer_config){
        .lists_positions = true,
        .keys = {.values = "index_qk_proj.weight", .norm = "k_layernorm.weight"},
        .queries = "index_qk_proj.weight",
        .query_norm = "q_layernorm.weight",
        .rope = gqa.rope};
    indexer->n_heads = weir_config_count(config, "indexer_n_heads", WEIR_REQUIRED, WEIR_MAX_HEADS);
    indexer->head_width =
        weir_config_count(config, "indexer_head_dim", WEIR_REQUIRED, WEIR_MAX_HEAD_WIDTH);
    weir_config_count(config, "indexer_kv_heads", 1, 1);
    weir_family_pool_indexer(config, "indexer_compress_ratio", "indexer_budget", indexer);
    if (2 * gqa.rope.n_pairs > indexer->head_width)
        weir_config_refuse(config, "indexer_head_dim", "it must hold the channels that turn");
    return gqa;
}

static bool is_attention_layer(weir_config config, uint32_t layer)
{
    if (!weir_config_has(config, "layer_types"))
        return (layer + 1) % weir_config_count(config, "full_attention_interval", 4, INT32_MAX) ==
               0;
    return weir_config_layer_choice(
        config, "layer_types", layer,
        "linear_attention full_attention indexed_attention qwen_sparse_attention");
}

static void add_layer(weir_blueprint *bp, const layer_config *c, bool has_attention)
{
    const weir_reading reading =
        weir_add_gated_reading(bp, "attn_hyper_connection.", c->rank, true);
    if (has_attention)
        weir_add_gqa(bp, reading, "self_attn.", &c->gqa);
    else
        weir_add_gdn(bp, reading, "linear_attn.", c->delta);
    weir_add_moe(bp, weir_add_gated_reading(bp, "mlp_hyper_connection.", c->rank, true), "mlp.",
                 &c->moe);
}

/* Each stream of the model's state is normalised on its own, as in transformers. SGLang and vLLM
 * take one mean over them all. */
static void add_draft_head(weir_blueprint *bp, weir_frame frame, const layer_config *c)
{
    weir_blueprint_enter(bp, bp->n_layers, "mtp.");
    weir_add_join(bp,
                  &(weir_join_names){"pre_fc_norm_embedding.weight", "pre_fc_norm_hidden.weight",
                                     "fc_embedding.weight", "fc_hidden.weight"});
    weir_blueprint_enter(bp, bp->n_layers, "mtp.layers.0.");
    add_layer(bp, c, true);
    weir_blueprint_enter(bp, bp->n_layers, "mtp.");
    weir_family_add_head(bp, frame,
                         weir_add_gated_reading(bp, "hyper_connection_mixer.", c->rank, false));
}

/* The first of the tokens that end a text. */
static int32_t read_padding(weir_config config)
{
    const weir_json *id = weir_json_get(config.object, "eos_token_id");
    uint64_t number = 0;
    if (weir_json_is(id, WEIR_JSON_ARRAY) && id->length) id = id->items;
    if (!weir_json_uint(id, &number) || number >= config.blueprint->vocab_size)
        weir_config_refuse(config, "eos_token_id", "the table of n-grams needs a token's id");
    return (int32_t)(number & INT32_MAX);
}

static weir_ngram_config read_ngrams(weir_config config)
{
    weir_ngram_config c = {.padding = read_padding(config)};
    c.length = weir_config_count(config, "ngram_size", 3, WEIR_MAX_NGRAM);
    if (c.length < 2) {
        weir_config_refuse(config, "ngram_size", "it must be at least 2");
        return c;
    }
    c.n_heads =
        weir_config_count(config, "heads_per_ngram", 8, WEIR_MAX_TABLE_ROWS / (c.length - 1));
    c.least_rows = weir_config_count(config, "ngram_vocab_size_base", 20000000, WEIR_MAX_HEAD_ROWS);
    const uint32_t n_rows = (c.length - 1) * c.n_heads,
                   width = weir_config_count(config, "ple_embed_dim", config.blueprint->width,
                                             WEIR_MAX_COLS);
    if (width % n_rows)
        weir_config_refuse(config, "ple_embed_dim", "the n-grams' heads must share it equally");
    c.head_width = width / n_rows;
    return c;
}

/* A table in fp8 has one scale, where other tensors have one for each block. */
static bool has_table_scale(weir_config whole)
{
    const weir_json *names =
        weir_json_get(weir_config_child(whole, "quantization_config").object, "modules_to_convert");
    for (uint32_t i = 0; weir_json_is(names, WEIR_JSON_ARRAY) && i < names->length; i++)
        if (weir_json_string(&names->items[i]) && strstr(names->items[i].text, "ngram_embedding"))
            return true;
    return false;
}

static weir_ple_config read_table(weir_config config, weir_config whole)
{
    weir_ple_config ple = {.has_scale = has_table_scale(whole)};
    ple.n_taps = weir_config_count(config, "ple_conv_kernel_size", 4, WEIR_MAX_TAPS);
    ple.row_multiple =
        weir_config_count(config, "make_ngram_vocab_size_divisible_by", 128, 1 << 20);
    ple.n_parts = weir_config_count(config, "split_ngram_parts", 512, 1024);
    return ple;
}

void weir_family_qwen4_exp(weir_config whole)
{
    weir_blueprint *bp = whole.blueprint;
    weir_frame frame = {.naming = WEIR_NESTED};
    const weir_config config = weir_family_text(whole, "qwen4_exp_text", &frame.tied);
    bp->gains_add_one = !bp->gguf_layout;
    weir_family_begin(config, frame);
    weir_config_choice(config, "hidden_act", "silu");
    bp->n_streams = weir_config_count(config, "hc_count", 4, WEIR_MAX_STREAMS);
    layer_config layers = {.rank = weir_config_count(config, "hc_lowrank", 320, WEIR_MAX_COLS)};
    layers.delta = weir_qwen_delta(config);
    layers.delta.silu_gate = !weir_config_choice(config, "output_gate_type", "silu sigmoid");
    layers.gqa = read_attention(config);
    layers.moe = weir_qwen_moe(config);
    bp->taps_streams = true;
    if (weir_family_builds_draft_head(config, "mtp_num_hidden_layers")) {
        add_draft_head(bp, frame, &layers);
        return;
    }

    bool has_table[WEIR_MAX_LAYERS] = {false};
    const uint32_t n_tables = weir_config_has(config, "ple_layer_ids")
                                  ? weir_config_layers(config, "ple_layer_ids", has_table)
                                  : 0;
    if (n_tables > MAX_TABLES) weir_config_refuse(config, "ple_layer_ids", "the limit is 8 layers");
    weir_ngram_config ngrams = n_tables ? read_ngrams(config) : (weir_ngram_config){0};
    const weir_ple_config table = read_table(config, whole);

    for (uint32_t layer = 0; !bp->status && layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        if (has_table[layer]) weir_add_ple(bp, "ple.", &ngrams, &table);
        add_layer(bp, &layers, is_attention_layer(config, layer));
    }
    weir_family_leave_layers(bp, frame);
    weir_family_add_head(bp, frame,
                         weir_add_gated_reading(bp, "hyper_connection_mixer.", layers.rank, false));
    bp->sampling.temperature = 1;
    bp->sampling.top_p = 0.95F;
    bp->sampling.top_k = 20;
}

/* DeepSeek V4 and V4.1: compressed sparse attention, and several residual streams. In V4 each layer
 * compresses the past for itself, and the first ones route by token id. In V4.1 a few layers do so
 * for all, and a few look up Engram tables. */
#include "blocks/csa.h"
#include "families/engram_config.h"
#include "families/family.h"
#include "families/parts.h"

enum { INDEXED_RATIO = 4 }; /* in V4, the one whose entries overlap and are chosen among */

static weir_csa_config read_attention(weir_config config)
{
    weir_csa_config c = {0};
    c.n_heads = weir_config_count(config, "num_attention_heads", WEIR_REQUIRED, WEIR_MAX_HEADS);
    c.head_width = weir_config_count(config, "head_dim", WEIR_REQUIRED, WEIR_MAX_HEAD_WIDTH);
    c.query_rank = weir_config_count(config, "q_lora_rank", WEIR_REQUIRED, WEIR_MAX_COLS);
    c.n_groups = weir_config_count(config, "o_groups", WEIR_REQUIRED, WEIR_MAX_OUT_GROUPS);
    c.group_rank = weir_config_count(config, "o_lora_rank", WEIR_REQUIRED, WEIR_MAX_COLS);
    c.window = weir_config_count(config, "sliding_window", WEIR_REQUIRED, INT32_MAX);
    weir_config_count(config, "num_key_value_heads", 1, 1);
    weir_config_forbid(config, "per_layer_config");
    if (c.n_heads * c.head_width % c.n_groups)
        weir_config_refuse(config, "o_groups", "it must divide the heads' total width");
    return c;
}

/* Layers with entries have a theta of their own, and only they use YaRN. */
static weir_rope read_rope(weir_config config, uint32_t head_width, bool has_entries)
{
    const uint32_t width = weir_config_count(config, "qk_rope_head_dim", WEIR_REQUIRED, head_width);
    if (width % 2) weir_config_refuse(config, "qk_rope_head_dim", "it must be even");
    if (weir_config_has(config, "rope_parameters"))
        weir_config_refuse(config, "rope_parameters", "use the publisher's config.json");
    const weir_config none = {NULL, config.blueprint};
    const float theta = has_entries ? weir_config_positive(config, "compress_rope_theta", 160000)
                                    : weir_config_positive(config, "rope_theta", 10000);
    weir_rope rope =
        weir_family_rope(none, has_entries ? weir_config_child(config, "rope_scaling") : none,
                         (weir_rope_rules){"default yarn", theta, 0}, width);
    rope.span = 0;
    rope.magnitude = 1;
    return rope;
}

static weir_indexer_config read_indexer(weir_config config, const weir_csa_config *csa,
                                        uint32_t ratio)
{
    weir_indexer_config indexer = weir_family_indexer(config, "index_n_heads", csa->query_rank);
    if (indexer.head_width < 2 * csa->rope.n_pairs)
        weir_config_refuse(config, "index_head_dim", "it must be at least qk_rope_head_dim");
    indexer.stride = ratio;
    indexer.lists_positions = false;
    indexer.rope = csa->rope;
    indexer.first_turned = indexer.head_width - 2 * csa->rope.n_pairs;
    return indexer;
}

static weir_compressor_config compressor_of(uint32_t ratio)
{
    return (weir_compressor_config){.stride = ratio,
                                    .values = "compressor.wkv.weight",
                                    .gates = "compressor.wgate.weight",
                                    .norm = "compressor.norm.weight"};
}

static void add_v4_attention(weir_config config, weir_reading reading, weir_csa_config *c,
                             uint32_t ratio)
{
    c->norms_queries = true;
    c->entries = compressor_of(ratio);
    c->entries.offsets = "compressor.ape";
    c->entries.overlaps = ratio == INDEXED_RATIO;
    if (ratio == INDEXED_RATIO) {
        c->indexer = read_indexer(config, c, ratio);
        c->indexer.keys = c->entries;
    }
    weir_add_csa(config.blueprint, reading, "attn.", c);
}

/* What V4.1's layers so far have made for the later ones. */
typedef struct {
    const weir_csa *entries;
    uint32_t ratio;
    const weir_indexer *candidates;
} sources;

static bool read_candidates(weir_config config, uint32_t layer, weir_indexer_config *indexer)
{
    if (weir_config_real(config, "candidate_source_layer_id", -1) != (float)layer) return false;
    indexer->n_candidates =
        weir_config_count(config, "candidate_topk_blocks", WEIR_REQUIRED, WEIR_MAX_CHOSEN);
    indexer->block_entries =
        weir_config_count(config, "candidate_block_size", WEIR_REQUIRED, WEIR_MAX_STRIDE);
    return true;
}

static void add_v41_attention(weir_config config, weir_reading reading, weir_csa_config *c,
                              uint32_t ratio, sources *from)
{
    const uint32_t layer = config.blueprint->layer;
    const bool compresses = weir_config_lists(config, "kv_source_layer_ids", layer),
               indexes = weir_config_lists(config, "index_source_layer_ids", layer);
    if (compresses && (!indexes || from->candidates))
        weir_config_refuse(config, "kv_source_layer_ids",
                           "each must be an index source, and none may follow the candidates'");
    if (ratio ? !compresses && ratio != from->ratio : indexes)
        weir_config_refuse(config, "compress_ratios",
                           "a source needs a ratio, and the layers that read it the same one");
    if (indexes) c->indexer = read_indexer(config, c, ratio);
    const bool has_candidates = read_candidates(config, layer, &c->indexer);
    if (has_candidates && !indexes)
        weir_config_refuse(config, "candidate_source_layer_id", "it must be an index source");
    if (config.blueprint->status) return;
    c->indexer.candidates_of = from->candidates;
    if (compresses) {
        c->entries = compressor_of(ratio);
        if (ratio == 1) c->entries.gates = NULL;
        c->indexes_entries = true;
        c->indexer.keys = (weir_compressor_config){.stride = 1,
                                                   .input_width = c->head_width,
                                                   .values = "wk.weight",
                                                   .norm = "k_norm.weight"};
    } else if (ratio) {
        c->entries_of = from->entries;
        c->indexer.keys_of = weir_csa_indexer(from->entries);
        c->reuses_choice = !indexes;
    }
    const weir_csa *block = weir_add_csa(config.blueprint, reading, "attn.", c);
    if (compresses) *from = (sources){block, ratio, NULL};
    if (block && has_candidates) from->candidates = weir_csa_indexer(block);
}

static weir_moe_config read_moe(weir_config config, bool routes_by_token)
{
    weir_moe_config moe = {
        .router = weir_family_softmax_router(config, "n_routed_experts", "num_experts_per_tok"),
        .activation.limit = weir_config_real(config, "swiglu_limit", 0),
        .names = {.router = "gate.weight",
                  .router_bias = routes_by_token ? NULL : "gate.bias",
                  .router_table = routes_by_token ? "gate.tid2eid" : NULL,
                  .experts = {"experts.#.w1.weight", "experts.#.w3.weight", "experts.#.w2.weight"},
                  .shared_scope = "shared_experts.",
                  .shared = {"w1.weight", "w3.weight", "w2.weight"}}};
    if (moe.activation.limit < 0)
        weir_config_refuse(config, "swiglu_limit", "it must not be below 0");
    weir_config_choice(config, "hidden_act", "silu");
    weir_config_choice(config, "scoring_func", "sqrtsoftplus");
    weir_config_choice(config, "topk_method", "noaux_tc");
    weir_config_count(config, "n_group", 1, 1);
    moe.router.scoring = WEIR_ROOT_SOFTPLUS;
    moe.router.renormalise = weir_config_flag(config, "norm_topk_prob", true);
    moe.router.scale = weir_config_real(config, "routed_scaling_factor", 1);
    moe.hidden = weir_config_count(config, "moe_intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    moe.shared_hidden =
        (uint64_t)moe.hidden * weir_config_count(config, "n_shared_experts", 0, WEIR_MAX_EXPERTS);
    return moe;
}

static void build(weir_config whole, bool is_v41)
{
    weir_blueprint *bp = whole.blueprint;
    weir_frame frame = {
        .naming = WEIR_BARE, .has_windows = true, .reads = "index_topk swiglu_limit"};
    const weir_config config = weir_family_text(
        whole, is_v41 ? "deepseek_v41_text deepseek_v41" : "deepseek_v4", &frame.tied);
    weir_family_begin(config, frame);
    weir_hyper_config hyper = weir_family_hyper(config);
    hyper.lags = is_v41;
    weir_ngram_config ngram = weir_family_engram(config);
    const weir_csa_config attention = read_attention(config);
    const uint32_t n_hashed = weir_config_count(config, "num_hash_layers", 0, WEIR_MAX_LAYERS);
    sources from = {0};

    for (uint32_t layer = 0; layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        weir_family_add_engram(config, &ngram, layer);
        const uint32_t ratio =
            weir_config_layer_count(config, "compress_ratios", layer, WEIR_MAX_STRIDE);
        weir_csa_config csa = attention;
        csa.rope = read_rope(config, csa.head_width, ratio);
        const weir_reading reading =
            weir_add_hyper_reading(bp, &hyper, "hc_attn", "attn_norm.weight");
        if (is_v41)
            add_v41_attention(config, reading, &csa, ratio, &from);
        else
            add_v4_attention(config, reading, &csa, ratio);
        const weir_moe_config moe = read_moe(config, layer < n_hashed);
        weir_add_moe(bp, weir_add_hyper_reading(bp, &hyper, "hc_ffn", "ffn_norm.weight"), "ffn.",
                     &moe);
    }
    weir_family_leave_layers(bp, frame);
    weir_family_add_head(
        bp, frame, weir_add_hyper_ending(bp, &hyper, is_v41 ? NULL : "hc_head", "norm.weight"));
    bp->sampling.temperature = 1;
}

void weir_family_deepseek_v4(weir_config config) { build(config, false); }
void weir_family_deepseek_v41(weir_config config) { build(config, true); }

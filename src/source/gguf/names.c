/* Where llama.cpp's converter puts each published tensor. */
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "source/gguf/gguf.h"
#include "source/records.h"

typedef enum {
    WHOLE,     /* with any groups one after another, as the model uses them */
    PUBLISHED, /* in the published layout */
    FIRST,     /* the first rows of a tensor that joins several, or of each of its groups */
    LAST,
    BEFORE_LAST, /* as many rows as the last */
    SHARED,      /* outside the layers. Parts of tables lie there one below the other */
} placing;

/* A name lacks its layer, its block's scope and any ".weight" or number. One that ends in ".bias"
 * follows its weight unless it is listed. Of the rows for a name, the first whose tensor exists
 * counts. */
static const struct {
    const char *published, *gguf;
    placing place;
    weir_folding folding;
} names[] = {
#define AS(published, gguf)                                                                        \
    {                                                                                              \
        published, gguf, WHOLE, WEIR_UNFOLDED                                                      \
    }
#define IN(published, gguf, place)                                                                 \
    {                                                                                              \
        published, gguf, place, WEIR_UNFOLDED                                                      \
    }
#define FOLDED(published, gguf, folding)                                                           \
    {                                                                                              \
        published, gguf, WHOLE, folding                                                            \
    }
    AS("embed_tokens", "token_embd"),
    AS("lm_head", "output"),
    AS("norm", "output_norm"),
    AS("input_layernorm", "attn_norm"),
    AS("post_attention_layernorm", "post_attention_norm"),
    AS("post_attention_layernorm", "ffn_norm"),

    /* Grouped-query attention */
    AS("q_proj", "attn_q"),
    AS("k_proj", "attn_k"),
    AS("v_proj", "attn_v"),
    IN("q_proj", "attn_qkv", FIRST),
    IN("k_proj", "attn_qkv", BEFORE_LAST),
    IN("v_proj", "attn_qkv", LAST),
    AS("o_proj", "attn_output"),
    AS("q_norm", "attn_q_norm"),
    AS("k_norm", "attn_k_norm"),
    AS("sinks", "attn_sinks"),

    /* Latent attention, and its indexer */
    AS("q_a_proj", "attn_q_a"),
    AS("q_a_layernorm", "attn_q_a_norm"),
    AS("q_b_proj", "attn_q_b"),
    AS("kv_a_proj_with_mqa", "attn_kv_a_mqa"),
    AS("kv_a_layernorm", "attn_kv_a_norm"),
    AS("kv_b_proj.keys", "attn_k_b"),
    AS("kv_b_proj.values", "attn_v_b"),
    IN("kv_b_proj.keys", "attn_kv_b", PUBLISHED),
    IN("kv_b_proj.values", "attn_kv_b", PUBLISHED),
    AS("g_proj", "attn_gate"),
    AS("indexer.wq_b", "indexer.attn_q_b"),
    AS("indexer.wk", "indexer.attn_k"),
    AS("indexer.k_norm", "indexer.k_norm"),
    AS("indexer.weights_proj", "indexer.proj"),

    /* The delta rule */
    AS("in_proj_qkv", "attn_qkv"),
    AS("in_proj_z", "attn_gate"),
    IN("in_proj_qkv", "attn_qkv_gate", FIRST),
    IN("in_proj_z", "attn_qkv_gate", LAST),
    AS("in_proj_b", "ssm_beta"),
    AS("in_proj_a", "ssm_alpha"),
    IN("in_proj_b", "ssm_beta_alpha", FIRST),
    IN("in_proj_a", "ssm_beta_alpha", LAST),
    AS("conv1d", "ssm_conv1d"),
    AS("q_conv1d", "ssm_conv1d_q"),
    AS("k_conv1d", "ssm_conv1d_k"),
    AS("v_conv1d", "ssm_conv1d_v"),
    AS("f_a_proj", "ssm_f_a"),
    AS("f_b_proj", "ssm_f_b"),
    AS("g_a_proj", "ssm_g_a"),
    AS("g_b_proj", "ssm_g_b"),
    AS("g_proj", "ssm_g"),
    AS("b_proj", "ssm_beta"),
    AS("dt_bias", "ssm_dt.bias"),
    FOLDED("A_log", "ssm_a", WEIR_NEGATED_EXP),
    AS("norm", "ssm_norm"),
    AS("o_norm", "ssm_norm"),
    AS("out_proj", "ssm_out"),

    /* Dense networks and experts */
    AS("gate_proj", "ffn_gate"),
    AS("up_proj", "ffn_up"),
    AS("down_proj", "ffn_down"),
    AS("gate", "ffn_gate_inp"),
    AS("router", "ffn_gate_inp"),
    AS("router.layer", "ffn_gate_inp"),
    AS("gate.e_score_correction_bias", "exp_probs_b.bias"),
    AS("experts.gate", "ffn_gate_exps"),
    AS("experts.up", "ffn_up_exps"),
    AS("experts.down", "ffn_down_exps"),
    IN("experts.gate", "ffn_gate_up_exps", FIRST),
    IN("experts.up", "ffn_gate_up_exps", LAST),
    AS("experts.gate_proj_bias", "ffn_gate_exps.bias"),
    AS("experts.up_proj_bias", "ffn_up_exps.bias"),
    AS("experts.down_proj_bias", "ffn_down_exps.bias"),
    AS("shared_experts.gate_proj", "ffn_gate_shexp"),
    AS("shared_experts.up_proj", "ffn_up_shexp"),
    AS("shared_experts.down_proj", "ffn_down_shexp"),
    AS("shared_expert.gate_proj", "ffn_gate_shexp"),
    AS("shared_expert.up_proj", "ffn_up_shexp"),
    AS("shared_expert.down_proj", "ffn_down_shexp"),
    AS("shared_expert_gate", "ffn_gate_inp_shexp"),

    /* Kimi K3. Each mixing query has its norm's gains multiplied in. */
    AS("routed_expert_down_proj", "ffn_routed_down"),
    AS("routed_expert_up_proj", "ffn_routed_up"),
    AS("routed_expert_norm", "ffn_routed_norm"),
    AS("self_attention_res_proj", "attn_res_score"),
    AS("mlp_res_proj", "ffn_res_score"),
    AS("output_attn_res_proj", "output_res_score"),
    FOLDED("self_attention_res_norm", "attn_res_score", WEIR_ABSORBED),
    FOLDED("mlp_res_norm", "ffn_res_score", WEIR_ABSORBED),
    FOLDED("output_attn_res_norm", "output_res_score", WEIR_ABSORBED),

    /* Gemma 4 */
    AS("pre_feedforward_layernorm", "ffn_norm"),
    AS("post_feedforward_layernorm", "post_ffw_norm"),
    AS("post_feedforward_layernorm_1", "post_ffw_norm_1"),
    AS("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
    AS("post_feedforward_layernorm_2", "post_ffw_norm_2"),
    AS("layer_scalar", "layer_output_scale"),
    AS("router.proj", "ffn_gate_inp"),
    AS("router.scale", "ffn_gate_inp.scale"),
    AS("router.per_expert_scale", "ffn_down_exps.scale"),

    /* DeepSeek V4 and V4.1, whose streams GLM-5.3-Flash has too */
    AS("embed", "token_embd"),
    AS("head", "output"),
    AS("attn_norm", "attn_norm"),
    AS("ffn_norm", "ffn_norm"),
    AS("hc_attn_fn", "hc_attn_fn"),
    AS("hc_attn_base", "hc_attn_base"),
    AS("hc_attn_scale", "hc_attn_scale"),
    AS("hc_ffn_fn", "hc_ffn_fn"),
    AS("hc_ffn_base", "hc_ffn_base"),
    AS("hc_ffn_scale", "hc_ffn_scale"),
    AS("hc_head_fn", "output_hc_fn"),
    AS("hc_head_base", "output_hc_base"),
    AS("hc_head_scale", "output_hc_scale"),
    AS("wq_a", "attn_q_a"),
    AS("q_norm", "attn_q_a_norm"),
    AS("wq_b", "attn_q_b"),
    AS("wkv", "attn_kv"),
    AS("kv_norm", "attn_kv_a_norm"),
    AS("attn_sink", "attn_sinks"),
    IN("wo_a", "attn_output_a", PUBLISHED),
    AS("wo_b", "attn_output_b"),
    AS("compressor.wkv", "attn_compressor_kv"),
    AS("compressor.wgate", "attn_compressor_gate"),
    AS("compressor.ape", "attn_compressor_ape"),
    AS("compressor.norm", "attn_compressor_norm"),
    AS("indexer.compressor.wkv", "indexer_compressor_kv"),
    AS("indexer.compressor.wgate", "indexer_compressor_gate"),
    AS("indexer.compressor.ape", "indexer_compressor_ape"),
    AS("indexer.compressor.norm", "indexer_compressor_norm"),
    AS("indexer.index_kpool_compress_gate", "indexer_compressor_gate"),
    AS("indexer.index_kpool_compress_ape", "indexer_compressor_ape"),
    AS("gate", "exp_probs_b"),
    AS("gate.tid2eid", "ffn_gate_tid2eid"),
    AS("shared_experts.w1", "ffn_gate_shexp"),
    AS("shared_experts.w3", "ffn_up_shexp"),
    AS("shared_experts.w2", "ffn_down_shexp"),
    IN("part", "per_layer_token_embd", SHARED),
    AS("engram.wkv", "engram_kv"),
    AS("engram.q_weight", "engram_gate"),
    FOLDED("engram.k_weight", "engram_gate", WEIR_ABSORBED),

    /* Qwen3.8-Flash-Next */
    AS("attn_hyper_connection.hc_norm", "hc_attn_norm"),
    AS("attn_hyper_connection.input_mix_weight_up", "hc_attn_up"),
    AS("attn_hyper_connection.input_mix_weight_down", "hc_attn_down"),
    AS("attn_hyper_connection.block_inject_weight", "hc_attn_inject"),
    IN("attn_hyper_connection.input_mix_weight_down", "hc_attn_down_inject", FIRST),
    IN("attn_hyper_connection.block_inject_weight", "hc_attn_down_inject", LAST),
    AS("mlp_hyper_connection.hc_norm", "hc_ffn_norm"),
    AS("mlp_hyper_connection.input_mix_weight_up", "hc_ffn_up"),
    AS("mlp_hyper_connection.input_mix_weight_down", "hc_ffn_down"),
    AS("mlp_hyper_connection.block_inject_weight", "hc_ffn_inject"),
    IN("mlp_hyper_connection.input_mix_weight_down", "hc_ffn_down_inject", FIRST),
    IN("mlp_hyper_connection.block_inject_weight", "hc_ffn_down_inject", LAST),
    AS("hyper_connection_mixer.hc_norm", "output_hc_norm"),
    AS("hyper_connection_mixer.input_mix_weight_up", "output_hc_up"),
    AS("hyper_connection_mixer.input_mix_weight_down", "output_hc_down"),
    AS("indexer.queries", "indexer.q_proj"),
    AS("indexer.index_qk_proj", "indexer.k_proj"),
    AS("indexer.q_layernorm", "indexer.q_norm"),
    AS("indexer.k_layernorm", "indexer.k_norm"),
    IN("ple.ple_embedding.layer_multipliers", "ple.layer_multipliers", SHARED),
    IN("ple.ple_embedding.ngram_heads_vocab_sizes", "ple.head_vocab_sizes", SHARED),
    IN("ple.ple_embedding.ngram_heads_offsets", "ple.head_offsets", SHARED),
    AS("ple.key_proj", "ple_key"),
    AS("ple.value_proj", "ple_value"),
    AS("ple.norm_key", "ple_norm_key"),
    AS("ple.norm_query", "ple_norm_query"),
    AS("ple.norm_conv", "ple_norm_conv"),
    AS("ple.conv1d", "ple_conv1d"),
};

typedef struct {
    char text[WEIR_NAME_BYTES];
} tensor_name;

static bool cut_ending(char *name, const char *ending)
{
    const size_t length = strlen(name), n = strlen(ending);
    if (length <= n || strcmp(name + length - n, ending) != 0) return false;
    name[length - n] = '\0';
    return true;
}

static tensor_name listed_name(const weir_tensor_spec *spec, uint32_t matrix)
{
    static const char *const scopes[] = {
        "model.", "self_attn.", "linear_attn.", "mlp.", "block_sparse_moe.", "attn.", "ffn."};
    static const char *const matrices[] = {"experts.gate", "experts.up", "experts.down"};
    const char *own = spec->role == WEIR_ROLE_EXPERTS ? matrices[matrix] : spec->name;
    for (size_t i = 0; i < WEIR_COUNT(scopes); i++)
        if (strncmp(own, scopes[i], strlen(scopes[i])) == 0) own += strlen(scopes[i]);
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s", own);
    cut_ending(name.text, ".weight");
    char *dot = strrchr(name.text, '.');
    if (dot && dot[1] >= '0' && dot[1] <= '9') *dot = '\0';
    return name;
}

static tensor_name in_layer(uint32_t layer, const char *stem, const char *ending)
{
    tensor_name name;
    if (layer < WEIR_MAX_LAYERS)
        snprintf(name.text, sizeof name.text, "blk.%u.%s%s", layer, stem, ending);
    else
        snprintf(name.text, sizeof name.text, "%s%s", stem, ending);
    return name;
}

/* A joined tensor whose rows do not suffice keeps the origin's shape, and is refused for that. */
static void lay_out(const weir_tensor_spec *spec, uint32_t matrix, placing place,
                    const weir_entry *e, weir_origin *o)
{
    const bool is_grouped = weir_spec_is_grouped(spec);
    if (place == PUBLISHED || place == SHARED ||
        (place == WHOLE && !is_grouped && !o->first_row && o->transposed))
        return;
    /* A joined vector is taken as a column. */
    const bool is_column = place != WHOLE && spec->rows == 1 && e->rows == 1;
    const uint32_t own = is_column ? spec->cols : weir_spec_rows(spec, matrix);
    const uint64_t stated = (is_column ? e->cols : e->rows) / spec->n_groups,
                   n_after = place == LAST          ? own
                             : place == BEFORE_LAST ? 2ULL * own
                                                    : 0;
    const bool is_joined =
        place != WHOLE && stated > WEIR_MAX(n_after, own) && stated <= UINT32_MAX;
    const uint32_t each = is_joined ? (uint32_t)stated : own;
    o->rows = (uint64_t)each * spec->n_groups;
    o->cols = is_column ? 1 : weir_spec_cols(spec, matrix);
    o->first_row = is_joined && n_after ? each - (uint32_t)n_after : 0;
    o->group_stride = is_grouped ? each : 0;
    o->transposed = is_column;
}

static weir_status refuse_shape(const weir_catalogue *c, const weir_entry *e, weir_error *err)
{
    return weir_fail(err, WEIR_E_CORRUPT,
                     "%s: the shape of %s does not fit its metadata; " WEIR_GGUF_REMEDY,
                     c->location, e->name);
}

/* `claimed`, [entry], counts the weights of each tensor that the model uses. */
static weir_status respell(const weir_catalogue *c, weir_tensor_spec *spec, uint32_t matrix,
                           uint64_t *claimed, weir_error *err)
{
    tensor_name published = listed_name(spec, matrix), wanted = {""};
    const char *ending = cut_ending(published.text, ".bias") ? ".bias" : ".weight";
    for (size_t i = 0; i < WEIR_COUNT(names); i++) {
        if (strcmp(names[i].published, published.text) != 0) continue;
        const uint32_t layer = names[i].place == SHARED ? WEIR_LAYER_OUTER : spec->layer;
        const tensor_name usual = in_layer(layer, names[i].gguf, ending);
        const weir_entry *e = weir_catalogue_entry(c, usual.text);
        if (!e) e = weir_catalogue_entry(c, in_layer(layer, names[i].gguf, "").text);
        if (!*wanted.text) wanted = usual;
        if (!e) continue;
        weir_origin *o = &spec->origins[matrix];
        snprintf(o->name, sizeof o->name, "%s", e->name);
        lay_out(spec, matrix, names[i].place, e, o);
        o->folding = names[i].folding;
        uint64_t *own = &claimed[e - weir_catalogue_at(c, 0)];
        if (spec->role == WEIR_ROLE_TABLE) {
            const uint64_t first = *own / spec->cols;
            if (first + spec->rows > WEIR_MIN(e->rows, UINT32_MAX)) return refuse_shape(c, e, err);
            o->rows = e->rows;
            o->first_row = (uint32_t)first;
        }
        *own += names[i].place == WHOLE ? e->rows * e->cols
                                        : weir_spec_weights(spec) / weir_spec_matrices(spec);
        if (e->type < WEIR_N_FORMATS || o->n_words) return WEIR_OK;
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s: %s holds integers, not weights; " WEIR_GGUF_REMEDY, c->location,
                         e->name);
    }
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s has no tensor %s, which weir needs for this architecture", c->location,
                     *wanted.text ? wanted.text : spec->origins[matrix].name);
}

/* Layers past the model's own are a draft head's. Layers that reuse another's choice of positions
 * may have a copy of its indexer. Only images use exp_probs_b_vl, and Engram's hash is worked out.
 */
static bool may_be_unused(const char *name, uint32_t n_layers)
{
    return strcmp(name, "rope_freqs.weight") == 0 || strstr(name, ".indexer.") ||
           strstr(name, ".exp_probs_b_vl.") || strncmp(name, "ple.", 4) == 0 ||
           (strncmp(name, "blk.", 4) == 0 && strtoul(name + 4, NULL, 10) >= n_layers) ||
           strstr(name, ".attn_kv_b."); /* some files have it beside its two halves */
}

weir_status weir_gguf_respell(const weir_catalogue *c, weir_tensor_spec *specs, size_t n_specs,
                              weir_error *err)
{
    uint64_t *claimed = calloc(weir_catalogue_count(c) + 1, sizeof *claimed);
    if (!claimed) return weir_fail_memory(err);
    weir_status st = WEIR_OK;
    uint32_t n_layers = 0;
    for (weir_tensor_spec *spec = specs; spec < specs + n_specs; spec++) {
        if (spec->layer < WEIR_MAX_LAYERS) n_layers = WEIR_MAX(n_layers, spec->layer + 1);
        for (uint32_t m = 0; !st && m < weir_spec_matrices(spec); m++)
            st = respell(c, spec, m, claimed, err);
    }
    for (size_t i = 0; !st && i < weir_catalogue_count(c); i++) {
        const weir_entry *e = weir_catalogue_at(c, i);
        if (!claimed[i] && !may_be_unused(e->name, n_layers))
            st = weir_fail(err, WEIR_E_UNSUPPORTED,
                           "%s has the tensor %s, which weir does not implement for this "
                           "architecture",
                           c->location, e->name);
        else if (claimed[i] % (e->rows * e->cols))
            st = refuse_shape(c, e, err);
    }
    free(claimed);
    return st;
}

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
} placing;

/* A name lacks its layer, its block's scope and any ".weight". One that ends in ".bias" follows its
 * weight unless it is listed. Of the rows for a name, the first whose tensor exists counts. */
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
    static const char *const scopes[] = {"model.", "self_attn.", "linear_attn.", "mlp.",
                                         "block_sparse_moe."};
    static const char *const matrices[] = {"experts.gate", "experts.up", "experts.down"};
    const char *own = spec->role == WEIR_ROLE_EXPERTS ? matrices[matrix] : spec->name;
    for (size_t i = 0; i < WEIR_COUNT(scopes); i++)
        if (strncmp(own, scopes[i], strlen(scopes[i])) == 0) own += strlen(scopes[i]);
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s", own);
    cut_ending(name.text, ".weight");
    return name;
}

static tensor_name in_layer(const weir_tensor_spec *spec, const char *stem, const char *ending)
{
    tensor_name name;
    if (spec->layer < WEIR_MAX_LAYERS)
        snprintf(name.text, sizeof name.text, "blk.%u.%s%s", spec->layer, stem, ending);
    else
        snprintf(name.text, sizeof name.text, "%s%s", stem, ending);
    return name;
}

/* A joined tensor whose rows do not suffice keeps the origin's shape, and is refused for that. */
static void lay_out(const weir_tensor_spec *spec, uint32_t matrix, placing place,
                    const weir_entry *e, weir_origin *o)
{
    const bool is_grouped = weir_spec_is_grouped(spec);
    if (place == PUBLISHED || (place == WHOLE && !is_grouped && !o->first_row && o->transposed))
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

/* `claimed`, [entry], counts the weights of each tensor that the model uses. */
static weir_status respell(const weir_catalogue *c, weir_tensor_spec *spec, uint32_t matrix,
                           uint64_t *claimed, weir_error *err)
{
    tensor_name published = listed_name(spec, matrix), wanted = {""};
    const char *ending = cut_ending(published.text, ".bias") ? ".bias" : ".weight";
    for (size_t i = 0; i < WEIR_COUNT(names); i++) {
        if (strcmp(names[i].published, published.text) != 0) continue;
        const tensor_name usual = in_layer(spec, names[i].gguf, ending);
        const weir_entry *e = weir_catalogue_entry(c, usual.text);
        if (!e) e = weir_catalogue_entry(c, in_layer(spec, names[i].gguf, "").text);
        if (!*wanted.text) wanted = usual;
        if (!e) continue;
        weir_origin *o = &spec->origins[matrix];
        snprintf(o->name, sizeof o->name, "%s", e->name);
        lay_out(spec, matrix, names[i].place, e, o);
        o->folding = names[i].folding;
        claimed[e - weir_catalogue_at(c, 0)] +=
            names[i].place == WHOLE ? e->rows * e->cols
                                    : weir_spec_weights(spec) / weir_spec_matrices(spec);
        return WEIR_OK;
    }
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s has no tensor %s, which weir needs for this architecture", c->location,
                     *wanted.text ? wanted.text : spec->origins[matrix].name);
}

/* Layers past the model's own are a draft head's. Layers that reuse another's choice of positions
 * may have a copy of its indexer. */
static bool may_be_unused(const char *name, uint32_t n_layers)
{
    return strcmp(name, "rope_freqs.weight") == 0 || strstr(name, ".indexer.") ||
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
            st = weir_fail(err, WEIR_E_CORRUPT,
                           "%s: the shape of %s does not fit its metadata; " WEIR_GGUF_REMEDY,
                           c->location, e->name);
    }
    free(claimed);
    return st;
}

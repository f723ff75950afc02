/* Writes a config.json from the metadata, in the publisher's keys. Each architecture is a table of
 * those, and a function for what no table can say. Of two members with one name the last counts,
 * and a null one is absent. */
#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "base/numbers.h"
#include "source/gguf/gguf.h"

/* A member of the config, and the key that it is copied from, less the architecture's name. Without
 * that key it has the JSON `otherwise`, and if that is NULL the key is required. */
typedef struct {
    const char *member, *key, *otherwise;
} setting;

#define OPTIONAL "null"

typedef struct {
    weir_gguf_writer *w;
    weir_gguf_word architecture;
    uint32_t n_layers; /* without a draft head's */
} config;

weir_gguf_word weir_gguf_read_word(weir_gguf_writer *w, const char *key)
{
    const weir_gguf_value *value = weir_gguf_find(w->metadata, key);
    weir_gguf_word word = {""};
    if (!weir_gguf_is_text(value) || value->is_list) return word;
    weir_buffer text = {0};
    w->reader.offset = value->offset;
    weir_gguf_read_text(&w->reader, &text);
    if (text.length) snprintf(word.text, sizeof word.text, "%.63s", text.data);
    weir_buffer_free(&text);
    return word;
}

void weir_gguf_write_number(weir_buffer *out, double number)
{
    char text[48];
    if (!isfinite(number)) {
        weir_buffer_append_text(out, "\"not finite\"");
        return;
    }
    snprintf(text, sizeof text, number == floor(number) ? "%.17g" : "%.9g", number);
    for (const char *rest = text; *rest;) {
        const size_t n = strspn(rest, "0123456789e+-");
        weir_buffer_printf(out, "%.*s%s", (int)n, rest, rest[n] ? "." : "");
        rest += n + strcspn(rest + n, "0123456789");
    }
}

static const weir_gguf_value *find(const config *c, const char *key)
{
    char whole[WEIR_GGUF_KEY_BYTES];
    snprintf(whole, sizeof whole, "%s.%s", c->architecture.text, key);
    return weir_gguf_find(c->w->metadata, whole);
}

static const weir_gguf_value *require(const config *c, const char *key)
{
    const weir_gguf_value *value = find(c, key);
    if (!value)
        weir_gguf_fail(&c->w->reader, WEIR_E_UNSUPPORTED,
                       "its metadata lacks %s.%s; download a newer conversion",
                       c->architecture.text, key);
    return value;
}

/* A required key has one number for all layers, or lists one for each. */
static double in_layer(const config *c, const char *key, uint32_t layer)
{
    const weir_gguf_value *value = require(c, key);
    return value ? weir_gguf_number(&c->w->reader, c->w->metadata, value, layer) : 0;
}

static double number(const config *c, const char *key) { return in_layer(c, key, 0); }

static double number_or(const config *c, const char *key, double fallback)
{
    return find(c, key) ? number(c, key) : fallback;
}

static const weir_entry *tensor_of(const config *c, uint32_t layer, const char *name)
{
    char whole[WEIR_NAME_BYTES];
    snprintf(whole, sizeof whole, "blk.%u.%s", layer, name);
    return weir_catalogue_entry(c->w->catalogue, whole);
}

/* That of the first layer that has one. */
static const weir_entry *any_tensor(const config *c, const char *name)
{
    const weir_entry *found = NULL;
    for (uint32_t layer = 0; !found && layer < c->n_layers; layer++)
        found = tensor_of(c, layer, name);
    return found;
}

/* Every member and item is followed by a comma, which closing takes back. */

static void put(const config *c, const char *member, const char *json)
{
    weir_buffer_printf(c->w->out, "\"%s\":%s,", member, json);
}

static void put_item(const config *c, double item)
{
    weir_gguf_write_number(c->w->out, item);
    weir_buffer_append_text(c->w->out, ",");
}

static void begin(const config *c, const char *member, const char *bracket)
{
    weir_buffer_printf(c->w->out, "\"%s\":%s", member, bracket);
}

static void end(const config *c, const char *bracket)
{
    weir_buffer *out = c->w->out;
    if (out->length && out->data[out->length - 1] == ',')
        weir_buffer_truncate(out, out->length - 1);
    weir_buffer_append_text(out, bracket);
}

static void put_number(const config *c, const char *member, double value)
{
    begin(c, member, "");
    put_item(c, value);
}

static void put_flag(const config *c, const char *member, bool value)
{
    put(c, member, value ? "true" : "false");
}

static void put_setting(const config *c, const setting *s)
{
    const weir_gguf_value *value = !s->key ? NULL : (s->otherwise ? find : require)(c, s->key);
    if (!value) {
        if (s->otherwise && strcmp(s->otherwise, OPTIONAL) != 0) put(c, s->member, s->otherwise);
    } else if (value->is_list) {
        begin(c, s->member, "[");
        for (uint32_t i = 0; i < WEIR_MIN(value->count, WEIR_MAX_LAYERS); i++)
            put_item(c, in_layer(c, s->key, i));
        end(c, "],");
    } else if (weir_gguf_is_flag(value)) {
        put_flag(c, s->member, value->number != 0);
    } else {
        put_number(c, s->member, number(c, s->key));
    }
}

static void put_settings(const config *c, const setting *list)
{
    for (; list && list->member; list++) put_setting(c, list);
}

#define PUT_SETTINGS(c, ...) put_settings(c, (const setting[]){__VA_ARGS__, {0}})

/* Names each layer by whether `key` is set for it. */
static void put_layer_types(const config *c, const char *member, const char *key, const char *set,
                            const char *clear)
{
    begin(c, member, "[");
    for (uint32_t layer = 0; layer < c->n_layers; layer++)
        weir_buffer_printf(c->w->out, "\"%s\",", in_layer(c, key, layer) != 0 ? set : clear);
    end(c, "],");
}

/* What each pair's frequency is divided by. Returns how many pairs there are, or 0 without any. */
static uint32_t read_divisors(const config *c, float divisors[static 512])
{
    const weir_entry *e = weir_catalogue_entry(c->w->catalogue, "rope_freqs.weight");
    weir_gguf_reader *own = &c->w->reader;
    if (!e || own->status) return 0;
    if (e->type != WEIR_F32 || e->rows != 1 || e->cols > 512) {
        weir_gguf_fail(own, WEIR_E_CORRUPT, "%s is not a short F32 vector; " WEIR_GGUF_REMEDY,
                       e->name);
        return 0;
    }
    weir_gguf_reader r = weir_gguf_reader_open(
        own->source, weir_shard_at(&c->w->catalogue->shards, e->shard), own->err);
    for (size_t i = 0; i < e->cols; i++) divisors[i] = weir_gguf_float(&r, e, i);
    own->status = weir_gguf_reader_close(&r);
    return (uint32_t)e->cols;
}

/* These two leave their object open. */

static void begin_scaling(const config *c, const char *member)
{
    char key[WEIR_GGUF_KEY_BYTES];
    snprintf(key, sizeof key, "%s.rope.scaling.type", c->architecture.text);
    const weir_gguf_word stated = weir_gguf_read_word(c->w, key);
    const bool is_scaled = number_or(c, "rope.scaling.factor", 0) != 0;
    const char *kind = *stated.text ? stated.text : is_scaled ? "linear" : "none";
    if (strcmp(kind, "none") == 0) kind = "default";
    begin(c, member, "{\"rope_type\":");
    weir_json_quote(c->w->out, kind, strlen(kind));
    weir_buffer_append_text(c->w->out, ",");
    PUT_SETTINGS(
        c, {"factor", "rope.scaling.factor", OPTIONAL},
        {"original_max_position_embeddings", "rope.scaling.original_context_length", OPTIONAL},
        {"beta_fast", "rope.scaling.yarn_beta_fast", OPTIONAL},
        {"beta_slow", "rope.scaling.yarn_beta_slow", OPTIONAL},
        {"truncate", "rope.scaling.yarn_truncate", OPTIONAL},
        {"attention_factor", "rope.scaling.yarn_attn_factor", OPTIONAL});
}

static void begin_rope(const config *c)
{
    begin_scaling(c, "rope_parameters");
    PUT_SETTINGS(c, {"rope_theta", "rope.freq_base", OPTIONAL});
    float divisors[512];
    const uint32_t n = read_divisors(c, divisors);
    if (!n) return;
    begin(c, "frequency_divisors", "[");
    for (size_t i = 0; i < n; i++) put_item(c, divisors[i]);
    end(c, "],");
}

/* ---- Grouped-query attention ---- */

static void begin_gqa(const config *c)
{
    PUT_SETTINGS(c, {"num_key_value_heads", "attention.head_count_kv", OPTIONAL},
                 {"head_dim", "attention.key_length", OPTIONAL});
    begin_rope(c);
    const double width =
                     number_or(c, "attention.key_length",
                               number(c, "embedding_length") / number(c, "attention.head_count")),
                 n_turned = number_or(c, "rope.dimension_count", width);
    /* The half keeps a product that is rounded down from falling short. */
    put_number(c, "partial_rotary_factor", n_turned == width ? 1 : (n_turned + 0.5) / width);
}

static void gqa(const config *c)
{
    begin_gqa(c);
    end(c, "},");
}

static const setting granite[] = {
    {"embedding_multiplier", "embedding_scale", OPTIONAL},
    {"residual_multiplier", "residual_scale", OPTIONAL},
    {"logits_scaling", "logit_scale", OPTIONAL},
    {"attention_multiplier", "attention.scale", NULL},
    {"num_local_experts", "expert_count", NULL},
    {0},
};

static const setting qwen_experts[] = {
    {"num_experts", "expert_count", NULL},
    {"norm_topk_prob", "expert_weights_norm", "true"},
    {"shared_expert_intermediate_size", "expert_shared_feed_forward_length", OPTIONAL},
    {0},
};

static const setting gpt_oss[] = {{"num_local_experts", "expert_count", NULL}, {0}};

static void finish_gpt_oss(const config *c)
{
    begin_gqa(c);
    PUT_SETTINGS(c, {"truncate", "rope.scaling.yarn_truncate", "false"});
    end(c, "},");
}

static void qwen3_5(const config *c)
{
    gqa(c);
    PUT_SETTINGS(c, {"linear_conv_kernel_dim", "ssm.conv_kernel", NULL},
                 {"linear_key_head_dim", "ssm.state_size", NULL},
                 {"linear_num_key_heads", "ssm.group_count", NULL},
                 {"linear_num_value_heads", "ssm.time_step_rank", NULL},
                 {"full_attention_interval", "full_attention_interval", OPTIONAL});
    put_number(c, "linear_value_head_dim",
               number(c, "ssm.inner_size") / number(c, "ssm.time_step_rank"));
    if (find(c, "attention.recurrent_layers"))
        put_layer_types(c, "layer_types", "attention.recurrent_layers", "linear_attention",
                        "full_attention");
}

static const setting qwen4[] = {
    {"output_gate_type", NULL, "\"sigmoid\""}, /* not recorded; llama.cpp has no other */
    {"hc_count", "hyper_connection.count", NULL},
    {"hc_lowrank", "hyper_connection.low_rank", NULL},
    {"indexer_n_heads", "attention.indexer.head_count", NULL},
    {"indexer_head_dim", "attention.indexer.key_length", NULL},
    {"indexer_budget", "attention.indexer.top_k", NULL},
    {"ngram_size", "ple.ngram_size", OPTIONAL},
    {"heads_per_ngram", "ple.heads_per_ngram", OPTIONAL},
    {"ple_conv_kernel_size", "ple.conv_kernel", OPTIONAL},
    {"eos_token_id", "ple.eos_token_id", OPTIONAL},
    {0},
};

/* The largest number of a list, which is required. */
static double largest(const config *c, const char *key)
{
    const weir_gguf_value *list = require(c, key);
    double most = 0;
    for (uint64_t i = 0; list && i < list->count && !c->w->reader.status; i++)
        most = fmax(most, weir_gguf_number(&c->w->reader, c->w->metadata, list, i));
    return most;
}

/* The published parts of the table are joined, and how far its rows were rounded up is not
 * recorded. Any power of two that divides them, and is at least as large, gives the same. */
static void finish_qwen4(const config *c)
{
    enum { PART_ROWS = 1 << 21, MAX_MULTIPLE = 1 << 20 };
    put_settings(c, qwen_experts);
    qwen3_5(c);
    put_number(c, "indexer_compress_ratio", largest(c, "attention.compress_ratios"));
    if (!find(c, "ple.layers")) return;
    const weir_entry *table = weir_catalogue_entry(c->w->catalogue, "per_layer_token_embd.weight");
    const uint64_t n_rows = table ? table->rows : 1;
    begin(c, "ple_layer_ids", "[");
    put_item(c, number(c, "ple.layers") + 1);
    end(c, "],");
    put_number(c, "ngram_vocab_size_base", number(c, "ple.head_vocab_sizes"));
    put_number(c, "ple_embed_dim",
               (number(c, "ple.ngram_size") - 1) * number(c, "ple.heads_per_ngram") *
                   number(c, "embedding_length_per_layer_input"));
    put_number(c, "make_ngram_vocab_size_divisible_by",
               (double)WEIR_MIN(n_rows & -n_rows, MAX_MULTIPLE));
    put_number(c, "split_ngram_parts", (double)weir_ceil_div(n_rows, PART_ROWS));
}

static const setting gemma4[] = {
    {"num_experts", "expert_count", OPTIONAL},
    {"top_k_experts", "expert_used_count", OPTIONAL},
    {"hidden_size_per_layer_input", "embedding_length_per_layer_input", "0"},
    {"num_kv_shared_layers", "attention.shared_kv_layers", OPTIONAL},
    {0},
};

/* In its full layers, the pairs that do not turn have a vast divisor. */
static void put_gemma_rope(const config *c)
{
    float divisors[512];
    const uint32_t n_pairs = read_divisors(c, divisors);
    uint32_t n_turned = 0;
    while (n_turned < n_pairs && divisors[n_turned] == 1) n_turned++;
    begin(c, "rope_parameters", "{\"sliding_attention\":{");
    PUT_SETTINGS(c, {"rope_theta", "rope.freq_base_swa", OPTIONAL});
    end(c, "},\"full_attention\":{\"rope_type\":\"proportional\",");
    PUT_SETTINGS(c, {"rope_theta", "rope.freq_base", OPTIONAL},
                 {"factor", "rope.scaling.factor", OPTIONAL});
    put_number(c, "partial_rotary_factor", n_turned == n_pairs ? 1 : (n_turned + 0.25) / n_pairs);
    end(c, "}},");
}

static void finish_gemma4(const config *c)
{
    static const char pattern[] = "attention.sliding_window_pattern";
    put_layer_types(c, "layer_types", pattern, "sliding_attention", "full_attention");
    put_flag(c, "enable_moe_block", number_or(c, "expert_count", 0) != 0);
    put_flag(c, "attention_k_eq_v",
             !tensor_of(c, c->n_layers - 1, "attn_v.weight") &&
                 !tensor_of(c, c->n_layers - 1, "attn_qkv.weight"));
    put_gemma_rope(c);
    begin(c, "per_layer_config", "{");
    for (uint32_t layer = 0; layer < c->n_layers; layer++) {
        const bool slides = in_layer(c, pattern, layer) != 0;
        weir_buffer_printf(c->w->out, "\"%u\":{", layer);
        put_number(c, "num_key_value_heads", in_layer(c, "attention.head_count_kv", layer));
        put_number(c, "head_dim",
                   number(c, slides ? "attention.key_length_swa" : "attention.key_length"));
        end(c, "},");
    }
    end(c, "},");
}

/* ---- Latent attention ---- */

/* Files from before May 2025 have the heads' widths under the plain keys. */
static void put_mla(const config *c)
{
    const bool is_new = find(c, "attention.key_length_mla");
    PUT_SETTINGS(
        c, {"q_lora_rank", "attention.q_lora_rank", OPTIONAL},
        {"kv_lora_rank", "attention.kv_lora_rank", NULL},
        {"qk_rope_head_dim", "rope.dimension_count", NULL},
        {"v_head_dim", is_new ? "attention.value_length_mla" : "attention.value_length", NULL},
        {"first_k_dense_replace", "leading_dense_block_count", OPTIONAL},
        {"routed_scaling_factor", "expert_weights_scale", OPTIONAL},
        {"topk_group", "expert_group_used_count", OPTIONAL});
    put_number(c, "qk_nope_head_dim",
               number(c, is_new ? "attention.key_length_mla" : "attention.key_length") -
                   number(c, "rope.dimension_count"));
}

static void put_scoring(const config *c, const char *member)
{
    const double kind = number_or(c, "expert_gating_func", 2);
    put(c, member, kind == 1 ? "\"softmax\"" : kind == 2 ? "\"sigmoid\"" : "\"another\"");
}

static const setting deepseek[] = {
    {"n_routed_experts", "expert_count", OPTIONAL},
    {"n_shared_experts", "expert_shared_count", OPTIONAL},
    {"n_group", "expert_group_count", OPTIONAL},
    {"norm_topk_prob", "expert_weights_norm", "false"},
    {"index_n_heads", "attention.indexer.head_count", OPTIONAL},
    {"index_head_dim", "attention.indexer.key_length", OPTIONAL},
    {"index_topk", "attention.indexer.top_k", OPTIONAL},
    {"hc_mult", "hyper_connection.count", OPTIONAL},
    {"hc_sinkhorn_iters", "hyper_connection.sinkhorn_iterations", OPTIONAL},
    {"hc_eps", "hyper_connection.epsilon", OPTIONAL},
    {0},
};

static void finish_deepseek(const config *c)
{
    put_mla(c);
    put_scoring(c, "scoring_func");
    /* Older files of V3 and R1 do not record their groups. */
    if (!find(c, "expert_group_count") && c->n_layers == 61 &&
        number_or(c, "expert_count", 0) == 256)
        PUT_SETTINGS(c, {"n_group", NULL, "8"}, {"topk_group", NULL, "4"});
    begin_rope(c);
    const double weight = (float)number_or(c, "rope.scaling.yarn_log_multiplier", 0) / 0.1F;
    if (weight != 0) {
        put_number(c, "mscale", weight); /* not recorded; publishers give both the same value */
        put_number(c, "mscale_all_dim", weight);
    }
    end(c, "},");
    if (strcmp(weir_gguf_read_word(c->w, "tokenizer.ggml.pre").text, "kimi-k2") == 0)
        put(c, "model_type", "\"kimi_k2\"");
}

/* The first files of GLM-5.2, which has the longer context, do not say which layers choose. */
static void finish_glm(const config *c)
{
    finish_deepseek(c);
    if (find(c, "attention.indexer.types"))
        put_layer_types(c, "indexer_types", "attention.indexer.types", "full", "shared");
    else if (number(c, "context_length") >= 1 << 20)
        PUT_SETTINGS(c, {"index_topk_freq", NULL, "4"}, {"index_skip_topk_offset", NULL, "3"});
}

static void finish_deepseek4(const config *c)
{
    PUT_SETTINGS(c, {"head_dim", "attention.key_length", NULL},
                 {"q_lora_rank", "attention.q_lora_rank", NULL},
                 {"qk_rope_head_dim", "rope.dimension_count", NULL},
                 {"o_groups", "attention.output_group_count", NULL},
                 {"o_lora_rank", "attention.output_lora_rank", NULL},
                 {"compress_ratios", "attention.compress_ratios", NULL},
                 {"rope_theta", "rope.freq_base", OPTIONAL},
                 {"compress_rope_theta", "attention.compress_rope_freq_base", NULL},
                 {"routed_scaling_factor", "expert_weights_scale", OPTIONAL},
                 {"num_hash_layers", "hash_layer_count", OPTIONAL});
    put_number(c, "swiglu_limit", number_or(c, "swiglu_clamp_exp", 0));
    begin_scaling(c, "rope_scaling");
    end(c, "},");
}

static void finish_deepseek41(const config *c)
{
    finish_deepseek4(c);
    PUT_SETTINGS(
        c, {"kv_source_layer_ids", "attention.kv_source_layers", NULL},
        {"index_source_layer_ids", "attention.indexer.source_layers", NULL},
        {"candidate_source_layer_id", "attention.indexer.candidate_source_layer", OPTIONAL},
        {"candidate_topk_blocks", "attention.indexer.candidate_top_k_blocks", OPTIONAL},
        {"candidate_block_size", "attention.indexer.candidate_block_size", OPTIONAL});
    if (!find(c, "ple.layers")) return;
    PUT_SETTINGS(c, {"engram_layer_ids", "ple.layers", NULL},
                 {"engram_max_ngram_size", "ple.ngram_size", NULL},
                 {"engram_n_heads", "ple.heads_per_ngram", NULL},
                 {"engram_head_dim", "embedding_length_per_layer_input", NULL},
                 {"engram_pad_token_id", "engram.pad_token_id", NULL});
    put_number(c, "engram_vocab_size", number(c, "ple.head_vocab_sizes"));
    put_number(c, "engram_compressed_vocab_size", largest(c, "engram.token_map") + 1);
}

static const setting kimi[] = {
    {"mla_use_nope", NULL, "true"},
    {"num_experts", "expert_count", OPTIONAL},
    {"num_experts_per_token", "expert_used_count", OPTIONAL},
    {"num_shared_experts", "expert_shared_count", OPTIONAL},
    {"num_expert_group", "expert_group_count", OPTIONAL},
    {"moe_renormalize", "expert_weights_norm", OPTIONAL},
    {"routed_expert_hidden_size", "expert_latent_length", OPTIONAL},
    {"activation_situ_beta", "activation.situ_beta", OPTIONAL},
    {"activation_situ_linear_beta", "activation.situ_linear_beta", OPTIONAL},
    {"attn_res_block_size", "attn_res.block_size", OPTIONAL},
    {0},
};

/* Lists the layers, from 1, that have a KV cache, or those that have none. */
static void put_layer_list(const config *c, const char *member, bool caches)
{
    begin(c, member, "[");
    for (uint32_t layer = 0; layer < c->n_layers; layer++)
        if ((in_layer(c, "attention.head_count_kv", layer) != 0) == caches) put_item(c, layer + 1);
    end(c, "],");
}

static void put_kda(const config *c)
{
    const weir_entry *beta = any_tensor(c, "ssm_beta.weight");
    begin(c, "linear_attn_config", "{");
    put_layer_list(c, "kda_layers", false);
    put_number(c, "num_heads", beta ? (double)beta->rows : 1);
    put_flag(c, "use_full_rank_gate", any_tensor(c, "ssm_g.weight"));
    PUT_SETTINGS(c, {"head_dim", "kda.head_dim", NULL},
                 {"short_conv_kernel_size", "ssm.conv_kernel", NULL},
                 {"gate_lower_bound", "kda.gate_lower_bound", OPTIONAL});
    end(c, "},");
}

static void finish_glm5(const config *c)
{
    put_mla(c);
    put_kda(c);
    put_scoring(c, "scoring_func");
    PUT_SETTINGS(
        c, {"index_kpool", "attention.indexer.kpool", NULL},
        {"index_kpool_always_select_tail", "attention.indexer.kpool_select_tail", OPTIONAL});
    if (find(c, "swiglu_clamp_exp")) put_number(c, "swiglu_limit", number(c, "swiglu_clamp_exp"));
    if (find(c, "attention.indexer.types"))
        put_layer_types(c, "indexer_types", "attention.indexer.types", "full", "shared");
    put_layer_types(c, "layer_types", "attention.head_count_kv", "indexed_attention",
                    "linear_attention");
    begin(c, "mlp_layer_types", "[");
    for (uint32_t layer = 0; layer < c->n_layers; layer++)
        weir_buffer_printf(c->w->out, "\"%s\",",
                           tensor_of(c, layer, "ffn_gate_inp.weight") ? "sparse" : "dense");
    end(c, "],");
}

static void finish_kimi(const config *c)
{
    put_mla(c);
    put_scoring(c, "moe_router_activation_func");
    if (find(c, "activation.situ_beta")) put(c, "hidden_act", "\"situ\"");
    put_flag(c, "mla_use_output_gate", any_tensor(c, "attn_gate.weight"));
    put_flag(c, "latent_moe_use_norm", any_tensor(c, "ffn_routed_norm.weight"));
    put_kda(c);
    if (!find(c, "attention.indexer.top_k")) return;
    begin(c, "dsa_config", "{");
    put_layer_list(c, "dsa_layers", true);
    PUT_SETTINGS(c, {"index_num_heads", "attention.indexer.head_count", NULL},
                 {"index_head_dim", "attention.indexer.key_length", NULL},
                 {"index_topk", "attention.indexer.top_k", NULL});
    end(c, "},");
}

/* ---- The architectures ---- */

typedef struct {
    const char *name, *model_type;
    const setting *settings;
    void (*finish)(const config *c);
    bool is_wrapped; /* in a text_config */
} architecture;

static const architecture architectures[] = {
    {"kimi-k3", "kimi_k3", kimi, finish_kimi, true},
    {"kimi-k31", "kimi_k31", kimi, finish_kimi, true},
    {"kimi-linear", "kimi_linear", kimi, finish_kimi, false},
    {"deepseek2", "deepseek_v3", deepseek, finish_deepseek, false},
    {"deepseek32", "deepseek_v32", deepseek, finish_deepseek, false},
    {"deepseek4", "deepseek_v4", deepseek, finish_deepseek4, false},
    {"deepseek41", "deepseek_v41_text", deepseek, finish_deepseek41, false},
    {"glm5-next", "glm5_next_text", deepseek, finish_glm5, false},
    {"qwen4exp", "qwen4_exp_text", qwen4, finish_qwen4, false},
    {"glm-dsa", "glm_moe_dsa", deepseek, finish_glm, false},
    {"qwen35moe", "qwen3_5_moe", qwen_experts, qwen3_5, false},
    {"qwen35", "qwen3_5", NULL, qwen3_5, false},
    {"qwen3moe", "qwen3_moe", qwen_experts, gqa, false},
    {"qwen3", "qwen3", NULL, gqa, false},
    {"gpt-oss", "gpt_oss", gpt_oss, finish_gpt_oss, false},
    {"gemma4", "gemma4", gemma4, finish_gemma4, false},
    {"granitemoe", "granitemoe", granite, gqa, false},
    {"llama", "llama", NULL, gqa, false},
};

/* A family refuses those of these that it does not implement. */
static const setting common[] = {
    {"hidden_size", "embedding_length", NULL},
    {"num_attention_heads", "attention.head_count", NULL},
    {"max_position_embeddings", "context_length", OPTIONAL},
    {"rms_norm_eps", "attention.layer_norm_rms_epsilon", OPTIONAL},
    {"intermediate_size", "feed_forward_length", OPTIONAL},
    {"moe_intermediate_size", "expert_feed_forward_length", OPTIONAL},
    {"num_experts_per_tok", "expert_used_count", OPTIONAL},
    {"sliding_window", "attention.sliding_window", OPTIONAL},
    {"attn_logit_softcapping", "attn_logit_softcapping", OPTIONAL},
    {"final_logit_softcapping", "final_logit_softcapping", OPTIONAL},
    {0},
};

static const architecture *find_architecture(const config *c)
{
    char known[512] = "";
    for (const architecture *a = architectures; a < architectures + WEIR_COUNT(architectures);
         a++) {
        if (strcmp(a->name, c->architecture.text) == 0) return a;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", a->name);
    }
    if (strcmp(c->architecture.text, "clip") == 0)
        weir_gguf_fail(&c->w->reader, WEIR_E_UNSUPPORTED,
                       "it is an image tower (mmproj); give the model's own file");
    weir_gguf_fail(&c->w->reader, WEIR_E_UNSUPPORTED,
                   "general.architecture is \"%s\", but from GGUF files weir runs only:%s",
                   c->architecture.text, known);
    return NULL;
}

/* These change the maths and leave no other trace. */
static void refuse_unimplemented(const config *c)
{
    static const struct {
        const char *key;
        double harmless;
    } keys[] = {{"attention.causal", 1}, {"rope.scaling.attn_factor", 1}, {"rope.scale_linear", 1}};
    for (size_t i = 0; i < WEIR_COUNT(keys); i++)
        if (number_or(c, keys[i].key, keys[i].harmless) != keys[i].harmless)
            weir_gguf_fail(&c->w->reader, WEIR_E_UNSUPPORTED, "weir does not implement its %s.%s",
                           c->architecture.text, keys[i].key);
    const weir_buffer *all = &c->w->metadata->keys;
    for (size_t at = 0; at < all->length; at += strlen(all->data + at) + 1)
        if (strstr(all->data + at, "hadamard.") || strncmp(all->data + at, "adapter.", 8) == 0)
            weir_gguf_fail(&c->w->reader, WEIR_E_UNSUPPORTED,
                           "weir does not implement its %s; use a plain quantisation of the whole "
                           "model",
                           all->data + at);
}

void weir_gguf_config_json(weir_gguf_writer *w)
{
    config c = {w, weir_gguf_read_word(w, "general.architecture"), 0};
    const architecture *a = find_architecture(&c);
    if (!a) return;
    refuse_unimplemented(&c);
    const double n_layers = number(&c, "block_count") - number_or(&c, "nextn_predict_layers", 0);
    c.n_layers = n_layers >= 1 && n_layers <= WEIR_MAX_LAYERS ? (uint32_t)n_layers : 0;
    const weir_entry *table = weir_catalogue_entry(w->catalogue, "token_embd.weight");
    if (!table)
        weir_gguf_fail(&w->reader, WEIR_E_UNSUPPORTED,
                       "it has no token_embd.weight, so it is not a whole model");

    weir_buffer_printf(w->out, "{\"model_type\":\"%s\",\"gguf_layout\":true,%s", a->model_type,
                       a->is_wrapped ? "\"text_config\":{" : "");
    put_number(&c, "num_hidden_layers", n_layers);
    put_number(&c, "vocab_size", table ? (double)table->rows : 0);
    put_flag(&c, "tie_word_embeddings", !weir_catalogue_entry(w->catalogue, "output.weight"));
    put_settings(&c, common);
    put_settings(&c, a->settings);
    a->finish(&c);
    end(&c, a->is_wrapped ? "}}" : "}");
}

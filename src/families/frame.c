/* What lies around every family's layers: the wrapper, the embedding, the last norm and the head.
 */
#include <stdio.h>
#include <string.h>

#include "blocks/join.h"
#include "blocks/residual.h"
#include "families/parts.h"

/* At 8 bits, a tied table of more weights would be most of a trunk that is meant for a laptop. */
#define LARGE_TABLE (UINT64_C(1) << 29)

static const struct {
    const char *prefix; /* of published names; stored ones drop it */
    const char *body;   /* follows it in all but the head's */
    const char *head_prefix;
} namings[] = {
    [WEIR_PLAIN] = {"", "model.", ""},
    [WEIR_WRAPPED] = {"language_model.", "model.", "language_model."},
    [WEIR_NESTED] = {"model.language_model.", "", ""},
    [WEIR_BARE] = {"", "", ""},
};

static void check_fp8(weir_config scheme)
{
    weir_config_choice(scheme, "fmt", "e4m3");
    const weir_json *block = weir_json_get(scheme.object, "weight_block_size");
    bool usual = weir_json_is(block, WEIR_JSON_ARRAY) && block->length == 2;
    uint64_t sides[2] = {0};
    for (uint32_t i = 0; usual && i < 2; i++) usual = weir_json_uint(&block->items[i], &sides[i]);
    if (!usual || sides[0] != sides[1] || (sides[0] != 128 && sides[0] != 32))
        weir_config_refuse(scheme, "weight_block_size",
                           "weir implements only [128, 128] and [32, 32]");
}

static void check_int4(weir_config scheme)
{
    const weir_config groups = weir_config_child(scheme, "config_groups");
    if (!weir_json_is(groups.object, WEIR_JSON_OBJECT) || !groups.object->length) {
        weir_config_refuse(scheme, "config_groups",
                           "pack-quantized weights must be described there");
        return;
    }
    for (const weir_json *g = groups.object->items;
         g < groups.object->items + groups.object->length; g++) {
        const weir_config weights =
            weir_config_child((weir_config){g, scheme.blueprint}, "weights");
        weir_config_choice(weights, "type", "int");
        weir_config_choice(weights, "strategy", "group");
        if (weir_config_has(weights, "actorder")) /* the others store columns out of order */
            weir_config_choice(weights, "actorder", "weight static");
        if (weir_config_real(weights, "num_bits", 0) != 4)
            weir_config_refuse(weights, "num_bits", "weir implements only 4");
        if (weir_config_real(weights, "group_size", 0) != WEIR_BLOCK_COLS)
            weir_config_refuse(weights, "group_size", "weir implements only 32");
        if (!weir_config_flag(weights, "symmetric", true))
            weir_config_refuse(weights, "symmetric", "weir implements only true");
    }
}

/* The tensors' own types say how to read them; this refuses schemes that look alike and are not. */
static void check_quantisation(weir_config config)
{
    const weir_config scheme = weir_config_child(config, "quantization_config");
    const uint32_t method =
        weir_config_choice(scheme, "quant_method", "compressed-tensors fp8 mxfp4");
    if (method == 1) check_fp8(scheme);
    if (method == 0 && weir_config_choice(scheme, "format", "mxfp4-pack-quantized pack-quantized"))
        check_int4(scheme);
    weir_config_forbid(scheme, "transform_config");
    weir_config_forbid(config, "quantization"); /* MLX's */
}

weir_config weir_family_text(weir_config config, const char *model_types, bool *tied)
{
    if (!weir_config_has(config, "text_config")) {
        *tied = weir_config_flag(config, "tie_word_embeddings", *tied);
        return config;
    }
    const weir_config text = weir_config_child(config, "text_config");
    check_quantisation(config);
    weir_config_choice(text, "model_type", model_types);
    *tied = weir_config_flag(config, "tie_word_embeddings",
                             weir_config_flag(text, "tie_word_embeddings", *tied));
    return text;
}

static void refuse_unimplemented(weir_config config, weir_frame frame)
{
    static const char *const keys[] = {"attention_bias",         "mlp_bias",     "index_topk",
                                       "attn_logit_softcapping", "swiglu_limit", NULL};
    check_quantisation(config);
    for (const char *const *key = keys; *key; key++)
        if (!frame.reads || !strstr(frame.reads, *key)) weir_config_forbid(config, *key);
    if (frame.has_windows) return;
    weir_config_forbid(config, "per_layer_config");
    if (weir_config_flag(config, "use_sliding_window", true) &&
        weir_config_count(config, "sliding_window", 0, INT32_MAX) < config.blueprint->max_positions)
        weir_config_forbid(config, "sliding_window");
}

typedef struct {
    char text[WEIR_NAME_BYTES];
} outer_name;

static outer_name in_body(weir_frame frame, const char *name)
{
    outer_name whole;
    snprintf(whole.text, sizeof whole.text, "%s%s", namings[frame.naming].body, name);
    return whole;
}

void weir_family_begin(weir_config config, weir_frame frame)
{
    weir_blueprint *bp = config.blueprint;
    bp->width = weir_config_count(config, "hidden_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    bp->n_layers = weir_config_count(config, "num_hidden_layers", WEIR_REQUIRED, WEIR_MAX_LAYERS);
    bp->vocab_size = weir_config_count(config, "vocab_size", WEIR_REQUIRED, WEIR_MAX_VOCAB);
    bp->epsilon = weir_config_positive(config, "rms_norm_eps", 1e-6F);
    bp->logit_cap = weir_config_positive(config, "final_logit_softcapping", 0);
    const bool has_limit = weir_config_has(config, "max_position_embeddings");
    bp->max_positions = weir_config_count(
        config, has_limit ? "max_position_embeddings" : "model_max_length", 4096, INT32_MAX);
    refuse_unimplemented(config, frame);

    bp->body_length = strlen(namings[frame.naming].prefix) + strlen(namings[frame.naming].body);
    weir_blueprint_enter(bp, WEIR_LAYER_OUTER, "%s", namings[frame.naming].prefix);
    const outer_name name =
        in_body(frame, frame.naming == WEIR_BARE ? "embed.weight" : "embed_tokens.weight");
    weir_tensor_spec table =
        weir_blueprint_spec(bp, frame.tied ? WEIR_ROLE_TIED : WEIR_ROLE_EMBEDDING, name.text,
                            bp->vocab_size, bp->width);
    table.follows_trunk = frame.tied && weir_spec_weights(&table) > LARGE_TABLE;
    weir_blueprint_add(bp, &table);
}

void weir_family_enter_layer(weir_blueprint *bp, weir_frame frame, uint32_t layer)
{
    weir_blueprint_enter(bp, layer, "%s%slayers.%u.", namings[frame.naming].prefix,
                         namings[frame.naming].body, layer);
}

void weir_family_leave_layers(weir_blueprint *bp, weir_frame frame)
{
    weir_blueprint_enter(bp, WEIR_LAYER_OUTER, "%s", namings[frame.naming].prefix);
}

void weir_family_add_head(weir_blueprint *bp, weir_frame frame, weir_reading reading)
{
    bp->final_reading = reading;
    weir_blueprint_enter(bp, WEIR_LAYER_OUTER, "%s", namings[frame.naming].head_prefix);
    const char *name = frame.naming == WEIR_BARE ? "head.weight" : "lm_head.weight";
    const weir_tensor_spec head =
        weir_blueprint_spec(bp, WEIR_ROLE_FINE, name, bp->vocab_size, bp->width);
    if (frame.tied)
        bp->own_head = head;
    else
        bp->head = weir_blueprint_add(bp, &head);
}

void weir_family_end(weir_blueprint *bp, weir_frame frame, const char *mix)
{
    weir_family_leave_layers(bp, frame);
    const outer_name norm = in_body(frame, "norm.weight"), blend = in_body(frame, mix ? mix : "");
    weir_family_add_head(bp, frame,
                         mix ? weir_add_mixed_reading(bp, norm.text, blend.text, false)
                             : weir_add_reading(bp, norm.text));
}

weir_hyper_config weir_family_hyper(weir_config config)
{
    config.blueprint->n_streams = weir_config_count(config, "hc_mult", 4, WEIR_MAX_STREAMS);
    return (weir_hyper_config){.n_rounds = weir_config_count(config, "hc_sinkhorn_iters", 20, 1000),
                               .epsilon = weir_config_positive(config, "hc_eps", 1e-6F)};
}

bool weir_family_builds_draft_head(weir_config config, const char *key)
{
    uint64_t count;
    const weir_json *dedicated = weir_json_get(config.object, "mtp_use_dedicated_embeddings");
    config.blueprint->has_draft_head = weir_json_uint(weir_json_get(config.object, key), &count) &&
                                       count && !weir_json_is(dedicated, WEIR_JSON_TRUE);
    return config.blueprint->is_draft_head;
}

/* Its own copies of the embedding and the output matrix are left unread, as in transformers. */
void weir_family_add_deepseek_head(weir_blueprint *bp, weir_frame frame, const weir_mla_config *mla,
                                   const weir_moe_config *moe)
{
    bp->n_streams = 1;
    weir_family_enter_layer(bp, frame, bp->n_layers);
    weir_add_join(bp, &(weir_join_names){"enorm.weight", "hnorm.weight", "eh_proj.weight", NULL});
    weir_add_mla(bp, weir_add_reading(bp, "input_layernorm.weight"), "self_attn.", mla);
    weir_add_moe(bp, weir_add_reading(bp, "post_attention_layernorm.weight"), "mlp.", moe);
    weir_family_add_head(bp, frame, weir_add_reading(bp, "shared_head.norm.weight"));
}

bool weir_family_is_full_layer(weir_config config, uint32_t layer, const char *other,
                               uint32_t period)
{
    const weir_json *types = weir_json_get(config.object, "layer_types");
    if (!types) return (layer + 1) % period == 0;
    if (!weir_json_is(types, WEIR_JSON_ARRAY) || types->length < config.blueprint->n_layers) {
        weir_config_refuse(config, "layer_types", "it must name the type of every layer");
        return true;
    }
    const weir_json *type = &types->items[layer];
    if (weir_json_equals(type, other)) return false;
    if (weir_json_equals(type, "full_attention")) return true;
    char reason[200];
    snprintf(reason, sizeof reason, "it has \"%.60s\", and weir implements only: full_attention %s",
             weir_json_string(type) ? type->text : "", other);
    weir_config_refuse(config, "layer_types", reason);
    return true;
}

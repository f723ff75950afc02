#include "families/family.h"

#include <stdio.h>

#include "base/numbers.h"

static const struct {
    const char *model_type;
    void (*build)(weir_config config);
} families[] = {
    {"kimi_k3", weir_family_kimi_k3},
    {"kimi_linear", weir_family_kimi_linear},
    {"granitemoe", weir_family_granitemoe},
    {"llama", weir_family_llama},
};

static void build_family(weir_config config)
{
    char reason[256] = "weir runs only these architectures:";
    for (size_t i = 0; i < WEIR_COUNT(families); i++) {
        const char *name = families[i].model_type;
        if (weir_json_equals(weir_json_get(config.object, "model_type"), name)) {
            snprintf(config.blueprint->family, sizeof config.blueprint->family, "%s", name);
            families[i].build(config);
            return;
        }
        snprintf(reason + strlen(reason), sizeof reason - strlen(reason), " %s", name);
    }
    weir_config_refuse(config, "model_type", reason);
}

static void add_stop_ids(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    const weir_json *value = weir_json_get(config.object, "eos_token_id");
    const bool list = weir_json_is(value, WEIR_JSON_ARRAY);
    for (uint32_t i = 0; value && i < (list ? value->length : 1); i++) {
        uint64_t id;
        if (weir_json_uint(list ? &value->items[i] : value, &id) && id < bp->vocab_size &&
            bp->n_stop_ids < WEIR_MAX_EOS_IDS)
            bp->stop_ids[bp->n_stop_ids++] = (int32_t)id;
    }
}

/* The defaults are the family's. As in transformers, nothing is sampled unless that is asked for.
 */
static void read_generation(weir_config config)
{
    weir_sampling *s = &config.blueprint->sampling;
    add_stop_ids(config);
    if (!weir_config_flag(config, "do_sample", s->temperature > 0)) {
        s->temperature = 0;
        return;
    }
    s->temperature =
        weir_config_real(config, "temperature", s->temperature > 0 ? s->temperature : 1);
    s->top_p = weir_config_real(config, "top_p", s->top_p);
    s->min_p = weir_config_real(config, "min_p", s->min_p);
    if (weir_config_real(config, "top_k", 0) > 0)
        s->top_k = weir_config_count(config, "top_k", 0, INT32_MAX);
}

static void read_config(weir_config config)
{
    build_family(config);
    add_stop_ids(config);
    add_stop_ids(weir_config_child(config, "text_config"));
}

static void read_file(weir_blueprint *bp, const weir_buffer *text, void (*read)(weir_config),
                      const char *where, const char *name)
{
    weir_json_document *document;
    bp->status = weir_json_parse_file(text->data, text->length, &document, bp->err);
    if (!bp->status) read((weir_config){weir_json_root(document), bp});
    weir_json_free(document);
    if (!bp->status) return;
    const size_t length = strlen(where);
    const bool is_file = length > 5 && strcmp(where + length - 5, ".json") == 0;
    weir_error_prefix(bp->err, "%s%s%s", where, is_file ? "" : "/", is_file ? "" : name);
}

weir_status weir_blueprint_build(weir_blueprint *bp, const weir_buffer *config,
                                 const weir_buffer *generation, const char *where, weir_error *err)
{
    *bp = (weir_blueprint){.embedding_scale = 1,
                           .residual_scale = 1,
                           .logit_scale = 1,
                           .sampling.size = sizeof bp->sampling,
                           .err = err};
    read_file(bp, config, read_config, where, "config.json");
    if (!bp->status && generation)
        read_file(bp, generation, read_generation, where, "generation_config.json");
    return bp->status;
}

/* The tensors' own types say how to read them; this refuses schemes that look alike and are not. */
static void check_quantisation(weir_config config)
{
    const weir_config scheme = weir_config_child(config, "quantization_config");
    weir_config_choice(scheme, "quant_method", "compressed-tensors");
    weir_config_choice(scheme, "format", "mxfp4-pack-quantized");
    weir_config_forbid(scheme, "transform_config");
}

void weir_family_begin(weir_config config, const char *prefix, bool tied)
{
    weir_blueprint *bp = config.blueprint;
    bp->width = weir_config_count(config, "hidden_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    bp->n_layers = weir_config_count(config, "num_hidden_layers", WEIR_REQUIRED, WEIR_MAX_LAYERS);
    bp->vocab_size = weir_config_count(config, "vocab_size", WEIR_REQUIRED, WEIR_MAX_VOCAB);
    bp->epsilon = weir_config_positive(config, "rms_norm_eps", 1e-6F);
    const bool has_limit = weir_config_has(config, "max_position_embeddings");
    bp->max_positions = weir_config_count(
        config, has_limit ? "max_position_embeddings" : "model_max_length", 4096, INT32_MAX);
    check_quantisation(config);
    weir_config_forbid(config, "attention_bias");
    weir_config_forbid(config, "mlp_bias");
    if (weir_config_flag(config, "use_sliding_window", true) &&
        weir_config_count(config, "sliding_window", 0, INT32_MAX) < bp->max_positions)
        weir_config_forbid(config, "sliding_window");
    weir_config_forbid(config, "index_topk");
    weir_blueprint_enter(bp, WEIR_LAYER_OUTER, "%s", prefix);
    weir_add_matrix(bp, tied ? WEIR_ROLE_TIED : WEIR_ROLE_EMBEDDING, "model.embed_tokens.weight",
                    bp->vocab_size, bp->width);
}

void weir_family_enter_layer(weir_blueprint *bp, const char *prefix, uint32_t layer)
{
    weir_blueprint_enter(bp, layer, "%smodel.layers.%u.", prefix, layer);
}

void weir_family_end(weir_blueprint *bp, weir_reading final_reading)
{
    bp->final_reading = final_reading;
    if (!bp->status && weir_blueprint_tensor(bp, WEIR_EMBEDDING)->role != WEIR_ROLE_TIED)
        bp->head = weir_add_matrix(bp, WEIR_ROLE_FINE, "lm_head.weight", bp->vocab_size, bp->width);
}

void weir_family_count_experts(weir_config config, const char *all_key, const char *active_key,
                               weir_router *router)
{
    router->n_experts = weir_config_count(config, all_key, WEIR_REQUIRED, WEIR_MAX_EXPERTS);
    router->n_active = weir_config_count(config, active_key, WEIR_REQUIRED,
                                         WEIR_MIN(router->n_experts, WEIR_MAX_ACTIVE));
}

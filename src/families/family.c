#include "families/family.h"

#include <stdio.h>

#include "base/numbers.h"

static const struct {
    const char *model_type;
    void (*build)(weir_config config);
} families[] = {
    {"kimi_k3", weir_family_kimi_k3},
    {"kimi_k31", weir_family_kimi_k31},
    {"kimi_linear", weir_family_kimi_linear},
    {"deepseek_v3", weir_family_deepseek_v3},
    {"deepseek_v32", weir_family_deepseek_v32},
    {"deepseek_v4", weir_family_deepseek_v4},
    {"deepseek_v41", weir_family_deepseek_v41},
    {"deepseek_v41_text", weir_family_deepseek_v41},
    {"glm_moe_dsa", weir_family_glm_moe_dsa},
    {"glm5_next", weir_family_glm5_next},
    {"glm5_next_text", weir_family_glm5_next},
    {"kimi_k2", weir_family_kimi_k2},
    {"kimi_k25", weir_family_kimi_k25},
    {"qwen3_5_moe", weir_family_qwen3_5_moe},
    {"qwen3_5_moe_text", weir_family_qwen3_5_moe},
    {"qwen3_5", weir_family_qwen3_5},
    {"qwen3_5_text", weir_family_qwen3_5},
    {"qwen4_exp", weir_family_qwen4_exp},
    {"qwen4_exp_text", weir_family_qwen4_exp},
    {"gemma4", weir_family_gemma4},
    {"gemma4_text", weir_family_gemma4},
    {"gemma4_unified", weir_family_gemma4_unified},
    {"gemma4_unified_text", weir_family_gemma4_unified},
    {"qwen3", weir_family_qwen3},
    {"qwen3_moe", weir_family_qwen3_moe},
    {"gpt_oss", weir_family_gpt_oss},
    {"granitemoe", weir_family_granitemoe},
    {"llama", weir_family_llama},
};

bool weir_config_is_encoder(const weir_json *config)
{
    const weir_json *type = weir_json_get(config, "model_type");
    return weir_json_equals(type, "bert") || weir_json_equals(type, "xlm-roberta");
}

static void build_family(weir_config config)
{
    char reason[768] = "weir runs only these architectures:";
    for (size_t i = 0; i < WEIR_COUNT(families); i++) {
        const char *name = families[i].model_type;
        if (weir_json_equals(weir_json_get(config.object, "model_type"), name)) {
            snprintf(config.blueprint->family, sizeof config.blueprint->family, "%s", name);
            families[i].build(config);
            return;
        }
        snprintf(reason + strlen(reason), sizeof reason - strlen(reason), " %s", name);
    }
    weir_config_refuse(
        config, "model_type",
        weir_config_is_encoder(config.object)
            ? "that is an encoder, which writes no text; weir embed and weir serve run it"
            : reason);
}

static void add_stop_id(weir_blueprint *bp, int32_t id)
{
    for (uint32_t i = 0; i < bp->n_stop_ids; i++)
        if (bp->stop_ids[i] == id) return;
    if (bp->n_stop_ids < WEIR_MAX_EOS_IDS) bp->stop_ids[bp->n_stop_ids++] = id;
}

static void add_stop_ids(weir_config config)
{
    weir_blueprint *bp = config.blueprint;
    const weir_json *value = weir_json_get(config.object, "eos_token_id");
    const bool list = weir_json_is(value, WEIR_JSON_ARRAY);
    for (uint32_t i = 0; value && i < (list ? value->length : 1); i++) {
        uint64_t id;
        if (weir_json_uint(list ? &value->items[i] : value, &id) && id < bp->vocab_size)
            add_stop_id(bp, (int32_t)id);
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
    if (!weir_config_has(config, "top_k")) return;
    const bool limits = weir_config_real(config, "top_k", 0) > 0; /* some write -1 for all */
    s->top_k = limits ? weir_config_count(config, "top_k", 0, INT32_MAX) : 0;
}

static void read_config(weir_config config)
{
    config.blueprint->gguf_layout = weir_config_flag(config, "gguf_layout", false);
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

static weir_blueprint empty_blueprint(weir_error *err)
{
    return (weir_blueprint){.n_streams = 1,
                            .embedding_scale = 1,
                            .residual_scale = 1,
                            .logit_scale = 1,
                            .sampling.size = sizeof(weir_sampling),
                            .err = err};
}

weir_status weir_blueprint_build_draft_head(weir_blueprint *bp, const weir_buffer *config,
                                            const char *where, weir_error *err)
{
    *bp = empty_blueprint(err);
    bp->is_draft_head = true;
    read_file(bp, config, read_config, where, "config.json");
    return bp->status;
}

weir_status weir_blueprint_build(weir_blueprint *bp, const weir_buffer *config,
                                 const weir_buffer *generation, const char *where, weir_error *err)
{
    *bp = empty_blueprint(err);
    read_file(bp, config, read_config, where, "config.json");
    if (!bp->status && generation)
        read_file(bp, generation, read_generation, where, "generation_config.json");
    return bp->status;
}

/* Google's Gemma 4, text only: attention over a sliding window or over everything, a norm before
 * and after each block, and a dense network that may have experts beside it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "blocks/mlp.h"
#include "blocks/residual.h"
#include "families/family.h"
#include "families/parts.h"

static const weir_activation gelu = {.gelu = true};

/* The unified models differ in how they take images and sound, and in these defaults. */
typedef struct {
    const char *text_type;
    uint32_t window;
    float per_layer_input;
} variant;

/* Newer configs list the layers whose heads differ, by their numbers, which may have zeros first.
 */
static void resize_listed_layer(weir_config list, uint32_t layer, weir_gqa_config *gqa)
{
    if (!weir_json_is(list.object, WEIR_JSON_OBJECT)) return;
    for (uint32_t i = 0; i < list.object->length && i < WEIR_MAX_LAYERS; i++) {
        const char *number = list.object->items[i].key;
        if (strtoul(number, NULL, 10) != layer) continue;
        const weir_config own = weir_config_child(list, number);
        weir_family_resize_heads(own, "num_key_value_heads", "head_dim", gqa);
        for (uint32_t k = 0; !own.blueprint->status && own.object && k < own.object->length; k++) {
            const char *key = own.object->items[k].key;
            if (strcmp(key, "num_key_value_heads") != 0 && strcmp(key, "head_dim") != 0)
                weir_config_refuse(own, key, "weir does not implement that in per_layer_config");
        }
    }
}

static weir_rope read_rope(weir_config config, bool is_full, uint32_t head_width)
{
    const weir_config all = weir_config_child(config, "rope_parameters");
    const char *type = is_full ? "full_attention" : "sliding_attention";
    const weir_config settings = weir_config_child(all, type);
    weir_rope_rules rules = {"default linear proportional", is_full ? 1e6F : 1e4F, 0};
    if (all.object && !settings.object) weir_config_refuse(all, type, "it is required");
    if (weir_json_equals(weir_json_get(settings.object, "rope_type"), "proportional"))
        rules.fraction = 1;
    if (!all.object && is_full) rules = (weir_rope_rules){"proportional", rules.theta, 0.25F};
    return weir_family_rope(config, settings, rules, head_width);
}

static weir_gqa_config read_attention(weir_config config, variant v, uint32_t layer)
{
    /* As in transformers, the last layer sees everything whatever the list says. */
    const bool is_full = weir_family_is_full_layer(config, layer, "sliding_attention", 6) ||
                         layer + 1 == config.blueprint->n_layers;
    weir_gqa_config gqa = weir_family_heads(config, 256);
    gqa.scale = 1;
    gqa.norms_keys = gqa.norms_values = true;
    gqa.keys_are_values = is_full && weir_config_flag(config, "attention_k_eq_v", false);
    gqa.window = is_full ? 0 : weir_config_count(config, "sliding_window", v.window, INT32_MAX);
    if (weir_config_has(config, "per_layer_config")) {
        resize_listed_layer(weir_config_child(config, "per_layer_config"), layer, &gqa);
    } else if (is_full) {
        gqa.head_width = 512;
        weir_family_resize_heads(config, gqa.keys_are_values ? "num_global_key_value_heads" : NULL,
                                 "global_head_dim", &gqa);
    }
    gqa.rope = read_rope(config, is_full, gqa.head_width);
    return gqa;
}

/* The dense network is the block's shared expert. */
static weir_moe_config read_moe(weir_config config)
{
    weir_moe_config moe = {.router =
                               weir_family_softmax_router(config, "num_experts", "top_k_experts"),
                           .activation = gelu,
                           .names = {.router = "router.proj.weight",
                                     .router_norm = "router.scale",
                                     .expert_scales = "router.per_expert_scale",
                                     .experts = WEIR_FUSED_EXPERTS,
                                     .input_norm = "pre_feedforward_layernorm_2.weight",
                                     .sum_norm = "post_feedforward_layernorm_2.weight",
                                     .shared_scope = "mlp.",
                                     .shared_norm = "post_feedforward_layernorm_1.weight"}};
    moe.router.logit_scale = 1 / sqrtf((float)config.blueprint->width);
    moe.hidden = weir_config_count(config, "moe_intermediate_size", WEIR_REQUIRED, WEIR_MAX_COLS);
    moe.shared_hidden = weir_family_dense_hidden(config);
    return moe;
}

static void refuse_unimplemented(weir_config config, variant v)
{
    static const char per_layer_input[] = "hidden_size_per_layer_input";
    if (weir_config_real(config, per_layer_input, v.per_layer_input) != 0)
        weir_config_refuse(config, per_layer_input, "weir implements only 0");
    weir_config_forbid(config, "num_kv_shared_layers");
    weir_config_forbid(config, "rope_scaling");
    weir_config_choice(config, "hidden_activation", "gelu_pytorch_tanh");
    weir_config_choice(config, "use_bidirectional_attention", "vision");
}

static void build(weir_config whole, variant v)
{
    weir_blueprint *bp = whole.blueprint;
    weir_frame frame = {.naming = WEIR_NESTED, .tied = true, .has_windows = true};
    const weir_config config = weir_family_text(whole, v.text_type, &frame.tied);
    weir_family_begin(config, frame);
    refuse_unimplemented(config, v);
    bp->embedding_scale = sqrtf((float)bp->width);
    const bool has_experts = weir_config_flag(config, "enable_moe_block", false);
    const weir_moe_config moe = has_experts ? read_moe(config) : (weir_moe_config){0};

    for (uint32_t layer = 0; !bp->status && layer < bp->n_layers; layer++) {
        weir_family_enter_layer(bp, frame, layer);
        const weir_gqa_config gqa = read_attention(config, v, layer);
        weir_reading reading = weir_add_sandwich_reading(bp, "input_layernorm.weight",
                                                         "post_attention_layernorm.weight", NULL);
        weir_add_gqa(bp, reading, "self_attn.", &gqa);
        reading = weir_add_sandwich_reading(bp, "pre_feedforward_layernorm.weight",
                                            "post_feedforward_layernorm.weight", "layer_scalar");
        if (has_experts)
            weir_add_moe(bp, reading, "", &moe);
        else
            weir_add_mlp(bp, reading, "mlp.", weir_family_dense_hidden(config), gelu);
    }
    weir_family_end(bp, frame, NULL);
    bp->sampling.temperature = 1;
    bp->sampling.top_p = 0.95F;
    bp->sampling.top_k = 64;
}

void weir_family_gemma4(weir_config whole) { build(whole, (variant){"gemma4_text", 512, 256}); }

void weir_family_gemma4_unified(weir_config whole)
{
    build(whole, (variant){"gemma4_unified_text", 1024, 0});
}

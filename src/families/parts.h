/* What families share: the frame around the layers, and the config keys that transformers spells
 * alike for many. */
#ifndef WEIR_FAMILIES_PARTS_H
#define WEIR_FAMILIES_PARTS_H

#include "blocks/delta.h"
#include "blocks/gqa.h"
#include "blocks/hyper.h"
#include "blocks/mla.h"
#include "blocks/moe.h"
#include "families/config.h"

/* ---- The frame ---- */

/* Where a publisher keeps the text model. For other places, see spelling.c. */
typedef enum {
    WEIR_PLAIN,   /* model.layers, lm_head */
    WEIR_WRAPPED, /* language_model.model.layers, language_model.lm_head */
    WEIR_NESTED,  /* model.language_model.layers, lm_head */
    WEIR_BARE,    /* layers, head: DeepSeek's own code */
} weir_naming;

typedef struct {
    weir_naming naming;
    bool tied;         /* the embedding is the head */
    bool has_windows;  /* the family reads sliding_window and per_layer_config itself */
    const char *reads; /* NULL, or the keys that it implements among those that others refuse */
} weir_frame;

/* A multimodal config's text_config, which must be of one of `model_types`; or a text-only config
 * itself. Updates `tied` from both. */
weir_config weir_family_text(weir_config config, const char *model_types, bool *tied);

/* Reads the sizes that all have, refuses what none implements, and adds the embedding. */
void weir_family_begin(weir_config config, weir_frame frame);
void weir_family_enter_layer(weir_blueprint *bp, weir_frame frame, uint32_t layer);
/* Adds the final norm and the head. `mix` names a last attention residual, or is NULL. */
void weir_family_end(weir_blueprint *bp, weir_frame frame, const char *mix);
/* The same for another kind of reading, whose tensors are added between the two calls. */
void weir_family_leave_layers(weir_blueprint *bp, weir_frame frame);
void weir_family_add_head(weir_blueprint *bp, weir_frame frame, weir_reading reading);

/* Notes whether the count under `key` promises a draft head. True if that is what is being built:
 * then add a join, one layer and weir_family_add_head, in place of the model's layers. */
bool weir_family_builds_draft_head(weir_config config, const char *key);
/* DeepSeek-V3's draft head, which has one stream whatever the model has. */
void weir_family_add_deepseek_head(weir_blueprint *bp, weir_frame frame, const weir_mla_config *mla,
                                   const weir_moe_config *moe);

/* Whether layer_types calls a layer "full_attention" rather than `other`. Without that list, the
 * last of every `period` layers is one. */
bool weir_family_is_full_layer(weir_config config, uint32_t layer, const char *other,
                               uint32_t period);

/* Also sets the blueprint's count of streams. */
weir_hyper_config weir_family_hyper(weir_config config);

/* ---- Attention ---- */

typedef struct {
    const char *kinds; /* that the family implements, as for weir_config_choice */
    float theta;       /* unless the config has one */
    float fraction;    /* of a head that turns, likewise; 0: the family always turns all of it */
} weir_rope_rules;

/* rope_scaling, or else rope_parameters. */
weir_config weir_family_rope_settings(weir_config config);
weir_rope weir_family_rope(weir_config config, weir_config settings, weir_rope_rules rules,
                           uint32_t head_width);
/* How much YaRN sharpens attention, for one of its `mscale` weights; 1 without YaRN. */
float weir_family_yarn_gain(weir_config config, weir_config settings, float weight);

/* The heads and the usual scale. `head_width` serves without head_dim; 0 shares out the width. */
weir_gqa_config weir_family_heads(weir_config config, uint32_t head_width);
/* Replaces those of the two sizes that `config` has under these keys. */
void weir_family_resize_heads(weir_config config, const char *kv_heads_key, const char *width_key,
                              weir_gqa_config *gqa);
/* Llama's attention, its rotary settings included. */
weir_gqa_config weir_family_gqa(weir_config config);
/* The sizes and the usual scale, without rotary positions. */
weir_mla_config weir_family_mla(weir_config config);
/* DeepSeek-V3.2's indexer, without rotary positions. */
weir_indexer_config weir_family_indexer(weir_config config, const char *heads_key,
                                        uint32_t query_rank);
/* Makes an indexer choose pools of positions. The keys give a pool's positions, and all that are
 * chosen. */
void weir_family_pool_indexer(weir_config config, const char *stride_key, const char *total_key,
                              weir_indexer_config *indexer);
/* From linear_attn_config. */
weir_kda_config weir_family_kda(weir_config config);

/* ---- Experts ---- */

/* Softmax scores, of which the chosen are renormalised. */
weir_router weir_family_softmax_router(weir_config config, const char *all_key,
                                       const char *active_key);

typedef struct {
    const char *n_experts, *n_active, *n_groups, *n_shared, *scoring, *renormalise;
} weir_grouped_keys;

/* DeepSeek's design: biased scores, groups and shared experts. The caller names the experts. */
weir_moe_config weir_family_grouped_moe(weir_config config, weir_grouped_keys keys);
/* The same under DeepSeek-V3's keys and names. */
weir_moe_config weir_family_deepseek_moe(weir_config config);
/* By first_k_dense_replace and moe_layer_freq. */
bool weir_family_is_moe_layer(weir_config config, uint32_t layer);

/* intermediate_size */
uint32_t weir_family_dense_hidden(weir_config config);

#endif

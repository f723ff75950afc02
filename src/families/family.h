/* A family turns a config.json into a blueprint: it reads the sizes and picks the blocks. Nothing
 * outside this folder knows one family from another. */
#ifndef WEIR_FAMILIES_FAMILY_H
#define WEIR_FAMILIES_FAMILY_H

#include "blocks/gqa.h"
#include "blocks/router.h"
#include "families/config.h"

/* Builds from the bytes of config.json and, if it is not NULL, generation_config.json. `where`
 * names the model in errors. Free the blueprint in any case. */
weir_status weir_blueprint_build(weir_blueprint *bp, const weir_buffer *config,
                                 const weir_buffer *generation, const char *where, weir_error *err);

/* The families; each takes the whole config. */
void weir_family_kimi_k3(weir_config config);
void weir_family_kimi_linear(weir_config config);
void weir_family_llama(weir_config config);
void weir_family_granitemoe(weir_config config);

/* What families share. `prefix` starts every published name. */

/* Reads the sizes that all have, and adds the embedding. */
void weir_family_begin(weir_config config, const char *prefix, bool tied);
void weir_family_enter_layer(weir_blueprint *bp, const char *prefix, uint32_t layer);
/* Adds the head. Enter WEIR_LAYER_OUTER first. */
void weir_family_end(weir_blueprint *bp, weir_reading final_reading);

/* Reads how many experts a layer has, and how many of them a token uses. */
void weir_family_count_experts(weir_config config, const char *all_key, const char *active_key,
                               weir_router *router);

/* Llama's attention keys, its rotary settings included. */
weir_gqa_config weir_family_gqa(weir_config config);

#endif

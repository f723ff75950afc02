/* A family turns a config.json into a blueprint: it reads the sizes and picks the blocks. Nothing
 * outside this folder knows one family from another. */
#ifndef WEIR_FAMILIES_FAMILY_H
#define WEIR_FAMILIES_FAMILY_H

#include "families/config.h"

/* Builds from the bytes of config.json and, if it is not NULL, generation_config.json. `where`
 * names the model in errors. Free the blueprint in any case. */
weir_status weir_blueprint_build(weir_blueprint *bp, const weir_buffer *config,
                                 const weir_buffer *generation, const char *where, weir_error *err);
/* The same for the draft head, of a config whose own blueprint has one. */
weir_status weir_blueprint_build_draft_head(weir_blueprint *bp, const weir_buffer *config,
                                            const char *where, weir_error *err);

/* The families; each takes the whole config. */
void weir_family_deepseek_v3(weir_config config);
void weir_family_deepseek_v32(weir_config config);
void weir_family_deepseek_v4(weir_config config);
void weir_family_deepseek_v41(weir_config config);
void weir_family_gemma4(weir_config whole);
void weir_family_gemma4_unified(weir_config whole);
void weir_family_glm5_next(weir_config whole);
void weir_family_glm_moe_dsa(weir_config config);
void weir_family_gpt_oss(weir_config config);
void weir_family_granitemoe(weir_config config);
void weir_family_kimi_k2(weir_config config);
void weir_family_kimi_k25(weir_config config);
void weir_family_kimi_k3(weir_config config);
void weir_family_kimi_k31(weir_config config);
void weir_family_kimi_linear(weir_config config);
void weir_family_llama(weir_config config);
void weir_family_qwen3(weir_config config);
void weir_family_qwen3_moe(weir_config config);
void weir_family_qwen3_5(weir_config config);
void weir_family_qwen3_5_moe(weir_config config);
void weir_family_qwen4_exp(weir_config whole);

/* Whether a config.json is of BERT's kind, which has no family: src/embed runs it. */
bool weir_config_is_encoder(const weir_json *config);

#endif

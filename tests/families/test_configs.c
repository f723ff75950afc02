/* What each family makes of its config: the settings that it refuses, and its defaults. */
#include "base/numbers.h"
#include "families/family.h"
#include "support/unit.h"

/* With ' for ". Members that follow replace these. */
#define SIZES                                                                                      \
    "'vocab_size': 50, 'hidden_size': 16, 'intermediate_size': 8, 'num_hidden_layers': 2, "        \
    "'num_attention_heads': 4, 'num_experts_per_tok': 2, 'moe_intermediate_size': 8, "

#define INT4(changes)                                                                              \
    "'quantization_config': {'format': 'pack-quantized', 'config_groups': {'group_0': "            \
    "{'weights': "                                                                                 \
    "{'num_bits': 4, 'group_size': 32, " changes "}}}}"

#define LATENT "'kv_lora_rank': 8, 'qk_nope_head_dim': 4, 'qk_rope_head_dim': 4, 'v_head_dim': 4, "
#define INDEX "'index_head_dim': 4, 'index_topk': 4, "
#define K31(changes)                                                                               \
    "'text_config': {" SIZES LATENT                                                                \
    "'mla_use_nope': true, 'linear_attn_config': {'kda_layers': [1], "                             \
    "'num_heads': 1, 'head_dim': 4, 'short_conv_kernel_size': 2}, 'dsa_config': {" INDEX           \
    "'index_num_heads': 2, 'dsa_layers': [2], " changes "}}"

static const char glm[] =
    SIZES LATENT INDEX "'model_type': 'glm_moe_dsa', 'n_routed_experts': 8, 'index_n_heads': 2",
                  k31[] = "'model_type': 'kimi_k31', " K31("'index_rope_dim': 0");

static const char v41[] = SIZES INDEX
    "'model_type': 'deepseek_v41', 'head_dim': 4, 'qk_rope_head_dim': 2, "
    "'q_lora_rank': 4, 'o_groups': 2, 'o_lora_rank': 4, 'sliding_window': 4, 'index_n_heads': 2, "
    "'n_routed_experts': 8, 'compress_ratios': [2, 2], 'kv_source_layer_ids': [0], "
    "'index_source_layer_ids': [0], "
    "'candidate_topk_blocks': 2, 'candidate_block_size': 2, 'engram_layer_ids': [1], "
    "'engram_max_ngram_size': 2, 'engram_n_heads': 1, "
    "'engram_head_dim': 8, 'engram_vocab_size': 20, 'engram_compressed_vocab_size': 30";

static const char deepseek[] = SIZES "'model_type': 'deepseek_v3', 'kv_lora_rank': 8, "
                                     "'qk_nope_head_dim': 4, 'qk_rope_head_dim': 4, "
                                     "'v_head_dim': 4, 'n_routed_experts': 8",
                  qwen[] = SIZES "'model_type': 'qwen3_5_moe_text', 'num_experts': 8, "
                                 "'shared_expert_intermediate_size': 8",
                  gemma[] = SIZES "'model_type': 'gemma4_text', 'hidden_size_per_layer_input': 0",
                  qwen3[] = SIZES "'model_type': 'qwen3_moe', 'num_experts': 8",
                  llama[] = SIZES "'model_type': 'llama'";

static const char
    glm_flash[] = SIZES LATENT INDEX
    "'model_type': 'glm5_next_text', 'qk_rope_head_dim': 0, 'q_lora_rank': 4, "
    "'index_n_heads': 2, 'index_kpool': 2, 'n_routed_experts': 8, 'layer_types': "
    "['linear_attention', 'deepseek_sparse_attention'], 'mlp_layer_types': ['dense', 'sparse'], "
    "'linear_attn_config': {'num_heads': 1, 'head_dim': 4, 'short_conv_kernel_size': 2}",
    flash_next[] = SIZES
    "'model_type': 'qwen4_exp_text', 'num_experts': 8, "
    "'shared_expert_intermediate_size': 8, 'indexer_n_heads': 2, 'indexer_head_dim': 64, "
    "'indexer_budget': 8, 'indexer_compress_ratio': 4, 'ple_layer_ids': [1], 'eos_token_id': 3";

static weir_buffer json(const char *members, const char *more)
{
    weir_buffer text = {0};
    weir_buffer_printf(&text, "{%s%s%s}", members, *more ? ", " : "", more);
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] == '\'') text.data[i] = '"';
    return text;
}

static weir_status build(weir_blueprint *bp, const char *base, const char *changes,
                         const char *generation, weir_error *err)
{
    weir_buffer config = json(base, changes), settings = json(generation ? generation : "", "");
    const weir_status st =
        weir_blueprint_build(bp, &config, generation ? &settings : NULL, "m", err);
    weir_buffer_free(&config);
    weir_buffer_free(&settings);
    return st;
}

static void what_is_not_implemented_is_refused_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *base, *changes, *named;
    } cases[] = {
        {deepseek, "'index_topk': 2048", "index_topk"},
        {deepseek, "'model_type': 'deepseek_v2'", "deepseek_v2"},
        {v41, "'compress_ratios': [2]", "compress_ratios"},
        {v41, "'compress_ratios': [2, 1]", "compress_ratios"},
        {v41, "'compress_ratios': [0, 0]", "compress_ratios"},
        {v41, "'kv_source_layer_ids': []", "compress_ratios"},
        {v41, "'kv_source_layer_ids': [0, 1]", "kv_source_layer_ids"},
        {v41, "'index_source_layer_ids': 0", "index_source_layer_ids"},
        {v41, "'candidate_source_layer_id': 1", "candidate_source_layer_id"},
        {v41, "'scoring_func': 'sigmoid'", "scoring_func"},
        {v41, "'num_key_value_heads': 2", "num_key_value_heads"},
        {v41, "'engram_num_embeddings': [20]", "engram_num_embeddings"},
        {v41, "'o_groups': 3", "o_groups"},
        {v41, "'qk_rope_head_dim': 6", "qk_rope_head_dim"},
        {v41, "'engram_max_ngram_size': 1", "engram_max_ngram_size"},
        {glm, "'index_topk': 0", "index_topk"},
        {glm, "'index_head_dim': 2", "index_head_dim"},
        {glm, "'rope_interleave': false", "rope_interleave"},
        {glm, "'index_topk_pattern': 'FS'", "index_topk_pattern"},
        {glm, "'indexer_types': ['shared', 'full']", "indexer_types"},
        {glm, "'indexer_types': ['full']", "indexer_types"},
        {glm, "'mlp_layer_types': ['dense', 'hash']", "mlp_layer_types"},
        {k31, K31("'dsa_layers': [1, 2]"), "dsa_layers"},
        {k31, K31("'index_rope_dim': 2"), "index_rope_dim"},
        {k31, K31("'index_k_norm_type': 'rmsnorm'"), "index_k_norm_type"},
        {k31, K31("'index_topk_freq': 2"), "index_topk_freq"},
        {k31, K31("'indexer_use_fp8': true"), "indexer_use_fp8"},
        {k31, "'model_type': 'kimi_k3'", "dsa_config"},
        {glm_flash, "'mhc': false", "mhc"},
        {glm_flash, "'hc_mult': 9", "hc_mult"},
        {glm_flash, "'qk_rope_head_dim': 4", "qk_rope_head_dim"},
        {glm_flash, "'q_lora_rank': null", "q_lora_rank"},
        {glm_flash, "'index_kpool': 3", "index_topk"},
        {glm_flash, "'index_kpool_compress': false", "index_kpool_compress"},
        {glm_flash, "'index_kpool_always_select_tail': false", "always_select_tail"},
        {glm_flash, "'indexer_types': ['full', 'shared']", "indexer_types"},
        {glm_flash, "'index_topk_freq': 2", "index_topk_freq"},
        {flash_next, "'output_gate_type': 'tanh'", "output_gate_type"},
        {flash_next, "'indexer_kv_heads': 2", "indexer_kv_heads"},
        {flash_next, "'indexer_head_dim': 32", "indexer_head_dim"},
        {flash_next, "'indexer_budget': 6", "indexer_budget"},
        {flash_next, "'ple_layer_ids': [0]", "ple_layer_ids"},
        {flash_next, "'ple_embed_dim': 20", "ple_embed_dim"},
        {flash_next, "'ngram_size': 1", "ngram_size"},
        {flash_next, "'heads_per_ngram': 33", "heads_per_ngram"},
        {flash_next, "'eos_token_id': 50", "eos_token_id"},
        {deepseek, "'topk_method': 'group_limited_greedy'", "group_limited_greedy"},
        {deepseek, "'scoring_func': 'sqrtsoftplus'", "scoring_func"},
        {deepseek, "'hidden_act': 'gelu'", "hidden_act"},
        {deepseek, "'swiglu_limit': 10", "swiglu_limit"},
        {deepseek, "'n_group': 3", "n_group"},
        {deepseek, "'qk_rope_head_dim': 3", "qk_rope_head_dim"},
        {deepseek, "'rope_scaling': {'type': 'dynamic', 'factor': 2}", "dynamic"},
        {deepseek, "'rope_scaling': {'type': 'yarn', 'factor': 2}", "original_max_position"},
        {deepseek, "'quantization_config': {'quant_method': 'awq'}", "awq"},
        {deepseek, "'quantization_config': {'quant_method': 'fp8'}", "weight_block_size"},
        {deepseek, "'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [64, 128]}",
         "weight_block_size"},
        {deepseek, "'quantization_config': {'quant_method': 'fp8', 'fmt': 'e5m2'}", "e5m2"},
        {deepseek, "'quantization_config': {'format': 'pack-quantized'}", "pack-quantized"},
        {deepseek, INT4("'num_bits': 8"), "num_bits"},
        {deepseek, INT4("'group_size': 128"), "group_size"},
        {deepseek, INT4("'symmetric': false"), "symmetric"},
        {deepseek, INT4("'actorder': 'group'"), "actorder"},
        {qwen3, "'use_sliding_window': true", "use_sliding_window"},
        {qwen3, "'layer_types': ['sliding_attention', 'full_attention']", "sliding_attention"},
        {qwen3, "'attention_bias': true", "attention_bias"},
        {qwen3, "'mlp_only_layers': [0]", "mlp_only_layers"},
        {qwen3, "'decoder_sparse_step': 2", "decoder_sparse_step"},
        {qwen3, "'rope_scaling': {'rope_type': 'yarn'}", "yarn"},
        {qwen, "'layer_types': ['linear_attention', 'mamba']", "mamba"},
        {qwen, "'layer_types': ['linear_attention']", "layer_types"},
        {qwen, "'attn_output_gate': false", "attn_output_gate"},
        {qwen, "'output_gate_type': 'sigmoid'", "output_gate_type"},
        {qwen, "'attention_bias': true", "attention_bias"},
        {qwen, "'norm_topk_prob': false", "norm_topk_prob"},
        {qwen, "'mlp_only_layers': [0]", "mlp_only_layers"},
        {qwen, "'decoder_sparse_step': 2", "decoder_sparse_step"},
        {qwen, "'linear_num_key_heads': 5", "linear_num_key_heads"},
        {qwen, "'head_dim': 12", "partial_rotary_factor"},
        {qwen, "'rope_parameters': {'partial_rotary_factor': 1.5}", "partial_rotary_factor"},
        {qwen, "'rope_parameters': {'rope_type': 'longrope'}", "longrope"},
        {qwen, "'sliding_window': 8", "sliding_window"},
        {qwen, "'per_layer_config': {'0': {'head_dim': 8}}", "per_layer_config"},
        {qwen, "'text_config': {'model_type': 'qwen3_next'}", "qwen3_next"},
        {qwen, "'text_config': {}, 'quantization_config': {'quant_method': 'gptq'}", "gptq"},
        {qwen, "'quantization': {'bits': 4}", "quantization"},
        {gemma, "'hidden_size_per_layer_input': 256", "hidden_size_per_layer_input"},
        {gemma, "'hidden_size_per_layer_input': null", "hidden_size_per_layer_input"},
        {gemma, "'num_kv_shared_layers': 1", "num_kv_shared_layers"},
        {gemma, "'use_bidirectional_attention': 'all'", "use_bidirectional_attention"},
        {gemma, "'hidden_activation': 'gelu'", "hidden_activation"},
        {gemma, "'attn_logit_softcapping': 50", "attn_logit_softcapping"},
        {gemma, "'layer_types': ['chunked_attention', 'full_attention']", "chunked_attention"},
        {gemma, "'rope_parameters': {'rope_theta': 5}", "sliding_attention"},
        {gemma, "'rope_parameters': {'sliding_attention': {'rope_type': 'yarn'}}", "yarn"},
        {gemma, "'rope_parameters': {'sliding_attention': {'partial_rotary_factor': 0.5}}",
         "partial_rotary_factor"},
        {gemma, "'per_layer_config': {'1': {'skip': ['mlp']}}", "skip"},
        {gemma, "'global_head_dim': 7", "global_head_dim"},
        {gemma, "'attention_k_eq_v': true, 'num_global_key_value_heads': 3", "num_global_key"},
        {llama, "'rope_scaling': {'rope_type': 'yarn'}", "yarn"},
        {llama, "'partial_rotary_factor': 0.5", "partial_rotary_factor"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_blueprint bp;
        weir_error err;
        assert_int_equal(build(&bp, cases[i].base, "", NULL, &err), WEIR_OK);
        weir_blueprint_free(&bp);
        if (build(&bp, cases[i].base, cases[i].changes, NULL, &err) != WEIR_E_UNSUPPORTED)
            fail_msg("%s is accepted", cases[i].changes);
        if (!strstr(err.message, cases[i].named)) fail_msg("%s: %s", cases[i].changes, err.message);
        weir_blueprint_free(&bp);
    }
}

static void sampling_is_the_publishers(void **state)
{
    (void)state;
    static const struct {
        const char *base, *changes, *generation;
        float temperature, top_p;
        uint32_t top_k;
    } cases[] = {
        {deepseek, "", NULL, 0.6F, 0.95F, 0},
        {deepseek, "'model_type': 'kimi_k2'", "'max_length': 131072", 0.6F, 0, 0},
        {qwen, "", NULL, 1, 0.95F, 20},
        {qwen, "", "'do_sample': true, 'temperature': 0.7, 'top_k': 0", 0.7F, 0.95F, 0},
        {gemma, "", NULL, 1, 0.95F, 64},
        {gemma, "", "'do_sample': false", 0, 0.95F, 64},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_blueprint bp;
        assert_succeeds(build(&bp, cases[i].base, cases[i].changes, cases[i].generation, &err));
        assert_true(bp.sampling.temperature == cases[i].temperature);
        assert_true(bp.sampling.top_p == cases[i].top_p);
        assert_int_equal(bp.sampling.top_k, cases[i].top_k);
        weir_blueprint_free(&bp);
    }
}

/* Gemma's files each list some of the ids that end its turn. */
static void every_file_adds_its_stop_ids(void **state)
{
    (void)state;
    weir_buffer text = json(gemma, "'eos_token_id': 1"), wrapper = {0};
    weir_buffer_printf(&wrapper, "'eos_token_id': [7, 8], 'text_config': %s", text.data);
    weir_blueprint bp;
    assert_succeeds(
        build(&bp, "'model_type': 'gemma4'", wrapper.data, "'eos_token_id': [1, 8, 9]", &err));
    static const int32_t want[] = {7, 8, 1, 9};
    assert_int_equal(bp.n_stop_ids, WEIR_COUNT(want));
    assert_memory_equal(bp.stop_ids, want, sizeof want);
    weir_blueprint_free(&bp);
    weir_buffer_free(&wrapper);
    weir_buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
        cmocka_unit_test(sampling_is_the_publishers),
        cmocka_unit_test(every_file_adds_its_stop_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

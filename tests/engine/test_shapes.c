/* Models of random shapes, down to widths of 1. Whatever config is accepted must run, and give the
 * same logits token by token at the floor, or by way of a snapshot, as in one step with everything
 * in RAM. */
#include <math.h>

#include "convert/convert.h"
#include "support/rig.h"

enum { N_SHAPES = 60, N_IDS = 19 };

/* Writes a pattern in which # is a width, % a small count, and ? true or false. */
static void fill_in(const char *pattern, uint64_t *random, weir_buffer *out)
{
    for (const char *c = pattern; *c; c++) {
        const uint32_t widest = 2U << random_below(random, 7);
        if (*c == '#' || *c == '%')
            weir_buffer_printf(out, "%u", 1 + random_below(random, *c == '#' ? widest : 4));
        else if (*c == '?')
            weir_buffer_append_text(out, random_below(random, 2) ? "true" : "false");
        else
            weir_buffer_append(out, *c == '\'' ? "\"" : c, 1);
    }
}

#define COMMON                                                                                     \
    "{'vocab_size': 50, 'max_position_embeddings': 99, 'hidden_size': #, 'intermediate_size': #, " \
    "'num_hidden_layers': %, 'tie_word_embeddings': ?, "
#define KIMI                                                                                       \
    COMMON "'model_type': 'kimi_linear', 'linear_attn_config': {'kda_layers': [%, %], "            \
           "'num_heads': %, 'head_dim': #, 'short_conv_kernel_size': %, 'use_full_rank_gate': ?}," \
           "'num_attention_heads': %, 'mla_use_nope': true, 'mla_use_output_gate': ?, "            \
           "'kv_lora_rank': #, 'qk_nope_head_dim': #, 'v_head_dim': #, 'num_experts': #, "         \
           "'num_experts_per_token': %, 'moe_intermediate_size': #"
#define GQA COMMON "'num_attention_heads': %, 'num_key_value_heads': %, 'head_dim': %%, "

#define V4                                                                                         \
    COMMON "'hc_mult': %, 'num_attention_heads': %, 'head_dim': #, 'qk_rope_head_dim': %, "        \
           "'q_lora_rank': #, "                                                                    \
           "'o_groups': %, 'o_lora_rank': #, 'sliding_window': #, 'index_n_heads': %, "            \
           "'index_head_dim': #, "                                                                 \
           "'index_topk': %, 'n_routed_experts': #, 'num_experts_per_tok': %, "                    \
           "'moe_intermediate_size': #, "

static const char *const patterns[] = {
    V4 "'model_type': 'deepseek_v4', 'num_hash_layers': %, 'compress_ratios': [4, %, 0, #]}",
    V4
    "'model_type': 'deepseek_v41', 'compress_ratios': [%, 1, 1, 1], 'kv_source_layer_ids': [0, 1], "
    "'index_source_layer_ids': [0, 1, 3], 'candidate_source_layer_id': 1, 'candidate_block_size': "
    "%, 'candidate_topk_blocks': %}",
    COMMON
    "'model_type': 'glm_moe_dsa', 'num_attention_heads': %, 'kv_lora_rank': #, 'q_lora_rank': #, "
    "'qk_nope_head_dim': #, 'qk_rope_head_dim': %, 'v_head_dim': #, 'first_k_dense_replace': 4, "
    "'index_n_heads': %, 'index_head_dim': #, 'index_topk': %, 'index_topk_freq': %}",
    COMMON
    "'model_type': 'glm5_next', 'hc_mult': %, 'hc_sinkhorn_iters': %, 'layer_types': "
    "['linear_attention', 'full_attention', 'full_attention', 'linear_attention'], "
    "'mlp_layer_types': ['sparse', 'dense', 'sparse', 'sparse'], 'linear_attn_config': "
    "{'num_heads': %, 'head_dim': #, 'short_conv_kernel_size': %}, 'num_attention_heads': %, "
    "'q_lora_rank': #, 'kv_lora_rank': #, 'qk_nope_head_dim': #, 'v_head_dim': #, "
    "'index_n_heads': %, 'index_head_dim': #, 'index_kpool': %, 'index_topk': 12, "
    "'n_routed_experts': #, 'num_experts_per_tok': 1, 'moe_intermediate_size': #}",
    COMMON
    "'model_type': 'qwen4_exp', 'hc_count': %, 'hc_lowrank': #, 'num_attention_heads': %, "
    "'head_dim': 8, 'full_attention_interval': %, 'indexer_n_heads': %, 'indexer_head_dim': %%, "
    "'indexer_compress_ratio': %, 'indexer_budget': 12, 'linear_num_key_heads': 1, "
    "'linear_num_value_heads': %, 'linear_key_head_dim': #, 'linear_value_head_dim': #, "
    "'num_experts': #, 'num_experts_per_tok': 1, 'moe_intermediate_size': #, "
    "'shared_expert_intermediate_size': #, 'ple_layer_ids': [1, %], 'ple_embed_dim': #, "
    "'ple_conv_kernel_size': %, 'ngram_size': %, 'heads_per_ngram': 1, 'eos_token_id': %, "
    "'ngram_vocab_size_base': #, 'split_ngram_parts': %}",
    KIMI "}",
    KIMI ", 'q_lora_rank': #, 'qk_rope_head_dim': #, 'num_shared_experts': %, "
         "'routed_expert_hidden_size': #, 'latent_moe_use_norm': ?, 'attn_res_block_size': %, "
         "'first_k_dense_replace': %, 'hidden_act': 'situ'}",
    GQA "'model_type': 'granitemoe', 'num_local_experts': #, 'num_experts_per_tok': %}",
    GQA "'model_type': 'llama'}",
    GQA "'model_type': 'qwen3_moe', 'num_experts': #, 'num_experts_per_tok': %, "
        "'moe_intermediate_size': #, 'norm_topk_prob': ?}",
    GQA "'model_type': 'gpt_oss', 'num_local_experts': #, 'num_experts_per_tok': %, "
        "'sliding_window': #}",
    COMMON "'model_type': 'deepseek_v3', 'num_attention_heads': %, 'kv_lora_rank': #, "
           "'qk_nope_head_dim': #, 'qk_rope_head_dim': #, 'v_head_dim': #, 'n_routed_experts': #, "
           "'num_experts_per_tok': %, 'n_group': %, 'moe_intermediate_size': #}",
    GQA
    "'model_type': 'qwen3_5_moe', 'full_attention_interval': %, 'linear_num_key_heads': %, "
    "'linear_num_value_heads': %, 'linear_key_head_dim': #, 'linear_value_head_dim': #, "
    "'linear_conv_kernel_dim': %, 'partial_rotary_factor': 0.%, 'num_experts': #, "
    "'num_experts_per_tok': %, 'moe_intermediate_size': #, 'shared_expert_intermediate_size': #}",
    GQA "'model_type': 'gemma4', 'hidden_size_per_layer_input': 0, 'sliding_window': #, "
        "'global_head_dim': %%, 'attention_k_eq_v': ?, 'enable_moe_block': ?, 'num_experts': #, "
        "'top_k_experts': %, 'moe_intermediate_size': #}",
};

static rig_logits run(rig *r, weir_options options, uint32_t batch)
{
    weir_model *model = rig_open(r, options);
    weir_context *context = rig_context(model);
    rig_logits logits;
    if (batch > 1) {
        weir_snapshot *snapshot;
        assert_succeeds(
            rig_feed(context, 0, N_IDS / 2, (weir_feed_options){.batch = batch}, &logits, &err));
        assert_succeeds(weir_snapshot_new(context, &snapshot, &err));
        assert_succeeds(rig_feed(context, 1, N_IDS, (weir_feed_options){0}, &logits, &err));
        assert_succeeds(weir_context_restore(context, snapshot, &err));
        weir_snapshot_free(snapshot);
    }
    assert_succeeds(
        rig_feed(context, 0, N_IDS, (weir_feed_options){.batch = batch}, &logits, &err));
    weir_context_free(context);
    weir_model_close(model);
    return logits;
}

/* False if the config is refused. */
static bool check_shape(const char *config, uint64_t *random)
{
    static const uint32_t experts[] = {2, 3, 4, WEIR_PRECISION_EXACT},
                          trunks[] = {4, 8, WEIR_PRECISION_EXACT};
    weir_convert_options recipe = {.n_jobs = 1, .experts = experts[random_below(random, 4)]};
    recipe.trunk = trunks[random_below(random, 3)];
    rig *r = rig_new(config);
    const weir_status st = weir_convert_random(&r->disk.io, RIG_SOURCE, RIG_MODEL, &recipe, NULL);
    assert_true(!st || st == WEIR_E_UNSUPPORTED);
    if (!st) {
        weir_options tight = {.n_threads = 1, .exact = random_below(random, 2)}, roomy = tight;
        tight.budget_bytes = rig_plan(r, tight).floor_bytes;
        roomy.n_threads = 3;
        const rig_logits got = run(r, tight, 1), want = run(r, roomy, 0),
                         restored = run(r, roomy, 4);
        assert_same_logits(restored, want);
        for (size_t i = 0; i < RIG_VOCAB; i++)
            if (!isfinite(want.values[i]) || got.values[i] != want.values[i])
                fail_msg("%g and %g from %s", got.values[i], want.values[i], config);
    }
    rig_free(r);
    return !st;
}

static void any_shape_runs_the_same_at_any_budget(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (size_t n_run = 0, n_tried = 0; n_run < N_SHAPES; n_tried++) {
        assert_true(n_tried < 20 * (size_t)N_SHAPES);
        weir_buffer config = {0};
        fill_in(patterns[n_run % WEIR_COUNT(patterns)], &random, &config);
        n_run += check_shape(config.data, &random);
        weir_buffer_free(&config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_shape_runs_the_same_at_any_budget)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "support/rig.h"

#include <math.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "convert/convert.h"
#include "families/family.h"
#include "support/system.h"

#define TEXT_OF(...) #__VA_ARGS__

/* clang-format off */
const char rig_k3[] = TEXT_OF({"model_type": "kimi_k3", "text_config": {
    "vocab_size": 50, "max_position_embeddings": 4096, "hidden_size": 72, "intermediate_size": 40,
    "num_hidden_layers": 3, "first_k_dense_replace": 1, "attn_res_block_size": 2,
    "hidden_act": "situ", "linear_attn_config": {"kda_layers": [1, 3], "num_heads": 2,
        "head_dim": 16, "short_conv_kernel_size": 4},
    "num_attention_heads": 2, "mla_use_nope": true, "kv_lora_rank": 40, "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 8, "v_head_dim": 20, "num_experts": 6, "num_experts_per_token": 3,
    "num_shared_experts": 1, "moe_intermediate_size": 48, "routed_expert_hidden_size": 64}});

const char rig_granite[] = TEXT_OF({"model_type": "granitemoe", "vocab_size": 50,
    "max_position_embeddings": 4096, "hidden_size": 64, "intermediate_size": 40,
    "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
    "num_local_experts": 5, "num_experts_per_tok": 2, "tie_word_embeddings": true});

const char rig_qwen[] = TEXT_OF({"model_type": "qwen3_5_moe_text", "vocab_size": 50,
    "max_position_embeddings": 4096, "hidden_size": 48, "num_hidden_layers": 2,
    "full_attention_interval": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 4,
    "linear_key_head_dim": 8, "linear_value_head_dim": 12, "num_attention_heads": 2,
    "num_key_value_heads": 1, "head_dim": 16, "num_experts": 5, "num_experts_per_tok": 2,
    "moe_intermediate_size": 24, "shared_expert_intermediate_size": 24});

const char rig_gemma[] = TEXT_OF({"model_type": "gemma4_text", "vocab_size": 50,
    "max_position_embeddings": 4096, "hidden_size": 48, "hidden_size_per_layer_input": 0,
    "intermediate_size": 24, "num_hidden_layers": 2, "sliding_window": 10,
    "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8, "global_head_dim": 16,
    "attention_k_eq_v": true, "enable_moe_block": true, "num_experts": 5, "top_k_experts": 2,
    "moe_intermediate_size": 24, "final_logit_softcapping": 30});

const char rig_glm_flash[] = TEXT_OF({"model_type": "glm5_next_text", "vocab_size": 50,
    "max_position_embeddings": 4096, "hidden_size": 40, "num_hidden_layers": 2, "hc_mult": 3,
    "layer_types": ["linear_attention", "deepseek_sparse_attention"],
    "mlp_layer_types": ["sparse", "sparse"], "linear_attn_config": {"num_heads": 2, "head_dim": 8,
        "short_conv_kernel_size": 4},
    "num_attention_heads": 2, "q_lora_rank": 16, "kv_lora_rank": 24, "qk_nope_head_dim": 8,
    "v_head_dim": 8, "index_n_heads": 2, "index_head_dim": 8, "index_kpool": 4, "index_topk": 12,
    "n_routed_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 24});

const char rig_flash_next[] = TEXT_OF({"model_type": "qwen4_exp_text", "vocab_size": 50,
    "max_position_embeddings": 4096, "hidden_size": 40, "num_hidden_layers": 2, "hc_count": 2,
    "hc_lowrank": 8, "full_attention_interval": 2, "linear_num_key_heads": 1,
    "linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8,
    "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "indexer_n_heads": 2,
    "indexer_head_dim": 8, "indexer_compress_ratio": 3, "indexer_budget": 12, "num_experts": 5,
    "num_experts_per_tok": 2, "moe_intermediate_size": 24, "shared_expert_intermediate_size": 24,
    "ple_layer_ids": [2], "ple_embed_dim": 80, "heads_per_ngram": 1, "ngram_vocab_size_base": 300,
    "split_ngram_parts": 3, "eos_token_id": 49});

#define DEEPSEEK_V4(...) TEXT_OF({"vocab_size": 50, "max_position_embeddings": 4096, \
    "hidden_size": 24, "hc_mult": 2, "hc_sinkhorn_iters": 2, "num_attention_heads": 2, \
    "head_dim": 16, "qk_rope_head_dim": 4, "q_lora_rank": 8, "o_groups": 2, "o_lora_rank": 8, \
    "sliding_window": 5, "index_n_heads": 3, "index_head_dim": 8, "index_topk": 3, \
    "n_routed_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 8, __VA_ARGS__})

const char rig_v4[] = DEEPSEEK_V4("model_type": "deepseek_v4", "num_hidden_layers": 2,
    "num_hash_layers": 1, "compress_ratios": [4, 7]);

const char rig_v41[] = DEEPSEEK_V4("model_type": "deepseek_v41", "num_hidden_layers": 3,
    "compress_ratios": [2, 2, 2], "kv_source_layer_ids": [0], "index_source_layer_ids": [0, 2],
    "candidate_source_layer_id": 0, "candidate_block_size": 3, "candidate_topk_blocks": 4,
    "engram_layer_ids": [0, 2], "engram_max_ngram_size": 3, "engram_n_heads": 1,
    "engram_head_dim": 8, "engram_vocab_size": 20, "engram_compressed_vocab_size": 30);
/* clang-format on */

rig *rig_new(const char *config)
{
    rig *r = allocate_unwatched(sizeof *r);
    assert_non_null(r);
    memory_io_init(&r->disk);
    fault_io_init(&r->faults, &r->disk.io);
    r->disk.io.make_folder(&r->disk.io, RIG_SOURCE, false);
    memory_io_put(&r->disk, RIG_SOURCE "/config.json", config, strlen(config));
    return r;
}

rig *rig_with_model(const char *config)
{
    rig *r = rig_new(config);
    const weir_convert_options options = {.n_jobs = 1};
    assert_succeeds(weir_convert_random(&r->disk.io, RIG_SOURCE, RIG_MODEL, &options, &err));
    return r;
}

rig *rig_with_vocabulary(const char *config, int vocab_size)
{
    const char usual[] = "\"vocab_size\": 50", *at = strstr(config, usual);
    char changed[2048];
    assert_non_null(at);
    snprintf(changed, sizeof changed, "%.*s\"vocab_size\": %d%s", (int)(at - config), config,
             vocab_size, at + strlen(usual));
    return rig_with_model(changed);
}

void rig_free(rig *r)
{
    memory_io_free(&r->disk);
    free(r);
}

float rig_published_weight(const char *tensor, uint64_t row, uint32_t column)
{
    uint64_t random = (uint64_t)weir_crc32c(0, tensor, strlen(tensor)) << 32 | row << 16 | column;
    double sum = -2;
    for (int i = 0; i < 4; i++) sum += weir_random_unit(&random);
    return (float)sum * (float)(1 + row % 3) * (column % 4 ? 0.1F : 0.02F);
}

void rig_published_name(const weir_origin *origin, uint32_t group, char name[WEIR_NAME_BYTES])
{
    const int before = (int)strcspn(origin->name, "#");
    weir_buffer text = {0};
    weir_buffer_printf(&text, "%.*s", before, origin->name);
    if (origin->name[before]) weir_buffer_printf(&text, "%u%s", group, origin->name + before + 1);
    snprintf(name, WEIR_NAME_BYTES, "%s", text.data);
    weir_buffer_free(&text);
}

static void publish_tensor(const weir_origin *origin, uint32_t group, weir_buffer *header,
                           weir_buffer *data)
{
    char name[WEIR_NAME_BYTES];
    rig_published_name(origin, group, name);
    if (strstr(header->data, name)) return;
    const size_t begin = data->length;
    for (uint64_t row = 0; row < origin->rows; row++)
        for (uint32_t column = 0; column < origin->cols; column++)
            weir_buffer_append(data, &(float){rig_published_weight(name, row, column)}, 4);
    weir_buffer_printf(header,
                       ",\"%s\":{\"dtype\":\"%s\",\"shape\":[%u,%u],\"data_offsets\":[%zu,%zu]}",
                       name, origin->n_words ? "I64" : "F32", (unsigned)origin->rows,
                       origin->cols >> (origin->n_words == 2), begin, data->length);
}

static void publish_tensors(const weir_blueprint *bp, weir_buffer *header, weir_buffer *data)
{
    for (size_t t = 0; t < weir_blueprint_count(bp); t++) {
        const weir_tensor_spec *spec = weir_blueprint_tensor(bp, t);
        for (uint32_t i = 0; i < spec->n_groups * weir_spec_matrices(spec); i++)
            publish_tensor(&spec->origins[i / spec->n_groups], i % spec->n_groups, header, data);
    }
}

void rig_publish(rig *r)
{
    weir_description d;
    weir_buffer header = {0}, data = {0}, file = {0};
    assert_succeeds(weir_description_open(&d, &r->disk.io, RIG_SOURCE, (weir_log){0}, &err));
    weir_buffer_append_text(&header, "{\"__metadata__\":{}");
    publish_tensors(&d.blueprint, &header, &data);
    if (d.blueprint.has_draft_head) {
        weir_blueprint head;
        weir_buffer config = {0};
        assert_succeeds(weir_folder_read(d.folder, "config.json", &config, &err));
        assert_succeeds(weir_blueprint_build_draft_head(&head, &config, RIG_SOURCE, &err));
        publish_tensors(&head, &header, &data);
        weir_blueprint_free(&head);
        weir_buffer_free(&config);
    }
    weir_buffer_append_text(&header, "}");
    weir_buffer_append(&file, &(uint64_t){header.length}, sizeof(uint64_t));
    weir_buffer_append(&file, header.data, header.length);
    weir_buffer_append(&file, data.data, data.length);
    memory_io_put(&r->disk, RIG_SOURCE "/model.safetensors", file.data, file.length);
    weir_buffer_free(&header);
    weir_buffer_free(&data);
    weir_buffer_free(&file);
    weir_description_close(&d);
}

weir_plan rig_plan(rig *r, weir_options options)
{
    const char *path = memory_io_find(&r->disk, RIG_MODEL) ? RIG_MODEL : RIG_SOURCE;
    weir_description d;
    weir_layout layout;
    assert_succeeds(weir_description_open(&d, &r->disk.io, path, (weir_log){0}, &err));
    assert_succeeds(weir_layout_plan(&layout, &d, &options, &err));
    weir_layout_free(&layout);
    weir_description_close(&d);
    return layout.figures;
}

weir_options rig_floor(rig *r)
{
    weir_options options = {.n_threads = 1, .cache_bytes = 1};
    options.budget_bytes = rig_plan(r, options).floor_bytes;
    return options;
}

weir_model *rig_open(rig *r, weir_options options)
{
    weir_model *model;
    assert_succeeds(weir_model_load(&r->faults.io, RIG_MODEL, &options, &model, &err));
    return model;
}

weir_context *rig_context(weir_model *model)
{
    weir_context *context;
    assert_succeeds(weir_context_new(model, &context, &err));
    return context;
}

int32_t rig_id(uint32_t text, size_t position)
{
    return (int32_t)random_below(&(uint64_t){(uint64_t)text << 32 | position}, RIG_VOCAB);
}

weir_status rig_feed(weir_context *context, uint32_t text, size_t end, weir_feed_options options,
                     rig_logits *logits, weir_error *err)
{
    int32_t ids[4096];
    const size_t start = weir_context_length(context);
    for (size_t i = start; i < end; i++) ids[i - start] = rig_id(text, i);
    options.size = sizeof options;
    options.last_logits = logits->values;
    return weir_feed(context, ids, end - start, &options, err);
}

rig_logits rig_run(weir_model *model, uint32_t text, size_t end)
{
    weir_context *context = rig_context(model);
    rig_logits logits;
    assert_succeeds(rig_feed(context, text, end, (weir_feed_options){0}, &logits, &err));
    assert_true(isfinite(logits.values[0]) && logits.values[0] != logits.values[1]);
    weir_context_free(context);
    return logits;
}

rig_logits rig_reference(rig *r, uint32_t text, size_t end)
{
    const weir_options options = {.n_threads = 1, .budget_bytes = 64 * WEIR_MIB, .no_lookahead = 1};
    weir_model *model;
    assert_succeeds(weir_model_load(&r->disk.io, RIG_MODEL, &options, &model, &err));
    assert_int_equal(model->layout.figures.streamed_trunk_bytes, 0);
    const rig_logits logits = rig_run(model, text, end);
    weir_model_close(model);
    return logits;
}

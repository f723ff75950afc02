"""The configs of the random checkpoints, chosen to reach every switch of each family."""

from dataclasses import dataclass

VOCAB_SIZE = 307


@dataclass(frozen=True)
class Recipe:
    config: dict
    dtype: str = "BF16"
    n_shards: int = 1
    fuses_experts: bool = False  # where a family has both layouts
    unused: tuple = ()  # tensors that a text model must skip


COMMON = {"vocab_size": VOCAB_SIZE, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5}

LINEAR = COMMON | {
    "model_type": "kimi_linear",
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 4,
    "first_k_dense_replace": 1,
    "linear_attn_config": {
        "kda_layers": [1, 2, 4],
        "full_attn_layers": [3],
        "num_heads": 2,
        "head_dim": 32,
        "short_conv_kernel_size": 4,
    },
    "num_attention_heads": 4,
    "mla_use_nope": True,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
    "num_experts": 16,
    "num_experts_per_token": 3,
    "num_shared_experts": 1,
    "moe_intermediate_size": 64,
    "routed_scaling_factor": 2.446,
}

ODD_SIZES = {
    "hidden_size": 83,
    "intermediate_size": 101,
    "linear_attn_config": LINEAR["linear_attn_config"]
    | {"num_heads": 3, "head_dim": 19, "short_conv_kernel_size": 3},
    "num_attention_heads": 5,
    "kv_lora_rank": 29,
    "qk_nope_head_dim": 13,
    "qk_rope_head_dim": 6,
    "v_head_dim": 11,
}

MXFP4 = {
    "quant_method": "compressed-tensors",
    "format": "mxfp4-pack-quantized",
    "config_groups": {
        "group_0": {
            "format": "mxfp4-pack-quantized",
            "targets": ["Linear"],
            "weights": {"type": "float", "num_bits": 4, "group_size": 32, "strategy": "group"},
        }
    },
}

INT4 = {
    "quant_method": "compressed-tensors",
    "format": "pack-quantized",
    "config_groups": {
        "group_0": {
            "targets": ["Linear"],
            "weights": {"type": "int", "num_bits": 4, "group_size": 32, "strategy": "group"},
        }
    },
}


def k3(text):
    attention = {"gate_lower_bound": -5.0, "use_full_rank_gate": True}
    text = {
        "q_lora_rank": 48,
        "mla_use_output_gate": True,
        "attn_res_block_size": 3,
        "hidden_act": "situ",
        "activation_situ_beta": 4.0,
        "activation_situ_linear_beta": 25.0,
        "routed_expert_hidden_size": 96,
        "latent_moe_use_norm": True,
        "quantization_config": MXFP4,
    } | text
    text["linear_attn_config"] = text["linear_attn_config"] | attention
    return {"model_type": "kimi_k3", "text_config": text}


LLAMA = COMMON | {
    "model_type": "llama",
    "hidden_size": 128,
    "intermediate_size": 320,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}

GRANITE = LLAMA | {
    "model_type": "granitemoe",
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_local_experts": 12,
    "num_experts_per_tok": 4,
    "rope_theta": 1500000.0,
    "attention_multiplier": 0.125,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.5,
    "tie_word_embeddings": True,
}

FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}

YARN = {"type": "yarn", "factor": 40.0, "original_max_position_embeddings": 128}

DEEPSEEK = COMMON | {
    "model_type": "deepseek_v3",
    "max_position_embeddings": 5120,
    "hidden_size": 160,
    "intermediate_size": 192,
    "num_hidden_layers": 3,
    "num_nextn_predict_layers": 1,
    "first_k_dense_replace": 1,
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "q_lora_rank": 48,
    "kv_lora_rank": 136,
    "qk_nope_head_dim": 40,
    "qk_rope_head_dim": 16,
    "v_head_dim": 56,
    "rope_theta": 10000.0,
    "rope_scaling": YARN | {"mscale": 0.7, "mscale_all_dim": 1.1},
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "n_group": 3,
    "topk_group": 2,
    "n_shared_experts": 2,
    "moe_intermediate_size": 72,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
}

K2 = DEEPSEEK | {
    "model_type": "kimi_k2",
    "hidden_size": 83,
    "q_lora_rank": None,
    "kv_lora_rank": 29,
    "qk_rope_head_dim": 6,
    "moe_intermediate_size": 45,
    "n_group": 1,
    "topk_group": 1,
    "rope_theta": 50000.0,
    "rope_scaling": YARN
    | {"beta_fast": 1.0, "beta_slow": 1.0, "mscale": 1.0, "mscale_all_dim": 1.0},
}

QWEN_DENSE = COMMON | {
    "model_type": "qwen3_5_text",
    "hidden_size": 96,
    "intermediate_size": 120,
    "num_hidden_layers": 3,
    "full_attention_interval": 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 24,
    "linear_value_head_dim": 80,
    "linear_conv_kernel_dim": 4,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 48,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [2, 2, 2],
    },
}

QWEN = QWEN_DENSE | {
    "model_type": "qwen3_5_moe_text",
    "layer_types": ["linear_attention", "linear_attention", "full_attention"],
    "num_experts": 9,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 40,
    "shared_expert_intermediate_size": 56,
}

QWEN_ODD = QWEN | {
    "max_position_embeddings": 5120,
    "hidden_size": 139,
    "linear_num_key_heads": 3,
    "linear_num_value_heads": 3,
    "linear_key_head_dim": 37,
    "linear_value_head_dim": 19,
    "linear_conv_kernel_dim": 2,
    "head_dim": 42,
    "rope_parameters": YARN | {"rope_theta": 1e4, "partial_rotary_factor": 0.58},
}

GEMMA = COMMON | {
    "model_type": "gemma4_text",
    "hidden_size": 96,
    "hidden_size_per_layer_input": 0,
    "intermediate_size": 72,
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
    "sliding_window": 70,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "head_dim": 20,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 2,
    "global_head_dim": 40,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention": {
            "rope_type": "proportional",
            "rope_theta": 1e6,
            "partial_rotary_factor": 0.25,
        },
    },
    "enable_moe_block": True,
    "num_experts": 7,
    "top_k_experts": 3,
    "moe_intermediate_size": 44,
    "final_logit_softcapping": 8.0,
    "tie_word_embeddings": True,
}

GEMMA_DENSE = GEMMA | {
    "hidden_size": 75,
    "sliding_window": 5,
    "attention_k_eq_v": False,
    "per_layer_config": {"02": {"head_dim": 34, "num_key_value_heads": 1}},
    "enable_moe_block": False,
    "final_logit_softcapping": None,
    "tie_word_embeddings": False,
}


def multimodal(model_type, text):
    tied = text.get("tie_word_embeddings", False)
    return {"model_type": model_type, "text_config": text, "tie_word_embeddings": tied}


RECIPES = {
    "k3": Recipe(k3(LINEAR | {"num_shared_experts": 2}), n_shards=3),
    "k3-odd": Recipe(
        k3(
            LINEAR
            | ODD_SIZES
            | {
                "q_lora_rank": 37,
                "attn_res_block_size": 1,
                "activation_situ_linear_beta": None,
                "latent_moe_use_norm": False,
                "moe_intermediate_size": 32,
            }
        )
    ),
    "linear": Recipe(LINEAR, n_shards=2),
    "linear-odd-f16": Recipe(
        LINEAR
        | ODD_SIZES
        | {"moe_intermediate_size": 45, "num_experts": 7, "tie_word_embeddings": True},
        "F16",
    ),
    "linear-softmax-groups": Recipe(
        LINEAR
        | {
            "moe_router_activation_func": "softmax",
            "num_expert_group": 4,
            "topk_group": 2,
            "moe_renormalize": False,
        },
        "F32",
    ),
    "linear-top1-alternating": Recipe(
        LINEAR
        | {
            "num_experts_per_token": 1,
            "num_shared_experts": 0,
            "first_k_dense_replace": 0,
            "moe_layer_freq": 2,
        }
    ),
    "granite": Recipe(GRANITE, n_shards=2),
    "granite-odd-f32": Recipe(
        GRANITE
        | {
            "hidden_size": 90,
            "num_attention_heads": 5,
            "num_key_value_heads": 1,
            "intermediate_size": 37,
            "num_local_experts": 5,
            "num_experts_per_tok": 5,
            "tie_word_embeddings": False,
        },
        "F32",
    ),
    "llama": Recipe(LLAMA),
    "llama3-odd-f16": Recipe(
        LLAMA
        | {
            "hidden_size": 75,
            "intermediate_size": 131,
            "num_attention_heads": 3,
            "num_key_value_heads": 3,
            "head_dim": 22,
            "rope_scaling": LLAMA3_ROPE,
            "tie_word_embeddings": True,
        },
        "F16",
        n_shards=4,
    ),
    "deepseek-fp8": Recipe(
        DEEPSEEK | {"quantization_config": FP8},
        n_shards=3,
        unused=("model.layers.3.eh_proj.weight",),
    ),
    "deepseek-halves": Recipe(
        DEEPSEEK | {"rope_scaling": None, "rope_interleave": False, "norm_topk_prob": False}
    ),
    "k2.5-odd": Recipe(multimodal("kimi_k25", K2), unused=("vision_tower.patch_embed.weight",)),
    "k2.5-int4": Recipe(
        multimodal(
            "kimi_k25",
            K2 | {"hidden_size": 160, "moe_intermediate_size": 96, "quantization_config": INT4},
        ),
        n_shards=2,
    ),
    "qwen": Recipe(
        multimodal("qwen3_5_moe", QWEN),
        n_shards=2,
        fuses_experts=True,
        unused=("model.visual.pos_embed.weight", "mtp.fc.weight"),
    ),
    "qwen-odd-fp8": Recipe(multimodal("qwen3_5_moe", QWEN_ODD) | {"quantization_config": FP8}),
    "qwen-dense-text": Recipe(QWEN_DENSE | {"tie_word_embeddings": True}),
    "gemma": Recipe(
        multimodal("gemma4", GEMMA),
        n_shards=2,
        fuses_experts=True,
        unused=("model.vision_tower.std_bias", "model.embed_vision.embedding_projection.weight"),
    ),
    "gemma-separate-text": Recipe(GEMMA | {"sliding_window": 64, "num_experts": 3}, "F16"),
    "gemma-dense-odd": Recipe(multimodal("gemma4", GEMMA_DENSE)),
}

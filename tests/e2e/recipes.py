"""The configs of the random checkpoints, chosen to reach every switch of each family."""

from dataclasses import dataclass

VOCAB_SIZE = 307


@dataclass(frozen=True)
class Recipe:
    config: dict
    dtype: str = "BF16"
    n_shards: int = 1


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
}

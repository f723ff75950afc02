"""Tiny GGUF models: a Granite of mixed types, and random weights for any header."""

import numpy as np
from checkpoints import random_tensors
from recipes import GRANITE, VOCAB_SIZE, Recipe
from small_tokenizer import END, MARKERS, TEMPLATE, byte_vocabulary

NORMAL, CONTROL, UNUSED = 1, 3, 5
CONFIG = GRANITE | {"hidden_size": 256, "num_hidden_layers": 2, "num_local_experts": 6}


def halves(values):
    return values.astype("<f2").view("u1")


def quantise(values, kind):
    """The bytes of a tensor, and the values that they stand for."""
    if kind in ("F32", "F16"):
        stored = values.astype("<f4" if kind == "F32" else "<f2")
        return stored.tobytes(), stored
    blocks = values.reshape(-1, 256 if kind == "Q4_K" else 32)
    top = 127 if kind == "Q8_0" else 7
    scale = (np.abs(blocks).max(1, keepdims=True) / top).astype("<f2").astype("<f4")
    levels = np.clip(np.round(blocks / scale), -top, top).astype("i1")
    if kind == "Q8_0":
        parts = [halves(scale), levels.view("u1")]
    else:
        pairs = (levels + 8).view("u1").reshape(len(blocks), -1, 2, 32 if kind == "Q4_K" else 16)
        parts = [halves(scale), (pairs[:, :, 0] | pairs[:, :, 1] << 4).reshape(len(blocks), -1)]
    if kind == "Q4_K":  # each group has the scale 1 and the minimum 8
        groups = np.tile(np.repeat(np.array([1, 8, 0x81], "u1"), 4), (len(blocks), 1))
        parts[1:1] = [halves(scale), groups]
    return np.hstack(parts).tobytes(), (levels * scale).reshape(values.shape)


def granite_metadata(config):
    tokens = [*byte_vocabulary(), *MARKERS.values(), "ab"]
    n_unused = VOCAB_SIZE - len(tokens)
    keys = {
        "block_count": "num_hidden_layers",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
        "attention.layer_norm_rms_epsilon": "rms_norm_eps",
        "attention.scale": "attention_multiplier",
        "rope.freq_base": "rope_theta",
        "expert_count": "num_local_experts",
        "expert_used_count": "num_experts_per_tok",
        "embedding_scale": "embedding_multiplier",
        "residual_scale": "residual_multiplier",
        "logit_scale": "logits_scaling",
    }
    return {f"granitemoe.{key}": config[member] for key, member in keys.items()} | {
        "general.architecture": "granitemoe",
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens + [f"[PAD{i}]" for i in range(n_unused)],
        "tokenizer.ggml.token_type": [NORMAL] * 256
        + [CONTROL] * 4
        + [NORMAL]
        + [UNUSED] * n_unused,
        "tokenizer.ggml.merges": ["a b"],
        "tokenizer.ggml.eos_token_id": END,
        "tokenizer.chat_template": TEMPLATE,
    }


def granite(config=CONFIG):
    """Its metadata and tensors, and the float32 tensors of the checkpoint with the same values."""
    meant = {name: v.astype("<f4") for name, (_, v) in random_tensors(Recipe(config)).items()}
    tensors = {}

    def add(name, kind, view, shape=None):
        """Rounds the checkpoint's values too, through the view."""
        data, rounded = quantise(view, kind)
        view[...] = rounded
        tensors[f"{name}.weight"] = kind, shape or view.shape, data

    add("token_embd", "Q8_0", meant["model.embed_tokens.weight"])
    add("output_norm", "F32", meant["model.norm.weight"])
    width, hidden = config["hidden_size"], config["intermediate_size"]
    half_head = width // config["num_attention_heads"] // 2
    for layer in range(config["num_hidden_layers"]):
        own = {n.split(".", 3)[3][:-7]: v for n, v in meant.items() if f"layers.{layer}." in n}
        for name, kind in ("q", "Q4_K"), ("k", "F16"):  # channels that turn together are adjacent
            rows = own[f"self_attn.{name}_proj"]
            paired = rows.reshape(-1, 2, half_head, width).swapaxes(1, 2)
            add(f"blk.{layer}.attn_{name}", kind, paired, rows.shape)
        joined = own["block_sparse_moe.input_linear"]
        for name, kind, view in [
            ("attn_norm", "F32", own["input_layernorm"]),
            ("attn_v", "Q8_0", own["self_attn.v_proj"]),
            ("attn_output", "Q4_0", own["self_attn.o_proj"]),
            ("ffn_norm", "F32", own["post_attention_layernorm"]),
            ("ffn_gate_inp", "F32", own["block_sparse_moe.router.layer"]),
            ("ffn_gate_exps", "Q4_K", joined[:, :hidden]),
            ("ffn_up_exps", ("Q8_0", "F16")[layer % 2], joined[:, hidden:]),
            ("ffn_down_exps", ("Q4_0", "Q8_0")[layer % 2], own["block_sparse_moe.output_linear"]),
        ]:
            add(f"blk.{layer}.{name}", kind, view)
    return granite_metadata(config), tensors, {name: ("F32", v) for name, v in meant.items()}


def with_random_weights(listed):
    """Gives bytes to tensors that have only their types and shapes."""
    random, tensors = np.random.default_rng(0), {}
    for name, (kind, shape) in sorted(listed.items()):
        count = int(np.prod(shape))
        values = (random.random(count, "f4") - 0.5) * 3 / shape[-1] ** 0.5
        if name == "rope_freqs.weight":
            values = np.where(np.arange(count) < count // 2, 1, 8)
        elif name.endswith("ssm_a"):
            values = -np.exp(values)
        elif "norm" in name:
            values += 1
        if kind == "MXFP4":
            data = random.integers(0, 256, (count // 32, 17), "u1")
            data[:, 0] = 122
        elif kind == "I32":
            data = random.integers(0, 16, count).astype("<i4")
        elif kind == "BF16":
            data = (values.astype("<f4").view("<u4") >> 16).astype("<u2")
        else:
            data = values.astype("<f4" if kind == "F32" else "<f2")
        tensors[name] = kind, shape, data.tobytes()
    return tensors

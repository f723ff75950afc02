"""Checkpoints too large to store, for the mock hub: their bytes are made as they are asked for."""

import bisect
import functools
import hashlib
import json
import math

import numpy as np

# In the order in which safetensors stores them.
ITEM_BYTES = {"I64": 8, "F32": 4, "BF16": 2, "F8_E8M0": 1, "F8_E4M3": 1, "I8": 1, "U8": 1}
PERIOD = 4 * 1_000_003


@functools.cache
def pattern(kind):
    """Two periods of values that are small and finite."""
    random = np.random.default_rng(0)
    values = random.normal(0, 0.02, PERIOD // 2).astype("<f4")
    made = {
        "F32": values[: PERIOD // 4],
        "BF16": (values.view("<u4") >> 16).astype("<u2"),
        "U8": random.integers(0, 256, PERIOD, "u1"),
        "scale": random.integers(119, 122, PERIOD, "u1"),
    }
    return made[kind].tobytes() * 2


class Shard:
    """`tensors` maps a name to its type and shape. Without `is_hashed` its hash is made up."""

    def __init__(self, tensors, is_hashed=True):
        order = list(ITEM_BYTES)
        header, self.starts, self.kinds, self.size = {}, [], [], 0
        for name in sorted(tensors, key=lambda name: (order.index(tensors[name][0]), name)):
            dtype, shape = tensors[name]
            start, self.size = self.size, self.size + ITEM_BYTES[dtype] * math.prod(shape)
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, self.size]}
            self.starts.append(start)
            self.kinds.append("scale" if name.endswith("_scale") else dtype)
        self.starts.append(self.size)
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        self.head = len(text).to_bytes(8, "little") + text
        self.digest = None if is_hashed else hashlib.sha256(self.head).hexdigest()

    def __len__(self):
        return len(self.head) + self.size

    def __getitem__(self, span):
        start, stop, _ = span.indices(len(self))
        pieces = [self.head[start:stop]]
        at, end = max(start - len(self.head), 0), stop - len(self.head)
        while at < end:
            nth = bisect.bisect_right(self.starts, at) - 1
            n = min(end, self.starts[nth + 1], at + PERIOD) - at
            pieces.append(memoryview(pattern(self.kinds[nth]))[at % PERIOD : at % PERIOD + n])
            at += n
        return b"".join(pieces)

    def sha256(self):
        if not self.digest:
            running = hashlib.sha256()
            for start in range(0, len(self), PERIOD):
                running.update(self[start : start + PERIOD])
            self.digest = running.hexdigest()
        return self.digest


def as_files(config, groups, is_hashed=True):
    """A repository's files, with a shard for each group of tensors."""
    names = [f"model-{n + 1:05}-of-{len(groups):06}.safetensors" for n in range(len(groups))]
    files = {name: Shard(group, is_hashed) for name, group in zip(names, groups, strict=True)}
    index = {
        "metadata": {"total_size": sum(shard.size for shard in files.values())},
        "weight_map": {t: name for name, group in zip(names, groups, strict=True) for t in group},
    }
    return files | {
        "config.json": json.dumps(config).encode(),
        "model.safetensors.index.json": json.dumps(index, separators=(",\n    ", ": ")).encode(),
    }


def weights(at, dtype="BF16", **shapes):
    return {f"{at}{name}.weight": (dtype, shape) for name, shape in shapes.items()}


def mlp(at, width, hidden):
    up = (hidden, width)
    return weights(at, gate_proj=up, up_proj=up, down_proj=(width, hidden))


def llama_layer(config, layer):
    at, width = f"model.layers.{layer}.", config["hidden_size"]
    keys = (width * config["num_key_value_heads"] // config["num_attention_heads"], width)
    square = (width, width)
    return (
        weights(at, input_layernorm=(width,), post_attention_layernorm=(width,))
        | weights(f"{at}self_attn.", q_proj=square, k_proj=keys, v_proj=keys, o_proj=square)
        | mlp(f"{at}mlp.", width, config["intermediate_size"])
    )


def k3_kda(text, at):
    width, kda = text["hidden_size"], text["linear_attn_config"]
    n_heads, size = kda["num_heads"], kda["head_dim"]
    inner = n_heads * size
    taps = (inner, 1, kda["short_conv_kernel_size"])
    return (
        weights(at, **{f"{name}_proj": (inner, width) for name in "qkvg"}, o_proj=(width, inner))
        | weights(at, f_a_proj=(size, width), f_b_proj=(inner, size), b_proj=(n_heads, width))
        | weights(at, "F32", q_conv1d=taps, k_conv1d=taps, v_conv1d=taps, o_norm=(size,))
        | {f"{at}dt_bias": ("F32", (inner,)), f"{at}A_log": ("F32", (size,))}
    )


def k3_mla(text, at):
    width, n_heads = text["hidden_size"], text["num_attention_heads"]
    rank, latent = text["q_lora_rank"], text["kv_lora_rank"]
    own, common, value = (text[f"{key}_head_dim"] for key in ("qk_nope", "qk_rope", "v"))
    return weights(
        at,
        q_a_proj=(rank, width),
        q_a_layernorm=(rank,),
        q_b_proj=(n_heads * (own + common), rank),
        kv_a_proj_with_mqa=(latent + common, width),
        kv_a_layernorm=(latent,),
        kv_b_proj=(n_heads * (own + value), latent),
        g_proj=(n_heads * value, width),
        o_proj=(width, n_heads * value),
    )


def k3_moe(text, at):
    width, n_experts = text["hidden_size"], text["num_experts"]
    hidden, latent = text["moe_intermediate_size"], text["routed_expert_hidden_size"]
    tensors = weights(
        at,
        gate=(n_experts, width),
        routed_expert_down_proj=(latent, width),
        routed_expert_up_proj=(width, latent),
        routed_expert_norm=(latent,),
    )
    tensors[f"{at}gate.e_score_correction_bias"] = "F32", (n_experts,)
    shapes = {"w1": (hidden, latent), "w2": (latent, hidden), "w3": (hidden, latent)}
    for expert in range(n_experts):
        for name, (rows, columns) in shapes.items():
            tensors[f"{at}experts.{expert}.{name}.weight_packed"] = "U8", (rows, columns // 2)
            tensors[f"{at}experts.{expert}.{name}.weight_scale"] = "U8", (rows, columns // 32)
    return tensors | mlp(f"{at}shared_experts.", width, text["num_shared_experts"] * hidden)


def k3_layer(text, layer):
    at, width = f"language_model.model.layers.{layer}.", text["hidden_size"]
    is_kda = layer + 1 in text["linear_attn_config"]["kda_layers"]
    is_dense = layer < text["first_k_dense_replace"]
    norms = ("input_layernorm", "post_attention_layernorm", "self_attention_res_norm")
    return (
        weights(at, **dict.fromkeys((*norms, "mlp_res_norm"), (width,)))
        | weights(at, self_attention_res_proj=(1, width), mlp_res_proj=(1, width))
        | (k3_kda if is_kda else k3_mla)(text, f"{at}self_attn.")
        | (
            mlp(f"{at}mlp.", width, text["intermediate_size"])
            if is_dense
            else k3_moe(text, f"{at}block_sparse_moe.")
        )
    )


def k3_tower(vision):
    width, patch = vision["vt_hidden_size"], vision["patch_size"]
    heads, hidden = vision["qkv_hidden_size"], vision["vt_intermediate_size"]
    table = (vision["init_pos_emb_height"], vision["init_pos_emb_width"], width)
    tensors = weights("vision_tower.patch_embed.", proj=(width, 3, patch, patch), pos_emb=table)
    for block in range(vision["vt_num_hidden_layers"]):
        at = f"vision_tower.encoder.blocks.{block}."
        tensors |= weights(at, norm0=(width,), norm1=(width,))
        tensors |= weights(at, wqkv=(3 * heads, width), wo=(width, heads))
        tensors |= weights(f"{at}mlp.", fc0=(hidden, width), fc1=(width, hidden))
    return tensors | weights("vision_tower.encoder.", final_layernorm=(width,))


def k3_projector(config):
    width = config["text_config"]["hidden_size"]
    merged = 4 * config["vision_config"]["vt_hidden_size"]
    shapes = {"proj.0": (merged, merged), "proj.2": (width, merged), "post_norm": (width,)}
    return weights("mm_projector.", **shapes)


def k3_groups(config):
    """As K3 is published: a shard for each layer, then embeddings and head, projector, tower."""
    text = config["text_config"]
    width, table = text["hidden_size"], (text["vocab_size"], text["hidden_size"])
    ends = weights("language_model.", lm_head=table) | weights(
        "language_model.model.",
        embed_tokens=table,
        norm=(width,),
        output_attn_res_norm=(width,),
        output_attn_res_proj=(1, width),
    )
    layers = [k3_layer(text, layer) for layer in range(text["num_hidden_layers"])]
    return [*layers, ends, k3_projector(config), k3_tower(config["vision_config"])]


def k3_small_files(published):
    names = ("preprocessor_config.json", "tiktoken.model", "tokenizer_config.json")
    return {name: (published / name).read_bytes() for name in names}

"""Writes checkpoints of seeded random weights, in each family's published layout."""

import json

import numpy as np
from tensors import FP8_BLOCK, write_file


class Builder:
    """Weights are scaled so that activations stay near 1 and logits spread by about 2."""

    norm_mean = 1
    scale_dtype = "F32"  # of fp8 blocks

    def __init__(self, recipe, seed):
        self.config = config = recipe.config.get("text_config", recipe.config)
        self.is_fp8 = recipe.config.get("quantization_config", {}).get("quant_method") == "fp8"
        self.is_int4 = config.get("quantization_config", {}).get("format") == "pack-quantized"
        self.fuses_experts = recipe.fuses_experts
        self.width = config["hidden_size"]
        self.dtype = recipe.dtype
        self.random = np.random.default_rng(seed)
        self.tensors = {}

    def add(self, name, shape, mean, spread, dtype=None):
        self.tensors[name] = dtype or self.dtype, self.random.normal(mean, spread, shape)

    def matrix(self, name, *shape, gain=1):
        self.add(f"{name}.weight", shape, 0, gain / np.sqrt(shape[-1]))

    def norm(self, name, size):
        self.add(f"{name}.weight", size, self.norm_mean, 0.2)

    def mxfp4(self, name, rows, columns):
        exponent = 127 - round(np.log2(3 * np.sqrt(columns)))
        scales = exponent + self.random.integers(-1, 2, (rows, columns // 32))
        self.tensors[f"{name}.weight_packed"] = (
            "U8",
            self.random.integers(0, 256, (rows, columns // 2)),
        )
        self.tensors[f"{name}.weight_scale"] = "U8", scales

    def int4(self, name, rows, columns):
        words = self.random.integers(-(2**31), 2**31, (rows, columns // 8))
        self.tensors[f"{name}.weight_packed"] = "I32", words
        self.add(f"{name}.weight_scale", (rows, columns // 32), 0, 0.2 / np.sqrt(columns), "BF16")
        self.tensors[f"{name}.weight_shape"] = "I32", np.array([rows, columns])

    def projection(self, name, rows, columns, gain=1):
        """A matrix of the kind that fp8 checkpoints quantise; of these, INT4 ones take experts."""
        if self.is_int4 and ".experts." in name:
            self.int4(name, rows, columns)
            return
        if not self.is_fp8:
            self.matrix(name, rows, columns, gain=gain)
            return
        sizes = self.random.integers(0, 127, (rows, columns))  # their values' RMS is about 100
        signs = self.random.integers(0, 2, (rows, columns)) << 7
        blocks = [-(-n // FP8_BLOCK) for n in (rows, columns)]
        scales = self.random.uniform(0.5, 1.5, blocks) * gain / (100 * np.sqrt(columns))
        self.tensors[f"{name}.weight"] = "F8_E4M3", signs | sizes
        self.tensors[f"{name}.weight_scale_inv"] = self.scale_dtype, scales

    def mlp(self, at, hidden):
        self.projection(f"{at}.gate_proj", hidden, self.width)
        self.projection(f"{at}.up_proj", hidden, self.width)
        self.projection(f"{at}.down_proj", self.width, hidden)

    def experts(self, at, count):
        """Under transformers' names."""
        hidden, width = self.config["moe_intermediate_size"], self.width
        if self.fuses_experts:
            self.add(f"{at}.gate_up_proj", (count, 2 * hidden, width), 0, width**-0.5)
            self.add(f"{at}.down_proj", (count, width, hidden), 0, hidden**-0.5)
        else:
            for index in range(count):
                self.mlp(f"{at}.{index}", hidden)

    def build(self):
        config = self.config
        tied = config.get("tie_word_embeddings")
        gain = 2 if tied else np.sqrt(self.width)
        self.matrix("model.embed_tokens", config["vocab_size"], self.width, gain=gain)
        for layer in range(config["num_hidden_layers"]):
            at = f"model.layers.{layer}"
            self.norm(f"{at}.input_layernorm", self.width)
            self.norm(f"{at}.post_attention_layernorm", self.width)
            self.layer(layer, at)
        self.norm("model.norm", self.width)
        if not tied:
            self.matrix("lm_head", config["vocab_size"], self.width, gain=2)
        return self.tensors


class LlamaBuilder(Builder):
    def layer(self, layer, at):
        config, width = self.config, self.width
        size = config.get("head_dim", width // config["num_attention_heads"])
        queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
        for name, rows in (("q", queries), ("k", keys), ("v", keys)):
            self.matrix(f"{at}.self_attn.{name}_proj", rows, width, gain=1.3)
        self.matrix(f"{at}.self_attn.o_proj", width, queries)
        hidden, n_experts = config["intermediate_size"], config.get("num_local_experts")
        if n_experts:
            self.matrix(f"{at}.block_sparse_moe.router.layer", n_experts, width)
            self.matrix(f"{at}.block_sparse_moe.input_linear", n_experts, 2 * hidden, width)
            self.matrix(f"{at}.block_sparse_moe.output_linear", n_experts, width, hidden)
        else:
            self.mlp(f"{at}.mlp", hidden)


class KimiBuilder(Builder):
    def kda(self, at):
        config, width = self.config["linear_attn_config"], self.width
        n_heads, size = config["num_heads"], config["head_dim"]
        inner = n_heads * size
        for name in "qkv":
            self.matrix(f"{at}.{name}_proj", inner, width)
            self.matrix(f"{at}.{name}_conv1d", inner, 1, config["short_conv_kernel_size"])
        for name in "f" if config.get("use_full_rank_gate") else "fg":
            self.matrix(f"{at}.{name}_a_proj", size, width)
            self.matrix(f"{at}.{name}_b_proj", inner, size)
        if config.get("use_full_rank_gate"):
            self.matrix(f"{at}.g_proj", inner, width)
        # K3 pads this to the size of a head; random padding exposes a read by channel.
        padded = "gate_lower_bound" in config
        self.add(f"{at}.A_log", size if padded else (1, 1, n_heads, 1), 0, 0.3, "F32")
        self.add(f"{at}.dt_bias", inner, -3, 1, "F32")
        self.matrix(f"{at}.b_proj", n_heads, width)
        self.norm(f"{at}.o_norm", size)
        self.matrix(f"{at}.o_proj", width, inner)

    def mla(self, at):
        config, width = self.config, self.width
        n_heads, latent = config["num_attention_heads"], config["kv_lora_rank"]
        own, common, value = (config[f"{k}_head_dim"] for k in ("qk_nope", "qk_rope", "v"))
        if rank := config.get("q_lora_rank"):
            self.projection(f"{at}.q_a_proj", rank, width)
            self.norm(f"{at}.q_a_layernorm", rank)
            self.projection(f"{at}.q_b_proj", n_heads * (own + common), rank, gain=2)
        else:
            self.projection(f"{at}.q_proj", n_heads * (own + common), width, gain=2)
        self.projection(f"{at}.kv_a_proj_with_mqa", latent + common, width)
        self.norm(f"{at}.kv_a_layernorm", latent)
        self.projection(f"{at}.kv_b_proj", n_heads * (own + value), latent)
        if config.get("mla_use_output_gate"):
            self.projection(f"{at}.g_proj", n_heads * value, width)
        self.projection(f"{at}.o_proj", width, n_heads * value)

    def moe(self, at):
        config, width = self.config, self.width
        hidden, latent = config["moe_intermediate_size"], config.get("routed_expert_hidden_size")
        self.matrix(f"{at}.gate", config["num_experts"], width)
        # Every biased score is negative, so a ruled-out group must rank below zero.
        self.add(f"{at}.gate.e_score_correction_bias", config["num_experts"], -1.5, 0.05, "F32")
        matrix = self.mxfp4 if "quantization_config" in config else self.matrix
        for index in range(config["num_experts"]):
            matrix(f"{at}.experts.{index}.w1", hidden, latent or width)
            matrix(f"{at}.experts.{index}.w2", latent or width, hidden)
            matrix(f"{at}.experts.{index}.w3", hidden, latent or width)
        if latent:
            self.matrix(f"{at}.routed_expert_down_proj", latent, width)
            self.matrix(f"{at}.routed_expert_up_proj", width, latent)
        if config.get("latent_moe_use_norm"):
            self.norm(f"{at}.routed_expert_norm", latent)
        if config["num_shared_experts"]:
            self.mlp(f"{at}.shared_experts", config["num_shared_experts"] * hidden)

    def blend(self, name):
        if self.config.get("attn_res_block_size"):
            self.norm(f"{name}_norm", self.width)
            self.matrix(f"{name}_proj", 1, self.width)

    def layer(self, layer, at):
        config = self.config
        is_kda = layer + 1 in config["linear_attn_config"]["kda_layers"]
        (self.kda if is_kda else self.mla)(f"{at}.self_attn")
        if (
            layer >= config["first_k_dense_replace"]
            and layer % config.get("moe_layer_freq", 1) == 0
        ):
            self.moe(f"{at}.block_sparse_moe")
        else:
            self.mlp(f"{at}.mlp", config["intermediate_size"])
        self.blend(f"{at}.self_attention_res")
        self.blend(f"{at}.mlp_res")

    def build(self):
        self.blend("model.output_attn_res")
        return super().build()


class DeepSeekBuilder(KimiBuilder):
    def layer(self, layer, at):
        config = self.config
        self.mla(f"{at}.self_attn")
        if layer < config["first_k_dense_replace"]:
            self.mlp(f"{at}.mlp", config["intermediate_size"])
            return
        n_experts = config["n_routed_experts"]
        self.matrix(f"{at}.mlp.gate", n_experts, self.width)
        self.add(f"{at}.mlp.gate.e_score_correction_bias", n_experts, -1.5, 0.05, "F32")
        self.experts(f"{at}.mlp.experts", n_experts)
        shared = config["n_shared_experts"] * config["moe_intermediate_size"]
        self.mlp(f"{at}.mlp.shared_experts", shared)


class QwenBuilder(Builder):
    norm_mean = 0
    scale_dtype = "BF16"

    def delta_net(self, at):
        config, width = self.config, self.width
        n_heads, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
        mixed = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + n_heads * size
        self.projection(f"{at}.in_proj_qkv", mixed, width)
        self.projection(f"{at}.in_proj_z", n_heads * size, width)
        self.matrix(f"{at}.in_proj_a", n_heads, width)
        self.matrix(f"{at}.in_proj_b", n_heads, width)
        self.matrix(f"{at}.conv1d", mixed, 1, config["linear_conv_kernel_dim"])
        self.add(f"{at}.A_log", n_heads, 0, 0.3, "F32")
        self.add(f"{at}.dt_bias", n_heads, -3, 1)
        self.add(f"{at}.norm.weight", size, 1, 0.2, "F32")
        self.projection(f"{at}.out_proj", width, n_heads * size)

    def attention(self, at):
        config, size = self.config, self.config["head_dim"]
        queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
        for name, rows in (("q", 2 * queries), ("k", keys), ("v", keys)):
            self.projection(f"{at}.{name}_proj", rows, self.width)
        self.norm(f"{at}.q_norm", size)
        self.norm(f"{at}.k_norm", size)
        self.projection(f"{at}.o_proj", self.width, queries, gain=3)

    def layer(self, layer, at):
        config = self.config
        if "layer_types" in config:
            is_full = config["layer_types"][layer] == "full_attention"
        else:
            is_full = (layer + 1) % config["full_attention_interval"] == 0
        if is_full:
            self.attention(f"{at}.self_attn")
        else:
            self.delta_net(f"{at}.linear_attn")
        if "num_experts" not in config:
            self.mlp(f"{at}.mlp", config["intermediate_size"])
            return
        self.matrix(f"{at}.mlp.gate", config["num_experts"], self.width)
        self.experts(f"{at}.mlp.experts", config["num_experts"])
        self.mlp(f"{at}.mlp.shared_expert", config["shared_expert_intermediate_size"])
        self.matrix(f"{at}.mlp.shared_expert_gate", 1, self.width)


class GemmaBuilder(Builder):
    def attention(self, layer, at):
        config = self.config
        is_full = config["layer_types"][layer] == "full_attention"
        reuses_keys = is_full and config["attention_k_eq_v"]
        if "per_layer_config" in config:
            config = config | config["per_layer_config"].get(f"{layer:02}", {})
        elif is_full:
            config = config | {"head_dim": config["global_head_dim"]}
            if reuses_keys:
                config["num_key_value_heads"] = config["num_global_key_value_heads"]
        size = config["head_dim"]
        self.matrix(f"{at}.q_proj", config["num_attention_heads"] * size, self.width)
        for name in "k" if reuses_keys else "kv":
            self.matrix(f"{at}.{name}_proj", config["num_key_value_heads"] * size, self.width)
        for name in "qk":  # scores are not scaled, so these gains do that
            self.add(f"{at}.{name}_norm.weight", size, 1.2 * size**-0.25, 0.1)
        self.matrix(f"{at}.o_proj", self.width, config["num_attention_heads"] * size)

    def layer(self, layer, at):
        config, width = self.config, self.width
        self.attention(layer, f"{at}.self_attn")
        self.mlp(f"{at}.mlp", config["intermediate_size"])
        self.norm(f"{at}.pre_feedforward_layernorm", width)
        self.norm(f"{at}.post_feedforward_layernorm", width)
        self.add(f"{at}.layer_scalar", 1, 0.7, 0.1)
        if not config["enable_moe_block"]:
            return
        for name in ("pre_{}_2", "post_{}_1", "post_{}_2"):
            self.norm(f"{at}.{name.format('feedforward_layernorm')}", width)
        self.matrix(f"{at}.router.proj", config["num_experts"], width)
        self.add(f"{at}.router.scale", width, np.sqrt(width), 2)
        self.add(f"{at}.router.per_expert_scale", config["num_experts"], 1, 0.2)
        self.experts(f"{at}.experts", config["num_experts"])


# By the start of the model_type.
BUILDERS = {
    ("llama", "granitemoe"): LlamaBuilder,
    ("kimi_linear", "kimi_k3"): KimiBuilder,
    ("deepseek_v3", "kimi_k2"): DeepSeekBuilder,
    "qwen3_5": QwenBuilder,
    "gemma4": GemmaBuilder,
}


def published_name(config, name):
    if "text_config" not in config:
        return name
    if config["model_type"].startswith("kimi"):
        return f"language_model.{name}"
    return name.replace("model.", "model.language_model.")


def random_tensors(recipe, seed=0):
    config = recipe.config
    (builder,) = (each for key, each in BUILDERS.items() if config["model_type"].startswith(key))
    tensors = builder(recipe, seed).build()
    unused = dict.fromkeys(recipe.unused, ("BF16", np.full((3, 5), np.nan)))
    return {published_name(config, name): tensor for name, tensor in tensors.items()} | unused


def write_checkpoint(folder, recipe, tensors=None):
    """Tensors are dealt out to the shards in turn, so even one expert spans several files."""
    tensors = tensors or random_tensors(recipe)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(recipe.config, indent=1))
    if recipe.n_shards == 1:
        write_file(folder / "model.safetensors", tensors)
        return folder
    shard_of = {}
    for index in range(recipe.n_shards):
        shard = f"model-{index + 1:05}-of-{recipe.n_shards:05}.safetensors"
        names = sorted(tensors)[index :: recipe.n_shards]
        write_file(folder / shard, {name: tensors[name] for name in names})
        shard_of |= dict.fromkeys(names, shard)
    listing = {"metadata": {}, "weight_map": shard_of}
    (folder / "model.safetensors.index.json").write_text(json.dumps(listing))
    return folder

"""Writes checkpoints of seeded random weights, in each family's published layout."""

import json

import numpy as np
from tensors import write_file


class Builder:
    """Weights are scaled so that activations stay near 1 and logits spread by about 2."""

    def __init__(self, config, dtype, seed):
        self.config = config
        self.width = config["hidden_size"]
        self.dtype = dtype
        self.random = np.random.default_rng(seed)
        self.tensors = {}

    def add(self, name, shape, mean, spread, dtype=None):
        self.tensors[name] = dtype or self.dtype, self.random.normal(mean, spread, shape)

    def matrix(self, name, *shape, gain=1):
        self.add(f"{name}.weight", shape, 0, gain / np.sqrt(shape[-1]))

    def norm(self, name, size):
        self.add(f"{name}.weight", size, 1, 0.2)

    def mxfp4(self, name, rows, columns):
        exponent = 127 - round(np.log2(3 * np.sqrt(columns)))
        scales = exponent + self.random.integers(-1, 2, (rows, columns // 32))
        self.tensors[f"{name}.weight_packed"] = (
            "U8",
            self.random.integers(0, 256, (rows, columns // 2)),
        )
        self.tensors[f"{name}.weight_scale"] = "U8", scales

    def mlp(self, at, hidden):
        self.matrix(f"{at}.gate_proj", hidden, self.width)
        self.matrix(f"{at}.up_proj", hidden, self.width)
        self.matrix(f"{at}.down_proj", self.width, hidden)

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
            self.matrix(f"{at}.q_a_proj", rank, width)
            self.norm(f"{at}.q_a_layernorm", rank)
            self.matrix(f"{at}.q_b_proj", n_heads * (own + common), rank, gain=2)
        else:
            self.matrix(f"{at}.q_proj", n_heads * (own + common), width, gain=2)
        self.matrix(f"{at}.kv_a_proj_with_mqa", latent + common, width)
        self.norm(f"{at}.kv_a_layernorm", latent)
        self.matrix(f"{at}.kv_b_proj", n_heads * (own + value), latent)
        if config.get("mla_use_output_gate"):
            self.matrix(f"{at}.g_proj", n_heads * value, width)
        self.matrix(f"{at}.o_proj", width, n_heads * value)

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


def random_tensors(recipe, seed=0):
    config = recipe.config
    builder = KimiBuilder if config["model_type"].startswith("kimi") else LlamaBuilder
    tensors = builder(config.get("text_config", config), recipe.dtype, seed).build()
    prefix = "language_model." if "text_config" in config else ""
    return {prefix + name: tensor for name, tensor in tensors.items()}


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

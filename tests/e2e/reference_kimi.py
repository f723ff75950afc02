"""The reference for Kimi K3, Kimi-Linear, DeepSeek-V3 and Kimi K2."""

import numpy as np
from reference_parts import (
    Model,
    attend,
    convolve,
    delta_rule,
    rope_frequencies,
    rotate,
    sigmoid,
    softmax,
    yarn_gain,
)


class Kimi(Model):
    moe_scope = "block_sparse_moe"
    expert_names = "w1", "w3", "w2"

    def convolve(self, at, name, u):
        weight = self.weights[f"{at}.{name}_conv1d.weight"]
        return convolve(self.linear(f"{at}.{name}_proj", u), weight)

    def kda(self, at, u):
        config = self.config["linear_attn_config"]
        shape = _, n_heads, _ = len(u), config["num_heads"], config["head_dim"]
        q, k, v = (self.convolve(at, name, u).reshape(shape) for name in "qkv")
        beta = sigmoid(self.linear(f"{at}.b_proj", u))
        z = self.linear(f"{at}.f_b_proj", self.linear(f"{at}.f_a_proj", u))
        z = (z + self.weights[f"{at}.dt_bias"]).reshape(shape)
        rate = np.exp(self.weights[f"{at}.A_log"].ravel()[:n_heads, None])
        bound = config.get("gate_lower_bound")
        decay = np.exp(bound * sigmoid(rate * z) if bound else -rate * np.logaddexp(0, z))
        out = delta_rule(q, k, v, decay, beta)

        if config.get("use_full_rank_gate"):
            gate = self.linear(f"{at}.g_proj", u)
        else:
            gate = self.linear(f"{at}.g_b_proj", self.linear(f"{at}.g_a_proj", u))
        y = self.rms(f"{at}.o_norm", out).reshape(len(u), -1) * sigmoid(gate)
        return self.linear(f"{at}.o_proj", y)

    def position(self, x):
        """Marks the shared part of queries or keys with their positions."""
        return x

    def sharpening(self):
        return 1

    def mla(self, at, u):
        config = self.config
        by_head = len(u), config["num_attention_heads"], -1
        if config.get("q_lora_rank"):
            narrow = self.rms(f"{at}.q_a_layernorm", self.linear(f"{at}.q_a_proj", u), 1e-6)
            q = self.linear(f"{at}.q_b_proj", narrow).reshape(by_head)
        else:
            q = self.linear(f"{at}.q_proj", u).reshape(by_head)
        both = self.linear(f"{at}.kv_a_proj_with_mqa", u)
        latent, common = np.split(both, [config["kv_lora_rank"]], axis=-1)
        expanded = self.linear(f"{at}.kv_b_proj", self.rms(f"{at}.kv_a_layernorm", latent, 1e-6))
        k, v = np.split(expanded.reshape(by_head), [config["qk_nope_head_dim"]], axis=-1)
        own, turned = np.split(q, [k.shape[-1]], axis=-1)
        q = np.concatenate([own, self.position(turned)], axis=-1)
        common = np.repeat(self.position(common[:, None]), k.shape[1], axis=1)
        k = np.concatenate([k, common], axis=-1)
        y = attend(q, k, v, q.shape[-1] ** -0.5 * self.sharpening())
        if config.get("mla_use_output_gate"):
            y *= sigmoid(self.linear(f"{at}.g_proj", u))
        return self.linear(f"{at}.o_proj", y)

    def route(self, at, u):
        config = self.config
        squash = softmax if config.get("moe_router_activation_func") == "softmax" else sigmoid
        scores = squash(self.linear(f"{at}.gate", u))
        biased = scores + self.weights[f"{at}.gate.e_score_correction_bias"]
        n_groups, n_kept = config.get("num_expert_group", 1), config.get("topk_group", 1)
        if n_groups > n_kept:
            groups = biased.reshape(len(u), n_groups, -1)
            kept = self.best(np.sort(groups, axis=-1)[..., -2:].sum(-1), n_kept)
            allowed = (kept[:, :, None] == np.arange(n_groups)).any(1)
            biased = np.where(allowed[:, :, None], groups, -np.inf).reshape(len(u), -1)
        chosen = self.best(biased, config["num_experts_per_token"])
        shares = np.take_along_axis(scores, chosen, axis=-1)
        if config.get("moe_renormalize", True) and chosen.shape[1] > 1:
            shares /= shares.sum(-1, keepdims=True) + 1e-20
        return chosen, shares * config.get("routed_scaling_factor", 1)

    def moe(self, layer, at, u):
        def expert(index, x):
            return self.mlp(f"{at}.experts.{index}", x, self.expert_names)

        latent = self.config.get("routed_expert_hidden_size")
        z = self.linear(f"{at}.routed_expert_down_proj", u) if latent else u
        y = self.mix_experts(layer, *self.route(at, u), z, expert)
        if latent and self.config.get("latent_moe_use_norm"):
            y = self.rms(f"{at}.routed_expert_norm", y)
        if latent:
            y = self.linear(f"{at}.routed_expert_up_proj", y)
        if self.config.get("num_shared_experts"):
            y += self.mlp(f"{at}.shared_experts", u)
        return y

    def blend(self, name, saved, x):
        if not saved:
            return x
        vectors = np.stack([*saved, x], axis=1)
        scores = self.linear(f"{name}_proj", self.rms(f"{name}_norm", vectors))[..., 0]
        return np.einsum("tv,tvd->td", softmax(scores), vectors)

    def logits(self, ids):
        config = self.config
        block = config.get("attn_res_block_size")
        x, saved = self.weights["model.embed_tokens.weight"][ids], []
        for layer in range(config["num_hidden_layers"]):
            at = f"model.layers.{layer}"
            u = self.rms(f"{at}.input_layernorm", self.blend(f"{at}.self_attention_res", saved, x))
            if block and layer % block == 0:
                saved.append(x)
                x = np.zeros_like(x)
            is_kda = layer + 1 in config["linear_attn_config"]["kda_layers"]
            x = x + (self.kda if is_kda else self.mla)(f"{at}.self_attn", u)
            u = self.rms(f"{at}.post_attention_layernorm", self.blend(f"{at}.mlp_res", saved, x))
            past_dense = layer >= config.get("first_k_dense_replace", 0)
            if past_dense and layer % config.get("moe_layer_freq", 1) == 0:
                x = x + self.moe(layer, f"{at}.{self.moe_scope}", u)
            else:
                x = x + self.mlp(f"{at}.mlp", u)
        return self.head(self.blend("model.output_attn_res", saved, x))


class DeepSeek(Kimi):
    """Kimi-Linear's MLA and MoE under other names, with rotary positions."""

    moe_scope = "mlp"
    expert_names = "gate_proj", "up_proj", "down_proj"

    def __init__(self, config, weights):
        as_kimi = {
            "linear_attn_config": {"kda_layers": []},
            "num_experts_per_token": config["num_experts_per_tok"],
            "num_shared_experts": config["n_shared_experts"],
            "num_expert_group": config["n_group"],
            "moe_renormalize": config["norm_topk_prob"],
        }
        super().__init__(config | as_kimi, weights)
        self.rope = {"rope_theta": config["rope_theta"]} | (config.get("rope_scaling") or {})

    def sharpening(self):
        return yarn_gain(self.rope, self.rope.get("mscale_all_dim", 0)) ** 2

    def position(self, x):
        if self.config.get("rope_interleave", True):
            x = np.concatenate([x[..., 0::2], x[..., 1::2]], axis=-1)
        magnitude = yarn_gain(self.rope, self.rope.get("mscale", 1)) / np.sqrt(self.sharpening())
        return rotate(x, rope_frequencies(self.rope, x.shape[-1]), magnitude)

"""A plain float64 forward pass for Kimi K3, Kimi-Linear, GraniteMoE and Llama.

It shares nothing with the engine, and takes the long way where the engine takes a short one: MLA
is expanded rather than absorbed, and there is no cache. Activations are [positions, width].
"""

import json

import numpy as np
from tensors import read_weights


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def silu(x):
    return x * sigmoid(x)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def attend(q, k, v, scale):
    """Causal attention over [positions, heads, size]."""
    scores = np.einsum("thd,shd->hts", q, k) * scale
    scores += np.triu(np.full((len(q), len(q)), -np.inf), 1)
    return np.einsum("hts,shd->thd", softmax(scores), v).reshape(len(q), -1)


class Model:
    def __init__(self, config, weights):
        self.config = config
        self.weights = weights
        self.routes = {}  # layer: (experts in ascending order, their weights), each [positions, K]
        self.margin = np.inf  # how close the closest routing decision was

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T

    def rms(self, name, x, eps=None):
        eps = eps or self.config.get("rms_norm_eps", 1e-6)
        return self.weights[f"{name}.weight"] * x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)

    def activate(self, gate, up):
        if self.config.get("hidden_act", "silu") == "silu":
            return silu(gate) * up
        b1 = self.config.get("activation_situ_beta", 1)
        b2 = self.config.get("activation_situ_linear_beta")
        return b1 * np.tanh(gate / b1) * sigmoid(gate) * (b2 * np.tanh(up / b2) if b2 else up)

    def mlp(self, at, x, names=("gate_proj", "up_proj", "down_proj")):
        gate, up, down = (f"{at}.{name}" for name in names)
        return self.linear(down, self.activate(self.linear(gate, x), self.linear(up, x)))

    def best(self, scores, count):
        """The `count` best columns of each row, in ascending order of index."""
        ranked = np.sort(scores, axis=-1)
        if count < scores.shape[-1]:
            self.margin = min(self.margin, (ranked[:, -count] - ranked[:, -count - 1]).min())
        return np.sort(np.argsort(scores, axis=-1)[:, -count:], axis=-1)

    def mix_experts(self, layer, chosen, shares, x, expert):
        self.routes[layer] = chosen, shares
        y = np.zeros_like(x)
        for index in np.unique(chosen):
            rows, slots = np.nonzero(chosen == index)
            y[rows] += shares[rows, slots, None] * expert(index, x[rows])
        return y

    def head(self, x):
        tied = self.config.get("tie_word_embeddings", False)
        return self.linear("model.embed_tokens" if tied else "lm_head", self.rms("model.norm", x))


class Llama(Model):
    """Also GraniteMoE, which adds four multipliers and has experts in place of the MLP."""

    def frequencies(self, size):
        frequency = self.config["rope_theta"] ** (-np.arange(0, size, 2) / size)
        scaling = self.config.get("rope_scaling")
        if not scaling:
            return frequency
        assert scaling["rope_type"] == "llama3"
        turns = scaling["original_max_position_embeddings"] * frequency / (2 * np.pi)
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        kept = np.clip((turns - low) / (high - low), 0, 1)
        return frequency * (kept + (1 - kept) / scaling["factor"])

    def rotate(self, x):
        angle = np.arange(len(x))[:, None, None] * self.frequencies(x.shape[-1])
        a, b = np.split(x, 2, axis=-1)
        cos, sin = np.cos(angle), np.sin(angle)
        return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)

    def attention(self, at, u):
        n_heads = self.config["num_attention_heads"]
        size = self.config.get("head_dim") or self.config["hidden_size"] // n_heads
        q, k, v = (self.linear(f"{at}.{n}_proj", u).reshape(len(u), -1, size) for n in "qkv")
        k, v = (np.repeat(x, n_heads // x.shape[1], axis=1) for x in (k, v))
        scale = self.config.get("attention_multiplier", size**-0.5)
        return self.linear(f"{at}.o_proj", attend(self.rotate(q), self.rotate(k), v, scale))

    def moe(self, layer, at, u):
        def expert(index, x):
            both = x @ self.weights[f"{at}.input_linear.weight"][index].T
            hidden = self.activate(*np.split(both, 2, axis=-1))
            return hidden @ self.weights[f"{at}.output_linear.weight"][index].T

        scores = self.linear(f"{at}.router.layer", u)
        chosen = self.best(scores, self.config["num_experts_per_tok"])
        shares = softmax(np.take_along_axis(scores, chosen, axis=-1))
        return self.mix_experts(layer, chosen, shares, u, expert)

    def logits(self, ids):
        config = self.config
        residual = config.get("residual_multiplier", 1)
        x = self.weights["model.embed_tokens.weight"][ids] * config.get("embedding_multiplier", 1)
        for layer in range(config["num_hidden_layers"]):
            at = f"model.layers.{layer}"
            x += residual * self.attention(f"{at}.self_attn", self.rms(f"{at}.input_layernorm", x))
            u = self.rms(f"{at}.post_attention_layernorm", x)
            if config["model_type"] == "granitemoe":
                x += residual * self.moe(layer, f"{at}.block_sparse_moe", u)
            else:
                x += residual * self.mlp(f"{at}.mlp", u)
        return self.head(x) / config.get("logits_scaling", 1)


class Kimi(Model):
    def convolve(self, at, name, u):
        taps = self.weights[f"{at}.{name}_conv1d.weight"][:, 0].T
        padded = np.pad(self.linear(f"{at}.{name}_proj", u), ((len(taps) - 1, 0), (0, 0)))
        return silu(sum(tap * padded[j : j + len(u)] for j, tap in enumerate(taps)))

    def kda(self, at, u):
        config = self.config["linear_attn_config"]
        shape = _, n_heads, size = len(u), config["num_heads"], config["head_dim"]
        q, k, v = (self.convolve(at, name, u).reshape(shape) for name in "qkv")
        q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6) for x in (q, k))
        beta = sigmoid(self.linear(f"{at}.b_proj", u))
        z = self.linear(f"{at}.f_b_proj", self.linear(f"{at}.f_a_proj", u))
        z = (z + self.weights[f"{at}.dt_bias"]).reshape(shape)
        rate = np.exp(self.weights[f"{at}.A_log"].ravel()[:n_heads, None])
        bound = config.get("gate_lower_bound")
        decay = np.exp(bound * sigmoid(rate * z) if bound else -rate * np.logaddexp(0, z))

        state, out = np.zeros((n_heads, size, size)), np.zeros(shape)
        for t in range(len(u)):
            state *= decay[t][:, :, None]
            update = beta[t][:, None] * (v[t] - np.einsum("hi,hij->hj", k[t], state))
            state += k[t][:, :, None] * update[:, None, :]
            out[t] = np.einsum("hi,hij->hj", q[t], state) / np.sqrt(size)

        if config.get("use_full_rank_gate"):
            gate = self.linear(f"{at}.g_proj", u)
        else:
            gate = self.linear(f"{at}.g_b_proj", self.linear(f"{at}.g_a_proj", u))
        y = self.rms(f"{at}.o_norm", out).reshape(len(u), -1) * sigmoid(gate)
        return self.linear(f"{at}.o_proj", y)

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
        k = np.concatenate([k, np.repeat(common[:, None], k.shape[1], axis=1)], axis=-1)
        y = attend(q, k, v, q.shape[-1] ** -0.5)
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
            return self.mlp(f"{at}.experts.{index}", x, ("w1", "w3", "w2"))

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
                x = x + self.moe(layer, f"{at}.block_sparse_moe", u)
            else:
                x = x + self.mlp(f"{at}.mlp", u)
        return self.head(self.blend("model.output_attn_res", saved, x))


def forward(folder, ids):
    """The logits of every position, and the model, which then holds its routes."""
    config = json.loads((folder / "config.json").read_text())
    family = Kimi if config["model_type"].startswith("kimi") else Llama
    model = family(config.get("text_config", config), read_weights(folder))
    return model.logits(np.asarray(ids)), model

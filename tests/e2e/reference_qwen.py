"""The reference for Qwen3.5, with experts or dense."""

import numpy as np
from reference_parts import (
    Model,
    attend,
    convolve,
    delta_rule,
    rope_frequencies,
    rotate,
    sigmoid,
    silu,
    unit_rms,
    yarn_gain,
)


class Qwen(Model):
    def rms(self, name, x):
        return (1 + self.weights[f"{name}.weight"]) * unit_rms(x, self.config["rms_norm_eps"])

    def delta_net(self, at, u):
        config, weights = self.config, self.weights
        n_heads, n_key_heads = config["linear_num_value_heads"], config["linear_num_key_heads"]
        n_keys = n_key_heads * config["linear_key_head_dim"]
        mixed = convolve(self.linear(f"{at}.in_proj_qkv", u), weights[f"{at}.conv1d.weight"])
        q, k, v = np.split(mixed, [n_keys, 2 * n_keys], axis=-1)
        q, k = (
            x.reshape(len(u), n_key_heads, -1).repeat(n_heads // n_key_heads, 1) for x in (q, k)
        )
        step = np.logaddexp(0, self.linear(f"{at}.in_proj_a", u) + weights[f"{at}.dt_bias"])
        decay = np.exp(-np.exp(weights[f"{at}.A_log"]) * step)[:, :, None]
        beta = sigmoid(self.linear(f"{at}.in_proj_b", u))
        out = delta_rule(q, k, v.reshape(len(u), n_heads, -1), decay, beta)
        out = super().rms(f"{at}.norm", out).reshape(len(u), -1)  # these gains are stored whole
        return self.linear(f"{at}.out_proj", out * silu(self.linear(f"{at}.in_proj_z", u)))

    def attention(self, at, u):
        size, rope = self.config["head_dim"], self.config["rope_parameters"]
        both, k, v = (self.linear(f"{at}.{n}_proj", u).reshape(len(u), -1, size) for n in "qkv")
        q, gate = both[:, 0::2], both[:, 1::2].reshape(len(u), -1)
        frequencies = rope_frequencies(rope, int(size * rope["partial_rotary_factor"]))
        q = rotate(self.rms(f"{at}.q_norm", q), frequencies, yarn_gain(rope))
        k = rotate(self.rms(f"{at}.k_norm", k), frequencies, yarn_gain(rope))
        return self.linear(f"{at}.o_proj", attend(q, k, v, size**-0.5) * sigmoid(gate))

    def moe(self, layer, at, u):
        routes = self.choose(self.linear(f"{at}.gate", u), self.config["num_experts_per_tok"])
        gate = sigmoid(self.linear(f"{at}.shared_expert_gate", u))
        shared = gate * self.mlp(f"{at}.shared_expert", u)
        return shared + self.mix_experts(layer, *routes, u, self.experts(f"{at}.experts"))

    def logits(self, ids):
        x = self.weights["model.embed_tokens.weight"][ids]
        for layer in range(self.config["num_hidden_layers"]):
            at = f"model.layers.{layer}"
            u = self.rms(f"{at}.input_layernorm", x)
            if f"{at}.linear_attn.A_log" in self.weights:
                x += self.delta_net(f"{at}.linear_attn", u)
            else:
                x += self.attention(f"{at}.self_attn", u)
            u = self.rms(f"{at}.post_attention_layernorm", x)
            has_experts = "num_experts" in self.config
            x += self.moe(layer, f"{at}.mlp", u) if has_experts else self.mlp(f"{at}.mlp", u)
        return self.head(x)

"""The reference for Gemma 4, with experts or dense."""

import numpy as np
from reference_parts import Model, attend, rope_frequencies, rotate, unit_rms


class Gemma(Model):
    def activate(self, gate, up):
        return gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * up

    def attention(self, at, kind, u):
        config, size = self.config, len(self.weights[f"{at}.q_norm.weight"])
        names = "qkk" if kind == "full_attention" and config["attention_k_eq_v"] else "qkv"
        q, k, v = (self.linear(f"{at}.{n}_proj", u).reshape(len(u), -1, size) for n in names)
        frequencies = rope_frequencies(config["rope_parameters"][kind], size)
        q = rotate(self.rms(f"{at}.q_norm", q), frequencies)
        k = rotate(self.rms(f"{at}.k_norm", k), frequencies)
        window = config["sliding_window"] if kind == "sliding_attention" else None
        y = attend(q, k, unit_rms(v, config["rms_norm_eps"]), 1, window)
        return self.linear(f"{at}.o_proj", y)

    def moe(self, layer, at, x):
        config, weights = self.config, self.weights
        u = unit_rms(x, config["rms_norm_eps"]) * weights[f"{at}.router.scale"]
        scores = self.linear(f"{at}.router.proj", u / np.sqrt(x.shape[-1]))
        chosen, shares = self.choose(scores, config["top_k_experts"])
        shares *= weights[f"{at}.router.per_expert_scale"][chosen]
        u = self.rms(f"{at}.pre_feedforward_layernorm_2", x)
        y = self.mix_experts(layer, chosen, shares, u, self.experts(f"{at}.experts"))
        return self.rms(f"{at}.post_feedforward_layernorm_2", y)

    def logits(self, ids):
        config = self.config
        x = self.weights["model.embed_tokens.weight"][ids] * np.sqrt(config["hidden_size"])
        for layer, kind in enumerate(config["layer_types"]):
            at = f"model.layers.{layer}"
            y = self.attention(f"{at}.self_attn", kind, self.rms(f"{at}.input_layernorm", x))
            x += self.rms(f"{at}.post_attention_layernorm", y)
            y = self.mlp(f"{at}.mlp", self.rms(f"{at}.pre_feedforward_layernorm", x))
            if config["enable_moe_block"]:
                y = self.rms(f"{at}.post_feedforward_layernorm_1", y) + self.moe(layer, at, x)
            x += self.rms(f"{at}.post_feedforward_layernorm", y)
            x *= self.weights[f"{at}.layer_scalar"]
        cap = config.get("final_logit_softcapping")
        return cap * np.tanh(self.head(x) / cap) if cap else self.head(x)

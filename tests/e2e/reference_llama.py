"""The reference for Llama and GraniteMoE."""

from reference_parts import Model, attend, rope_frequencies, rotate


class Llama(Model):
    """Also GraniteMoE, which adds four multipliers and has experts in place of the MLP."""

    def attention(self, at, u):
        config = self.config
        size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        q, k, v = (self.linear(f"{at}.{n}_proj", u).reshape(len(u), -1, size) for n in "qkv")
        rope = {"rope_theta": config["rope_theta"]} | (config.get("rope_scaling") or {})
        q, k = (rotate(x, rope_frequencies(rope, size)) for x in (q, k))
        scale = config.get("attention_multiplier", size**-0.5)
        return self.linear(f"{at}.o_proj", attend(q, k, v, scale))

    def moe(self, layer, at, u):
        expert = self.fused_experts(f"{at}.input_linear.weight", f"{at}.output_linear.weight")
        scores = self.linear(f"{at}.router.layer", u)
        routes = self.choose(scores, self.config["num_experts_per_tok"])
        return self.mix_experts(layer, *routes, u, expert)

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

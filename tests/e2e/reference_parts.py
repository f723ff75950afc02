"""What the reference's families share. Activations are [positions, width], in float64."""

import numpy as np


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def silu(x):
    return x * sigmoid(x)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def unit_rms(x, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


def attend(q, k, v, scale, window=None):
    """Causal attention over [positions, heads, size]. Consecutive heads may share k and v."""
    q, k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1).swapaxes(0, 1) for x in (q, k, v))
    age = np.subtract.outer(*[np.arange(q.shape[1])] * 2)
    seen = (age >= 0) & (age < (window or np.inf))
    weights = softmax(np.where(seen, q @ k.swapaxes(1, 2) * scale, -np.inf))
    return (weights @ v).swapaxes(0, 1).reshape(len(age), -1)


def yarn_gain(rope, weight=1):
    return 1 + 0.1 * weight * np.log(rope["factor"]) if "yarn" in rope.values() else 1


def rope_frequencies(rope, size):
    """For `size` channels. `rope` has rope_theta and any scaling's keys."""
    theta, pairs = rope["rope_theta"], np.arange(size // 2)
    frequency = theta ** (-2 * pairs / size)
    kind, span = (
        rope.get("rope_type", rope.get("type")),
        rope.get("original_max_position_embeddings"),
    )
    kept = 0
    if kind == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((span * frequency / (2 * np.pi) - low) / (high - low), 0, 1)
    elif kind == "yarn":
        turns = np.array([rope.get("beta_fast", 32), rope.get("beta_slow", 1)])
        low, high = size * np.log(span / (2 * np.pi * turns)) / (2 * np.log(theta))
        low, high = max(np.floor(low), 0), min(np.ceil(high), size - 1)
        kept = 1 - np.clip((pairs - low) / (high - low or 0.001), 0, 1)
    elif kind == "proportional":
        frequency[int(rope["partial_rotary_factor"] * size // 2) :] = 0
    return frequency * (kept + (1 - kept) / rope.get("factor", 1))


def rotate(x, frequencies, magnitude=1):
    """Turns the first channels of [positions, heads, size], one half against the other."""
    angle = np.arange(len(x))[:, None, None] * frequencies
    a, b, rest = np.split(x, [len(frequencies), 2 * len(frequencies)], axis=-1)
    cos, sin = np.cos(angle) * magnitude, np.sin(angle) * magnitude
    return np.concatenate([a * cos - b * sin, a * sin + b * cos, rest], axis=-1)


def convolve(x, weight):
    taps = weight[:, 0].T
    padded = np.pad(x, ((len(taps) - 1, 0), (0, 0)))
    return silu(sum(tap * padded[j : j + len(x)] for j, tap in enumerate(taps)))


def delta_rule(q, k, v, decay, beta):
    """Over [positions, heads, size]; `decay` has a size of 1 or the keys', and `beta` none."""
    q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6) for x in (q, k))
    state, out = np.zeros((*k.shape[1:], v.shape[-1])), np.zeros_like(v)
    for t in range(len(v)):
        state *= decay[t][:, :, None]
        update = beta[t][:, None] * (v[t] - np.einsum("hi,hij->hj", k[t], state))
        state += k[t][:, :, None] * update[:, None, :]
        out[t] = np.einsum("hi,hij->hj", q[t], state)
    return out / np.sqrt(k.shape[-1])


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
        return self.weights[f"{name}.weight"] * unit_rms(x, eps)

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

    def choose(self, scores, count):
        """The best experts, and the softmax of their scores."""
        chosen = self.best(scores, count)
        return chosen, softmax(np.take_along_axis(scores, chosen, axis=-1))

    def fused_experts(self, both, down):
        def expert(index, x):
            hidden = self.activate(*np.split(x @ self.weights[both][index].T, 2, axis=-1))
            return hidden @ self.weights[down][index].T

        return expert

    def experts(self, at):
        """Under transformers' names, fused or not."""
        if f"{at}.gate_up_proj" in self.weights:
            return self.fused_experts(f"{at}.gate_up_proj", f"{at}.down_proj")
        return lambda index, x: self.mlp(f"{at}.{index}", x)

    def head(self, x):
        self.states = self.rms("model.norm", x)
        tied = self.config.get("tie_word_embeddings", False)
        return self.linear("model.embed_tokens" if tied else "lm_head", self.states)

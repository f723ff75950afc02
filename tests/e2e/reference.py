"""A plain float64 forward pass for every family.

It shares nothing with the engine, and takes the long way where the engine takes a short one: MLA
is expanded rather than absorbed, and there is no cache.
"""

import json

import numpy as np
from reference_gemma import Gemma
from reference_kimi import DeepSeek, Kimi
from reference_llama import Llama
from reference_qwen import Qwen
from tensors import read_weights

# By the start of the model_type.
FAMILIES = {
    ("llama", "granitemoe"): Llama,
    ("kimi_linear", "kimi_k3"): Kimi,
    ("deepseek_v3", "kimi_k2"): DeepSeek,
    "qwen3_5": Qwen,
    "gemma4": Gemma,
}


def forward(folder, ids):
    """The logits of every position, and the model, which then holds its routes."""
    config = json.loads((folder / "config.json").read_text())
    (family,) = (each for key, each in FAMILIES.items() if config["model_type"].startswith(key))
    model = family(config.get("text_config", config), read_weights(folder))
    return model.logits(np.asarray(ids)), model

"""The NumPy reference and the engine against transformers, on the random checkpoints."""

import json

import numpy as np
import pytest
import reference
import torch
import transformers
from recipes import RECIPES
from safetensors.torch import save_file
from tensors import read_weights
from workshop import random_ids

KNOWN = [name for name in RECIPES if not name.startswith(("k3", "linear"))]


def their_logits(checkpoint, recipe, folder, ids):
    """From a float32 copy, since transformers runs fp8 only on a GPU, and wants whole towers."""
    config = dict(recipe.config.get("text_config", recipe.config))
    config.pop("quantization_config", None)
    if config["model_type"] == "kimi_k2":
        config["model_type"] = "deepseek_v3"
    weights = {
        name: torch.tensor(values, dtype=torch.float32)
        for name, values in read_weights(checkpoint).items()
        if name not in recipe.unused
    }
    if config["model_type"] == "gemma4_text" and not recipe.fuses_experts:
        fuse_experts(weights, config)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, experts_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"]
    assert not report["unexpected_keys"]
    with torch.no_grad():
        return model(torch.tensor(ids)[None]).logits[0].numpy()


def fuse_experts(weights, config):
    for layer in range(config["num_hidden_layers"] * config["enable_moe_block"]):
        at = f"model.layers.{layer}.experts"
        gate, up, down = (
            torch.stack(
                [weights.pop(f"{at}.{e}.{part}_proj.weight") for e in range(config["num_experts"])]
            )
            for part in ("gate", "up", "down")
        )
        weights |= {f"{at}.gate_up_proj": torch.cat([gate, up], 1), f"{at}.down_proj": down}


@pytest.mark.parametrize("name", KNOWN)
def test_logits_match_transformers(workshop, name, tmp_path, capsys):
    folder, ids = workshop.checkpoint(name), random_ids(300)
    want = their_logits(folder, RECIPES[name], tmp_path, ids)
    ours = reference.forward(folder, ids)[0], workshop.logits(folder, ids, "--exact")
    errors = [np.abs(logits - want).max() for logits in ours]
    with capsys.disabled():
        print(f"\n{name}: NumPy {errors[0]:.1e}, weir {errors[1]:.1e}", end=" ")
    assert max(errors) <= 2e-4


@pytest.mark.parametrize("name", ["llama3-odd-f16", "deepseek-fp8", "qwen-odd-fp8", "gemma"])
def test_late_positions_match_transformers(workshop, name, tmp_path, capsys):
    """Here the last bit of a rotary frequency counts, so float64 is no reference."""
    folder, ids = workshop.checkpoint(name), random_ids(2500)
    want = their_logits(folder, RECIPES[name], tmp_path, ids)
    error = np.abs(workshop.logits(folder, ids, "--exact") - want).max()
    with capsys.disabled():
        print(f"\n{name}, {len(ids)} positions: weir {error:.1e}", end=" ")
    assert error <= 2e-4

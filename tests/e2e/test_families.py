"""The published models' shapes, and the layouts that their checkpoints come in."""

import dataclasses
from pathlib import Path

import pytest
from checkpoints import random_tensors, write_checkpoint
from recipes import RECIPES

SHAPES = Path(__file__).resolve().parents[2] / "bench/models"
GEMMA = SHAPES / "gemma-4-26b-a4b.json"


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("deepseek-v3", 671),
        ("kimi-k2", 1026),
        ("qwen3.5-35b-a3b", 35),
        ("qwen3.5-122b-a10b", 122),
        ("gemma-4-26b-a4b", 25),
    ],
)
def test_a_real_shape_has_its_published_size(weir, name, billions):
    assert round(weir.json("info", SHAPES / f"{name}.json")["weights"] / 1e9) == billions


def test_every_published_config_is_planned(weir, shared):
    configs = list(shared("published").glob("*/config*.json"))
    assert len(configs) > 20
    for config in configs:
        assert weir.plan(config, "--threads", 8)["floor_bytes"] < 2 << 30, config


def test_gemmas_trunk_is_resident_in_2_gib(weir):
    assert weir.plan(GEMMA, "--threads", 8)["resident_bytes"] <= 2 << 30


def test_only_gemmas_full_layers_grow_with_the_context(weir):
    short, long = (weir.plan(GEMMA, "--ctx", n)["floor_bytes"] for n in (4096, 104096))
    keys_and_values = 5 * 2 * 2 * (512 + 4)  # layers, both, heads, bytes with the scale
    assert (long - short) / 100000 == pytest.approx(keys_and_values, rel=0.06)


def test_a_missing_expert_is_named_as_its_checkpoint_would_spell_it(weir, tmp_path):
    recipe = dataclasses.replace(RECIPES["qwen"], fuses_experts=False)
    tensors = random_tensors(recipe)
    name = "model.language_model.layers.1.mlp.experts.4.up_proj.weight"
    del tensors[name]
    folder = write_checkpoint(tmp_path / "in", recipe, tensors)
    assert name in weir.error("convert", folder, tmp_path / "out")

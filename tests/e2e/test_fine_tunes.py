"""Folders as fine-tuners save them: in place, converted, linked and pulled."""

import dataclasses
import json
import re
import shutil

import numpy as np
import pytest
from checkpoints import random_tensors, write_checkpoint
from mock_hub import MIB
from recipes import GEMMA_DENSE, RECIPES, Recipe, multimodal
from tensors import write_file
from workshop import EXACT, digests, random_ids

IDS = random_ids(12)
TABLE, HEAD = "model.embed_tokens.weight", "lm_head.weight"
INDEX, SINGLE = "model.safetensors.index.json", "model.safetensors"
GRANITE = RECIPES["granite"]


def weights_of(container):
    found = {name: digest for name, digest in digests(container).items() if "safetensors" in name}
    assert found
    return found


@pytest.fixture
def assert_same(workshop, hub, pull, out):
    """Checks that a folder is the same model as its twin, however it is run."""

    def check(folder, twin, same_bytes=True):
        want = workshop.logits(twin, IDS, "--exact")
        converted = workshop.container(folder, *EXACT)
        linked = workshop.container(folder, "--experts", "link", "--trunk", "exact")
        for model in (folder, converted, linked):
            assert np.array_equal(workshop.logits(model, IDS, "--exact"), want), model
        hub.publish(folder)
        pull(*EXACT)
        assert weights_of(out) == weights_of(converted)
        if same_bytes:
            assert weights_of(converted) == weights_of(workshop.container(twin, *EXACT))

    return check


def renamed(*pairs):
    def change(tensors):
        for old, new in pairs:
            changed = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
            assert changed.keys() != tensors.keys()
            tensors = changed
        return tensors

    return change


def fused(gate, up, down):
    """One tensor for all experts' gate and up rows, and one for their down matrices."""

    def change(tensors):
        for scope in [name.split("0." + gate)[0] for name in tensors if f".0.{gate}." in name]:
            if not scope.endswith(".experts."):
                continue
            count = sum(name.startswith(scope) for name in tensors) // 3
            gates, ups, downs = (
                np.stack([tensors.pop(f"{scope}{n}.{part}.weight")[1] for n in range(count)])
                for part in (gate, up, down)
            )
            tensors[scope + "gate_up_proj"] = "BF16", np.concatenate([gates, ups], 1)
            tensors[scope + "down_proj"] = "BF16", downs
        assert any("gate_up_proj" in name for name in tensors)
        return tensors

    return change


def separated(tensors):
    """A tensor for each expert's matrix."""
    for name in [name for name in tensors if name.endswith((".gate_up_proj", ".down_proj"))]:
        dtype, values = tensors.pop(name)
        scope, _, kind = name.rpartition(".")
        parts = kind.split("_")[:-1]
        for index, expert in enumerate(values):
            for part, rows in zip(parts, np.split(expert, len(parts)), strict=True):
                tensors[f"{scope}.{index}.{part}_proj.weight"] = dtype, rows
    return tensors


def stacked_taps(tensors):
    for scope in [name.split("q_conv1d")[0] for name in tensors if "q_conv1d" in name]:
        parts = [tensors.pop(f"{scope}{part}_conv1d.weight") for part in "qkv"]
        tensors[scope + "conv1d.weight"] = parts[0][0], np.concatenate([p[1] for p in parts])
    return tensors


GRANITE_IN_MEMORY = renamed(
    ("input_linear.weight", "experts.gate_up_proj"),
    ("output_linear.weight", "experts.down_proj"),
    ("router.layer", "router"),
)
FUSED = fused("gate_proj", "up_proj", "down_proj")
SPELLINGS = {
    "granite in memory": ("granite", GRANITE_IN_MEMORY),
    "granite one by one": ("granite", GRANITE_IN_MEMORY, separated),
    "linear saved back": ("linear", renamed((r"\.mlp\.", ".block_sparse_moe."))),
    "linear in memory": (
        "linear",
        fused("w1", "w3", "w2"),
        stacked_taps,
        renamed(("block_sparse_moe", "mlp"), ("attn.(f_|dt_bias|A_log)", r"attn.forget_gate.\1")),
    ),
    "deepseek in memory": ("deepseek-halves", FUSED),
    "k2.5 saved back": ("k2.5-odd", renamed(("layers", "blocks"))),
    "k2.5 in memory": (
        "k2.5-odd",
        FUSED,
        renamed(("language_model.model", "model.language_model"), ("^language_model.", "")),
    ),
    "qwen's text one by one": ("qwen", separated, renamed(("language_model.", ""))),
    "compiled": ("granite-odd-f32", renamed(("^", "module._orig_mod."))),
    "body alone": ("granite", renamed(("^model.", ""))),
    "head alone": ("granite", renamed((TABLE, HEAD))),
    "nested head alone": ("gemma", renamed(("model.language_model.embed_tokens", "lm_head"))),
    "copy of the table": ("granite", lambda tensors: tensors | {HEAD: tensors[TABLE]}),
    "beside a reference model": (
        "qwen-dense-text",
        lambda tensors: tensors | {f"ref.{n}": (t, -values) for n, (t, values) in tensors.items()},
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_the_same_model(workshop, tmp_path, assert_same, spelling):
    name, *changes = SPELLINGS[spelling]
    tensors = random_tensors(RECIPES[name])
    for change in changes:
        tensors = change(tensors)
    assert_same(
        write_checkpoint(tmp_path / "in", RECIPES[name], tensors), workshop.checkpoint(name)
    )


def test_a_link_needs_only_the_shards_of_respelled_experts(workshop, tmp_path):
    tensors = renamed(("^", "_orig_mod."))(GRANITE_IN_MEMORY(random_tensors(GRANITE)))
    folder = write_checkpoint(tmp_path / "in", GRANITE, tensors)
    shard_of = {name: "a.safetensors" if "experts" in name else "b.safetensors" for name in tensors}
    for shard in set(shard_of.values()):
        write_file(folder / shard, {n: t for n, t in tensors.items() if shard_of[n] == shard})
    (folder / INDEX).write_text(json.dumps({"weight_map": shard_of}))
    want = workshop.logits(folder, IDS)
    linked = workshop.container(folder, "--experts", "link")
    (folder / "b.safetensors").unlink()
    assert np.array_equal(workshop.logits(linked, IDS), want)


def test_two_wrapped_models_are_not_chosen_between(weir, tmp_path):
    tensors = {f"{p}.{n}": t for p in ("ema", "policy") for n, t in random_tensors(GRANITE).items()}
    folder = write_checkpoint(tmp_path / "in", GRANITE, tensors)
    assert f"has no tensor {TABLE}" in weir.error("info", folder)


def with_config(recipe, **changes):
    return dataclasses.replace(recipe, config=recipe.config | changes)


@pytest.mark.parametrize("name", ["granite", "gemma"])
def test_a_stored_head_is_used_though_only_one_weight_differs(tmp_path, assert_same, name):
    recipe = RECIPES[name]
    tensors = random_tensors(recipe)
    ((dtype, table),) = (tensor for key, tensor in tensors.items() if "embed_tokens" in key)
    tensors[HEAD] = dtype, table.copy()
    tensors[HEAD][1][-1, -1] += 1
    untied = with_config(recipe, tie_word_embeddings=False)
    twin = write_checkpoint(tmp_path / "untied", untied, tensors)
    assert_same(write_checkpoint(tmp_path / "tied", recipe, tensors), twin)


@pytest.mark.parametrize("change", [0, 1])
def test_tables_are_compared_to_their_ends(weir, hub, pull, out, tmp_path, change):
    recipe = with_config(RECIPES["llama"], vocab_size=30000, tie_word_embeddings=True)
    tensors = random_tensors(dataclasses.replace(recipe, dtype="F32"))
    dtype, table = tensors[TABLE]
    assert table.size * 4 > 8 * MIB
    tensors[HEAD] = dtype, table.copy()
    tensors[HEAD][1][-1, -1] += change
    hub.publish(write_checkpoint(tmp_path / "in", recipe, tensors))
    pull(*EXACT)
    n_weights = sum(values.size for _, values in tensors.values())
    assert weir.json("info", out)["weights"] == n_weights - (0 if change else table.size)
    assert hub.bytes_asked() < len(hub.files[SINGLE]) + 2 * table.size * 4 + 5 * MIB


def test_a_head_of_another_shape_is_named(weir, tmp_path):
    tensors = random_tensors(GRANITE)
    tensors[HEAD] = "BF16", tensors[TABLE][1][:-1]
    folder = write_checkpoint(tmp_path / "in", GRANITE, tensors)
    for command in (("info", folder), ("convert", folder, tmp_path / "out")):
        assert f"{HEAD} has the shape" in weir.error(*command)


@pytest.mark.parametrize("left", ["index", "index and shards", "broken index"])
def test_a_single_file_outranks_what_an_earlier_save_left(workshop, tmp_path, assert_same, left):
    folder = write_checkpoint(tmp_path / "in", GRANITE, random_tensors(GRANITE, seed=1))
    write_file(folder / SINGLE, random_tensors(GRANITE))
    if left == "index":
        for shard in folder.glob("model-*"):
            shard.unlink()
    if left == "broken index":
        (folder / INDEX).write_text("{")
    assert_same(folder, workshop.checkpoint("granite"))


def test_an_index_that_names_the_single_file_counts(workshop, tmp_path, assert_same):
    folder = write_checkpoint(tmp_path / "in", GRANITE)
    first = min(folder.glob("model-*"))
    (folder / INDEX).write_text((folder / INDEX).read_text().replace(first.name, SINGLE))
    first.rename(folder / SINGLE)
    assert_same(folder, workshop.checkpoint("granite"))


@pytest.mark.parametrize(
    ("name", "has_base"),
    [
        ("adapter_config.json", True),
        ("adapter_model.bin", True),
        ("adapter_model.safetensors", True),
        ("adapter_model.safetensors", False),
        ("model.layers.0.self_attn.q_proj.lora_A.default.weight", True),
    ],
)
def test_an_adapter_is_refused_by_name(weir, workshop, hub, pull, tmp_path, name, has_base):
    folder = tmp_path / "in"
    if name.startswith("model."):
        write_checkpoint(folder, GRANITE, random_tensors(GRANITE) | {name: ("F32", np.ones(4))})
    else:
        shutil.copytree(workshop.checkpoint("granite"), folder) if has_base else folder.mkdir()
        (folder / name).write_text("{}")
    hub.publish(folder)
    for message in (
        weir.error("eval", folder, "--ids", "-", stdin=b"1"),
        weir.error("convert", folder, tmp_path / "converted"),
        pull(status=1).stderr,
    ):
        assert f"an adapter ({name})" in message
        assert "merge_and_unload" in message


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_unified_gemma_is_dense_gemma_with_its_own_defaults(workshop, tmp_path, is_wrapped):
    dense = GEMMA_DENSE | {"sliding_window": 1024}
    text = dense | {"model_type": "gemma4_unified_text"}
    for key in ("sliding_window", "hidden_size_per_layer_input", "enable_moe_block"):
        text.pop(key, None)
    config = multimodal("gemma4_unified", text) if is_wrapped else text
    twin = Recipe(multimodal("gemma4", dense))
    unified = write_checkpoint(tmp_path / "unified", Recipe(config), random_tensors(twin))
    ids = random_ids(600)  # past the other family's default window
    want = workshop.logits(write_checkpoint(tmp_path / "dense", twin), ids)
    assert np.array_equal(workshop.logits(unified, ids), want)

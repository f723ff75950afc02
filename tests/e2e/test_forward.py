"""The engine in exact mode, against the NumPy reference and the publishers' own outputs."""

import json
import shutil

import numpy as np
import pytest
import reference
from recipes import RECIPES
from tensors import read_file
from workshop import EXACT, random_ids

LOGIT_TOLERANCE = 2e-4
WEIGHT_TOLERANCE = 1e-5
WITH_REFERENCE = [
    "kimi-k3-tiny",
    "kimi-k3-odd",
    "kimi-linear-tiny",
    "granitemoe-tiny",
    "deepseek-v3-tiny",
    "qwen3_5_moe-tiny",
    "gemma4-moe-tiny",
]
POOLED = {"glm-5.3-flash-tiny": 4, "qwen4_exp-tiny": 4, "qwen4_exp-fp8-tiny": 3}  # positions a pool
SPARSE = [
    "kimi-k3.1-tiny",
    "deepseek-v3.2-tiny",
    "glm-5.3-tiny",
    "deepseek-v4-tiny",
    "deepseek-v4.1-tiny",
]
CONFORMANCE = [
    *WITH_REFERENCE,
    "qwen3-tiny",
    "qwen3_moe-tiny",
    "gpt_oss-tiny",
    "qwen3_5_moe-mtp-tiny",
    "qwen3_5-mtp-tiny",
    "deepseek-v3-mtp-tiny",
    *SPARSE,
    *POOLED,
]


def clear_case(folder, length):
    """Ids for which float32 rounding cannot flip a router, with the reference's results."""
    for seed in range(50):
        ids = random_ids(length, seed)
        logits, model = reference.forward(folder, ids)
        if model.margin > 2e-5:
            return ids, logits, model.routes
    raise AssertionError("every prompt has a near tie")


def check(name, got, want, capsys):
    (logits, routes), (want_logits, want_routes) = got, want
    if want_routes is not None:
        assert routes.keys() == want_routes.keys()
        for layer, (experts, weights) in want_routes.items():
            np.testing.assert_array_equal(routes[layer][0], experts, f"layer {layer}")
            np.testing.assert_allclose(routes[layer][1], weights, 0, WEIGHT_TOLERANCE)
    error = np.abs(logits - want_logits).max()
    with capsys.disabled():
        print(f"\n{name}: largest logit error {error:.1e}", end=" ")
    assert error <= LOGIT_TOLERANCE


def both_forms(workshop, folder):
    return ("in place", folder), ("converted", workshop.container(folder, *EXACT))


def published_results(folder):
    expected = read_file(folder / "expected.safetensors")
    routes = None
    if expected.get("experts", np.empty(0)).size:
        pairs = zip(expected["experts"], expected["expert_weights"], strict=True)
        routes = dict(zip(expected["moe_layers"].astype(int), pairs, strict=True))
    return expected["input_ids"].astype(int), (expected["logits"], routes), expected["greedy"]


@pytest.mark.parametrize("name", RECIPES)
def test_random_checkpoint_matches_the_reference(workshop, name, capsys):
    ids, *want = clear_case(workshop.checkpoint(name), 300)
    for form, model in both_forms(workshop, workshop.checkpoint(name)):
        check(f"{name}, {form}", workshop.logits_and_routes(model, ids, "--exact"), want, capsys)


@pytest.mark.parametrize("name", ["k3-odd", "granite-odd-f32", "gemma"])
def test_scalar_kernels_match_the_reference(workshop, name, capsys):
    ids, *want = clear_case(workshop.checkpoint(name), 70)
    model = workshop.container(workshop.checkpoint(name), *EXACT)
    got = workshop.logits_and_routes(model, ids, "--exact", "--kernels", "scalar")
    check(f"{name}, scalar", got, want, capsys)


@pytest.mark.parametrize("name", CONFORMANCE)
def test_conformance(workshop, conformance, name, capsys):
    folder = conformance(name)
    ids, want, greedy = published_results(folder)
    for form, model in both_forms(workshop, folder):
        check(f"{name}, {form}", workshop.logits_and_routes(model, ids, "--exact"), want, capsys)
        assert workshop.continuation(model, ids, "--exact", "--temp", 0, "-n", 16) == list(greedy)


@pytest.mark.parametrize("name", CONFORMANCE[len(WITH_REFERENCE) :])
def test_conformance_logits_do_not_depend_on_the_split(workshop, conformance, name):
    folder = conformance(name)
    ids, *_ = published_results(folder)
    want = workshop.logits(folder, ids).tobytes()
    for flags in ("--batch", 1, "--cache", 0), ("--batch", 7, "--threads", 3):
        assert workshop.logits(folder, ids, *flags).tobytes() == want, flags


@pytest.mark.parametrize("name", SPARSE)
def test_indexers_choose_what_the_reference_chose(workshop, conformance, name, tmp_path):
    folder, out = conformance(name), tmp_path / "chosen"
    expected = read_file(folder / "expected.safetensors")
    want = {
        (layer, position): [entry for entry in row if entry >= 0]
        for layer, rows in zip(expected["index_layers"], expected["selected"], strict=True)
        for position, row in enumerate(rows)
    }
    for form, model in both_forms(workshop, folder):
        workshop.logits(model, expected["input_ids"].astype(int), "--exact", "--chosen", out)
        rows = map(json.loads, out.read_text().splitlines())
        assert {(row["layer"], row["position"]): row["chosen"] for row in rows} == want, form


@pytest.mark.parametrize(("name", "size"), POOLED.items())
def test_indexers_choose_the_reference_pools(workshop, conformance, name, size, tmp_path):
    folder, out = conformance(name), tmp_path / "chosen"
    expected = read_file(folder / "expected.safetensors")
    want = [
        [int(pool) * size + i for pool in pools if pool >= 0 for i in range(size)]
        + list(range((position + 1) // size * size, position + 1))
        for layer in expected.get("selected", expected.get("index_blocks"))
        for position, pools in enumerate(layer)
    ]
    for form, model in both_forms(workshop, folder):
        workshop.logits(model, expected["input_ids"].astype(int), "--exact", "--chosen", out)
        rows = map(json.loads, out.read_text().splitlines())
        rows = sorted(rows, key=lambda row: (row["layer"], row["position"]))
        assert [row["chosen"] for row in rows] == want, form


@pytest.mark.parametrize("name", WITH_REFERENCE)
def test_the_reference_itself_conforms(conformance, name, capsys):
    folder = conformance(name)
    ids, want, _ = published_results(folder)
    logits, model = reference.forward(folder, ids)
    check(f"{name}, NumPy", (logits, model.routes), want, capsys)


def test_engram_needs_the_published_tokenizer(weir, conformance, tmp_path):
    folder = shutil.copytree(conformance("deepseek-v4.1-tiny"), tmp_path / "model")
    config, ids = folder / "config.json", tmp_path / "ids"
    ids.write_text("1 2")
    commands = ("eval", folder, "--ids", ids), ("verify", folder)
    config.write_text(config.read_text().replace(": 387", ": 388"))
    for command in commands:
        assert "387 classes" in weir.error(*command)
    (folder / "tokenizer.json").unlink()
    for command in commands:
        assert "no tokenizer.json" in weir.error(*command)

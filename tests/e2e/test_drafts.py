"""Draft heads against their references, and --draft. Neither may change a reply."""

import json
import shutil

import numpy as np
import pytest
from heads import INDEXED_LAYERS, draft_logits, with_head
from tensors import read_file, write_file
from workshop import EXACT, digests, random_ids

HEADS = [
    "qwen3_5_moe-mtp-tiny",
    "qwen3_5-mtp-tiny",
    "deepseek-v3-mtp-tiny",
    "qwen4_exp-tiny",
    "qwen4_exp-fp8-tiny",
]
GREEDY = ("--temp", 0, "-n", 16)


@pytest.mark.parametrize("name", HEADS)
def test_heads_conform(workshop, conformance, name, capsys):
    folder = conformance(name)
    want = read_file(folder / "expected.safetensors")
    ids = want["input_ids"]
    for model in folder, workshop.container(folder, *EXACT):
        error = np.abs(draft_logits(workshop, model, ids, "--exact") - want["mtp_logits"]).max()
        with capsys.disabled():
            print(f"\n{name}: largest draft logit error {error:.1e}", end=" ")
        assert error <= 2e-4
        assert workshop.continuation(model, ids, "--exact", *GREEDY) == list(want["greedy"])


@pytest.mark.parametrize("name", INDEXED_LAYERS)
def test_a_head_that_passes_its_state_on_agrees_with_the_model(
    workshop, conformance, name, tmp_path
):
    def passing_on(layer):
        width = len(layer["input_layernorm.weight"])
        silent = {
            n: 0 * w for n, w in layer.items() if n.endswith(("o_proj.weight", "down_proj.weight"))
        }
        norms = {f"{n}.weight": np.ones(width) for n in ("enorm", "hnorm", "shared_head.norm")}
        return layer | silent | norms | {"eh_proj.weight": np.eye(width, 2 * width, width)}

    folder = with_head(conformance(name), tmp_path / "model", passing_on)
    want = read_file(conformance(name) / "expected.safetensors")
    ids = want["input_ids"]
    rows = draft_logits(workshop, folder, ids, "--exact"), want["logits"]
    np.testing.assert_allclose(*(x / x.std(-1, keepdims=True) for x in rows), atol=2e-4)
    assert workshop.continuation(folder, ids, "--exact", *GREEDY) == list(want["greedy"])


def test_a_heads_logits_do_not_depend_on_the_split(workshop, conformance):
    model, ids = workshop.container(conformance(HEADS[0])), random_ids(170)
    want = draft_logits(workshop, model, ids)
    assert (draft_logits(workshop, model, ids, "--batch", 7, "--threads", 1) == want).all()
    assert (draft_logits(workshop, model, ids[:100])[:99] == want[:99]).all()


def changed_copy(folder, to, change):
    tensors = {}
    for shard in folder.glob("model*.safetensors"):
        tensors |= {name: ("BF16", values) for name, values in read_file(shard).items()}
    to.mkdir(parents=True)
    shutil.copy(folder / "config.json", to)
    write_file(to / "model.safetensors", change(tensors))
    return to


def test_a_head_only_adds_files_of_8_bits(weir, workshop, conformance, tmp_path):
    def without_head(tensors):
        return {name: each for name, each in tensors.items() if not name.startswith("mtp.")}

    whole = changed_copy(conformance(HEADS[0]), tmp_path / "a" / "in", dict)
    bare = changed_copy(whole, tmp_path / "b" / "in", without_head)
    old, new = tmp_path / "old", workshop.container(whole)
    weir("convert", bare, old)
    assert "no draft head" in weir.error(
        "eval", old, "--ids", "-", "--draft-logits", tmp_path / "x", stdin=b"1"
    )
    assert (workshop.logits(old, range(9)) == workshop.logits(new, range(9))).all()
    layer = json.loads((whole / "config.json").read_text())["text_config"]["num_hidden_layers"]
    added = digests(new).keys() - digests(old).keys()
    assert added == {f"{kind}-{layer:03}.safetensors" for kind in ("trunk", "experts")}
    for file in added:
        assert b" int8 " in (new / file).read_bytes()
        assert b" trellis" not in (new / file).read_bytes()
    weir("convert", whole, old)
    assert digests(old) == digests(new)


def test_a_linked_container_has_its_head(workshop, conformance):
    folder = conformance(HEADS[2])
    linked = workshop.container(folder, "--experts", "link")
    assert (
        draft_logits(workshop, linked, range(9)) == draft_logits(workshop, folder, range(9))
    ).all()


def test_a_wrong_head_is_named(weir, conformance, tmp_path):
    wrong = {"mtp.fc.weight": ("BF16", np.zeros((3, 5)))}
    folder = changed_copy(conformance(HEADS[1]), tmp_path / "in", lambda tensors: tensors | wrong)
    assert "mtp.fc.weight" in weir.error("convert", folder, tmp_path / "out")
    assert "mtp.fc.weight" in weir("run", folder, "--ids", "-", "-n", 2, stdin=b"1").stderr


def test_a_head_gives_way_to_the_trunk(weir, workshop, conformance):
    model = workshop.container(conformance(HEADS[0]))
    plan, alone = weir.plan(model), weir.plan(model, "--no-speculation")
    assert (plan["has_draft_head"], alone["has_draft_head"]) == (True, False)
    assert plan["floor_bytes"] == alone["floor_bytes"]
    tight = weir.plan(model, "--budget", plan["resident_bytes"])
    assert (tight["has_draft_head"], tight["streamed_trunk_bytes"]) == (False, 0)


@pytest.mark.parametrize("drafter", ["granite", "qwen", "gemma"])
def test_a_draft_model_changes_no_reply(workshop, drafter):
    call = workshop.container("granite"), random_ids(150), "-n", 60, "--temp", 0.7, "--seed", 1
    want = workshop.continuation(*call, "--no-speculation")
    assert workshop.continuation(*call, "--draft", workshop.container(drafter)) == want


@pytest.mark.plain
def test_a_draft_model_is_inside_the_budget(weir, workshop):
    model, flags = workshop.container("k3"), ("--draft", workshop.container("qwen"))
    floor = weir.plan(model, *flags)["floor_bytes"]
    assert floor > weir.plan(model)["floor_bytes"]
    call = "run", model, "--raw", "Once upon a time", "-n", 40, *flags, "--budget"
    assert str(floor) in weir.error(*call, floor - 1)
    done = weir.measured(*call, floor)
    assert done.returncode == 0
    assert int(done.stdout.split()[-1]) <= floor
    weir(*call, floor - 1, "--no-speculation")


def test_a_draft_model_that_cannot_serve_is_refused(weir, workshop, conformance, tmp_path):
    call = "run", workshop.container("granite"), "--ids", "-", "--draft"
    assert "tokenizer" in weir.error(*call, conformance("qwen3-tiny"), stdin=b"1")
    assert "draft model" in weir.error(*call, tmp_path, stdin=b"1")

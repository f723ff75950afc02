"""Windows computes the bits that Linux does, and each opens what the other stored."""

import json

import numpy as np
import pytest
from archives import FOLDER
from stored_models import CHAT_FLAGS
from tensors import read_file
from workshop import digests, random_ids

QUICK = ("kimi-k3-tiny", "deepseek-v4-tiny", "qwen3_5_moe-tiny", "waste-kimi-k3-odd")
MODELS = [
    pytest.param(name, marks=[pytest.mark.quick] if name in QUICK else [])
    for name in sorted(path.name.removesuffix(".tar.xz") for path in FOLDER.glob("*.tar.xz"))
]


def assert_same_bits(ours, theirs):
    assert np.isfinite(ours).all()
    assert ours.std() > 0
    np.testing.assert_array_equal(ours.view("<u4"), theirs.view("<u4"))


@pytest.mark.parametrize("name", MODELS)
def test_conformance_logits_have_linuxs_bits(workshop, linux, conformance, name):
    folder = conformance(name)
    ids = read_file(folder / "expected.safetensors")["input_ids"].ravel()
    for flags in (["--exact"], [], ["--kernels", "scalar"]):
        assert_same_bits(workshop.logits(folder, ids, *flags), linux.logits(folder, ids, *flags))


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(("--experts", 3, "--trunk", 4), marks=pytest.mark.quick),
        ("--experts", 2, "--trunk", 8),
        ("--experts", 4, "--trunk", 4, "--calibration", "auto"),
        ("--experts", "exact", "--trunk", "exact"),
    ],
    ids=lambda flags: "-".join(map(str, flags[1::2])),
)
def test_each_opens_the_others_container(workshop, linux, flags):
    source, ids = linux.checkpoint("k3"), random_ids(40)
    ours, theirs = workshop.container(source, *flags), linux.container(source, *flags)
    assert digests(ours) == digests(theirs)
    workshop.weir("verify", theirs)
    linux.weir("verify", ours)
    assert_same_bits(workshop.logits(theirs, ids), linux.logits(ours, ids))


def test_each_goes_on_with_the_others_session(workshop, linux, tmp_path):
    model = linux.container("k3")

    def converse(name, *turns):
        path = tmp_path / name / "talk.json"
        path.parent.mkdir()
        lines = ("Grüße, 世界\n", "And then?\n", "Why?\n")
        for weir, line in zip(turns, lines, strict=True):
            weir("chat", model, "--session", path, *CHAT_FLAGS, stdin=line.encode())
        return json.loads(path.read_text())

    want = converse("linux", linux.weir, linux.weir, linux.weir)
    assert len(want["messages"]) == 6
    assert converse("there", linux.weir, workshop.weir, linux.weir) == want
    assert converse("back", workshop.weir, linux.weir, workshop.weir) == want

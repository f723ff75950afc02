"""GGUF files in place. `make check-gguf` compares with llama.cpp's own tools."""

import json
import shutil
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from checkpoints import write_checkpoint
from gguf_files import header, recorded, text, write_gguf, write_split
from gguf_models import CONFIG, granite, with_random_weights
from recipes import Recipe
from serving import Server
from small_tokenizer import END, chat_ids
from test_forward import LOGIT_TOLERANCE
from test_memory import measure  # noqa: F401
from workshop import digests, ids_text, mean_kl, random_ids

IDS = random_ids(24)
RECORDS = recorded()
MIB = 1 << 20


@pytest.fixture(scope="module")
def model(workshop, tmp_path_factory):
    metadata, tensors, meant = granite()
    folder = tmp_path_factory.mktemp("gguf")
    checkpoint = write_checkpoint(folder / "checkpoint", Recipe(CONFIG), meant)
    return SimpleNamespace(
        metadata=metadata,
        tensors=tensors,
        path=write_gguf(folder / "alone/mon modèle.gguf", metadata, tensors),
        logits=workshop.logits(checkpoint, IDS, "--exact"),
    )


def refusal(weir, path):
    return weir.error("eval", path, "--ids", "-", stdin=ids_text(IDS))


@pytest.mark.parametrize("case", RECORDS)
def test_each_family_as_llama_cpp_lays_it_out(workshop, tmp_path, case):
    """The logits were recorded by a build that gave the checkpoint's from that layout."""
    record = RECORDS[case]
    path = write_gguf(
        tmp_path / "m.gguf", record["metadata"], with_random_weights(record["tensors"])
    )
    got = workshop.logits(path, IDS, "--exact")[-1, : len(record["logits"])]
    assert np.abs(got - record["logits"]).max() <= LOGIT_TOLERANCE


def test_each_matrix_has_its_own_type_at_any_budget(weir, workshop, model):
    assert (
        np.abs(workshop.logits(model.path, IDS, "--exact") - model.logits).max() <= LOGIT_TOLERANCE
    )
    want = workshop.logits(model.path, IDS)
    assert mean_kl(model.logits, want) < 0.02
    tight = ("--budget", weir.plan(model.path)["floor_bytes"])
    assert weir.plan(model.path, *tight)["streamed_trunk_bytes"] > 0
    np.testing.assert_array_equal(workshop.logits(model.path, IDS, *tight, "--batch", 5), want)


def test_only_a_file_of_8_bits_or_more_gets_a_16_bit_cache(workshop, model, tmp_path):
    record = RECORDS["granitemoe-tiny"]
    fine = write_gguf(
        tmp_path / "m.gguf", record["metadata"], with_random_weights(record["tensors"])
    )
    for path, bits in (fine, 16), (model.path, 8):
        want = workshop.logits(path, IDS, "--kv-cache", bits)
        np.testing.assert_array_equal(workshop.logits(path, IDS), want)


def test_every_way_to_name_it(weir, workshop, model, tmp_path):
    want = workshop.logits(model.path, IDS)
    parts = write_split(tmp_path / "split/m", model.metadata, model.tensors, 3)
    (tmp_path / "split/mmproj-f16.gguf").write_bytes(header({"general.architecture": "clip"}, {}))
    (tmp_path / "sha256-0a1b").symlink_to(model.path)  # as Ollama keeps it
    for name in parts[0], parts[2], parts[0].parent, model.path.parent, tmp_path / "sha256-0a1b":
        np.testing.assert_array_equal(workshop.logits(name, IDS), want)
    mirror = shutil.copytree(parts[0].parent, tmp_path / "mirror")
    np.testing.assert_array_equal(workshop.logits(parts[0], IDS, "--mirror", mirror), want)
    assert "give the model's own file" in refusal(weir, tmp_path / "split/mmproj-f16.gguf")
    shutil.copy(model.path, tmp_path / "split")
    assert "holds 2 GGUF models" in weir.error("info", tmp_path / "split", status=2)


def test_a_split_model_names_the_part_at_fault(weir, model, tmp_path):
    first, second, third = write_split(tmp_path / "m", model.metadata, model.tensors, 3)
    third.write_bytes(third.read_bytes()[:-100])
    assert f"{third}: it is cut short" in refusal(weir, first)
    second.rename(tmp_path / "renamed.gguf")
    assert f"{second} is missing" in refusal(weir, first)
    assert "it is part 2 of 3" in refusal(weir, tmp_path / "renamed.gguf")
    listed = weir("verify", first, "--list", status=1).stdout.decode().split()
    assert listed == [second.name, third.name]


def test_every_command_takes_it_and_writes_nothing_there(weir, model):
    before, info = digests(model.path.parent), weir.json("info", model.path)
    assert (info["kind"], info["family"], info["expert_format"]) == ("gguf", "granitemoe", "q4_k")
    assert weir.plan(model.path)["disk_bytes"] == model.path.stat().st_size
    assert "no checksums" in weir("verify", model.path).stderr
    assert weir.json("tokenize", model.path, "cab")["ids"] == [ord("c"), 260]
    request = {"messages": [{"role": "user", "content": "<|im_end|>"}]}
    prompt = weir.json("tokenize", model.path, "--request", json.dumps(request))["ids"]
    assert prompt == chat_ids(("user", "<|im_end|>"))

    ask = ("-n", 6, "--temp", 0)
    reply = weir("run", model.path, "Hello", *ask).stdout.decode(errors="replace").strip()
    assert reply in weir("chat", model.path, *ask, stdin=b"Hello\n").stdout.decode(errors="replace")
    with Server(weir, model.path) as server:
        body = {
            "messages": [{"role": "user", "content": "Hello"}],
            "max_tokens": 6,
            "temperature": 0,
        }
        answer = server.ask("/v1/chat/completions", body)
    assert (answer["model"], answer["choices"][0]["message"]["content"].strip()) == (
        "mon modèle",
        reply,
    )
    assert digests(model.path.parent) == before


def test_convert_warns_that_it_quantises_twice(weir, workshop, model, tmp_path):
    out = tmp_path / "out"
    assert (
        "quantises twice" in weir("convert", model.path, out, "--experts", 4, "--trunk", 8).stderr
    )
    assert mean_kl(model.logits, workshop.logits(out, IDS)) < 0.05
    assert weir.json("tokenize", out, "cab")["ids"] == [ord("c"), 260]
    assert json.loads((out / "generation_config.json").read_text()) == {"eos_token_id": [END]}
    for kept in "exact", "link":
        message = weir.error("convert", model.path, tmp_path / kept, "--experts", kept, status=2)
        assert "runs in place" in message


@pytest.mark.plain
def test_it_keeps_to_the_budget(weir, measure, model, tmp_path):  # noqa: F811
    """Its experts take 100 MB, and its tokenizer has as many merges as Llama 3's."""
    tensors = dict(model.tensors)
    for name, (kind, shape, data) in model.tensors.items():
        if "_exps" in name or "_inp" in name:
            tensors[name] = kind, (160 * shape[0], *shape[1:]), 160 * data
    tokens = [f"{i:x}x" for i in range(50_000)]
    metadata = model.metadata | {
        "granitemoe.expert_count": 160 * CONFIG["num_local_experts"],
        "granitemoe.expert_used_count": 40,
        "tokenizer.ggml.merges": ["a b"] * 280_000,
    }
    metadata["tokenizer.ggml.tokens"] = [*metadata["tokenizer.ggml.tokens"], *tokens]
    metadata["tokenizer.ggml.token_type"] = [*metadata["tokenizer.ggml.token_type"], *[1] * 50_000]
    path = write_gguf(tmp_path / "m.gguf", metadata, tensors)
    floor = weir.plan(path, "--ctx", 64)["floor_bytes"]
    assert floor < path.stat().st_size
    assert (
        measure("run", path, "Hi", "-n", 4, "--ctx", 64, "--budget", floor, stdin=b"")[1] <= floor
    )


def at(data, offset, code, *values):
    patch = struct.pack(f"<{code}", *values)
    return data[:offset] + patch + data[offset + len(patch) :]


def after(data, name):
    return data.index(text(name)) + len(text(name))


TOKENS, TENSOR = "tokenizer.ggml.tokens", "blk.0.attn_q.weight"
DAMAGE = {
    "is empty": lambda d: b"",
    "git lfs pull": lambda d: b"version https://git-lfs.github.com/spec/v1\n",
    "does not start as a GGUF": lambda d: b"<!DOCTYPE html>",
    "header runs past the end": lambda d: d[:2000],
    "finish its download": lambda d: d[:-1],
    "big-endian": lambda d: at(d, 4, "I", 3 << 24),
    "version 4 of GGUF": lambda d: at(d, 4, "I", 4),
    "and 1099511627776 tensors": lambda d: at(d, 8, "Q", 1 << 40),
    "claims 18446744073709551615 keys": lambda d: at(d, 16, "q", -1),
    "the name at byte 24": lambda d: at(d, 24, "Q", 1 << 50),
    "cut short or damaged": lambda d: at(d, after(d, TOKENS) + 8, "Q", 1 << 61),
    "has a value of type 9": lambda d: at(d, after(d, TOKENS) + 4, "I", 9),
    "has 77 dimensions": lambda d: at(d, after(d, TENSOR), "I", 77),
    "no tensor of the type Q4_K can have": lambda d: at(d, after(d, TENSOR) + 4, "Q", 255),
    "[4611686018427387904, 256]": lambda d: at(d, after(d, TENSOR) + 12, "Q", 1 << 62),
    "the type TQ1_0. weir reads": lambda d: at(d, after(d, TENSOR) + 20, "I", 34),
    "unknown type, number 99": lambda d: at(d, after(d, TENSOR) + 20, "I", 99),
    "does not start where": lambda d: at(d, after(d, TENSOR) + 24, "Q", 0),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_refused_with_the_cause(weir, model, tmp_path, cause):
    path = tmp_path / "m.gguf"
    path.write_bytes(DAMAGE[cause](model.path.read_bytes()))
    message = refusal(weir, path)
    assert cause in message
    assert str(path) in message


@pytest.mark.plain
@pytest.mark.parametrize("count", [1 << 23, 1 << 29])
def test_a_vast_list_in_a_vast_file_takes_little_memory(weir, tmp_path, count):
    start = header({"general.architecture": "llama", TOKENS: [""]}, {})
    with (tmp_path / "m.gguf").open("wb") as file:
        file.write(at(start, after(start, TOKENS) + 8, "Q", count - 100))
        file.truncate(1 << 33)
    for command in ("info",), ("tokenize", "Hi"):
        done = weir.measured(command[0], file.name, *command[1:])
        assert done.returncode == 1
        assert b"limit" in done.stderr or b"lacks llama.block_count" in done.stderr
        assert int(done.stdout.split()[-1]) < 40 * MIB


MISFITS = {
    'is "mamba", but from GGUF files weir runs only': ({"general.architecture": "mamba"}, {}),
    "lacks granitemoe.embedding_length": ({"granitemoe.embedding_length": None}, {}),
    "is text, and must be a number": ({"granitemoe.block_count": "2"}, {}),
    "num_hidden_layers": ({"granitemoe.block_count": 2**31}, {}),
    "has no tensor blk.2.attn_norm.weight": ({"granitemoe.block_count": 3}, {}),
    "has the shape": ({"granitemoe.expert_count": 5}, {}),
    "does not implement its granitemoe.attention.causal": (
        {"granitemoe.attention.causal": False},
        {},
    ),
    "has the tensor blk.0.attn_q.bias": ({}, {"blk.0.attn_q.bias": ("F32", [256], bytes(1024))}),
    "holds integers": ({}, {"output_norm.weight": ("I32", [256], bytes(1024))}),
}


@pytest.mark.parametrize("cause", MISFITS)
def test_what_does_not_fit_is_refused_by_name(weir, model, tmp_path, cause):
    keys, tensors = MISFITS[cause]
    metadata = {k: v for k, v in (model.metadata | keys).items() if v is not None}
    message = refusal(weir, write_gguf(tmp_path / "m.gguf", metadata, model.tensors | tensors))
    assert cause in message
    assert "config.json" not in message

"""convert, synth and verify: reproducible bytes, resuming, and errors that name their cause."""

import json
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from checkpoints import random_tensors, write_checkpoint
from recipes import GRANITE, RECIPES, Recipe
from workshop import as_people_keep_it, digests, random_ids

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 123456\n"
FAULTS = {
    "missing": lambda path: path.unlink(),
    "short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "empty": lambda path: path.write_bytes(b""),
    "pointer": lambda path: path.write_text(LFS_POINTER),
}


@pytest.fixture
def copy(workshop, tmp_path):
    return lambda name: shutil.copytree(workshop.checkpoint(name), tmp_path / name)


def edit_config(folder, changes):
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config).update(changes)
    (folder / "config.json").write_text(json.dumps(config))


def test_bytes_do_not_depend_on_jobs(workshop):
    one, three = (workshop.container("k3", "--jobs", jobs) for jobs in (1, 3))
    assert digests(one) == digests(three)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("shard", [1, 3])
def test_a_bad_shard_is_named(weir, copy, tmp_path, fault, shard):
    folder, name = copy("k3"), f"model-0000{shard}-of-00003.safetensors"
    FAULTS[fault](folder / name)
    message = weir.error("convert", folder, tmp_path / "out")
    assert name in message
    assert ("LFS" in message.upper()) or fault != "pointer"
    weir.error("info", tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("llama", {"model_type": "mamba7"}, "mamba7"),
        ("llama", {"hidden_act": "wobble"}, "wobble"),
        ("llama", {"rope_scaling": {"rope_type": "longrope", "factor": 4}}, "longrope"),
        ("llama", {"attention_bias": True}, "attention_bias"),
        ("llama", {"num_key_value_heads": 3}, "num_key_value_heads"),
        ("llama", {"hidden_size": -128}, "hidden_size"),
        ("llama", {"hidden_size": None}, "hidden_size"),
        ("granite", {"num_experts_per_tok": 13}, "num_experts_per_tok"),
        ("linear", {"moe_router_activation_func": "tanh"}, "moe_router_activation_func"),
        ("k3", {"mla_use_nope": False}, "mla_use_nope"),
        ("llama", {"intermediate_size": 321}, "mlp."),
    ],
)
def test_an_unsupported_config_is_named(weir, copy, tmp_path, name, changes, named):
    folder = copy(name)
    edit_config(folder, changes)
    assert named in weir.error("convert", folder, tmp_path / "out")


def test_a_missing_tensor_is_named(weir, tmp_path):
    tensors = random_tensors(RECIPES["linear"])
    name = "model.layers.2.block_sparse_moe.experts.9.w2.weight"
    del tensors[name]
    folder = write_checkpoint(tmp_path / "in", RECIPES["linear"], tensors)
    assert name in weir.error("convert", folder, tmp_path / "out")


def test_a_shard_outside_the_folder_is_refused(weir, copy, tmp_path):
    folder, name = copy("linear"), "model-00001-of-00002.safetensors"
    (folder / name).rename(tmp_path / name)
    index = folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace(name, f"../{name}"))
    assert f"../{name}" in weir.error("convert", folder, tmp_path / "out")


@pytest.mark.plain
def test_links_accents_and_windows_json_change_nothing(weir, workshop, tmp_path):
    folder = as_people_keep_it(workshop.checkpoint("granite"), tmp_path, relative_links=False)
    out = tmp_path / "new" / "déjà vu"
    weir("convert", f"{folder}/", f"{out}/")
    ids = random_ids(10)
    clean = workshop.container("granite", "--calibration", "auto")
    assert (workshop.logits(out, ids) == workshop.logits(clean, ids)).all()


def test_damage_is_named_and_never_changes_logits(weir, workshop, tmp_path):
    model = shutil.copytree(workshop.container("granite-odd-f32"), tmp_path / "model")
    (tmp_path / "ids").write_text(" ".join(map(str, range(307))))
    evaluate = ("eval", model, "--ids", tmp_path / "ids", "--logits", tmp_path / "logits")
    weir("verify", model)
    weir(*evaluate)
    want, random, n_refused = (tmp_path / "logits").read_bytes(), np.random.default_rng(0), 0
    for path in sorted(model.glob("*.safetensors")):
        whole = path.read_bytes()
        for offset in random.integers(0, len(whole), 4):
            damaged = bytearray(whole)
            damaged[offset] ^= 0x10
            path.write_bytes(damaged)
            assert path.name in weir.error("verify", model), offset
            done = weir(*evaluate, status=(0, 1))
            if done.returncode:
                assert path.name in done.stderr
                n_refused += 1
            else:  # the bit was padding
                assert (tmp_path / "logits").read_bytes() == want
        path.write_bytes(whole[:-1])
        assert path.name in weir.error(*evaluate)
        path.write_bytes(whole)
    assert n_refused > 8


def test_verify_names_every_damaged_file(weir, workshop, tmp_path):
    model = shutil.copytree(workshop.container("k3"), tmp_path / "model")
    first, *intact, last = sorted(model.glob("*.safetensors"))
    first.unlink()
    FAULTS["short"](last)
    (model / "tokenizer.json").write_text("{}")
    message = weir.error("verify", model)
    assert all(name in message for name in (first.name, last.name, "tokenizer.json"))
    assert not any(path.name in message for path in intact)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_an_interrupted_conversion_resumes(weir, tmp_path, number):
    sizes = {"hidden_size": 256, "intermediate_size": 128, "num_hidden_layers": 12}
    source, out = write_checkpoint(tmp_path / "in", Recipe(GRANITE | sizes)), tmp_path / "out"
    weir("convert", source, tmp_path / "unbroken")
    with weir.start("convert", source, out, "--jobs", 1, stderr=subprocess.PIPE) as process:
        while len(list(out.glob("*.safetensors"))) < 2:
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(number)
        assert process.wait() == (130 if number == signal.SIGINT else -number)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*.safetensors")}
    weir.error("eval", out, "--ids", "-", stdin=b"1")
    weir("convert", source, out)
    assert digests(out) == digests(tmp_path / "unbroken")
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())


def test_synth_follows_its_seed_and_runs(weir, workshop, tmp_path):
    config = workshop.checkpoint("k3") / "config.json"
    for name, flags in {"a": [], "b": ["--jobs", 1], "c": ["--seed", 1], "d": ["--alias"]}.items():
        weir("synth", config, tmp_path / name, *flags)
        logits = workshop.logits(tmp_path / name, random_ids(30))
        assert np.isfinite(logits).all()
        assert len(set(logits.argmax(-1))) > 5
    assert digests(tmp_path / "a") == digests(tmp_path / "b") != digests(tmp_path / "c")
    assert "tokenizer" in weir.error("run", tmp_path / "a", "Hello")

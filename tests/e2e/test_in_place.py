"""Published checkpoints as they are, and containers that link to their experts."""

import json
import os
import re
import shlex
import shutil

import numpy as np
import pytest
from checkpoints import random_tensors, write_checkpoint
from pictures import picture
from recipes import GRANITE, LINEAR, RECIPES, Recipe
from tensors import FP8_BLOCK, unpack_fp8
from test_convert import FAULTS, edit_config
from test_forward import CONFORMANCE, LOGIT_TOLERANCE, check, published_results
from test_memory import measure  # noqa: F401
from test_vision_prompts import logits
from towers import PLACEHOLDER, write_tower_checkpoint
from workshop import EXACT, as_people_keep_it, digests, ids_text, random_ids

IDS = random_ids(40)
LINK = ("--experts", "link")
SHARD = "model-00002-of-00003.safetensors"


@pytest.fixture
def source(workshop, tmp_path):
    return shutil.copytree(workshop.checkpoint("k3"), tmp_path / "source")


def refusal(weir, model, *flags):
    return weir.error("eval", model, "--ids", "-", *flags, stdin=ids_text(IDS))


@pytest.mark.parametrize("name", CONFORMANCE)
def test_conformance(workshop, conformance, name, capsys):
    folder = conformance(name)
    ids, want, _ = published_results(folder)
    check(f"{name}, in place", workshop.logits_and_routes(folder, ids, "--exact"), want, capsys)


@pytest.mark.parametrize("name", ["k3-odd", "linear-odd-f16", "granite", "llama"])
def test_it_is_the_conversion_that_it_stands_for_at_any_budget(weir, workshop, name):
    folder = workshop.checkpoint(name)
    for flags, conversion in [
        (("--exact",), EXACT),
        ((), LINK),
        (("--trunk", 8), ("--experts", "exact", "--trunk", "8")),
    ]:
        mode = flags if "--exact" in flags else ()
        want = workshop.logits(workshop.container(name, *conversion), IDS, *mode)
        np.testing.assert_array_equal(workshop.logits(folder, IDS, *flags), want)
        tight = ("--budget", weir.plan(folder, *flags)["floor_bytes"], *flags)
        assert weir.plan(folder, *tight)["streamed_trunk_bytes"] > 0
        np.testing.assert_array_equal(workshop.logits(folder, IDS, *tight, "--batch", 25), want)


def as_fp8(tensors, scale_type):
    """Draws fp8 for every matrix of a layer, and gives the same values as float32 too."""
    random, stored, meant = np.random.default_rng(0), dict(tensors), dict(tensors)
    for name, (_, values) in tensors.items():
        if not re.search(r"(_proj|_linear|_mqa|\.w\d)\.weight", name):
            continue
        codes = random.integers(0x20, 0x40, values.shape) | random.integers(0, 2, values.shape) << 7
        *stack, rows, columns = values.shape
        blocks = *stack, -(-rows // FP8_BLOCK), -(-columns // FP8_BLOCK)
        scales = random.integers(8, 24, blocks) * 2.0 ** round(np.log2(values.std() / 12))
        pairs = zip(codes, scales, strict=True) if stack else [(codes, scales)]
        stored |= {name: ("F8_E4M3", codes), f"{name}_scale_inv": (scale_type, scales)}
        meant[name] = "F32", np.reshape([unpack_fp8(*pair) for pair in pairs], values.shape)
    return stored, meant


@pytest.mark.parametrize(
    ("config", "scale_type"),
    [
        (GRANITE | {"hidden_size": 192, "intermediate_size": 100, "num_hidden_layers": 1}, "BF16"),
        (LINEAR | {"hidden_size": 136, "num_hidden_layers": 3, "v_head_dim": 40}, "F32"),
    ],
    ids=["fused", "separate"],
)
def test_fp8_whose_blocks_are_cut(workshop, tmp_path, config, scale_type):
    """An up matrix, or a head's keys, starts inside a block of scales."""
    recipe = Recipe(config, n_shards=2)
    stored, meant = as_fp8(random_tensors(recipe), scale_type)
    folder = write_checkpoint(tmp_path / "fp8", recipe, stored)
    want = workshop.logits(write_checkpoint(tmp_path / "f32", recipe, meant), IDS, "--exact")
    linked = workshop.container(folder, *LINK, "--trunk", "exact")
    for model in folder, linked, workshop.container(folder, *EXACT):
        assert np.abs(workshop.logits(model, IDS, "--exact") - want).max() <= LOGIT_TOLERANCE


def test_experts_of_mixed_types_run_but_are_not_linked(weir, workshop, tmp_path):
    recipe = RECIPES["linear"]
    tensors, name = random_tensors(recipe), "model.layers.2.block_sparse_moe.experts.9.w2.weight"
    folder = write_checkpoint(tmp_path / "in", recipe, tensors | {name: ("F16", tensors[name][1])})
    want = workshop.logits(workshop.container(folder, *EXACT), IDS, "--exact")
    np.testing.assert_array_equal(workshop.logits(folder, IDS, "--exact"), want)
    assert "--experts exact" in weir.error("convert", folder, tmp_path / "out", *LINK)


def test_images(workshop, tmp_path):
    folder = write_tower_checkpoint(tmp_path / "tower")
    picture(60, 40).save(tmp_path / "a.png")
    prompt = [1, PLACEHOLDER, 7], [tmp_path / "a.png"]
    want = logits(workshop, workshop.container(folder, "--experts", "exact"), *prompt)
    for model in folder, workshop.container(folder, *LINK):
        np.testing.assert_array_equal(logits(workshop, model, *prompt), want)


@pytest.mark.plain
def test_every_command_takes_a_checkpoint_and_writes_nothing_there(weir, workshop, source):
    before, info = digests(source), weir.json("info", source)
    assert (info["expert_format"], info["trunk_format"]) == ("mxfp4", "bf16")
    shards = sum(path.stat().st_size for path in source.glob("*.safetensors"))
    assert weir.plan(source)["disk_bytes"] == shards
    assert weir.plan(source)["resident_bytes"] < weir.plan(source, "--exact")["resident_bytes"]
    assert "no checksums" in weir("verify", source).stderr
    assert weir.json("bench", source, "--prefill", 4, "--decode", 2)["limit_tok_s"] > 0
    ask = ("Hello", "-n", 8, "--temp", 0)
    linked = workshop.container("k3", *LINK)
    assert weir("run", source, *ask).stdout == weir("run", linked, *ask).stdout
    assert digests(source) == before


@pytest.mark.plain
def test_quantising_at_load_keeps_to_the_budget(weir, measure, tmp_path):  # noqa: F811
    sizes = {"hidden_size": 1024, "vocab_size": 4000, "num_hidden_layers": 2}
    folder = write_checkpoint(tmp_path / "in", Recipe(GRANITE | sizes))
    plan = weir.plan(folder, "--ctx", 64)
    for budget in plan["floor_bytes"], plan["resident_bytes"]:
        call = ("eval", folder, "--ids", "-", "--ctx", 64, "--budget", budget)
        assert measure(*call, stdin=ids_text(IDS))[1] <= budget


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("shard", [1, 3])
def test_a_bad_shard_is_refused_at_open(weir, source, fault, shard):
    name = f"model-0000{shard}-of-00003.safetensors"
    FAULTS[fault](source / name)
    for message in refusal(weir, source), weir.error("plan", source), weir.error("verify", source):
        assert name in message
        assert ("git lfs pull" if fault == "pointer" else "download") in message


def test_a_folder_without_shards_is_planned_but_not_run(weir, source):
    for path in source.glob("*.safetensors"):
        path.unlink()
    assert weir.plan(source)["disk_bytes"] == weir.plan(source / "config.json")["disk_bytes"]
    assert "model-00001-of-00003.safetensors is missing" in refusal(weir, source)


def test_a_shard_outside_the_folder_is_refused(weir, source, tmp_path):
    (source / SHARD).rename(tmp_path / SHARD)
    index = source / "model.safetensors.index.json"
    listing = index.read_text()
    for outside in f"../{SHARD}", str(tmp_path / SHARD):
        index.write_text(listing.replace(SHARD, outside))
        assert "outside the folder" in refusal(weir, source)


def test_a_hub_cache_as_people_keep_it(weir, workshop, tmp_path):
    folder = as_people_keep_it(workshop.checkpoint("granite"), tmp_path, relative_links=True)
    (folder / "manifest.json").write_text('{"of": "another program"}')
    linked = tmp_path / "déjà vu"
    weir("convert", f"{os.path.relpath(folder)}/", f"{linked}/", *LINK)
    assert (linked / "link.txt").read_text() == f"{folder.resolve()}\n"
    want = workshop.logits(workshop.checkpoint("granite"), IDS)
    for model in folder, linked:
        np.testing.assert_array_equal(workshop.logits(f"{model}/", IDS), want)


def test_mirrors_of_shards(weir, workshop, source):
    def is_dropped(model):
        done = weir("eval", model, "--ids", "-", "--mirror", source, stdin=b"1 2")
        return "dropping" in done.stderr

    models = workshop.checkpoint("k3"), workshop.container("k3", *LINK)
    for model in models:
        mirrored = workshop.logits(model, IDS, "--mirror", source)
        np.testing.assert_array_equal(mirrored, workshop.logits(model, IDS))
        assert not is_dropped(model)
    flip(source / SHARD, -1)
    assert all(map(is_dropped, models))


def test_snapshots_belong_to_the_weights_and_their_format(weir, source, tmp_path):
    def reused(*flags):
        call = ("run", source, "--ids", "-", "-n", 1, "--prefix-dir", tmp_path / "kept", *flags)
        return int(re.search(r"reused (\d+)", weir(*call, stdin=ids_text(IDS)).stderr)[1])

    assert (reused(), reused(), reused("--trunk", 8)) == (0, len(IDS), 0)
    flip(source / SHARD, offset_of_expert(source / SHARD)[1])
    assert (reused(), reused()) == (0, len(IDS))
    edit_config(source, {"routed_scaling_factor": 2})
    assert reused() == 0


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def offset_of_expert(shard):
    """The name of an expert's tensor, and a byte of it that a fingerprint does not cover."""
    data = shard.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    pieces = [(len(data) - 4096) * i // 15 for i in range(16)]
    for name, entry in json.loads(data[8:start]).items():
        offset = start + entry["data_offsets"][1] - 1
        if "_packed" in name and not any(0 <= offset - piece < 4096 for piece in pieces):
            return name, offset
    raise AssertionError("every expert is sampled")


def test_a_link_holds_no_experts_and_is_reproducible(weir, workshop, source, tmp_path):
    weir("convert", source.rename(tmp_path / "k3"), tmp_path / "out", *LINK, "--jobs", 1)
    ours, other = digests(tmp_path / "out"), digests(workshop.container("k3", *LINK))
    assert [name for name in ours if ours[name] != other[name]] == ["link.txt"]
    assert {path.stat().st_size for path in (tmp_path / "out").glob("experts-*")} == {4096}
    assert weir.json("info", tmp_path / "out")["expert_format"] == "mxfp4"
    weir("verify", tmp_path / "out")


def test_a_moved_source_is_linked_again_as_the_error_says(weir, workshop, source, tmp_path):
    out, moved = tmp_path / "my link", tmp_path / "moved"
    weir("convert", source, out, *LINK, "--trunk", 8)
    want = workshop.logits(out, IDS)
    written = {path: path.stat().st_mtime_ns for path in out.glob("*.safetensors")}
    source.rename(moved)
    message = refusal(weir, out)
    assert str(source) in message
    assert "weir convert" in weir.error("verify", out)
    weir(
        *shlex.split(re.search(r"weir (convert .*?) \(", message)[1].replace("FOLDER", str(moved)))
    )
    np.testing.assert_array_equal(workshop.logits(out, IDS), want)
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())
    moved.rename(tmp_path / "là")
    (out / "link.txt").write_text("../là\n", "utf-16", newline="\r\n")
    np.testing.assert_array_equal(workshop.logits(out, IDS), want)
    (out / "link.txt").unlink()
    assert "weir convert" in refusal(weir, out)


@pytest.mark.parametrize("fault", [*FAULTS, "other weights"])
def test_a_changed_source_is_refused_at_open(weir, source, tmp_path, fault):
    weir("convert", source, tmp_path / "out", *LINK)
    FAULTS.get(fault, lambda path: flip(path, -1))(source / SHARD)
    message = weir.error("info", tmp_path / "out")
    assert SHARD in message
    assert "--experts link" in message


def test_one_changed_bit_of_a_linked_expert_is_caught(weir, workshop, source, tmp_path):
    out = tmp_path / "out"
    weir("convert", source, out, *LINK)
    ids = random_ids(300)
    _, routes = workshop.logits_and_routes(out, ids)
    name, offset = offset_of_expert(source / SHARD)
    layer, expert = map(int, re.findall(r"\.(\d+)\.", name))
    assert expert in routes[layer][0]
    flip(source / SHARD, offset)
    run = weir.error("eval", out, "--ids", "-", stdin=ids_text(ids))
    for message in run, weir.error("verify", out):
        assert f"layer {layer}, expert {expert}" in message
        assert SHARD in message


def test_small_files_mend_a_container_without_its_weights(weir, workshop, source, tmp_path):
    out, fresh = tmp_path / "out", tmp_path / "fresh"
    weir("convert", source, out, "--calibration", "off")  # or the config would reach the weights
    edit_config(source, {"routed_scaling_factor": 2})
    weir("convert", source, fresh, "--calibration", "off")
    for path in *source.glob("*.safetensors"), source / "tokenizer.json":
        path.unlink()
    (out / "config.json").write_text("damaged")
    weir("convert", source, out)
    assert digests(out) == digests(fresh)
    edit_config(source, {"num_experts": 8})
    assert "config.json" in weir.error("convert", source, out)
    assert digests(out) == digests(fresh)

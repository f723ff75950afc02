"""pull of a checkpoint, which it converts as it arrives, and of a ready container."""

import json
import resource
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from checkpoints import random_tensors, write_checkpoint
from generated import Shard, as_files, llama_layer, weights
from mock_hub import MIB, REPO, Reply, header_bytes
from pulling import flipped, leave_alone, on_weights, running, wait_for, without_provenance
from recipes import LLAMA, Recipe
from small_tokenizer import write_tokenizer
from tensors import write_file
from workshop import EXACT, digests

AUTO = ("--calibration", "auto")
OFF = ("--calibration", "off")
INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))


def shard_name(number):
    return f"model-0000{number}-of-00003.safetensors"


@pytest.fixture(scope="module")
def long_shards(tmp_path_factory):
    """Each has three layers of 5 MB, so four blocks."""
    recipe = Recipe(LLAMA | {"intermediate_size": 3072, "num_hidden_layers": 6}, "F32")
    tensors = dict(sorted(random_tensors(recipe).items(), key=lambda t: (".layers." in t[0], t[0])))
    folder = write_tokenizer(write_checkpoint(tmp_path_factory.mktemp("long"), recipe, tensors))
    (folder / "model.safetensors").unlink()
    shard_of = {name: SECOND if "model.layers.3" < name < "model.n" else FIRST for name in tensors}
    for shard in (FIRST, SECOND):
        write_file(folder / shard, {n: t for n, t in tensors.items() if shard_of[n] == shard})
    (folder / INDEX).write_text(json.dumps({"weight_map": shard_of}))
    return folder


@pytest.fixture
def want(workshop, hub, long_shards):
    """Publishes those, and is what a pull with EXACT must give."""
    hub.publish(long_shards)
    return without_provenance(workshop.container(long_shards, *EXACT))


@pytest.mark.parametrize(
    ("name", "lists_blobs"), [pytest.param("k3", True, marks=pytest.mark.plain), ("granite", False)]
)
def test_pull_gives_the_bytes_of_convert(weir, workshop, hub, pull, out, name, lists_blobs):
    hub.publish(workshop.checkpoint(name))
    hub.lists_blobs = lists_blobs
    shards = [data for name, data in hub.files.items() if name.endswith(".safetensors")]
    hub.files["consolidated.safetensors"] = b"another copy of the weights"
    done = pull("--experts", 4)
    assert done.stdout.decode() == f"{out}\n"
    assert "no hash" not in done.stderr
    assert without_provenance(out) == without_provenance(
        workshop.container(name, "--experts", 4, *AUTO)
    )
    info = weir.json("info", out)
    assert (info["source"], info["revision"]) == (REPO, hub.commit)
    assert hub.bytes_asked() == sum(8 + header_bytes(shard) + len(shard) for shard in shards)


def test_several_shards_are_fetched_at_a_time(workshop, hub, pull):
    hub.publish(workshop.checkpoint("k3"))
    together = threading.Barrier(3, timeout=120)
    hub.tamper = on_weights(lambda reply: replace(reply, wait=together.wait))
    pull(*OFF)
    assert not together.broken


def test_each_byte_is_fetched_once(hub, pull, out, want):
    pull(*EXACT)
    assert without_provenance(out) == want
    assert hub.bytes_asked() < len(hub.files[FIRST]) + len(hub.files[SECOND]) + MIB


def after(path, change):
    """Holds a reply back until a file is there."""
    return lambda reply: replace(change(reply), wait=lambda: wait_for(path.exists))


def spoil_start_and_hold_end(out, end):
    """The first shard's first block is wrong, and has fed a finished file when its last arrives."""
    spoil = on_weights(lambda r: flipped(r) if len(r.body) == 4 * MIB else None, 3, name=FIRST)
    hold = on_weights(after(out / "trunk-000.safetensors", end), beyond=12 * MIB, name=FIRST)
    return lambda request, reply: (
        spoil(request, reply) if request.range and request.range[0] == 0 else hold(request, reply)
    )


def test_files_made_from_a_damaged_shard_are_made_again(hub, pull, out, want):
    hub.tamper = spoil_start_and_hold_end(out, lambda reply: reply)
    assert f"{FIRST} arrived damaged" in pull(*EXACT).stderr
    assert without_provenance(out) == want


@pytest.fixture(scope="module")
def late_hash(tmp_path_factory):
    """The last layer has a shard of its own, and the first shard ends in blocks that none needs."""
    recipe = Recipe(LLAMA | {"num_hidden_layers": 2}, "F32")
    tensors = random_tensors(recipe) | {"unused.weight": ("F32", np.zeros(6 * MIB, "f4"))}
    folder = write_tokenizer(write_checkpoint(tmp_path_factory.mktemp("late"), recipe, tensors))
    (folder / "model.safetensors").unlink()
    shard_of = {name: SECOND if ".layers.1." in name else FIRST for name in tensors}
    for shard in (FIRST, SECOND):
        write_file(folder / shard, {n: t for n, t in tensors.items() if shard_of[n] == shard})
    (folder / INDEX).write_text(json.dumps({"weight_map": shard_of}))
    return folder


def spoil_tensor(hub, name, factor, end):
    """Multiplies a tensor in the first shard's first download, and tampers with that one's end."""
    shard = hub.files[FIRST]
    start = header_bytes(shard)
    first, last = (start + at for at in json.loads(shard[8:start])[name]["data_offsets"])
    wrong = (np.frombuffer(shard[first:last], "f4") * np.float32(factor)).tobytes()

    def spoil(reply):
        is_block = len(reply.body) == 4 * MIB
        return replace(reply, body=shard[:first] + wrong + reply.body[last:]) if is_block else None

    head = on_weights(spoil, 3, name=FIRST)
    tail = on_weights(end, beyond=20 * MIB, name=FIRST)
    hub.tamper = lambda q, reply: (head if q.range and q.range[0] == 0 else tail)(q, reply)


@pytest.mark.plain
def test_layers_calibrated_after_a_damaged_shard_are_made_again(
    workshop, hub, pull, out, late_hash
):
    hub.publish(late_hash)
    hold = after(out / "trunk-001.safetensors", lambda reply: reply)
    spoil_tensor(hub, "model.embed_tokens.weight", -1, hold)
    assert f"{FIRST} arrived damaged" in pull().stderr
    assert without_provenance(out) == without_provenance(workshop.container(late_hash, *AUTO))


@pytest.mark.plain
@pytest.mark.parametrize("name", ["post_attention_layernorm", "mlp.down_proj"])
def test_a_nan_from_a_damaged_shard_is_not_kept(workshop, hub, pull, out, late_hash, name):
    """The converter meets it before the shard's hash is known."""
    hub.publish(late_hash)

    def hold(reply):
        return replace(reply, wait=lambda: time.sleep(1))

    spoil_tensor(hub, f"model.layers.0.{name}.weight", np.nan, hold)
    assert f"{FIRST} arrived damaged" in pull().stderr
    assert without_provenance(out) == without_provenance(workshop.container(late_hash, *AUTO))


def test_a_pull_begun_without_calibration_goes_on_so(workshop, hub, pull, out, long_shards):
    """Its note and journal are then those that releases without calibration wrote."""
    hub.publish(long_shards)
    refuse = after(out / "trunk-004.safetensors", lambda _: Reply(404))
    hub.tamper = on_weights(refuse, beyond=12 * MIB, name=SECOND)
    pull(*OFF, status=1)
    assert (out / "unfinished").read_text().endswith(f"again.\n{hub.commit}")
    hub.tamper = leave_alone
    assert "--calibration off" in pull(*AUTO, status=1).stderr
    assert "begun without calibration" in pull().stderr
    assert without_provenance(out) == without_provenance(workshop.container(long_shards))


@pytest.mark.plain
def test_a_budget_for_running_refuses_only_a_calibration_that_was_asked_for(workshop, hub, pull):
    hub.publish(workshop.checkpoint("llama"))
    line = ("--dry-run", "--no-forecast", "--json", "--budget", "200M")
    assert json.loads(pull(*line).stdout)["calibration_tokens"]
    assert "calibration needs" in pull(*line, *AUTO, status=(1, 2)).stderr


def test_damage_from_an_earlier_run_is_found(hub, pull, out, want):
    hub.tamper = spoil_start_and_hold_end(out, lambda reply: Reply(404))
    pull(*EXACT, status=1)
    assert digests(out)["trunk-000.safetensors"] != want["trunk-000.safetensors"]
    hub.tamper = leave_alone
    assert f"{FIRST} arrived damaged" in pull(*EXACT).stderr
    assert without_provenance(out) == want


def test_a_shard_that_is_always_damaged_never_makes_a_container(weir, hub, pull, out, want):
    hub.tamper = on_weights(flipped, beyond=12 * MIB, name=SECOND)
    assert f"{SECOND} does not match the hub's hash" in pull(*EXACT, status=1).stderr
    assert "unfinished" in weir.error("info", out)
    hub.tamper, hub.requests = leave_alone, []
    pull(*EXACT)
    assert without_provenance(out) == want


def test_a_damaged_config_or_header_is_fetched_again(hub, pull, out, want):
    """Either would pass every other check."""
    changes = [(b'"rope_theta": 1', b'"rope_theta": 2'), (b"k_proj.w", b"v_proj.W")]

    def tamper(request, reply):
        for change in changes:
            if change[0] in reply.body and INDEX not in request.path:
                changes.remove(change)
                body = reply.body.replace(*change).replace(b"v_proj.w", b"k_proj.w")
                return replace(reply, body=body.replace(b"v_proj.W", b"v_proj.w"))
        return None

    hub.tamper = tamper
    assert pull(*EXACT).stderr.count("arrived damaged") == 2
    assert without_provenance(out) == want


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_an_interrupted_pull_goes_on_at_its_commit(weir, hub, pull, out, want, number):
    release = threading.Event()
    hub.tamper = on_weights(lambda r: replace(r, wait=release.wait), beyond=12 * MIB, name=SECOND)
    with running(weir, hub, out, *EXACT) as process:
        wait_for((out / "trunk-004.safetensors").exists, process)
        process.send_signal(number)
        assert process.wait(60) == (130 if number == signal.SIGINT else -number)
    release.set()
    assert "unfinished" in weir.error("info", out)
    hub.push({SECOND: hub.files[SECOND][:-1] + b"\0"})
    hub.tamper, hub.requests = leave_alone, []
    pull()
    assert without_provenance(out) == want
    assert hub.bytes_asked() < 12 * MIB  # of 30


def test_a_full_disk_loses_nothing(weir, hub, pull, out, want):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    options = {"preexec_fn": limit, "restore_signals": False, "stderr": subprocess.PIPE}
    with weir.start("pull", REPO, out, *EXACT, env=hub.environment(), **options) as process:
        assert b"trunk-00" in process.stderr.read()
    assert process.returncode == 1
    pull(*EXACT)
    assert without_provenance(out) == want


def test_a_file_that_verify_names_is_made_again(weir, hub, pull, out, want):
    pull(*EXACT)
    with (out / "trunk-004.safetensors").open("r+b") as file:
        file.seek(MIB)
        file.write(b"rot")
    for name in weir("verify", out, "--list", status=1).stdout.decode().splitlines():
        (out / name).unlink()
    pull(*EXACT)
    assert without_provenance(out) == want


@pytest.mark.plain
def test_a_mended_config_needs_no_weights_but_other_weights_are_refused(
    weir, workshop, hub, pull, out
):
    hub.publish(workshop.checkpoint("k3"))
    pull("--experts", 4, "--trunk", 8)
    hub.push({"config.json": hub.files["config.json"].replace(b"4096", b"8192")})
    (out / "tokenizer.json").unlink()
    hub.requests = []
    pull()
    assert not hub.gave_weights()
    weir("verify", out)
    info = weir.json("info", out)
    assert (info["max_positions"], info["revision"]) == (8192, hub.commit)

    before = digests(out)
    commit = hub.push({shard_name(2): hub.files[shard_name(2)][:-1] + b"\1"})
    assert commit in pull(status=1).stderr
    assert digests(out) == before


def test_another_folders_contents_are_left_alone(workshop, hub, pull, out):
    hub.publish(workshop.checkpoint("k3"))
    out.mkdir()
    (out / "config.json").write_text("mine")
    assert "config.json" in pull(status=1).stderr
    assert [path.name for path in out.iterdir()] == ["config.json"]


def swapped(old, new):
    return lambda data: data.replace(old, new, 1)


def with_setting(text):
    return swapped(b'"hidden_size"', text + b', "hidden_size"')


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
FLAWS = {
    "first shard missing": (shard_name(1), None, shard_name(1)),
    "last shard missing": (shard_name(3), None, shard_name(3)),
    "a byte short": (shard_name(2), lambda data: data[:-1], shard_name(2)),
    "a pointer": (shard_name(3), lambda data: POINTER, "LFS"),
    "a tensor's name": (shard_name(3), swapped(b".weight", b".wrong_"), "no tensor"),
    "a tensor's type": (shard_name(1), swapped(b'"U8"', b'"I8"'), "I8"),
    "a shape": ("config.json", swapped(b'"kv_lora_rank": 64', b'"kv_lora_rank": 32'), "shape"),
    "an activation": ("config.json", swapped(b'"situ"', b'"wobble"'), "wobble"),
    "a sparse indexer": ("config.json", with_setting(b'"index_topk": 2048'), "index_topk"),
    "the tokenizer": ("tokenizer.json", swapped(b'"BPE"', b'"Magic"'), "tokenizer.json"),
    "a shard elsewhere": (INDEX, swapped(b'"model-', b'"../model-'), "../model-"),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_is_found_before_any_weights(workshop, hub, pull, out, flaw):
    hub.publish(workshop.checkpoint("k3"))
    name, change, named = FLAWS[flaw]
    data = hub.files.pop(name)
    if change:
        hub.files[name] = change(data)
    for flags in ([], ["--dry-run"]):
        assert named in pull(*flags, status=1).stderr
    assert not hub.gave_weights()
    assert not out.exists()


def test_a_drive_without_room_is_refused_before_any_weights(hub, pull, out):
    config = LLAMA | {"num_hidden_layers": 1, "hidden_size": 65536, "intermediate_size": 131072}
    config |= {"num_attention_heads": 512, "num_key_value_heads": 512}
    layer = llama_layer(config, 0)
    n_layers = 1 + shutil.disk_usage(out.parent).free // Shard(layer).size
    if n_layers > 200:
        pytest.skip("this drive is too large to fill")
    ends = weights("", lm_head=(307, 65536)) | weights(
        "model.", embed_tokens=(307, 65536), norm=(65536,)
    )
    groups = [ends, *(llama_layer(config, n) for n in range(n_layers))]
    hub.files = as_files(config | {"num_hidden_layers": n_layers}, groups, is_hashed=False)
    assert "free some space" in pull(*EXACT, status=1).stderr
    assert "free some space" in pull("--raw", status=1).stderr
    assert not json.loads(pull(*EXACT, "--dry-run", "--json").stdout)["fits_disk"]
    assert not hub.gave_weights()
    assert not out.exists()


def test_dry_run_shows_each_format(weir, workshop, hub, pull, tmp_path):
    source = workshop.checkpoint("k3")
    hub.publish(source)
    got = json.loads(pull("--dry-run", "--json", "--experts", 4).stdout)
    assert got["download_bytes"] == sum(map(len, hub.files.values()))
    formats = {(row["experts"], row["trunk"]): row for row in got["formats"]}
    assert len(formats) == 6
    assert got["disk_bytes"] == formats["4", "4"]["disk_bytes"]
    for flags in (("--experts", 4), ("--experts", "exact")):
        row, made = formats[str(flags[1]), "4"], workshop.container("k3", *flags)
        on_disk = sum(path.stat().st_size for path in made.iterdir())
        assert row["disk_bytes"] == pytest.approx(on_disk, rel=0.01)
        assert row["floor_bytes"] == pytest.approx(weir.plan(made)["floor_bytes"], rel=0.01)
    errors = [formats[bits, "4"]["expert_error"] for bits in ("2", "3", "4", "exact")]
    assert errors == sorted(set(errors), reverse=True)
    assert "chosen" in pull("--dry-run").stdout.decode()
    assert not hub.gave_weights()
    assert not list(tmp_path.iterdir())


@pytest.mark.plain
def test_dry_run_predicts_speeds(weir, workshop, hub, tmp_path, out):
    hub.publish(workshop.checkpoint("llama"))
    got = weir.json("pull", REPO, out, "--dry-run", env=hub.environment())
    calibrated = weir.json("info", workshop.container("llama", *AUTO))
    assert got["calibration_tokens"] == calibrated["calibration_tokens"]
    assert got["forecast_convert_seconds"] > 0
    rows = got["formats"]
    assert [row["trunk"] for row in rows] == ["4", "8", "exact"]
    assert all(row["forecast_decode_tok_s"] > 0 < row["forecast_prefill_tok_s"] for row in rows)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("under", ["", "model.weir/"])
def test_a_ready_container_is_copied_and_repaired(workshop, hub, pull, out, under):
    container = workshop.container("k3")
    hub.publish(container, under)
    hub.files["README.md"] = b"Not part of it"
    assert "ready container" in pull("--experts", 4, status=2).stderr
    pull()
    assert digests(out) == digests(container)
    damaged = out / "experts-002.safetensors"
    damaged.write_bytes(damaged.read_bytes()[::-1])
    hub.requests = []
    pull()
    assert digests(out) == digests(container)
    assert hub.bytes_asked() == damaged.stat().st_size


@pytest.mark.parametrize(
    ("name", "change", "is_early"),
    [
        ("trunk-001.safetensors", None, True),
        ("trunk-001.safetensors", lambda data: data[:-1], True),
        ("manifest.json", swapped(b'"version": 1', b'"version": 9'), True),
        ("trunk-001.safetensors", lambda data: data[:-1] + b"\1", False),
    ],
    ids=["missing", "short", "manifest", "damaged"],
)
def test_a_flawed_container_is_refused(workshop, hub, pull, name, change, is_early):
    hub.publish(workshop.container("k3"))
    data = hub.files.pop(name)
    if change:
        hub.files[name] = change(data)
    assert name in pull(status=1).stderr
    assert hub.gave_weights() != is_early

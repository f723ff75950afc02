"""Calibration while converting: it helps every family, and its bytes depend only on its inputs."""

import json
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from checkpoints import random_tensors, write_checkpoint
from clock_reader import TOOL_CALL, write_granite_tokenizer
from recipes import GRANITE, LLAMA, RECIPES, Recipe
from small_tokenizer import write_tokenizer
from workshop import EXACT, digests, mean_kl

ROOT = Path(__file__).resolve().parents[2]
TEXTS = ROOT / "src/calibration"
SHIPPED = (TEXTS / "text.txt").read_text()
UNSEEN = list((ROOT / "LICENSE").read_bytes()[1000:4000].replace(b"  ", b"")[:250])
FAMILIES = sorted(
    path.name.removesuffix(".tar.xz")
    for path in (ROOT / "tests/conformance").glob("*.tar.xz")
    if not path.name.startswith("waste")
)
SANITIZED = ("kimi-k3-odd", "gpt_oss-tiny", "deepseek-v4.1-tiny", "qwen4_exp-tiny")
AUTO = ("--calibration", "auto")


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """The flags for a text of two windows."""
    path = tmp_path_factory.mktemp("text") / "notes.txt"
    path.write_text(SHIPPED[:700])
    return "--calibration", path


def weight_digests(folder):
    return {name: digest for name, digest in digests(folder).items() if ".safetensors" in name}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in SANITIZED else pytest.mark.plain) for name in FAMILIES],
)
def test_every_family_gains_and_resumes(weir, workshop, conformance, short, tmp_path, name):
    source = shutil.copytree(conformance(name), tmp_path / "source")
    if not (source / "tokenizer.json").exists():
        write_tokenizer(source)
    made = workshop.container(source, *short, "--jobs", 1)
    assert weir.json("info", made)["calibration_tokens"] > 64
    vocab_size = weir.json("info", made)["vocab_size"]
    ids = [i for i in weir.json("tokenize", source, SHIPPED[:250])["ids"] if i < vocab_size]
    truth = workshop.logits(source, ids, "--exact")
    plain, calibrated = (
        mean_kl(truth, workshop.logits(model, ids)) for model in (workshop.container(source), made)
    )
    print(name, calibrated / plain)
    assert calibrated < plain

    again = shutil.copytree(made, tmp_path / "again")
    for lost in [*again.glob("*-001.safetensors"), max(again.glob("trunk-*"))]:
        lost.unlink(missing_ok=True)
    weir("convert", source, again, *short, "--jobs", 3)
    assert digests(again) == digests(made)


@pytest.mark.plain
@pytest.mark.parametrize("flags", [(), ("--experts", 2, "--trunk", 8), ("--experts", "exact")])
def test_the_shipped_text_helps_on_another(workshop, flags):
    truth = workshop.logits(workshop.container("granite", *EXACT), UNSEEN, "--exact")
    plain, calibrated = (workshop.container("granite", *flags, *more) for more in ((), AUTO))
    kls = [mean_kl(truth, workshop.logits(model, UNSEEN)) for model in (plain, calibrated)]
    assert kls[1] < 0.9 * kls[0]
    sizes = [
        {p.name: p.stat().st_size for p in m.glob("*.safetensors")} for m in (plain, calibrated)
    ]
    assert sizes[0] == sizes[1]


@pytest.mark.plain
def test_auto_is_the_default_and_info_says_which(weir, workshop, short, tmp_path):
    weir("convert", workshop.checkpoint("llama"), tmp_path / "out")
    assert digests(tmp_path / "out") == digests(workshop.container("llama", *AUTO))
    for flags, name in ((AUTO, "auto"), (short, "notes.txt"), ((), "off")):
        assert weir.json("info", workshop.container("llama", *flags))["calibration"] == name


@pytest.mark.plain
def test_the_shipped_chats_reach_the_tokens_of_a_call(weir, workshop, tmp_path):
    """Two models differ only in the embedding of a token that no text has."""
    recipe = Recipe(LLAMA | {"hidden_size": 256, "num_hidden_layers": 1})
    template = (
        "{% if tools %}<|start_of_role|>tools<|end_of_role|>{{ tools | tojson }}{% endif %}"
        "{% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>"
        "{{ m.content }}<|end_of_text|>\n{% endfor %}"
    )
    tensors, sources = random_tensors(recipe), []
    for name in "ab":
        folder = write_checkpoint(tmp_path / name, recipe, tensors)
        sources.append(write_granite_tokenizer(folder, template))
        tensors["model.embed_tokens.weight"][1][TOOL_CALL] *= -1
    for line in (TEXTS / "chats.txt").read_text().splitlines():
        assert TOOL_CALL in weir.json("tokenize", sources[0], "--request", line)["ids"]
    for flags, n_kinds in (AUTO, 2), (("--calibration", TEXTS / "text.txt"), 1):
        made = [digests(workshop.container(source, *flags)) for source in sources]
        assert len({files["trunk-000.safetensors"] for files in made}) == n_kinds


def test_without_a_tokenizer_the_bytes_are_those_of_off(weir, workshop, short, tmp_path):
    source = write_checkpoint(tmp_path / "source", RECIPES["llama"])
    weir("convert", source, tmp_path / "out")
    assert weight_digests(tmp_path / "out") == weight_digests(workshop.container("llama"))
    assert "without calibration" in weir("convert", source, tmp_path / "auto", *AUTO).stderr
    assert "tokenizer" in weir.error("convert", source, tmp_path / "own", *short)


def test_an_expert_that_no_token_chose_is_not_calibrated(workshop, tmp_path):
    n_experts = 64
    recipe = Recipe(GRANITE | {"num_local_experts": n_experts, "num_hidden_layers": 1})
    source = write_tokenizer(write_checkpoint(tmp_path / "source", recipe, random_tensors(recipe)))
    (source / "tokenizer_config.json").unlink()
    (tmp_path / "text").write_text(text := "aab" * 40)
    made = workshop.container(source, "--calibration", tmp_path / "text")
    chosen = workshop.logits_and_routes(made, list(text.encode()))[1][0][0].ravel().tolist()
    records = []
    for model in (made, workshop.container(source)):
        data = (model / "experts-000.safetensors").read_bytes()
        stride = len(data) // n_experts // 4096 * 4096
        records.append([data[-stride * (n_experts - e) :][:stride] for e in range(n_experts)])
    changed = {e for e in range(n_experts) if records[0][e] != records[1][e]}
    assert changed == {e for e in chosen if chosen.count(e) >= 16}
    assert 0 < len(changed) < n_experts / 2


@pytest.mark.plain
def test_kills_at_random_change_no_byte(weir, workshop, tmp_path):
    source, out = workshop.checkpoint("k3"), tmp_path / "out"
    chance, n_kills = random.Random(1), 0
    while not (out / "manifest.json").exists():
        n_files = len(list(out.glob("*.safetensors")))
        line = ("convert", source, out, "--jobs", chance.randint(1, 3))
        with weir.start(*line, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and len(list(out.glob("*.safetensors"))) == n_files:
                time.sleep(0.001)
            time.sleep(chance.random() / 50)
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
        n_kills += process.returncode != 0
    weir("convert", source, out)
    assert n_kills
    assert digests(out) == digests(workshop.container("k3", *AUTO))


def unfinished(model, folder):
    """As a run would have left it, whose note had been what the manifest has."""
    shutil.copytree(model, folder)
    record = json.loads((folder / "manifest.json").read_text()).get("calibration")
    note = "This container is not finished. Run the command that made it again.\n"
    (folder / "unfinished").write_text(note + (f"\n{json.dumps(record)}" if record else ""))
    for name in ("manifest.json", "trunk-001.safetensors"):
        (folder / name).unlink()
    return folder


@pytest.mark.parametrize("lost", ["", "unfinished"])
def test_an_uncalibrated_folder_goes_on_so(weir, workshop, short, tmp_path, lost):
    source, plain = workshop.checkpoint("llama"), workshop.container("llama")
    out = unfinished(plain, tmp_path / "out")
    if lost:
        (out / lost).unlink()
    assert ("other options" if lost else "--calibration off") in weir.error(
        "convert", source, out, *short
    )
    weir("convert", source, out)
    assert digests(out) == digests(plain)


def test_a_folder_needs_the_text_that_it_began_with(weir, workshop, short, tmp_path):
    source, made = workshop.checkpoint("llama"), workshop.container("llama", *short)
    out = unfinished(made, tmp_path / "out")
    (tmp_path / "notes.txt").write_text(SHIPPED[1:700])
    for flags in ((), AUTO, ("--calibration", "off"), ("--calibration", tmp_path / "notes.txt")):
        assert "--calibration notes.txt" in weir.error("convert", source, out, *flags)
    weir("convert", source, out, *short)
    (out / "config.json").unlink()
    weir("convert", source, out)  # no layer is missing
    assert digests(out) == digests(made)


def test_a_folder_without_weights_takes_any_text(weir, workshop, short, tmp_path):
    out = unfinished(workshop.container("llama", *short), tmp_path / "out")
    for path in out.glob("*.safetensors"):
        path.unlink()
    weir("convert", workshop.checkpoint("llama"), out, "--calibration", "off")
    assert digests(out) == digests(workshop.container("llama"))


def test_a_text_as_windows_saves_it(weir, workshop, short, tmp_path):
    (tmp_path / "notes.txt").write_text(short[1].read_text(), "utf-16", newline="\r\n")
    made = workshop.container("llama", "--calibration", tmp_path / "notes.txt")
    assert digests(made) == digests(workshop.container("llama", *short))


@pytest.mark.parametrize(
    ("contents", "named"), [(None, "auto, off"), (b"", "0 tokens"), (b"too short", "9 tokens")]
)
def test_a_useless_text_is_refused(weir, workshop, tmp_path, contents, named):
    if contents is not None:
        (tmp_path / "text").write_bytes(contents)
    line = ("convert", workshop.checkpoint("llama"), tmp_path / "out")
    assert named in weir.error(*line, "--calibration", tmp_path / "text", status=(1, 2))
    assert not (tmp_path / "out").exists()


def test_a_budget_that_is_too_small(weir, workshop, tmp_path):
    line = ("convert", workshop.checkpoint("llama"), tmp_path / "out", "--budget")
    least = float(re.search(r"converting needs ([\d.]+) MiB", weir.error(*line, "1M"))[1]) * 2**20
    assert "--calibration off" in weir.error(*line, int(least) + 1, *AUTO)
    done = weir.measured(*line, int(least) + 1)
    assert int(done.stdout.split()[-1]) <= least
    assert "without calibration" in str(done.stderr)
    assert digests(tmp_path / "out") == digests(workshop.container("llama"))


@pytest.mark.plain
def test_a_calibrated_folder_never_gives_way_to_the_budget(weir, workshop, tmp_path):
    source, made = workshop.checkpoint("llama"), workshop.container("llama", *AUTO)
    line = ("convert", source, unfinished(made, tmp_path / "out"))
    refusal = weir.error("convert", source, tmp_path / "new", "--budget", "1M")
    small = "--budget", int(float(re.search(r"needs ([\d.]+) MiB", refusal)[1]) * 2**20) + 1
    assert "begun with calibration" in weir.error(*line, *small)
    weir(*line)
    assert "without calibration" not in weir(*line, *small).stderr  # no layer is missing
    assert digests(tmp_path / "out") == digests(made)


@pytest.mark.plain
def test_the_least_budget_is_kept_and_changes_no_byte(weir, workshop, tmp_path):
    recipe = Recipe(GRANITE | {"hidden_size": 512, "num_hidden_layers": 1})
    source = write_tokenizer(write_checkpoint(tmp_path / "source", recipe))
    line = ("convert", source, tmp_path / "out", *AUTO, "--jobs", 16, "--budget")
    least = float(re.search(r"needs ([\d.]+) MiB", weir.error(*line, "1M"))[1]) * 2**20
    done = weir.measured(*line, int(least) + 1)
    assert done.returncode == 0
    assert least / 3 < int(done.stdout.split()[-1]) <= least
    assert digests(tmp_path / "out") == digests(workshop.container(source, *AUTO))


@pytest.mark.plain
def test_the_shipped_text_is_the_one_that_unfinished_pulls_began_with(weir, workshop):
    assert weir.json("info", workshop.container("llama", *AUTO))["calibration_crc32c"] == 1412335526

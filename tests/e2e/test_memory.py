"""The budget against the kernel's count of peak memory, and awkward homes for a model."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from recipes import GRANITE, LINEAR, k3
from workshop import ids_text, random_ids

MIB = 1 << 20
CONTEXT = 640

# Each has about 30 MiB of trunk, more than that of experts, and a KV cache that shows.
SIZES = {"vocab_size": 32000, "hidden_size": 768, "num_hidden_layers": 4}
CONFIGS = {
    "k3": k3(
        LINEAR
        | SIZES
        | {
            "kv_lora_rank": 512,
            "num_experts": 64,
            "moe_intermediate_size": 512,
            "routed_expert_hidden_size": 512,
            "linear_attn_config": LINEAR["linear_attn_config"] | {"num_heads": 8, "head_dim": 128},
        }
    ),
    "granite": GRANITE
    | SIZES
    | {"num_key_value_heads": 4, "num_local_experts": 96, "intermediate_size": 256},
}


@pytest.fixture(scope="module")
def measure(weir):
    """measure(*args, stdin) is the program's output, as words, and its peak memory."""
    if b"__asan_init" in weir.path.read_bytes():
        pytest.skip("the sanitizer's own memory is outside the budget")

    def run(*args, stdin):
        done = weir.measured(*args, input=stdin)
        assert done.returncode == 0, done.stderr.decode()
        *words, peak = done.stdout.split()
        return words, int(peak)

    return run


@pytest.fixture(scope="module", params=CONFIGS)
def model(request, weir, measure, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    (folder / "config.json").write_text(json.dumps(CONFIGS[request.param]))
    weir("synth", folder / "config.json", folder / "model")
    yield folder / "model"
    shutil.rmtree(folder)


def test_a_full_context_stays_inside_every_budget(weir, measure, model):
    def fill(context, budget):
        prompt = np.random.default_rng(0).integers(0, SIZES["vocab_size"], context - 7)
        flags = ("--ctx", context, "--budget", budget, "-n", 8, "--seed", 1, "--threads", 2)
        reply, peak = measure("run", model, "--ids", "-", *flags, stdin=ids_text(prompt))
        assert len(reply) == 8
        assert budget - 28 * MIB < peak <= budget  # and the plan holds little back
        return reply, peak

    plan = weir.json("plan", model, "--ctx", CONTEXT, "--threads", 2)
    floor, resident = plan["floor_bytes"], plan["resident_bytes"]
    assert plan["disk_bytes"] > resident + 16 * MIB
    want, long_peak = fill(CONTEXT, floor)
    for budget in ((floor + resident) // 2, resident, resident + 32 * MIB):
        assert fill(CONTEXT, budget)[0] == want

    # Ten times the prompt costs only its KV cache, which is the floors' difference.
    short_floor = weir.json("plan", model, "--ctx", CONTEXT // 10, "--threads", 2)["floor_bytes"]
    assert long_peak - fill(CONTEXT // 10, short_floor)[1] <= floor - short_floor + 3 * MIB


def test_the_floor_covers_parsing_a_large_tokenizer(weir, measure, workshop, tmp_path):
    source = shutil.copytree(workshop.checkpoint("granite"), tmp_path / "source")
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    tokenizer["as large as Llama 3's merges"] = [["left", "right"]] * 280_000
    (source / "tokenizer.json").write_text(json.dumps(tokenizer, indent=4))
    weir("convert", source, tmp_path / "model")
    floor = weir.json("plan", tmp_path / "model")["floor_bytes"]
    _, peak = measure("run", tmp_path / "model", "Hi", "-n", 1, "--budget", floor, stdin=b"")
    assert 40 * MIB < peak <= floor


def test_a_container_runs_from_tmpfs(workshop):
    if not Path("/dev/shm").is_dir():
        pytest.skip("there is no /dev/shm")
    model, ids = workshop.container("k3"), random_ids(20)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        copy = shutil.copytree(model, Path(folder, "model"))
        assert (workshop.logits(copy, ids) == workshop.logits(model, ids)).all()


def test_a_container_runs_from_links_under_an_awkward_name(weir, workshop, tmp_path):
    model, ids, links = workshop.container("k3"), random_ids(20), tmp_path / "mon modèle 水"
    links.mkdir()
    for path in model.iterdir():
        (links / path.name).symlink_to(path)
    weir("verify", f"{links}/")
    assert (workshop.logits(f"{links}//", ids) == workshop.logits(model, ids)).all()

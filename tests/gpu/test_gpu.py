"""--gpu, on Mesa's software device unless WEIR_GPU names another. test_gpu.c has the failures."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from recipes import RECIPES
from serving import COMPLETIONS, Server
from tensors import read_file, write_file
from test_forward import CONFORMANCE, check, clear_case, published_results
from workshop import EXACT, mean_kl, random_ids

pytestmark = pytest.mark.plain

NAME = os.environ.get("WEIR_GPU", "llvmpipe")
STAGING = ("--gpu-memory", "256M")
# Each costs seconds of compiling shaders, so `make check-gpu` has the others.
IS_WHOLE_SUITE = "WEIR_GPU_ALL" in os.environ
WHOLE = ["kimi-k3-tiny", "qwen3_5_moe-tiny", "granitemoe-tiny"]


def usual(few, every):
    return list(every) if IS_WHOLE_SUITE else few


@pytest.fixture(scope="session")
def gpu(weir, workshop, lacking):
    """The flags that choose the device."""
    done = weir(
        "plan", workshop.checkpoint("granite"), "--no-forecast", "--gpu", NAME, status=(0, 1, 2)
    )
    if done.returncode:
        lacking(f"a GPU ({done.stderr.strip()}), which")
    return "--gpu", NAME


@pytest.mark.parametrize("name", usual(WHOLE, CONFORMANCE))
def test_conformance(weir, workshop, conformance, gpu, name, capsys):
    folder = conformance(name)
    ids, want, greedy = published_results(folder)
    check(f"{name}, GPU", workshop.logits_and_routes(folder, ids, "--exact", *gpu), want, capsys)
    if not IS_WHOLE_SUITE:
        return
    model, flags = workshop.container(folder, *EXACT), ("--exact", *gpu, *STAGING)
    check(f"{name}, staged", workshop.logits_and_routes(model, ids, *flags), want, capsys)
    assert workshop.continuation(model, ids, *flags, "--temp", 0, "-n", 16) == list(greedy)
    plan = weir.plan(model, *flags)
    assert plan["gpu_blocks"] == plan["blocks"] or name not in WHOLE


@pytest.mark.parametrize("name", usual([], RECIPES))
def test_random_checkpoint_matches_the_reference(workshop, gpu, name, capsys):
    ids, *want = clear_case(workshop.checkpoint(name), 150)
    got = workshop.logits_and_routes(workshop.checkpoint(name), ids, "--exact", *gpu)
    check(f"{name}, GPU", got, want, capsys)


@pytest.mark.parametrize("name", usual([], CONFORMANCE))
def test_batches_and_placement_change_no_bit(workshop, conformance, gpu, name):
    folder = conformance(name)
    ids, (truth, _), _ = published_results(folder)
    for model, flags in (folder, ("--trunk", 8)), (workshop.container(folder), ("--kv-cache", 16)):
        want = workshop.logits(model, ids, *gpu, *flags)
        for more in ("--batch", 1, *STAGING), ("--batch", 7, "--gpu-memory", "33M", "--cache", 0):
            assert workshop.logits(model, ids, *gpu, *flags, *more).tobytes() == want.tobytes(), (
                more
            )
        assert mean_kl(truth, want) < 1.5 * mean_kl(truth, workshop.logits(model, ids, *flags))


@pytest.mark.skipif(not IS_WHOLE_SUITE, reason="make check-gpu runs it")
def test_attention_comes_round_to_its_first_share(weir, workshop, gpu, tmp_path):
    config = json.loads((workshop.checkpoint("granite") / "config.json").read_text())
    config |= {"max_position_embeddings": 9000, "num_hidden_layers": 1}
    (tmp_path / "config.json").write_text(json.dumps(config))
    weir("synth", tmp_path / "config.json", tmp_path / "long")
    ids, flags = random_ids(8400), (tmp_path / "long", "--exact")
    want = workshop.logits(flags[0], ids, *flags[1:])
    got = workshop.logits(flags[0], ids, *flags[1:], *gpu)
    # A router's near tie may flip, and with one layer that changes only its own row.
    assert np.quantile(np.abs(got - want).max(-1)[8192:], 0.95) < 2e-4
    assert (
        workshop.logits(flags[0], ids, *flags[1:], *gpu, "--batch", 333).tobytes() == got.tobytes()
    )


def test_validation_finds_nothing(weir, workshop, gpu, lacking, tmp_path):
    """The layer sees every copy, but not what shaders reach by address."""
    settings = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        "VK_LAYER_SETTINGS_PATH": str(tmp_path / "vk_layer_settings.txt"),
    }
    (tmp_path / "vk_layer_settings.txt").write_text(
        "khronos_validation.report_flags = error,warn,info\n"
        f"khronos_validation.log_filename = {tmp_path / 'log'}\n"
    )
    for flags in usual([STAGING], [STAGING, (), ("--gpu-memory", "33M")]):
        line = ("bench", workshop.container("k3"), "--prefill", 70, "--decode", 14, *gpu, *flags)
        assert b'"gpu_lost": false' in weir(*line, "--json", env=settings).stdout
        if not (tmp_path / "log").exists():
            lacking("Vulkan's validation layer")
        log = (tmp_path / "log").read_text()
        assert "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION" in log
        assert "Validation Error" not in log
        # Newer layers would rather be set up in another way.
        assert log.count("Validation Warning") == log.count("[ VALIDATION-SETTINGS ]")


def test_numbers_that_are_not_finite_fail_the_step(weir, workshop, gpu, tmp_path):
    folder = shutil.copytree(workshop.checkpoint("granite"), tmp_path / "damaged")
    name = "model.layers.1.self_attn.v_proj.weight"
    for shard in folder.glob("*.safetensors"):
        tensors = read_file(shard)
        if name in tensors:
            tensors[name] = tensors[name].copy()
            tensors[name][3, 5] = np.inf
            write_file(shard, {key: ("F32", value) for key, value in tensors.items()})
    message = weir.error("eval", folder, "--ids", "-", "--exact", *gpu, stdin=b"1 2 3")
    assert "layer 1 gives numbers that are not finite" in message


def test_plan_shows_what_the_device_holds(weir, workshop, gpu):
    model = workshop.container("k3")
    plan = weir.plan(model, *gpu, *STAGING)
    assert NAME.lower() in plan["gpu"].lower()
    assert plan["gpu_blocks"] == plan["blocks"]
    parts = [plan[f"gpu_{part}_bytes"] for part in ("trunk", "state", "expert")]
    assert min(parts) > 0
    assert sum(parts) < plan["gpu_bytes"] == 256 << 20
    assert plan["floor_bytes"] > weir.plan(model)["floor_bytes"] + (256 << 20)


@pytest.mark.skipif(not IS_WHOLE_SUITE, reason="make check-gpu runs it")
def test_the_server_shares_steps_there_and_shows_the_device(weir, workshop, gpu):
    request = {"model": "any", "max_tokens": 20, "temperature": 0}
    with Server(weir, workshop.container("k3"), *gpu, *STAGING) as server:

        def complete(prompt):
            return server.ask(COMPLETIONS, {"prompt": prompt, **request})["choices"][0]["text"]

        prompts = [random_ids(n, n).tolist() for n in (300, 3, 70, 12, 150, 5)]
        with ThreadPoolExecutor(len(prompts)) as pool:
            together = list(pool.map(complete, prompts))
        shown = server.status()["gpu"]
    assert NAME.lower() in shown["name"].lower()
    assert shown["expert_bytes"] > 0
    assert not shown["lost"]
    with Server(weir, workshop.container("k3"), *gpu) as server:
        assert [complete(prompt) for prompt in prompts] == together


@pytest.mark.skipif(not IS_WHOLE_SUITE, reason="make check-gpu runs it")
def test_the_driver_fits_the_budget(weir, workshop, gpu):
    line = (workshop.container("k3"), "--prefill", 200, *gpu)
    budget = weir.plan(*line)["floor_bytes"] + (1 << 20)
    done = weir.measured("bench", *line, "--budget", budget)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[-1]) <= budget


def test_a_named_device_must_exist(weir, workshop, gpu):
    message = weir.error("plan", workshop.container("k3"), "--gpu", "Voodoo")
    assert "no usable GPU named Voodoo" in message
    assert NAME.lower() in message.lower()


def test_auto_takes_no_software_device_and_needs_no_vulkan(weir, workshop, gpu, tmp_path):
    line = ("plan", workshop.container("k3"), "--no-forecast", "--gpu", "auto")
    assert "llvmpipe" not in weir.json(*line).get("gpu", "")
    without = {"VK_DRIVER_FILES": str(tmp_path / "none.json")}
    done = weir(*line, "--json", env=without)
    assert "gpu" not in json.loads(done.stdout)
    assert not done.stderr
    assert "install the GPU's Vulkan driver" in weir.error(*line[:-1], NAME, env=without)


def test_the_program_runs_without_its_module(weir, workshop, tmp_path):
    alone = type(weir)(shutil.copy(weir.path, tmp_path), weir.home)
    model = workshop.container("k3")
    assert "gpu" not in alone.plan(model, "--gpu", "auto")
    assert "module did not load" in alone.error("plan", model, "--gpu", NAME, status=2)

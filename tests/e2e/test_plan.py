"""plan, info and bench: their figures, and the refusal below the floor."""

import json
import math
import re
import shutil

import pytest
from checkpoints import random_tensors
from recipes import LINEAR, LLAMA, RECIPES

GIB = 1 << 30


def test_k3_fits_its_promised_sizes(weir, shared):
    config = shared("published/kimi-k3/config.json")
    plan, info = weir.plan(config, "--ctx", 4096), weir.json("info", config)
    assert 950 * GIB < plan["disk_bytes"] <= 990 * GIB
    assert 25 * GIB < plan["resident_bytes"] <= 30 * GIB
    assert plan["floor_bytes"] <= plan["resident_bytes"]
    assert info["expert_weights"] == 92 * 896 * 3 * 3072 * 3584
    assert 3 <= 8 * info["expert_bytes"] / info["expert_weights"] <= 3.02


def test_kimi_linear_fits_its_promised_size(weir, shared):
    plan = weir.plan(shared("published/kimi-linear/config.json"))
    assert 16 * GIB < plan["disk_bytes"] <= 19 * GIB


def test_a_config_predicts_its_container(weir, workshop):
    model = workshop.container("linear")
    predicted = weir.plan(workshop.checkpoint("linear") / "config.json")
    on_disk = sum(path.stat().st_size for path in model.iterdir())
    assert predicted["disk_bytes"] == pytest.approx(on_disk, rel=0.05)
    assert weir.plan(model)["disk_bytes"] == pytest.approx(on_disk, rel=0.05)


@pytest.mark.parametrize(
    "config",
    [
        LINEAR | {"num_experts": None, "num_experts_per_token": None},
        LLAMA | {"sliding_window": 64, "use_sliding_window": False},
        LLAMA | {"sliding_window": 4096},
        LLAMA | {"model_max_length": 1e30},
    ],
)
def test_settings_that_change_nothing_are_accepted(weir, tmp_path, config):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(config))
    assert weir.json("info", path)["experts"] == 0


def test_a_sliding_window_in_use_is_refused(weir, tmp_path):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(LLAMA | {"sliding_window": 64}))
    assert "sliding_window" in weir.error("info", path)


def test_a_budget_that_this_machine_lacks_is_not_just_said_to_fit(weir, tmp_path):
    """Over 100 TiB of experts."""
    config = {**RECIPES["granite"].config, "num_hidden_layers": 200, "num_local_experts": 1024}
    config |= {"hidden_size": 16384, "num_attention_heads": 128, "num_key_value_heads": 8}
    config |= {"intermediate_size": 32768}
    (tmp_path / "config.json").write_text(json.dumps(config))
    done = weir("plan", tmp_path, "--budget", "64T", "--drive", tmp_path, "--no-forecast", "--json")
    plan = json.loads(done.stdout)
    assert (plan["fits"], plan["fits_memory"], plan["fits_disk"]) == (True, False, False)
    assert plan["free_bytes"] == pytest.approx(shutil.disk_usage(tmp_path).free, abs=GIB)
    assert "would make it page" in done.stderr
    assert f"the drive of {tmp_path} has" in done.stderr


def test_a_small_model_fits_this_machine_whatever_the_budget(weir, workshop):
    plan = weir.plan(workshop.checkpoint("llama") / "config.json", "--budget", "64T")
    assert (plan["fits_memory"], plan["fits_disk"]) == (True, True)
    assert "fits_disk" not in weir.plan(workshop.container("llama"))


def test_below_the_floor_is_refused(weir, workshop):
    model = workshop.container("k3")
    short = weir.plan(model)["floor_bytes"] - 1
    assert weir.plan(model, "--budget", short)["fits"] is False
    assert "budget" in weir.error("eval", model, "--ids", "-", "--budget", short, stdin=b"1")


@pytest.mark.parametrize("size", ["1.5G", "1.5g", "1.5GiB", "1.5 GB", "1536M", "1610612736"])
def test_sizes_are_in_powers_of_1024(weir, workshop, size):
    assert weir.plan(workshop.container("k3"), f"--budget={size}")["budget_bytes"] == 3 << 29


def test_info_describes_the_model(weir, workshop):
    model = workshop.container("granite")
    info = weir.json("info", model)
    want = {"family": "granitemoe", "layers": 3, "experts": 12, "active_experts": 4, "width": 128}
    assert info.items() >= want.items()
    tensors = random_tensors(RECIPES["granite"]).values()
    assert info["weights"] == sum(values.size for _, values in tensors)
    assert b"granitemoe" in weir("info", model).stdout


def test_bench_starts_at_a_depth(weir, workshop):
    flags = (workshop.container("linear"), "--prefill", 2, "--decode", 2, "--ctx", 100)
    assert weir.json("bench", *flags, "--depth", 96)["depth"] == 96
    assert "101 tokens do not fit" in weir.error("bench", *flags, "--depth", 97)


@pytest.mark.plain
def test_past_its_choice_sparse_attention_reads_only_more_keys(weir, conformance):
    model = conformance("deepseek-v3.2-tiny")
    near, far = (
        weir.json("bench", model, "--prefill", 0, "--decode", 1, "--depth", depth)
        for depth in (100, 1100)
    )
    key_bytes = 4 * (32 + 4)  # layers, and a key with its scale
    assert far["kv_bytes_per_token"] - near["kv_bytes_per_token"] == 1000 * key_bytes


def test_bench_counts_the_timed_decode(weir, workshop):
    model = workshop.container("linear")
    warm = weir.json("bench", model, "--prefill", 2, "--decode", 20, "--warm")
    assert (warm["read_bytes_per_token"], warm["cache_hit_rate"]) == (0, 1)
    assert warm["limit"] == "memory"
    moved = warm["bytes_per_token"] + warm["kv_bytes_per_token"]
    assert warm["limit_tok_s"] == pytest.approx(warm["ram_bytes_per_s"] / moved)
    assert warm["kernels"] == weir.json("version")["kernels"]

    cold = weir.json("bench", model, "--decode", 20, "--cache", 0, "--no-lookahead")
    used = weir.plan(model)["token_expert_bytes"]
    assert cold["cache_hit_rate"] < 0.9
    missed = used * (1 - cold["cache_hit_rate"])
    assert cold["read_bytes_per_token"] == pytest.approx(missed, rel=0.3)
    disk = cold["disk_bytes_per_s"] / cold["read_bytes_per_token"]
    memory = cold["ram_bytes_per_s"] / cold["bytes_per_token"]
    assert cold["limit_tok_s"] == pytest.approx(min(disk, memory), rel=1e-3)
    for key in ("prefill_tok_s", "decode_tok_s", "prefill_limit_tok_s"):
        assert 0 < cold[key] < math.inf


def test_the_forecast_is_labelled_and_leaves_no_file(weir, workshop, tmp_path):
    config = workshop.checkpoint("linear") / "config.json"
    plan = weir.json("plan", config, "--prefill", 77, "--depth", 9, env={"HOME": str(tmp_path)})
    assert (plan["forecast_prefill_tokens"], plan["forecast_depth"]) == (77, 9)
    for key in ("decode_tok_s", "prefill_tok_s", "disk_bytes_per_s"):
        assert 0 < plan[f"forecast_{key}"] < math.inf
    assert not list(tmp_path.iterdir())
    assert b"Predicted decode" in weir("plan", workshop.container("linear")).stdout
    assert not any(key.startswith("forecast") for key in weir.plan(config))
    assert "nowhere" in weir.error("plan", config, "--drive", tmp_path / "nowhere")


PUBLISHED = {
    "k3": "kimi-k3",
    "k2": "kimi-k2",
    "k2.5": "kimi-k2.5",
    "flash-next": "qwen3.8-flash-next",
    "qwen3": "qwen3-30b-a3b",
    "qwen3.5": "qwen3.5-35b-a3b",
    "qwen3.6": "qwen3.6-35b-a3b",
    "gemma4": "gemma-4-26b-a4b",
}
SIZES = ("disk_bytes", "floor_bytes", "resident_bytes")


@pytest.mark.plain
def test_a_short_name_plans_offline_as_its_published_config_does(weir, shared):
    names = {each["name"]: each for each in weir.json("list", "--names")["names"]}
    assert (names["granite"]["experts"], names["granite"]["trunk"]) == ("4", "8")
    assert 0.6 * GIB < names["granite"]["disk_bytes"] < 0.8 * GIB
    for name in names.keys() - {"granite", "k3.1", "k2-thinking"}:
        config = shared(f"published/{PUBLISHED.get(name, name)}/config.json")
        formats = ("--experts", names[name]["experts"], "--trunk", names[name]["trunk"])
        own, published = weir.plan(name), weir.plan(config, *formats)
        for key in (*SIZES, "token_trunk_bytes", "token_expert_bytes"):
            assert own[key] == published[key], (name, key)
        assert [names[name][key] for key in SIZES] == [own[key] for key in SIZES]


def summary(weir, *args):
    return " ".join(weir("plan", *args).stdout.decode().split("\n\n")[0].split())


def test_a_plan_opens_with_plain_sentences(weir, workshop, tmp_path):
    said = summary(weir, workshop.container("linear"), "--prefill", 77)
    assert "It fits in memory" in said
    assert re.search(r"prompt of 77 tokens should take .*, and a 500-token answer .*second", said)
    assert "instead" not in said

    said = summary(weir, "k3", "--budget", "600M", "--drive", tmp_path)
    assert re.match(r"k3 (fits|does not fit) this disk: it takes 98\d.\d GiB", said)
    assert "It does not fit in memory" in said
    named = re.findall(r"(\S+) \(", said.partition("instead")[2])
    assert "granite" in named
    for name in named:
        plan = weir.plan(name, "--budget", "600M", "--drive", tmp_path)
        assert (plan["fits"], plan["fits_disk"], plan["streamed_trunk_bytes"]) == (True, True, 0)

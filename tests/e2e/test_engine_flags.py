"""The engine through its flags: mirrors, fewer experts, speculation, saved counts and budgets."""

import json
import shutil
import sys

import numpy as np
from recipes import LINEAR
from workshop import ids_text, random_ids

IDS = random_ids(24)


def test_a_mirror_changes_no_logit(weir, workshop, tmp_path):
    model = workshop.container("granite")
    mirror = shutil.copytree(model, tmp_path / "mirror")
    assert np.array_equal(
        workshop.logits(model, IDS, "--mirror", mirror), workshop.logits(model, IDS)
    )
    flags = ("--ids", "-", "--mirror", mirror, "--mirror", tmp_path / "nowhere")
    assert "nowhere" in weir("eval", model, *flags, stdin=b"1", status=(0, 1)).stderr


def test_fewer_experts_are_called_lossy(weir, workshop):
    model = workshop.container("granite")
    _, routes = workshop.logits_and_routes(model, IDS, "--active-experts", 2)
    assert {experts.shape[1] for experts, _ in routes.values()} == {2}
    assert "lossy" in weir("eval", model, "--ids", "-", "--active-experts", 2, stdin=b"1").stderr


def test_speculation_changes_no_reply(workshop):
    call = (workshop.container("linear"), [*IDS[:4]] * 6, "--temp", 0, "-n", 40)
    assert workshop.continuation(*call) == workshop.continuation(*call, "--no-speculation")


def test_only_replies_keep_counts_of_experts(weir, workshop, tmp_path):
    def files_after(command, *flags, **env):
        env["HOME"] = str(tmp_path)
        model = workshop.container("granite")
        weir(command, model, "--ids", "-", *flags, stdin=ids_text(IDS), env=env)
        return {str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("*.usage")}

    assert files_after("eval") == files_after("run", "-n", 1, "--no-learn") == set()
    assert files_after("run", "-n", 1, XDG_CACHE_HOME=str(tmp_path / "x")) == {"x/weir/usage"}
    cache = "Library/Caches" if sys.platform == "darwin" else ".cache"
    assert f"{cache}/weir/usage" in files_after("run", "-n", 1)


def test_drafts_take_no_room_from_the_reply(weir, workshop, tmp_path):
    """With one token in the vocabulary, every draft is right."""
    config = {key: value for key, value in LINEAR.items() if not key.endswith("_token_id")}
    (tmp_path / "config.json").write_text(json.dumps(config | {"vocab_size": 1}))
    weir("synth", tmp_path / "config.json", tmp_path / "model")
    floor = weir.plan(tmp_path / "model", "--ctx", 1024)["floor_bytes"]
    flags = ("--budget", floor, "--ctx", 1024, "-n", 1020)
    assert len(workshop.continuation(tmp_path / "model", [0], *flags)) == 1020


def test_the_reference_keeps_all_its_experts(weir, workshop):
    model = workshop.container("granite")
    call = ("eval", model, "--text", "-", "--against", model, "--active-experts", 1)
    assert weir.json(*call, stdin=b"Some text to score.")["kl"] > 1e-6


def test_plan_gives_each_notice_once(weir, workshop):
    for flags in ((), ("--no-forecast",)):
        errors = weir("plan", workshop.container("granite"), "--active-experts", 1, *flags).stderr
        assert errors.count("lossy") == 1


def test_bench_runs_at_the_floor(weir, workshop):
    model = workshop.container("linear")
    floor = weir.plan(model, "--ctx", 160)["floor_bytes"]
    assert weir.json("bench", model, "--budget", floor, "--ctx", 160)["decode_tok_s"] > 0


def test_the_plan_makes_room_for_a_long_prompt(weir, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LINEAR | {"max_position_embeddings": 8192}))
    model, ids = tmp_path / "model", ids_text(random_ids(5000))
    weir("synth", tmp_path / "config.json", model)
    budget = ("--budget", weir.plan(model, "--ctx", 5064)["floor_bytes"])
    assert weir.plan(model, *budget, "--prefill", 5000)["context_size"] > 5000
    weir("run", model, "--ids", "-", "-n", 1, *budget, stdin=ids)
    budget = ("--budget", weir.plan(model)["floor_bytes"])
    for command in ("run", "eval"):
        assert "--ctx" in weir.error(command, model, "--ids", "-", *budget, stdin=ids)

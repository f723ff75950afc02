"""The models folder: names for MODEL, asking before a download, list, rm, and the known answer."""

import contextlib
import fcntl
import json
import os
import pty
import shutil
import subprocess

import pytest
from mock_hub import REPO, Reply
from pulling import leave_alone, on_weights
from reciter import make_reciter
from small_tokenizer import END

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


@pytest.fixture
def models(tmp_path):
    return tmp_path / "my models é"


@pytest.fixture
def env(hub, models):
    return hub.environment(WEIR_MODELS=str(models))


@pytest.fixture
def paris(workshop, tmp_path):
    return make_reciter(workshop, tmp_path, [*b"Paris.", END])


def answered(weir, env, answer, *args):
    """Runs with a terminal for questions. Returns the exit status, what was shown, and stdout."""
    ours, theirs = pty.openpty()
    with weir.start(*args, env=env, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        os.close(theirs)
        os.write(ours, answer)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other side has closed
            while piece := os.read(ours, 4096):
                shown += piece
        output = process.stdout.read()
    os.close(ours)
    return process.returncode, shown.decode(), output


def test_the_default_folder(weir, hub, tmp_path):
    hub.files = {"config.json": b"{}"}
    for variable, under in (
        ("WEIR_MODELS", ""),
        ("XDG_DATA_HOME", "weir/models"),
        ("HOME", ".local/share/weir/models"),
    ):
        env = hub.environment(**{variable: str(tmp_path)})
        assert weir.json("pull", REPO, "--raw", env=env)["path"] == str(tmp_path / under / REPO)
        assert (tmp_path / under / REPO / "config.json").exists()


def test_a_short_name_brings_its_format_and_every_spelling_finds_it(weir, workshop, hub, env):
    hub.repo = GRANITE
    hub.publish(workshop.checkpoint("granite"))
    planned = weir.json("plan", GRANITE, "--experts", 4, "--trunk", 8, "--no-forecast", env=env)
    assert hub.bytes_asked() == 0
    path = weir.json("pull", "granite", "--no-smoke", env=env)["path"]
    info = weir.json("info", path)
    assert (info["expert_format"], info["trunk_format"]) == ("trellis4", "int8")
    assert planned["token_expert_bytes"] == weir.plan(path)["token_expert_bytes"]

    hub.requests = []
    page = f"https://huggingface.co/{GRANITE}"
    for name in ("granite", "Granite", GRANITE, GRANITE.upper(), page, f"{page}/tree/main"):
        assert weir.json("info", name, env=env) == info
    for line in (
        "plan granite --no-forecast",
        "run granite hi -n 1",
        "chat granite",
        "verify granite",
        "tokenize granite hi",
        "eval granite --text - --against granite",
    ):
        weir(*line.split(), env=env, stdin=b"" if "chat" in line else b"some text")
    assert not hub.requests


def test_a_path_wins_over_a_name(weir, workshop, hub, env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(workshop.container("llama"), "k3")
    assert weir.json("info", "k3", env=env)["family"] == "llama"
    assert "pull" not in weir.error("run", "k3/slip", "hi", "--yes", env=env)
    assert "did you mean kimi-linear" in weir.error("run", "Kimi-Linear-48B", "hi", env=env)
    assert not hub.requests


def test_a_name_needs_no_owner_unless_two_have_it(weir, env, models, paris):
    shutil.copytree(paris, models / "one/Model.weir")
    assert weir("run", "model", "hi", "--temp", 0, env=env).stdout == b"Paris.\n"
    shutil.copytree(paris, models / "two/model.weir")
    for command in ("info", "rm"):
        assert "one/Model or two/model" in weir.error(command, "model", env=env)
    weir("rm", "one/model", env=env)
    (models / "two/model.weir/unfinished").touch()
    assert "weir pull two/model" in weir.error("info", "model", env=env)
    weir("rm", "model", env=env)
    assert not list(models.iterdir())


def put_in_cache(cache, repo, files, commit="a1" * 20, branch="main"):
    """As `hf download` lays files out. Returns the snapshot."""
    folder = cache / f"models--{repo.replace('/', '--')}"
    for part in ("blobs", "refs", f"snapshots/{commit}"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    if branch:
        (folder / "refs" / branch).write_text(commit)
    for i, file in enumerate(files):
        shutil.copy(file, folder / f"blobs/{commit}{i}")
        (folder / "snapshots" / commit / file.name).symlink_to(f"../../blobs/{commit}{i}")
    return folder / "snapshots" / commit


def test_the_hubs_cache_is_found_as_its_own_client_finds_it(weir, workshop, tmp_path):
    env = {}
    for variable, under in (
        ("HOME", ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HF_HOME", "hub"),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HUB_CACHE", ""),
    ):
        env[variable] = str(tmp_path / variable)
        assert "weir pull" in weir.error("info", REPO, env=env)
        put_in_cache(tmp_path / variable / under, REPO, workshop.checkpoint("llama").iterdir())
        assert weir.json("info", REPO, env=env)["family"] == "llama"


def test_a_model_in_the_hubs_cache_runs_and_converts(weir, workshop, hub, env, tmp_path):
    env["HF_HUB_CACHE"] = str(tmp_path)
    granite, llama = (list(workshop.checkpoint(name).iterdir()) for name in ("granite", "llama"))
    put_in_cache(tmp_path, GRANITE, llama, "0" * 40, branch=None)
    assert weir.json("info", "granite", env=env)["family"] == "llama"
    snapshot = put_in_cache(tmp_path, GRANITE, granite)
    for name in ("granite", GRANITE.upper(), GRANITE.split("/")[1]):
        assert weir.json("info", name, env=env) == weir.json("info", snapshot)
    weir("run", "granite", "hi", "-n", 1, env=env)
    weir("convert", "granite", tmp_path / "converted", env=env)
    assert weir.json("info", tmp_path / "converted")["family"] == "granitemoe"
    assert "weir list" in weir.error("rm", "granite", env=env)
    assert not hub.requests
    assert "already in Hugging Face's cache" in weir.error("pull", "granite", env=env)

    for shard in snapshot.glob("*.safetensors"):
        shard.unlink()
        assert "weir pull granite" in weir.error("info", "granite", env=env)


def test_a_download_needs_consent(weir, hub, env, models, paris):
    hub.publish(paris)
    for command in ("run", "chat", "info"):
        assert f"weir pull {REPO}" in weir.error(command, REPO, env=env, stdin=b"y\n")
    assert not hub.requests
    for answer in (b"\n", b"no\n", b"\x04"):
        status, shown, _ = answered(weir, env, answer, "run", REPO, "hi")
        assert status == 1
        assert "is a download of 1." in shown
    assert not hub.gave_weights()
    assert not models.exists()
    assert answered(weir, env, b" Y\n", "run", REPO, "hi", "--temp", 0)[::2] == (0, b"Paris.\n")
    weir("rm", REPO, env=env)
    assert weir("run", REPO, "hi", "--temp", 0, "--yes", env=env).stdout == b"Paris.\n"


def test_list_and_rm(weir, workshop, hub, env, models):
    def listed():
        return [(m["repo"], m["raw"], m["state"]) for m in weir.json("list", env=env)["models"]]

    assert listed() == []
    hub.publish(workshop.checkpoint("llama"))
    weir("pull", REPO, "--no-smoke", env=env)
    hub.tamper = on_weights(lambda reply: Reply(404))
    weir.error("pull", REPO, "--raw", env=env)
    hub.tamper = leave_alone
    (models / "photos/2024").mkdir(parents=True)
    assert listed() == [(REPO, False, "ready"), (REPO, True, "unfinished")]
    entry = weir.json("list", env=env)["models"][0]
    assert entry["disk_bytes"] == sum(p.stat().st_size for p in (models / f"{REPO}.weir").iterdir())
    assert weir("list", env=env).stdout.decode().count(REPO) == 2

    for other in ("k3", "photos", "photos/2024", "owner", "..", models, workshop.container("k3")):
        assert "weir list" in weir.error("rm", REPO, other, env=env)
    assert answered(weir, env, b"n\n", "rm", REPO)[0] == 1
    assert len(listed()) == 2
    assert answered(weir, env, b"y\n", "rm", entry["path"])[0] == 0
    assert "partly downloaded" in weir.error("info", REPO, env=env)
    weir("pull", REPO, "--raw", "--no-smoke", env=env)
    weir("run", REPO, "hi", "-n", 1, env=env)
    weir("rm", REPO, env=env)
    assert [path.name for path in models.iterdir()] == ["photos"]


def test_rm_spares_what_a_link_leads_to_and_what_is_being_written(weir, env, models, paris):
    (models / "owner").mkdir(parents=True)
    (models / f"{REPO}.weir").symlink_to(paris)
    handle = os.open(paris, os.O_RDONLY)
    fcntl.flock(handle, fcntl.LOCK_EX)
    assert "writing" in weir.error("rm", REPO, env=env)
    os.close(handle)
    assert "only the link" in weir("rm", REPO, env=env).stderr
    weir("verify", paris)


def test_the_known_answer(weir, workshop, hub, env, paris):
    assert b"known answer" in weir("verify", paris, "--smoke").stdout
    hub.publish(paris)
    assert weir.json("pull", REPO, env=env)["smoke"] == "passed"
    weir("rm", REPO, env=env)

    hub.publish(workshop.checkpoint("llama"))
    done = weir("pull", REPO, "--json", env=env)
    assert json.loads(done.stdout)["smoke"] == "failed"
    assert "does not answer Paris" in done.stderr
    assert "does not answer Paris" in weir.error("verify", REPO, "--smoke", env=env)


def test_a_model_without_a_tokenizer_is_run_but_not_asked(weir, workshop, tmp_path):
    weir("synth", workshop.checkpoint("llama") / "config.json", tmp_path / "random")
    done = weir("verify", tmp_path / "random", "--smoke")
    assert "no tokenizer" in done.stderr
    assert b"known answer" not in done.stdout

"""pull, against a mock hub that misbehaves as networks do."""

import itertools
import json
import signal
import subprocess
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from mock_hub import REPO, MockHub, Reply
from workshop import digests

MIB = 1 << 20
BIG = "big.safetensors"


@pytest.fixture
def hub():
    made = MockHub()
    made.files = {
        BIG: np.random.default_rng(0).bytes(13 * MIB + 5),
        "sub folder/é #1?.txt": b"text",
        "empty": b"",
    }
    yield made
    made.close()


def environment(hub, **more):
    return {"HF_ENDPOINT": f"{hub.url}/", "HF_TOKEN": "", "no_proxy": "*"} | more


@pytest.fixture
def pull(weir, hub, tmp_path):
    def call(*flags, status=0, **env):
        return weir(
            "pull", REPO, tmp_path / "out", *flags, status=status, env=environment(hub, **env)
        )

    return call


def saved(folder):
    names = digests(folder).keys() - {".weir-commit"}
    return {name: (folder / name).read_bytes() for name in names}


def without_provenance(folder):
    files = digests(folder)
    del files["manifest.json"]
    return files


def bytes_asked(hub):
    return sum(r.range[1] + 1 - r.range[0] for r in hub.requests if r.reads_weights)


def on_weights(change, times=None, beyond=0):
    """Tampers with the first `times` reads of weights from byte `beyond` on, or with all."""
    counter = itertools.count()

    def tamper(request, reply):
        if request.reads_weights and request.range[0] >= beyond:
            return change(reply) if times is None or next(counter) < times else None
        return None

    return tamper


def with_headers(**headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda reply: replace(reply, headers=reply.headers | named)


@pytest.mark.parametrize("lists_sizes", [True, False])
def test_pull_gives_the_bytes_of_convert(weir, workshop, hub, pull, tmp_path, lists_sizes):
    hub.publish(workshop.checkpoint("k3"))
    hub.lists_sizes = lists_sizes
    assert pull("--experts", 4).stdout.decode() == f"{tmp_path / 'out'}\n"
    want = workshop.container("k3", "--experts", 4)
    assert without_provenance(tmp_path / "out") == without_provenance(want)
    info = weir.json("info", tmp_path / "out")
    assert (info["source"], info["revision"]) == (REPO, hub.commit)
    # Hundreds of tensors, but one request for each small shard.
    assert sum(request.reads_weights for request in hub.requests) == 3


def test_raw_reads_each_byte_once_over_few_connections(hub, pull, tmp_path):
    hub.files[BIG] *= 6
    pull("--raw", "--revision", "refs/pr/1")
    assert saved(tmp_path / "out") == hub.files
    assert bytes_asked(hub) == len(hub.files[BIG])
    assert sum(r.at_hub and r.path.endswith(BIG) for r in hub.requests) == 1
    assert len({r.port for r in hub.requests if r.reads_weights}) <= 8


def test_the_token_goes_only_to_the_hub(hub, pull):
    hub.token = "hf_secret"
    message = pull("--raw", status=1).stderr
    assert "HF_TOKEN" in message
    assert "restricted" in message
    assert "hf_secret" not in pull("--raw", HF_TOKEN="hf_secret\n").stderr
    assert {r.token for r in hub.requests if not r.at_hub} == {None}
    assert "HF_TOKEN" in pull("--raw", status=2, HF_TOKEN="a\r\nX-Other: b").stderr


PASSING_FAULTS = {
    "dropped": lambda reply: replace(reply, cut_at=len(reply.body) // 3),
    "dropped at once": lambda reply: replace(reply, cut_at=0),
    "server error": lambda reply: Reply(503, b"busy"),
    "range ignored": lambda reply: Reply(200, b"x" * 13 * MIB),
    "wrong range": lambda reply: Reply(206, b"x" * 9, {"Content-Range": "bytes 7-15/13631493"}),
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_gives_the_right_bytes(hub, pull, tmp_path, fault):
    hub.tamper = on_weights(PASSING_FAULTS[fault], times=2)
    pull("--raw")
    assert saved(tmp_path / "out") == hub.files


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (PASSING_FAULTS["range ignored"], "ignores"),
        (PASSING_FAULTS["wrong range"], "wrong range"),
        (with_headers(ETag='"another"'), "ETag"),
        (lambda reply: Reply(404), "404"),
        (lambda reply: Reply(302, headers={"Location": "?signature=1"}), "too many"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lasting_fault_is_loud(hub, pull, tmp_path, change, named):
    hub.tamper = on_weights(change, beyond=1)
    message = pull("--raw", status=1).stderr
    assert BIG in message
    assert named in message
    assert not (tmp_path / "out" / BIG).exists()


def test_retry_after_is_obeyed(hub, pull):
    hub.tamper = on_weights(lambda reply: Reply(429, headers={"Retry-After": 2}), times=1)
    assert "HTTP 429; trying again in 2 s" in pull("--raw").stderr


def test_an_expired_address_is_renewed(hub, pull, tmp_path):
    hub.tamper = on_weights(lambda reply: setattr(hub, "signature", "2"), times=1)
    pull("--raw")
    assert saved(tmp_path / "out") == hub.files
    assert hub.requests[-1].query.get("signature") != ["1"]


def test_raw_resumes_within_a_file_and_one_commit(hub, pull, tmp_path):
    hub.tamper = on_weights(lambda reply: Reply(404), beyond=8 * MIB)
    pull("--raw", status=1)
    kept = (tmp_path / "out" / f"{BIG}.weir-partial").stat().st_size
    assert kept >= 4 * MIB
    commit, hub.commit, hub.tamper = hub.commit, "1" * 40, lambda *_: None
    assert f"--revision {commit}" in pull("--raw", status=1).stderr
    hub.commit, hub.requests = commit, []
    pull("--raw")
    assert saved(tmp_path / "out") == hub.files
    assert bytes_asked(hub) == len(hub.files[BIG]) - kept


def test_raw_leaves_others_files_alone(hub, pull, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "empty").write_text("mine")
    assert "another OUT" in pull("--raw", status=1).stderr
    assert saved(tmp_path / "out") == {"empty": b"mine"}


def test_ctrl_c_ends_a_stalled_download(weir, workshop, hub, pull, tmp_path):
    hub.publish(workshop.checkpoint("k3"))
    release = threading.Event()
    hub.tamper = on_weights(lambda reply: release.wait() and None)
    out, env = tmp_path / "out", environment(hub)
    with weir.start("pull", REPO, out, env=env, stderr=subprocess.PIPE) as process:
        while not any(request.reads_weights for request in hub.requests):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    release.set()
    pull()
    assert without_provenance(out) == without_provenance(workshop.container("k3"))


@pytest.mark.parametrize("name", ["../escaped", "{tmp}/escaped", "a/../../escaped", "a//b", "a\\b"])
def test_a_name_that_leaves_the_folder_is_refused(hub, pull, tmp_path, name):
    hub.files[name.format(tmp=tmp_path)] = b"x"
    assert "leave its folder" in pull("--raw", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_dry_run_fetches_no_weights(weir, workshop, hub, pull, tmp_path):
    source = workshop.checkpoint("k3")
    hub.publish(source)
    got = json.loads(pull("--dry-run", "--json").stdout)
    assert got["download_bytes"] == sum(
        path.stat().st_size for path in source.glob("*.safetensors")
    )
    assert got["disk_bytes"] == weir.plan(source / "config.json")["disk_bytes"]
    assert bytes_asked(hub) == 0
    assert not list(tmp_path.iterdir())


def test_the_default_folder(weir, hub, tmp_path):
    for variable, under in (("XDG_DATA_HOME", ""), ("HOME", ".local/share")):
        env = environment(hub, XDG_DATA_HOME="") | {variable: str(tmp_path)}
        folder = tmp_path / under / "weir/models" / REPO
        assert weir.json("pull", REPO, "--raw", env=env)["path"] == str(folder)
        assert saved(folder) == hub.files


def test_what_is_not_there_is_named(workshop, hub, pull):
    assert "Invalid rev id: v9" in pull("--revision", "v9", status=1).stderr
    assert "config.json" in pull(status=1).stderr
    hub.publish(workshop.checkpoint("k3"))
    del hub.files["model-00002-of-00003.safetensors"]
    assert "model-00002-of-00003.safetensors" in pull(status=1).stderr
    hub.tamper = lambda *_: Reply(200, b"<html>Sign in to this network</html>")
    assert "not a listing" in pull(status=1).stderr
    assert "HF_ENDPOINT" in pull(status=2, HF_ENDPOINT="not an address").stderr

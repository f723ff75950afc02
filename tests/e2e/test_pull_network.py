"""pull --raw, against a mock hub that misbehaves as networks do."""

import json
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from mock_hub import MIB, Reply
from program import UNDER_WINE
from pulling import flipped, leave_alone, on_weights, running, saved, wait_for

BIG = "big.safetensors"
ODD = "é #1%.txt" if UNDER_WINE else "é #1?.txt"
FILES = {
    BIG: np.random.default_rng(0).bytes(13 * MIB + 5),
    f"sub folder/{ODD}": b"text",
    "empty": b"",
}


@pytest.fixture(autouse=True)
def published(hub):
    hub.files = dict(FILES)


def with_headers(**headers):
    return lambda reply: replace(reply, headers=reply.headers | headers)


def test_each_byte_is_read_once_over_few_connections(hub, pull, out):
    hub.files[BIG] *= 6
    pull("--raw", "--revision", "refs/pr/1")
    assert saved(out) == hub.files
    assert hub.bytes_asked() == len(hub.files[BIG])
    assert sum(r.at_hub and r.path.endswith(BIG) for r in hub.requests) == 1
    assert len({r.port for r in hub.requests if r.reads_weights}) <= 8


def test_an_expiry_costs_one_request_to_the_hub(hub, pull, out):
    hub.files[BIG] *= 10
    expired = hub.expire_every(10)
    pull("--raw")
    assert saved(out) == hub.files
    assert len(expired) >= 3
    asked = [r.method for r in hub.requests if r.at_hub and r.path.endswith(BIG)]
    assert asked == ["HEAD"] * (1 + len(expired))


def test_a_mirror_may_sign_its_addresses_for_one_method(hub, pull, out):
    hub.binds = lambda request: request.method
    pull("--raw")
    assert saved(out) == FILES


def test_a_stale_token_is_tried_once(hub, pull, out):
    hub.revoked_token, hub.token = "hf_old", "hf_secret"
    assert "invalid token in HF_TOKEN" in pull("--raw", status=1, HF_TOKEN="hf_old").stderr
    hub.token, hub.requests = None, []
    assert pull("--raw", HF_TOKEN="hf_old").stderr.count("refused the token in HF_TOKEN") == 1
    assert saved(out) == FILES
    assert sum(bool(r.token) for r in hub.requests) == 1


def test_the_token_goes_only_to_the_hub(hub, pull):
    hub.token = "hf_secret"
    message = pull("--raw", status=1).stderr
    assert all(word in message for word in ("gated", "HF_TOKEN", "restricted"))
    message = pull("--raw", status=1, HF_TOKEN="hf_other").stderr
    assert "the token in HF_TOKEN" in message
    assert "hf_other" not in message
    assert "hf_secret" not in pull("--raw", HF_TOKEN="hf_secret\n").stderr
    assert {r.token for r in hub.requests if not r.at_hub} == {None}
    assert "HF_TOKEN" in pull("--raw", status=2, HF_TOKEN="a\r\nX-Other: b").stderr


def test_tokens_are_found_in_the_order_of_the_hubs_own_client(hub, pull, tmp_path):
    places = [
        ("HOME", str(tmp_path), ".cache/huggingface/token", "utf-8"),
        ("XDG_CACHE_HOME", str(tmp_path / "x"), "x/huggingface/token", "utf-8-sig"),
        ("HF_HOME", "~/h", "h/token", "utf-16"),
        ("HF_TOKEN_PATH", "$HOME/t", "t", "utf-8"),
        ("HUGGING_FACE_HUB_TOKEN", "HUGGING_FACE_HUB_TOKEN", None, None),
        ("HF_TOKEN", "HF_TOKEN", None, None),
    ]
    env = {}
    for variable, value, file, encoding in places:
        env[variable] = value
        if file:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(f"{variable}\r\n", encoding)
        pull("--raw", "--dry-run", **env)
        assert hub.requests[-1].token == f"Bearer {variable}"
    pull("--raw", "--dry-run", **env, HF_HUB_DISABLE_IMPLICIT_TOKEN="True")
    assert hub.requests[-1].token is None


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_a_proxy_is_used_unless_the_host_is_excepted(hub, pull, out, variable):
    env = {variable: hub.store_url, "no_proxy": "", "NO_PROXY": ""}
    pull("--raw", **env)
    assert saved(out) == FILES
    assert all(request.proxied for request in hub.requests)
    if UNDER_WINE:
        env["no_proxy"] = "127.0.0.1"  # on Windows, the two are one variable
    pull("--raw", **env | {"NO_PROXY": "127.0.0.1"})
    assert not hub.requests[-1].proxied


def test_offline_mode_asks_nothing(hub, pull):
    assert "HF_HUB_OFFLINE" in pull("--raw", status=1, HF_HUB_OFFLINE="yes").stderr
    assert not hub.requests


PASSING_FAULTS = {
    "dropped": lambda reply: replace(reply, cut_at=len(reply.body) // 3),
    "dropped at once": lambda reply: replace(reply, cut_at=0),
    "server error": lambda reply: Reply(503, b"busy"),
    "range ignored": lambda reply: Reply(200, FILES[BIG]),
    "wrong range": lambda reply: Reply(206, b"x" * 9, {"Content-Range": "bytes 7-15/13631493"}),
    "a flipped bit": flipped,
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_gives_the_right_bytes(hub, pull, out, fault):
    hub.tamper = on_weights(PASSING_FAULTS[fault], times=2)
    pull("--raw")
    assert saved(out) == FILES


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (PASSING_FAULTS["range ignored"], "ignores"),
        (PASSING_FAULTS["wrong range"], "wrong range"),
        (with_headers(ETag='"another"'), "ETag"),
        (flipped, "SHA-256"),
        (lambda reply: Reply(404), "404"),
        (lambda reply: Reply(302, headers={"Location": "?signature=1"}), "too many"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lasting_fault_is_loud(weir, hub, pull, out, change, named):
    hub.tamper = on_weights(change, beyond=1)
    message = pull("--raw", status=1).stderr
    assert BIG in message
    assert named in message
    assert not (out / BIG).exists()
    assert "unfinished" in weir.error("info", out)
    hub.tamper = leave_alone
    pull("--raw")
    assert saved(out) == FILES


@pytest.mark.parametrize("lists_blobs", [True, False])
def test_a_small_file_is_checked_against_its_git_id(hub, pull, lists_blobs):
    hub.lists_blobs = lists_blobs
    hub.tamper = lambda request, reply: flipped(reply) if reply.body == b"text" else None
    assert f"{ODD} does not match the hub's hash (git" in pull("--raw", status=1).stderr


def test_a_hub_without_hashes_gets_a_notice(hub, pull, out):
    hub.states_hashes = False
    assert "no hash for 3 of the files" in pull("--raw").stderr
    assert saved(out) == FILES


@pytest.mark.parametrize("headers", [{"Retry-After": 2}, {"RateLimit": '"resolvers";r=0;t=1'}])
def test_a_rate_limit_is_obeyed(hub, pull, headers):
    hub.tamper = on_weights(lambda reply: Reply(429, headers=headers), times=1)
    assert "HTTP 429; trying again in 2 s" in pull("--raw").stderr


def test_a_suspend_is_survived_and_sleep_is_held_off(weir, hub, out, stubs):
    """On waking, every connection is dead and every signed address has expired."""
    woken, awake = threading.Event(), stubs / "awake"
    awake.unlink(missing_ok=True)
    hub.tamper = on_weights(lambda reply: replace(reply, cut_at=99, wait=woken.wait), beyond=1)
    with running(weir, hub, out, "--raw") as process:
        wait_for(lambda: hub.bytes_asked() == len(FILES[BIG]) and awake.exists(), process)
        process.send_signal(signal.SIGSTOP)
        hub.tamper, hub.signature = leave_alone, "2"
        woken.set()
        process.send_signal(signal.SIGCONT)
        assert process.wait(300) == 0
    assert saved(out) == FILES


def test_a_second_pull_is_locked_out_and_a_kill_frees_everything(weir, hub, pull, out, stubs):
    release, awake = threading.Event(), stubs / "awake"
    awake.unlink(missing_ok=True)
    hub.tamper = on_weights(lambda reply: replace(reply, wait=release.wait))
    with running(weir, hub, out, "--raw") as process:
        wait_for(lambda: hub.bytes_asked() and awake.exists(), process)
        assert "another pull" in pull("--raw", status=1).stderr
        assert awake.exists()
        process.kill()
    release.set()
    wait_for(lambda: not awake.exists())
    pull("--raw", "--allow-sleep")
    assert saved(out) == FILES


def interrupt(hub, pull, out):
    """Leaves the first two blocks of the large file."""
    partial = out / f"{BIG}.weir-partial"

    def are_written():
        wait_for(lambda: partial.exists() and partial.stat().st_size == 8 * MIB)

    hub.tamper = on_weights(lambda reply: Reply(404, wait=are_written), beyond=8 * MIB)
    pull("--raw", status=1)
    hub.tamper, hub.requests = leave_alone, []
    return partial


def test_it_resumes_within_a_file_at_the_commit_that_it_pinned(hub, pull, out):
    interrupt(hub, pull, out)
    pinned = hub.push({BIG: b"other weights"})
    assert f"--revision {pinned}" in pull("--raw", "--revision", hub.commit, status=1).stderr
    assert "--raw" in pull(status=1).stderr
    assert json.loads(pull("--raw", "--json").stdout)["revision"] == pinned
    assert saved(out) == FILES
    assert hub.bytes_asked() == len(FILES[BIG]) - 8 * MIB


def test_what_an_earlier_run_wrote_is_hashed_too(hub, pull, out):
    with interrupt(hub, pull, out).open("r+b") as partial:
        partial.write(b"rot")
    assert "arrived damaged" in pull("--raw").stderr
    assert saved(out) == FILES


def test_files_that_are_there_are_kept_if_right_and_never_overwritten(hub, pull, out):
    out.mkdir()
    mine = {BIG: FILES[BIG][::-1]}
    (out / BIG).write_bytes(mine[BIG])
    assert "another OUT" in pull("--raw", status=1).stderr
    assert saved(out) == mine
    (out / BIG).write_bytes(FILES[BIG])
    pull("--raw")
    assert saved(out) == FILES
    assert hub.bytes_asked() == 0


@pytest.mark.parametrize("name", ["../escaped", "{tmp}/escaped", "a/../../escaped", "a//b", "a\\b"])
def test_a_name_that_leaves_the_folder_is_refused(hub, pull, tmp_path, name):
    hub.files[name.format(tmp=tmp_path)] = b"x"
    assert "leave its folder" in pull("--raw", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_what_is_not_there_is_named(hub, pull):
    assert "Invalid rev id: v9" in pull("--revision", "v9", status=1).stderr
    assert "config.json" in pull(status=1).stderr
    hub.tamper = lambda *_: Reply(200, b"<html>Sign in to this network</html>")
    assert "not a listing" in pull(status=1).stderr
    assert "HF_ENDPOINT" in pull(status=2, HF_ENDPOINT="not an address").stderr

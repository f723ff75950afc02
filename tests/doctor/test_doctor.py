"""`weir doctor`: each check passes here and fails with its fault, and no secret is told."""

import getpass
import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest
from program import Program

pytestmark = pytest.mark.plain  # a sanitizer's memory is outside the budget

CHECKS = ["memory", "reads", "kernels", "threads", "gpu"]
HOME = "Ada King Lovelace"


@pytest.fixture
def home(tmp_path):
    (tmp_path / HOME).mkdir()
    return tmp_path / HOME


@pytest.fixture
def faulty(weir, home):
    if sys.platform != "linux":
        pytest.skip("the faults need a GNU-style linker")
    return Program(weir.path.parent / "tests/doctor/faults", home)


def assert_nothing_private(done, home):
    text = done.stdout.decode() + done.stderr
    words = set(re.findall(r"[\w.-]+", text))
    assert not words & {getpass.getuser(), socket.gethostname(), *HOME.split(), *home.parts}
    assert not re.search(r"[/\\]", re.sub(r"DIR/\S*|iB/s", "", text))
    assert not re.search(r"[0-9a-f]{12}", text)
    assert not any(home.iterdir())


def findings(done):
    rows = json.loads(done.stdout)["checks"]
    assert [row["name"] for row in rows] == CHECKS
    return {row["name"]: f"{row['result']}: {row['detail']}" for row in rows}


def test_this_machine_is_well(weir, home):
    done = Program(weir.path, home)("doctor")
    heading, *lines = done.stdout.decode().splitlines()
    assert weir.json("version")["version"] in heading
    results = dict(line.split()[:2] for line in lines)
    assert list(results) == CHECKS
    assert [results[name] for name in ("memory", "kernels", "threads")] == ["ok"] * 3
    assert results["reads"] == "ok" or "does not allow direct reads" in lines[1]
    assert_nothing_private(done, home)


@pytest.mark.parametrize(
    ("faults", "want"),
    [
        (
            "leak buffered float race",
            {
                "memory": "failed: the process took",
                "reads": "warning: DIR/large does not allow direct reads",
                "kernels": "failed: .* by 1.0e-03 in float32",
                "threads": "failed: threads or batching changed",
            },
        ),
        (
            "hoard int8",
            {
                "memory": "failed: the cache shrank",
                "reads": "ok|warning",
                "kernels": r"failed: .*e-0[67] in float32, \d.\de-01 in int8",
                "threads": "ok",
            },
        ),
        ("rot nan", {"reads": "failed: DIR/large/.*bad checksum", "kernels": "failed: .* by inf"}),
        ("full", dict.fromkeys(CHECKS[:4], "failed: cannot create DIR/.*No space left")),
    ],
)
def test_each_fault_is_found(faulty, home, faults, want):
    flags = ("--json", "--threads", 2, "--gpu", "off")
    done = faulty("doctor", *flags, env={"FAULTS": faults}, status=1)
    found = findings(done)
    for name, pattern in want.items():
        assert re.match(pattern, found[name]), found
    assert_nothing_private(done, home)


def test_a_path_that_is_not_the_drives_is_hidden_too(weir, home):
    done = Program(weir.path, home)("doctor", "--json", env={"TMPDIR": f"{home}/a b"}, status=1)
    assert findings(done)["kernels"] == "failed: cannot create a file"
    assert_nothing_private(done, home)


def test_scalar_kernels_warn_and_a_named_gpu_must_be_there(weir):
    found = findings(weir("doctor", "--json", "--kernels", "scalar", "--gpu", "none", status=1))
    assert found["kernels"].startswith("warning")
    assert found["gpu"].startswith("failed")


@pytest.mark.skipif("WEIR_GPU_ALL" not in os.environ, reason="make check-gpu runs it")
@pytest.mark.parametrize(("faults", "want"), [("", "ok"), ("gpu", "failed")])
def test_a_gpu_is_compared_with_the_scalar_kernels(weir, faulty, faults, want):
    name = os.environ.get("WEIR_GPU", "llvmpipe")
    env = {"FAULTS": faults, "LD_LIBRARY_PATH": str(weir.path.parent)}  # for the module
    done = faulty("doctor", "--json", "--gpu", name, env=env, status=1 if faults else 0)
    assert re.match(f"(?i){want}: .*{name}.*agrees with", findings(done)["gpu"])


def test_ctrl_c_leaves_nothing_behind(weir, home):
    with weir.start("doctor", "--drive", home, stdout=subprocess.PIPE) as doctor:
        doctor.stdout.readline()
        assert any(home.iterdir())
        doctor.send_signal(signal.SIGINT)
        doctor.communicate()
    assert doctor.returncode == 130
    assert not any(home.iterdir())


def test_a_drive_must_exist(weir, home):
    assert "--drive" in weir.error("doctor", "--drive", home / "missing", status=2)

"""--prefix-dir: snapshots that outlive the process, and files that must not be trusted."""

import re
import shutil

import pytest
from pictures import picture
from program import MODE_BITS
from towers import PLACEHOLDER, write_tower_checkpoint
from workshop import ids_text, random_ids

A, B = list(random_ids(560, 1)), list(random_ids(20, 2))
SAMPLED = ("-n", 6, "--temp", 1, "--seed", 1)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "deep" / "snapshots"


@pytest.fixture
def ask(weir, folder):
    """Checks the reply against a cold run's, and gives the tokens reused and the notices."""

    def run(model, ids, *flags):
        call = ("run", model, "--ids", "-", *SAMPLED, *flags)
        done = weir(*call, "--prefix-dir", folder, stdin=ids_text(ids))
        assert done.stdout == weir(*call, stdin=ids_text(ids)).stdout
        notices = "".join(re.findall(r"weir: .*snapshot.*", done.stderr))
        return int(re.search(r"reused (\d+)", done.stderr)[1]), notices

    return run


@pytest.mark.parametrize("name", ["k3", "granite"])
def test_each_run_resumes_from_the_deepest_file(workshop, ask, folder, name):
    model, recurrent = workshop.container(name), name == "k3"
    edited = [*A[:530], (A[530] + 1) % 300, *A[531:]]
    assert ask(model, A) == (0, "")
    assert ask(model, A + B) == (560, "")
    assert ask(model, A) == (560 if recurrent else 559, "")
    assert ask(model, edited) == (512 if recurrent else 530, "")
    assert ask(model, B) == (0, "")
    assert ask(model, A + B + B) == (580, "")
    assert folder.stat().st_mode & MODE_BITS == 0o700
    assert {path.stat().st_mode & MODE_BITS for path in folder.iterdir()} == {0o600}


@pytest.mark.parametrize(
    "name",
    [
        "kimi-k3.1-tiny",
        "deepseek-v3.2-tiny",
        "deepseek-v4-tiny",
        "deepseek-v4.1-tiny",
        "glm-5.3-tiny",
        "glm-5.3-flash-tiny",
        "qwen4_exp-tiny",
        "qwen3_moe-tiny",
        "gpt_oss-tiny",
    ],
)
def test_a_file_holds_all_of_a_familys_state(conformance, ask, name):
    """131 positions end inside a page, a pool and a group of every size."""
    assert ask(conformance(name), A[:131]) == (0, "")
    assert ask(conformance(name), A[:131] + B) == (131, "")


def flip(data, share):
    at = int(share * (len(data) - 1))
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        *[lambda data, share=share: flip(data, share) for share in (0, 0.0005, 0.3, 0.9, 1)],
        lambda data: data[:-1],
        lambda data: b"",
    ],
)
def test_a_damaged_file_is_ignored_and_replaced(workshop, ask, folder, damage):
    model = workshop.container("k3")
    ask(model, B)
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    n_reused, notices = ask(model, B)
    assert (n_reused, "damaged" in notices) == (0, True)
    assert ask(model, B) == (20, "")


def test_a_state_that_outlives_its_extent_is_replaced(workshop, ask, folder):
    model = workshop.container("k3")
    ask(model, B)
    next(folder.glob("*-1.extent")).unlink()
    state = next(folder.glob("*-20.snapshot"))
    state.write_bytes(flip(state.read_bytes(), 0.5))
    assert [ask(model, B) for _ in range(2)] == [(0, ""), (20, "")]


@pytest.mark.parametrize(
    "flags", [("--exact",), ("--active-experts", 1), ("--kernels", "scalar"), ()]
)
def test_a_foreign_file_is_ignored_and_left(weir, workshop, ask, folder, flags):
    if "scalar" in flags and weir.json("version")["kernels"] == "scalar":
        pytest.skip("this CPU has no other kernels")
    model = workshop.container("k3")
    ask(model, B)
    n_reused, notices = ask(model if flags else workshop.container("k3", "--experts", 4), B, *flags)
    assert (n_reused, "another model" in notices) == (0, True)
    assert ask(model, B)[0] == 20


def test_a_foreign_file_under_our_name_is_ignored(workshop, ask, folder):
    model, other = workshop.container("k3"), workshop.container("k3", "--experts", 4)
    ask(other, B)
    theirs = next(folder.glob("*-20.snapshot")).read_bytes()
    shutil.rmtree(folder)
    ask(model, B)
    next(folder.glob("*-20.snapshot")).write_bytes(theirs)
    n_reused, notices = ask(model, B)
    assert (n_reused, "another model" in notices) == (0, True)


def test_the_cap_evicts_only_old_snapshots(workshop, ask, folder):
    model = workshop.container("k3")
    ask(model, B)
    cap = sum(path.stat().st_size for path in folder.iterdir()) * 2
    (folder / "notes.snapshot").write_text("mine")
    for seed in (3, 4):
        ask(model, random_ids(20, seed), "--prefix-dir-size", cap)
    assert sum(path.stat().st_size for path in folder.glob("*-*")) <= cap
    assert ask(model, random_ids(20, 4)) == (20, "")
    assert ask(model, B) == (0, "")
    assert (folder / "notes.snapshot").read_text() == "mine"
    assert "raise the cap" in ask(model, A[:9], "--prefix-dir-size", "1K")[1]


def test_a_file_is_read_once_even_with_no_memory_to_spare(weir, workshop, folder, tmp_path):
    model, text = workshop.container("k3"), "A secret report. " * 10
    (tmp_path / "report").write_text(text)
    floor = weir.plan(model, "--ctx", 256)["floor_bytes"]
    flags = ("--file", tmp_path / "report", "--prefix-dir", folder, "--ctx", 256, "--budget", floor)
    weir("run", model, "Who?", *flags, *SAMPLED)
    errors = weir("run", model, "Summarise.", *flags, *SAMPLED).stderr
    assert int(re.search(r"reused (\d+)", errors)[1]) == len("<user\n" + text)


def test_an_image_is_part_of_the_key(workshop, ask, tmp_path):
    model = workshop.container(write_tower_checkpoint(tmp_path / "model"))
    ids = [1, 2, PLACEHOLDER, 3]
    for seed in (0, 1):
        picture(56, 56, seed=seed).save(tmp_path / f"{seed}.png")
    assert ask(model, ids, "--image", tmp_path / "0.png")[0] == 0
    assert ask(model, ids, "--image", tmp_path / "1.png")[0] == 0
    assert ask(model, [*ids, 4], "--image", tmp_path / "0.png")[0] >= 7

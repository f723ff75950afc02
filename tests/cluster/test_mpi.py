"""weir-mpi under mpirun. With WEIR_ALL_RANKS set, every family runs in every way."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from archives import FOLDER
from gguf_files import write_gguf
from gguf_models import granite
from mock_hub import MockHub
from program import MEASURE
from ranks import ClusterServer, cpu_seconds, cut_shares, pids_by_rank
from serving import Server
from toy_models import make_k3
from workshop import digests, ids_text

pytestmark = pytest.mark.plain
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

IDS = ids_text(range(3, 43))
DENSE = ("qwen3-tiny", "qwen3_5-mtp-tiny")
NAMES = sorted(path.name.removesuffix(".tar.xz") for path in FOLDER.glob("*.tar.xz"))
FAMILIES = [name for name in NAMES if name not in DENSE and not name.startswith("waste")]
WAYS = list(itertools.product((2, 3, 4), ("whole", "shares"), ("off", "all")))
CASES = (
    list(itertools.product(FAMILIES, WAYS))
    if os.environ.get("WEIR_ALL_RANKS")
    else [(name, WAYS[5 * i % len(WAYS)]) for i, name in enumerate(FAMILIES)]
)


def logits(program, model, folder, *flags):
    """Of 32 positions in one step, and then 8 in another."""
    out = folder / "logits"
    out.unlink(missing_ok=True)
    program("eval", model, "--ids", "-", "--logits", out, "--batch", 32, *flags, stdin=IDS)
    assert out.stat().st_size
    return out.read_bytes()


@pytest.fixture(scope="module")
def model(workshop):
    return make_k3(workshop, workshop.folder / "clustered-k3")


@pytest.fixture(scope="module")
def shares(weir, model, tmp_path_factory):
    return cut_shares(weir, model, tmp_path_factory.mktemp("shares"), 3)


@pytest.mark.parametrize(("name", "way"), CASES, ids=str)
def test_logits_are_one_machines(weir, ranks, workshop, conformance, tmp_path, name, way):
    count, kind, slicing = way
    whole = workshop.container(conformance(name))
    given = cut_shares(weir, whole, tmp_path, count) if kind == "shares" else whole
    got = logits(ranks(count), given, tmp_path, "--slice-trunk", slicing)
    assert got == logits(weir, whole, tmp_path)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("qwen4_exp-fp8-tiny", ("--trunk", "exact")),
        ("gpt_oss-tiny", ("--exact",)),
        ("waste-kimi-k3-tiny", ("--active-experts", 2)),
        ("qwen3-tiny", ()),
    ],
)
def test_files_in_place_run_too(weir, ranks, conformance, tmp_path, name, flags):
    got = logits(ranks(3), conformance(name), tmp_path, "--slice-trunk", "all", *flags)
    assert got == logits(weir, conformance(name), tmp_path, *flags)


def test_a_gguf_file_runs_too(weir, ranks, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", *granite()[:2])
    assert logits(ranks(2), path, tmp_path, "--slice-trunk", "all") == logits(weir, path, tmp_path)


def test_drafts_are_checked_by_all_ranks(weir, ranks, workshop, conformance, tmp_path):
    whole = workshop.container(conformance("deepseek-v3-mtp-tiny"))
    line = ("--ids", "-", "-n", 24, "--temp", 0)
    wanted = weir("run", whole, *line, "--no-speculation", stdin=IDS).stdout
    shares = cut_shares(weir, whole, tmp_path, 2)
    assert ranks(2)("run", shares, *line, stdin=IDS).stdout == wanted
    heads = [tmp_path / "alone", tmp_path / "together"]
    weir("eval", whole, "--ids", "-", "--draft-logits", heads[0], stdin=IDS)
    ranks(2)("eval", shares, "--ids", "-", "--draft-logits", heads[1], stdin=IDS)
    assert heads[0].read_bytes() == heads[1].read_bytes()


def replies(server):
    def ask(n):
        text = "Tell me about weirs. " * 8 + str(n)
        body = {"messages": [{"role": "user", "content": text}], "max_tokens": 12, "seed": n}
        return server.ask("/v1/chat/completions", body)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, range(4)))
    assert ask(0)["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    return [reply["choices"] for reply in together]


@on_linux
def test_a_server_gives_the_same_replies_and_then_sleeps(weir, ranks, model, shares):
    with Server(weir, model) as alone, ClusterServer(ranks(3), shares) as server:
        assert replies(server) == replies(alone)
        pids = pids_by_rank(server.process)
        time.sleep(0.5)
        before = list(map(cpu_seconds, pids))
        time.sleep(1)
        assert all(cpu_seconds(pid) - was < 0.1 for pid, was in zip(pids, before, strict=True))


def test_a_damaged_share_fails_the_step_by_name(weir, ranks, model, tmp_path):
    shares = cut_shares(weir, model, tmp_path, 2)
    with (shares[1] / "experts-001.safetensors").open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 4096)
    said = ranks(2).error("eval", shares, "--ids", "-", stdin=ids_text(range(200)))
    assert "rank 1 (" in said
    assert "experts-001.safetensors" in said
    assert "bad checksum" in said


@on_linux
@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank_ends_the_job_and_damages_nothing(
    weir, ranks, model, shares, tmp_path, victim
):
    session, before = tmp_path / "session.json", list(map(digests, shares))
    flags = ("--session", session, "-n", 6, "--temp", 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ranks(3).start("chat", shares, *flags, **pipes) as mpirun:
        mpirun.stdin.write(b"Hello again\n" * 200)
        mpirun.stdin.flush()
        while not session.exists() or session.read_text().count("Hello") < 2:
            assert mpirun.poll() is None
            time.sleep(0.005)
        os.kill(pids_by_rank(mpirun)[victim], signal.SIGKILL)
        assert mpirun.wait(30) != 0
    assert list(map(digests, shares)) == before
    kept = json.loads(session.read_text())["messages"]
    kept = kept[: len(kept) // 2 * 2]  # a new question replaces one that has no reply
    weir("chat", model, *flags, stdin=b"Goodbye\n")
    after = json.loads(session.read_text())["messages"]
    assert kept
    assert after[: len(kept)] == kept
    assert len(after) == len(kept) + 2


def test_each_rank_keeps_to_its_own_budget(weir, ranks, tmp_path):
    config = FOLDER.parents[1] / "bench/shapes/granite-moe.json"
    small = json.loads(config.read_text()) | {"num_hidden_layers": 2, "num_local_experts": 64}
    (tmp_path / "config.json").write_text(json.dumps(small))
    weir("synth", tmp_path / "config.json", tmp_path / "whole", "--alias")
    budgets = [200 << 20, 80 << 20]
    own_file = f"{str(tmp_path / 'peak')!r} + os.environ['OMPI_COMM_WORLD_RANK']"
    # mpirun can mix the ranks' output within a line.
    apart = MEASURE.replace("print(", f"sys.stdout = open({own_file}, 'w')\nprint(")
    line = ("--prefill", 256, "--decode", 2, "--ctx", 512, "--slice-trunk", "all", "--json")
    ranks(2, (sys.executable, "-S", "-c", apart))(
        "bench", tmp_path / "whole", "--budget", budgets, *line
    )
    for rank, most in enumerate(budgets):
        assert 0.6 * most < int((tmp_path / f"peak{rank}").read_text()) <= most


def test_ranks_that_differ_are_refused_by_name(weir, ranks, workshop, model, shares):
    line = ("--ids", "-")
    said = ranks(2).error(
        "eval", [model, workshop.container("k3", "--experts", 2)], *line, stdin=IDS
    )
    assert "rank 1 (" in said
    assert "a different model" in said
    said = ranks(2).error("eval", shares, *line, stdin=IDS)
    assert "is share 0/3, and this rank needs 0/2" in said
    assert "the order of their shares" in ranks(3).error("run", shares[::-1], "Hello")


def test_a_change_that_samples_miss_is_refused(weir, ranks, conformance, tmp_path):
    """The last bytes of a tensor of experts differ."""
    original = conformance("granitemoe-tiny")
    changed = shutil.copytree(original, tmp_path / "changed")
    places = json.loads((changed / "model.safetensors.index.json").read_text())["weight_map"]
    name = max(name for name in places if "output_linear" in name or ".experts." in name)
    shard = changed / places[name]
    data = bytearray(shard.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    end = start + json.loads(data[8:start])[name]["data_offsets"][1]
    data[end - 64 : end] = bytes(64)
    shard.write_bytes(data)
    cut, pulled, hub = [], [], MockHub(tmp_path)
    with contextlib.closing(hub):
        hub.publish(original)
        for rank, source in enumerate((original, changed)):
            cut.append(tmp_path / f"cut-{rank}")
            pulled.append(tmp_path / f"pulled-{rank}")
            share = ("--share", f"{rank}/2")
            weir("convert", source, tmp_path / f"whole-{rank}")
            weir("convert", tmp_path / f"whole-{rank}", cut[rank], *share)
            weir("pull", hub.repo, pulled[rank], *share, "--allow-sleep", env=hub.environment())
            hub.push({shard.name: bytes(data)})
    for shares in cut, pulled:
        assert "a different model" in ranks(2).error("eval", shares, "--ids", "-", stdin=IDS)
    ranks(2)("eval", [pulled[0], tmp_path / "whole-0"], "--ids", "-", stdin=IDS)


def test_one_rank_alone_speaks(weir, ranks, model, tmp_path):
    assert ranks(2)("--version").stdout == weir("version").stdout
    assert ranks(2)("run", "--help").stdout.count(b"--slice-trunk") == 1
    assert ranks(2).error("eval", model, "--thread", 1, status=2).count("did you mean") == 1
    assert "'x'" in ranks(2).error("run", model, "Hi", "--threads", [1, "x"], status=2)
    assert ranks(2).error("run", tmp_path / "nothing", "Hi").count("weir: ") == 1
    assert logits(ranks(1), model, tmp_path) == logits(weir, model, tmp_path)

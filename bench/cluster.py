"""Times weir-mpi on simulated machines, and counts what crosses their link.

Each rank has a network namespace, a share, one thread and a throttled drive of its own. Nothing
leaves the namespaces that this makes. It needs Linux, root, Open MPI and iproute2.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Command, describe_run, note, run, run_main, table

SHAPE = ROOT / "bench/shapes/k3-slice.json"
SLICE_LAYERS, K3_LAYERS = 4, 92  # with experts
SCALE = K3_LAYERS / SLICE_LAYERS
NARROW = {
    "hidden_size": 256,
    "routed_expert_hidden_size": 64,
    "num_experts": 16,
    "num_shared_experts": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}
NETWORK = "10.0.0"
INSIDE = "WEIR_BENCH_INSIDE"

# In place of ssh. Its first argument is an address, which also names the namespace and the host.
AGENT = """#!/bin/sh
host=$1; shift
exec ip netns exec "$host" unshare -u sh -c "hostname machine-${host##*.}; $*"
"""


def address(rank: int) -> str:
    return f"{NETWORK}.{rank + 1}"


def make_machines(count: int) -> None:
    """Joins them to a bridge in this process's own namespace, where mpirun runs."""
    lines = [
        "mount -t tmpfs none /run",
        "ip link set lo up",
        "ip link add switch type bridge",
        f"ip address add {NETWORK}.254/24 dev switch",
        "ip link set switch up",
    ]
    for rank in range(count):
        host = address(rank)
        lines += [
            f"ip netns add {host}",
            f"ip link add port{rank} type veth peer name eth0 netns {host}",
            f"ip link set port{rank} master switch up",
            f"ip -n {host} address add {host}/24 dev eth0",
            f"ip -n {host} link set eth0 up",
            f"ip -n {host} link set lo up",
        ]
    for line in lines:
        run(line.split())


def limit_links(count: int, rate: str) -> None:
    """Each machine's, in both directions. A wire allows no burst after it has idled."""
    burst = "3kb" if rate == "1gbit" else "64kb"
    for rank in range(count):
        for prefix, device in (([], f"port{rank}"), (["-n", address(rank)], "eth0")):
            shape = f"root tbf rate {rate} burst {burst} latency 100ms"
            run(["tc", *prefix, "qdisc", "replace", "dev", device, *shape.split()])


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path
    shape: Path = SHAPE

    def model(self, rank: int, count: int) -> Path:
        path = self.folder / f"{self.shape.stem}-{rank}-of-{count}"
        if not path.exists():
            share = ["--share", f"{rank}/{count}"] if count > 1 else []
            run([self.options.weir, "synth", self.shape, path, "--alias", "-q", *share])
        return path

    def time(self, count: int, drive_bytes: float | None, *flags: str | int) -> dict[str, Any]:
        """All the ranks' caches together are as large as one machine's."""
        drive = [f"LD_PRELOAD={self.options.slow_drive}", f"SLOW_DRIVE_BYTES={drive_bytes}"]
        own = ["--json", "-q", "--threads", "1", "--budget", "3G", "--cache", f"{800 // count}M"]
        line: list[str | int | Path] = []
        for rank in range(count):
            program = f"{self.options.weir}-mpi" if count > 1 else self.options.weir
            line += [":", "-np", 1, "--host", address(rank), "env", *(drive if drive_bytes else [])]
            line += [program, "bench", self.model(rank, count), *own, *flags]
        result: dict[str, Any] = json.loads(run([*self.launcher(), *line[1:]]))
        return result

    def launcher(self) -> Command:
        settings = {
            "plm_rsh_agent": str(self.folder / "agent"),
            "plm_rsh_no_tree_spawn": "1",
            "pml": "ob1",
            "btl": "tcp,self",
            "btl_tcp_if_include": f"{NETWORK}.0/24",
            "oob_tcp_if_include": f"{NETWORK}.0/24",
            "rtc": "^hwloc",
        }
        words = [word for name, value in settings.items() for word in ("--mca", name, value)]
        return ["mpirun", "--allow-run-as-root", "--bind-to", "none", *words]


def spread(values: list[float], digits: int) -> str:
    least, median, most = (f"{f(values):.{digits}f}" for f in (min, statistics.median, max))
    return f"{median} ({least} to {most})"


def speed_table(bench: Bench) -> str:
    options = bench.options
    flags = ("--prefill", 0, "--decode", options.tokens)
    rates: dict[int, list[float]] = {count: [] for count in (1, *options.ranks)}
    limit_links(max(options.ranks), "100gbit")
    for _ in range(options.passes):
        for count, values in rates.items():
            note(f"{count} ranks")
            slicing = ("--slice-trunk", "off") if count > 1 else ()
            values.append(bench.time(count, options.drive * 1e6, *flags, *slicing)["decode_tok_s"])
    rows = [
        [str(n), spread([ours / one for ours, one in zip(rates[n], rates[1], strict=True)], 2)]
        for n in options.ranks
    ]
    title = f"One machine decodes {statistics.median(rates[1]):.3f} tokens a second."
    return f"{title}\n\n" + table(["Ranks", "Decode, times one machine's"], rows)


def traffic_table(bench: Bench) -> str:
    rows = []
    for count in bench.options.ranks:
        for rate, slicing in ("100gbit", "off"), ("100gbit", "all"), ("1gbit", "auto"):
            note(f"{count} ranks, --slice-trunk {slicing}")
            limit_links(count, rate)
            got = bench.time(count, None, "--prefill", 0, "--decode", 16, "--slice-trunk", slicing)
            rows.append(
                [
                    str(count),
                    f"{slicing}, at 1 Gb/s" if slicing == "auto" else slicing,
                    f"{got['collectives_per_token'] * SCALE:.0f}",
                    f"{got['link_bytes_per_token'] * SCALE / 1e6:.1f}",
                ]
            )
    header = ["Ranks", "--slice-trunk", "Collectives", "MB"]
    return f"For a token, scaled to K3's {K3_LAYERS} layers:\n\n" + table(header, rows)


def link_table(bench: Bench) -> str:
    """On the real slice, the link's cost is less than the noise in the rest of a step. So this
    keeps the experts' hidden values, nine tenths of the traffic, and shrinks all else."""
    config = json.loads(bench.shape.read_text())
    config["text_config"] |= NARROW
    config["text_config"]["linear_attn_config"]["num_heads"] = 2
    narrow = Bench(bench.options, bench.folder, bench.folder / "narrow.json")
    narrow.shape.write_text(json.dumps(config))
    flags = ("--prefill", 256, "--decode", 64, "--warm", "--slice-trunk", "off")
    rows = []
    for count in bench.options.ranks:
        costs: dict[str, list[float]] = {"decode_tok_s": [], "prefill_tok_s": []}
        for _ in range(bench.options.passes):
            limit_links(count, "100gbit")
            fast = narrow.time(count, None, *flags)
            limit_links(count, "1gbit")
            slow = narrow.time(count, None, *flags)
            for key, values in costs.items():
                values.append((1 / slow[key] - 1 / fast[key]) * SCALE * 1000)
        megabytes = f"{slow['link_bytes_per_token'] * SCALE / 1e6:.1f}"
        rows.append([str(count), megabytes, *(spread(values, 0) for values in costs.values())])
    title = f"What a limit of 1 Gb/s adds to a token, scaled to {K3_LAYERS} layers:"
    return f"{title}\n\n" + table(["Ranks", "MB", "Decode, ms", "In a prompt, ms"], rows)


TABLES = {"speed": speed_table, "traffic": traffic_table, "link": link_table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument(
        "--slow-drive", type=Path, required=True, help="built by make bench-cluster"
    )
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--drive", type=float, default=200, help="MB a second, for each rank")
    parser.add_argument("--tokens", type=int, default=4)
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    options.weir, options.slow_drive = options.weir.resolve(), options.slow_drive.resolve()
    if INSIDE not in os.environ:
        line = ["unshare", "--net", "--mount", sys.executable, *sys.argv]
        os.execvpe(line[0], line, os.environ | {INSIDE: "1"})
    make_machines(max(options.ranks))
    with tempfile.TemporaryDirectory(dir=options.weir.parent) as name:
        bench = Bench(options, Path(name))
        (bench.folder / "agent").write_text(AGENT)
        (bench.folder / "agent").chmod(0o755)
        print(f"Simulated. {describe_run(1)}")
        for key in options.tables:
            print(f"\n{TABLES[key](bench)}", flush=True)


if __name__ == "__main__":
    run_main(main)

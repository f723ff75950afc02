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
    """Each machine's, in both directions."""
    for rank in range(count):
        for prefix, device in (([], f"port{rank}"), (["-n", address(rank)], "eth0")):
            shape = f"root tbf rate {rate} burst 64kb latency 100ms"
            run(["tc", *prefix, "qdisc", "replace", "dev", device, *shape.split()])


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path

    def model(self, rank: int, count: int) -> Path:
        path = self.folder / f"{rank}-of-{count}"
        if not path.exists():
            share = ["--share", f"{rank}/{count}"] if count > 1 else []
            run([self.options.weir, "synth", SHAPE, path, "--alias", "-q", *share])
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


def speed_table(bench: Bench) -> str:
    options = bench.options
    flags = ("--prefill", 0, "--decode", options.tokens, "--slice-trunk", "off")
    ways = [(count, rate) for count in options.ranks for rate in ("100gbit", "1gbit")]
    rates: dict[tuple[int, str], list[float]] = {way: [] for way in ways}
    alone = []
    for _ in range(options.passes):
        alone.append(bench.time(1, options.drive * 1e6, *flags[:4])["decode_tok_s"])
        for count, rate in ways:
            note(f"{count} ranks, {rate}")
            limit_links(count, rate)
            rates[count, rate].append(
                bench.time(count, options.drive * 1e6, *flags)["decode_tok_s"]
            )

    def gain(way: tuple[int, str]) -> str:
        ratios = [together / one for together, one in zip(rates[way], alone, strict=True)]
        return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"

    rows = [[str(n), gain((n, "100gbit")), gain((n, "1gbit"))] for n in options.ranks]
    title = f"One machine decodes {statistics.median(alone):.3f} tokens a second."
    return f"{title}\n\n" + table(["Ranks", "Decode, times one machine's", "At 1 Gb/s"], rows)


def traffic_table(bench: Bench) -> str:
    """Without any throttled drive, so that the link's cost shows."""
    rows = []
    for count in bench.options.ranks:
        for slicing in ("off", "all"):
            flags = ("--prefill", 64, "--decode", 32, "--slice-trunk", slicing)
            note(f"{count} ranks, --slice-trunk {slicing}")
            limit_links(count, "100gbit")
            fast = bench.time(count, None, *flags)
            limit_links(count, "1gbit")
            slow = bench.time(count, None, *flags)
            scale = K3_LAYERS / SLICE_LAYERS
            costs = [1 / slow[key] - 1 / fast[key] for key in ("decode_tok_s", "prefill_tok_s")]
            rows.append(
                [
                    str(count),
                    slicing,
                    f"{fast['collectives_per_token'] * scale:.0f}",
                    f"{fast['link_bytes_per_token'] * scale / 1e6:.1f}",
                    *(f"{cost * scale:.2f}" for cost in costs),
                ]
            )
    header = [
        "Ranks",
        "--slice-trunk",
        "Collectives",
        "MB",
        "Seconds more at 1 Gb/s",
        "In a prompt",
    ]
    return f"For a token, scaled to K3's {K3_LAYERS} layers:\n\n" + table(header, rows)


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
        print(f"Simulated. {describe_run(1)}", speed_table(bench), traffic_table(bench), sep="\n\n")


if __name__ == "__main__":
    run_main(main)

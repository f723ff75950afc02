"""Run one container at rising budgets: speed, peak memory, and where the bytes came from.

Fails if the logits differ between budgets, or if the process's peak memory passes its budget.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import ROOT, BenchError, Command, describe_run, note, run, run_main, table
from plot import plot, size_text

SWEEP = {"prefill": 64, "decode": 16, "checked": 20, "passes": 2}
# A token of the whole K3 reads tens of gigabytes.
WHOLE = {"prefill": 16, "decode": 4, "checked": 3, "passes": 1, "budgets": ["4G", "16G"]}


@dataclass
class Point:
    """All the runs at one budget."""

    budget: int
    plan: dict[str, Any]
    timings: list[dict[str, Any]] = field(default_factory=list)
    logits: str = ""
    peak_bytes: int = 0
    asked_bytes: int = 0  # by read calls, and of those from a drive, as the kernel counts them
    drive_bytes: int = 0

    def best(self, phase: str) -> dict[str, Any]:
        return max(self.timings, key=lambda timing: timing[f"{phase}_tok_s"])

    def rate(self, phase: str) -> float:
        return float(self.best(phase)[f"{phase}_tok_s"])

    def share_of_limit(self, phase: str) -> str:
        timing, key = self.best(phase), "limit" if phase == "decode" else "prefill_limit"
        return f"{self.rate(phase) / timing[f'{key}_tok_s']:.0%} of {timing[key]}"


def io_counters(pid: int) -> dict[str, int]:
    """Waits for a child to end, and reads Linux's counters before it is reaped."""
    if sys.platform != "linux":
        return {}
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    try:
        lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    except OSError:
        return {}
    return {key: int(value) for key, _, value in (line.partition(":") for line in lines)}


def run_at(point: Point, command: Command) -> str:
    """Returns the program's output, and adds what it used to the point."""
    words = [str(word) for word in (*command, "--budget", point.budget)]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as said:
        with subprocess.Popen(words, stdout=out, stderr=said) as child:
            counters = io_counters(child.pid)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        said.seek(0)
        if child.returncode:
            raise BenchError(f"{' '.join(words)} ended with {child.returncode}:\n{said.read()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        point.peak_bytes = max(point.peak_bytes, peak)
        point.asked_bytes += counters.get("rchar", 0)
        point.drive_bytes += counters.get("read_bytes", 0)
        return out.read()


def ask(args: argparse.Namespace, *words: str | int) -> dict[str, Any]:
    return dict(json.loads(run([args.weir, words[0], args.model, *words[1:], "--json"])))


def rising_budgets(plan: dict[str, Any], n_points: int) -> list[int]:
    """From the floor to where all is cached or RAM ends, evenly on a log scale."""
    floor, resident = plan["floor_bytes"], plan["resident_bytes"]
    top = max(floor, min(plan["usable_bytes"], resident + plan["disk_bytes"]))
    budgets = [round(floor * (top / floor) ** (i / (n_points - 1))) for i in range(n_points)]
    return sorted({*budgets, min(resident, top)})


def check_logits(args: argparse.Namespace, points: Sequence[Point], vocab_size: int) -> None:
    """All ids but the last go in one step, as a prompt does, and the last alone, as a reply's."""
    with tempfile.TemporaryDirectory() as folder:
        ids, logits = Path(folder, "ids"), Path(folder, "logits")
        chosen = random.Random(0).choices(range(vocab_size), k=args.checked)
        ids.write_text(" ".join(map(str, chosen)))
        command = [args.weir, "eval", args.model, "--ids", ids, "--logits", logits]
        for point in points:
            note(f"logits at {size_text(point.budget)}")
            run_at(point, [*command, "--batch", max(1, args.checked - 1)])
            with logits.open("rb") as file:
                digest = hashlib.sha256()
                while block := file.read(1 << 20):  # a child's peak starts from this process's
                    digest.update(block)
            point.logits = digest.hexdigest()[:8]


def time_points(args: argparse.Namespace, points: Sequence[Point]) -> None:
    command = [args.weir, "bench", args.model, "--prefill", args.prefill, "--decode", args.decode]
    for number in range(args.passes):
        for point in points:
            note(f"pass {number + 1} at {size_text(point.budget)}")
            point.timings.append(json.loads(run_at(point, [*command, "--json"])))


def worst_slowdown(points: Sequence[Point], phase: str) -> float:
    """The most by which a budget is slower than a smaller one."""
    rates = [point.rate(phase) for point in points]
    return max(1 - rate / max(rates[: i + 1]) for i, rate in enumerate(rates))


def row_of(point: Point) -> list[str]:
    sizes = [point.plan[key] for key in ("budget_bytes", "streamed_trunk_bytes", "cache_bytes")]
    from_drive = point.drive_bytes / max(point.asked_bytes, 1)
    return [
        *map(size_text, [*sizes, point.peak_bytes]),
        *(f"{point.rate(p):.3g} ({point.share_of_limit(p)})" for p in ("prefill", "decode")),
        f"{size_text(point.drive_bytes)} ({from_drive:.1%})" if point.asked_bytes else "unknown",
        point.logits,
    ]


def report(args: argparse.Namespace, source: str, points: Sequence[Point]) -> str:
    header = ["Budget", "Streamed trunk", "Cache", "Peak RSS", "Prefill, tok/s", "Decode, tok/s"]
    header += ["From the drive (of all read)", "Logits' hash"]
    disk_rate = max(timing["disk_bytes_per_s"] for point in points for timing in point.timings)
    return (
        f"{args.model.name} ({source}): {args.prefill} tokens of prefill, then {args.decode} of "
        f"decode; the best of {args.passes}. The drive reads {disk_rate / 1e9:.1f} GB/s. "
        f"{describe_run(points[0].plan['threads'])}\n\n"
        f"{table(header, map(row_of, points))}\n\n"
        f"Against any smaller budget, prefill is at worst {worst_slowdown(points, 'prefill'):.0%} "
        f"slower and decode {worst_slowdown(points, 'decode'):.0%}."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a container")
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--whole", action="store_true", help="a few tokens at 4G and 16G, for K3")
    parser.add_argument("--budgets", nargs="+", metavar="SIZE", help="default: from the floor up")
    parser.add_argument("--points", type=int, default=9, help="how many budgets that is")
    parser.add_argument("--prefill", type=int, metavar="TOKENS")
    parser.add_argument("--decode", type=int, metavar="TOKENS")
    parser.add_argument("--checked", type=int, metavar="TOKENS", help="whose logits are compared")
    parser.add_argument("--passes", type=int)
    parser.add_argument("--plot", type=Path, metavar="SVG")
    parser.set_defaults(**(WHOLE if parser.parse_args().whole else SWEEP))
    args = parser.parse_args()
    if min(args.prefill, args.decode, args.checked, args.passes, args.points - 1) < 1:
        parser.error("counts must be at least 1, and --points at least 2")
    return args


def main() -> None:
    args = parse_arguments()
    info, default = ask(args, "info"), ask(args, "plan")
    budgets = args.budgets or rising_budgets(default, args.points)
    plans = [ask(args, "plan", "--budget", budget) for budget in budgets]
    points = sorted((Point(p["budget_bytes"], p) for p in plans), key=lambda point: point.budget)
    check_logits(args, points, info["vocab_size"])
    time_points(args, points)
    print(report(args, info["source"], points))
    if args.plot:
        rates = {f"{p}, tok/s": [x.rate(p.lower()) for x in points] for p in ("Prefill", "Decode")}
        marks = {"trunk in RAM": default["resident_bytes"]}
        args.plot.write_text(plot([point.budget for point in points], rates, marks))
    if len({point.logits for point in points}) > 1:
        raise BenchError("the logits differ between budgets")
    if any(point.peak_bytes > point.budget for point in points):
        raise BenchError("the peak memory passed a budget")


if __name__ == "__main__":
    run_main(main)

"""Times a GPU beside this machine's cores, and counts what crosses the bus. See README.md."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from harness import ROOT, BenchError, commit, cpu_name, note, run, run_main, table

Figures = dict[str, Any]

DECODED = 78  # six times the tokens between two writes of recurrent state to the host


def gib(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:.2f}"


def bench(args: argparse.Namespace, model: Path, passes: int, *flags: str | int) -> Figures:
    """The median of each figure."""
    note(f"{model.name} {' '.join(map(str, flags))}")
    line = [args.weir, "bench", model, "--json", "--prefill", args.prefill, "--decode", DECODED]
    runs = [json.loads(run([*line, "--warm", *flags])) for _ in range(passes)]
    if any(each.get("gpu_lost") for each in runs) or ("--gpu" in flags and "gpu" not in runs[0]):
        raise BenchError("the GPU failed or was not used; run weir bench to see its notice")
    return {
        key: value if isinstance(value, str) else median(each[key] for each in runs)
        for key, value in runs[0].items()
    }


def speed_row(name: str, figures: Figures, cpu: Figures) -> list[str]:
    token_bytes = figures["bytes_per_token"] + figures["kv_bytes_per_token"]
    return [
        name,
        f"{figures['prefill_tok_s']:.0f}",
        f"{figures['prefill_tok_s'] / cpu['prefill_tok_s']:.1f}",
        f"{figures['decode_tok_s']:.1f}",
        f"{figures['decode_tok_s'] / cpu['decode_tok_s']:.1f}",
        f"{token_bytes * figures['decode_tok_s'] / 1e9:.0f}",
        f"{figures['decode_tok_s'] / figures['limit_tok_s']:.0%}",
    ]


def traffic_row(name: str, figures: Figures) -> list[str]:
    return [
        name,
        f"{gib(figures['gpu_trunk_bytes'])}, {gib(figures['gpu_expert_bytes'])}",
        f"{figures['gpu_round_trips_per_token']:.1f}, {figures['gpu_submissions_per_token']:.1f}",
        ", ".join(f"{figures[f'gpu_{way}_bytes_per_token'] / 1e6:.2f}" for way in WAYS),
        f"{figures['prefill_gpu_round_trips']:.0f}, {figures['prefill_gpu_submissions']:.0f}",
        ", ".join(f"{figures[f'prefill_gpu_{way}_bytes'] / 1e6:.0f}" for way in WAYS),
    ]


WAYS = ("sent", "fetched")
SPEED = ["", "Prefill, tok/s", "x CPU", "Decode, tok/s", "x CPU", "GB/s", "Of memory's rate"]
TRAFFIC = [
    "",
    "GiB held: trunk, experts",
    "A token: round trips, submissions",
    "MB sent, fetched",
    "The prompt: round trips, submissions",
    "MB sent, fetched",
]


def report(args: argparse.Namespace, shape: str, folder: Path) -> None:
    model = folder / shape
    run([args.weir, "synth", ROOT / f"bench/shapes/{shape}.json", model, "--alias"])
    cpu = bench(args, model, 1)
    cards = {"GPU": bench(args, model, args.passes, "--gpu", args.gpu)}
    for size in args.memories if shape == args.shapes[0] else []:
        cards[f"GPU, {size}"] = bench(args, model, 1, "--gpu", args.gpu, "--gpu-memory", size)
    whole = cards["GPU"]
    print(f"\n## {shape}: {args.prefill} tokens of prefill, then {DECODED} of decode\n")
    print(
        f"{whole['gpu']} ({whole['gpu_memory_bytes_per_s'] / 1e9:.0f} GB/s) beside {cpu_name()}, "
        f"{cpu['threads']:.0f} threads ({cpu['ram_bytes_per_s'] / 1e9:.0f} GB/s), "
        f"commit {commit()}.\n"
    )
    rows = {f"CPU, {cpu['kernels']}": cpu, **cards}
    print(table(SPEED, [speed_row(name, figures, cpu) for name, figures in rows.items()]), "\n")
    print(table(TRAFFIC, [traffic_row(*card) for card in cards.items()]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--gpu", default="auto", help="part of its name")
    parser.add_argument("--shapes", nargs="+", default=["k3-slice", "qwen3.5-slice", "granite-moe"])
    parser.add_argument("--memories", nargs="*", default=["8G", "3G"], help="for the first shape")
    parser.add_argument("--prefill", type=int, default=4096)
    parser.add_argument("--passes", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for shape in args.shapes:
            report(args, shape, Path(folder))


if __name__ == "__main__":
    run_main(main)

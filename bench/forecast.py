"""Compare `weir plan`'s forecast from a bare config with what `weir bench` then measures."""

from __future__ import annotations

import argparse
import json
import os
from itertools import product
from pathlib import Path
from statistics import median

from cases import SLICES, Shape
from harness import ROOT, describe_run, run, run_main, table

PHASES = ("decode", "prefill")


def errors(shape: Shape, cache_mib: int, prompt: int, args: argparse.Namespace) -> dict[str, float]:
    """The forecast's error in each phase, as a share of the measurement."""
    flags = ["--cache", f"{cache_mib}M", "--prefill", str(prompt), "--json", "-q"]
    model = args.work / f"{shape.name}.weir"
    plan = json.loads(run([args.weir, "plan", shape.config, "--drive", args.work, *flags]))
    # A long prompt fills the cache in its first step, so a second pass would add nothing.
    warm = ["--warm"] if prompt <= 512 else []
    measured = json.loads(run([args.weir, "bench", model, *warm, *flags]))
    return {p: plan[f"forecast_{p}_tok_s"] / measured[f"{p}_tok_s"] - 1 for p in PHASES}


def spread(values: list[float]) -> str:
    return f"{median(values):+.0%} ({min(values):+.0%} to {max(values):+.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--weir", type=Path, default=ROOT / "build/weir", metavar="PROGRAM")
    add("--prompts", type=int, nargs="+", default=[512, 16384], metavar="TOKENS")
    add("--passes", type=int, default=3)
    add("--work", type=Path, default=ROOT / "build/bench", help="holds `make bench`'s models")
    args = parser.parse_args()
    rows = []
    for shape in (shape for shape in SLICES if not shape.in_place):
        caches = shape.small_cache_mib, shape.whole_cache_mib
        for prompt, cache_mib in product(args.prompts, caches):
            passes = [errors(shape, cache_mib, prompt, args) for _ in range(args.passes)]
            cells = [spread([one[phase] for one in passes]) for phase in PHASES]
            rows.append([shape.name, f"{cache_mib} MiB", str(prompt), *cells])
    print(f"Random weights. {describe_run(os.cpu_count() or 1)}\n")
    print(table(["Shape", "Cache", "Prompt", "Decode", "Prefill"], rows))


if __name__ == "__main__":
    run_main(main)

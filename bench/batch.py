"""Runs short extractions through `weir batch`, all at once and then one by one, on the K3 slice.

Each request is a shared instruction and its own text, as seeded random ids, with a greedy reply.
The warm prefill rate is timed before and after the batch, with every expert in the cache.

That takes 14 GiB. With less, `--half` keeps one KDA and one MLA layer and half the cache, and fits
in 6 GiB. Or `--warm-experts` times the warm prefill on fewer experts; each then gets more rows, so
the rate to reach is if anything higher.
"""

from __future__ import annotations

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from cases import SHAPES
from harness import ROOT, BenchError, completed, describe_run, note, run, run_main, table

SLICE = SHAPES["k3-slice"]
N_ORDINARY_IDS = 7900


def slice_model(args: argparse.Namespace, n_experts: int) -> Path:
    """Its layers share their bytes on disk, but each is read on its own."""
    model: Path = args.work / f"batch-{SLICE.name}{'-half' * args.half}-{n_experts}.weir"
    if model.exists():
        return model
    note(f"writing {model}")
    config = json.loads(SLICE.config.read_text())
    config["text_config"]["num_experts"] = n_experts
    if args.half:
        config["text_config"]["num_hidden_layers"] = 2
        config["text_config"]["linear_attn_config"] |= {"kda_layers": [1], "full_attn_layers": [2]}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file, completed(model) as out:
        json.dump(config, file)
        file.flush()
        run([args.weir, "synth", file.name, out, "--alias"])
    return model


def requests(args: argparse.Namespace) -> list[str]:
    rng = random.Random(1)
    start = rng.choices(range(N_ORDINARY_IDS), k=args.shared)
    lines = []
    for i in range(args.items):
        own = rng.choices(
            range(N_ORDINARY_IDS), k=rng.randint(args.own * 3 // 4, args.own * 5 // 4)
        )
        body = {"prompt": start + own, "max_tokens": args.reply, "temperature": 0}
        lines.append(json.dumps({"custom_id": f"{i}", "url": "/v1/completions", "body": body}))
    return lines


def run_batch(args: argparse.Namespace, model: Path, lines: list[str], parallel: int) -> Any:
    """The run's figures, with its `replies` and the `tokens` that it computed."""
    note(f"{len(lines)} items, up to {parallel} at once")
    with tempfile.TemporaryDirectory() as folder:
        given, out = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        given.write_text("\n".join(lines))
        flags: list[str | int] = [
            "--budget",
            args.budget,
            "--cache",
            args.cache,
            "--threads",
            args.threads,
        ]
        flags += ["--parallel", parallel, "--no-learn", "--json"]
        figures = json.loads(run([args.weir, "batch", model, given, out, *flags]))
        if figures["failed"]:
            raise BenchError(f"{figures['failed']} items failed")
        answers = map(json.loads, out.read_text().splitlines())
    figures["replies"] = {a["custom_id"]: a["response"]["body"]["choices"] for a in answers}
    figures["tokens"] = (
        figures["prompt_tokens"] - figures["reused_tokens"] + figures["reply_tokens"]
    )
    return figures


def warm_prefill(args: argparse.Namespace, model: Path) -> float:
    note("warm prefill")
    flags: list[str | int] = [
        "--prefill",
        512,
        "--decode",
        0,
        "--warm",
        "--threads",
        args.threads,
        "--json",
    ]
    flags += ["--cache", 2 * json.loads(run([args.weir, "info", model, "--json"]))["expert_bytes"]]
    return float(json.loads(run([args.weir, "bench", model, *flags]))["prefill_tok_s"])


def row(name: str, figures: Any) -> list[str]:
    n_items = len(figures["replies"])
    return [
        name,
        f"{n_items}",
        f"{figures['most_at_once']}",
        f"{figures['read_bytes'] / n_items / 1e9:.2f}",
        f"{figures['tokens'] / figures['seconds']:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--work", type=Path, default=ROOT / "build/bench", help="keeps the models")
    parser.add_argument("--half", action="store_true")
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--alone", type=int, default=200, help="how many also run one by one")
    parser.add_argument("--shared", type=int, default=32, help="tokens of the instruction")
    parser.add_argument("--own", type=int, default=48, help="mean tokens of an item's text")
    parser.add_argument("--reply", type=int, default=16, help="tokens of a reply")
    parser.add_argument("--budget", default="14G")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--warm-experts", type=int)
    args = parser.parse_args()
    args.cache = f"{SLICE.small_cache_mib >> args.half}M"
    args.work.mkdir(parents=True, exist_ok=True)
    n_experts = json.loads(SLICE.config.read_text())["text_config"]["num_experts"]
    model, warm_model = (slice_model(args, n or n_experts) for n in (None, args.warm_experts))

    lines = requests(args)
    before = warm_prefill(args, warm_model)
    together = run_batch(args, model, lines, 256)
    after = warm_prefill(args, warm_model)
    alone = run_batch(args, model, lines[:: max(args.items // args.alone, 1)], 1)
    if any(together["replies"][name] != reply for name, reply in alone["replies"].items()):
        raise BenchError("a reply differs between the two runs")

    read, read_alone = (f["read_bytes"] / len(f["replies"]) for f in (together, alone))
    rate = together["tokens"] / together["seconds"]
    header = ["Run", "Items", "At once", "GB read for an item", "Tokens computed a second"]
    print(describe_run(args.threads), f"Budget {args.budget}, cache {args.cache}.\n")
    print(table(header, [row("Batch", together), row("One by one", alone)]))
    print(
        f"\nOne by one reads {read_alone / read:.1f} times as much, and gives the same tokens. The "
        f"batch runs at {rate / max(before, after):.0%} of the warm prefill rate, the better of "
        f"{before:.1f} and {after:.1f} tokens a second."
    )


if __name__ == "__main__":
    run_main(main)

"""Times cached experts in their publishers' formats, beside weir's own, on the Kimi-Linear slice.

The published experts are linked, so every model has the same 4-bit trunk.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from harness import ROOT, completed, describe_run, note, run, run_main, table
from in_place import summary, write_checkpoint

SCHEMES = {
    "mxfp4": {"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized"},
    "fp8": {"quant_method": "fp8", "weight_block_size": [128, 128]},
}


def write_models(args: argparse.Namespace) -> dict[str, Path]:
    config = json.loads((ROOT / "bench/shapes/kimi-linear-slice.json").read_text())
    config["num_experts"] = args.experts
    folder = args.models / f"experts-{args.experts}"
    folder.mkdir(parents=True, exist_ok=True)
    models = {name: folder / f"{name}.weir" for name in ("trellis3", *SCHEMES)}
    for name, model in models.items():
        if model.exists():
            continue
        if name in SCHEMES:
            with completed(folder / name) as partial:
                write_checkpoint(partial, config | {"quantization_config": SCHEMES[name]})
            run([args.weir, "convert", folder / name, model, "--experts", "link"])
        else:
            (folder / "shape.json").write_text(json.dumps(config))
            run([args.weir, "synth", folder / "shape.json", model])
    return models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--models", type=Path, default=ROOT / "build/bench", help="kept here")
    parser.add_argument("--experts", type=int, default=64, help="in each layer")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    models = write_models(args)
    flags = f"--prefill 256 --decode 48 --warm --json --threads {args.threads}".split()
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in models}
    for _ in range(args.runs):
        for name, own in results.items():
            own.append(json.loads(run([args.weir, "bench", models[name], *flags])))
            note(f"{name}: {own[-1]}")
    rows = []
    for name, own in results.items():
        shares = [r["decode_tok_s"] * r["bytes_per_token"] / r["ram_bytes_per_s"] for r in own]
        pairs = zip(own, results["trellis3"], strict=True)
        rows.append(
            [
                name,
                summary([each["decode_tok_s"] for each in own], ".0f"),
                summary(shares, ".0%"),
                summary([each["prefill_tok_s"] for each in own], ".0f"),
                summary([a["prefill_tok_s"] / b["prefill_tok_s"] for a, b in pairs], ".0%"),
            ]
        )
    print(f"Random weights. {describe_run(args.threads)}\n")
    print(table(["Experts", "Decode, tok/s", "Of RAM", "Prefill, tok/s", "Of trellis3"], rows))


if __name__ == "__main__":
    run_main(main)

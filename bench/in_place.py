"""Decodes from a random checkpoint in K3's published layout, without converting it."""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from harness import ROOT, completed, describe_run, note, run, run_main, table

# The tests' list of a checkpoint's tensors serves here too.
sys.path.append(str(ROOT / "tests/e2e"))
from checkpoints import KimiBuilder
from recipes import Recipe

PIECE = 1 << 22  # values drawn at once; longer tensors repeat them
BYTES = {"F32": 4, "BF16": 2, "U8": 1, "F8_E4M3": 1}


@dataclass
class Tensor:
    """Gaussian values, or for U8 whole numbers from `mean` up to `mean + spread`."""

    dtype: str
    shape: tuple[int, ...]
    mean: float
    spread: float

    @property
    def size(self) -> int:
        return math.prod(self.shape) * BYTES[self.dtype]

    def write(self, file: BinaryIO, random: np.random.Generator) -> None:
        count = min(math.prod(self.shape), PIECE + 1)
        if self.dtype == "U8":
            piece = random.integers(
                int(self.mean), int(self.mean + self.spread), count, "u1"
            ).tobytes()
        elif self.dtype == "F8_E4M3":  # any number; their RMS is about 100
            signs = random.integers(0, 2, count, "u1") << 7
            piece = (random.integers(0, 127, count, "u1") | signs).tobytes()
        else:
            values = (random.standard_normal(count, "f4") * self.spread + self.mean).astype("<f4")
            halves = (values.view("<u4") >> 16).astype("<u2")
            piece = (values if self.dtype == "F32" else halves).tobytes()
        for done in range(0, self.size, len(piece)):
            file.write(piece[: self.size - done])


class Lister(KimiBuilder):  # type: ignore[misc]
    """Draws nothing, since the real widths would not fit in memory."""

    def add(self, name: str, shape: Any, mean: float, spread: float, dtype: str = "BF16") -> None:
        self.tensors[name] = Tensor(dtype, tuple(map(int, np.atleast_1d(shape))), mean, spread)

    def projection(self, name: str, rows: int, columns: int, gain: float = 1) -> None:
        self.matrix(name, rows, columns, gain=gain)

    def mxfp4(self, name: str, rows: int, columns: int) -> None:
        if self.is_fp8:
            blocks = rows // 128, columns // 128
            self.tensors[f"{name}.weight"] = Tensor("F8_E4M3", (rows, columns), 0, 0)
            self.add(f"{name}.weight_scale_inv", blocks, 0.01 / math.sqrt(columns), 0, "F32")
            return
        exponent = 127 - round(math.log2(3 * math.sqrt(columns)))
        self.tensors[f"{name}.weight_packed"] = Tensor("U8", (rows, columns // 2), 0, 256)
        self.tensors[f"{name}.weight_scale"] = Tensor("U8", (rows, columns // 32), exponent, 2)


def write_shard(path: Path, tensors: dict[str, Tensor], sparse: bool) -> None:
    """As the safetensors package does: wide types first, and then by name."""
    names = sorted(tensors, key=lambda name: (-BYTES[tensors[name].dtype], name))
    header, end = {}, 0
    for name in names:
        tensor, start = tensors[name], end
        end += tensor.size
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(list(path.name.encode()))
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
        for name in [] if sparse else names:
            tensors[name].write(file, random)
        file.flush()
        os.fsync(file.fileno())


def write_checkpoint(folder: Path, config: dict[str, Any], sparse: bool = False) -> None:
    """A shard for each layer. A sparse one has only zeros, and takes no room."""
    shards: dict[str, dict[str, Tensor]] = {}
    prefix = "language_model." if "text_config" in config else ""
    for name, tensor in Lister(Recipe(config), 0).build().items():
        part = f"{int(name.split('.')[2]):05}" if ".layers." in name else "outer"
        shards.setdefault(f"model-{part}.safetensors", {})[prefix + name] = tensor
    folder.mkdir(parents=True)
    for shard, tensors in shards.items():
        note(f"writing {shard}")
        write_shard(folder / shard, tensors, sparse)
    weight_map = {name: shard for shard, tensors in shards.items() for name in tensors}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps(config))


def summary(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, default=ROOT / "build/weir")
    parser.add_argument("--config", type=Path, default=ROOT / "bench/shapes/k3-slice.json")
    parser.add_argument("--models", type=Path, default=ROOT / "build/bench", help="kept here")
    parser.add_argument("--cache", default="800M")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3, help="after one that is discarded")
    args = parser.parse_args()

    checkpoint, link = (args.models / f"{args.config.stem}-{end}" for end in ("published", "link"))
    if not checkpoint.exists():
        with completed(checkpoint) as partial:
            write_checkpoint(partial, json.loads(args.config.read_text()))
    run([args.weir, "convert", checkpoint, link, "--experts", "link"])
    flags = [
        "--prefill",
        "4",
        "--decode",
        "32",
        "--cache",
        args.cache,
        "--threads",
        f"{args.threads}",
    ]
    results: dict[Path, list[dict[str, float]]] = {checkpoint: [], link: []}
    for _ in range(args.runs + 1):
        for model, own in results.items():
            own.append(json.loads(run([args.weir, "bench", model, *flags, "--json"])))
            note(f"{model.name}: {own[-1]}")
    rows = []
    for name, (_, *kept) in zip(("In place", "Linked"), results.values(), strict=True):
        rates = [each["decode_tok_s"] * each["read_bytes_per_token"] for each in kept]
        limits = [each["disk_bytes_per_s"] for each in kept]
        rows.append(
            [
                name,
                summary([each["decode_tok_s"] for each in kept], ".1f"),
                summary([rate / 1e9 for rate in rates], ".2f"),
                summary([limit / 1e9 for limit in limits], ".2f"),
                summary([rate / limit for rate, limit in zip(rates, limits, strict=True)], ".0%"),
            ]
        )
    print(f"Random weights. {describe_run(args.threads)}\n")
    print(table(["", "Tokens/s", "Read, GB/s", "The drive's limit, GB/s", "Share"], rows))


if __name__ == "__main__":
    run_main(main)

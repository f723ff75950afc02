"""Texts a second, and the least cosine, beside sentence-transformers on the same cores.

Usage: WEIR_LIBRARY=build/libweir.so PYTHONPATH=python embeddings.py TEXT_FILE MODEL_FOLDER...

Both engines are loaded and warm, and take strings. They run in turn, and each counts its best
round. sentence-transformers also counts its best batch size.
"""

import argparse
import functools
import os
import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from weir_engine import Model

BATCH_SIZES = 8, 32, 128
Engine = Callable[[list[str]], Any]


def workloads(text: str) -> dict[str, list[list[str]]]:
    """Each is a list of calls, and a call is a list of texts."""
    words = text.split()
    sentences = [each for each in re.split(r"(?<=[.!?]) ", " ".join(words)) if len(each) < 300]
    passages = [" ".join(words[at : at + 150]) for at in range(0, 32 * 150, 150)]
    return {
        "32 passages": [passages],
        "256 sentences": [sentences[:256]],
        "40 queries, one by one": [[each[:60]] for each in sentences[:40]],
    }


def compare(engines: dict[str, Engine], calls: list[list[str]], n_rounds: int) -> str:
    rates, vectors = dict.fromkeys(engines, 0.0), {}
    for _ in range(n_rounds):
        for name, embed in engines.items():
            start = time.perf_counter()
            results = [embed(texts) for texts in calls]
            seconds = time.perf_counter() - start
            rows = np.concatenate(results).astype(np.float64)
            rates[name] = max(rates[name], len(rows) / seconds)
            vectors[name] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    rival = max((name for name in engines if name.startswith("batch")), key=rates.__getitem__)
    cells = [f"{rates[rival]:.0f} ({rival})"]
    for name in ("weir", "8 bits"):
        cosine = (vectors[name] * vectors[rival]).sum(axis=1).min()
        cells.append(f"{rates[name]:.0f}, {rates[name] / rates[rival]:.2f}x, {cosine:.6f}")
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    warnings.filterwarnings("ignore", ".* texts ran past")
    print("| Model | Texts | sentence-transformers | weir | With `--trunk 8` |")
    for folder in args.models:
        theirs = SentenceTransformer(str(folder), device="cpu")
        engines: dict[str, Engine] = {
            "weir": Model(folder, threads=args.threads).embed,
            "8 bits": Model(folder, threads=args.threads, trunk=8).embed,
            **{f"batch {n}": functools.partial(theirs.encode, batch_size=n) for n in BATCH_SIZES},
        }
        for name, calls in workloads(args.text.read_text()).items():
            print(
                f"| {folder.name} | {name} | {compare(engines, calls, args.rounds)} |", flush=True
            )


if __name__ == "__main__":
    main()

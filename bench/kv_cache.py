"""What the 8-bit KV cache costs a trained model, beside the 16-bit one. Fails if it costs too much.

One prompt serves both measures. Facts are planted evenly through CPython's documentation, and the
text ends by asking for each. A fact is recalled if every token of its answer is the likeliest one.
Each cache's KL is from a run of the same weights with --exact. The KL between the two caches' runs
is shown too, but it counts the rounding of activations in both.
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from harness import BenchError, run, run_main
from scoring import Logits, log_softmax

MOST_ADDED_KL = 0.003
MODES = "--exact", "--kv-cache=16", "--kv-cache=8"
PAIRS = (0, 1), (0, 2), (1, 2)
TOPICS = ("execmodel", "objects", "debugger", "formatstrings", "types", "compound", "specialnames")
PLACES = (
    "Amsterdam Berlin Cairo Dublin Geneva Helsinki Istanbul Jakarta Lisbon Madrid Nairobi Oslo "
    "Paris Rome Seoul Tokyo Vienna Warsaw Zurich Athens Boston Chicago Denver London"
)


def tokenize(args: argparse.Namespace, text: str) -> list[int]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        done = run([args.weir, "tokenize", args.model, "--file", file.name, "--json"])
    return list(json.loads(done)["ids"])


def write_prompt(args: argparse.Namespace) -> tuple[list[int], list[range]]:
    """The ids, and where each answer lies."""
    draw = random.Random(args.seed)
    facts = [
        (
            tokenize(args, f"\n\nThe access code of the {place} office is"),
            tokenize(args, f" {draw.randrange(1000, 10000)}."),
        )
        for place in PLACES.split()
    ]
    bridge = tokenize(args, "\n\nHere again are the access codes that the text above gave.")
    n_text = args.positions - len(bridge) - 2 * sum(len(a) + len(b) for a, b in facts)
    text = tokenize(args, "\n".join(topics[name] for name in TOPICS))
    if not len(facts) <= n_text <= len(text):
        raise BenchError(f"the text cannot fill {args.positions} positions")
    ids, answers = [], []
    for i, (question, answer) in enumerate(facts):
        ids += text[n_text * i // len(facts) : n_text * (i + 1) // len(facts)] + question + answer
    ids += bridge
    for question, answer in draw.sample(facts, len(facts)):
        ids += question + answer
        answers.append(range(len(ids) - len(answer), len(ids) - 1))
    return ids, answers


def logit_rows(args: argparse.Namespace, ids: Path, mode: str) -> Generator[Logits, None, None]:
    """All the logits would take gigabytes, so they come through a pipe."""
    vocab = json.loads(run([args.weir, "info", args.model, "--json"]))["vocab_size"]
    command = [args.weir, "eval", args.model, "--ids", ids, "--logits", "/dev/stdout", "-q"]
    flags = [mode, "--batch", "512", "--threads", str(args.threads)]
    with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE) as child:
        assert child.stdout
        while row := child.stdout.read(4 * vocab):
            yield np.frombuffer(row, np.float32)
    if child.returncode:
        raise BenchError(f"weir eval ended with status {child.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a trained container")
    parser.add_argument("--weir", type=Path, default=Path("build/weir"))
    parser.add_argument("--positions", type=int, default=8192)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="of each of the three runs")
    args = parser.parse_args()

    ids, answers = write_prompt(args)
    kl, is_right = np.zeros((len(ids), 3)), np.zeros((len(ids), len(MODES)), bool)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = Path(folder, "ids")
        file.write_text(" ".join(map(str, ids)))
        runs = [stack.enter_context(closing(logit_rows(args, file, mode))) for mode in MODES]
        for position, rows in enumerate(zip(*runs, strict=True)):
            logs = [log_softmax(row) for row in rows]
            kl[position] = [np.exp(logs[a]) @ (logs[a] - logs[b]) for a, b in PAIRS]
            is_right[position] = [row.argmax() == ids[(position + 1) % len(ids)] for row in rows]

    # The first position is the attention sink, whose prediction is unstable in any format.
    of_16, of_8, between = kl[1:].mean(axis=0)
    recalled = np.sum([is_right[a.start - 1 : a.stop - 1].all(axis=0) for a in answers], axis=0)
    exact, wide, narrow = recalled
    print(f"KL over {len(ids)} positions: {of_16:.4f} with 16 bits and {of_8:.4f} with 8")
    print(f"Between those two runs: {between:.4f}")
    print(f"Of {len(answers)} facts, --exact recalls {exact}, 16 bits {wide} and 8 bits {narrow}")
    if not of_8 - of_16 <= MOST_ADDED_KL:
        raise BenchError(f"8 bits add more than {MOST_ADDED_KL} of KL")
    if not 0 < wide <= narrow:
        raise BenchError("8 bits recall fewer facts than 16, or this model recalls none")


if __name__ == "__main__":
    run_main(main)

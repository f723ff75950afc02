"""Compiles each schema in a folder under strict, samples replies, and judges them with jsonschema.

A reply is a random walk through what the masks allow, leaning towards an end. Without --tokenizer
there is a token for each byte, which is far quicker. `make check-schemas` runs this.
"""

import argparse
import collections
import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from binding import Library, RefusedError
from referencing.exceptions import Unresolvable
from schemas import errors_of
from toy_formats import toy_files

MOST_TOKENS = 3000
FLOOR = 0.9


def required_keys(schema):
    if isinstance(schema, dict) and isinstance(schema.get("required"), list):
        yield from (f'{key}"'.encode() for key in schema["required"])
    for part in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(part, dict | list):
            yield from required_keys(part)


class Walker:
    def __init__(self, library):
        self.library, self.n_tokens = library, library.count_tokens()
        self.noise = np.random.default_rng(0).gumbel(size=1 << 20).astype(np.float32)
        self.texts = [library.text_of(token) for token in range(self.n_tokens)]
        self.bytes = {text[0]: i for i, text in enumerate(self.texts) if len(text) == 1}
        self.leanings = np.full(self.n_tokens, -5, np.float32)
        self.leanings[self.tokens_of(range(33, 127))] = 0
        self.leanings[self.tokens_of(b',@.:"')] = 2.5
        self.seconds = []

    def tokens_of(self, text):
        return [self.bytes[byte] for byte in text]

    def reply(self, turn, schema, rng):
        """Its text, or None if it did not end."""
        next_bytes = collections.defaultdict(set)
        for key in required_keys(schema if isinstance(schema, dict) else {}):
            for length, byte in enumerate(key):
                next_bytes[key[:length]].add(byte)
        string, escaped = None, False  # the one that is open
        for step in range(MOST_TOKENS):
            start, haste = rng.integers(len(self.noise) - self.n_tokens), min(step / 50, 6)
            logits = self.leanings + self.noise[start : start + self.n_tokens]
            logits[self.tokens_of(b"]}" if string is None else b'"')] += haste
            logits[self.tokens_of(next_bytes.get(string, b""))] += 1 + 2 * haste
            before = time.thread_time()
            turn.filter(logits)
            self.seconds.append(time.thread_time() - before)
            token = int(logits.argmax())
            if token in self.library.stop_ids:
                return b"".join(self.texts[i] for i in turn.ids).decode()
            turn.push([token])
            for byte in self.texts[token]:
                if byte == ord('"') and not escaped:
                    string = b"" if string is None else None
                elif string is not None:
                    string += bytes([byte])
                escaped = byte == ord("\\") and not escaped
        return None


def open_library(path, tokenizer):
    if tokenizer:
        return Library(path, tokenizer)
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in zip(("", "_config"), toy_files("qwen3"), strict=True):
            Path(folder, f"tokenizer{name}.json").write_text(json.dumps(contents))
        return Library(path, Path(folder))


def try_schema(walker, path, seed):
    """The outcome, and what there is to say about it."""
    schema = json.loads(path.read_bytes())
    try:
        turn = walker.library.turn(schema=schema)
    except RefusedError as error:
        return "refused", re.sub("^the schema: ", "", str(error))
    try:
        with turn:
            text = walker.reply(turn, schema, np.random.default_rng(seed))
    except RefusedError as error:
        return "stuck", str(error)
    if text is None:
        return "unfinished", b"".join(walker.texts[i] for i in turn.ids[-40:])
    try:
        errors = errors_of(text, schema)
    except (re.error, Unresolvable, AttributeError) as error:  # the last for a property "id"
        return "beyond the validator", str(error)[:100]
    return ("invalid", errors[0]) if errors else ("valid", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("library", "schemas", "--tokenizer"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--every", type=int, default=1, help="take one schema in this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="also list what is refused")
    args = parser.parse_args()
    walker = Walker(open_library(args.library, args.tokenizer))
    paths = sorted(args.schemas.rglob("*.json"))[:: args.every]
    outcomes, reasons = collections.Counter(), collections.Counter()
    for number, path in enumerate(paths):
        outcome, detail = try_schema(walker, path, [args.seed, number])
        outcomes[outcome] += 1
        if outcome == "refused":
            reasons[re.split("[:;,]", detail)[0]] += 1
        if outcome in ("invalid", "stuck") or (args.verbose and outcome != "valid"):
            print(f"{outcome}: {path}: {detail!s:.400}", flush=True)
    n_accepted = len(paths) - outcomes.pop("refused", 0)
    print(f"Accepted under strict: {n_accepted} of {len(paths)} ({n_accepted / len(paths):.1%})")
    for reason, count in reasons.most_common():
        print(f"  {count} refused: {reason}")
    print("Replies:", ", ".join(f"{n} {outcome}" for outcome, n in outcomes.most_common()))
    median, high, highest = 1e3 * np.quantile(walker.seconds, [0.5, 0.99, 1])
    print(
        f"{len(walker.seconds)} masks of {walker.n_tokens} tokens, in CPU time: "
        f"median {median:.2f} ms, 99% within {high:.2f} ms, slowest {highest:.1f} ms"
    )
    return n_accepted < FLOOR * len(paths) or outcomes["invalid"] + outcomes["stuck"] > 0


if __name__ == "__main__":
    sys.exit(main())

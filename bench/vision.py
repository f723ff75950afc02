"""Times Kimi K3's vision tower at its real size, with random weights, on a tiny text model."""

from __future__ import annotations

import argparse
import ctypes as c
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, BenchError, completed, describe_run, note, run, run_main, table

PATCH, WIDTH, HEADS, HIDDEN, N_BLOCKS, TEXT_WIDTH = 14, 1024, 1536, 4096, 27, 7168
TOWER = {
    "patch_size": PATCH,
    "vt_hidden_size": WIDTH,
    "qkv_hidden_size": HEADS,
    "vt_num_attention_heads": 12,
    "vt_intermediate_size": HIDDEN,
    "vt_num_hidden_layers": N_BLOCKS,
    "init_pos_emb_height": 64,
    "init_pos_emb_width": 64,
}

# The tests' writer of checkpoints serves here too.
sys.path.append(str(ROOT / "tests/e2e"))


def sized(**fields: Any) -> Callable[..., Any]:
    """Makes a pointer to a struct of weir.h, which may lack later fields."""
    layout = [("size", c.c_uint32), *fields.items()]
    kind: Any = type("Sized", (c.Structure,), {"_fields_": layout})
    return lambda **values: c.pointer(kind(size=c.sizeof(kind), **values))


U32, U64, REAL, POINTER = c.c_uint32, c.c_uint64, c.c_double, c.c_void_p
Options = sized(n_threads=U32, budget=U64, cache=U64, context=U32, exact=U32)
Pixels = sized(n_channels=U32, width=U32, height=U32, stride=c.c_size_t, data=c.c_char_p)
Rates = sized(reserved=U32, disk=REAL, ram=REAL, int8=REAL, float32=REAL)
Feed = sized(batch=U32, unused=POINTER * 7, images=c.POINTER(POINTER), n_images=c.c_size_t)


class Library:
    def __init__(self, path: Path) -> None:
        self.dll = c.CDLL(str(path.resolve()))

    def call(self, name: str, *arguments: object) -> float:
        """Returns the seconds that it took."""
        error, start = c.create_string_buffer(1024), time.perf_counter()
        if self.dll[f"weir_{name}"](*arguments, error):
            raise BenchError(c.string_at(c.addressof(error) + 4).decode())
        return time.perf_counter() - start

    @contextmanager
    def own(self, make: str, free: str, *arguments: object) -> Iterator[c.c_void_p]:
        handle = POINTER()
        self.call(make, *arguments, c.byref(handle))
        try:
            yield handle
        finally:
            self.dll[f"weir_{free}"](handle)


def make_model(weir: Path, model: Path) -> None:
    from towers import write_tower_checkpoint

    note(f"writing {model}")
    model.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=model.parent) as folder, completed(model) as out:
        write_tower_checkpoint(Path(folder), TOWER, text={"hidden_size": TEXT_WIDTH})
        run([weir, "convert", folder, out])


def least_seconds(n_positions: int, linear_rate: float, float_rate: float) -> float:
    """Each product at the machine's rate for its precision, and all else for nothing."""
    n = 4 * n_positions
    linear = n * WIDTH * (N_BLOCKS * (4 * HEADS + 2 * HIDDEN) + 4 * WIDTH + TEXT_WIDTH)
    in_float = n * (N_BLOCKS * 2 * n * HEADS + WIDTH * 3 * PATCH * PATCH)
    return linear / linear_rate + in_float / float_rate


def prefill_seconds(
    library: Library, model: c.c_void_p, n: int, ids: list[int], options: object
) -> float:
    with library.own("context_new", "context_free", model) as context:
        array = (c.c_int32 * len(ids))(*ids)
        seconds = library.call("feed", context, array, c.c_size_t(len(ids)), options)
        if library.dll.weir_context_length(context) != n:
            raise BenchError(f"the prompt did not take {n} positions")
        return seconds


def measure(library: Library, args: argparse.Namespace, exact: bool) -> tuple[list[str], Any]:
    """A row of the table, and the embeddings."""
    from towers import PLACEHOLDER

    random = np.random.default_rng(0)
    data = random.bytes(3 * args.side**2)
    pixels = Pixels(n_channels=3, width=args.side, height=args.side, data=data)
    options = Options(n_threads=args.threads, exact=exact)
    with ExitStack() as stack:
        own = stack.enter_context
        model = own(library.own("model_open", "model_close", bytes(args.model), options))
        values, rates, times, int8, float32 = c.POINTER(c.c_float)(), Rates(), [], 0.0, 0.0
        for _ in range(args.repeats):
            library.call("model_measure", model, rates)
            int8, float32 = max(int8, rates[0].int8), max(float32, rates[0].float32)
            image = own(library.own("image_new", "image_free", model, pixels, None))
            times.append(library.call("image_embeddings", image, c.byref(values)))
        n = library.dll.weir_image_positions(image)
        embeddings = np.ctypeslib.as_array(values, (n, TEXT_WIDTH)).copy()
        feed = partial(prefill_seconds, library, model, n)
        with_image = Feed(images=c.pointer(image), n_images=1)
        text = random.integers(0, PLACEHOLDER, n).tolist()
        feeds = [(feed(text, None), feed([PLACEHOLDER], with_image)) for _ in range(args.repeats)]
    text_seconds, image_seconds = np.min(feeds, axis=0)
    limit = least_seconds(n, float32 if exact else int8, float32)
    return [
        "exact" if exact else "default",
        f"{n:,}",
        f"{min(times):.2f}",
        f"{int8 / 1e9:,.0f} / {float32 / 1e9:,.0f}",
        f"{limit:.2f}",
        f"{limit / min(times):.0%}",
        f"{text_seconds / image_seconds:.2f}x",
    ], embeddings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="holds libweir.so")
    parser.add_argument("--model", type=Path, default=ROOT / "build/bench/vision.weir")
    parser.add_argument("--side", type=int, default=896, help="of the square image, in pixels")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="the best one counts")
    parser.add_argument("--exact", action="store_true", help="also time float32, and compare")
    args = parser.parse_args()
    library = Library(args.build / "libweir.so")
    if not args.model.exists():
        make_model(args.build / "weir", args.model)
    results = [measure(library, args, exact) for exact in [False, True][: 1 + args.exact]]
    header = ["Mode", "Positions", "Seconds", "G multiply-adds/s, int8 / float32"]
    header += ["Seconds at those rates", "Share", "Prefill speed against text"]
    print(f"A {args.side}x{args.side} image, random weights. {describe_run(args.threads)}\n")
    print(table(header, [row for row, _ in results]))
    if args.exact:
        (_, default), (_, exact) = results
        error = np.linalg.norm(default - exact) / np.linalg.norm(exact)
        print(f"\nThe default mode's embeddings differ from the exact ones by {error:.1%} RMS.")


if __name__ == "__main__":
    run_main(main)

"""Times the first token after a long history and a few new tokens: cold, warm and after a restart.

It drives libweir.so, since only a process that stays can be warm. The ids are seeded and random.
"""

from __future__ import annotations

import argparse
import ctypes
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from ctypes import POINTER, byref, c_char, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from harness import ROOT, BenchError, describe_run, note, run_main, size_of, table

TokenCallback = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_int32)


def struct(**fields: Any) -> Any:
    """The first fields of a struct in weir.h; the library takes the rest as zero."""
    kind: Any = type(
        "Struct", (ctypes.Structure,), {"_fields_": [("size", c_uint32), *fields.items()]}
    )
    return lambda **values: kind(size=ctypes.sizeof(kind), **values)


Options = struct(
    n_threads=c_uint32,
    budget_bytes=c_uint64,
    cache_bytes=c_uint64,
    switches=c_uint32 * 4,
    pointers=c_void_p * 7,
    counts=c_uint32 * 2,
    usage_folder=c_char_p,
)
PrefixOptions = struct(interval=c_uint32, memory_bytes=c_uint64, folder=c_char_p)
Sequence = struct(reserved=c_uint32, ids=POINTER(c_int32), n_ids=c_size_t)
Reuse = struct(
    n_marks=c_uint32,
    prefixes=c_void_p,
    marks=POINTER(c_size_t),
    n_positions=c_size_t,
    n_reused=c_size_t,
)
GenerateOptions = struct(
    max_tokens=c_uint32,
    sampling=c_void_p,
    stop_ids=c_void_p,
    n_stop_ids=c_size_t,
    on_token=TokenCallback,
    user=c_void_p,
    progress=c_void_p * 2,
    no_speculation=c_uint32,
    reserved=c_uint32,
    images=c_void_p,
    n_images=c_size_t,
    reuse=c_void_p,
)


class Timing(NamedTuple):
    seconds: float
    n_reused: int


def random_ids(count: int, seed: int, vocab_size: int) -> list[int]:
    return random.Random(seed).choices(range(vocab_size), k=count)


Info = struct(names=c_char * 388, shape=c_uint32 * 4, vocab_size=c_uint32)


class Engine:
    """A model, a context and a prefix cache, which last as long as the process."""

    def __init__(self, args: argparse.Namespace, home: Path, restarted: bool) -> None:
        self.args, self.library = args, ctypes.CDLL(str(args.library))
        self.model, self.context, self.prefixes = c_void_p(), c_void_p(), c_void_p()
        options = Options(
            n_threads=args.threads,
            cache_bytes=args.cache_mib << 20,
            usage_folder=bytes(home / "usage"),
        )
        started = time.perf_counter()
        self.call("model_open", bytes(args.model), byref(options), byref(self.model))
        self.load_seconds = time.perf_counter() - started
        self.call("context_new", self.model, byref(self.context))
        options = PrefixOptions(folder=bytes(home / "snapshots") if restarted else None)
        self.call("prefixes_new", self.model, byref(options), byref(self.prefixes))
        info = Info()
        self.library.weir_model_info(self.model, byref(info))
        self.vocab_size = info.vocab_size
        self.history = random_ids(args.history, 0, self.vocab_size)

    def call(self, name: str, *arguments: object) -> None:
        error = ctypes.create_string_buffer(1024)
        if getattr(self.library, f"weir_{name}")(*arguments, error):
            raise BenchError(error.raw[4:].partition(b"\0")[0].decode(errors="replace"))

    def first_token(self, seed: int) -> Timing:
        """Asks a new question after the history."""
        ids = self.history + random_ids(self.args.new, seed, self.vocab_size)
        reuse = Reuse(n_marks=1, prefixes=self.prefixes, marks=(c_size_t * 1)(len(self.history)))
        times = [time.perf_counter()]

        def on_token(_user: object, _id: int) -> int:
            times.append(time.perf_counter())
            return 1

        options = GenerateOptions(on_token=TokenCallback(on_token), reuse=ctypes.addressof(reuse))
        prompt = (c_int32 * len(ids))(*ids)
        self.call("generate", self.context, prompt, c_size_t(len(ids)), byref(options), None)
        times.append(time.perf_counter())  # a reply that is only its end has no callback
        return Timing(times[1] - times[0], reuse.n_reused)

    def close(self) -> None:
        """This saves the counts from which the next process fills its expert cache."""
        self.library.weir_prefixes_free(self.prefixes)
        self.library.weir_context_free(self.context)
        self.library.weir_model_close(self.model)

    def save_history(self, folder: Path) -> None:
        ids = Sequence(ids=(c_int32 * len(self.history))(*self.history), n_ids=len(self.history))
        self.call("prefixes_save", self.prefixes, None, byref(ids), bytes(folder))


def before_restart(args: argparse.Namespace, folder: Path) -> list[Timing]:
    engine = Engine(args, folder, restarted=False)
    timings = [engine.first_token(1), engine.first_token(2)]
    engine.save_history(folder / "snapshots")
    engine.close()
    return timings


def after_restart(args: argparse.Namespace, folder: Path) -> tuple[Timing, float]:
    engine = Engine(args, folder, restarted=True)
    return engine.first_token(3), engine.load_seconds


def in_new_process(job: Any, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a container; it needs no tokenizer")
    parser.add_argument("--library", type=Path, default=ROOT / "build/libweir.so")
    parser.add_argument("--history", type=int, default=2000, help="tokens")
    parser.add_argument("--new", type=int, default=20, help="tokens")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cache-mib", type=int, default=0, help="0: what the budget leaves")
    args = parser.parse_args()
    args.library = args.library.resolve()

    with tempfile.TemporaryDirectory(dir=ROOT / "build") as name:
        note("cold, then warm")
        cold, warm = in_new_process(before_restart, args, Path(name))
        saved_bytes = size_of(Path(name, "snapshots"))
        note("after a restart")
        restarted, load_seconds = in_new_process(after_restart, args, Path(name))
    cases = {"Cold": cold, "Warm": warm, "After a restart": restarted}
    rows = [
        [
            case,
            str(timing.n_reused),
            f"{timing.seconds:.3f}",
            f"{cold.seconds / timing.seconds:.1f}x",
        ]
        for case, timing in cases.items()
    ]
    print(f"{args.model.name}: {args.history} tokens of history and {args.new} new ones.")
    print(describe_run(args.threads), end="\n\n")
    print(table(["Case", "Tokens reused", "First token, s", "Sooner than cold"], rows))
    print(f"\nNo case counts loading the model, which took {load_seconds:.2f} s at the restart.")
    print(f"The saved snapshots took {saved_bytes / 2**20:.0f} MiB.")


if __name__ == "__main__":
    run_main(main)

"""Time weir beside the rivals whose paths are given, on random weights of the same shapes.

The engines take turns, since a machine's speed drifts, and a ratio only ever compares two
neighbouring runs. Models are written into the work folder once and kept.
"""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from cases import CASE_NAMES, MOE, SHAPES, SLICES, TRAINED, Case, Shape
from harness import ROOT, BenchError, completed, describe_run, note, run, run_main, size_of, table
from memory_cap import NoCapError, drop_page_cache, memory_cap
from random_gguf import MIXES, NEAREST_MIXES, write_gguf
from speed_report import Series, report
from timers import IkLlamaCpp, Job, LlamaCpp, Timer, Timing, Waste, Weir, shared_library


def waste_model(shape: Shape, args: argparse.Namespace) -> Path:
    name = shape.name if shape.in_place else f"waste-{shape.name}"
    model = Path(args.waste_models or args.work, name)
    if not model.is_dir():
        raise BenchError(f"{model} is missing: name the folder that holds it with --waste-models")
    return model


def weir_timer(shape: Shape, args: argparse.Namespace) -> Timer:
    if shape is TRAINED:
        return Weir(args.weir, args.trained)
    if shape.in_place:
        return Weir(args.weir, waste_model(shape, args))
    model = args.work / f"{shape.name}.weir"
    if not model.exists():
        note(f"writing {model}")
        with completed(model) as out:
            run([args.weir, "synth", shape.config, out])
    return Weir(args.weir, model)


def gguf_model(shape: Shape, mix: str, args: argparse.Namespace) -> Path:
    model: Path = args.work / f"{shape.name}-{mix}.gguf"
    if not model.exists():
        note(f"writing {model}")
        config = json.loads(shape.config.read_text())
        with completed(model) as out:
            write_gguf(out, config, MIXES[mix], shared_library(args.llama_bin, "ggml-base"))
    return model


def llama_timer(mix: str, args: argparse.Namespace) -> Timer:
    return LlamaCpp(args.llama_bin, gguf_model(MOE, mix, args), f"llama.cpp {mix}")


def same_file_timers(shape: Shape, args: argparse.Namespace) -> list[Timer]:
    """llama.cpp's library writes the file, so without it there is nothing to time."""
    if not args.llama_bin:
        return []
    model = gguf_model(shape, shape.gguf, args)
    ours: list[Timer] = [Weir(args.weir, model)] if args.weir else []
    return [*ours, LlamaCpp(args.llama_bin, model, f"llama.cpp {shape.gguf}")]


def timers_for(shape: Shape, args: argparse.Namespace) -> list[Timer]:
    if shape.gguf:
        return same_file_timers(shape, args)
    timers = [weir_timer(shape, args)] if args.weir else []
    if args.waste and shape in SLICES:
        timers.append(Waste(args.waste, waste_model(shape, args)))
    if args.llama_bin and shape is MOE:
        timers += [llama_timer(mix, args) for mix in args.llama_formats]
    if args.ik_bin and shape is TRAINED:
        timers += [IkLlamaCpp(args.ik_bin, args.ik_model, kind) for kind in args.ik_caches]
    return timers


def cap_bytes(timers: Sequence[Timer]) -> int:
    """One limit for all: half of the smallest model."""
    return min(size_of(timer.model) for timer in timers) // 2


def run_case(shape: Shape, case: Case, timers: Sequence[Timer], args: argparse.Namespace) -> Series:
    timings: dict[str, list[Timing]] = {timer.name: [] for timer in timers}
    for index in range(-args.discard, args.passes):
        for timer in timers[:: -1 if index % 2 else 1]:
            with memory_cap(cap_bytes(timers)) if case.capped else nullcontext(()) as launcher:
                if not case.warm:
                    drop_page_cache(timer.model)
                timing = timer.time(Job(case, shape.cache_mib(case), args.threads, launcher))
            turn = "discarded" if index < 0 else f"pass {index + 1}"
            note(f"{shape.name} {case.name}, {turn}: {timer.name} {timing.tok_s:.2f} tok/s")
            if index >= 0:
                timings[timer.name].append(timing)
    return Series(shape.name, case, timings)


def run_shapes(args: argparse.Namespace) -> list[str]:
    results, models, remarks = [], [], []
    for shape in (SHAPES[name] for name in args.shapes):
        cases = [case for case in shape.cases if case.name in args.cases]
        timers = timers_for(shape, args) if cases else []
        os.sync()
        models += [[shape.name, t.name, f"{size_of(t.model) / 1e9:.2f}", t.build()] for t in timers]
        for case in cases:
            entrants = [timer for timer in timers if not case.alone or timer.name == "weir"]
            if not entrants:
                continue
            try:
                results.append(run_case(shape, case, entrants, args))
            except NoCapError as error:
                remarks.append(f"{case.name} was not run: {error}.")
                continue
            if case.capped:
                remarks.append(f"{case.name} allows {cap_bytes(entrants) / 1e9:.2f} GB in all.")
    if not results:
        raise BenchError(" ".join(remarks) or "these engines run none of these cases and shapes")
    return [*report(results), table(["Shape", "Engine", "GB", "Build"], models), *remarks]


def absolute(text: str) -> Path:
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--weir", type=absolute, metavar="PROGRAM", help="leave out to time the rivals alone")
    add("--waste", type=absolute, metavar="DIR", help="holds WASTE's sweep and test_forward")
    add("--waste-models", type=Path, metavar="DIR", help="holds waste-SHAPE (default: --work)")
    add("--llama-bin", type=absolute, metavar="DIR", help="holds llama-bench and libllama")
    add("--llama-formats", nargs="+", choices=MIXES, default=NEAREST_MIXES, help="of the experts")
    add("--trained", type=absolute, metavar="MODEL", help="a container, for the long prompts")
    add("--ik-bin", type=absolute, metavar="DIR", help="holds ik_llama.cpp's llama-bench")
    add("--ik-model", type=absolute, metavar="GGUF", help="the same model as --trained")
    add("--ik-caches", nargs="+", default=["f16", "q8_0"], metavar="TYPE")
    add("--shapes", nargs="+", choices=SHAPES, help="default: all that can be run")
    add("--cases", nargs="+", choices=CASE_NAMES, default=CASE_NAMES)
    add("--passes", type=int, default=3, help="timed runs of each case (default: 3)")
    add("--discard", type=int, default=1, help="runs before those (default: 1)")
    add("--threads", type=int, default=os.cpu_count(), help="best: the physical cores")
    add("--work", type=Path, default=ROOT / "build/bench", metavar="DIR", help="for the models")
    args = parser.parse_args()
    if args.passes < 1 or args.discard < 0 or args.threads < 1:
        parser.error("--passes and --threads must be at least 1, and --discard at least 0")
    has_waste = args.waste or args.waste_models
    if args.ik_bin and not (args.ik_model and args.trained):
        parser.error("--ik-bin needs --ik-model and --trained")
    possible = [
        s
        for s in SHAPES.values()
        if (has_waste or not s.in_place) and (args.trained or s is not TRAINED)
    ]
    args.shapes = args.shapes or [shape.name for shape in possible]
    if TRAINED.name in args.shapes and not args.trained:
        parser.error("the shape `trained` needs --trained")
    return args


def main() -> None:
    args = parse_arguments()
    args.work.mkdir(parents=True, exist_ok=True)
    title = (
        f"Random weights, but for the shape `trained`. {describe_run(args.threads)} Each figure is"
        f" the median (least-greatest) of {args.passes} passes, after {args.discard} discarded."
    )
    print("\n\n".join([title, *run_shapes(args)]))


if __name__ == "__main__":
    run_main(main)

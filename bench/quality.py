"""Measure what each weight format costs a trained model, beside its rivals' quantisations.

Every engine gets the same token ids and is scored against the same float32 logits from
transformers. All are calibrated on the same text. Results are kept in the work folder until the
engine's binary changes.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from corpus import Window, cut_windows, default_texts, read_texts, reference_logits
from harness import ROOT, BenchError, completed, describe_run, note, run_main, table
from quantisers import UNQUANTISED, Ggufs, LlamaCpp, Quantiser, Weir
from scoring import Logits, Result, Score, estimate, interpolate, score_window

WEIR_FORMATS = "2/4,2/4/off,3/4,3/4/off,4/8,4/8/off"
LLAMA_FORMATS = "Q2_K,IQ3_XXS,Q3_K_M,IQ4_XS,Q4_K_M"
IK_FORMATS = "IQ2_KL/IQ5_KS,IQ3_KS/IQ5_KS,IQ3_KT/IQ5_KS,IQ4_KS/Q6_K"
SHIPPED_TEXT = ROOT / "src/calibration/text.txt"
MOST_UNQUANTISED_KL = 0.002


@dataclass(frozen=True)
class Trial:
    """One checkpoint and its windows, with the folder that caches what is known of them."""

    folder: Path
    windows: list[Window]
    reference: list[Logits]


def fingerprint(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def checkpoint_folder(work: Path, checkpoint: Path) -> Path:
    stamps = [(p.name, p.stat().st_size, p.stat().st_mtime) for p in checkpoint.glob("*.*")]
    return work / fingerprint(repr(sorted(stamps)).encode())


def prepare(args: argparse.Namespace) -> Trial:
    texts = read_texts(args.text) if args.text else default_texts()
    windows = cut_windows(args.checkpoint, texts, args.window)
    ids = repr([window.ids for window in windows]).encode()
    folder = checkpoint_folder(args.work, args.checkpoint) / fingerprint(ids)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "reference.npy"
    if not path.exists():
        note("reference: transformers in float32")
        with completed(path) as out:
            np.save(out, np.stack(list(reference_logits(args.checkpoint, windows, args.threads))))
    return Trial(folder, windows, list(np.asarray(np.load(path, mmap_mode="r"))))


def measure(trial: Trial, engine: Quantiser, form: str) -> Result:
    with tempfile.TemporaryDirectory(dir=trial.folder) as scratch:
        model = engine.write(form, Path(scratch))
        outputs = zip(
            engine.logits(model, trial.windows), trial.reference, trial.windows, strict=True
        )
        scores = [score_window(got, want, window.ids) for got, want, window in outputs]
        return Result(f"{engine.name} {form}", *engine.describe(model), scores)


def measure_all(trial: Trial, engine: Quantiser, forms: str) -> list[Result]:
    build = fingerprint(*(program.read_bytes() for program in engine.programs()))
    results = []
    for form in filter(None, forms.split(",")):
        path = trial.folder / f"{engine.name}-{form.replace('/', '-')}-{build}.json"
        if not path.exists():
            fresh = measure(trial, engine, form)
            with completed(path) as out:
                out.write_text(json.dumps(asdict(fresh)))
        kept = json.loads(path.read_text())
        result = Result(**kept | {"scores": [Score(*score) for score in kept["scores"]]})
        note(f"{result.label}: {result.n_bytes / 1e6:.1f} MB, KL {result.column('kl').mean():.4f}")
        results.append(result)
    return results


def measure_rival(trial: Trial, engine: LlamaCpp, forms: str) -> list[Result]:
    """A rival that computes the model wrongly would flatter weir."""
    kl = measure_all(trial, engine, UNQUANTISED)[0].column("kl").mean()
    if kl > MOST_UNQUANTISED_KL:
        raise BenchError(f"{engine.name} has a KL of {kl:.4f} unquantised; see bench/README.md")
    return measure_all(trial, engine, forms)


def with_error(pair: tuple[float, float], digits: int) -> str:
    return f"{pair[0]:.{digits}f} ± {pair[1]:.{digits}f}"


def scores_table(results: Sequence[Result], exact: Result) -> str:
    rows = [
        [
            result.label,
            f"{result.n_bytes / 1e6:.1f}" if result.n_bytes else "-",
            with_error(estimate(float, result.column("kl")), 4),
            with_error(estimate(lambda share: 100 * share, result.column("top1")), 1),
            f"{math.exp(result.column('surprise').mean()):.3f}",
            with_error(
                estimate(
                    lambda rise: 100 * math.expm1(rise),
                    result.column("surprise") - exact.column("surprise"),
                ),
                1,
            ),
        ]
        for result in [*sorted(results, key=lambda result: result.n_bytes), exact]
    ]
    return table(["Format", "MB", "KL (nats)", "Top-1 (%)", "Perplexity", "Its rise (%)"], rows)


def equal_bytes_row(ours: Result, rivals: Sequence[Result]) -> list[str]:
    kl = ours.column("kl")
    start = [ours.label, f"{ours.n_bytes / 1e6:.1f}", f"{kl.mean():.4f}"]
    line = interpolate(rivals, ours.n_bytes)
    if line is None:
        return [*start, "-", "-", "outside its range of sizes"]
    ratio = estimate(lambda own, below, above: own / line.kl(below, above), kl, *line.columns())
    between = " and ".join(result.label for result in (line.below, line.above))
    return [*start, f"{estimate(line.kl, *line.columns())[0]:.4f}", with_error(ratio, 2), between]


def report(trial: Trial, ours: list[Result], rivals: list[Result]) -> list[str]:
    pairs = zip(trial.reference, trial.windows, strict=True)
    scores = [score_window(logits, logits, window.ids) for logits, window in pairs]
    parts = [
        "weir's formats are named experts/trunk, in bits, and `off` is without calibration. The"
        " rivals have an importance matrix from the same text. Sizes leave out the tokenizer, and"
        " keep headers and padding. Each window's first position is not scored."
        " ± is a standard error over windows.",
        scores_table(ours + rivals, Result("transformers float32", 0, "", scores)),
    ]
    if ours and rivals:
        parts += [
            "At equal bytes, with the rivals' log KL interpolated between whichever two of their"
            " formats give the lowest value. A ratio under 1 favours weir.",
            table(
                ["Format", "MB", "KL", "The rivals' KL", "Ratio", "Between"],
                [equal_bytes_row(result, rivals) for result in ours],
            ),
        ]
    if types := [[result.label, result.types] for result in rivals if result.types]:
        parts.append(table(["Format", "Types of its matrices (layers, where they differ)"], types))
    sources = [[window.source, f"`{window.sha256[:16]}`"] for window in trial.windows]
    length = len(trial.windows[0].ids)
    return [*parts, table([f"Text (its middle {length} tokens)", "SHA-256 begins"], sources)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("checkpoint", type=Path, help="a published checkpoint's folder")
    add("--weir", type=Path, metavar="PROGRAM", help="leave out to measure the rivals alone")
    add("--formats", default=WEIR_FORMATS, help="experts/trunk[/off] (default: %(default)s)")
    add("--llama-bin", type=Path, metavar="DIR", help="holds llama-quantize and llama-imatrix")
    add("--llama-source", type=Path, metavar="DIR", help="holds convert_hf_to_gguf.py")
    add("--llama-formats", default=LLAMA_FORMATS, help="default: %(default)s")
    add("--ik-bin", type=Path, metavar="DIR", help="holds ik_llama.cpp's llama-quantize")
    add("--ik-source", type=Path, metavar="DIR")
    add("--ik-formats", default=IK_FORMATS, help="experts/attention (default: %(default)s)")
    add("--calibration", type=Path, metavar="FILE", help="default: the text that weir ships")
    add("--text", type=Path, nargs="+", metavar="FILE", help="default: files of CPython")
    add("--window", type=int, default=512, help="tokens taken from each text (default: 512)")
    add("--threads", type=int, default=os.cpu_count())
    add("--work", type=Path, default=ROOT / "build/quality", metavar="DIR", help="for the cache")
    args = parser.parse_args()
    if bool(args.llama_bin) != bool(args.llama_source):
        parser.error("--llama-bin and --llama-source go together")
    if bool(args.ik_bin) != bool(args.ik_source) or (args.ik_bin and not args.llama_bin):
        parser.error("--ik-bin needs --ik-source, and llama.cpp to make its files")
    if not (args.weir or args.llama_bin):
        parser.error("name an engine with --weir or --llama-bin")
    if args.window < 3 or (args.text and len(set(args.text)) < 2):
        parser.error("standard errors need at least two texts and three tokens from each")
    return args


def main() -> None:
    args = parse_arguments()
    trial = prepare(args)
    ours: list[Result] = []
    rivals: list[Result] = []
    if args.weir:
        weir = Weir(args.weir.resolve(), args.checkpoint, args.threads, args.calibration)
        ours = measure_all(trial, weir, args.formats)
    if args.llama_bin:
        llama = args.llama_bin.resolve(), args.llama_source
        text = args.calibration or SHIPPED_TEXT
        ggufs = Ggufs(*llama, args.checkpoint, text, trial.folder.parent, args.threads)
        if args.ik_bin:
            ik = LlamaCpp("ik_llama.cpp", args.ik_bin.resolve(), args.ik_source, ggufs)
            rivals += measure_rival(trial, ik, args.ik_formats)
        if args.llama_formats:
            rivals += measure_rival(trial, LlamaCpp("llama.cpp", *llama, ggufs), args.llama_formats)
    title = f"Trained weights of `{args.checkpoint.resolve().name}`. {describe_run(args.threads)}"
    print("\n\n".join([title, *report(trial, ours, rivals)]))


if __name__ == "__main__":
    run_main(main)

"""Each engine as the quality benchmark sees it: write a format, size it, and give its logits.

Sizes leave out the tokenizer on both sides, and keep headers, indexes and padding on both.
"""

from __future__ import annotations

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from corpus import Window
from harness import BenchError, completed, files_of, run, size_of
from scoring import Logits


class RefusedError(BenchError):
    """The engine does not make this format without calibration data."""


class Quantiser(Protocol):
    @property
    def name(self) -> str: ...

    def programs(self) -> list[Path]:
        """The files whose change makes cached results stale."""

    def write(self, form: str, folder: Path) -> Path: ...

    def describe(self, model: Path) -> tuple[int, str]:
        """The model's bytes, and the tensor types that its format's name does not tell."""

    def logits(self, model: Path, windows: Sequence[Window]) -> Iterator[Logits]: ...


@dataclass(frozen=True)
class Weir:
    program: Path
    checkpoint: Path
    threads: int
    name: str = "weir"

    def programs(self) -> list[Path]:
        return [self.program]

    def write(self, form: str, folder: Path) -> Path:
        experts, _, trunk = form.partition("/")
        model = folder / "model.weir"
        formats = ["--experts", experts, "--trunk", trunk]
        run([self.program, "convert", self.checkpoint, model, *formats, "--jobs", self.threads])
        return model

    def describe(self, model: Path) -> tuple[int, str]:
        copied = {p.name for p in self.checkpoint.iterdir() if p.suffix != ".safetensors"}
        return sum(size_of(p) for p in files_of(model) if p.name not in copied), ""

    def logits(self, model: Path, windows: Sequence[Window]) -> Iterator[Logits]:
        ids, out = model.with_name("ids.txt"), model.with_name("logits.f32")
        for window in windows:
            ids.write_text(" ".join(map(str, window.ids)))
            files = ["--ids", str(ids), "--logits", str(out)]
            run([self.program, "eval", model, *files, "--threads", self.threads])
            yield np.fromfile(out, dtype="<f4").reshape(len(window.ids), -1)


@dataclass(frozen=True)
class LlamaCpp:
    binaries: Path  # holds llama-quantize and the shared libraries
    source: Path  # holds convert_hf_to_gguf.py
    checkpoint: Path
    unquantised: Path  # a GGUF, made on first need and kept
    threads: int
    name: str = "llama.cpp"

    def programs(self) -> list[Path]:
        libraries = [*self.binaries.glob("libggml-*"), *self.binaries.glob("libllama.*")]
        return [self.binaries / "llama-quantize", *sorted({p.resolve() for p in libraries})]

    def write(self, form: str, folder: Path) -> Path:
        if not self.unquantised.exists():
            with completed(self.unquantised) as out:
                converter = self.source / "convert_hf_to_gguf.py"
                run([sys.executable, converter, self.checkpoint, "--outfile", out])
        model = folder / "model.gguf"
        try:
            run([self.binaries / "llama-quantize", self.unquantised, model, form, self.threads])
        except BenchError as error:
            if re.search("importance matrix|imatrix", str(error)):
                raise RefusedError(form) from error
            raise
        return model

    def describe(self, model: Path) -> tuple[int, str]:
        from gguf import GGUFReader

        reader = GGUFReader(model)
        fields = (f for name, f in reader.fields.items() if name.startswith("tokenizer."))
        tokenizer_bytes = sum(part.nbytes for field in fields for part in field.parts)
        roles: dict[str, Counter[str]] = defaultdict(Counter)
        for tensor in reader.tensors:
            if len(tensor.shape) > 1:
                roles[tensor.name.split(".")[-2]][tensor.tensor_type.name] += 1
        return size_of(model) - tokenizer_bytes, list_types(roles)

    def logits(self, model: Path, windows: Sequence[Window]) -> Iterator[Logits]:
        # The bindings read this when imported, and then load the build that was named.
        os.environ["LLAMA_CPP_LIB_PATH"] = str(self.binaries)
        from llama_cpp import Llama

        length = len(windows[0].ids)
        sizes = {"n_ctx": length, "n_batch": length, "n_ubatch": length}
        threads = {"n_threads": self.threads, "n_threads_batch": self.threads}
        llama = Llama(str(model), logits_all=True, verbose=False, **sizes, **threads)
        try:
            for window in windows:
                llama.reset()
                llama.eval(window.ids)
                yield llama.scores[:length]
        finally:
            llama.close()


def list_types(roles: dict[str, Counter[str]]) -> str:
    """Like "Q3_K: attn_k, attn_v (20); Q5_K: attn_v (4)", counting layers where they differ."""
    users = defaultdict(list)
    for role, counts in sorted(roles.items()):
        for kind, count in counts.items():
            users[kind].append(role if len(counts) == 1 else f"{role} ({count})")
    return "; ".join(f"**{kind}**: {', '.join(names)}" for kind, names in sorted(users.items()))

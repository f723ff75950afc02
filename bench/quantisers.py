"""Each engine as the quality benchmark sees it: write a format, size it, and give its logits.

Sizes leave out the tokenizer on both sides, and keep headers, indexes and padding on both.
"""

from __future__ import annotations

import hashlib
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
    text: Path | None  # None: the one that it ships
    name: str = "weir"

    def programs(self) -> list[Path]:
        return [self.program, *([self.text] if self.text else [])]

    def write(self, form: str, folder: Path) -> Path:
        experts, trunk, *rest = form.split("/")
        calibration = rest[0] if rest else str(self.text or "auto")
        model = folder / "model.weir"
        formats = ["--experts", experts, "--trunk", trunk, "--calibration", calibration]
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
class Ggufs:
    """What the rivals quantise from. Each file is made by llama.cpp on first need, and kept."""

    binaries: Path  # holds llama-imatrix
    source: Path  # holds convert_hf_to_gguf.py
    checkpoint: Path
    text: Path
    folder: Path
    threads: int

    def unquantised(self) -> Path:
        path = self.folder / "unquantised.gguf"
        if not path.exists():
            with completed(path) as out:
                converter = self.source / "convert_hf_to_gguf.py"
                run(
                    [
                        sys.executable,
                        converter,
                        self.checkpoint,
                        "--outtype",
                        "f16",
                        "--outfile",
                        out,
                    ]
                )
                fold_residual_scale(out)
        return path

    def importance(self) -> Path:
        digest = hashlib.sha256(self.text.read_bytes()).hexdigest()[:16]
        path = self.folder / f"importance-{digest}.dat"
        if not path.exists():
            with completed(path) as out:
                files = ["-m", str(self.unquantised()), "-f", str(self.text), "-o", str(out)]
                options = ["--output-format", "dat", "--no-ppl", "-c", "512"]
                run([self.binaries / "llama-imatrix", *files, *options, "-t", self.threads])
        return path


def fold_residual_scale(model: Path) -> None:
    """ik_llama.cpp scales Granite's whole residual stream, so the scale moves into the weights."""
    from gguf import GGUFReader

    reader = GGUFReader(model, "r+")
    for field in (f for name, f in reader.fields.items() if name.endswith(".residual_scale")):
        scale = field.parts[field.data[0]]
        for tensor in reader.tensors:
            if re.search(r"attn_output|ffn_down", tensor.name):
                tensor.data[...] = tensor.data.astype(np.float32) * float(scale[0])
        scale[0] = 1


# Usage: PROGRAM MODEL THREADS VOCABULARY OUT ID... Both forks have these functions, but their
# structs differ, so it is compiled against each one's header.
LOGITS_PROGRAM = """
#include <cstdio>
#include <cstdlib>
#include "llama.h"
int main(int argc, char **argv) {
    const int n = argc - 5;
    llama_backend_init();
    llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    llama_context_params options = llama_context_default_params();
    options.n_ctx = options.n_batch = options.n_ubatch = n;
    options.n_threads = options.n_threads_batch = atoi(argv[2]);
    llama_context *context = model ? llama_init_from_model(model, options) : nullptr;
    llama_batch batch = llama_batch_init(n, 0, 1);
    for (int i = 0; i < n; i++) {
        batch.token[i] = atoi(argv[5 + i]);
        batch.pos[i] = i;
        batch.n_seq_id[i] = batch.logits[i] = 1;
        batch.seq_id[i][0] = 0;
    }
    batch.n_tokens = n;
    FILE *out = fopen(argv[4], "wb");
    if (!out || !context || llama_decode(context, batch)) return 1;
    for (int i = 0; i < n; i++) fwrite(llama_get_logits_ith(context, i), 4, atoi(argv[3]), out);
    return fclose(out) != 0;
}
"""

UNQUANTISED = "F16"


@dataclass(frozen=True)
class LlamaCpp:
    """llama.cpp, or its fork. A format is one of its own mixes, or EXPERTS/ATTENTION in types."""

    name: str
    binaries: Path  # holds llama-quantize, in a build folder that holds libllama
    source: Path
    ggufs: Ggufs

    def library(self) -> Path:
        found = sorted(self.binaries.parent.rglob("libllama.*"))
        if not found:
            raise BenchError(f"{self.binaries.parent} has no libllama; build shared libraries")
        return found[0]

    def programs(self) -> list[Path]:
        libraries = {p.resolve() for p in self.binaries.parent.rglob("libggml*")}
        tools = [self.binaries / "llama-quantize", self.library(), self.ggufs.text]
        return [*tools, *sorted(libraries)]

    def write(self, form: str, folder: Path) -> Path:
        model = folder / "model.gguf"
        if form == UNQUANTISED:
            model.symlink_to(self.ggufs.unquantised().resolve())
            return model
        experts, _, attention = form.partition("/")
        options = ["--imatrix", str(self.ggufs.importance())]
        if attention:
            rules = rf"attn_.*\.weight={attention.lower()},ffn_.*_exps={experts.lower()}"
            options += ["--token-embedding-type", "q6_K", "--custom-q", rules.replace("6_k", "6_K")]
        files = [self.ggufs.unquantised(), model]
        run([self.binaries / "llama-quantize", *options, *files, experts, self.ggufs.threads])
        return model

    def describe(self, model: Path) -> tuple[int, str]:
        from gguf import GGUFReader

        # The package cannot read the fork's types, which its formats' names tell anyway.
        is_readable = self.name == "llama.cpp"
        reader = GGUFReader(model if is_readable else self.ggufs.unquantised())
        fields = (f for name, f in reader.fields.items() if name.startswith("tokenizer."))
        tokenizer_bytes = sum(part.nbytes for field in fields for part in field.parts)
        roles: dict[str, Counter[str]] = defaultdict(Counter)
        for tensor in reader.tensors if is_readable else []:
            if len(tensor.shape) > 1:
                roles[tensor.name.split(".")[-2]][tensor.tensor_type.name] += 1
        return size_of(model) - tokenizer_bytes, list_types(roles)

    def logits(self, model: Path, windows: Sequence[Window]) -> Iterator[Logits]:
        from gguf import GGUFReader

        program, out = model.with_name("logits"), model.with_name("logits.f32")
        program.with_suffix(".cpp").write_text(LOGITS_PROGRAM)
        headers = [f"-I{self.source / name}" for name in ("include", "ggml/include")]
        linked = [str(self.library()), f"-Wl,-rpath,{self.library().parent}"]
        run(["c++", "-w", *headers, program.with_suffix(".cpp"), *linked, "-o", program])
        tensors = GGUFReader(self.ggufs.unquantised()).tensors
        n_logits = next(int(t.shape[1]) for t in tensors if t.name == "token_embd.weight")
        for window in windows:
            run([program, model, self.ggufs.threads, n_logits, out, *window.ids])
            yield np.fromfile(out, dtype="<f4").reshape(len(window.ids), -1)


def list_types(roles: dict[str, Counter[str]]) -> str:
    """Like "Q3_K: attn_k, attn_v (20); Q5_K: attn_v (4)", counting layers where they differ."""
    users = defaultdict(list)
    for role, counts in sorted(roles.items()):
        for kind, count in counts.items():
            users[kind].append(role if len(counts) == 1 else f"{role} ({count})")
    return "; ".join(f"**{kind}**: {', '.join(names)}" for kind, names in sorted(users.items()))

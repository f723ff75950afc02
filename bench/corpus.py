"""The text that quality is measured on, and the float32 logits that every engine is held to."""

from __future__ import annotations

import hashlib
import platform
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from harness import BenchError
from scoring import Logits

# All of it ships with CPython: pages of the language reference that help() shows, and modules.
PROSE_TOPICS = ("execmodel", "objects", "debugger", "formatstrings")
CODE_MODULES = ("argparse.py", "asyncio/base_events.py", "http/client.py", "tarfile.py")


@dataclass(frozen=True)
class Window:
    source: str
    sha256: str  # of the whole source text, as UTF-8
    ids: list[int]


def default_texts() -> dict[str, str]:
    python = f"CPython {platform.python_version()}"
    library = Path(sysconfig.get_path("stdlib"))
    prose = {f"{python}, `pydoc_data` topic `{name}`": topics[name] for name in PROSE_TOPICS}
    code = {f"{python}, `Lib/{name}`": (library / name).read_text("utf-8") for name in CODE_MODULES}
    return prose | code


def read_texts(paths: Sequence[Path]) -> dict[str, str]:
    texts = {}
    for path in paths:
        data = path.read_bytes()
        wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        try:
            text = data.decode("utf-16" if wide else "utf-8-sig")
        except UnicodeDecodeError as error:
            raise BenchError(f"{path} is neither UTF-8 nor UTF-16 text") from error
        texts[f"`{path}`"] = text.replace("\r\n", "\n")
    return texts


def cut_windows(checkpoint: Path, texts: dict[str, str], length: int) -> list[Window]:
    """One window from the middle of each text, clear of licence headers that models memorise."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str((checkpoint / "tokenizer.json").read_text("utf-8"))
    windows = []
    for source, text in texts.items():
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        if len(ids) < length:
            raise BenchError(f"{source} has {len(ids)} tokens, and a window needs {length}")
        start = (len(ids) - length) // 2
        digest = hashlib.sha256(text.encode()).hexdigest()
        windows.append(Window(source, digest, ids[start : start + length]))
    return windows


def reference_logits(checkpoint: Path, windows: Sequence[Window], threads: int) -> Iterator[Logits]:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(threads)
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32).eval()
    for window in windows:
        with torch.inference_mode():
            logits = model(torch.tensor([window.ids]), use_cache=False).logits[0]
        yield np.asarray(logits, dtype=np.float32)
